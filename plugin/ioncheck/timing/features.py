"""What changes from one pulse to the next. Training and prediction both use this, and only this."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ioncheck.arrays import Bools, Floats, Floats32, Ints, changes, run_index
from ioncheck.machine.sequencer_settings import LEAF_PAIRS
from ioncheck.timing.pulses import Pulses

ENERGY_CHANGE_MEV = 0.1
MAJOR_SPOT_CHANGE_MM = 1.0
# The paper's Table 1 says 1 mm and its text 2 mm. The table defines the features, so it wins.
MAJOR_APERTURE_CHANGE_MM = 1.0
ENERGY_CATEGORIES_MEV = (0.1, 50, 100, 150)
APERTURE_CATEGORIES_MM = (0.1, 10, 100)


class Steps:
    """The step into each pulse from the one before; nothing moves before the first.

    Within a spot every step after the second repeats it, so only `rows` are computed, and
    `of_pulse` gives each pulse its step.
    """

    def __init__(self, pulses: Pulses) -> None:
        p = self.pulses = pulses
        distinct = changes(p.x_mm, p.y_mm, p.energy_mev, p.charge_pc, p.low_charge)
        distinct |= changes(p.aperture, p.stack)
        distinct[1:] |= distinct[:-1].copy()
        self.rows: Ints = np.flatnonzero(distinct)
        self.of_pulse = run_index(distinct)
        self.before: Ints = np.maximum(self.rows - 1, 0)

        self.dx_mm, self.dy_mm = np.abs(self._change(p.x_mm)), np.abs(self._change(p.y_mm))
        self.spot_mm: Floats = np.sqrt(self.dx_mm**2 + self.dy_mm**2)
        self.energy_change_mev = self._change(p.energy_mev)
        self.energy_mev: Floats = np.abs(self.energy_change_mev)
        self.charge_pc = p.charge_pc[self.rows]
        self.charge_change_pc = self._change(p.charge_pc)
        self.after_low_charge: Bools = p.low_charge[self.before] & ~p.low_charge[self.rows]

        self._leaf_rows, shift_mm = self._moves(p.aperture, p.leaves_mm)
        self.shift_mm = shift_mm.reshape(-1, 2, LEAF_PAIRS, 2)  # move, bank, leaf, axis
        self.aperture_mm = self.per_move(np.sqrt((self.shift_mm**2).sum(axis=(1, 2, 3))))

    def _change(self, column: Floats) -> Floats:
        return column[self.rows] - column[self.before]

    def _moves(self, setting: Ints, table: NDArray[Any] | None) -> tuple[Ints, Floats]:
        """The steps in which the setting changes, and by how much."""
        if table is None:
            return np.empty(0, np.intp), np.empty((0, 1))
        moves = np.flatnonzero(setting[self.rows] != setting[self.before])
        after, before = table[setting[self.rows[moves]]], table[setting[self.before[moves]]]
        return moves, after.astype(float) - before

    def per_move(self, values: Floats) -> Floats:
        """One value for each aperture move, spread over all steps."""
        column = np.zeros(self.rows.size)
        column[self._leaf_rows] = values
        return column

    def largest(self, shift_mm: Floats) -> Floats:
        return self.per_move(np.abs(shift_mm).max(axis=(1, 2), initial=0))

    @cached_property
    def carriage_x_mm(self) -> Floats:
        """Each bank's mean shift, shape (moves, 2, 1)."""
        return np.asarray(self.shift_mm[..., 0].mean(axis=2, keepdims=True))

    @cached_property
    def plates_moved(self) -> Floats:
        moves, change = self._moves(self.pulses.stack, self.pulses.plates)
        return np.bincount(moves, np.abs(change).sum(axis=1), self.rows.size).astype(float)

    @cached_property
    def total_movement(self) -> Floats:
        return np.asarray(np.sqrt(self.aperture_mm**2 + self.spot_mm**2 + self.energy_mev**2))


Feature = Callable[[Steps], NDArray[Any]]

PAPER_FEATURES: dict[str, Feature] = {
    "aperture_change_mm": lambda s: s.aperture_mm,
    "spot_change_mm": lambda s: s.spot_mm,
    "energy_change_mev": lambda s: s.energy_change_mev,
    "charge_change_pc": lambda s: s.charge_change_pc,
    "charge_pc": lambda s: s.charge_pc,
    "is_first_pulse": lambda s: s.rows == 0,
    "is_tx_pulse": lambda s: s.after_low_charge,
    "log_aperture_change": lambda s: np.log1p(s.aperture_mm),
    "log_spot_change": lambda s: np.log1p(s.spot_mm),
    "log_energy_change": lambda s: np.log1p(s.energy_mev),
    "aperture_x_spot": lambda s: s.aperture_mm * s.spot_mm,
    "energy_x_aperture": lambda s: s.energy_mev * s.aperture_mm,
    "energy_x_spot": lambda s: s.energy_mev * s.spot_mm,
    "energy_category": lambda s: np.searchsorted(ENERGY_CATEGORIES_MEV, s.energy_mev),
    "aperture_category": lambda s: np.searchsorted(APERTURE_CATEGORIES_MM, s.aperture_mm),
    "is_energy_change": lambda s: s.energy_mev > ENERGY_CHANGE_MEV,
    "is_major_aperture_change": lambda s: s.aperture_mm > MAJOR_APERTURE_CHANGE_MM,
    "is_major_spot_change": lambda s: s.spot_mm > MAJOR_SPOT_CHANGE_MM,
    "total_movement": lambda s: s.total_movement,
    "log_total_movement": lambda s: np.log1p(s.total_movement),
}

# Axes that move together finish when the slowest does, which a norm over all of them hides.
MECHANICAL_FEATURES: dict[str, Feature] = {
    "spot_x_mm": lambda s: s.dx_mm,
    "spot_y_mm": lambda s: s.dy_mm,
    "slowest_leaf_mm": lambda s: s.largest(s.shift_mm[..., 0]),
    "slowest_leaf_on_carriage_mm": lambda s: s.largest(s.shift_mm[..., 0] - s.carriage_x_mm),
    "carriage_x_mm": lambda s: s.largest(s.carriage_x_mm),
    "carriage_y_mm": lambda s: s.largest(s.shift_mm[..., 1]),
    "plates_moved": lambda s: s.plates_moved,
}

FEATURES = PAPER_FEATURES | MECHANICAL_FEATURES


def feature_matrix(steps: Steps, names: Sequence[str]) -> Floats32:
    """Shape (steps, features), in float32 because the forest compares in float32."""
    matrix = np.empty((len(names), steps.rows.size), dtype=np.float32)
    for row, name in zip(matrix, names, strict=True):
        row[:] = FEATURES[name](steps)
    return np.ascontiguousarray(matrix.T)
