"""What a plan states about a scattered beam. What it means is for machine.toml to say."""

import numpy as np
from msgspec import Struct
from pydicom import Dataset

from ioncheck.arrays import Floats
from ioncheck.errors import NotCheckable
from ioncheck.plan import private
from ioncheck.plan.apertures import polygon
from ioncheck.plan.elements import decimal, decimals, floats, integer, items, single_float, text
from ioncheck.plan.model import Beam, Kind, Plan

DISTAL_FRACTION = 0.9
PROXIMAL_FRACTION = 0.95
MAX_BLOCKS = 20
_DEVICES = {
    "range_modulator_id": ("RangeModulatorSequence", "RangeModulatorID"),
    "lateral_spreading_device_id": ("LateralSpreadingDeviceSequence", "LateralSpreadingDeviceID"),
}
_PRIVATE_DEPTHS = {
    "impac": (private.IMPAC_RANGE_MM, private.IMPAC_MODULATION_MM),
    "live": (private.LIVE_RANGE_MM, private.LIVE_MODULATION_MM),
}


class Aperture(Struct, frozen=True, eq=False):
    """Polygons on the isocentre plane, in the axes of the beam limiting device."""

    openings_mm: tuple[Floats, ...]  # none: the applicator is open
    shields_mm: tuple[Floats, ...]


class BeamDose(Struct, frozen=True, kw_only=True):
    dose_gy: float  # in one fraction
    dose_type: str
    nominal: bool
    point_mm: tuple[float, ...] | None
    depths_mm: list[float]  # of that point, each time that the plan states it


def item_of(beam: Beam) -> Dataset:
    return beam.item or Dataset()


def first_point(beam: Beam) -> Dataset:
    return items(item_of(beam), "IonControlPointSequence")[0]


def option_ids(beam: Beam, source: str) -> set[str]:
    if source == "live":
        return {text(item_of(beam), private.LIVE_OPTION)} - {""}
    sequence, keyword = _DEVICES[source]
    return {text(device, keyword) for device in items(item_of(beam), sequence)} - {""}


def snout_id(beam: Beam) -> str:
    snouts = items(item_of(beam), "SnoutSequence")
    return text(snouts[0], "SnoutID") if len(snouts) == 1 else ""


def range_and_modulation_mm(beam: Beam, source: str) -> tuple[float, float]:
    if source == "depth_dose_parameters":
        range_mm, modulation_mm = _depth_dose_parameters_mm(item_of(beam))
    else:
        range_mm, modulation_mm = (single_float(item_of(beam), e) for e in _PRIVATE_DEPTHS[source])
    if range_mm is None or modulation_mm is None:
        raise NotCheckable(f"The beam has no range or no modulation in its {source} elements.")
    return range_mm, modulation_mm


def aperture(beam: Beam) -> Aperture:
    """Raises `NotCheckable` if something shapes the field and its outline is not to be had."""
    blocks = items(item_of(beam), "IonBlockSequence")
    if len(blocks) > MAX_BLOCKS:
        raise NotCheckable(f"{len(blocks)} blocks are over the limit of {MAX_BLOCKS}.")
    outlined = [
        block
        for block in blocks
        if decimals(block, "BlockData") and text(block, "BlockType") in ("APERTURE", "SHIELDING")
    ]
    if not len(outlined) == len(blocks) == integer(item_of(beam), "NumberOfBlocks"):
        raise NotCheckable("The plan lacks a block's outline, so the field's width is unknown.")
    if items(first_point(beam), "BeamLimitingDevicePositionSequence"):
        raise NotCheckable("Jaws or leaves shape this field, so its width is unknown.")
    shields_mm = tuple(
        polygon(np.array(decimals(block, "BlockData")))
        for block in blocks
        if text(block, "BlockType") == "SHIELDING"
    )
    return Aperture(beam.block_outline_mm, shields_mm)


def device_axes(beam: Beam) -> Floats:
    """Rows are the x and y of the beam limiting device, in the gantry's x and y."""
    angle_deg = decimal(first_point(beam), "BeamLimitingDeviceAngle")
    if angle_deg is None:
        raise NotCheckable("The beam states no Beam Limiting Device Angle.")
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    return np.array([[cos, sin], [-sin, cos]])


def has_compensator_or_bolus(beam: Beam) -> bool | None:
    """None if the plan does not say."""
    item = item_of(beam)
    counts = [integer(item, keyword) for keyword in ("NumberOfCompensators", "NumberOfBoli")]
    listed = items(item, "IonRangeCompensatorSequence") + items(item, "ReferencedBolusSequence")
    return True if listed or any(counts) else None if counts[0] is None else False


def stated_ssds_mm(beam: Beam) -> list[float]:
    point = first_point(beam)
    stated = [
        decimal(point, "SourceToSurfaceDistance"),
        single_float(point, "SourceToExternalContourDistance"),
    ]
    for item in _about_dose_point(beam):
        stated.append(single_float(item, "BeamDosePointSSD"))
        stated.append(decimal(item, "BeamDosePointSourceToExternalContourDistance"))
    return [ssd_mm for ssd_mm in stated if ssd_mm is not None]


