"""Where a beam lies in the patient: IEC 61217 gantry axes in DICOM patient coordinates."""

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Floats
from ioncheck.errors import NotCheckable
from ioncheck.plan.elements import decimal, integer, items, single_float, text
from ioncheck.plan.model import Beam, Plan
from ioncheck.plan.reader import ANGLE_TOLERANCE_DEG

_X, _Y, _Z = np.eye(3)
# The patient's left, posterior and superior, in the axes of the couch.
_LYING = {
    "HFS": (_X, -_Z, _Y),
    "HFP": (-_X, _Z, _Y),
    "FFS": (-_X, -_Z, -_Y),
    "FFP": (_X, _Z, -_Y),
    "HFDL": (-_Z, -_X, _Y),
    "HFDR": (_Z, _X, _Y),
    "FFDL": (-_Z, _X, -_Y),
    "FFDR": (_Z, -_X, -_Y),
}


class BeamFrame(Struct, frozen=True, eq=False):
    """Gantry x and y are those of the spot map, and z points from the isocentre to the source."""

    isocentre_mm: Floats  # (3,)
    axes: Floats  # (3, 3): a row for each gantry axis

    def to_patient(self, gantry_mm: Floats) -> Floats:
        """Points (..., 3)."""
        patient_mm: Floats = self.isocentre_mm + gantry_mm @ self.axes
        return patient_mm

    def to_gantry(self, patient_mm: Floats) -> Floats:
        gantry_mm: Floats = (patient_mm - self.isocentre_mm) @ self.axes.T
        return gantry_mm


def gantry_axes(gantry_deg: float, couch_deg: float, position: str) -> Floats:
    """Rows are the gantry's x, y and z in patient coordinates. The beam travels along -z."""
    if position not in _LYING:
        raise NotCheckable(f"Patient Position is {position or 'missing'}, not a lying position.")
    gantry, couch = np.radians([gantry_deg, couch_deg])
    gantry_in_room = np.array(
        [[np.cos(gantry), 0, -np.sin(gantry)], _Y, [np.sin(gantry), 0, np.cos(gantry)]]
    )
    couch_in_room = np.array(
        [[np.cos(couch), np.sin(couch), 0], [-np.sin(couch), np.cos(couch), 0], _Z]
    )
    axes: Floats = gantry_in_room @ couch_in_room.T @ np.array(_LYING[position]).T
    return axes.round(15)  # so that right angles give exact zeros


def patient_position(plan: Plan, beam: Beam) -> str:
    """That of the beam's setup, or the one that all setups share if it names none."""
    setups = items(plan.dataset, "PatientSetupSequence")
    number = None if beam.item is None else integer(beam.item, "ReferencedPatientSetupNumber")
    positions = {
        text(setup, "PatientPosition")
        for setup in setups
        if number in (None, integer(setup, "PatientSetupNumber"))
    }
    if len(positions) != 1:
        raise NotCheckable("The plan does not state the beam's Patient Position.")
    return positions.pop()


def beam_axes(plan: Plan, beam: Beam) -> Floats:
    """`gantry_axes` of a beam. Raises `NotCheckable` where the plan leaves them open."""
    if beam.item is None or beam.gantry_deg is None or beam.couch_deg is None:
        raise NotCheckable("The beam states no gantry angle, or no couch angle.")
    first = items(beam.item, "IonControlPointSequence")[0]
    tilts_deg = {
        keyword: single_float(first, keyword)
        for keyword in ("TableTopPitchAngle", "TableTopRollAngle", "GantryPitchAngle")
    } | {"TableTopEccentricAngle": decimal(first, "TableTopEccentricAngle")}
    for keyword, tilt_deg in tilts_deg.items():
        if tilt_deg and abs((tilt_deg + 180) % 360 - 180) > ANGLE_TOLERANCE_DEG:
            raise NotCheckable(f"{keyword} is {tilt_deg:g} degrees; only 0 is supported.")
    return gantry_axes(beam.gantry_deg, beam.couch_deg, patient_position(plan, beam))


def beam_frame(plan: Plan, beam: Beam) -> BeamFrame:
    if beam.isocentre_mm is None or len(beam.isocentre_mm) != 3:
        raise NotCheckable("The beam states no Isocenter Position.")
    return BeamFrame(np.array(beam.isocentre_mm), beam_axes(plan, beam))
