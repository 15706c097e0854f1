"""Blocks, leaf positions and aperture contours, all as polygons on the isocentre plane."""

import numpy as np
from pydicom import Dataset

from ioncheck.arrays import Floats
from ioncheck.errors import NotCheckable
from ioncheck.limits import MAX_OUTLINE_POINTS, MAX_POSITION_MM
from ioncheck.plan import private
from ioncheck.plan.elements import decimals, floats, items, text


def block_outline(beam: Dataset) -> tuple[Floats, ...]:
    """The openings that hold for the whole beam."""
    openings = [*_block_openings(beam), floats(beam, private.APERTURE_CONTOUR_MM)]
    return tuple(polygon(opening) for opening in openings if opening.size)


def lacks_block_outline(beam: Dataset) -> bool:
    return any(not opening.size for opening in _block_openings(beam))


def _block_openings(beam: Dataset) -> list[Floats]:
    return [
        np.array(decimals(block, "BlockData") or floats(block, private.APERTURE_CONTOUR_MM))
        for block in items(beam, "IonBlockSequence")
        if text(block, "BlockType") == "APERTURE"
    ]


def layer_outline(beam: Dataset, point: Dataset) -> tuple[Floats, ...]:
    """The opening that this control point states, if it states one."""
    if (contour := floats(point, private.APERTURE_CONTOUR_MM)).size:
        return (polygon(contour),)
    for device in items(point, "BeamLimitingDevicePositionSequence"):
        kind = text(device, "RTBeamLimitingDeviceType")
        if kind in ("MLCX", "MLCY"):
            opening = _between_leaves(beam, kind, decimals(device, "LeafJawPositions") or ())
            return (polygon(opening if kind == "MLCX" else opening[:, ::-1]),)
    return ()


def _between_leaves(beam: Dataset, kind: str, positions_mm: tuple[float, ...]) -> Floats:
    """The staircase up one bank and down the other, as (along the leaves, across them)."""
    declared = {
        text(device, "RTBeamLimitingDeviceType"): decimals(device, "LeafPositionBoundaries")
        for device in items(beam, "IonBeamLimitingDeviceSequence")
    }
    edges_mm = np.array(declared.get(kind) or ())
    if edges_mm.size < 2 or len(positions_mm) != 2 * (edges_mm.size - 1):
        raise NotCheckable(f"{len(positions_mm)} leaf positions for {edges_mm.size} boundaries.")
    low_mm, high_mm = np.reshape(positions_mm, (2, -1))
    if not (open_pairs := np.flatnonzero(high_mm > low_mm)).size:
        raise NotCheckable("every leaf pair is closed.")
    pairs = np.arange(open_pairs[0], open_pairs[-1] + 1)
    across_mm = np.column_stack([edges_mm[pairs], edges_mm[pairs + 1]]).ravel()
    up = np.column_stack([np.repeat(low_mm[pairs], 2), across_mm])
    down = np.column_stack([np.repeat(high_mm[pairs], 2), across_mm])[::-1]
    return np.concatenate([up, down])


def polygon(coordinates_mm: Floats) -> Floats:
    if coordinates_mm.size % 2 or not 3 <= coordinates_mm.size / 2 <= MAX_OUTLINE_POINTS:
        raise NotCheckable(f"An aperture outline has {coordinates_mm.size} coordinates.")
    points_mm = coordinates_mm.reshape(-1, 2)
    if np.abs(points_mm).max() > MAX_POSITION_MM or not np.ptp(points_mm, axis=0).all():
        raise NotCheckable("An aperture outline has no area, or lies far outside any field.")
    return points_mm
