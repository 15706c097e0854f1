"""Where in a field the output applies: clear of the aperture, and at mid-SOBP."""

from typing import NamedTuple

import numpy as np

from ioncheck.arrays import Floats
from ioncheck.errors import NotCheckable
from ioncheck.output.polygons import depth_inside
from ioncheck.plan.doses import Dose
from ioncheck.plan.geometry import BeamFrame
from ioncheck.plan.scattering import DISTAL_FRACTION, Aperture

SEARCH_POINTS = 41  # along each side of the grid, which then closes in on its best point
SEARCH_ROUNDS = 3
RAY_STEP_MM = 0.25
RAY_REACH_MM = 1000.0
FLATNESS_PERCENT = 3.0
FLAT_RADIUS_MM = 10.0


class MidSobp(NamedTuple):
    dose_gy: float
    patient_mm: Floats
    distal_z_mm: float  # the gantry z of the distal 90% on the same ray


def clearance_mm(aperture: Aperture, applicator_mm: float, points_mm: Floats) -> Floats:
    """How far each point of the isocentre plane lies from the nearest edge; 0 if it is blocked."""
    if aperture.openings_mm:
        clear_mm = np.max([_inside_stack(s, points_mm) for s in _stacks(aperture)], axis=0)
    else:
        clear_mm = applicator_mm / 2 - np.hypot(*points_mm.T)
    for shield_mm in aperture.shields_mm:
        clear_mm = np.minimum(clear_mm, -depth_inside(shield_mm, points_mm))
    open_mm: Floats = np.maximum(clear_mm, 0)
    return open_mm


def open_point_mm(aperture: Aperture, applicator_mm: float, needed_mm: float) -> Floats:
    """The axis if it has that much clearance, and otherwise the point with the most."""
    best_mm = np.zeros(2)
    if clearance_mm(aperture, applicator_mm, best_mm[None])[0] >= needed_mm:
        return best_mm
    reach_mm = max((np.abs(p).max() for p in aperture.openings_mm), default=applicator_mm / 2)
    for _ in range(SEARCH_ROUNDS):
        steps_mm = np.linspace(-reach_mm, reach_mm, SEARCH_POINTS)
        offsets_mm = np.stack(np.meshgrid(steps_mm, steps_mm), axis=-1).reshape(-1, 2)
        # Among equally clear points, as along a slot, take the one nearest the axis.
        points_mm = best_mm + offsets_mm
        merit = clearance_mm(aperture, applicator_mm, points_mm) - 1e-6 * np.hypot(*points_mm.T)
        best_mm = points_mm[merit.argmax()]
        reach_mm = 2 * (steps_mm[1] - steps_mm[0])
    return best_mm


def find_mid_sobp(
    dose: Dose, frame: BeamFrame, through_mm: Floats, source_mm: float, modulation_mm: float
) -> MidSobp:
    """Half the modulation before the distal 90%, on the ray through that gantry x and y."""

    def on_ray(z_mm: Floats) -> Floats:
        return np.column_stack([np.outer(1 - z_mm / source_mm, through_mm), z_mm])

    z_mm = np.arange(-RAY_REACH_MM, RAY_REACH_MM, RAY_STEP_MM)  # towards the source
    along_gy = dose.at(frame.to_patient(on_ray(z_mm)))
    z_mm, along_gy = z_mm[np.isfinite(along_gy)], along_gy[np.isfinite(along_gy)]
    plateau_gy = float(along_gy.max(initial=0.0))
    for _ in range(2):  # 90% is of the dose at mid-SOBP, which the maximum only approaches
        level_gy = DISTAL_FRACTION * plateau_gy
        if level_gy <= 0 or (first := int((along_gy >= level_gy).argmax())) == 0:
            raise NotCheckable("The RT Dose does not hold the beam's distal edge.")
        edge = slice(first - 1, first + 1)
        distal_z_mm = float(np.interp(level_gy, along_gy[edge], z_mm[edge]))
        mid_z_mm = distal_z_mm + modulation_mm / 2
        plateau_gy = float(np.interp(mid_z_mm, z_mm, along_gy))

    (mid_mm,) = on_ray(np.array([mid_z_mm]))
    reach_mm = np.diag([FLAT_RADIUS_MM, FLAT_RADIUS_MM, modulation_mm / 4])
    around_gy = dose.at(frame.to_patient(mid_mm + np.vstack([np.zeros(3), reach_mm, -reach_mm])))
    if not (np.abs(around_gy - plateau_gy) < plateau_gy * FLATNESS_PERCENT / 100).all():
        raise NotCheckable(
            f"The RT Dose is not flat within {FLATNESS_PERCENT:g}% around mid-SOBP, or ends there."
        )
    return MidSobp(float(around_gy[0]), frame.to_patient(mid_mm), distal_z_mm)


def _stacks(aperture: Aperture) -> list[list[Floats]]:
    """Openings that overlap are slabs, one behind another; the others lie side by side."""
    openings_mm = aperture.openings_mm

    def overlap(a: Floats, b: Floats) -> bool:
        return bool(max(depth_inside(a, b).max(), depth_inside(b, a).max()) >= 0)

    return [[b for b in openings_mm if a is b or overlap(a, b)] for a in openings_mm]


def _inside_stack(stack: list[Floats], points_mm: Floats) -> Floats:
    depths_mm: Floats = np.min([depth_inside(opening, points_mm) for opening in stack], axis=0)
    return depths_mm
