"""One fraction of a plan: its beams, their machines, and every delivery known for them."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from ioncheck.arrays import Floats
from ioncheck.check.plans import what_if_finding
from ioncheck.check.scanned import TIME_DECIMALS
from ioncheck.check.timelines import chosen_beams
from ioncheck.dose.deliveries import Delivery, Source
from ioncheck.dose.log_doubts import log_doubts
from ioncheck.dose.results import BeamUsed
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.machine import Machine, Machines, Model
from ioncheck.machine.registry import PathArgument, as_paths, is_demo_plan
from ioncheck.plan import Beam, Kind, Plan, read_plan
from ioncheck.status import SIMULATED, Finding, Status, review, verdict
from ioncheck.timing import Log, Sequencing, TimingCard, estimate_beam, estimate_pulses, read_log
from ioncheck.timing.log_columns import ColumnMap, read_column_map
from ioncheck.timing.sequencer import beam_spots, spot_charges_pc

MAX_LOGS = 200
PLAN_ALONE = "From the plan alone, the order of the pulses and their times are assumed."


class Inputs(TypedDict, total=False):
    """The keywords that all the dose functions take."""

    machines: PathArgument | None
    machine: PathArgument | None
    logs: PathArgument | Sequence[PathArgument]  # or pulse tables without times
    columns: PathArgument | None
    beam: int | None
    fraction_group: int | None


class TimedBeam(Struct, kw_only=True, eq=False):
    """Filled in step by step; a `not_checked` finding says why it stopped."""

    beam: Beam
    findings: list[Finding] = field(default_factory=list)
    assumptions: dict[str, str] = field(default_factory=dict)
    machine: Machine | None = None
    what_if: bool = False
    simulated: bool = False
    model: Model[TimingCard] | None = None
    given: list[Delivery] = field(default_factory=list)  # one for each fraction in the logs
    predicted: dict[Source, Delivery] = field(default_factory=dict)

    def delivery(self, fraction: int = 0) -> Delivery:
        """The best known."""
        return self.given[fraction] if self.given else self.predicted[Source.PLAN]

    @property
    def spot_metersets(self) -> Floats:
        return np.asarray(beam_spots(self.beam).share * (self.beam.meterset or 0))

    def predictor(self) -> tuple[Machine, Model[TimingCard]]:
        if self.machine is None or self.model is None:
            raise NotCheckable("The machine has no timing model.")
        return self.machine, self.model

    @contextlib.contextmanager
    def refusing(self) -> Iterator[None]:
        """What cannot be done for this beam makes it `not_checked`, and the others go on."""
        try:
            yield
        except NotCheckable as error:
            self.findings.append(Finding(Status.NOT_CHECKED, str(error)))

    @property
    def usable(self) -> bool:
        return all(finding.status is not Status.NOT_CHECKED for finding in self.findings)

    def summary(self) -> BeamUsed:
        status, reasons = verdict(self.findings)
        used = BeamUsed(
            number=self.beam.number, name=self.beam.name, status=status, reasons=reasons
        )
        if not self.usable:
            return used
        delivery = self.delivery()
        return replace(
            used,
            times_from=delivery.source,
            pulses=delivery.spot.size,
            time_s=round(delivery.timeline.time_s, TIME_DECIMALS),
            assumptions=self.assumptions,
            provenance=self.model.provenance() if self.model else None,
        )


class Session(Struct, frozen=True, eq=False):
    plan: Plan
    fraction_group: int | None
    beams: list[TimedBeam]
    left_out: list[BeamUsed]
    logs: list[Path]
    findings: list[Finding]
    assumptions: dict[str, str] = field(default_factory=dict)

    @property
    def usable(self) -> bool:
        return all(beam.usable for beam in self.beams)

    @property
    def fractions_given(self) -> int:
        return max(len(beam.given) for beam in self.beams)

    def require_one_fraction(self) -> None:
        if self.fractions_given > 1:
            raise IoncheckError("This command takes the logs of one fraction: one for each beam.")

    def header(self) -> dict[str, Any]:
        """The fields of `PlanUsed`. A reason names its beams, unless it holds for all."""
        about: dict[Finding, list[str]] = {}
        for timed in self.beams:
            for finding in timed.findings:
                about.setdefault(finding, []).append(str(timed.beam.number))
        findings = [
            finding
            if len(numbers) == len(self.beams)
            else finding._replace(reason=f"Beam {', '.join(numbers)}: {finding.reason}")
            for finding, numbers in about.items()
        ]
        status, reasons = verdict(findings + self.findings)
        return {
            "file": str(self.plan.path),
            "uid": self.plan.uid,
            "sha256": self.plan.sha256,
            "label": self.plan.label,
            "fraction_group": self.fraction_group,
            "status": status,
            "reasons": reasons,
            "what_if": any(timed.what_if for timed in self.beams),
            "simulated": any(timed.simulated for timed in self.beams),
            "beams": [timed.summary() for timed in self.beams] + self.left_out,
            "logs": list(map(str, self.logs)),
            "assumptions": self.assumptions,
        }


def open_session(
    path: PathArgument,
    *,
    for_dose: bool,
    machines: PathArgument | None = None,
    machine: PathArgument | None = None,
    logs: PathArgument | Sequence[PathArgument] = (),
    columns: PathArgument | None = None,
    beam: int | None = None,
    fraction_group: int | None = None,
) -> Session:
    """A beam with a log needs its machine only `for_dose`."""
    paths = as_paths(logs)
    if len(paths) > MAX_LOGS:
        raise IoncheckError(f"{len(paths)} logs are over the limit of {MAX_LOGS}.")
    plan, registry = read_plan(path), Machines.load(machines, machine)
    group, beams = _one_fraction(plan, beam, fraction_group)
    column_map = read_column_map(Path(columns)) if columns else ColumnMap()
    by_beam = _by_beam(plan, beams, [read_log(path, column_map) for path in paths])
    timed = [TimedBeam(beam=one) for one in beams]
    for one in timed:
        with one.refusing():
            _time(one, plan, registry, by_beam[one.beam.number], for_dose=for_dose)
    findings = []
    if fraction_group is None and beam is None and len(plan.fraction_groups) > 1:
        findings = [review(f"This is fraction group {group} only. See --fraction-group.")]
    left_out = {
        other.number: BeamUsed(
            number=other.number, name=other.name, status=Status.SKIPPED, reasons=[_why_not(other)]
        )
        for other in plan.beams
        if other.number not in by_beam
    }
    return Session(plan, group, timed, list(left_out.values()), paths, findings)


def _why_not(beam: Beam) -> str:
    return "A setup or imaging beam." if beam.kind is Kind.SETUP else "Not among the chosen beams."


def _one_fraction(
    plan: Plan, number: int | None, group: int | None
) -> tuple[int | None, list[Beam]]:
    beams = chosen_beams(plan, number)
    if number is None:
        beams = [beam for beam in beams if not beam.continuation] or beams
    if group is None:
        group = min((listed for beam in beams for listed in beam.fraction_groups), default=None)
    if group is not None and not any(group in beam.fraction_groups for beam in beams):
        raise IoncheckError(f"{plan.path}: fraction group {group} has no such treatment beam.")
    # A beam in no group stays in, so that it stops the whole: it has no meterset.
    return group, [b for b in beams if not b.fraction_groups or group in b.fraction_groups]


def _by_beam(plan: Plan, beams: list[Beam], logs: list[Log]) -> dict[int, list[Log]]:
    by_beam: dict[int, list[Log]] = {beam.number: [] for beam in beams}
    for log in sorted(logs, key=lambda log: log.fraction or 0):
        number = beams[0].number if log.beam is None and len(beams) == 1 else log.beam
        if log.plan_uid not in ("", plan.uid):
            raise IoncheckError(f"{log.path}: its plan_uid is not that of {plan.path}.")
        if number is None:
            raise IoncheckError(f"{log.path}: it names no beam. Choose one with --beam.")
        if number not in by_beam:
            raise IoncheckError(f"{log.path}: it holds beam {number}, which is not a chosen one.")
        by_beam[number].append(log)
    fractions = {tuple(log.fraction for log in own) for own in by_beam.values() if own}
    if len(fractions) > 1 or len({log.time_ms is None for log in logs}) > 1:
        raise IoncheckError(
            "Give logs of the same fractions for each beam that has any, all with times or all "
            "without."
        )
    return by_beam


def _time(
    timed: TimedBeam, plan: Plan, registry: Machines, logs: list[Log], *, for_dose: bool
) -> None:
    beam = timed.beam
    beam_spots(beam)
    if not beam.meterset:
        raise NotCheckable(
            "The plan gives this beam no meterset. Calculate its MU and export again."
        )
    timed.given = [
        Delivery.matched(beam, log, log.timeline()) for log in logs if log.time_ms is not None
    ]
    if for_dose or not timed.given:
        timed.machine, timed.what_if = registry.for_beam(beam.machine_name)
        timed.findings += [what_if_finding(beam, timed.machine.name)] * timed.what_if
        if timed.given and not timed.machine.has("timing"):
            timed.findings.append(review("No released timing model vouches for machine.toml."))
        else:
            timed.model = timed.machine.model("timing", TimingCard)
            on_demo_plan = not timed.what_if and is_demo_plan(plan.sha256)
            timed.findings += timed.model.findings(on_demo_plan=on_demo_plan)
            _predict(timed, timed.machine, timed.model, logs)
    timed.what_if |= any(log.what_if for log in logs)
    timed.simulated = any(SIMULATED in log.predicted for log in logs) or bool(
        timed.model and timed.model.card.simulated
    )
    predicted = timed.predicted.get(Source.KNOWN_SEQUENCE)
    planned_pc = _planned_pc(timed, registry) if logs else None
    doubts = [finding for log in logs for finding in log.findings()]
    doubts += [d for one in timed.given for d in log_doubts(beam, one, predicted, planned_pc)]
    timed.findings += dict.fromkeys(doubts)


def _planned_pc(timed: TimedBeam, registry: Machines) -> float | None:
    try:
        machine = timed.machine or registry.for_beam(timed.beam.machine_name)[0]
        model = timed.model or machine.model("timing", TimingCard)
        settings = Sequencing.of(timed.beam, machine, model.card).settings
        return float(spot_charges_pc(timed.beam, settings).sum())
    except NotCheckable:
        return None


def _predict(timed: TimedBeam, machine: Machine, model: Model[TimingCard], logs: list[Log]) -> None:
    """Beside a real log a prediction is only for comparison, so its doubts set no status."""
    beam, logged = timed.beam, bool(timed.given)
    real = [log for log in logs if not log.predicted]  # a prediction's order is not known
    for log in real[:1] if logged else logs:
        try:
            estimate = estimate_pulses(log.pulses, machine, model)
        except NotCheckable:
            if not logged:
                raise
            continue
        known = Delivery.matched(beam, replace(log, time_ms=None), estimate.timeline)
        timed.predicted.setdefault(Source.KNOWN_SEQUENCE, known)
        if not logged:
            timed.given.append(known)
            timed.findings += estimate.findings
    try:
        estimate = estimate_beam(beam, machine, model)
    except NotCheckable:
        if not logs:
            raise
        return
    timed.predicted[Source.PLAN] = Delivery.sequenced(estimate.timeline)
    if not logs:
        timed.findings += [review(PLAN_ALONE), *estimate.findings]
        timed.assumptions |= estimate.assumptions
