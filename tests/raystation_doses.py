"""The pencil beam beside RayStation's own beam doses, for the tests and the accuracy script."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ioncheck.dose.pencils import Pencils, WaterBeam
from ioncheck.machine.beam_data import BeamData
from ioncheck.plan import read_plan
from ioncheck.plan.doses import read_dose
from ioncheck.plan.geometry import gantry_axes

ENERGIES_MEV = (70.0, 100.0, 130.0, 160.0)
# One set for all three beams. The ranges and the widths of the peaks were fitted to these doses.
BEAM_DATA = BeamData(
    kind="energy_selected",
    energy_mev=ENERGIES_MEV,
    range_mm=(40.7, 77.0, 122.4, 176.2),
    energy_spread_percent=(1.2, 1.05, 0.9, 0.75),
    spot_sigma_mm=4.0,
    protons_per_mu=tuple(energy_mev**0.56 for energy_mev in ENERGIES_MEV),
    shifter_offset_mm=43,
    plan_spot_size_includes_shifter=False,
)
# The folder, dose file and beam, the gantry angle that the dose was computed at, the depth of the
# isocentre, the depth at which the dose is normalised, and the distal level that is compared.
CASES = {
    "ramp, beam 1": ("ramp", "dose_beam_a.dcm", 0, 0, 102.5, 70.0, 0.2),
    "ramp, beam 2": ("ramp", "dose_beam_b.dcm", 1, 180, 102.5, 70.0, 0.2),
    "shifted": ("shifted", "dose_beam.dcm", 0, 0, 46.0, 50.0, 0.8),
}


class Pair(NamedTuple):
    points_mm: np.ndarray  # RayStation's voxel centres, (depth, z, x, 3), as x, y and depth
    theirs: np.ndarray
    ours_at: object  # a function of such points
    level: float


class Agreement(NamedTuple):
    distal_difference_mm: float
    gamma_pass_percent: float
    voxels: int


def pair(data, case, beam_data=BEAM_DATA):
    folder, file, index, gantry_deg, surface_mm, normalised_mm, level = CASES[case]
    beam = read_plan(data / "real" / folder / "plan.dcm").beams[index]
    dose = read_dose(data / "real" / folder / file)
    y, z, x = np.meshgrid(dose.y_mm, dose.z_mm, dose.x_mm, indexing="ij")
    axes = gantry_axes(gantry_deg, 0, "HFS")
    points_mm = (np.stack([x, y, z], -1) - beam.isocentre_mm) @ axes.T * [1, 1, -1]
    points_mm[..., 2] += surface_mm
    order = np.argsort(points_mm[:, 0, 0, 2])

    water = WaterBeam.of(beam, beam_data, surface_mm, None)
    grid = water.whole_grid(1.0)
    ours = Pencils(water, grid).dose(np.arange(len(beam.spots)), beam.spots.share)

    def unscaled(at_mm):
        index = np.moveaxis((at_mm - grid.first_mm) / grid.step_mm, -1, 0)[::-1]
        return ndimage.map_coordinates(ours, index, order=1)

    there = dose.at(beam.isocentre_mm + (surface_mm - normalised_mm) * axes[2])
    scale = there / unscaled(np.array([[0, 0, normalised_mm]]))[0]
    theirs = dose.dose_gy.transpose(1, 0, 2)[order]
    return Pair(points_mm[order], theirs, lambda at_mm: scale * unscaled(at_mm), level)


def central_depth_doses(both):
    """Depths, and both doses averaged over the middle 2 by 2 cm."""
    middle = np.abs(both.points_mm[0, ..., :2]).max(-1) <= 10
    at_mm = both.points_mm[:, middle]
    return at_mm[:, 0, 2], both.theirs[:, middle].mean(1), both.ours_at(at_mm).mean(1)


def distal_depth_mm(depth_mm, dose, level):
    last = np.flatnonzero(dose >= level)[-1]
    return np.interp(level, dose[[last + 1, last]], depth_mm[[last + 1, last]])


def gamma_passes(points_mm, reference, evaluated_at, tolerance, distance_mm=3.0):
    """Whether each point has a match, searched on a 0.5 mm lattice, nearest first."""
    steps = np.arange(-distance_mm, distance_mm + 0.1, 0.5)
    offsets_mm = sorted(itertools.product(steps, repeat=3), key=np.linalg.norm)
    left = np.arange(len(points_mm))
    for offset_mm in offsets_mm:
        if (moved := np.linalg.norm(offset_mm) / distance_mm) > 1 or not left.size:
            break
        off = (evaluated_at(points_mm[left] + offset_mm) - reference[left]) / tolerance
        left = left[np.hypot(off, moved) > 1]
    return ~np.isin(np.arange(len(points_mm)), left)


def agreement(both):
    depth_mm, theirs, ours = central_depth_doses(both)
    level = both.level * theirs.max()
    counted = (both.points_mm[..., 2] >= 0) & (both.theirs > 0.1 * both.theirs.max())
    passes = gamma_passes(
        both.points_mm[counted], both.theirs[counted], both.ours_at, 0.03 * both.theirs.max()
    )
    difference_mm = distal_depth_mm(depth_mm, ours, level) - distal_depth_mm(
        depth_mm, theirs, level
    )
    return Agreement(float(difference_mm), 100 * float(passes.mean()), passes.size)
