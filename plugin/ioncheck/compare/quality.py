"""DVH figures of each plan, and which plans no other beats in both time and quality."""

import functools
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from ioncheck.arrays import Floats
from ioncheck.compare.dose_files import Matched
from ioncheck.compare.goal import Goal
from ioncheck.compare.prescription import PRESCRIPTION, TARGET_MEAN
from ioncheck.compare.ranking import non_dominated
from ioncheck.compare.result import ComparedPlan, Quality, StructureDose
from ioncheck.dose.dvh import Dvh, dvh
from ioncheck.dose.samples import Samples, sample_structure
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.plan.doses import Dose, read_dose
from ioncheck.plan.structures import TARGET_KINDS, Structure
from ioncheck.status import Finding, Status, review

DVH_STEPS = 200
FAR_FROM_PRESCRIPTION = 0.07  # less than the 10% of an RBE that was left out
SAMPLED_STRUCTURES = 64  # plans mostly share theirs; this many stay in memory, 3 MB each

_Sampler = Callable[[Structure], Samples]


def add_quality(
    rows: list[ComparedPlan], matched: dict[str, Matched], goal: Goal
) -> tuple[list[ComparedPlan], str | None]:
    """The rows, with quality for those that are matched, and the name of the quality axis."""
    # One scale for all: a plan's own mean would flatter it beside another's prescription.
    prescribed = all(one.prescription_gy for one in matched.values())
    sample = functools.lru_cache(SAMPLED_STRUCTURES)(sample_structure)
    shared = []
    if len({one.doses[0].dose_type for one in matched.values()}) > 1:
        shared.append(review("Some doses are physical and some RBE-weighted: DVHs are not alike."))
    if len({one.structures.uid for one in matched.values()}) > 1:
        shared.append(Finding(Status.OK, "The structure sets differ, and are matched by name."))

    by_name = {row.name: row for row in rows}
    for name, one in matched.items():
        one = one if prescribed else replace(one, prescription_gy=None)
        try:
            by_name[name] = _with_quality(by_name[name], one, goal, sample).noting(*shared)
        except IoncheckError as error:
            by_name[name] = by_name[name].leaving_out(quality=str(error))

    scored = [
        (row, row.time_s, row.quality)
        for row in by_name.values()
        if row.time_s is not None and row.quality and row.quality.score_percent is not None
    ]
    every = (structure for one in matched.values() for structure in one.structures.structures)
    volumes = {structure.name for structure in every if structure.kind in TARGET_KINDS}
    goal = replace(goal, is_target_volume=goal.structure in volumes)
    sign = 1 if goal.higher_is_better else -1
    merits = [sign * (quality.score_percent or 0) for _, _, quality in scored]
    marks = non_dominated([time_s for _, time_s, _ in scored], merits)
    for (row, _, quality), mark in zip(scored, marks, strict=True):
        by_name[row.name] = replace(row, quality=replace(quality, non_dominated=mark))
    axis = goal.axis(PRESCRIPTION if prescribed else TARGET_MEAN) if scored else None
    return list(by_name.values()), axis


def _with_quality(row: ComparedPlan, one: Matched, goal: Goal, sample: _Sampler) -> ComparedPlan:
    doses = [read_dose(label.path) for label in one.doses]
    mean_gy = round(_histogram(one.target, sample, doses).mean, 4)
    if mean_gy <= 0:
        raise NotCheckable(f"{one.target.name} gets no dose.")
    reference_gy = one.prescription_gy or mean_gy
    figures = {}
    for name in (structure.name for structure in one.structures.structures):
        try:
            structure = one.structures.named(name)
            histogram = _histogram(structure, sample, doses)
            figures[name] = _figures(name, sample(structure), histogram, reference_gy)
        except IoncheckError as error:
            row = row.leaving_out(**{f"structure {name}": str(error)})

    if (scored := figures.get(name := goal.structure or one.target.name)) is None:
        row = row.leaving_out(score_percent=f"There is no DVH of {name}.")
    if abs(mean_gy / reference_gy - 1) > FAR_FROM_PRESCRIPTION:
        row = row.noting(
            review(
                f"The mean dose of {one.target.name} is {mean_gy:.2f} Gy, but {reference_gy:g} Gy "
                "is prescribed. Check that the RT Dose is RBE-weighted and covers all fractions."
            )
        )
    doses_gy = row.dose_per_fraction_gy
    if row.fractions and row.fractions > 0:
        doses_gy = doses_gy | {TARGET_MEAN: round(mean_gy / row.fractions, 4)}
    quality = Quality(
        dose_files=[str(dose.path) for dose in doses],
        structure_file=str(one.structures.path),
        dose_type=doses[0].dose_type.lower(),
        target=one.target.name,
        reference_gy=reference_gy,
        reference_from=PRESCRIPTION if one.prescription_gy else TARGET_MEAN,
        structures=sorted(figures.values(), key=lambda dose: dose.name != one.target.name),
        score_percent=goal.score_percent(scored, reference_gy) if scored else None,
    )
    return replace(row, quality=quality, dose_per_fraction_gy=doses_gy)


def _histogram(structure: Structure, sample: _Sampler, doses: list[Dose]) -> Dvh:
    if any(dose.frame_of_reference_uid != structure.frame_of_reference_uid for dose in doses):
        raise NotCheckable(f"{structure.name} and the dose are in different frames of reference.")
    samples = sample(structure)
    dose_gy = np.sum([_dose_at(dose, samples.points_mm) for dose in doses], axis=0)
    if (outside := np.isnan(dose_gy)).any():
        percent = 100 * samples.volume_cc[outside].sum() / samples.volume_cc.sum()
        raise NotCheckable(f"{percent:.3g}% of {structure.name} lies outside the dose grid.")
    return dvh(dose_gy, samples.volume_cc)


def _dose_at(dose: Dose, points_mm: Floats) -> Floats:
    """An outer voxel's dose holds out to its edge, half a step past its centre."""
    axes_mm = (dose.x_mm, dose.y_mm, dose.z_mm)
    ends_mm = np.array([axis_mm[[0, -1]] for axis_mm in axes_mm]).T
    edges_mm = 1.5 * ends_mm - 0.5 * np.array([axis_mm[[1, -2]] for axis_mm in axes_mm]).T
    inside = ((points_mm >= edges_mm[0] - 1e-3) & (points_mm <= edges_mm[1] + 1e-3)).all(axis=1)
    return np.where(inside, dose.at(np.clip(points_mm, *ends_mm)), np.nan)


def _figures(name: str, samples: Samples, histogram: Dvh, reference_gy: float) -> StructureDose:
    # Two steps to spare, so that the curve reaches zero however its step is rounded.
    step_gy = float(f"{max(histogram.doses[-1], reference_gy / 100) / (DVH_STEPS - 2):.3g}")
    return StructureDose(
        name=name,
        volume_cc=round(float(samples.volume_cc.sum()), 4),
        d98_gy=round(histogram.dose_covering(98), 4),
        d95_gy=round(histogram.dose_covering(95), 4),
        d2_gy=round(histogram.dose_covering(2), 4),
        mean_gy=round(histogram.mean, 4),
        v95_percent=round(histogram.volume_receiving(0.95 * reference_gy), 2),
        dvh_step_gy=step_gy,
        dvh_percent=histogram.curve(np.arange(DVH_STEPS + 1) * step_gy).round(2).tolist(),
    )
