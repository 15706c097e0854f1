"""The fastest order of a beam's pulses that the machine's own model can vouch for.

First the visits are ordered, then the spots within each. A step unlike any in the training logs is
barred unless the delivery already takes it: a forest is flat there, and would make it look cheap.
"""

from itertools import pairwise

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Bools, Floats, Ints, changes
from ioncheck.compare.tours import cheap_path, cheapest_choices
from ioncheck.compare.visits import Visits, scan_patterns
from ioncheck.errors import NotCheckable
from ioncheck.machine import Model
from ioncheck.timing import Pulses, Timeline, TimingCard
from ioncheck.timing.predict import predict

BARRED_MS = 1e8
WINDOW = 96  # visits that are rearranged at a time, which keeps the work linear
MAX_VISITS = 20_000
MIN_SAVING = 0.02  # of the beam's time; less may be the forest's own error
# Choosing a corner by the forest would pick its luckiest error among many near-equal moves, and
# overstate the saving. The shorter jump is chosen, at a typical scanning speed.
JUMP_MS_PER_MM = 0.1
_STEPS_AT_ONCE = 2**15


def fastest_order(timeline: Timeline, model: Model[TimingCard]) -> Timeline:
    """The same pulses in a faster order, or `timeline` itself if none is clearly faster."""
    if not model.card.has_leaves:
        raise NotCheckable(
            "The timing model was trained without leaf columns, so it cannot tell what another "
            "order would cost in aperture moves."
        )
    search = _Search(timeline.pulses, Visits.of(timeline.pulses), model)
    if len(search.visits) > MAX_VISITS:
        raise NotCheckable(f"The search is limited to {MAX_VISITS:,} aperture settings a beam.")
    patterns = scan_patterns(search.pulses, search.visits)
    scan_ms = np.column_stack([search.scan_ms(pattern) for pattern in patterns])
    turned = search.turn_layers()
    orders = (search.rearrange(turned), turned, np.arange(turned.size))
    found = (search.scan(order, patterns, scan_ms) for order in orders)
    timelines = [predict(search.pulses.take(rows), model)[0] for rows in found if rows is not None]
    best = min(timelines, key=lambda candidate: candidate.time_s)
    return best if best.time_s < (1 - MIN_SAVING) * timeline.time_s else timeline


class _Search(Struct, frozen=True, eq=False):
    pulses: Pulses
    visits: Visits
    model: Model[TimingCard]

    def steps(self, before: Ints, after: Ints) -> tuple[Floats, Bools]:
        """The wait between each pair of pulses, and whether the model lacks data for it."""
        pairs = np.stack(np.broadcast_arrays(before, after), axis=-1)
        wait_ms, outside = np.empty(pairs.shape[:-1]), np.empty(pairs.shape[:-1], dtype=bool)
        for start in range(0, wait_ms.size, _STEPS_AT_ONCE):
            part = slice(start, start + _STEPS_AT_ONCE)
            rows = pairs.reshape(-1, 2)[part].ravel()
            timeline, beyond = predict(self.pulses.take(rows), self.model)
            wait_ms.flat[part], outside.flat[part] = timeline.wait_ms[1::2], beyond[1::2]
        return wait_ms, outside

    def moves_ms(self, before: Ints, after: Ints) -> Floats:
        """Between visits, from the middle of one to the middle of the other."""
        middle = (self.visits.first + self.visits.last) // 2
        wait_ms, outside = self.steps(middle[before], middle[after])
        return np.where(outside & (after != before + 1), BARRED_MS, wait_ms)

    def turn_layers(self) -> Ints:
        """The visits, with each painting of a layer run in the better of its two directions."""
        painting, number = self.visits.painting, np.arange(len(self.visits))
        first = np.flatnonzero(changes(painting))
        last = np.append(first[1:], number.size) - 1
        inner = np.flatnonzero(~changes(painting))
        own_ms = [
            np.bincount(painting[inner], self.moves_ms(*pair), first.size)
            for pair in ((inner - 1, inner), (inner, inner - 1))
        ]
        entry = np.column_stack([first, last])
        between_ms = self.moves_ms(entry[:-1, ::-1, None], entry[1:, None, :])
        backwards = cheapest_choices(np.column_stack(own_ms), between_ms)[painting]
        return np.where(backwards, (first + last)[painting] - number, number)

    def rearrange(self, order: Ints) -> Ints:
        """Let visits change places, across layers too, but never leave their stage."""
        # Mixing paintings would undo repainting, and only plate columns price a new layer order.
        keep_layers = self.visits.repainted or not self.model.card.has_plates
        stage = self.visits.painting if keep_layers else self.pulses.low_charge[self.visits.first]
        order = order.copy()
        for start, end in pairwise([*np.flatnonzero(changes(stage)).tolist(), order.size]):
            for low in range(start, max(end - WINDOW // 2, start + 1), WINDOW // 2):
                if (high := min(low + WINDOW, end)) - low > 2:
                    order[low:high] = self._rearranged(order, low, high)
        return order

    def _rearranged(self, order: Ints, low: int, high: int) -> Ints:
        nodes = order.take(np.arange(low - 1, high + 1), mode="clip")
        cost_ms = self.moves_ms(nodes[:, None], nodes)
        cost_ms[0] *= low > 0  # a beam may start and end anywhere
        cost_ms[:, -1] *= high < order.size
        return nodes[cheap_path(cost_ms)[1:-1]]

    def scan_ms(self, pattern: Ints) -> Floats:
        """The time within each visit, when its spots are taken in this pattern."""
        timeline, outside = predict(self.pulses.take(pattern), self.model)
        is_new = np.diff(pattern, prepend=0) != 1
        wait_ms = np.where(outside & is_new, BARRED_MS, timeline.wait_ms)
        wait_ms[self.visits.first] = 0
        return np.asarray(np.add.reduceat(wait_ms, self.visits.first))

    def scan(self, order: Ints, patterns: Ints, scan_ms: Floats) -> Ints | None:
        """The pulses of these visits, each in its best pattern; None if a barred step is needed."""
        visits, x_mm, y_mm = self.visits, self.pulses.x_mm, self.pulses.y_mm
        before = patterns.T[visits.last[order[:-1]], :, None]
        after = patterns.T[visits.first[order[1:]], None, :]
        barred = self.steps(before, after)[1] & (after != before + 1)
        jump_mm = np.hypot(x_mm[after] - x_mm[before], y_mm[after] - y_mm[before])
        own_ms = scan_ms[order]
        chosen = cheapest_choices(own_ms, np.where(barred, BARRED_MS, jump_mm * JUMP_MS_PER_MM))
        place = np.arange(order.size)
        if (
            barred[place[:-1], chosen[:-1], chosen[1:]].any()
            or own_ms[place, chosen].max() >= BARRED_MS
        ):
            return None
        slots = np.argsort(np.argsort(order)[visits.of_pulse], kind="stable")
        return patterns[np.repeat(chosen, (visits.last - visits.first + 1)[order]), slots]
