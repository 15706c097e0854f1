"""Filling the gaps between logged moves.

A site's first logs hold only a few hundred aperture and plate moves, and a forest is a staircase
between them. So each move is also shown to the forest at nearby distances, its wait shifted along a
law fitted to all moves: several axes travel at once, and the slowest sets the wait.
"""

from collections.abc import Sequence

import numpy as np

from ioncheck.arrays import Floats, Floats32

DISTANCES = (
    "aperture_change_mm",
    "slowest_leaf_mm",
    "slowest_leaf_on_carriage_mm",
    "carriage_x_mm",
    "carriage_y_mm",
)
AXES = 4
RESTARTS = 12
SWEEPS = 12
RIDGE = 1e-4
STRETCH = 0.25  # the standard deviation of the log of the factor on each distance
SHRUNK_SHARE = 0.25
MAX_FITTED_MOVES = 3000


def nearby_moves(
    features: Floats32,
    wait_ms: Floats,
    names: Sequence[str],
    copies: int,
    rng: np.random.Generator,
) -> tuple[Floats32, Floats]:
    """Each move `copies` times in a row, with its distances stretched and its wait to match."""
    terms = _terms(features, names)
    scale = np.maximum(np.abs(terms).mean(axis=0), 1e-6)
    fitted = rng.permutation(wait_ms.size)[:MAX_FITTED_MOVES]
    slopes = _slowest_axis_law(terms[fitted] / scale, wait_ms[fitted], rng) / scale[:, None]

    moved = np.repeat(features, copies, axis=0)
    columns = [names.index(name) for name in DISTANCES]
    moved[:, columns] *= rng.lognormal(-(STRETCH**2) / 2, STRETCH, (len(moved), len(columns)))
    # The energy can change with the leaves all but still.
    new_layer = moved[:, names.index("is_energy_change")] > 0
    shrunk = np.flatnonzero(new_layer & (rng.random(len(moved)) < SHRUNK_SHARE))
    moved[shrunk[:, None], columns] *= rng.uniform(-0.3, 1, (shrunk.size, 1)).clip(0)
    law_ms = np.repeat((terms @ slopes).max(axis=1), copies)
    shift_ms = (_terms(moved, names) @ slopes).max(axis=1) - law_ms
    return moved, np.maximum(np.repeat(wait_ms, copies) + shift_ms, 0)


def _terms(features: Floats32, names: Sequence[str]) -> Floats:
    """Shape (moves, terms): the distances, then what does not stretch."""
    wanted = (*DISTANCES, "plates_moved", "is_energy_change")
    columns = [features[:, names.index(name)] for name in wanted if name in names]
    return np.column_stack([*columns, np.ones(len(features))])


def _slowest_axis_law(terms: Floats, wait_ms: Floats, rng: np.random.Generator) -> Floats:
    """Slopes of shape (terms, axes) such that wait = max(terms @ slopes), by alternating fits."""
    best_error, best = np.inf, np.zeros((terms.shape[1], AXES))
    ridge = RIDGE * np.eye(terms.shape[1])
    for _ in range(RESTARTS):
        slopes = rng.random(best.shape) ** 4
        axis = (terms @ (slopes / slopes.sum(axis=0))).argmax(axis=1)
        for _ in range(SWEEPS):
            for k in range(AXES):
                own, own_ms = terms[axis == k], wait_ms[axis == k]
                gram = own.T @ own + ridge * max(len(own), 1)
                slopes[:, k] = np.linalg.solve(gram, own.T @ own_ms)
            predicted_ms = terms @ slopes
            axis = predicted_ms.argmax(axis=1)
            if (error := np.abs(predicted_ms.max(axis=1) - wait_ms).mean()) < best_error:
                best_error, best = error, slopes.copy()
    return best
