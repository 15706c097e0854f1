"""A folder of logs and treatment records to deliveries fit to learn from."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from ioncheck.arrays import Floats
from ioncheck.errors import IoncheckError
from ioncheck.machine import Settings
from ioncheck.machine.sequencer_settings import SequencerSettings
from ioncheck.plan.headers import Holds, read_header, walk
from ioncheck.report.console import progress
from ioncheck.timing import Log, Pulses, read_log
from ioncheck.timing.log_columns import ColumnMap, read_column_map
from ioncheck.timing.records import read_record

LOG_SUFFIXES = (".csv", ".tsv", ".gz")
WHOLE_SHARE = 0.98  # of the charge that the beam's other fractions delivered


class Fault(StrEnum):
    UNREADABLE = "unreadable file"
    DUPLICATE = "duplicate file"
    RESTART = "restarted or partial delivery"
    OTHER_COLUMNS = "leaves or plates unlike the other logs"
    TRAINED_ON = "used in training"
    INTERRUPTION = "interruption"
    BACKWARDS = "time running backwards"


class LeftOut(Struct, frozen=True):
    """A whole file, or for the last two kinds of fault only the waits concerned."""

    fault: Fault
    path: Path
    detail: str = ""

    def describe(self) -> str:
        return f"{self.path}: {self.fault}{f': {self.detail}' if self.detail else '.'}"


class Delivery(Struct, frozen=True, kw_only=True, eq=False):
    """One sequence of pulses, with every fraction that delivered it."""

    patient: str
    plan_uid: str
    beam: int | None
    pulses: Pulses
    fractions: tuple[int | None, ...]
    waits_ms: Floats  # (fractions, pulses); NaN where a wait is left out
    digests: tuple[str, ...]


class Logs(Struct, frozen=True):
    deliveries: list[Delivery]
    left_out: list[LeftOut]

    @property
    def count(self) -> int:
        return sum(len(delivery.fractions) for delivery in self.deliveries)

    def faults(self) -> Counter[Fault]:
        return Counter(entry.fault for entry in self.left_out)


class _Screened(Struct, frozen=True, eq=False):
    log: Log
    sequence: str
    digest: str
    waits_ms: Floats


def gather_logs(
    source: Path, settings: Settings, columns: Path | None = None, trained_on: str = ""
) -> Logs:
    """Read and screen every log. `trained_on` holds the digests of logs to leave out."""
    left_out: list[LeftOut] = []
    column_map = read_column_map(columns) if columns else ColumnMap()
    sequencer = msgspec.convert(settings.sequencer, SequencerSettings)
    logs = _read_all(source, column_map, sequencer, left_out)
    screened = list(_screen(logs, settings.timing.interruption_s, trained_on, left_out))
    screened = _alike(_whole(screened, left_out), left_out)
    if not screened:
        faults = "".join(f" {entry.describe()}" for entry in left_out[:3])
        raise IoncheckError(f"{source}: no usable log or treatment record.{faults}")

    same: dict[object, list[_Screened]] = defaultdict(list)
    for one in screened:
        same[one.log.patient, one.log.plan_uid, one.log.beam, one.sequence].append(one)
    deliveries = []
    for group in same.values():
        group.sort(key=lambda one: one.log.fraction or 0)
        deliveries.append(
            Delivery(
                patient=group[0].log.patient,
                plan_uid=group[0].log.plan_uid,
                beam=group[0].log.beam,
                pulses=group[0].log.pulses,
                fractions=tuple(one.log.fraction for one in group),
                waits_ms=np.array([one.waits_ms for one in group]),
                digests=tuple(one.digest for one in group),
            )
        )
    return Logs(deliveries, left_out)


def _read_all(
    source: Path, column_map: ColumnMap, sequencer: SequencerSettings, left_out: list[LeftOut]
) -> Iterator[Log]:
    files = list(walk([source]))
    for path in progress(files, "Reading logs", len(files)):
        try:
            if header := read_header(path):
                yield from read_record(path, sequencer) if header.holds is Holds.RECORD else ()
            elif path.suffix.lower() in LOG_SUFFIXES or path == source:
                yield read_log(path, column_map)
        except IoncheckError as error:
            detail = str(error).removeprefix(str(path)).lstrip(":, ")
            left_out.append(LeftOut(Fault.UNREADABLE, path, detail))


def _screen(
    logs: Iterable[Log], interruption_s: float, trained_on: str, left_out: list[LeftOut]
) -> Iterator[_Screened]:
    seen: dict[str, Path] = {}
    known = set(trained_on.split())
    for log in logs:
        if log.time_ms is None or not log.patient or len(log.pulses) < 2:
            needs = "it needs time_ms, patient and two or more pulses."
            left_out.append(LeftOut(Fault.UNREADABLE, log.path, needs))
            continue
        if log.predicted:
            left_out.append(LeftOut(Fault.UNREADABLE, log.path, "it is a prediction, not a log."))
            continue
        p = log.pulses
        sequence = _digest(p.x_mm, p.y_mm, p.energy_mev, p.charge_pc, p.aperture, p.leaves_mm)
        digest = _digest(log.time_ms.round(2), p.x_mm.round(1), p.y_mm.round(1))
        if digest in seen:
            left_out.append(LeftOut(Fault.DUPLICATE, log.path, f"the same as {seen[digest].name}."))
        elif digest in known:
            left_out.append(LeftOut(Fault.TRAINED_ON, log.path))
        elif log.broken_off or _starts_again(log.pulses, log.time_ms):
            left_out.append(LeftOut(Fault.RESTART, log.path, "it stops or starts again midway."))
        else:
            waits_ms = _usable_waits(log.path, log.time_ms, interruption_s, left_out)
            yield _Screened(log, sequence, digest, waits_ms)
        seen.setdefault(digest, log.path)


def _digest(*arrays: object) -> str:
    content = b"".join(a.tobytes() for a in arrays if isinstance(a, np.ndarray))
    return hashlib.sha256(content).hexdigest()[:12]


def _starts_again(pulses: Pulses, time_ms: Floats) -> bool:
    """A second low-charge layer, or a clock that goes back to zero and runs on from there."""
    low_again = (pulses.low_charge[1:] & ~pulses.low_charge[:-1]).any()
    reset = (time_ms[1:-1] <= 0) & (time_ms[:-2] > 0) & (time_ms[2:] < time_ms[:-2])
    return bool(low_again or reset.any())


def _usable_waits(
    path: Path, time_ms: Floats, interruption_s: float, left_out: list[LeftOut]
) -> Floats:
    wait_ms = np.diff(time_ms, prepend=time_ms[0])
    if (backwards := np.flatnonzero(wait_ms < 0)).size:
        detail = f"{backwards.size} times, first at pulse {backwards[0] + 1}."
        left_out.append(LeftOut(Fault.BACKWARDS, path, detail))
        # One wrong time stamp spoils the wait on either side of it.
        wait_ms[np.clip(backwards[:, None] + [-1, 0, 1], 1, wait_ms.size - 1)] = np.nan
    for pulse in np.flatnonzero(wait_ms > interruption_s * 1e3):
        detail = f"{wait_ms[pulse] / 1e3:.1f} s before pulse {pulse + 1}."
        left_out.append(LeftOut(Fault.INTERRUPTION, path, detail))
        wait_ms[pulse] = np.nan
    return wait_ms


def _whole(screened: list[_Screened], left_out: list[LeftOut]) -> list[_Screened]:
    """Without the logs that delivered less than the same beam did on other days."""
    charges_pc: dict[object, list[float]] = defaultdict(list)
    keyed = [((s.log.plan_uid, s.log.beam), float(s.log.pulses.charge_pc.sum())) for s in screened]
    for key, charge_pc in keyed:
        charges_pc[key].append(charge_pc)
    kept = []
    for one, (key, charge_pc) in zip(screened, keyed, strict=True):
        share = charge_pc / (np.quantile(charges_pc[key], 0.75, method="higher") or 1)
        if one.log.plan_uid and one.log.beam is not None and share < WHOLE_SHARE:
            detail = f"it holds {share:.0%} of the beam's charge."
            left_out.append(LeftOut(Fault.RESTART, one.log.path, detail))
        else:
            kept.append(one)
    return kept


def _alike(screened: list[_Screened], left_out: list[LeftOut]) -> list[_Screened]:
    """One model cannot learn from logs with leaves and from logs without; the majority stays."""
    kinds = [(s.log.pulses.leaves_mm is None, s.log.pulses.plates is None) for s in screened]
    usual = min(set(kinds), key=lambda kind: (-kinds.count(kind), kind), default=None)
    pairs = list(zip(screened, kinds, strict=True))
    left_out += [LeftOut(Fault.OTHER_COLUMNS, s.log.path) for s, kind in pairs if kind != usual]
    return [one for one, kind in pairs if kind == usual]
