"""Made-up double-scattering plans, and their dose in a water phantom."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from pydicom import Dataset
from pydicom.uid import RTDoseStorage, RTIonPlanStorage
from scipy.special import ndtr, ndtri

from ioncheck.arrays import Floats
from ioncheck.output.options import S250_OPTIONS
from ioncheck.plan import private
from ioncheck_model.simulate.plans import (
    beam_item,
    ds,
    first_point_values,
    item,
    plan_dataset,
    uid_of,
)

SOURCE_MM = 2000.0
SSD_MM = 1900.0
SNOUTS = {25: "LARGE", 14: "SMALL"}
DISTAL_SIGMA_MM = 3.0
PENUMBRA_SIGMA_MM = 3.0


class ScatteredField(Struct, frozen=True):
    option: int
    range_cm: float
    modulation_cm: float
    dose_gy: float  # at mid-SOBP in the phantom, in one fraction
    mu: float | None = None
    radius_mm: float = 40.0  # of the round aperture, on the isocentre plane
    centre_mm: tuple[float, float] = (0.0, 0.0)

    def outline_mm(self) -> Floats:
        angle = np.linspace(0, 2 * np.pi, 48, endpoint=False)
        circle: Floats = np.column_stack([np.cos(angle), np.sin(angle)])
        return (self.radius_mm * circle + np.array(self.centre_mm, dtype=np.float64)).round(2)


def scattered_beam(number: int, machine: str, field: ScatteredField, gantry_deg: float) -> Dataset:
    """The option is in the range modulator's ID, and range and modulation in IMPAC's elements."""
    points = [
        item(ControlPointIndex=index, NominalBeamEnergy=250, CumulativeMetersetWeight=index)
        for index in (0, 1)
    ]
    points[0].update(item(**first_point_values(gantry_deg)))
    points[0].RangeModulatorSettingsSequence = [item(ReferencedRangeModulatorNumber=1)]
    outline_mm = field.outline_mm()
    block = item(
        BlockNumber=1,
        BlockType="APERTURE",
        BlockDivergence="PRESENT",
        BlockMountingPosition="PATIENT_SIDE",
        IsocenterToBlockTrayDistance=200.0,
        MaterialID="BRASS",
        BlockThickness=65,
        BlockNumberOfPoints=len(outline_mm),
        BlockData=[ds(mm) for mm in outline_mm.ravel()],
    )
    modulator = item(
        RangeModulatorNumber=1, RangeModulatorID=f"OPT{field.option:02}", RangeModulatorType="FIXED"
    )
    beam = beam_item(
        number,
        machine,
        points,
        ScanMode="NONE",
        VirtualSourceAxisDistances=[SOURCE_MM, SOURCE_MM],
        ReferencedPatientSetupNumber=1,
        SnoutSequence=[item(SnoutID=SNOUTS[int(S250_OPTIONS[field.option - 1].applicator_cm)])],
        NumberOfRangeModulators=1,
        RangeModulatorSequence=[modulator],
        NumberOfBlocks=1,
        IonBlockSequence=[block],
    )
    for element, cm in (
        (private.IMPAC_RANGE_MM, field.range_cm),
        (private.IMPAC_MODULATION_MM, field.modulation_cm),
    ):
        impac = beam.private_block(element.group, element.creator, create=True)
        impac.add_new(element.offset, "FL", 10 * cm)
    return beam


def clinical_plan(name: str, machine: str, fields: Sequence[ScatteredField]) -> Dataset:
    """Its Beam Doses are nominal shares of the prescription."""
    beams = [scattered_beam(n, machine, f, 90.0 * (n % 3)) for n, f in enumerate(fields, 1)]
    return _plan(name, beams, fields, "FRACTION_LEVEL", fractions=25, PlanIntent="CURATIVE")


def verification_plan(
    name: str, machine: str, fields: Sequence[ScatteredField], clinical: Dataset | None = None
) -> Dataset:
    """Every beam points down into water, at SSD 190 cm. Beam Dose is that at mid-SOBP."""
    beams = [scattered_beam(number, machine, field, 0) for number, field in enumerate(fields, 1)]
    plan = _plan(name, beams, fields, "BEAM_LEVEL", fractions=1, PlanIntent="VERIFICATION")
    for beam in beams:
        beam.IonControlPointSequence[0].SurfaceEntryPoint = [0, SSD_MM - SOURCE_MM, 0]
    if clinical is not None:
        plan.ReferencedRTPlanSequence = [_reference(clinical, RTPlanRelationship="VERIFIED_PLAN")]
    return plan


def phantom_dose(
    plan: Dataset, number: int, field: ScatteredField, spacing_mm: float = 3.0
) -> Dataset:
    """The physical RT Dose of one beam of a verification plan."""
    reach_mm = 1.2 * np.abs(field.outline_mm()).max() + 10
    x_mm = z_mm = np.arange(-reach_mm, reach_mm, spacing_mm).round(2)
    depth_mm = np.arange(0, 10 * field.range_cm + 25, spacing_mm)
    # A flat SOBP, with 90% at the range and 95% one modulation before it.
    distal = ndtr((10 * field.range_cm - depth_mm) / DISTAL_SIGMA_MM + ndtri(0.9))
    before_mm = 10 * (field.range_cm - field.modulation_cm) - depth_mm
    along = distal * (1 - 0.3 * ndtr(before_mm / 4 + ndtri(0.05 / 0.3)))
    plane_mm = np.stack(np.meshgrid(x_mm, z_mm), axis=-1).reshape(-1, 2)
    slices = [
        share * ndtr(_inside_mm(field, plane_mm * SOURCE_MM / (SSD_MM + depth)) / PENUMBRA_SIGMA_MM)
        for share, depth in zip(along, depth_mm, strict=True)
    ]
    grid = np.reshape(slices, (depth_mm.size, z_mm.size, x_mm.size)).swapaxes(0, 1)
    beams = item(ReferencedFractionGroupNumber=1)
    beams.ReferencedBeamSequence = [item(ReferencedBeamNumber=number)]
    copied = (
        *("SpecificCharacterSet", "PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
        *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "AccessionNumber"),
        *("ReferringPhysicianName", "OperatorsName", "Manufacturer", "SeriesNumber"),
        *("FrameOfReferenceUID", "PositionReferenceIndicator"),
    )
    return item(
        **{keyword: plan.get(keyword) for keyword in copied},
        SOPClassUID=RTDoseStorage,
        SOPInstanceUID=uid_of(plan.SOPInstanceUID, "dose", number),
        SeriesInstanceUID=uid_of(plan.SOPInstanceUID, "doses"),
        Modality="RTDOSE",
        InstanceNumber=number,
        DoseUnits="GY",
        DoseType="PHYSICAL",
        DoseSummationType="BEAM",
        ReferencedRTPlanSequence=[_reference(plan, ReferencedFractionGroupSequence=[beams])],
        ImagePositionPatient=[ds(x_mm[0]), SSD_MM - SOURCE_MM, ds(z_mm[0])],
        ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
        PixelSpacing=[spacing_mm, spacing_mm],
        SliceThickness=spacing_mm,
        GridFrameOffsetVector=[ds(mm) for mm in (z_mm - z_mm[0]).round(2)],
        FrameIncrementPointer="GridFrameOffsetVector",
        NumberOfFrames=z_mm.size,
        Rows=depth_mm.size,
        Columns=x_mm.size,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=0,
        DoseGridScaling=ds(field.dose_gy / 60_000),
        PixelData=(60_000 * grid).round().astype("<u2").tobytes(),
    )


def _inside_mm(field: ScatteredField, points_mm: Floats) -> Floats:
    inside_mm: Floats = field.radius_mm - np.hypot(*(points_mm - field.centre_mm).T)
    return inside_mm


def _plan(
    name: str, beams: list[Dataset], fields: Sequence[ScatteredField], meaning: str, **values: Any
) -> Dataset:
    plan = plan_dataset(
        name,
        beams,
        metersets=[field.mu for field in fields],
        **values,
    )
    group = plan.FractionGroupSequence[0]
    group.BeamDoseMeaning = meaning
    for reference, field in zip(group.ReferencedBeamSequence, fields, strict=True):
        reference.update(item(BeamDose=ds(field.dose_gy), BeamDoseType="PHYSICAL"))
    return plan


def _reference(plan: Dataset, **values: Any) -> Dataset:
    return item(
        ReferencedSOPClassUID=RTIonPlanStorage,
        ReferencedSOPInstanceUID=plan.SOPInstanceUID,
        **values,
    )
