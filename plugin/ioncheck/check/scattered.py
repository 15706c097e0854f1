"""A scattered beam's part of the result."""

import contextlib
from collections.abc import Iterator

from msgspec.structs import replace

from ioncheck.check.given import Given
from ioncheck.check.pairing import (
    DifferentMetersets,
    find_pair,
    planned_mu,
    sanity_check,
    scaling_doubts,
)
from ioncheck.check.result import BeamResult
from ioncheck.check.verification import VERIFICATION, PointDose, Setup, given_dose, planned_dose
from ioncheck.errors import NotCheckable
from ioncheck.machine import Machine
from ioncheck.output.card import OutputCard
from ioncheck.output.estimate import estimate_outputs
from ioncheck.output.monitor_units import Known, monitor_units
from ioncheck.output.planned import planned_field, sources
from ioncheck.plan import Beam, Plan
from ioncheck.plan.dataset import reading
from ioncheck.plan.headers import Header
from ioncheck.status import Finding, Status, fail, review

DOSE_DECIMALS = 5


def check_scattered(
    result: BeamResult,
    beam: Beam,
    plan: Plan,
    machine: Machine,
    *,
    companions: tuple[Header, ...],
    given: Given,
    on_demo_plan: bool,
) -> tuple[BeamResult, list[Finding]]:
    model, settings = machine.model("output", OutputCard), machine.settings.output
    with _parsing(plan):
        field = planned_field(plan, beam, model.card, settings.plan)
        (estimate,) = estimate_outputs(model, [field], settings)
        setup, point = Setup(plan, beam, field, settings), None
        try:
            point = verification_dose(setup, machine, model.card, companions, given)
            findings = [review(doubt) for doubt in point.doubts]
        except DifferentMetersets as why:
            findings = [fail(str(why))]
        except NotCheckable as why:
            findings = [review(str(why))]
        dose_gy = point.dose_gy if point else None
        rough = None if plan.intent == VERIFICATION else sanity_check(setup, estimate.output)
    known = Known(
        dose_gy=dose_gy,
        field_width_cm=point.width_cm if point else None,
        planned_mu=planned_mu(beam),
        measured_output_cgy_per_mu=given.measured_output_cgy_per_mu.get(beam.number),
    )
    values, about_mu = monitor_units(estimate, known, settings)
    if rough and "mu" not in values:
        findings.append(rough)
    elif rough and rough.status is Status.FAIL:
        # A verification plan copies the meterset, and with it any error in the plan's scaling.
        findings.append(review(rough.reason))
    if beam.meterset and beam.meterset_unit != "MU":
        findings.append(review("The meterset is not in MU, so it is not compared."))

    option_from, range_from = sources(plan, settings.plan)
    assumptions = {
        "primary_model": model.card.primary,
        "cross_check_model": model.card.cross_check,
        "option_from": option_from,
        "range_and_modulation_from": range_from,
        "measurement_geometry": str(settings.geometry),
    }
    if point:
        assumptions["field_width_cm"] = f"{point.width_cm:g}"
    if plan.intent == VERIFICATION:
        assumptions["mu_is_for"] = "this verification beam; check the clinical plan for its own"
    result = replace(
        result,
        option=field.option.number,
        range_cm=field.range_cm,
        modulation_cm=field.modulation_cm,
        dose_gy=dose_gy and round(dose_gy, DOSE_DECIMALS),
        dose_source=point.source if point else None,
        tolerances=settings.tolerances(),
        assumptions=assumptions,
        provenance=model.provenance(),
        **values,
    )
    return result, about_mu + findings + model.findings(on_demo_plan=on_demo_plan)


def verification_dose(
    setup: Setup, machine: Machine, card: OutputCard, companions: tuple[Header, ...], given: Given
) -> PointDose:
    """The user's dose, a verification beam's own, or that of a clinical beam's pair."""
    if setup.beam.number in given.dose_gy:
        return given_dose(setup, given.dose_gy[setup.beam.number])
    if setup.plan.intent == VERIFICATION:
        return planned_dose(setup, companions, confirmed=given.geometry_confirmed)
    pair = find_pair(setup, companions, machine, card)
    point = planned_dose(pair, companions, confirmed=given.geometry_confirmed)
    whose = f"beam {pair.beam.number} of verification plan {pair.plan.uid}"
    return replace(
        point,
        source=point.source and f"{whose}: {point.source}",
        doubts=point.doubts + scaling_doubts(setup, pair, point.dose_gy),
    )


@contextlib.contextmanager
def _parsing(plan: Plan) -> Iterator[None]:
    """As `reading`, for elements first parsed here, but a beam's own fault stays with the beam."""
    with reading(plan.path):
        try:
            yield
            return
        except NotCheckable as error:
            of_this_beam = error
    raise of_this_beam
