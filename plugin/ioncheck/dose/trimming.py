"""What the leaves and the plan's own aperture let through of each spot."""

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Floats, Floats32, nearest
from ioncheck.machine.sequencer_settings import LEAF_PAIRS
from ioncheck.timing.leaves import rows_of_polygons

# A spot at the aperture is cut into this lattice, in standard deviations along each axis.
BIN_EDGES = np.linspace(-3.2, 3.2, 65)
_WIDTH = BIN_EDGES[1] - BIN_EDGES[0]
_CENTRES = BIN_EDGES[:-1] + _WIDTH / 2
_SHARE = np.exp(-0.5 * _CENTRES**2, dtype=np.float32)
_SHARE /= _SHARE.sum()
_SPOTS_AT_ONCE = 256


class Leaves(Struct, frozen=True, eq=False):
    at_spot_mm: Floats  # (spots, 14, 2), as in `Pulses.leaves_mm`
    widths_mm: tuple[float, ...]


def transmission(
    position_mm: Floats, sigma_mm: Floats, leaves: Leaves | None, outline_mm: tuple[Floats, ...]
) -> Floats32:
    """Factors for x and y on the lattice, shape (2, spots, bins), for positions (2, spots).

    Their product stands in for the opening. It passes exactly as many protons, with the same
    profiles along x and along y, and it is the opening itself where that is a rectangle.
    Lengths are on the isocentre plane.
    """
    factors = np.ones((2, position_mm.shape[1], _CENTRES.size), np.float32)
    if leaves is None and not outline_mm:
        return factors
    y_mm = position_mm[1, :, None] + sigma_mm[1] * _CENTRES
    ends_mm = _open_between(y_mm, leaves, outline_mm)
    left, right = ((ends_mm - position_mm[0, :, None]) / sigma_mm[0] - BIN_EDGES[0]) / _WIDTH
    bins = np.arange(_CENTRES.size, dtype=np.float32)
    for start in range(0, len(y_mm), _SPOTS_AT_ONCE):
        spots = slice(start, start + _SPOTS_AT_ONCE)
        opening = np.minimum(right[spots, :, None].astype(np.float32), bins + 1)
        opening -= np.maximum(left[spots, :, None].astype(np.float32), bins)
        np.maximum(opening, 0, out=opening)  # (spots, y, x)
        along_x, along_y = _SHARE @ opening, opening @ _SHARE
        factors[:, spots] = along_x, along_y / np.maximum(along_x @ _SHARE, 1e-9)[:, None]
    return factors


def _open_between(y_mm: Floats, leaves: Leaves | None, outline_mm: tuple[Floats, ...]) -> Floats:
    """The left and right end of the opening at each y, shape (2, spots, bins)."""
    left_mm, right_mm = np.full_like(y_mm, -np.inf), np.full_like(y_mm, np.inf)
    if leaves is not None:
        left_mm, right_mm = (
            _tips_at(y_mm, bank_mm, leaves.widths_mm)
            for bank_mm in np.split(leaves.at_spot_mm, [LEAF_PAIRS], axis=1)
        )
    if outline_mm:
        rows = rows_of_polygons(outline_mm)
        row = nearest(rows.y_mm, y_mm)
        crossed = np.zeros(y_mm.shape, dtype=bool)
        for polygon_mm in outline_mm:
            crossed |= (y_mm >= polygon_mm[:, 1].min()) & (y_mm <= polygon_mm[:, 1].max())
        left_mm = np.maximum(left_mm, rows.left_mm[row])
        right_mm = np.where(crossed, np.minimum(right_mm, rows.right_mm[row]), -np.inf)
    return np.array([left_mm, right_mm])


def _tips_at(y_mm: Floats, bank_mm: Floats, widths_mm: tuple[float, ...]) -> Floats:
    """The tip of the leaf at each y. The outer leaves are taken to go on outwards."""
    upper_edges_mm = (bank_mm[..., 1] + np.array(widths_mm) / 2)[:, None, :-1]
    return np.take_along_axis(bank_mm[..., 0], (y_mm[..., None] > upper_edges_mm).sum(-1), axis=1)
