"""A beam's dose in water, for any weights of its spots and any shifts of the target.

A spot's dose is a depth curve times a profile along x times a profile along y. The profiles change
slowly with depth, so they are tabulated once, on a few planes, and a dose is then a few matrix
products a layer.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import sliding_window_view

from ioncheck.arrays import Floats, Floats32, Ints, changes
from ioncheck.dose.optics import Optics, layer_optics
from ioncheck.dose.trimming import BIN_EDGES, Leaves, transmission
from ioncheck.errors import NotCheckable
from ioncheck.machine.beam_data import BeamData
from ioncheck.plan import Beam
from ioncheck.timing.sequencer import beam_spots

PLANE_SPACING_MM = 20.0
SHIFT_STEP_MM = 0.5  # shifts are rounded to steps no longer than this
FIELD_MARGIN = 2.5  # standard deviations around the outermost spots
MAX_VOXELS = 30_000_000
MAX_TABLE_BYTES = 2**31
_OFFSETS = np.linspace(-4.5, 4.5, 145)  # from a spot's axis, in standard deviations
_NOWHERE = np.zeros(3)


class Grid(Struct, frozen=True, eq=False):
    """Voxel centres along x, y and depth. Values on it have the shape (depth, y, x)."""

    first_mm: Floats
    counts: Ints
    step_mm: float

    @classmethod
    def around(cls, low_mm: Floats, high_mm: Floats, step_mm: float, through_mm: Floats) -> Self:
        """The smallest that holds this box and, if it went on, would have a centre at a point."""
        low = np.floor((low_mm - through_mm) / step_mm + 1e-6)
        counts = np.maximum(np.ceil((high_mm - through_mm) / step_mm - 1e-6) - low + 1, 2)
        if counts.prod() > MAX_VOXELS:
            raise NotCheckable(
                f"The dose needs {counts.prod():.3g} voxels; the limit is {MAX_VOXELS:,}. "
                "Choose a larger --grid-mm."
            )
        return cls(through_mm + low * step_mm, counts.astype(np.intp), step_mm)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.counts[::-1].tolist())

    def axis_mm(self, axis: int) -> Floats:
        return np.asarray(self.first_mm[axis] + np.arange(self.counts[axis]) * self.step_mm)

    def centres_mm(self, flat: Ints) -> Floats:
        """Shape (voxels, 3), for indices into the flattened values."""
        index = np.column_stack(np.unravel_index(flat, self.shape)[::-1])
        return self.first_mm + index * self.step_mm


class WaterLayer(Struct, frozen=True, eq=False):
    optics: Optics
    position_mm: Floats  # (2, spots)
    passed: Floats32  # see `transmission`


class WaterBeam(Struct, frozen=True, eq=False):
    """A beam that enters a flat tank of water at right angles."""

    layers: tuple[WaterLayer, ...]
    first_spot: Ints  # of each layer, and one past the last
    surface_mm: float  # the isocentre's depth

    @classmethod
    def of(cls, beam: Beam, data: BeamData, surface_mm: float, leaves: Leaves | None) -> Self:
        spots = beam_spots(beam)
        first_spot = np.searchsorted(spots.layer, np.arange(len(beam.layers) + 1))
        layers = []
        for layer, (start, end) in zip(beam.layers, pairwise(first_spot), strict=True):
            optics = layer_optics(beam, layer, data, surface_mm)
            position_mm = np.array([spots.x_mm[start:end], spots.y_mm[start:end]])
            shrunk = optics.magnification(np.array([optics.aperture_height_mm]))[:, 0]
            passed = transmission(
                position_mm,
                optics.aperture_sigma_mm() / shrunk,
                leaves and Leaves(leaves.at_spot_mm[start:end], leaves.widths_mm),
                layer.outline_mm or beam.block_outline_mm,
            )
            layers.append(WaterLayer(optics, position_mm, passed))
        return cls(tuple(layers), first_spot, surface_mm)

    def peaks_mm(self) -> Floats:
        """Each spot's Bragg peak, shape (spots, 3)."""
        peaks_mm = []
        for layer in self.layers:
            optics, count = layer.optics, layer.position_mm.shape[1]
            depth_mm = np.full(count, optics.depth_mm[optics.depth_dose.argmax()])
            scale = optics.magnification(self.surface_mm - depth_mm)
            peaks_mm.append(np.vstack([layer.position_mm * scale, depth_mm]))
        return np.hstack(peaks_mm).T

    def grid_around(self, low_mm: Floats, high_mm: Floats, step_mm: float) -> Grid:
        return Grid.around(low_mm, high_mm, step_mm, np.array([0, 0, self.surface_mm]))

    def whole_grid(self, step_mm: float) -> Grid:
        """From the surface to past the deepest peak."""
        corners_mm = []
        for layer in self.layers:
            optics, ends_mm = layer.optics, layer.optics.depth_mm[[0, -1]]
            margin_mm = FIELD_MARGIN * optics.sigma_mm(ends_mm)
            scale = optics.magnification(self.surface_mm - ends_mm)
            for edge_mm, side in ((layer.position_mm.min(1), -1), (layer.position_mm.max(1), 1)):
                corners_mm += [np.vstack([edge_mm[:, None] * scale + side * margin_mm, ends_mm])]
        box_mm = np.hstack(corners_mm)
        return self.grid_around(box_mm.min(1), box_mm.max(1), step_mm)


