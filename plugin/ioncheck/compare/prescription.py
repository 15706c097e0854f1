"""What a plan says about its dose, and whether the plans of a comparison agree on it."""

import contextlib

from ioncheck.compare.result import ComparedPlan
from ioncheck.errors import IoncheckError
from ioncheck.plan import Beam, Plan
from ioncheck.plan.dataset import reading
from ioncheck.plan.elements import decimal, integer, items
from ioncheck.status import Finding, Status, review

MAX_DOSE_GY = 1000
PRESCRIPTION, BEAM_DOSES, TARGET_MEAN = "prescription", "sum of beam doses", "mean target dose"
# How far each may differ between plans. Under one prescription, the others vary with normalisation.
SOURCES = {PRESCRIPTION: 0.01, BEAM_DOSES: 0.03, TARGET_MEAN: 0.05}
ACROSS_SOURCES = 0.15  # a beam dose may be physical, or away from the target


def prescriptions_gy(plan: Plan, group: int | None) -> list[tuple[int | None, float]]:
    """Each target's ROI number, if given, and its dose over all fractions of this group."""
    with contextlib.suppress(IoncheckError), reading(plan.path):
        references = items(plan.dataset, "DoseReferenceSequence")
        rois = {
            integer(item, "DoseReferenceNumber"): integer(item, "ReferencedROINumber")
            for item in references
        }
        stated = [
            (rois.get(integer(item, "ReferencedDoseReferenceNumber")), item)
            for candidate in items(plan.dataset, "FractionGroupSequence")
            if integer(candidate, "FractionGroupNumber") == group
            for item in items(candidate, "ReferencedDoseReferenceSequence")
            if decimal(item, "TargetPrescriptionDose")
        ]
        if not stated and len(plan.fraction_groups) == 1:  # else they cover all groups together
            stated = [(integer(item, "ReferencedROINumber"), item) for item in references]
        doses_gy = ((roi, decimal(item, "TargetPrescriptionDose") or 0) for roi, item in stated)
        return [(roi, gy) for roi, gy in doses_gy if 0 < gy <= MAX_DOSE_GY]
    return []


def stated_doses_gy(
    plan: Plan, group: int, fractions: int | None, beams: list[Beam]
) -> dict[str, float]:
    """The dose of one fraction, by each way in which the plan states it."""
    doses_gy = {}
    if (course_gy := prescriptions_gy(plan, group)) and fractions and fractions > 0:
        doses_gy[PRESCRIPTION] = max(gy for _, gy in course_gy) / fractions
    with contextlib.suppress(IoncheckError), reading(plan.path):
        stated = [decimal(beam.reference, "BeamDose") for beam in beams if beam.reference]
        total_gy = sum(gy or 0 for gy in stated)
        if None not in stated and 0 < total_gy <= MAX_DOSE_GY:
            doses_gy[BEAM_DOSES] = total_gy
    return {source: round(gy, 4) for source, gy in doses_gy.items()}


def flag_doses(rows: list[ComparedPlan]) -> list[ComparedPlan]:
    """Like is compared with like: a prescription only with prescriptions, and so on."""
    plans = [row for row in rows if row.variant is None and row.time_s is not None]
    if len(plans) < 2:
        return rows
    finding = _disagreement([row.dose_per_fraction_gy for row in plans])
    return [row.noting(finding) if finding and row.time_s is not None else row for row in rows]


def _disagreement(plans_gy: list[dict[str, float]]) -> Finding | None:
    by_source = {
        source: [plan_gy[source] for plan_gy in plans_gy if source in plan_gy] for source in SOURCES
    }
    tests = [(f"by their {source}", gy, SOURCES[source]) for source, gy in by_source.items()]
    if not (alike := len(plans_gy) in map(len, by_source.values())):
        firsts_gy = [next(iter(plan_gy.values())) for plan_gy in plans_gy if plan_gy]
        tests.append(("as they state it", firsts_gy, ACROSS_SOURCES))
    for how, doses_gy, tolerance in tests:
        if doses_gy and max(doses_gy) > min(doses_gy) * (1 + tolerance):
            return review(
                f"The plans differ in dose per fraction, from {min(doses_gy):.2f} to "
                f"{max(doses_gy):.2f} Gy {how}, so their times are not like for like."
            )
    unknown = "The plans do not all state their dose in one way, so equal doses are not confirmed."
    return None if alike else Finding(Status.OK, unknown)
