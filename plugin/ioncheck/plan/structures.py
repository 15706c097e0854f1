"""An RT Structure Set to closed contours, slice by slice."""

from os import PathLike
from pathlib import Path

import numpy as np
from msgspec import Struct
from pydicom import Dataset
from pydicom.uid import RTStructureSetStorage

from ioncheck.arrays import Floats
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.files import read_bytes
from ioncheck.limits import MAX_DICOM_BYTES
from ioncheck.plan.dataset import parse_dataset, reading
from ioncheck.plan.elements import decimals, integer, items, text

MAX_COORDINATE_MM = 10_000
PLANE_TOLERANCE_MM = 0.02
TARGET_KINDS = ("PTV", "CTV", "GTV", "ITV")
_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")


class Slab(Struct, frozen=True, eq=False):
    """The contours of one slice. A point inside an odd number of them is in the structure."""

    low_z_mm: float
    high_z_mm: float
    contours_mm: tuple[Floats, ...]  # each (points, 2): x, y


class Structure(Struct, frozen=True, kw_only=True, eq=False):
    number: int
    name: str
    kind: str  # the RT ROI Interpreted Type: PTV, ORGAN, EXTERNAL and others, or empty
    frame_of_reference_uid: str
    slabs: tuple[Slab, ...]
    problem: str = ""  # why there are no slabs


class StructureSet(Struct, frozen=True, kw_only=True, eq=False):
    path: Path
    uid: str
    structures: tuple[Structure, ...]  # those with closed contours: points and lines are left out

    def named(self, name: str) -> Structure:
        found = [structure for structure in self.structures if structure.name == name]
        if len(found) != 1:
            names = ", ".join(structure.name for structure in self.structures) or "none"
            raise IoncheckError(
                f"{self.path}: {len(found)} structures are named {name!r}. It has: {names}."
            )
        return found[0]


def read_structures(path: str | PathLike[str]) -> StructureSet:
    """Raises `IoncheckError` for a damaged file. One unusable structure gets a `problem`."""
    path = Path(path)
    with reading(path):
        dataset = parse_dataset(read_bytes(path, MAX_DICOM_BYTES), path, MAX_DICOM_BYTES)
        if text(dataset, "SOPClassUID") != RTStructureSetStorage:
            raise IoncheckError(f"{path}: not an RT Structure Set.")
        contours: dict[int | None, list[Floats]] = {}
        for item in items(dataset, "ROIContourSequence"):
            contours.setdefault(integer(item, "ReferencedROINumber"), []).extend(_closed(item))
        kinds = {
            integer(item, "ReferencedROINumber"): text(item, "RTROIInterpretedType")
            for item in items(dataset, "RTROIObservationsSequence")
        }
        slices_mm = _planes([one for group in contours.values() for one in group if _axial(one)])
        structures = tuple(
            _structure(item, number, kinds.get(number, ""), contours[number], slices_mm)
            for item in items(dataset, "StructureSetROISequence")
            if (number := integer(item, "ROINumber")) is not None and contours.get(number)
        )
        return StructureSet(path=path, uid=text(dataset, "SOPInstanceUID"), structures=structures)


def referenced_structure_set(plan: Dataset) -> str:
    """The UID of the structure set that a plan was made on; empty if it names none."""
    references = items(plan, "ReferencedStructureSetSequence")
    return text(references[0], "ReferencedSOPInstanceUID") if references else ""


def _closed(roi: Dataset) -> list[Floats]:
    contours = []
    for item in items(roi, "ContourSequence"):
        if text(item, "ContourGeometricType") in _CLOSED:
            values = np.array(decimals(item, "ContourData") or ())
            if values.size % 3 or (np.abs(values) > MAX_COORDINATE_MM).any():
                raise NotCheckable("a contour is not a list of x, y, z within 10 m of the origin.")
            if values.size >= 9:
                contours.append(values.reshape(-1, 3))
    return contours


def _axial(contour: Floats) -> bool:
    return bool(np.ptp(contour[:, 2]) <= PLANE_TOLERANCE_MM)


def _planes(contours: list[Floats]) -> Floats:
    z_mm = np.sort([contour[0, 2] for contour in contours])
    return z_mm[np.diff(z_mm, prepend=-np.inf) > PLANE_TOLERANCE_MM]


def _structure(
    item: Dataset, number: int, kind: str, contours: list[Floats], slices_mm: Floats
) -> Structure:
    slabs: tuple[Slab, ...] = ()
    problem = ""
    if not all(map(_axial, contours)):
        problem = "its contours are not in axial planes"
    elif slices_mm.size < 2:
        problem = "all contours are on one slice, whose thickness is unknown"
    else:
        planes_mm = _planes(contours)
        on_plane: list[list[Floats]] = [[] for _ in planes_mm]
        for contour in contours:
            on_plane[np.searchsorted(planes_mm, contour[0, 2], "right") - 1].append(contour[:, :2])
        slabs = tuple(map(Slab, *_bounds(planes_mm, slices_mm), map(tuple, on_plane), strict=True))
    return Structure(
        number=number,
        name=text(item, "ROIName") or f"ROI {number}",
        kind=kind,
        frame_of_reference_uid=text(item, "ReferencedFrameOfReferenceUID"),
        slabs=slabs,
        problem=problem,
    )


def _bounds(planes_mm: Floats, slices_mm: Floats) -> tuple[list[float], list[float]]:
    """A contour reaches halfway to the next slice, but never across a gap in the structure."""
    gaps_mm = np.diff(planes_mm)
    slice_mm = gaps_mm.min() if gaps_mm.size > 1 else np.median(np.diff(slices_mm))
    # A wide step is a thicker slice if the one beside it is alike and no slice lies within it.
    padded_mm = np.pad(gaps_mm, 1)
    alike = gaps_mm <= 1.5 * np.maximum(padded_mm[:-2], padded_mm[2:])
    next_slice = np.diff(np.searchsorted(slices_mm, planes_mm, "right")) == 1
    joined = (gaps_mm <= 1.5 * slice_mm) | (alike & next_slice)
    halves_mm = np.pad(np.where(joined, gaps_mm / 2, 0), 1)
    below_mm, above_mm = halves_mm[:-1], halves_mm[1:]
    end_mm = np.where(below_mm + above_mm > 0, below_mm + above_mm, slice_mm / 2)
    low_mm = planes_mm - np.where(below_mm > 0, below_mm, end_mm)
    high_mm = planes_mm + np.where(above_mm > 0, above_mm, end_mm)
    return low_mm.tolist(), high_mm.tolist()
