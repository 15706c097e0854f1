"""A step in the machine's output, which the screening would take for many typing errors."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ioncheck.arrays import Floats, Ints
from ioncheck.errors import IoncheckError
from ioncheck.output.gate import in_parts
from ioncheck_model.output.data import Measured
from ioncheck_model.output.measurements import Sheet
from ioncheck_model.output.shared_curve import SharedCurve

LEAST_ROWS = 5
DEVIATIONS = 5  # high, since every length of run is tried
CLIP_PERCENT = 5  # so that one gross error makes no run


def refuse_shift(path: Path, sheet: Sheet, kept: Measured, tolerance_percent: float) -> None:
    """The newest rows of the whole sheet must agree with the curve through the `kept` ones."""
    data = sheet.data
    off_percent = 100 * (data.output / in_parts(SharedCurve(kept), data.fields)[0] - 1)
    noise_percent = 1.4826 * float(np.median(np.abs(off_percent)))
    for which, rows in _newest_first(sheet):
        run = rows[: _shifted_run(off_percent[rows], noise_percent)]
        # In a table sorted by field, neighbours within one option may well be off alike.
        if not run.size or (not sheet.dates and np.ptp(data.fields.option[run]) == 0):
            continue
        if abs(shift_percent := np.median(off_percent[run])) > tolerance_percent:
            line = int(data.line[run[-1]])
            raise IoncheckError(
                f"{path}: the {run.size} {which}, as far as line {line}, are {shift_percent:+.1f}% "
                "from what the table implies as a whole. The machine's output has changed, so one "
                "model cannot fit both. Keep the rows of its present state, or rescale the others."
            )


def _newest_first(sheet: Sheet) -> Iterator[tuple[str, Ints]]:
    """Without dates, either end of the file may be the newer."""
    data, rows = sheet.data, np.arange(len(sheet.data))
    if not sheet.dates:
        yield from (("last rows", rows[::-1]), ("first rows", rows))
        return
    days = [sheet.dates[line].toordinal() for line in data.line.tolist()]
    rows = np.argsort(days, kind="stable")[::-1]
    yield "newest rows", rows
    for number in np.unique(data.fields.option):
        yield f"newest rows of option {number}", rows[data.fields.option[rows] == number]


def _shifted_run(off_percent: Floats, noise_percent: float) -> int:
    """How many leading rows stand out most from the noise together; 0 if none do."""
    sums = np.cumsum(off_percent.clip(-CLIP_PERCENT, CLIP_PERCENT))
    score = np.abs(sums) / np.sqrt(np.arange(1, sums.size + 1))
    score[: LEAST_ROWS - 1] = 0
    return int(score.argmax()) + 1 if score.max() > DEVIATIONS * noise_percent else 0
