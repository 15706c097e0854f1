"""Structure sets and doses of shapes whose DVHs are known in closed form."""

from typing import NamedTuple

import numpy as np
from pydicom.uid import RTDoseStorage, RTStructureSetStorage
from scipy.optimize import brentq

from helpers import grid_layer, save, small_plan
from ioncheck_model.simulate.plans import ds, item, uid_of

FRAME = uid_of("PHANTOM", "frame")
STRUCTURES = uid_of("structures")


def circle(radius_mm, z_mm, x_mm=0.0):
    angle = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    return np.column_stack(
        [x_mm + radius_mm * np.cos(angle), radius_mm * np.sin(angle), np.full(180, z_mm)]
    )


def rectangle(left_mm, right_mm, half_y_mm, z_mm):
    corners = [(left_mm, -1), (right_mm, -1), (right_mm, 1), (left_mm, 1)]
    return np.array([(x_mm, side * half_y_mm, z_mm) for x_mm, side in corners])


def slices(half_mm, step_mm):
    """The centres of slices that fill -half to +half."""
    return np.arange(-half_mm + step_mm / 2, half_mm, step_mm)


def box(half_mm=10):
    return [rectangle(-half_mm, half_mm, half_mm, z) for z in slices(half_mm, 2)]


def structure_set(shapes, kinds=("PTV",), **values):
    """`shapes` maps names to lists of contours. Those beyond `kinds` are organs."""
    numbered = list(enumerate(shapes.items(), 1))
    return item(
        **{"SOPClassUID": RTStructureSetStorage, "SOPInstanceUID": STRUCTURES} | values,
        StructureSetROISequence=[
            item(ROINumber=n, ROIName=name, ReferencedFrameOfReferenceUID=FRAME)
            for n, (name, _) in numbered
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=[_contour(one) for one in contours])
            for n, (_, contours) in numbered
        ],
        RTROIObservationsSequence=[
            item(ReferencedROINumber=n, RTROIInterpretedType=(*kinds, *["ORGAN"] * n)[n - 1])
            for n, _ in numbered
        ],
    )


def _contour(points_mm):
    data = np.round(points_mm, 4).ravel().tolist()
    return item(ContourGeometricType="CLOSED_PLANAR", ContourData=data)


def rt_dose(plan, dose_gy, spacing_mm=(3.0, 3.0, 3.0), half_mm=42, beam=None, **values):
    """`dose_gy` is a function of x, y and z."""
    x_mm, y_mm, z_mm = (np.arange(-half_mm, half_mm + step, step) for step in spacing_mm)
    z, y, x = np.meshgrid(z_mm, y_mm, x_mm, indexing="ij")
    grid = np.broadcast_to(dose_gy(x, y, z), x.shape)
    reference = item(ReferencedSOPInstanceUID=plan.SOPInstanceUID)
    if beam:
        beams = [item(ReferencedBeamNumber=beam)]
        reference.ReferencedFractionGroupSequence = [
            item(ReferencedFractionGroupNumber=1, ReferencedBeamSequence=beams)
        ]
    stated = {
        "SOPInstanceUID": uid_of(plan.SOPInstanceUID, beam, values),
        "FrameOfReferenceUID": FRAME,
        "DoseUnits": "GY",
        "DoseType": "EFFECTIVE",
        "DoseSummationType": "BEAM" if beam else "PLAN",
    }
    return item(
        **stated | values,
        SOPClassUID=RTDoseStorage,
        ReferencedRTPlanSequence=[reference],
        ImagePositionPatient=[-half_mm] * 3,
        ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
        PixelSpacing=[spacing_mm[1], spacing_mm[0]],
        GridFrameOffsetVector=[ds(mm) for mm in (z_mm + half_mm).round(3)],
        NumberOfFrames=z_mm.size,
        Rows=y_mm.size,
        Columns=x_mm.size,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=32,
        BitsStored=32,
        HighBit=31,
        PixelRepresentation=0,
        DoseGridScaling=1e-6,
        PixelData=(grid * 1e6).round().astype("<u4").tobytes(),
    )


def on_structures(plan, prescription_gy=None):
    plan.ReferencedStructureSetSequence = [item(ReferencedSOPInstanceUID=STRUCTURES)]
    if prescription_gy:
        plan.DoseReferenceSequence = [
            item(DoseReferenceNumber=1, TargetPrescriptionDose=prescription_gy)
        ]
    return plan


