"""An RT Ion Plan file to a `Plan`. A fault in one beam stays with that beam."""

from os import PathLike
from pathlib import Path

from msgspec.structs import replace
from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.tag import Tag
from pydicom.uid import RTIonPlanStorage

from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.files import read_bytes, sha256
from ioncheck.limits import MAX_PLAN_BYTES
from ioncheck.plan import private
from ioncheck.plan.apertures import block_outline, lacks_block_outline
from ioncheck.plan.control_points import read_layers
from ioncheck.plan.dataset import parse_dataset, reading
from ioncheck.plan.elements import decimal, decimals, floats, integer, items, present, text
from ioncheck.plan.model import Beam, FractionGroup, Kind, Plan

SETUP_TYPES = ("SETUP", "OPEN_PORTFILM", "TRMT_PORTFILM")
ANGLE_TOLERANCE_DEG = 0.01
STILL_TOLERANCE = 0.01  # in mm, or in degrees
_OF_A_GROUP = ("BeamMeterset", "BeamDose", "BeamDeliveryDurationLimit")
_STILL = {
    Tag(keyword): keyword
    for keyword in (
        *("BeamLimitingDeviceAngle", "GantryPitchAngle", "TableTopPitchAngle", "TableTopRollAngle"),
        *("TableTopVerticalPosition", "TableTopLongitudinalPosition", "TableTopLateralPosition"),
        "IsocenterPosition",
    )
}


def read_plan(path: str | PathLike[str]) -> Plan:
    """Read an RT Ion Plan, in DICOM or DICOM JSON. Raises `IoncheckError` if it is unreadable."""
    path = Path(path)
    content = read_bytes(path, MAX_PLAN_BYTES)
    with reading(path):
        dataset = parse_dataset(content, path)
        if text(dataset, "SOPClassUID") != RTIonPlanStorage:
            raise IoncheckError(f"{path}: not an RT Ion Plan.")
        if not (uid := text(dataset, "SOPInstanceUID")):
            raise IoncheckError(f"{path}: the plan has no SOP Instance UID.")
        groups = _numbered(items(dataset, "FractionGroupSequence"), "FractionGroupNumber")
        return Plan(
            path=path,
            sha256=sha256(content),
            uid=uid,
            label=text(dataset, "RTPlanLabel"),
            intent=text(dataset, "PlanIntent"),
            approval=text(dataset, "ApprovalStatus"),
            live=present(dataset, private.LIVE_SOURCE),
            fraction_groups=tuple(
                FractionGroup(number, integer(group, "NumberOfFractionsPlanned"))
                for number, group in groups.items()
            ),
            beams=_read_beams(dataset, groups),
            dataset=dataset,
        )


def _numbered(sequence: list[Dataset], keyword: str) -> dict[int, Dataset]:
    numbered: dict[int, Dataset] = {}
    for place, item in enumerate(sequence, 1):
        number = integer(item, keyword)
        if number is None or number in numbered:
            raise NotCheckable(f"{keyword} is missing or repeated in item {place}.")
        numbered[number] = item
    return numbered


def _read_beams(dataset: Dataset, groups: dict[int, Dataset]) -> tuple[Beam, ...]:
    beam_items = _numbered(items(dataset, "IonBeamSequence"), "BeamNumber")
    if not beam_items:
        raise NotCheckable("the plan has no ion beams, or is cut off before them.")
    references: dict[int, dict[int, Dataset]] = {number: {} for number in beam_items}
    for group_number, group in groups.items():
        listed = _numbered(items(group, "ReferencedBeamSequence"), "ReferencedBeamNumber")
        for number, reference in listed.items():
            if number not in beam_items:
                raise NotCheckable(
                    f"fraction group {group_number} lists beam {number}, which the plan lacks."
                )
            references[number][group_number] = reference

    converted = _has_converter_data(dataset)
    return tuple(
        beam
        for number, item in beam_items.items()
        for beam in _at_each_meterset(_read_beam(number, item, converted), references[number])
    )


def _at_each_meterset(beam: Beam, references: dict[int, Dataset]) -> list[Beam]:
    alike: dict[tuple[str, ...], list[int]] = {}
    for group, reference in references.items():
        key = tuple(text(reference, keyword) for keyword in _OF_A_GROUP)
        alike.setdefault(key, []).append(group)
    return [
        _with_meterset(beam, references[groups[0]], tuple(groups)) for groups in alike.values()
    ] or [beam]


