"""A commissioned output model against newer measurements, and machine.toml against real plans."""

from pathlib import Path

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Floats
from ioncheck.check import Given, Job, find_jobs
from ioncheck.check.pairing import SAME_DEPTH_CM, planned_mu
from ioncheck.check.scattered import verification_dose
from ioncheck.check.verification import VERIFICATION, Setup
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.machine import Machine
from ioncheck.machine.output_settings import OutputSettings
from ioncheck.output.card import OutputCard
from ioncheck.output.gate import Z_95, apply_gate, predict
from ioncheck.output.monitor_units import CGY_PER_GY, percent_from
from ioncheck.output.planned import planned_field, sources
from ioncheck.plan import Beam, Kind, Plan, read_plan
from ioncheck_model.output.data import Measured
from ioncheck_model.output.measurements import RowNote, read_measurements
from ioncheck_model.output.studies import Errors, error_percent, errors_of

SHIFT_DEVIATIONS = 4


class BeamCheck(Struct, frozen=True, kw_only=True):
    plan_uid: str
    beam: int
    passed: bool
    dose_checked: bool = False
    note: str


class OutputValidation(Struct, frozen=True, kw_only=True):
    passed: bool
    summary: str
    simulated: bool
    already_known: int  # rows that the model was fitted to, which test nothing
    held_back: int
    errors: Errors  # of the new fields that pass the gate
    notes: list[RowNote]
    beams: list[BeamCheck]

    @property
    def tested(self) -> tuple[str, ...]:
        had = {
            "new fields inside the gate": self.errors.fields,
            "plans": self.beams,
            "plans with a dose and a meterset": any(beam.dose_checked for beam in self.beams),
        }
        return tuple(kind for kind in had if had[kind])


def validate_output(
    machine: Machine, measurements: Path, plans: Path | None = None
) -> OutputValidation:
    """Records nothing. Raises `IoncheckError` if the data gives no ground for a verdict."""
    model, settings = machine.model("output", OutputCard), machine.settings.output
    sheet = read_measurements(measurements, model.card.options)
    known = {
        (option.number, *row)
        for option in model.card.options
        for row in zip(option.range_cm, option.modulation_cm, option.output_cgy_per_mu, strict=True)
    }
    new = sheet.data.take(np.array([row not in known for row in sheet.data.rows()]))
    prediction = predict(model, new.fields)
    gated = apply_gate(model.card.options, new.fields, prediction, settings).passed
    percent = error_percent(prediction.output, new)
    errors, tolerance = errors_of(percent[gated]), settings.measured_output_percent
    off = [
        RowNote(
            int(new.line[row]),
            True,
            f"The model's {prediction.output[row]:.3f} cGy/MU is {percent[row]:+z.1f}% from the "
            f"measured {new.output[row]:g}.",
        )
        for row in np.flatnonzero(gated & (np.abs(percent) > tolerance))
    ]
    beams = _check_plans(plans, machine, model.card, sheet.data) if plans else []
    if not errors.fields and not beams:
        raise IoncheckError(
            f"{measurements}: no row is both new to the model and inside its gate, so nothing "
            "was validated."
        )
    biased = abs(errors.bias_percent or 0) > settings.validation_bias_percent
    sentences = [
        f"{errors.fields:,} new fields pass the gate: bias {errors.bias_percent:+z.2f}% (tolerance "
        f"{settings.validation_bias_percent:g}%), worst {errors.worst_percent:.1f}% (tolerance "
        f"{tolerance:g}%)."
        if errors.fields
        else "No new field passes the gate, so the model itself was not tested."
    ]
    shifted = _shifted_options(
        new.take(gated), percent[gated], prediction.half_width_percent[gated], settings
    )
    sentences += shifted
    if beams:
        doses = sum(beam.dose_checked for beam in beams)
        sentences.append(
            f"{sum(beam.passed for beam in beams)} of {len(beams)} planned beams agree with the "
            f"measurements; the dose convention was tested on {doses or 'none'}."
        )
    return OutputValidation(
        passed=not (off or biased or shifted) and all(beam.passed for beam in beams),
        summary=" ".join(sentences),
        simulated=model.card.simulated,
        already_known=len(sheet.data) - len(new),
        held_back=int((~gated).sum()),
        errors=errors,
        notes=sorted(sheet.notes + off),
        beams=beams,
    )


