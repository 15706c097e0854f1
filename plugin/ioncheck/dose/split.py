"""One RT Ion Plan for each breathing phase."""

import contextlib
import csv
import io
from pathlib import Path
from typing import Unpack

import numpy as np
from msgspec.structs import replace
from pydicom.uid import generate_uid

from ioncheck.arrays import Floats
from ioncheck.dose.bounds import require_within
from ioncheck.dose.breathing import Binning, Breathing, Motion
from ioncheck.dose.derived import as_new_instance
from ioncheck.dose.interplay import motion_used, note_repeats
from ioncheck.dose.phase_plans import phase_plan
from ioncheck.dose.results import Phase, SplitResult
from ioncheck.dose.session import Inputs, Session, TimedBeam, open_session
from ioncheck.errors import IoncheckError
from ioncheck.files import write_whole
from ioncheck.machine.registry import PathArgument
from ioncheck.plan.dataset import reading
from ioncheck.status import review

MAX_PHASES = 100
PHASE_TABLE = "phases.csv"
SHIFT_COLUMNS = ("shift_x_mm", "shift_y_mm", "shift_z_mm")


def split_phases(
    plan: PathArgument,
    motion: Motion,
    *,
    phases: int,
    out: PathArgument,
    start_phase: float = 0.0,
    binning: Binning | str = Binning.PHASE,
    **inputs: Unpack[Inputs],
) -> SplitResult:
    """As `ioncheck split-phases`. The motion needs one period or a trace, but no amplitude."""
    require_within("--phases", phases, 1, MAX_PHASES)
    require_within("--start-phase", start_phase, 0, 1)
    if motion.trace is None and len(motion.periods_s) != 1:
        raise IoncheckError("Give one --period-s, or a --trace.")
    if binning not in list(Binning):
        raise IoncheckError(f"The binning is {binning}, not phase or amplitude.")
    out, binning = Path(out), Binning(binning)
    if (out / PHASE_TABLE).exists() or any(out.glob("phase-*.dcm")):
        raise IoncheckError(f"{out}: it already holds phase plans. Choose another --out.")
    # The bins do not depend on the amplitude.
    (breathing,) = replace(motion, amplitude_mm=1.0).breathings()
    known = motion.trace is not None or motion.amplitude_mm is not None
    amplitude_mm = motion.breathings()[0].amplitude_mm if known else None
    session = open_session(plan, for_dose=False, **inputs)
    session.require_one_fraction()
    if session.plan.live:
        raise IoncheckError(f"{plan}: a live plan is not a whole one. Export it as DICOM.")
    note_repeats(session, motion, breathing)
    result = SplitResult(
        **session.header(),
        motion=motion_used(motion, amplitude_mm),
        period_s=round(breathing.period_s, 3),
        start_phase=start_phase,
        binning=binning,
    )
    if not session.usable:
        return result

    by_beam = [_by_phase(timed, breathing, start_phase, phases, binning) for timed in session.beams]
    shifts_mm = np.outer(_positions(breathing, phases, binning), motion.unit_vector())
    listed = [
        replace(phase, shift_mm=(shift_mm * amplitude_mm + 0.0).round(3).tolist())
        if amplitude_mm is not None
        else phase
        for phase, shift_mm in zip(_write(session, result, by_beam, out), shifts_mm, strict=True)
    ]
    if empty := [str(phase.phase) for phase in listed if phase.file is None]:
        session.findings.append(review(f"No pulse, and so no plan, for phase {', '.join(empty)}."))
    result = replace(result, **session.header(), phases=listed)
    write_whole(out / PHASE_TABLE, _table(result))
    return result


def _by_phase(
    timed: TimedBeam, breathing: Breathing, start: float, count: int, binning: Binning
) -> Floats:
    """Metersets, shape (phases, spots)."""
    delivery, spots = timed.delivery(), timed.spot_metersets
    cell = breathing.bins(delivery.time_s, start, count, binning) * len(spots) + delivery.spot
    shares = np.bincount(cell, delivery.share, count * len(spots)).reshape(count, -1)
    shares = shares[:, delivery.counted_as]
    return np.asarray(shares / shares.sum(axis=0) * spots)


def _positions(breathing: Breathing, count: int, binning: Binning) -> Floats:
    """The mean position within each bin."""
    time_s = breathing.even_times_s()
    bins = breathing.bins(time_s, 0, count, binning)
    moments = np.maximum(np.bincount(bins, minlength=count), 1)
    return np.asarray(np.bincount(bins, breathing.at_mm(time_s, 0), count) / moments)


def _write(session: Session, result: SplitResult, by_beam: list[Floats], out: Path) -> list[Phase]:
    """Every plan is written, or none."""
    sources = sorted({str(timed.delivery().source) for timed in session.beams})
    about = "; ".join(
        [
            f"Part of plan {result.uid}, SHA-256 {result.sha256}",
            f"{len(by_beam[0])} bins by {result.binning}",
            f"{result.motion.shape} breathing of {result.period_s:g} s",
            f"start phase {result.start_phase:g}",
            f"times from: {', '.join(sources)}",
            result.covers,
        ]
    )
    series_uid, total = generate_uid(), sum(metersets.sum() for metersets in by_beam)
    phases, contents = [], {}
    for number, metersets in enumerate(zip(*by_beam, strict=True)):
        parts = [(timed.beam, own) for timed, own in zip(session.beams, metersets, strict=True)]
        sums = {beam.number: float(own.sum()) for beam, own in parts}
        share_percent = round(float(100 * sum(sums.values()) / total), 3)
        file = uid = None
        if any(sums.values()):
            path = out / f"phase-{number:02d}.dcm"
            with reading(session.plan.path):
                dataset = phase_plan(session.plan, parts, f"ph{number:02d}", about)
                contents[path] = as_new_instance(dataset, series_uid, "breathing phases")
            file, uid = str(path), str(dataset.SOPInstanceUID)
        phases.append(
            Phase(phase=number, file=file, uid=uid, metersets=sums, share_percent=share_percent)
        )
    # Some of the phases would pass for a whole set of fewer.
    with contextlib.ExitStack() as undo:
        for path, content in contents.items():
            undo.callback(write_whole(path, content).unlink)
        undo.pop_all()
    return phases


def _table(result: SplitResult) -> str:
    """What `sum_phases` reads, once it has shifts."""
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    headings = ("phase", "plan_file", "plan_uid", *SHIFT_COLUMNS, "dose_file")
    writer.writerow([*headings, "share_percent", "source_plan_uid", "note"])
    note = f"{result.status}; {result.covers}"
    for phase in result.phases:
        if phase.file:
            shift_mm = phase.shift_mm or ("", "", "")
            own = (phase.phase, Path(phase.file).name, phase.uid, *shift_mm, "")
            writer.writerow([*own, phase.share_percent, result.uid, note])
    return table.getvalue()
