"""From beams to the time of a fraction, and from those times to an order."""

import numpy as np
from msgspec.structs import replace

from ioncheck.arrays import Floats
from ioncheck.check import BeamResult
from ioncheck.check.scanned import TIME_DECIMALS
from ioncheck.compare.result import ComparedPlan, Difference
from ioncheck.status import review


def fraction_interval_s(beams: list[BeamResult], independent: bool) -> tuple[float, float] | None:
    """Independent errors add in quadrature; errors that the beams share add as they are."""
    errors_s = [np.subtract(b.time_interval_s, b.time_s or 0) for b in beams if b.time_interval_s]
    if len(errors_s) < len(beams):
        return None
    time_s = sum(beam.time_s or 0 for beam in beams)
    below_s, above_s = np.linalg.norm(errors_s, 2 if independent else 1, axis=0).tolist()
    return round(time_s - below_s, TIME_DECIMALS), round(time_s + above_s, TIME_DECIMALS)


def ranked(rows: list[ComparedPlan]) -> list[ComparedPlan]:
    """Fastest first. Two rows tie when the 95% interval of their difference holds zero."""
    timed = sorted((row for row in rows if row.time_s is not None), key=lambda r: r.time_s or 0)
    plans = {row.name: row for row in timed if row.variant is None}
    time_s = np.array([row.time_s for row in timed], dtype=float)
    below_s, above_s = reaches_s(timed)
    beats = time_s - time_s[:, None] > np.hypot(above_s[:, None], below_s)  # row beats column
    placed = []
    for place, row in enumerate(timed):
        faster, slower = beats[:, place], beats[place]
        against = plans[row.variant_of] if row.variant_of else next(iter(plans.values()))
        if row.time_interval_s is None:
            row = row.noting(review("Ranked on its time alone: with no interval, a tie is missed."))
        placed.append(
            replace(
                row,
                rank=1 + int(faster.sum()),
                tied_with=[timed[i].name for i in np.flatnonzero(~faster & ~slower) if i != place],
                difference=None if against.name == row.name else _difference(row, against),
            )
        )
    return placed + [row for row in rows if row.time_s is None]


def reaches_s(rows: list[ComparedPlan]) -> Floats:
    """Shape (2, rows): from each time down and up to the ends of its interval, or 0."""
    bounds_s = np.array([row.time_interval_s or (row.time_s,) * 2 for row in rows], dtype=float)
    return np.asarray(np.abs(bounds_s.reshape(-1, 2).T - [row.time_s or 0 for row in rows]))


def non_dominated(times_s: list[float], merits: list[float]) -> list[bool]:
    """Whether no other is at least as fast and as good, and better in one of the two."""
    pairs = list(zip(times_s, merits, strict=True))
    return [
        not any(other != own and other[0] <= own[0] and other[1] >= own[1] for other in pairs)
        for own in pairs
    ]


def _difference(row: ComparedPlan, other: ComparedPlan) -> Difference:
    own_s, other_s = row.time_breakdown_s or {}, other.time_breakdown_s or {}
    return Difference(
        against=other.name,
        time_s=round((row.time_s or 0) - (other.time_s or 0), TIME_DECIMALS),
        by_cause_s={cause: round(s - other_s[cause], TIME_DECIMALS) for cause, s in own_s.items()},
    )
