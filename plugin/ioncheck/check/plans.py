"""One plan, beam by beam."""

from msgspec import Struct
from msgspec.structs import replace

from ioncheck.check.discover import Job
from ioncheck.check.given import Given
from ioncheck.check.result import BeamResult, GroupTotal, PlanResult
from ioncheck.check.scanned import TIME_DECIMALS, check_scanned
from ioncheck.check.scattered import check_scattered
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.machine import Machines
from ioncheck.machine.registry import is_demo_plan
from ioncheck.plan import Beam, Kind, Plan, read_plan
from ioncheck.status import Finding, Status, review, verdict, worst
from ioncheck.timing import Timeline

_NOTHING_GIVEN = Given()


class Checked(Struct, frozen=True):
    """A result together with what its reports draw on."""

    plan: Plan
    result: PlanResult
    timelines: list[Timeline | None]  # one for each beam


def check_job(job: Job, machines: Machines, given: Given = _NOTHING_GIVEN) -> Checked:
    """Raises `IoncheckError` for an unreadable plan; a faulty beam is only `not_checked`."""
    plan = read_plan(job.path)
    scattered = {beam.number for beam in plan.beams if beam.kind is Kind.SCATTERED}
    if stray := sorted(given.beam_numbers - scattered):
        raise IoncheckError(
            f"{plan.path}: a dose or output was given for beam {stray[0]}, which is not a "
            "scattered beam of this plan."
        )
    outcomes = [_check_beam(beam, plan, job, machines, given) for beam in plan.beams]
    beams = [result for result, _ in outcomes]
    result = PlanResult(
        file=str(plan.path),
        status=worst(beam.status for beam in beams),
        uid=plan.uid,
        sha256=plan.sha256,
        label=plan.label,
        approval=plan.approval or None,
        source="live plan" if plan.live else "file",
        beams=beams,
        totals=[
            GroupTotal(
                fraction_group=group.number,
                fractions=group.fractions,
                time_s=_total_s(counted_beams(beams, group.number)),
            )
            for group in plan.fraction_groups
        ],
    )
    return Checked(plan, result, [timeline for _, timeline in outcomes])


def counted_beams(beams: list[BeamResult], fraction_group: int) -> list[BeamResult]:
    """The beams that make up one fraction."""
    return [
        beam
        for beam in beams
        if fraction_group in beam.fraction_groups
        and beam.kind is not Kind.SETUP
        and not beam.continuation
    ]


def what_if_finding(beam: Beam, machine_name: str) -> Finding:
    planned_for = beam.machine_name or "an unnamed machine"
    return review(f"What-if: planned for {planned_for}, timed as if on {machine_name}.")


def _total_s(beams: list[BeamResult]) -> float | None:
    times_s = [beam.time_s for beam in beams if beam.time_s is not None]
    return round(sum(times_s), TIME_DECIMALS) if beams and len(times_s) == len(beams) else None


def _check_beam(
    beam: Beam, plan: Plan, job: Job, machines: Machines, given: Given
) -> tuple[BeamResult, Timeline | None]:
    result = BeamResult(
        number=beam.number,
        name=beam.name,
        kind=beam.kind,
        machine=beam.machine_name,
        status=Status.SKIPPED,
        reasons=["A setup or imaging beam."],
        fraction_groups=beam.fraction_groups,
        continuation=beam.continuation,
        meterset=beam.meterset,
        meterset_unit=beam.meterset_unit or None,
        layers=len(beam.layers) or None,
        spots=len(beam.spots) if beam.spots else None,
    )
    if beam.kind is Kind.SETUP:
        return result, None
    timeline = None
    try:
        if beam.problem:
            raise NotCheckable(beam.problem)
        machine, what_if = machines.for_beam(beam.machine_name)
        on_demo_plan = not what_if and is_demo_plan(plan.sha256)
        if beam.kind is Kind.SCANNED:
            result, findings, timeline = check_scanned(
                replace(result, what_if=what_if), beam, machine, on_demo_plan=on_demo_plan
            )
            if what_if:
                findings.insert(0, what_if_finding(beam, machine.name))
        elif what_if:
            raise NotCheckable(
                f"Planned for {beam.machine_name or 'an unnamed machine'}, not {machine.name}. "
                "Output and MU are never taken from another machine."
            )
        else:
            result, findings = check_scattered(
                result,
                beam,
                plan,
                machine,
                companions=job.companions,
                given=given,
                on_demo_plan=on_demo_plan,
            )
    except NotCheckable as error:
        findings = [Finding(Status.NOT_CHECKED, str(error))]
    if beam.continuation:
        findings.append(Finding(Status.OK, "A continuation beam, left out of the totals."))
    status, reasons = verdict(findings)
    simulated = result.provenance is not None and result.provenance.simulated
    return replace(result, status=status, reasons=reasons, simulated=simulated), timeline
