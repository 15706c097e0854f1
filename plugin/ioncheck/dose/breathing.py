"""Breathing traces, and the 4DCT phase that each moment belongs to.

Phase 0 is the end of inhalation. A position is positive towards inhalation, and 0 at its mean over
time, which is where the target is planned.
"""

from collections.abc import Sequence
from enum import StrEnum
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import force_setattr, replace

from ioncheck.arrays import Floats, Ints
from ioncheck.dose.bounds import require_within
from ioncheck.errors import IoncheckError
from ioncheck.machine.registry import PathArgument
from ioncheck.tables import read_table

DEFAULT_PERIODS_S = (2.0, 4.0, 5.0)
PERIODS_S = (0.5, 60.0)
MAX_PERIODS = 20
MAX_AMPLITUDE_MM = 100.0
MAX_GAP_S = 1.0
BREATH_DEPTH = 0.3  # a smaller rise, as a share of the trace's swing, is no breath of its own
_SAMPLES = 2000
# The way that the target goes on inhaling, in DICOM patient coordinates.
DIRECTIONS = {
    "superior-inferior": (0.0, 0.0, -1.0),
    "posterior-anterior": (0.0, -1.0, 0.0),
    "right-left": (1.0, 0.0, 0.0),
}
DIRECTIONS |= {
    "-".join(name.split("-")[::-1]): (0 - x, 0 - y, 0 - z) for name, (x, y, z) in DIRECTIONS.items()
}


class Binning(StrEnum):
    PHASE = "phase"
    AMPLITUDE = "amplitude"


class Breathing(Struct, frozen=True, eq=False):
    """Whole breaths, which repeat for as long as a beam lasts."""

    time_s: Floats  # from 0, at one peak, to a later peak
    position_mm: Floats
    peaks: Ints  # rows; the first and the last among them
    troughs: Ints

    @classmethod
    def of(cls, time_s: Floats, signal: Floats, peaks: Ints, amplitude_mm: float | None) -> Self:
        """The breaths between the outer peaks, scaled to a median amplitude if one is given."""
        kept = slice(peaks[0], peaks[-1] + 1)
        time_s, signal, peaks = time_s[kept] - time_s[peaks[0]], signal[kept], peaks - peaks[0]
        troughs = np.array([start + signal[start:end].argmin() for start, end in pairwise(peaks)])
        position_mm = signal - np.trapezoid(signal, time_s) / time_s[-1]
        found = cls(time_s, position_mm, peaks, troughs)
        if amplitude_mm is None:
            return found
        return replace(found, position_mm=position_mm * (amplitude_mm / found.amplitude_mm))

    @classmethod
    def regular(cls, period_s: float, amplitude_mm: float, n: int = 1) -> Self:
        """cos^2n, which for n = 1 is a sinusoid, and for higher n rests longer at exhalation."""
        phase = np.linspace(0, 1, _SAMPLES + 1)
        signal = np.sin(np.pi * (phase - 0.5)) ** (2 * n)
        return cls.of(phase * period_s, signal, np.array([0, _SAMPLES]), amplitude_mm)

    @property
    def breaths(self) -> int:
        return self.troughs.size

    @property
    def period_s(self) -> float:
        return float(self.time_s[-1]) / self.breaths

    @property
    def amplitude_mm(self) -> float:
        """Peak to peak, by medians, which a cough or a glitch does not move."""
        return float(
            np.median(self.position_mm[self.peaks]) - np.median(self.position_mm[self.troughs])
        )

    def at_mm(self, beam_time_s: Floats, start: float) -> Floats:
        """For a beam that starts at this phase; 2.5 would be the middle of the third breath."""
        return np.interp(self._clock_s(beam_time_s, start), self.time_s, self.position_mm)

    def bins(self, beam_time_s: Floats, start: float, count: int, binning: Binning) -> Ints:
        """Bin k is centred on phase k / count, or on the kth of even steps out and back in."""
        clock_s = self._clock_s(beam_time_s, start)
        phase = np.interp(clock_s, self.time_s[self.peaks], np.arange(self.peaks.size))
        if binning is Binning.AMPLITUDE:
            top_mm = np.median(self.position_mm[self.peaks])
            exhaled = np.clip((top_mm - self.at_mm(beam_time_s, start)) / self.amplitude_mm, 0, 1)
            breath = np.minimum(phase.astype(np.intp), self.breaths - 1)
            phase = np.where(clock_s <= self.time_s[self.troughs][breath], exhaled, -exhaled) / 2
        return np.floor(phase * count + 0.5).astype(np.intp) % count

    def even_times_s(self) -> Floats:
        """Moments that cover the trace evenly, for averages over time."""
        count = _SAMPLES * min(self.breaths, 100)
        return (np.arange(count) + 0.5) / count * float(self.time_s[-1])

    def _clock_s(self, beam_time_s: Floats, start: float) -> Floats:
        start_s = np.interp(start, np.arange(self.peaks.size), self.time_s[self.peaks])
        return np.asarray((start_s + beam_time_s) % self.time_s[-1])


