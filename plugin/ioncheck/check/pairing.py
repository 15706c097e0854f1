"""The verification beam that stands for a clinical one, and the sanity check if there is none."""

import math

import numpy as np

from ioncheck.arrays import Floats
from ioncheck.check.verification import VERIFICATION, Setup
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.machine import Machine
from ioncheck.output.card import OutputCard
from ioncheck.output.monitor_units import CGY_PER_GY, percent_from
from ioncheck.output.planned import planned_field
from ioncheck.output.polygons import depth_inside
from ioncheck.plan import Beam, Kind, Plan, read_plan, scattering
from ioncheck.plan.headers import Header, Holds
from ioncheck.status import Finding, Status, review

SAME_DEPTH_CM = 0.051  # plans round range and modulation to 0.1 cm
SAME_OUTLINE_MM = 0.5
SAME_SCALE = 0.005


class DifferentMetersets(NotCheckable):
    """Either the verification beam was rescaled, or one of the two metersets is wrong."""


def planned_mu(beam: Beam) -> float | None:
    """Planning systems that calculate no MU leave the meterset out, or write 0."""
    return beam.meterset or None if beam.meterset_unit == "MU" else None


def find_pair(
    clinical: Setup, companions: tuple[Header, ...], machine: Machine, card: OutputCard
) -> Setup:
    """Raises `NotCheckable`, with the nearest miss, unless there is exactly one."""
    alike, misses = [], []
    for plan in _verification_plans(clinical.plan, companions):
        for beam in plan.beams:
            if beam.kind is Kind.SCATTERED and machine.settings.answers_to(beam.machine_name):
                try:
                    alike.append(_as_pair(clinical, plan, beam, card))
                except NotCheckable as miss:
                    misses.append((beam.number != clinical.beam.number, miss))
    if len({setup.plan.sha256 for setup in alike}) == 1:
        # Opposed beams can be alike in everything but their names and numbers.
        for key in ("name", "number"):
            same = [s for s in alike if getattr(s.beam, key) == getattr(clinical.beam, key)]
            alike = same or alike
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise NotCheckable(f"{len(alike)} verification beams match. Keep only the current plan.")
    if not misses:
        raise NotCheckable(
            "No verification plan was found. Check this plan together with the verification plan "
            "that refers to it, or give --dose-gy."
        )
    raise min(misses, key=lambda miss: (not isinstance(miss[1], DifferentMetersets), miss[0]))[1]


def scaling_doubts(clinical: Setup, pair: Setup, dose_gy: float | None) -> tuple[str, ...]:
    """Why the pair's dose may not be for the clinical beam's fluence."""
    mu, pair_mu = planned_mu(clinical.beam), planned_mu(pair.beam)
    if mu is None:
        share_gy = _share_gy(clinical)
        tolerance = clinical.settings.sanity_percent
        if dose_gy and share_gy and abs(percent_from(dose_gy, share_gy)) > tolerance:
            raise NotCheckable(
                f"Verification beam {pair.beam.number} is no pair: its {dose_gy:.3f} Gy is not "
                f"scaled like this beam's {share_gy:.3f} Gy share of the prescription."
            )
        return ("Without a meterset, nothing confirms that the verification beam is scaled alike.",)
    if pair_mu and not math.isclose(mu, pair_mu, rel_tol=SAME_SCALE):
        return (_different_metersets(mu, pair_mu),)
    return ()


def sanity_check(clinical: Setup, output_cgy_per_mu: float | None) -> Finding:
    """Distance, compensator and tissue all differ from the phantom, so this is only rough."""
    mu, share_gy = planned_mu(clinical.beam), _share_gy(clinical)
    if mu is None or output_cgy_per_mu is None or share_gy is None:
        return review("A sanity check needs a meterset and the beam's share of the physical dose.")
    dose_gy, tolerance = mu * output_cgy_per_mu / CGY_PER_GY, clinical.settings.sanity_percent
    difference = percent_from(dose_gy, share_gy)
    return Finding(
        Status.REVIEW if abs(difference) <= tolerance else Status.FAIL,
        f"Sanity check only: the meterset would give {dose_gy:.3f} Gy in the phantom, "
        f"{difference:+z.1f}% from the beam's {share_gy:.3f} Gy share of the prescription "
        f"(physical dose; tolerance {tolerance:g}%).",
    )