def _with_meterset(beam: Beam, reference: Dataset, groups: tuple[int, ...]) -> Beam:
    beam = replace(beam, reference=reference, fraction_groups=groups)
    try:
        meterset = decimal(reference, "BeamMeterset")
        if meterset is not None and meterset < 0:
            raise NotCheckable(f"Beam Meterset is negative ({meterset:g}).")
        limit_s = reference.get("BeamDeliveryDurationLimit")
        return replace(beam, meterset=meterset, duration_limit_s=float(limit_s or 0) or None)
    except NotCheckable as error:
        return replace(beam, problem=beam.problem or str(error))


def _read_beam(number: int, item: Dataset, plan_converted: bool) -> Beam:
    delivery = text(item, "TreatmentDeliveryType")
    beam = Beam(
        number=number,
        name=text(item, "BeamName"),
        machine_name=text(item, "TreatmentMachineName"),
        kind=Kind.SETUP if delivery in SETUP_TYPES else Kind.OTHER,
        continuation=delivery == "CONTINUATION",
        meterset_unit=text(item, "PrimaryDosimeterUnit"),
        item=item,
    )
    if beam.kind is Kind.SETUP:
        return beam
    try:
        beam = replace(beam, kind=_kind(item))
        points = _control_points(item)
        _require_still(points)
        beam = replace(
            beam,
            gantry_deg=_fixed_angle(points, "GantryAngle"),
            couch_deg=_fixed_angle(points, "PatientSupportAngle"),
            isocentre_mm=decimals(points[0], "IsocenterPosition"),
            source_axis_distances_mm=tuple(floats(item, "VirtualSourceAxisDistances").tolist())
            or None,
            range_shifters=tuple(
                text(shifter, "RangeShifterID") for shifter in items(item, "RangeShifterSequence")
            ),
            block_outline_mm=block_outline(item),
        )
        if beam.kind is Kind.SCATTERED:
            return beam
        layers, spots = read_layers(item, points)
        # Where RayStation nests these elements is not published, so look wherever they could be.
        places = [
            place
            for place in (item, *points, *items(item, "IonBlockSequence"))
            if private.COLLIMATION_MODE.group in (tag >> 16 for tag in list(place.keys()))
        ]
        modes = {text(place, private.COLLIMATION_MODE) for place in places} - {""}
        return replace(
            beam,
            layers=layers,
            spots=spots,
            block_without_outline=lacks_block_outline(item),
            collimation_mode=" and ".join(sorted(modes)) or None,
            converter_data=plan_converted or any(map(_has_converter_data, places)),
        )
    except NotCheckable as error:
        return replace(beam, problem=str(error))


def _kind(item: Dataset) -> Kind:
    if (radiation := text(item, "RadiationType")) != "PROTON":
        raise NotCheckable(f"Radiation Type is {radiation or 'missing'}; only protons are checked.")
    mode = text(item, "ScanMode")
    if mode == "NONE":
        return Kind.SCATTERED
    motion = text(item, "ModulatedScanModeType")
    if (mode, motion) == ("MODULATED", "") or (
        mode in ("MODULATED", "MODULATED_SPEC") and motion == "STATIONARY"
    ):
        return Kind.SCANNED
    raise NotCheckable(
        f"Scan Mode is {f'{mode} {motion}'.strip() or 'missing'}; "
        "only spot scanning and scattering are checked."
    )


def _control_points(item: Dataset) -> list[Dataset]:
    points = items(item, "IonControlPointSequence")
    stated = integer(item, "NumberOfControlPoints")
    if not points or stated not in (None, len(points)):
        raise NotCheckable(f"The beam has {len(points)} control points but states {stated}.")
    return points


def _fixed_angle(points: list[Dataset], keyword: str) -> float | None:
    angles = [angle for point in points if (angle := decimal(point, keyword)) is not None]
    if any(abs((angle - angles[0] + 180) % 360 - 180) > ANGLE_TOLERANCE_DEG for angle in angles):
        raise NotCheckable(f"{keyword} changes during the beam; arcs are not checked.")
    return angles[0] if angles else None


def _require_still(points: list[Dataset]) -> None:
    for tag in sorted({tag for point in points[1:] for tag in _STILL.keys() & point.keys()}):
        keyword = _STILL[tag]
        stated = [
            floats(point, keyword).tolist()
            if dictionary_VR(tag) == "FL"
            else decimals(point, keyword)
            for point in points
        ]
        for values in zip(*filter(None, stated), strict=False):
            if max(values) - min(values) > STILL_TOLERANCE:
                raise NotCheckable(f"{keyword} changes during the beam; such moves are not timed.")


def _has_converter_data(item: Dataset) -> bool:
    return present(item, private.CONVERTER_OUTPUT) or present(item, private.CONVERTER_VERSION)
