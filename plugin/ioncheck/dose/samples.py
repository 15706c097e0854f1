"""A structure as weighted points. They belong to no grid, so any dose can be read at them."""

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Floats
from ioncheck.errors import NotCheckable
from ioncheck.plan.structures import Slab, Structure

DEFAULT_POINTS = 100_000
MAX_CROSSINGS_PER_SLICE = 5_000_000
_ROWS = 1024
# Steps of a low-discrepancy sequence (the plastic number's powers): even cover, with no lattice
# to fall in step with a dose grid.
_ALONG, _UP = 0.7548776662466927, 0.5698402909980532


class Samples(Struct, frozen=True, eq=False):
    points_mm: Floats  # (points, 3): x, y, z in DICOM patient coordinates
    volume_cc: Floats  # (points,): what each stands for


class _Chords(Struct, frozen=True, eq=False):
    """The stretches of evenly spaced rows that lie inside a slab's contours."""

    start_x_mm: Floats
    y_mm: Floats
    length_mm: Floats
    volume_cc: float


def sample_structure(structure: Structure, points: int = DEFAULT_POINTS) -> Samples:
    """About so many points, the same on every call. Raises `NotCheckable` without a volume."""
    cut = [(slab, _chords(slab)) for slab in structure.slabs]
    cut = [(slab, chords) for slab, chords in cut if chords.volume_cc > 0]
    if not cut:
        problem = structure.problem or "its contours enclose no area"
        raise NotCheckable(f"Structure {structure.name} has no volume: {problem}.")
    slab_cc = np.array([chords.volume_cc for _, chords in cut])
    counts = np.ceil(points * slab_cc / slab_cc.sum()).astype(np.intp)
    serials = np.split(np.arange(counts.sum(), dtype=float), np.cumsum(counts)[:-1])
    spread = [_spread(*pair, serial) for pair, serial in zip(cut, serials, strict=True)]
    return Samples(np.concatenate(spread), np.repeat(slab_cc / counts, counts))


def _chords(slab: Slab) -> _Chords:
    start = np.concatenate(slab.contours_mm)
    end = np.concatenate([np.roll(contour, -1, axis=0) for contour in slab.contours_mm])
    pitch_mm = np.ptp(start[:, 1]) / _ROWS
    rows_mm = start[:, 1].min() + (np.arange(_ROWS) + 0.5) * pitch_mm
    first, last = np.sort(np.searchsorted(rows_mm, [start[:, 1], end[:, 1]]), axis=0)
    crossed = last - first
    if crossed.sum() > MAX_CROSSINGS_PER_SLICE:
        raise NotCheckable(f"The contours near z = {slab.low_z_mm:g} mm are too intricate.")
    edge = np.repeat(np.arange(crossed.size), crossed)
    y_mm = rows_mm[np.arange(edge.size) - (np.cumsum(crossed) - last)[edge]]
    run_mm, rise_mm = (end - start)[edge].T
    x_mm = start[edge, 0] + (y_mm - start[edge, 1]) * run_mm / rise_mm
    # Along a row, crossings lead in and out by turns, which leaves holes out.
    order = np.lexsort((x_mm, y_mm))
    enter, leave = order[::2], order[1::2]
    length_mm = x_mm[leave] - x_mm[enter]
    volume_cc = length_mm.sum() * pitch_mm * (slab.high_z_mm - slab.low_z_mm) / 1000
    return _Chords(x_mm[enter], y_mm[enter], length_mm, float(volume_cc))


def _spread(slab: Slab, chords: _Chords, serial: Floats) -> Floats:
    """Lay the chords end to end, and put one point in each equal part of that line."""
    ends_mm = np.cumsum(chords.length_mm)
    along_mm = (serial - serial[0] + (0.5 + serial * _ALONG) % 1) * ends_mm[-1] / serial.size
    chord = np.minimum(np.searchsorted(ends_mm, along_mm), ends_mm.size - 1)
    x_mm = chords.start_x_mm[chord] + ends_mm[chord] - along_mm
    z_mm = slab.low_z_mm + (0.5 + serial * _UP) % 1 * (slab.high_z_mm - slab.low_z_mm)
    return np.column_stack([x_mm, chords.y_mm[chord], z_mm])
