"""An RT Dose file to a grid along the patient's axes."""

import itertools
from os import PathLike
from pathlib import Path

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict
from pydicom import Dataset, dcmread
from pydicom.uid import ImplicitVRLittleEndian, RTDoseStorage

from ioncheck.arrays import Floats, Floats32, Ints
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.limits import MAX_DICOM_BYTES, MAX_DOSE_VOXELS
from ioncheck.plan.dataset import reading, refuse_deflate_bomb
from ioncheck.plan.elements import decimal, decimals, integer, items, text

AXIS_TOLERANCE = 1e-4  # of a direction cosine: 0.05 mm across a 50 cm grid
POSITION_TOLERANCE_MM = 0.01
_DEFERRED_BYTES = 2**16


class DoseLabel(Struct, frozen=True, kw_only=True):
    """What a dose says about itself, in DICOM's own words. Text is empty when absent."""

    path: Path
    uid: str
    units: str  # GY or RELATIVE
    dose_type: str  # PHYSICAL, EFFECTIVE or ERROR
    summation_type: str  # PLAN, BEAM, BEAM_SESSION and others
    frame_of_reference_uid: str
    plan_uid: str  # also empty for a sum of several plans
    fraction_group: int | None
    beam_numbers: tuple[int, ...]


class Dose(DoseLabel, frozen=True, kw_only=True, eq=False):
    """The axes ascend, and hold voxel centres in DICOM patient coordinates."""

    dose_gy: Floats32  # (z, y, x); in Gy only if `units` is GY
    x_mm: Floats
    y_mm: Floats
    z_mm: Floats  # not always evenly spaced

    def at(self, points_mm: Floats) -> Floats:
        """Trilinear dose at (..., 3) points given as x, y, z. NaN beyond the outer centres."""
        points_mm = np.asarray(points_mm, dtype=float)
        (x, fx), (y, fy), (z, fz) = (
            _between(axis_mm, points_mm[..., i])
            for i, axis_mm in enumerate((self.x_mm, self.y_mm, self.z_mm))
        )
        dose_gy = np.zeros(points_mm.shape[:-1])
        for i, j, k in itertools.product((0, 1), repeat=3):
            weight = (fx if i else 1 - fx) * (fy if j else 1 - fy) * (fz if k else 1 - fz)
            dose_gy += weight * self.dose_gy[z + k, y + j, x + i]
        return dose_gy


def read_dose_label(path: str | PathLike[str]) -> DoseLabel:
    """Without the grid, so it is cheap to find the right one among many."""
    path = Path(path)
    with reading(path):
        return _label(path, _open(path))


def read_dose(path: str | PathLike[str]) -> Dose:
    """Raises `IoncheckError` for a damaged, oblique or oversized dose."""
    path = Path(path)
    with reading(path):
        dataset = _open(path)
        shape = [integer(dataset, "NumberOfFrames") or 0]
        shape += [int(dataset.get(key) or 0) for key in ("Rows", "Columns")]
        if min(shape) < 2 or "PixelData" not in dataset:
            raise NotCheckable("the dose has no three-dimensional grid.")
        if (voxels := shape[0] * shape[1] * shape[2]) > MAX_DOSE_VOXELS:
            raise NotCheckable(f"{voxels:,} voxels are over the limit of {MAX_DOSE_VOXELS:,}.")
        axes = _axes(dataset, *shape)
        dose_gy = _values(dataset)
        for stored, (_, centres_mm) in enumerate(axes):
            if centres_mm[0] > centres_mm[-1]:
                dose_gy = np.flip(dose_gy, stored)
        order = sorted(range(3), key=lambda stored: -axes[stored][0])
        z_mm, y_mm, x_mm = (np.sort(axes[stored][1]) for stored in order)
        dose_gy = np.ascontiguousarray(dose_gy.transpose(order))
        label = asdict(_label(path, dataset))
        return Dose(**label, dose_gy=dose_gy, x_mm=x_mm, y_mm=y_mm, z_mm=z_mm)


def _open(path: Path) -> Dataset:
    try:
        with path.open("rb") as file:
            refuse_deflate_bomb(file, path, MAX_DICOM_BYTES)
        dataset = dcmread(path, defer_size=_DEFERRED_BYTES, force=True)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise IoncheckError(f"{path}: cannot be read: {error.strerror}.") from error
    if text(dataset, "SOPClassUID") != RTDoseStorage:
        raise IoncheckError(f"{path}: not an RT Dose.")
    if "TransferSyntaxUID" not in dataset.file_meta:  # only the default one may go unstated
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return dataset


