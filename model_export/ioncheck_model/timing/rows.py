"""Deliveries as a table of steps, with the rows that fractions and pulses repeat merged."""

from typing import Self

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Floats, Floats32, Ints
from ioncheck.machine.sequencer_settings import SequencerSettings
from ioncheck.timing import Cause
from ioncheck.timing.card import Domain
from ioncheck.timing.completion import completed
from ioncheck.timing.features import FEATURES, Steps, feature_matrix
from ioncheck.timing.timeline import BAND_EDGES_MS, band_of, causes
from ioncheck_model.timing.sources import Delivery

BANDS = ("0 to 50 ms", "50 to 500 ms", "500 to 1000 ms", "over 1000 ms")
SLOW_MS = BAND_EDGES_MS[0]

# A stall is a wait this much longer, by both measures, than the same wait on the other days.
STALL_MS = 150
STALL_SHARE = 0.4

DOMAIN_FEATURES = (
    *("spot_x_mm", "spot_y_mm", "charge_pc", "energy_change_mev"),
    *("slowest_leaf_mm", "carriage_y_mm", "plates_moved"),
)


class Rows(Struct, frozen=True, kw_only=True, eq=False):
    """One row for each distinct step of each delivery."""

    deliveries: list[Delivery]
    names: tuple[str, ...]
    features: Floats32
    cause: Ints
    delivery: Ints
    wait_ms: Floats  # the mean, with each day's stalls shared among all slow steps
    weight: Floats  # how many logged waits that is the mean of
    of_pulse: list[Ints]  # for each delivery, the row of each pulse

    @classmethod
    def of(cls, deliveries: list[Delivery], sequencer: SequencerSettings) -> Self:
        """The sequencer stands in for any leaves or plates that the logs do not hold."""
        names = tuple(FEATURES)
        features, cause, sums_ms, weights, of_pulse = [], [], [], [], []
        first_row, stalled_ms = 0, 0.0
        for delivery in deliveries:
            steps = Steps(completed(delivery.pulses, sequencer))
            calm_ms = _without_stalls(delivery.waits_ms)
            stalled_ms += float(np.nansum(delivery.waits_ms - calm_ms))
            features.append(feature_matrix(steps, names))
            cause.append(causes(steps))
            sums_ms.append(np.bincount(steps.of_pulse, np.nansum(calm_ms, axis=0)))
            weights.append(np.bincount(steps.of_pulse, np.isfinite(calm_ms).sum(axis=0)))
            of_pulse.append(steps.of_pulse + first_row)
            first_row += steps.rows.size

        weight = np.concatenate(weights).astype(float)
        wait_ms = np.concatenate(sums_ms) / np.maximum(weight, 1)
        # A stall strikes at random. Left where it fell, it would teach the forest that one move is
        # slow; shared out, it still counts in full towards every total.
        slow = wait_ms > SLOW_MS
        slow = slow if slow.any() else weight > 0
        wait_ms[slow] += stalled_ms / weight[slow].sum()
        return cls(
            deliveries=deliveries,
            names=names,
            features=np.concatenate(features),
            cause=np.concatenate(cause),
            delivery=np.repeat(np.arange(len(deliveries)), [part.size for part in cause]),
            wait_ms=wait_ms,
            weight=weight,
            of_pulse=of_pulse,
        )

    def column(self, name: str) -> Floats32:
        return self.features[:, self.names.index(name)]

    def unmerged(self, deliveries: Ints) -> tuple[Ints, Floats]:
        """The row and the logged wait of every pulse of every fraction of these deliveries."""
        waits = [self.deliveries[i].waits_ms for i in deliveries]
        row = np.concatenate(
            [np.tile(self.of_pulse[i], len(w)) for i, w in zip(deliveries, waits, strict=True)]
        )
        wait_ms = np.concatenate([w.ravel() for w in waits])
        return row[np.isfinite(wait_ms)], wait_ms[np.isfinite(wait_ms)]

    def domain(self) -> Domain:
        energies_mev = np.concatenate([np.unique(d.pulses.energy_mev) for d in self.deliveries])
        steps = {}
        for cause in Cause:
            if (rows := np.flatnonzero((self.cause == cause) & (self.weight > 0))).size:
                # A plate change and the pause may come with any aperture move that was logged.
                rows = np.flatnonzero(self.cause >= Cause.APERTURE) if cause > 1 else rows
                values = {name: self.column(name)[rows] for name in DOMAIN_FEATURES}
                steps[cause.key] = {
                    name: (min(0.0, round(float(v.min()), 3)), max(0.0, round(float(v.max()), 3)))
                    for name, v in values.items()
                }
        return Domain(
            energy_mev=(float(energies_mev.min()), float(energies_mev.max())), steps=steps
        )


def sample_by_band(wait_ms: Floats, weight: Floats, size: int, seed: int) -> tuple[Ints, Floats]:
    """Rows from every band alike, since the slow ones are rare, weighted to stand for all."""
    rng, band = np.random.default_rng(seed), band_of(wait_ms)
    strata = [np.flatnonzero((band == i) & (weight > 0)) for i in range(len(BANDS))]
    return stratified(weight, [(rows, size // len(BANDS)) for rows in strata], rng)


def stratified(
    weight: Floats, strata: list[tuple[Ints, int]], rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """At most so many of each stratum's rows, with weights that keep the stratum's total."""
    chosen, weights = [], []
    for rows, cap in strata:
        if rows.size:
            chosen.append(taken := rng.choice(rows, min(cap, rows.size), replace=False))
            weights.append(weight[taken] * weight[rows].sum() / weight[taken].sum())
    return np.concatenate(chosen), np.concatenate(weights)


def _without_stalls(waits_ms: Floats) -> Floats:
    days = np.isfinite(waits_ms).sum(axis=0)
    middle = np.maximum(days - 1, 0) // 2
    usual_ms = np.take_along_axis(np.sort(waits_ms, axis=0), middle[None], axis=0)
    stalled = waits_ms - usual_ms > np.maximum(STALL_MS, STALL_SHARE * usual_ms)
    return np.where(stalled, usual_ms, waits_ms)
