"""Which of the given files hold a plan's dose and its structures, by reference alone."""

import functools
from collections import defaultdict
from pathlib import Path

from msgspec import Struct

from ioncheck.compare.goal import Goal
from ioncheck.compare.prescription import prescriptions_gy
from ioncheck.compare.result import ComparedPlan
from ioncheck.errors import NotCheckable
from ioncheck.plan import Plan
from ioncheck.plan.doses import DoseLabel, read_dose_label
from ioncheck.plan.headers import Header, Holds
from ioncheck.plan.structures import TARGET_KINDS, Structure, StructureSet, read_structures


class Matched(Struct, frozen=True):
    doses: list[DoseLabel]  # to be added up
    structures: StructureSet
    target: Structure
    prescription_gy: float | None


class DoseFiles:
    def __init__(self, headers: list[Header]) -> None:
        self._by_uid = {header.uid: header for header in headers if header.uid}
        self._read_structures = functools.cache(read_structures)
        self._doses: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for header in headers:
            if header.holds is Holds.DOSE:
                self._doses[header.plan_uids].append(header.path)

    def match(self, plan: Plan, row: ComparedPlan, goal: Goal) -> Matched:
        """Raises `IoncheckError` for what is missing, ambiguous or damaged."""
        if not (paths := self._doses[plan.uid,]):
            stray = "".join(f" {p} names no plan, or is damaged." for p in self._doses[()][:1])
            raise NotCheckable(f"No RT Dose of this plan is among the files given.{stray}")
        labels = {label.uid or label.path: label for label in map(read_dose_label, paths)}
        doses = _whole_dose(list(labels.values()), row, len(plan.fraction_groups) == 1)
        structures = self._structures(plan)
        stated_gy = prescriptions_gy(plan, row.fraction_group)
        target = structures.named(goal.target) if goal.target else _target(structures, stated_gy)
        levels_gy = {gy for roi, gy in stated_gy if roi == target.number}
        levels_gy = levels_gy or {gy for _, gy in stated_gy}
        own_gy = levels_gy.pop() if len(levels_gy) == 1 else None
        return Matched(doses, structures, target, goal.prescription_gy or own_gy)

    def _structures(self, plan: Plan) -> StructureSet:
        own = self._by_uid.get(plan.uid)
        if own is None or not own.structure_uids:
            raise NotCheckable("The plan refers to no RT Structure Set.")
        if (header := self._by_uid.get(uid := own.structure_uids[0])) is None:
            raise NotCheckable(f"Its RT Structure Set ({uid}) is not given, or is damaged.")
        return self._read_structures(header.path)


def _whole_dose(labels: list[DoseLabel], row: ComparedPlan, only_group: bool) -> list[DoseLabel]:
    """Of one plan's doses, those that add up to all fractions of the row's group."""
    beams = {beam.number for beam in row.beams}
    # A prescription is RBE-weighted, so that dose comes first.
    for dose_type in ("EFFECTIVE", "PHYSICAL"):
        usable = [one for one in labels if one.dose_type == dose_type and one.units == "GY"]
        own = [one for one in usable if only_group or one.fraction_group == row.fraction_group]
        whole = [one for one in own if one.summation_type == "FRACTION"]
        if only_group:
            whole = [one for one in own if one.summation_type == "PLAN"] or whole
        if len(whole) > 1:
            raise NotCheckable(f"{whole[0].path} and {whole[1].path} are both its dose. Give one.")
        parts = [o for o in own if o.summation_type == "BEAM" and beams & set(o.beam_numbers)]
        covered = sorted(number for one in parts for number in one.beam_numbers)
        if whole or (parts and covered == sorted(beams)):
            return whole or parts
    raise NotCheckable(
        "No RT Dose in Gy covers exactly this fraction group: give its plan dose, or one dose for "
        "each of its beams."
    )


def _target(structures: StructureSet, stated_gy: list[tuple[int | None, float]]) -> Structure:
    """The one with the highest prescription; else the first PTV, and so on."""
    every = structures.structures
    prescribed = [roi for roi, _ in sorted(stated_gy, key=lambda pair: -pair[1])]
    candidates = [one for roi in prescribed for one in every if one.number == roi]
    candidates += [one for kind in TARGET_KINDS for one in every if one.kind == kind]
    if not candidates:
        raise NotCheckable("No structure is marked as a target. Name one with --target.")
    return candidates[0]