def _label(path: Path, dataset: Dataset) -> DoseLabel:
    plans = items(dataset, "ReferencedRTPlanSequence")
    plan = plans[0] if len(plans) == 1 else Dataset()
    groups = items(plan, "ReferencedFractionGroupSequence")
    beams = (beam for group in groups for beam in items(group, "ReferencedBeamSequence"))
    numbers = (integer(beam, "ReferencedBeamNumber") for beam in beams)
    group = groups[0] if len(groups) == 1 else Dataset()
    return DoseLabel(
        path=path,
        uid=text(dataset, "SOPInstanceUID"),
        units=text(dataset, "DoseUnits"),
        dose_type=text(dataset, "DoseType"),
        summation_type=text(dataset, "DoseSummationType"),
        frame_of_reference_uid=text(dataset, "FrameOfReferenceUID"),
        plan_uid=text(plan, "ReferencedSOPInstanceUID"),
        fraction_group=integer(group, "ReferencedFractionGroupNumber"),
        beam_numbers=tuple(number for number in numbers if number is not None),
    )


def _axes(dataset: Dataset, frames: int, rows: int, columns: int) -> list[tuple[int, Floats]]:
    """For frames, rows and columns in turn: the patient axis, and the centres along it."""
    origin_mm = _exactly(dataset, "ImagePositionPatient", 3)
    along_row, down_column = _exactly(dataset, "ImageOrientationPatient", 6).reshape(2, 3)
    directions = np.array([np.cross(along_row, down_column), down_column, along_row])
    straight = directions.round()
    if np.abs(directions - straight).max() > AXIS_TOLERANCE or (abs(straight).sum(1) != 1).any():
        raise NotCheckable("the dose grid is oblique. Export it along the patient's axes.")
    spacing_mm = _exactly(dataset, "PixelSpacing", 2)
    offsets_mm = _exactly(dataset, "GridFrameOffsetVector", frames)
    steps_mm = np.diff(offsets_mm)
    if spacing_mm.min() <= 0 or not ((steps_mm > 0).all() or (steps_mm < 0).all()):
        raise NotCheckable("the dose grid's spacing is not positive, or its frames are unordered.")
    if abs(offsets_mm[0]) > POSITION_TOLERANCE_MM:
        # PS3.3 C.8.8.3.2: offsets that do not start at 0 are z itself, in plain axial grids only.
        axial = (straight == np.eye(3)[::-1]).all()
        if not axial or abs(offsets_mm[0] - origin_mm[2]) > POSITION_TOLERANCE_MM:
            raise NotCheckable("GridFrameOffsetVector starts neither at 0 nor at the first z.")
        offsets_mm = offsets_mm - origin_mm[2]
    distances_mm = (offsets_mm, np.arange(rows) * spacing_mm[0], np.arange(columns) * spacing_mm[1])
    return [
        (axis, origin_mm[axis] + direction[axis] * along_mm)
        for direction, along_mm in zip(straight, distances_mm, strict=True)
        for axis in np.flatnonzero(direction).tolist()
    ]


def _exactly(dataset: Dataset, keyword: str, count: int) -> Floats:
    values = decimals(dataset, keyword) or ()
    if len(values) != count:
        raise NotCheckable(f"{keyword} has {len(values)} values in place of {count}.")
    return np.array(values)


def _values(dataset: Dataset) -> Floats32:
    scaling = decimal(dataset, "DoseGridScaling")
    if scaling is None or not 1e-30 < scaling < 1e20:
        raise NotCheckable("DoseGridScaling is missing, or not a usable positive number.")
    dose_gy: Floats32 = np.multiply(dataset.pixel_array, scaling, dtype=np.float32)
    return dose_gy


def _between(axis_mm: Floats, at_mm: Floats) -> tuple[Ints, Floats]:
    """The centre below each position, and the fraction of the way to the next; NaN outside."""
    low = np.clip(np.searchsorted(axis_mm, at_mm) - 1, 0, axis_mm.size - 2)
    fraction = (at_mm - axis_mm[low]) / (axis_mm[low + 1] - axis_mm[low])
    return low, np.where(np.abs(fraction - 0.5) <= 0.5 + 1e-9, fraction, np.nan)
