"""A checked plan to the rows of a comparison: one a fraction group, and its variants."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ioncheck.check import BeamResult, Checked
from ioncheck.check.plans import counted_beams, what_if_finding
from ioncheck.check.scanned import TIME_DECIMALS, timed
from ioncheck.check.timelines import BeamTimeline
from ioncheck.compare.order import fastest_order
from ioncheck.compare.prescription import stated_doses_gy
from ioncheck.compare.ranking import fraction_interval_s
from ioncheck.compare.result import Change, ComparedPlan
from ioncheck.compare.room import Breathing, Session
from ioncheck.compare.variants import FASTEST_ORDER, Variant, Varied
from ioncheck.errors import NotCheckable
from ioncheck.machine import Machine, Machines, Model
from ioncheck.machine.registry import is_demo_plan
from ioncheck.plan import Beam, FractionGroup, Kind, Plan
from ioncheck.status import Finding, Status, review, verdict, worst
from ioncheck.timing import (
    Cause,
    Estimate,
    Sequencing,
    Timeline,
    TimingCard,
    estimate_beam,
    estimate_pulses,
)

ADVICE = (
    "Advice only: the vendor's converter decides the real order. Another order changes the "
    "interplay with motion."
)
RECOMPUTE = "The variant changes the dose: the plan must be recomputed in the planning system."


class Row(NamedTuple):
    result: ComparedPlan
    orders: tuple[BeamTimeline, ...] = ()  # the pulses of each beam, in the fastest order


class _Timed(Struct, frozen=True):
    """A beam that has a time, with what gave it."""

    beam: Beam
    result: BeamResult
    machine: Machine
    model: Model[TimingCard]


class RowMaker(Struct, frozen=True):
    machines: Machines
    variants: list[Variant]
    breathing: Breathing

    def rows(self, checked: Checked, name: str) -> Iterator[Row]:
        groups = checked.plan.fraction_groups
        for group in groups or [None]:
            suffix = f" (group {group.number})" if group and len(groups) > 1 else ""
            yield from self._group_rows(checked, group, name + suffix)

    def _group_rows(
        self, checked: Checked, group: FractionGroup | None, name: str
    ) -> Iterator[Row]:
        plan, results = checked.plan, checked.result.beams
        # A treatment beam in no group may have been meant for this one.
        counted = counted_beams(results, group.number) if group else []
        counted += [
            b for b in results if not (b.fraction_groups or b.continuation or b.kind is Kind.SETUP)
        ]
        row = ComparedPlan(
            name=name,
            file=checked.result.file,
            status=Status.OK,
            reasons=[],
            uid=plan.uid,
            sha256=plan.sha256,
            label=plan.label,
            fraction_group=group.number if group else None,
            fractions=group.fractions if group else None,
        )
        if group is None or not counted or any(beam.time_s is None for beam in counted):
            yield Row(_unranked(row, counted))
            return
        beams = [
            self._with_model(beam, result)
            for beam, result in zip(plan.beams, results, strict=True)
            if result in counted
        ]
        doses_gy = stated_doses_gy(plan, group.number, group.fractions, [b.beam for b in beams])
        row = replace(row, dose_per_fraction_gy=doses_gy)
        own = self._summed(row, beams)
        yield Row(own)
        for variant in self.variants:
            varied = replace(row, name=f"{name}, {variant}", variant=str(variant), variant_of=name)
            try:
                yield self._variant_row(varied, variant, plan, beams, own.time_s or 0)
            except NotCheckable as error:
                yield Row(varied.noting(Finding(Status.NOT_CHECKED, str(error))))

    def _with_model(self, beam: Beam, result: BeamResult) -> _Timed:
        machine, _ = self.machines.for_beam(beam.machine_name)
        return _Timed(beam, result, machine, machine.model("timing", TimingCard))

    def _summed(self, row: ComparedPlan, beams: list[_Timed]) -> ComparedPlan:
        results = [one.result for one in beams]
        times_s = [result.time_s or 0 for result in results]
        # Errors that grow in proportion to the time point to a cause that beams share.
        spreads = [one.model.card.plan_only for one in beams]
        independent = all(spread and spread.exponent < 1 for spread in spreads)
        one_room = len({one.machine.folder for one in beams}) == 1
        room, left_out = Session(
            beams=[one.beam for one in beams],
            times_s=times_s,
            fractions=row.fractions,
            settings=beams[0].machine.settings.room if one_room else None,
            breathing=self.breathing,
        ).figures()
        breakdowns_s = [result.time_breakdown_s or {} for result in results]
        return replace(
            _with_beams(row, results),
            time_s=round(sum(times_s), TIME_DECIMALS),
            time_interval_s=fraction_interval_s(results, independent),
            time_breakdown_s={
                cause.key: round(sum(parts[cause.key] for parts in breakdowns_s), TIME_DECIMALS)
                for cause in Cause
            },
            room=room,
            left_out=left_out,
        )

    def _variant_row(
        self, row: ComparedPlan, variant: Variant, plan: Plan, beams: list[_Timed], plan_s: float
    ) -> Row:
        made, varied, timelines = zip(*(_vary(one, variant, plan) for one in beams), strict=True)
        row = self._summed(row, list(made))
        metersets = [one.beam.meterset or 0 for one in beams]
        weighted = [(100 * m / sum(metersets), v) for m, v in zip(metersets, varied, strict=True)]
        change = Change(
            saved_s=round(plan_s - (row.time_s or 0), TIME_DECIMALS),
            mu_moved_percent=round(sum(percent * one.moved for percent, one in weighted), 3),
            mu_lost_percent=round(sum(percent * one.lost for percent, one in weighted), 3),
            recompute_dose=any(one.changes_dose for one in varied),
        )
        row = replace(row, change=change).noting(*[review(RECOMPUTE)] * change.recompute_dose)
        if variant.kind != FASTEST_ORDER:
            return Row(row)
        note = ADVICE if change.saved_s else "No clearly faster order lies within the model's data."
        orders = (_as_order(plan, *pair) for pair in zip(made, timelines, strict=True))
        return Row(row.noting(review(note)), tuple(orders))


def _vary(one: _Timed, variant: Variant, plan: Plan) -> tuple[_Timed, Varied, Timeline]:
    machine, model = one.machine, one.model
    try:
        varied = variant.apply(one.beam, Sequencing.of(one.beam, machine, model.card).settings)
        beam = varied.beam
        estimate = estimate_beam(beam, machine, model, _sequencing(varied, machine, model.card))
        if variant.kind == FASTEST_ORDER:
            estimate = _reordered(estimate, machine, model)
    except NotCheckable as error:
        raise NotCheckable(f"Beam {one.beam.number}: {error}") from error
    result = replace(
        one.result, meterset=beam.meterset, layers=len(beam.layers), spots=len(beam.spots or ())
    )
    result, findings = timed(result, beam, machine, model, estimate)
    findings += [review("A what-if variant, not the plan as it stands.")]
    findings += [what_if_finding(beam, machine.name)] * result.what_if
    findings += model.findings(on_demo_plan=not result.what_if and is_demo_plan(plan.sha256))
    status, reasons = verdict(findings)
    result = replace(result, status=status, reasons=reasons)
    return replace(one, beam=beam, result=result), varied, estimate.timeline


def _reordered(own: Estimate, machine: Machine, model: Model[TimingCard]) -> Estimate:
    timeline, spread = fastest_order(own.timeline, model), model.card.plan_only
    # Findings about the steps belong to one order; those about the sequencer hold for both.
    old, new = (estimate_pulses(t.pulses, machine, model) for t in (own.timeline, timeline))
    return replace(
        new,
        interval_s=spread.interval_s(timeline.time_s) if spread else None,
        findings=[finding for finding in own.findings if finding not in old.findings]
        + new.findings,
        assumptions=own.assumptions | {"order": "searched for the least time (variant)"},
    )


def _sequencing(varied: Varied, machine: Machine, card: TimingCard) -> Sequencing:
    own = Sequencing.of(varied.beam, machine, card)
    settings = replace(own.settings, **varied.overrides)
    unvalidated = [
        review(f"The {key} is not the machine's usual one, so the interval is not validated.")
        for key, value in varied.overrides.items()
        if value != getattr(card.sequencer, key)
    ]
    sources = own.sources | dict.fromkeys(varied.overrides, "variant")
    return Sequencing(settings, sources, own.findings + unvalidated)


def _as_order(plan: Plan, one: _Timed, timeline: Timeline) -> BeamTimeline:
    return BeamTimeline(
        plan_uid=plan.uid,
        beam=one.beam.number,
        status=one.result.status,
        reasons=one.result.reasons,
        what_if=True,
        timeline=timeline,
        time_interval_s=one.result.time_interval_s,
        assumptions=one.result.assumptions,
        provenance=one.model.provenance(),
    )


def _with_beams(row: ComparedPlan, beams: list[BeamResult]) -> ComparedPlan:
    numbers = defaultdict(list)
    for beam in beams:
        for reason in beam.reasons:
            numbers[reason].append(str(beam.number))
    reasons = [
        reason if len(some) == len(beams) else f"Beam {', '.join(some)}: {reason}"
        for reason, some in numbers.items()
    ]
    return replace(row, beams=beams, reasons=reasons, status=worst(b.status for b in beams))


def _unranked(row: ComparedPlan, beams: list[BeamResult]) -> ComparedPlan:
    untimed = ", ".join(str(beam.number) for beam in beams if beam.time_s is None)
    because = f"there is no time for beam {untimed}" if beams else "there is no treatment beam"
    return _with_beams(row, beams).noting(Finding(Status.NOT_CHECKED, f"Not ranked: {because}."))
