"""Errors of waits and of whole beams, and the intervals that follow from them."""

from typing import Self

import numpy as np
from msgspec import Struct
from scipy import stats

from ioncheck.arrays import Bools, Floats, Ints
from ioncheck.timing.card import Spread
from ioncheck.timing.timeline import band_of
from ioncheck_model.timing.rows import BANDS
from ioncheck_model.timing.sources import Delivery

TAIL = 0.025
EXPONENTS = (1.0, 0.5, 0.0)


class Band(Struct, frozen=True):
    name: str
    waits: int
    mae_ms: float | None
    mape_percent: float | None


def band_errors(logged_ms: Floats, predicted_ms: Floats) -> list[Band]:
    """In the paper's four bands, by logged wait. The first pulse of a beam has no wait."""
    timed = logged_ms > 0
    logged_ms, error_ms = logged_ms[timed], np.abs(predicted_ms - logged_ms)[timed]
    band = band_of(logged_ms)
    return [
        Band(
            name,
            int(rows.sum()),
            float(error_ms[rows].mean()) if rows.any() else None,
            float((error_ms[rows] / logged_ms[rows]).mean() * 100) if rows.any() else None,
        )
        for name, rows in ((name, band == i) for i, name in enumerate(BANDS))
    ]


def successive_fractions(deliveries: list[Delivery]) -> tuple[Floats, Floats]:
    """Every wait, and the same wait in the next fraction."""
    earlier_ms = np.concatenate([delivery.waits_ms[:-1].ravel() for delivery in deliveries])
    later_ms = np.concatenate([delivery.waits_ms[1:].ravel() for delivery in deliveries])
    both = (earlier_ms > 0) & (later_ms > 0)
    return earlier_ms[both], later_ms[both]


class BeamTimes(Struct, frozen=True, eq=False):
    """One entry a log. A wait that was left out counts with its predicted length on both sides."""

    delivery: Ints
    logged_s: Floats
    predicted_s: Floats

    @classmethod
    def of(cls, deliveries: list[Delivery], predicted_ms: list[Floats]) -> Self:
        """`predicted_ms` has the wait of every pulse of every delivery."""
        both = list(zip(deliveries, predicted_ms, strict=True))
        logged_ms = [np.where(np.isnan(d.waits_ms), p, d.waits_ms).sum(axis=1) for d, p in both]
        delivery = np.repeat(np.arange(len(both)), [len(d.fractions) for d in deliveries])
        totals_ms = np.array([waits.sum() for waits in predicted_ms])
        return cls(delivery, np.concatenate(logged_ms) / 1e3, totals_ms[delivery] / 1e3)

    def take(self, rows: Bools) -> BeamTimes:
        return BeamTimes(self.delivery[rows], self.logged_s[rows], self.predicted_s[rows])

    def against(self, time_s: dict[int, float]) -> BeamTimes:
        """The same logs against other predictions, for the deliveries that have one."""
        kept = self.take(np.isin(self.delivery, list(time_s)))
        return BeamTimes(kept.delivery, kept.logged_s, np.array([time_s[i] for i in kept.delivery]))

    @property
    def error_percent(self) -> Floats:
        return (self.predicted_s / self.logged_s - 1) * 100

    @property
    def mae_percent(self) -> float:
        return float(np.abs(self.error_percent).mean())

    @property
    def bias_percent(self) -> float:
        """The error of the summed time."""
        return float(self.predicted_s.sum() / self.logged_s.sum() - 1) * 100

    @property
    def scatter_percent(self) -> float | None:
        """The mean absolute error that the best possible prediction would still have."""
        count = np.bincount(self.delivery)[self.delivery]
        if not (repeated := count > 1).any():
            return None
        mean_s = np.bincount(self.delivery, self.logged_s)[self.delivery] / count
        # A mean lies closer to its own fractions than the true value does, by this factor.
        factor = np.sqrt(count[repeated] / (count[repeated] - 1))
        return float((np.abs(mean_s / self.logged_s - 1)[repeated] * factor).mean() * 100)

    def bounds_s(self, spread: Spread) -> Floats:
        """Shape (logs, 2)."""
        return np.array([spread.interval_s(time_s) for time_s in self.predicted_s.tolist()])

    def inside(self, spread: Spread) -> Bools:
        low_s, high_s = self.bounds_s(spread).T
        return np.asarray((low_s <= self.logged_s) & (self.logged_s <= high_s))

    def spread(self) -> Spread:
        """Errors may grow with the time, with its root, or not at all: the narrowest rule wins."""
        if not self._enough:  # to choose by would be to choose by luck
            return self._spread(0.5)
        spreads = [self._spread(exponent) for exponent in EXPONENTS]
        return min(spreads, key=lambda s: np.mean(np.diff(self.bounds_s(s)).T / self.predicted_s))

    @property
    def _enough(self) -> bool:
        return (self.delivery.size + 1) * TAIL >= 1

    def _spread(self, exponent: float) -> Spread:
        errors = np.sort((self.logged_s - self.predicted_s) / self.predicted_s**exponent)
        # A beam's fractions share its error, so it is the beams that set how much is known.
        beams = max(np.unique(self.delivery).size, 2)
        student = stats.t.ppf(1 - TAIL, beams - 1)
        if self._enough:
            # Weibull's positions: a new error falls beyond each end with a chance of 2.5%.
            low, middle, high = np.quantile(errors, [TAIL, 0.5, 1 - TAIL], method="weibull")
            widening = student * np.sqrt(1 + 1 / beams) / stats.norm.ppf(1 - TAIL)
            low, high = middle + widening * (low - middle), middle + widening * (high - middle)
        else:  # too few logs for that; Student's prediction interval, but never inside the extremes
            half = student * errors.std() * np.sqrt(1 + 2 / (beams - 1))
            low, high = min(errors.mean() - half, errors[0]), max(errors.mean() + half, errors[-1])
        return Spread(
            low=min(float(low), 0.0),
            high=max(float(high), 0.0),
            exponent=exponent,
            longest_s=float(self.predicted_s.max()),
        )