def write_planned(folder, name, dose_gy, *, layers=2, prescription_gy=60, **dose):
    """A plan with its dose. More layers make it slower."""
    plan = small_plan(*(grid_layer(150 - 3 * i) for i in range(layers)), name=name)
    save(on_structures(plan, prescription_gy), folder / f"{name}.dcm")
    save(rt_dose(plan, dose_gy, **dose), folder / f"dose-{name}.dcm")
    return plan


class Shape(NamedTuple):
    """In a dose of 60 Gy at the origin, which rises by 0.5 Gy a mm along `direction`."""

    contours: list
    volume_cc: float
    direction: tuple
    share_beyond: object  # of the volume, past a distance along the direction
    mean_mm: float = 0.0

    def dose_gy(self, x, y, z):
        return 60 + 0.5 * sum(c * mm for c, mm in zip(self.direction, (x, y, z), strict=True))

    def exact(self):
        def covering_gy(percent):
            return 60 + 0.5 * brentq(lambda mm: self.share_beyond(mm) - percent / 100, -40, 40)

        return {
            "volume_cc": self.volume_cc,
            **{f"d{percent}_gy": covering_gy(percent) for percent in (98, 95, 2)},
            "mean_gy": 60 + 0.5 * self.mean_mm,
            "v95_percent": 100 * self.share_beyond(-6),
        }


def _cap(mm, radius_mm):
    height_mm = np.clip(radius_mm - mm, 0, 2 * radius_mm)
    return np.pi * height_mm**2 * (radius_mm - height_mm / 3)


def _segment(mm, radius_mm):
    angle = 2 * np.arccos(np.clip(mm / radius_mm, -1, 1))
    return radius_mm**2 * (angle - np.sin(angle)) / 2


def _ball(radius_mm, step_mm):
    return [circle(np.sqrt(radius_mm**2 - z**2), z) for z in slices(radius_mm, step_mm)]


SHAPES = {
    "sphere, gradient across slices": Shape(
        _ball(24, 2), 4 / 3 * np.pi * 2.4**3, (0, 0, 1), lambda mm: _cap(mm, 24) / _cap(-24, 24)
    ),
    "small sphere, oblique gradient": Shape(
        _ball(8, 1),
        4 / 3 * np.pi * 0.8**3,
        (2 / 3, -1 / 3, 2 / 3),
        lambda mm: _cap(mm, 8) / _cap(-8, 8),
    ),
    "hollow sphere": Shape(
        _ball(30, 2) + _ball(16, 2),
        4 / 3 * np.pi * (3**3 - 1.6**3),
        (0, 1, 0),
        lambda mm: (_cap(mm, 30) - _cap(mm, 16)) / (_cap(-30, 30) - _cap(-16, 16)),
    ),
    "tube around a rod": Shape(
        [circle(radius_mm, z) for z in slices(15, 3) for radius_mm in (30, 20, 5)],
        np.pi * (3**2 - 2**2 + 0.5**2) * 3,
        (1, 0, 0),
        lambda mm: (_segment(mm, 30) - _segment(mm, 20) + _segment(mm, 5)) / (np.pi * 525),
    ),
    "cone": Shape(
        [circle((20 - z) / 2, z) for z in slices(20, 2)],
        np.pi * 2**2 * 4 / 3,
        (0, 0, 1),
        lambda mm: np.clip((20 - mm) / 40, 0, 1) ** 3,
        mean_mm=-10,
    ),
    "two boxes on each slice": Shape(
        [rectangle(*ends_mm, 10, z) for z in slices(10, 5) for ends_mm in ((-30, 0), (20, 30))],
        4 * 2 * 2,
        (1, 0, 0),
        lambda mm: (np.clip(-mm, 0, 30) + np.clip(30 - mm, 0, 10)) / 40,
        mean_mm=-5,
    ),
}
GRIDS_MM = [(3.0, 3.0, 3.0), (2.0, 3.5, 5.0)]


def shape_errors_percent(shape, spacing_mm, folder):
    """Each figure of the whole comparison, against its exact value."""
    from ioncheck import compare_plans

    save(structure_set({"Shape": shape.contours}), folder / "structures.dcm")
    write_planned(folder, "plan", shape.dose_gy, spacing_mm=spacing_mm)
    (found,) = compare_plans(folder).plans[0].quality.structures
    return {name: 100 * (getattr(found, name) / exact - 1) for name, exact in shape.exact().items()}