def _share_gy(clinical: Setup) -> float | None:
    """None if the plan states none, or if it is not known how to make it physical."""
    plan, beam, conventions = clinical.plan, clinical.beam, clinical.settings.plan
    share_gy, stated = (
        scattering.prescription_share_gy(plan, beam),
        scattering.beam_dose(plan, beam),
    )
    dose_type = (stated and stated.dose_type.lower()) or conventions.dose_type
    rbe = {"physical": 1.0, "effective": conventions.rbe}.get(dose_type or "")
    return share_gy / rbe if share_gy and share_gy > 0 and rbe else None


def _different_metersets(mu: float, pair_mu: float) -> str:
    return (
        f"This beam has {mu:.1f} MU, but its verification beam has {pair_mu:.1f} MU. Either that "
        "beam is scaled differently, or a meterset is wrong."
    )


def _verification_plans(clinical: Plan, companions: tuple[Header, ...]) -> list[Plan]:
    try:
        plans = [
            read_plan(header.path)
            for header in companions
            if header.holds is Holds.PLAN and clinical.uid in header.plan_uids
        ]
    except IoncheckError as error:
        raise NotCheckable(f"A plan that refers to this one is unreadable. {error}") from error
    return list({plan.sha256: plan for plan in plans if plan.intent == VERIFICATION}.values())


def _as_pair(clinical: Setup, plan: Plan, beam: Beam, card: OutputCard) -> Setup:
    which = f"Verification beam {beam.number}"
    try:
        if plan.approval == "REJECTED":
            raise NotCheckable("Its plan has been rejected.")
        if beam.problem:
            raise NotCheckable(beam.problem)
        field = planned_field(plan, beam, card, clinical.settings.plan)
    except NotCheckable as error:
        raise NotCheckable(f"{which} cannot be paired. {error}") from error
    ours, theirs = scattering.aperture(clinical.beam), scattering.aperture(beam)
    mus = planned_mu(clinical.beam), planned_mu(beam)
    weights = scattering.final_weight(clinical.beam), scattering.final_weight(beam)
    same = {
        "option": field.option.number == clinical.field.option.number,
        "range": abs(field.range_cm - clinical.field.range_cm) <= SAME_DEPTH_CM,
        "modulation": abs(field.modulation_cm - clinical.field.modulation_cm) <= SAME_DEPTH_CM,
        "aperture": _same_outlines(ours.openings_mm, theirs.openings_mm)
        and _same_outlines(ours.shields_mm, theirs.shields_mm),
        "range shifter or wedge": scattering.absorbers(clinical.beam) == scattering.absorbers(beam),
        "scaling": None not in mus
        or math.isclose(weights[0] or 0, weights[1] or 0, rel_tol=SAME_SCALE),
    }
    if differing := [name for name, equal in same.items() if not equal]:
        raise NotCheckable(f"{which} is no pair: it differs in {' and '.join(differing)}.")
    if mus[0] and mus[1] and abs(percent_from(mus[0], mus[1])) > clinical.settings.mu_percent:
        raise DifferentMetersets(_different_metersets(mus[0], mus[1]))
    return Setup(plan, beam, field, clinical.settings)


def _same_outlines(ours: tuple[Floats, ...], theirs: tuple[Floats, ...]) -> bool:
    """As shapes, wherever each list of points starts and whichever way it runs."""

    def same(a: Floats, b: Floats) -> bool:
        apart_mm = np.concatenate([depth_inside(a, b), depth_inside(b, a)])
        return bool(np.abs(apart_mm).max() <= SAME_OUTLINE_MM)

    return all(any(same(a, b) for b in theirs) for a in ours) and all(
        any(same(a, b) for a in ours) for b in theirs
    )
