"""The pulse-by-pulse timeline of a plan's beam, or of a table of pulses."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ioncheck.check.plans import what_if_finding
from ioncheck.check.scanned import over_limits, time_limits_s
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.machine import Machines, Provenance
from ioncheck.machine.registry import PathArgument, is_demo_plan
from ioncheck.plan import Beam, Kind, Plan, read_plan
from ioncheck.plan.headers import read_header
from ioncheck.status import SIMULATED, Finding, Status, verdict
from ioncheck.timing import Estimate, Timeline, TimingCard, estimate_beam, estimate_pulses, read_log
from ioncheck.timing.log_columns import ColumnMap, read_column_map
from ioncheck.timing.logs import PREDICTED_ON, log_table
from ioncheck.timing.sequencer import beam_spots

if TYPE_CHECKING:
    import pandas as pd


class BeamTimeline(Struct, frozen=True, kw_only=True):
    plan_uid: str
    beam: int | None
    fraction: int | None = None
    status: Status
    reasons: list[str]
    what_if: bool = False
    timeline: Timeline
    time_interval_s: tuple[float, float] | None
    assumptions: dict[str, str]
    provenance: Provenance

    def to_dataframe(self) -> pd.DataFrame:
        """The log columns with `time_ms` predicted, and a `note` that says so."""
        marks = ["what-if"] * self.what_if + [SIMULATED] * self.provenance.simulated
        note = "; ".join([f"{PREDICTED_ON} {self.provenance.machine}", self.status, *marks])
        table = log_table(
            self.timeline, plan_uid=self.plan_uid, beam=self.beam, fraction=self.fraction
        )
        return table.assign(note=note)


def predict_timelines(
    path: PathArgument,
    *,
    machines: PathArgument | None = None,
    machine: PathArgument | None = None,
    beam: int | None = None,
    columns: PathArgument | None = None,
) -> list[BeamTimeline]:
    """Time every pulse of a plan's scanned beams, or of a pulse table, as `ioncheck timeline`."""
    path, registry = Path(path), Machines.load(machines, machine)
    if path.suffix.lower() == ".dcm" or read_header(path):
        plan = read_plan(path)
        return [beam_timeline(plan, one, registry) for one in chosen_beams(plan, beam)]
    if registry.chosen is None:
        raise IoncheckError(f"{path}: a pulse table names no machine. Give one with --machine.")
    log = read_log(path, read_column_map(Path(columns)) if columns else ColumnMap())
    if beam is not None and log.beam not in (None, beam):
        raise IoncheckError(f"{path}: it holds beam {log.beam}, not beam {beam}.")
    model = registry.chosen.model("timing", TimingCard)
    try:
        estimate = estimate_pulses(log.pulses, registry.chosen, model)
    except NotCheckable as error:
        raise NotCheckable(f"{path}: {error}") from error
    time_s, findings = estimate.timeline.time_s, model.findings() + log.findings()
    findings += over_limits(time_s, time_limits_s(registry.chosen, None, what_if=False))
    if log.predicted:  # its order may be only assumed
        spread = model.card.plan_only
        estimate = replace(estimate, interval_s=spread.interval_s(time_s) if spread else None)
    made = _made(estimate, findings, model.provenance(), log.plan_uid, log.beam)
    return [replace(made, fraction=log.fraction, what_if=log.what_if)]


def chosen_beams(plan: Plan, number: int | None) -> list[Beam]:
    """The beam with this number, or all but the setup beams."""
    beams = [
        beam
        for beam in plan.beams
        if (beam.kind is not Kind.SETUP if number is None else beam.number == number)
    ]
    if not beams:
        numbers = ", ".join(str(beam.number) for beam in plan.beams)
        wanted = "treatment beam" if number is None else f"beam {number}"
        raise IoncheckError(f"{plan.path}: there is no {wanted}; its beams are {numbers}.")
    return beams


def beam_timeline(plan: Plan, beam: Beam, machines: Machines) -> BeamTimeline:
    """Raises `NotCheckable`, naming the file and the beam, if the beam can get no time."""
    try:
        beam_spots(beam)
        machine, what_if = machines.for_beam(beam.machine_name)
        model = machine.model("timing", TimingCard)
        estimate = estimate_beam(beam, machine, model)
    except NotCheckable as error:
        raise NotCheckable(f"{plan.path}, beam {beam.number}: {error}") from error
    findings = [what_if_finding(beam, machine.name)] * what_if
    findings += model.findings(on_demo_plan=not what_if and is_demo_plan(plan.sha256))
    findings += over_limits(estimate.timeline.time_s, time_limits_s(machine, beam, what_if=what_if))
    made = _made(estimate, findings, model.provenance(), plan.uid, beam.number)
    return replace(made, what_if=what_if)


def _made(
    estimate: Estimate,
    findings: list[Finding],
    provenance: Provenance,
    plan_uid: str,
    beam: int | None,
) -> BeamTimeline:
    status, reasons = verdict(findings + estimate.findings)
    return BeamTimeline(
        plan_uid=plan_uid,
        beam=beam,
        status=status,
        reasons=reasons,
        timeline=estimate.timeline,
        time_interval_s=estimate.interval_s,
        assumptions=estimate.assumptions,
        provenance=provenance,
    )
