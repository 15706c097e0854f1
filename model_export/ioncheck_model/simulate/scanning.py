"""Made-up scanning machines. Their constants are invented, after the timing paper's figures."""

from typing import Literal

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Floats, Ints
from ioncheck.timing import Pulses
from ioncheck_model.simulate.converter import Converter

FAST_MS = 50  # the paper's lowest band; scatter is absolute below it and relative above


class ScanningMachine(Struct, frozen=True, kw_only=True):
    name: str
    converter: Converter
    pulse_ms: float = 1.33
    pulse_ms_per_pc: float = 0.03
    scan_mm_per_ms: tuple[float, float] = (9.0, 5.0)
    scan_settle_ms: float = 0.4
    leaf_mm_per_ms: float = 0.11
    carriage_mm_per_ms: float = 0.085
    aperture_settle_ms: float = 130.0
    plate_ms: float = 260.0
    each_plate_ms: float = 75.0
    # Whether leaves, carriages and plates move at once, or the carriages finish first.
    motion: Literal["together", "in turn"] = "together"
    pause_ms: float = 1150.0
    fast_scatter_ms: float = 0.35
    slow_scatter: float = 0.015
    pause_scatter: float = 0.1
    stall_share: float = 0.004  # of mechanical moves, which then wait about `stall_ms` more
    stall_ms: float = 1200.0

    def true_waits_ms(self, pulses: Pulses) -> Floats:
        """The mean wait before each pulse over many days, stalls included."""
        wait_ms = self._unhindered_ms(pulses)
        return np.asarray(wait_ms + (wait_ms > FAST_MS) * self.stall_share * self.stall_ms)

    def waits_ms(self, pulses: Pulses, rng: np.random.Generator) -> Floats:
        """The waits of one day."""
        wait_ms = self._unhindered_ms(pulses)
        slow = wait_ms > FAST_MS
        scatter = np.where(slow, self.slow_scatter, self.fast_scatter_ms / np.maximum(wait_ms, 1))
        scatter[1:][pulses.low_charge[:-1] & ~pulses.low_charge[1:]] = self.pause_scatter
        day_ms = wait_ms * rng.lognormal(-(scatter**2) / 2, scatter)
        stalled = np.flatnonzero(slow & (rng.random(slow.size) < self.stall_share))
        day_ms[stalled] += rng.gamma(4, self.stall_ms / 4, stalled.size)
        return np.asarray(day_ms)

    def _unhindered_ms(self, pulses: Pulses) -> Floats:
        travel_mm = np.abs(np.diff([pulses.x_mm, pulses.y_mm])).T
        scan_ms = (travel_mm / self.scan_mm_per_ms).max(axis=1)
        wait_ms = self.pulse_ms + self.pulse_ms_per_pc * pulses.charge_pc[1:]
        wait_ms += np.where(scan_ms > 0, scan_ms + self.scan_settle_ms, 0)

        moves = np.flatnonzero((np.diff(pulses.aperture) != 0) | (np.diff(pulses.stack) != 0))
        parts_ms = self._aperture_ms(pulses, moves), self._plates_ms(pulses, moves)
        wait_ms[moves] += np.maximum(*parts_ms)
        wait_ms += self.pause_ms * (pulses.low_charge[:-1] & ~pulses.low_charge[1:])
        return np.append(0.0, wait_ms)

    def _aperture_ms(self, pulses: Pulses, moves: Ints) -> Floats:
        if pulses.leaves_mm is None:
            return np.zeros(moves.size)
        before, after = (pulses.leaves_mm[pulses.aperture[moves + k]] for k in (0, 1))
        leaf_mm, carriage_mm = np.abs(after - before).max(axis=1).T
        leaf_ms, carriage_ms = leaf_mm / self.leaf_mm_per_ms, carriage_mm / self.carriage_mm_per_ms
        together = self.motion == "together"
        moving_ms: Floats = np.maximum(leaf_ms, carriage_ms) if together else leaf_ms + carriage_ms
        return np.where(moving_ms > 0, moving_ms + self.aperture_settle_ms, 0)

    def _plates_ms(self, pulses: Pulses, moves: Ints) -> Floats:
        if pulses.plates is None:
            return np.zeros(moves.size)
        before, after = (pulses.plates[pulses.stack[moves + k]] for k in (0, 1))
        count = (before != after).sum(axis=1)
        return np.where(count > 0, self.plate_ms + self.each_plate_ms * count, 0)


DEMO = ScanningMachine(name="demo-s250i", converter=Converter(charge_pc_per_mu=3.0, band_mm=40))
MACHINES = {
    "demo": DEMO,
    "stepwise": ScanningMachine(
        name="SIM-STEPWISE",
        converter=Converter(
            charge_pc_per_mu=4.4,
            max_pulse_pc=7.0,
            low_charge_pc=4.0,
            band_mm=27,
            banding="greedy",
            downwards=True,
            serpentine=False,
            follow_group=True,
            margin_mm=3,
            leaf_widths_mm=(16, 6, 6, 6, 6, 6, 16),
            plate_steps=(1, 2, 4, *[8] * 13, 16, 32),
            volumetric=True,
        ),
        pulse_ms=2.0,
        scan_mm_per_ms=(4.0, 12.0),
        leaf_mm_per_ms=0.2,
        carriage_mm_per_ms=0.14,
        aperture_settle_ms=60,
        plate_ms=120,
        each_plate_ms=140,
        motion="in turn",
        pause_ms=700,
    ),
    "uneven": ScanningMachine(
        name="SIM-UNEVEN",
        converter=Converter(
            charge_pc_per_mu=2.1, band_mm=52, banding="rows", centroid=True, margin_mm=8
        ),
        pulse_ms=1.0,
        pulse_ms_per_pc=0.1,
        leaf_mm_per_ms=0.05,
        carriage_mm_per_ms=0.16,
        aperture_settle_ms=220,
        plate_ms=500,
        each_plate_ms=20,
        pause_ms=1900,
        stall_share=0.008,
    ),
}
