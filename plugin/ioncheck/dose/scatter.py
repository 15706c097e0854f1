"""Deliveries that the machine might give in place of the predicted one."""

from statistics import NormalDist
from typing import Any, Literal, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ioncheck.arrays import Floats
from ioncheck.dose.deliveries import Delivery, Source
from ioncheck.dose.session import TimedBeam
from ioncheck.limits import MAX_PAINTINGS
from ioncheck.timing import Sequencing, estimate_beam
from ioncheck.timing.card import Spread
from ioncheck.timing.timeline import BAND_EDGES_MS, band_of

ORDERS = 8
UNCALIBRATED = Spread(low=-0.25, high=0.25, exponent=1, longest_s=1)
# Logs may have settled these, but only for the beams seen, so every fourth order redraws them too.
_WITHIN_LAYER: dict[str, tuple[Any, ...]] = {
    "row_order": ("up", "down"),
    "row_start": ("left", "right"),
    "scan_order": ("serpentine", "raster"),
}
_CHOICES = _WITHIN_LAYER | {
    "layer_order": ("descending", "ascending"),
    "group_height_mm": (30.0, 40.0, 50.0),
    "repainting": ("layer", "volumetric"),
    "repaint_order": ("same", "reversed", "alternating"),
}
_Z95 = NormalDist().inv_cdf(0.975)


class Scatter(Struct, frozen=True, eq=False):
    orders: list[Delivery]
    spread: Spread  # of the whole beam's time
    wait_sd: Floats  # relative, in each band of waits

    @classmethod
    def of(cls, timed: TimedBeam, rng: np.random.Generator) -> Self:
        """Around the beam's best prediction. Only from the plan alone is the order in doubt."""
        known = timed.predicted.get(Source.KNOWN_SEQUENCE)
        return cls.around(timed, [known] if known else _orders(timed, rng))

    @classmethod
    def around(cls, timed: TimedBeam, orders: list[Delivery]) -> Self:
        card = timed.predictor()[1].card
        spread = card.plan_only if orders[0].source is Source.PLAN else card.known_sequence
        bands = card.validation.get("fraction_to_fraction") or [{}] * (len(BAND_EDGES_MS) + 1)
        percent = np.array([band.get("mape_percent") or 0 for band in bands])
        # Two normal draws differ on average by 2 / sqrt(pi) of their standard deviation.
        return cls(orders, spread or UNCALIBRATED, percent / 100 * np.sqrt(np.pi) / 2)

    def draw(self, rng: np.random.Generator) -> Delivery:
        """Each wait scatters as it does between fractions, and their sum as the model's error."""
        delivery = self.orders[rng.integers(len(self.orders))]
        wait_ms, time_s = delivery.timeline.wait_ms, delivery.timeline.time_s
        if time_s > 0:
            wait_ms = wait_ms * rng.lognormal(0, self.wait_sd[band_of(wait_ms)])
            z = rng.normal() / _Z95
            bound_s = max(self.spread.interval_s(time_s)[int(z > 0)], time_s / 10)
            wait_ms *= 1000 * time_s * (bound_s / time_s) ** abs(z) / wait_ms.sum()
        timeline = replace(delivery.timeline, wait_ms=wait_ms)
        return replace(delivery, source=Source.SAMPLED, timeline=timeline)


def repainted(
    timed: TimedBeam, mode: Literal["layer", "volumetric"] | None, times: int
) -> Delivery:
    """Predicted with each layer painted so many times as often, by default in the usual mode."""
    layers = tuple(
        replace(layer, paintings=min(layer.paintings * times, MAX_PAINTINGS))
        for layer in timed.beam.layers
    )
    more = replace(timed, beam=replace(timed.beam, layers=layers))
    return _resequenced(more, repainting=mode) if mode else _resequenced(more)


def _orders(timed: TimedBeam, rng: np.random.Generator) -> list[Delivery]:
    machine, model = timed.predictor()
    settled = {*model.card.learned, *machine.settings.sequencer}
    orders = []
    for number in range(1, ORDERS + 1):
        drawn = {
            name: choices[rng.integers(len(choices))]
            for name, choices in _CHOICES.items()
            if name not in settled or (name in _WITHIN_LAYER and number % 4 == 0)
        }
        orders.append(_resequenced(timed, **drawn) if drawn else timed.predicted[Source.PLAN])
    return orders


def _resequenced(timed: TimedBeam, **settings: Any) -> Delivery:
    machine, model = timed.predictor()
    usual = Sequencing.of(timed.beam, machine, model.card)
    changed = replace(usual, settings=replace(usual.settings, **settings))
    return Delivery.sequenced(estimate_beam(timed.beam, machine, model, changed).timeline)
