"""Dose rates in every voxel. A pulse's dose is spread over one pulse period from its start."""

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Floats, Floats32, Ints, changes
from ioncheck.dose.deliveries import Delivery

LEFT_OUT = 0.01  # of a voxel's dose, at each end, for the percentile rate


class PulseTrain(Struct, frozen=True, eq=False):
    spot: Ints
    weight: Floats
    time_s: Floats
    period_s: float

    @classmethod
    def of(cls, delivery: Delivery, total: float, period_s: float) -> PulseTrain:
        given = delivery.share > 0
        return cls(
            delivery.spot[given], delivery.share[given] * total, delivery.time_s[given], period_s
        )

    @property
    def length_s(self) -> float:
        return float(self.time_s[-1] - self.time_s[0]) + self.period_s


class PlaneRates:
    """The rates on one plane after another, where a spot's dose is `y[spot]` times `x[spot]`."""

    def __init__(self, train: PulseTrain) -> None:
        self._train = train
        # Pulses in a row on one spot have one shape, and so count as one visit.
        self._first = np.flatnonzero(changes(train.spot))
        self._last = np.append(self._first[1:], train.spot.size) - 1
        self._spot = train.spot[self._first]
        self._weight = np.add.reduceat(train.weight, self._first)
        self._squares = np.add.reduceat(train.weight**2, self._first)
        self._before = np.cumsum(train.weight) - train.weight

    def __call__(self, y: Floats32, x: Floats32, least_dose: float) -> Floats32:
        """Shape (3, y, x): mean, dose-averaged and percentile; NaN below `least_dose`."""
        rates = np.full((3, y.shape[1], x.shape[1]), np.nan, np.float32)
        visits = np.flatnonzero(y.max(axis=1)[self._spot])
        if not visits.size:
            return rates
        y, x = y[self._spot[visits]], x[self._spot[visits]]
        # Sum the visits in blocks, so that only one block a voxel is gone through visit by visit.
        size = int(np.sqrt(visits.size) / 2) + 1
        blocks_y = _in_blocks(y * self._weight[visits, None].astype(np.float32), size)
        blocks_x = _in_blocks(x, size)
        by_block = blocks_y @ blocks_x.transpose(0, 2, 1)
        row, column = np.nonzero(by_block.sum(axis=0) >= least_dose)
        so_far = np.cumsum(by_block[:, row, column], axis=0)
        dose, voxel = so_far[-1], np.arange(row.size)

        def reached_s(share: float) -> Floats:
            block = np.count_nonzero(so_far < share * dose, axis=0)
            to_go = share * dose - np.where(block > 0, so_far[block - 1, voxel], 0)
            each = blocks_y[block, row] * blocks_x[block, column]
            within = np.cumsum(each, axis=1)
            to_go = np.minimum(to_go, within[:, -1])
            visit = np.count_nonzero(within < to_go[:, None], axis=1)
            left = (within[voxel, visit] - to_go) / np.maximum(each[voxel, visit], 1e-30)
            return self._time_s(visits[block * size + visit], 1 - left)

        period_s, middle = self._train.period_s, 1 - 2 * LEFT_OUT
        squares = (y**2 * self._squares[visits, None].astype(np.float32)).T @ x**2
        # A log's clock may be too coarse to tell two pulses apart.
        span_s = np.maximum(reached_s(1 - LEFT_OUT) - reached_s(LEFT_OUT), middle * period_s)
        rates[:, row, column] = (
            dose / self._train.length_s,
            squares[row, column] / dose / period_s,
            middle * dose / span_s,
        )
        return rates

    def _time_s(self, visit: Ints, part: Floats) -> Floats:
        """When this part of each visit has been given."""
        given = self._before[self._first[visit]] + part * self._weight[visit]
        pulse = np.searchsorted(self._before, given) - 1
        pulse = np.clip(pulse, self._first[visit], self._last[visit])
        into = (given - self._before[pulse]) / self._train.weight[pulse]
        return np.asarray(self._train.time_s[pulse] + into * self._train.period_s)


def _in_blocks(rows: Floats32, size: int) -> Floats32:
    """Shape (blocks, columns, size), filled up with zeros."""
    padded = np.pad(rows, ((0, -len(rows) % size), (0, 0)))
    return np.ascontiguousarray(padded.reshape(-1, size, rows.shape[1]).transpose(0, 2, 1))