def read_trace(path: PathArgument, amplitude_mm: float | None = None) -> Breathing:
    """A table of `time_s` or `time_ms`, and `position_mm`, `amplitude_mm` or a plain `signal`."""
    from scipy.signal import find_peaks

    path = Path(path)
    times, values = ("time_s", "time_ms"), ("position_mm", "amplitude_mm", "signal")
    table = read_table(path, [times, values])
    time, value = (next(name for name in names if name in table) for names in (times, values))
    if value == "signal" and amplitude_mm is None:
        raise IoncheckError(f"{path}: a signal has no unit. Give --amplitude-mm.")
    if (huge := (table[[time, value]].abs() > 1e15).any(axis=1)).any():
        raise IoncheckError(f"{path}, line {huge.idxmax()}: a number is impossibly large.")
    time_s, signal = (
        table[time].to_numpy() / (1 if time == "time_s" else 1000),
        table[value].to_numpy(),
    )
    steps_s = np.diff(time_s)
    if (wrong := np.flatnonzero((steps_s <= 0) | (steps_s > MAX_GAP_S))).size:
        step = int(wrong[0])
        raise IoncheckError(
            f"{path}, line {table.index[step + 1]}: time moves by {steps_s[step]:g} s. "
            f"It must rise, in steps of at most {MAX_GAP_S:g} s."
        )
    peaks, _ = find_peaks(signal, prominence=BREATH_DEPTH * np.ptp(np.percentile(signal, [5, 95])))
    if peaks.size < 2:
        raise IoncheckError(f"{path}: no whole breath, from one peak of inhalation to the next.")
    if (shortest_s := np.diff(time_s[peaks])).min() < PERIODS_S[0]:
        raise IoncheckError(
            f"{path}, line {table.index[int(peaks[shortest_s.argmin()])]}: a breath of "
            f"{shortest_s.min():.2g} s is too short. Smooth the trace, and check its time unit."
        )
    breathing = Breathing.of(time_s, signal, peaks, amplitude_mm)
    if (swing_mm := np.ptp(breathing.position_mm)) > 2 * MAX_AMPLITUDE_MM:
        raise IoncheckError(f"{path}: the target moves by {swing_mm:.4g} mm. Check the unit.")
    return breathing


class Motion(Struct, frozen=True, kw_only=True):
    """How the target moves: regularly, at each of some periods, or along a measured trace."""

    amplitude_mm: float | None = None  # peak to peak; a trace is scaled to it
    periods_s: Sequence[float] = ()
    cos_power: int = 2  # the 2n of cos^2n
    trace: PathArgument | None = None
    direction: str = "superior-inferior"  # from exhalation to inhalation; or "x,y,z"

    def __post_init__(self) -> None:
        force_setattr(self, "periods_s", tuple(np.atleast_1d(self.periods_s).tolist()))
        require_within("--amplitude-mm", self.amplitude_mm, 0, MAX_AMPLITUDE_MM)
        require_within("The number of periods", len(self.periods_s), 0, MAX_PERIODS)
        for period_s in self.periods_s:
            require_within("--period-s", period_s, *PERIODS_S)
        if self.cos_power not in range(2, 21, 2):
            raise IoncheckError(f"--cos-power is {self.cos_power}; it must be even, from 2 to 20.")
        if self.trace is not None and (self.periods_s or self.cos_power != 2):
            raise IoncheckError("A trace has its own shape: leave out --period-s and --cos-power.")
        self.unit_vector()

    @property
    def shape(self) -> str:
        if self.trace is not None:
            return "measured"
        return "sinusoidal" if self.cos_power == 2 else f"cos^{self.cos_power}"

    def unit_vector(self) -> Floats:
        try:
            parts = DIRECTIONS.get(self.direction) or map(float, self.direction.split(","))
            vector = np.array(list(parts))
        except ValueError:
            vector = np.zeros(0)
        if vector.size != 3 or not 1e-9 < np.abs(vector).max() < 1e9:
            raise IoncheckError(
                f"--direction {self.direction[:40]}: give x,y,z in DICOM patient coordinates, "
                f"or one of {', '.join(DIRECTIONS)}."
            )
        return np.asarray(vector / np.linalg.norm(vector))

    def breathings(self) -> list[Breathing]:
        if self.trace is not None:
            return [read_trace(self.trace, self.amplitude_mm)]
        if self.amplitude_mm is None:
            raise IoncheckError("Give the target's peak-to-peak --amplitude-mm, or a --trace.")
        return [
            Breathing.regular(period_s, self.amplitude_mm, self.cos_power // 2)
            for period_s in dict.fromkeys(self.periods_s or DEFAULT_PERIODS_S)
        ]
