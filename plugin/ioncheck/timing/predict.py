"""Pulses through the forest."""

import numpy as np
from msgspec.structs import replace

from ioncheck.arrays import Bools, Floats, Ints
from ioncheck.errors import NotCheckable
from ioncheck.machine import Model
from ioncheck.timing.card import FOREST, FOREST_INPUT, Domain, TimingCard
from ioncheck.timing.completion import completed
from ioncheck.timing.features import FEATURES, Steps, feature_matrix
from ioncheck.timing.pulses import Pulses
from ioncheck.timing.timeline import Cause, Timeline, causes

DOMAIN_MARGIN = 0.1  # of a feature's largest training value
ENERGY_MARGIN_MEV = 5.0


def known_sequence(pulses: Pulses, card: TimingCard) -> Pulses:
    """Logged pulses as the model saw them in training: what its logs lacked is assumed again."""
    for needed, table, name in (
        (card.has_leaves, pulses.leaves_mm, "leaf"),
        (card.has_plates, pulses.plates, "plate"),
    ):
        if needed and table is None:
            raise NotCheckable(f"The model was trained with {name} columns, and these are missing.")
    kept = replace(
        pulses,
        leaves_mm=pulses.leaves_mm if card.has_leaves else None,
        plates=pulses.plates if card.has_plates else None,
    )
    return completed(kept, card.sequencer)


def predict(pulses: Pulses, model: Model[TimingCard]) -> tuple[Timeline, Bools]:
    """The timeline, and for each pulse whether the step into it lies outside the training data."""
    steps = Steps(pulses)
    (target,) = model.run(FOREST, {FOREST_INPUT: feature_matrix(steps, model.card.features)})
    wait_ms: Floats = target.ravel().astype(float)
    if model.card.log_target:
        wait_ms = np.expm1(wait_ms)
    wait_ms[0] = 0
    cause = causes(steps)
    outside = _outside(steps, cause, model.card.domain)
    return Timeline(pulses, wait_ms[steps.of_pulse], cause[steps.of_pulse]), outside[steps.of_pulse]


def _outside(steps: Steps, cause: Ints, domain: Domain) -> Bools:
    energy_mev = steps.pulses.energy_mev[steps.rows]
    low_mev, high_mev = domain.energy_mev
    outside = (energy_mev < low_mev - ENERGY_MARGIN_MEV) | (
        energy_mev > high_mev + ENERGY_MARGIN_MEV
    )
    for kind in Cause:
        rows = np.flatnonzero(cause == kind)
        if kind.key not in domain.steps:
            outside[rows] = True
        for name, (low, high) in domain.steps.get(kind.key, {}).items():
            values, margin = FEATURES[name](steps)[rows], DOMAIN_MARGIN * max(-low, high)
            outside[rows] |= (values < low - margin) | (values > high + margin)
    return outside