def _about_dose_point(beam: Beam) -> list[Dataset]:
    reference = beam.reference or Dataset()
    return [reference, *items(reference, "BeamDoseVerificationControlPointSequence")]


def absorbers(beam: Beam) -> list[str]:
    """The range shifters and wedges that are not said to be out of the beam."""
    found = []
    for kind, listed, settings, position in (
        ("RangeShifter", "RangeShifterSequence", "RangeShifterSettingsSequence", "Setting"),
        ("Wedge", "IonWedgeSequence", "IonWedgePositionSequence", "Position"),
    ):
        positions = {
            integer(item, f"Referenced{kind}Number"): text(item, kind + position)
            for item in items(first_point(beam), settings)
        }
        for device in items(item_of(beam), listed):
            if (stated := positions.get(integer(device, f"{kind}Number"), "")) != "OUT":
                found.append(f"{kind} {text(device, f'{kind}ID')} {stated}")
    return sorted(found)


def surface_entry_mm(beam: Beam) -> tuple[float, ...] | None:
    point = first_point(beam)
    return _point_mm(point, "SurfaceEntryPoint") or _point_mm(point, "ExternalContourEntryPoint")


def beam_dose(plan: Plan, beam: Beam) -> BeamDose | None:
    reference = beam.reference or Dataset()
    if (dose_gy := decimal(reference, "BeamDose")) is None:
        return None
    # The standard states the meaning for a whole fraction group; a live plan does so by beam.
    groups = [
        group
        for group in items(plan.dataset, "FractionGroupSequence")
        if integer(group, "FractionGroupNumber") in beam.fraction_groups
    ]
    target_uid = text(reference, "ReferencedDoseReferenceUID")
    points_mm = [_point_mm(reference, "BeamDoseSpecificationPoint")] + [
        _point_mm(target, "DoseReferencePointCoordinates")
        for target in items(plan.dataset, "DoseReferenceSequence")
        if target_uid and text(target, "DoseReferenceUID") == target_uid
    ]
    depths_mm = [
        single_float(item, keyword)
        for item in _about_dose_point(beam)
        for keyword in ("BeamDosePointDepth", "BeamDosePointEquivalentDepth")
    ]
    return BeamDose(
        dose_gy=dose_gy,
        dose_type=text(reference, "BeamDoseType"),
        nominal=any(text(i, "BeamDoseMeaning") == "FRACTION_LEVEL" for i in (reference, *groups)),
        point_mm=next(filter(None, points_mm), None),
        depths_mm=[depth_mm for depth_mm in depths_mm if depth_mm is not None],
    )


def fractions_of(plan: Plan, beam: Beam, group: int | None = None) -> int | None:
    """The fractions planned in that group, or in the beam's only one."""
    counts = [
        planned.fractions
        for planned in plan.fraction_groups
        if planned.number in beam.fraction_groups and group in (None, planned.number)
    ]
    return counts[0] if len(counts) == 1 and (counts[0] or 0) > 0 else None


def prescription_share_gy(plan: Plan, beam: Beam) -> float | None:
    """The beam's share of one fraction's prescription, physical or not."""
    if stated := beam_dose(plan, beam):
        return stated.dose_gy
    targets_gy = {
        decimal(reference, "TargetPrescriptionDose")
        for reference in items(plan.dataset, "DoseReferenceSequence")
    } - {None}
    fractions = fractions_of(plan, beam)
    if len(targets_gy) != 1 or fractions is None or treatment_beams(plan) != 1:
        return None
    return (targets_gy.pop() or 0) / fractions


def treatment_beams(plan: Plan) -> int:
    return sum(beam.kind is not Kind.SETUP for beam in plan.beams)


def frame_of_reference(plan: Plan) -> str:
    return text(plan.dataset, "FrameOfReferenceUID")


def final_weight(beam: Beam) -> float | None:
    return decimal(item_of(beam), "FinalCumulativeMetersetWeight")


def _point_mm(item: Dataset, keyword: str) -> tuple[float, ...] | None:
    point_mm = decimals(item, keyword)
    if point_mm is not None and len(point_mm) != 3:
        raise NotCheckable(f"{keyword} has {len(point_mm)} coordinates.")
    return point_mm


def _depth_dose_parameters_mm(item: Dataset) -> tuple[float | None, float | None]:
    stated = items(item, "DepthDoseParametersSequence")
    if len(stated) != 1:
        return None, None
    depths_mm = floats(stated[0], "NominalRangeModulatedRegionDepths")
    fractions = [
        *floats(stated[0], "DistalDepthFraction"),
        *floats(stated[0], "NominalRangeModulationFractions"),
    ]
    if depths_mm.size != 2:
        return None, None
    if [round(f, 3) for f in fractions] != [DISTAL_FRACTION, PROXIMAL_FRACTION, DISTAL_FRACTION]:
        raise NotCheckable(
            "The beam's depth dose parameters are not those of the model: range at the distal "
            "90%, and modulation from the proximal 95% to it."
        )
    return single_float(stated[0], "DistalDepth"), float(depths_mm[1] - depths_mm[0])