class _Table(Struct, frozen=True, eq=False):
    planes_mm: Floats  # depths
    # For x and y, (planes, steps within a voxel, spots, whole voxels of shift, voxels).
    profiles: tuple[Floats32, Floats32]


class Pencils:
    """The spots of a beam on a grid that may be shifted by up to `reach_mm` along each axis."""

    def __init__(self, beam: WaterBeam, grid: Grid, reach_mm: Floats = _NOWHERE) -> None:
        self.beam, self.grid = beam, grid
        self._steps = np.where(reach_mm > 0, int(np.ceil(grid.step_mm / SHIFT_STEP_MM)), 1)
        self._pad = np.ceil(reach_mm / grid.step_mm).astype(np.intp)
        planes_mm = [self._planes_mm(layer.optics, reach_mm[2]) for layer in beam.layers]
        width = ((grid.counts + 2 * self._pad) * self._steps)[:2].sum()
        size = 4 * width * (np.diff(beam.first_spot) @ [planes.size for planes in planes_mm])
        if size > MAX_TABLE_BYTES:
            raise NotCheckable(
                f"The dose needs {size / 2**30:.1f} GB; the limit is {MAX_TABLE_BYTES / 2**30:g}. "
                "Choose a smaller target or a larger --grid-mm."
            )
        self._tables = [
            _Table(planes, (self._profiles(layer, planes, 0), self._profiles(layer, planes, 1)))
            for layer, planes in zip(beam.layers, planes_mm, strict=True)
        ]

    def dose(self, spot: Ints, weight: Floats, shift_mm: Floats | None = None) -> Floats32:
        """What the voxels collect if each weight is given while they are shifted by (rows, 3)."""
        nz, ny, nx = self.grid.shape
        dose = np.zeros((nz, ny * nx), np.float32)
        depth_mm = self.grid.axis_mm(2)
        for layer, table, rows, shift, amount in self._by_layer(spot, weight, shift_mm):
            x, y = (
                table.profiles[axis][:, step, rows, voxels]
                for axis in (0, 1)
                for voxels, step in [np.divmod(shift[axis], self._steps[axis])]
            )
            y *= amount[:, None]
            starts = np.flatnonzero(changes(shift[2]))
            lateral = np.empty((starts.size, table.planes_mm.size, ny, nx), np.float32)
            for group, (start, end) in enumerate(pairwise([*starts, rows.size])):
                np.matmul(y[:, start:end].transpose(0, 2, 1), x[:, start:end], out=lateral[group])
            deeper_mm = (shift[2, starts] / self._steps[2] - self._pad[2]) * self.grid.step_mm
            end = np.searchsorted(depth_mm, layer.optics.depth_mm[-1] - deeper_mm[0])
            at_mm = depth_mm[:end, None] + deeper_mm
            along = _depth_dose(layer, at_mm)[..., None] * _nearness(table.planes_mm, at_mm)
            flat = lateral.reshape(-1, ny * nx)
            dose[:end] += along.reshape(end, len(flat)).astype(np.float32) @ flat
        return dose.reshape(nz, ny, nx)

    def factors(self, depth_mm: float) -> tuple[Floats32, Floats32]:
        """(spots, y) and (spots, x), whose outer product is a spot's dose at this depth."""
        parts: tuple[list[Floats32], list[Floats32]] = [], []
        for layer, table in zip(self.beam.layers, self._tables, strict=True):
            at_mm = np.array(depth_mm)
            nearness = _nearness(table.planes_mm, at_mm).astype(np.float32)
            near = np.flatnonzero(nearness)
            for axis, scale in enumerate((1.0, float(_depth_dose(layer, at_mm)))):
                unshifted = table.profiles[axis][near, 0, :, self._pad[axis]]
                parts[axis].append(np.tensordot(nearness[near] * scale, unshifted, 1))
        return np.concatenate(parts[1]), np.concatenate(parts[0])

    def _by_layer(
        self, spot: Ints, weight: Floats, shift_mm: Floats | None
    ) -> Iterator[tuple[WaterLayer, _Table, Ints, Ints, Floats32]]:
        """With rows merged that share a spot and a shift, in order of their shift in depth."""
        shift = np.zeros((spot.size, 3)) if shift_mm is None else shift_mm / self.grid.step_mm
        steps = np.rint((shift + self._pad) * self._steps).astype(np.intp).T
        layer = np.searchsorted(self.beam.first_spot, spot, "right") - 1
        sizes = 2 * self._pad * self._steps + 1
        shape = (len(self._tables), *sizes[::-1], self.beam.first_spot[-1])
        key = np.ravel_multi_index((layer, *steps[::-1], spot), shape)
        _, first, merged = np.unique(key, return_index=True, return_inverse=True)
        amount = np.bincount(merged, weight).astype(np.float32)
        bounds = np.searchsorted(layer[first], np.arange(len(self._tables) + 1))
        for index, (start, end) in enumerate(pairwise(bounds)):
            if (rows := first[start:end]).size:
                local = spot[rows] - self.beam.first_spot[index]
                table = self._tables[index]
                yield self.beam.layers[index], table, local, steps[:, rows], amount[start:end]

    def _planes_mm(self, optics: Optics, reach_mm: float) -> Floats:
        ends_mm = self.grid.axis_mm(2)[[0, -1]] + np.array([-reach_mm, reach_mm])
        first_mm, last_mm = np.clip(ends_mm, 0, optics.depth_mm[-1])
        last_mm = max(last_mm, first_mm + 1)
        return np.linspace(first_mm, last_mm, int((last_mm - first_mm) / PLANE_SPACING_MM) + 2)

    def _profiles(self, layer: WaterLayer, planes_mm: Floats, axis: int) -> Floats32:
        grid, steps, pad = self.grid, self._steps[axis], self._pad[axis]
        voxels = np.arange(-pad, grid.counts[axis] + pad) + np.arange(steps)[:, None, None] / steps
        at_mm = (grid.first_mm[axis] + voxels * grid.step_mm).astype(np.float32)
        optics, count = layer.optics, layer.position_mm.shape[1]
        scales = optics.magnification(optics.surface_mm - planes_mm)[axis]
        sigmas_mm, correlations = optics.sigma_mm(planes_mm)[axis], optics.correlation(planes_mm)
        table = np.empty((planes_mm.size, steps, count, at_mm.shape[-1]), np.float32)
        row_start = np.arange(count)[:, None] * _OFFSETS.size
        for plane, (scale, sigma_mm) in enumerate(zip(scales, sigmas_mm.tolist(), strict=True)):
            profile = (
                layer.passed[axis] @ _transport(correlations[axis, plane]) / sigma_mm
            ).ravel()
            centre_mm = (layer.position_mm[axis, :, None] * scale).astype(np.float32)
            place = (at_mm - centre_mm) / float(sigma_mm * (_OFFSETS[1] - _OFFSETS[0]))
            place = np.clip(place + _OFFSETS.size // 2, 0, _OFFSETS.size - 1)
            whole = np.floor(place)
            index = whole.astype(np.intp) + row_start
            slope = np.diff(profile, append=np.float32(0))
            table[plane] = profile[index] + (place - whole) * slope[index]
        return sliding_window_view(table, int(grid.counts[axis]), axis=-1)


def _transport(correlation: float) -> Floats32:
    """The profile in the water of the protons from each bin at the aperture: (bins, offsets)."""
    from scipy.special import ndtr

    blur = np.sqrt(max(1 - correlation**2, 1e-3))
    below = ndtr((BIN_EDGES[1:-1, None] - correlation * _OFFSETS) / blur)
    profile = np.diff(below, axis=0, prepend=0, append=1) * np.exp(-0.5 * _OFFSETS**2)
    profile[:, [0, -1]] = 0
    profile[profile < 1e-9] = 0  # subnormal numbers would slow every product
    return np.asarray(profile / np.sqrt(2 * np.pi), np.float32)


def _depth_dose(layer: WaterLayer, depth_mm: Floats) -> Floats:
    return np.interp(depth_mm, layer.optics.depth_mm, layer.optics.depth_dose, left=0, right=0)


def _nearness(planes_mm: Floats, depth_mm: Floats) -> Floats:
    """The weights of linear interpolation, shape (..., planes)."""
    away_mm = np.clip(depth_mm, planes_mm[0], planes_mm[-1])[..., None] - planes_mm
    return np.asarray(np.maximum(1 - np.abs(away_mm) / (planes_mm[1] - planes_mm[0]), 0))
