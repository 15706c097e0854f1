"""A fraction in the room: breathing, the moves between beams, the course and the day."""

import functools
import math
from itertools import combinations, pairwise
from typing import Any

from msgspec import Struct

from ioncheck.compare.result import Room
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.machine.room_settings import RoomSettings
from ioncheck.plan import Beam
from ioncheck.plan.reader import ANGLE_TOLERANCE_DEG

MAX_ORDERED_BEAMS = 12
SAME_ISOCENTRE_MM = 0.1
_DECIMALS = 1


class Breathing(Struct, frozen=True):
    """Both ways pause the whole delivery, its moves too, so their figures are upper bounds."""

    hold_s: float | None = None
    duty_cycle: float | None = None

    def __post_init__(self) -> None:
        if self.hold_s is not None and self.duty_cycle is not None:
            raise IoncheckError("Give a breath-hold length or a duty cycle, not both.")
        if self.hold_s is not None and not 1 <= self.hold_s <= 600:
            raise IoncheckError(f"A breath-hold of {self.hold_s:g} s is not within 1 to 600 s.")
        if self.duty_cycle is not None and not 0.01 <= self.duty_cycle <= 1:
            raise IoncheckError(
                f"A duty cycle of {self.duty_cycle:g} is not within 0.01 to 1. For 30%, give 0.3."
            )


class Session(Struct, frozen=True, kw_only=True, eq=False):
    """One fraction. Each figure of `Room` is a method, which may raise `NotCheckable`."""

    beams: list[Beam]
    times_s: list[float]
    fractions: int | None
    settings: RoomSettings | None  # None when the beams are on several machines
    breathing: Breathing

    def figures(self) -> tuple[Room, dict[str, str]]:
        """And for each figure that is left out, the reason."""
        values: dict[str, Any] = {}
        left_out = {}
        for name in Room.__struct_fields__:
            try:
                value = getattr(self, name)()
                values[name] = round(value, _DECIMALS) if isinstance(value, float) else value
            except NotCheckable as error:
                left_out[name] = str(error)
        return Room(**values), left_out

    def breath_holds(self) -> int | None:
        hold_s = self.breathing.hold_s
        return sum(max(1, math.ceil(s / hold_s)) for s in self.times_s) if hold_s else None

    def breath_hold_time_s(self) -> float | None:
        if (holds := self.breath_holds()) is None:
            return None
        rests_s: float = holds - 1 and (holds - 1) * self._given("breath_rest_s")[0]
        return sum(self.times_s) + rests_s

    def gated_time_s(self) -> float | None:
        return sum(self.times_s) / duty if (duty := self.breathing.duty_cycle) else None

    def moves_s(self) -> float:
        return math.fsum(self._move_s(*pair) for pair in pairwise(self.beams))

    def best_beam_order(self) -> tuple[int, ...]:
        return tuple(beam.number for beam in self._best_order())

    def best_moves_s(self) -> float:
        return math.fsum(self._move_s(*pair) for pair in pairwise(self._best_order()))

    def room_time_s(self) -> float:
        beams_s = self.breath_hold_time_s() or self.gated_time_s() or sum(self.times_s)
        setup_s: float = self._given("setup_s")[0]
        return setup_s + beams_s + self.moves_s()

    def course_beam_time_s(self) -> float:
        return self._fractions() * sum(self.times_s)

    def course_room_time_s(self) -> float:
        return self._fractions() * self.room_time_s()

    def patients_per_day(self) -> int:
        day_h, _ = self._given("treatment_day_h", "setup_s")
        return int(day_h * 3600 / self.room_time_s())

    def _fractions(self) -> int:
        if self.fractions is None or self.fractions < 1:
            raise NotCheckable("The plan states no number of fractions.")
        return self.fractions

    def _given(self, *keys: str) -> list[Any]:
        if self.settings is None:
            raise NotCheckable("The beams are on different machines.")
        if missing := [key for key in keys if getattr(self.settings, key) is None]:
            raise NotCheckable(f"[room] in machine.toml does not give {', '.join(missing)}.")
        return [getattr(self.settings, key) for key in keys]

    def _move_s(self, start: Beam, end: Beam) -> float:
        gantry_s, couch_s = (self._turn_s(part, start, end) for part in ("gantry", "couch"))
        together = gantry_s and couch_s and self._given("moves_together")[0]
        move_s: float = max(gantry_s, couch_s) if together else gantry_s + couch_s
        for beam in (start, end):
            if len(beam.isocentre_mm or ()) != 3:
                raise NotCheckable(f"Beam {beam.number} states no isocentre.")
        if math.dist(start.isocentre_mm or (), end.isocentre_mm or ()) > SAME_ISOCENTRE_MM:
            move_s += self._given("isocentre_shift_s")[0]
        return move_s + float(self._given("between_beams_s")[0])

    def _turn_s(self, part: str, *beams: Beam) -> float:
        angles_deg = [getattr(beam, f"{part}_deg") for beam in beams]
        if None in angles_deg:
            raise NotCheckable(
                f"Beam {beams[angles_deg.index(None)].number} states no {part} angle."
            )
        if abs(math.remainder(angles_deg[0] - angles_deg[1], 360)) <= ANGLE_TOLERANCE_DEG:
            return 0.0
        deg_per_s, (low_deg, high_deg) = self._given(f"{part}_deg_per_s", f"{part}_range_deg")
        # From the middle of the travel, so that no move passes through an end stop.
        turned_deg = [180 - (180 + (low_deg + high_deg) / 2 - a) % 360 for a in angles_deg]
        for beam, angle_deg, turn_deg in zip(beams, angles_deg, turned_deg, strict=True):
            if abs(turn_deg) > (high_deg - low_deg) / 2 + ANGLE_TOLERANCE_DEG:
                raise NotCheckable(
                    f"Beam {beam.number}'s {part} angle of {angle_deg:g} degrees is outside "
                    f"{part}_range_deg in machine.toml."
                )
        return float(abs(turned_deg[0] - turned_deg[1]) / deg_per_s)

    def _best_order(self) -> list[Beam]:
        if len(self.beams) > MAX_ORDERED_BEAMS:
            raise NotCheckable(f"The best order is found for up to {MAX_ORDERED_BEAMS} beams.")
        # In whole milliseconds, equal orders are exactly equal, and the plan's own is kept.
        moves_ms = tuple(
            tuple(0 if a is b else round(1000 * self._move_s(a, b)) for b in self.beams)
            for a in self.beams
        )
        return [self.beams[i] for i in shortest_order(moves_ms)]


@functools.lru_cache(maxsize=16)  # a plan's variants ask again
def shortest_order(cost: tuple[tuple[int, ...], ...]) -> tuple[int, ...]:
    """Exact, by Held and Karp's method; of equal orders, the first in numerical order."""
    nodes = range(len(cost))
    best: dict[tuple[tuple[int, ...], int], tuple[int, tuple[int, ...]]] = {
        ((node,), node): (0, (node,)) for node in nodes
    }
    for size in range(2, len(cost) + 1):
        for subset in combinations(nodes, size):
            for last in subset:
                rest = tuple(node for node in subset if node != last)
                best[subset, last] = min(
                    (total + cost[path[-1]][last], (*path, last))
                    for total, path in (best[rest, end] for end in rest)
                )
    return min(best[tuple(nodes), last] for last in nodes)[1]
