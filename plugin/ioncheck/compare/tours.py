"""Cheap paths through tables of costs. A cost may differ with the direction."""

from collections.abc import Iterator

import numpy as np

from ioncheck.arrays import Floats, Ints

MIN_GAIN = 1e-3  # above the rounding of sums, so that the search ends
LONGEST_SHIFT = 3


def cheapest_choices(own: Floats, between: Floats) -> Ints:
    """One of k choices at each of n places, by Viterbi's algorithm.

    `own` is (n, k). `between` is (n - 1, k, k), from a choice to one at the next place.
    """
    total, came_from = own[0], []
    for step, cost in zip(between, own[1:], strict=True):
        arriving = total[:, None] + step
        came_from.append(arriving.argmin(axis=0))
        total = arriving.min(axis=0) + cost
    choices = [total.argmin()]
    for previous in reversed(came_from):
        choices.append(previous[choices[-1]])
    return np.array(choices[::-1])


def cheap_path(cost: Floats) -> Ints:
    """From the first node through all others to the last; never dearer than 0, 1, 2 and so on."""
    paths = [_improved(start, cost) for start in (np.arange(len(cost)), _greedy(cost))]
    return min(paths, key=lambda path: cost[path[:-1], path[1:]].sum())


def _greedy(cost: Floats) -> Ints:
    path, left = [0], list(range(1, len(cost) - 1))
    while left:
        path.append(left.pop(int(cost[path[-1], left].argmin())))
    return np.array([*path, len(cost) - 1])


def _improved(path: Ints, cost: Floats) -> Ints:
    while True:
        gain, changed = max(_best_changes(cost[np.ix_(path, path)]), key=lambda found: found[0])
        if gain < MIN_GAIN:
            return path
        path = path[changed]


def _best_changes(cost: Floats) -> Iterator[tuple[float, Ints]]:
    """The best reversal of a stretch of 0, 1, 2, ..., and the best shift of each length."""
    nodes = np.arange(len(cost))
    ahead, back = np.diagonal(cost, 1), np.diagonal(cost, -1)
    turning = np.append(0, np.cumsum(ahead - back))[1:-1]
    # Rows are the stretch's first node and columns its last, both counted from node 1.
    gain = ahead[:-1, None] + ahead[1:] - cost[:-2, 1:-1] - cost[1:-1, 2:]
    gain = np.triu(gain + turning - turning[:, None], 1)
    first, last = np.add(np.unravel_index(gain.argmax(), gain.shape), 1)
    yield gain.max(), np.r_[:first, last : first - 1 : -1, last + 1 : nodes.size]

    for length in range(1, min(LONGEST_SHIFT, nodes.size - 3) + 1):
        firsts, lasts = nodes[1:-length], nodes[length:-1]
        lifted = ahead[firsts - 1] + ahead[lasts] - cost[firsts - 1, lasts + 1]
        # Columns are the node that the stretch is put after.
        gain = lifted[:, None] + ahead - cost[:-1, firsts].T - cost[lasts, 1:]
        gain[(nodes[:-1] >= firsts[:, None] - 1) & (nodes[:-1] <= lasts[:, None])] = 0
        row, after = np.unravel_index(gain.argmax(), gain.shape)
        stretch = nodes[row + 1 : row + 1 + length]
        others = np.delete(nodes, stretch)
        yield gain.max(), np.insert(others, np.searchsorted(others, after, "right"), stretch)
