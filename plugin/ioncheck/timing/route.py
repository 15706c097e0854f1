"""The path through each layer: which spots share an aperture setting, and in what order."""

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Bools, Floats, Ints, changes, run_index
from ioncheck.machine.sequencer_settings import SequencerSettings
from ioncheck.plan import Spots

ROW_PITCH_MM = 1.0  # spots closer than this in y are scanned as one row
EDGE_MM = 1e-3  # a spot on a boundary belongs to the next group, whatever float32 made of it


class Route(Struct, frozen=True, eq=False):
    order: Ints  # spot indices, layer by layer in the plan's order of layers
    group: Ints  # of each entry in `order`, counting up from 0


def spot_tiles(spots: Spots, settings: SequencerSettings) -> Ints:
    """Spots that can share an aperture setting get one number; they rise in order of delivery."""
    if settings.aperture == "none":
        return spots.layer
    starts = np.flatnonzero(changes(spots.layer))
    tile = _bands(_up_mm(spots, settings), spots.layer, starts, settings)
    if settings.group_width_mm is not None:
        column = ((_along_mm(spots, settings) + EDGE_MM) / settings.group_width_mm).astype(np.intp)
        tile = tile * (int(column.max()) + 1) + column
    return spots.layer * (int(tile.max()) + 1) + tile


def plan_route(spots: Spots, keep_order: Bools, settings: SequencerSettings) -> Route:
    """`keep_order` says for each layer whether its spots must stay in file order."""
    tile = spot_tiles(spots, settings)
    if settings.scan_order == "plan":
        order = np.argsort(tile, kind="stable")
    else:
        serpentine = settings.scan_order == "serpentine"
        order = _scan(tile, _up_mm(spots, settings), _along_mm(spots, settings), serpentine)
    # Sorting leaves every layer on the rows that it had, so a layer can keep its file order.
    order = np.where(keep_order[spots.layer], np.arange(len(spots)), order)
    return Route(order, run_index(changes(tile[order])))


def _up_mm(spots: Spots, settings: SequencerSettings) -> Floats:
    return _from_edge(spots.y_mm if settings.row_order == "up" else -spots.y_mm, spots.layer)


def _along_mm(spots: Spots, settings: SequencerSettings) -> Floats:
    return _from_edge(spots.x_mm if settings.row_start == "left" else -spots.x_mm, spots.layer)


def _from_edge(position_mm: Floats, layer: Ints) -> Floats:
    return position_mm - np.minimum.reduceat(position_mm, np.flatnonzero(changes(layer)))[layer]


def _bands(up_mm: Floats, layer: Ints, starts: Ints, settings: SequencerSettings) -> Ints:
    height_mm = settings.group_height_mm
    if settings.banding == "fixed":
        return ((up_mm + EDGE_MM) / height_mm).astype(np.intp)
    if settings.banding == "even":
        span_mm = np.maximum.reduceat(up_mm, starts)[layer] + 2 * EDGE_MM
        return ((up_mm + EDGE_MM) / span_mm * np.ceil(span_mm / height_mm)).astype(np.intp)
    band = np.zeros_like(layer)
    left = np.ones(layer.size, dtype=bool)
    while left.any():
        first_mm = np.minimum.reduceat(np.where(left, up_mm, np.inf), starts)[layer]
        left &= up_mm + EDGE_MM >= first_mm + height_mm
        band += left
    return band


def _scan(tile: Ints, up_mm: Floats, along_mm: Floats, serpentine: bool) -> Ints:
    row = np.rint(up_mm / ROW_PITCH_MM).astype(np.intp)
    row += tile * (row.max() + 1)
    order = np.lexsort((along_mm, row))
    if not serpentine:
        return order
    new_row = changes(row[order])
    number, first = run_index(new_row), np.flatnonzero(new_row)
    last = np.append(first[1:], order.size) - 1
    number_in_tile = number - np.maximum.accumulate(np.where(changes(tile[order]), number, 0))
    place = np.arange(order.size)
    snaking: Ints = np.where(number_in_tile % 2, (first + last)[number] - place, place)
    return order[snaking]
