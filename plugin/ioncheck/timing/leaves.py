"""Where the Adaptive Aperture's 14 leaves stand for each group of spots."""

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Floats, Ints, changes, nearest
from ioncheck.limits import MAX_POSITION_MM
from ioncheck.machine.sequencer_settings import LEAF_PAIRS, SequencerSettings
from ioncheck.plan import Beam, Spots
from ioncheck.timing.route import ROW_PITCH_MM, Route

PARKED_MM = 200.0  # the tips, when the aperture is not used

# Outlines are laid end to end along y, this far apart, so that one search serves them all.
_APART_MM = 16.0 * MAX_POSITION_MM


class OutlineRows(Struct, frozen=True):
    """The left and right ends of an outline at ascending y."""

    y_mm: Floats
    left_mm: Floats
    right_mm: Floats


def leaf_offsets_mm(widths_mm: tuple[float, ...]) -> Floats:
    """Each leaf's centre, from the centre of its bank."""
    widths = np.array(widths_mm)
    return np.asarray(np.cumsum(widths) - widths / 2 - widths.sum() / 2)


def place_leaves(beam: Beam, spots: Spots, route: Route, settings: SequencerSettings) -> Floats:
    """Shape (groups, 14, 2), as in `Pulses.leaves_mm`."""
    starts = np.flatnonzero(changes(route.group))
    leaves_mm = np.empty((starts.size, 2, LEAF_PAIRS, 2))
    offsets_mm = leaf_offsets_mm(settings.leaf_widths_mm)
    if settings.aperture == "none":
        leaves_mm[..., 0], leaves_mm[..., 1] = [[-PARKED_MM], [PARKED_MM]], offsets_mm
        return leaves_mm.reshape(starts.size, -1, 2)

    x_mm, y_mm, layer = spots.x_mm[route.order], spots.y_mm[route.order], spots.layer[route.order]
    if settings.leaf_centre == "centroid":
        centre_mm = np.bincount(route.group, y_mm) / np.bincount(route.group)
    else:
        centre_mm = (np.minimum.reduceat(y_mm, starts) + np.maximum.reduceat(y_mm, starts)) / 2
    leaf_y_mm = centre_mm[:, None] + offsets_mm

    if settings.aperture == "static":
        outline = np.zeros_like(layer)
    else:
        outline = layer if settings.leaf_follows == "layer" else route.group
    rows = _rows_of_spots(x_mm, y_mm + outline * _APART_MM)
    tips_mm = _trace(rows, leaf_y_mm + outline[starts, None] * _APART_MM, settings)
    tips_mm += np.array([[-1], [1]]) * settings.leaf_margin_mm

    traced: dict[int, OutlineRows] = {}
    for index, stated in enumerate(beam.layers):
        if polygons := stated.outline_mm or beam.block_outline_mm:
            if id(polygons) not in traced:
                traced[id(polygons)] = rows_of_polygons(polygons)
            groups = slice(*np.searchsorted(layer[starts], [index, index + 1]))
            tips_mm[groups] = _trace(traced[id(polygons)], leaf_y_mm[groups], settings)

    leaves_mm[..., 0], leaves_mm[..., 1] = tips_mm, leaf_y_mm[:, None]
    return leaves_mm.reshape(starts.size, -1, 2)


def _rows_of_spots(x_mm: Floats, y_mm: Floats) -> OutlineRows:
    order = np.argsort(y_mm, kind="stable")
    x_mm, y_mm = x_mm[order], y_mm[order]
    starts = np.flatnonzero(changes(np.rint(y_mm / ROW_PITCH_MM)))
    return OutlineRows(
        y_mm[starts], np.minimum.reduceat(x_mm, starts), np.maximum.reduceat(x_mm, starts)
    )


def rows_of_polygons(polygons: tuple[Floats, ...]) -> OutlineRows:
    """Where the edges cross lines of constant y, a row pitch or less apart."""
    (x0, y0), (x1, y1) = (
        np.concatenate([np.roll(polygon, shift, axis=0) for polygon in polygons]).T
        for shift in (0, 1)
    )
    count = int(np.ptp(y0) / ROW_PITCH_MM) + 1
    y_mm = y0.min() + (np.arange(count) + 0.5) * np.ptp(y0) / count
    line, edge = np.nonzero((y0 <= y_mm[:, None]) != (y1 <= y_mm[:, None]))
    x_mm = x0[edge] + (y_mm[line] - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    return _rows_of_spots(x_mm, y_mm[line]) if line.size else _rows_of_spots(x0, y0)


def _trace(rows: OutlineRows, leaf_y_mm: Floats, settings: SequencerSettings) -> Floats:
    """The tips of both banks, shape (groups, 2, 7), for centres of shape (groups, 7)."""
    first: Ints = nearest(rows.y_mm, leaf_y_mm)
    end = first + 1
    if settings.leaf_reach == "covered":
        half_mm = np.array(settings.leaf_widths_mm) / 2
        first = np.minimum(first, np.searchsorted(rows.y_mm, leaf_y_mm - half_mm))
        end = np.maximum(end, np.searchsorted(rows.y_mm, leaf_y_mm + half_mm, "right"))
    bounds = np.stack([first, end], axis=-1).ravel()
    # reduceat needs every bound to be a valid index, hence the extra element.
    left_mm = np.minimum.reduceat(np.append(rows.left_mm, 0), bounds)[::2]
    right_mm = np.maximum.reduceat(np.append(rows.right_mm, 0), bounds)[::2]
    return np.stack([left_mm.reshape(first.shape), right_mm.reshape(first.shape)], axis=1)
