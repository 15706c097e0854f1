"""Pulses with their times, predicted or logged, and what each wait is for."""

from enum import IntEnum

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Floats, Ints
from ioncheck.timing.features import APERTURE_CATEGORIES_MM, ENERGY_CHANGE_MEV, Steps
from ioncheck.timing.pulses import Pulses

BAND_EDGES_MS = (50, 500, 1000)  # of the four bands in which the timing paper gives its errors


class Cause(IntEnum):
    """When several things move at once, the whole wait goes to the last of them in this list."""

    PULSES = 0
    SCANNING = 1
    APERTURE = 2
    PLATES = 3
    LOW_CHARGE_PAUSE = 4

    @property
    def key(self) -> str:
        return self.name.lower()


def causes(steps: Steps) -> Ints:
    """The `Cause` of each step."""
    cause = (steps.spot_mm > 0).astype(np.intp)
    cause[steps.aperture_mm > APERTURE_CATEGORIES_MM[0]] = Cause.APERTURE
    cause[steps.energy_mev > ENERGY_CHANGE_MEV] = Cause.PLATES
    cause[steps.after_low_charge] = Cause.LOW_CHARGE_PAUSE
    return cause


def band_of(wait_ms: Floats) -> Ints:
    return np.searchsorted(BAND_EDGES_MS, wait_ms)


class Timeline(Struct, frozen=True, eq=False):
    pulses: Pulses
    wait_ms: Floats  # before each pulse; 0 for the first
    cause: Ints  # of each wait

    @classmethod
    def logged(cls, pulses: Pulses, time_ms: Floats) -> Timeline:
        steps = Steps(pulses)
        return cls(pulses, np.diff(time_ms, prepend=time_ms[0]), causes(steps)[steps.of_pulse])

    @property
    def time_ms(self) -> Floats:
        """Since the first pulse."""
        return np.cumsum(self.wait_ms)

    @property
    def time_s(self) -> float:
        """First pulse to last."""
        return float(self.wait_ms.sum()) / 1000

    def breakdown_s(self) -> dict[str, float]:
        totals_ms = np.bincount(self.cause, self.wait_ms, len(Cause))
        return {cause.key: float(totals_ms[cause]) / 1000 for cause in Cause}