def _shifted_options(
    data: Measured, percent: Floats, half_width_percent: Floats, settings: OutputSettings
) -> list[str]:
    """One option's drift would vanish in the mean of all. It must also be clear of the noise."""
    sentences = []
    for number in np.unique(data.fields.option):
        own = data.fields.option == number
        noise_percent = half_width_percent[own].mean() / Z_95 / np.sqrt(own.sum())
        limit_percent = max(settings.validation_bias_percent, SHIFT_DEVIATIONS * noise_percent)
        if own.sum() > 1 and abs(bias_percent := percent[own].mean()) > limit_percent:
            sentences.append(
                f"Option {number} is off by {bias_percent:+z.1f}% in {own.sum()} fields."
            )
    return sentences


def _check_plans(path: Path, machine: Machine, card: OutputCard, data: Measured) -> list[BeamCheck]:
    checks = []
    for job in find_jobs([path]):
        plan = read_plan(job.path)
        for beam in plan.beams:
            if beam.kind is Kind.SCATTERED and machine.settings.answers_to(beam.machine_name):
                sources(plan, machine.settings.output.plan)  # unset is an error, not a failure
                try:
                    passed, dose_checked, note = _check_beam(job, plan, beam, machine, card, data)
                except NotCheckable as error:
                    passed, dose_checked, note = False, False, str(error)
                checks.append(
                    BeamCheck(
                        plan_uid=plan.uid,
                        beam=beam.number,
                        passed=passed,
                        dose_checked=dose_checked,
                        note=note,
                    )
                )
    if not checks:
        raise IoncheckError(f"{path}: no plan there has a scattered beam for {machine.name}.")
    return checks


def _check_beam(
    job: Job, plan: Plan, beam: Beam, machine: Machine, card: OutputCard, data: Measured
) -> tuple[bool, bool, str]:
    """A plan's dose over its meterset must be the measured output; no model comes into it."""
    if beam.problem:
        raise NotCheckable(beam.problem)
    settings = machine.settings.output
    field = planned_field(plan, beam, card, settings.plan)
    read = (
        f"Option {field.option.number}, range {field.range_cm:g} cm, modulation "
        f"{field.modulation_cm:g} cm"
    )
    same = (
        (data.fields.option == field.option.number)
        & (np.abs(data.fields.range_cm - field.range_cm) <= SAME_DEPTH_CM)
        & (np.abs(data.fields.modulation_cm - field.modulation_cm) <= SAME_DEPTH_CM)
    )
    if not same.any():
        raise NotCheckable(f"{read}: not among the measurements.")
    untested = True, False, f"{read}. Without both a dose and a meterset, the dose is untested."
    try:
        setup = Setup(plan, beam, field, settings)
        point = verification_dose(setup, machine, card, job.companions, Given())
    except NotCheckable as error:
        return (False, False, f"{read}. {error}") if plan.intent == VERIFICATION else untested
    if point.dose_gy is None or (mu := planned_mu(beam)) is None:
        return untested
    if point.doubts:
        return False, True, f"{read}. {point.doubts[0]}"
    implied, measured = CGY_PER_GY * point.dose_gy / mu, float(data.output[same].mean())
    difference = percent_from(implied, measured)
    return (
        abs(difference) <= settings.mu_percent,
        True,
        f"{read}: dose over meterset is {implied:.3f} cGy/MU, {difference:+z.1f}% from the "
        f"measured {measured:.3f}.",
    )
