"""A delivery cut into visits: the pulses given at one setting of the leaves and plates."""

from typing import Self

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Floats, Ints, changes, run_index
from ioncheck.timing import Pulses
from ioncheck.timing.route import ROW_PITCH_MM


class Visits(Struct, frozen=True, eq=False):
    """Visits are numbered in the order of the delivery that they were cut from."""

    of_pulse: Ints
    first: Ints  # each one's first pulse
    last: Ints
    painting: Ints  # of each visit: one pass over one layer, counting up from 0
    repainted: bool

    @classmethod
    def of(cls, pulses: Pulses) -> Self:
        earlier = _earlier_calls(pulses)
        new_painting = changes(pulses.stack, pulses.low_charge, earlier)
        new_visit = new_painting | changes(pulses.aperture)
        first = np.flatnonzero(new_visit)
        last = np.append(first[1:], len(pulses)) - 1
        return cls(
            run_index(new_visit), first, last, run_index(new_painting)[first], bool(earlier.any())
        )

    def __len__(self) -> int:
        return self.first.size


def scan_patterns(pulses: Pulses, visits: Visits) -> Ints:
    """Orders of the pulses, (patterns, pulses), that differ only within visits.

    The first is the order as it stands. Then come serpentines along rows and along columns, from
    each corner.
    """
    x_mm, y_mm = pulses.x_mm, pulses.y_mm
    serpentines = [
        _serpentine(visits, up * across_mm, side * along_mm)
        for across_mm, along_mm in ((y_mm, x_mm), (x_mm, y_mm))
        for up in (1, -1)
        for side in (1, -1)
    ]
    return np.array([np.arange(len(pulses)), *serpentines])


def _serpentine(visits: Visits, across_mm: Floats, along_mm: Floats) -> Ints:
    line = np.rint((across_mm - across_mm.min()) / ROW_PITCH_MM).astype(np.intp)
    _, line = np.unique(visits.of_pulse * (line.max() + 1) + line, return_inverse=True)
    backwards = (line - np.minimum.reduceat(line, visits.first)[visits.of_pulse]) % 2
    return np.lexsort((across_mm, np.where(backwards, -along_mm, along_mm), line))


def _earlier_calls(pulses: Pulses) -> Ints:
    """For each pulse, how often the beam has already been at its spot and left it."""
    place = (pulses.x_mm, pulses.y_mm, pulses.energy_mev, pulses.low_charge)
    arrives = changes(*place)
    calls = [column[arrives] for column in place]
    order = np.lexsort(calls)
    new_place = changes(*(column[order] for column in calls))
    earlier = np.empty_like(order)
    earlier[order] = np.arange(order.size) - np.flatnonzero(new_place)[run_index(new_place)]
    return earlier[run_index(arrives)]
