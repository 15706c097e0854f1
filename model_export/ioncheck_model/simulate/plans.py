"""Made-up RT Ion Plans, valid DICOM and repeatable from a seed."""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, RTIonPlanStorage, generate_uid
from pydicom.valuerep import DSfloat

from ioncheck.arrays import Floats
from ioncheck.timing.plates import ALPHA_MM, EXPONENT


class SpotLayer(NamedTuple):
    energy_mev: float
    position_mm: Floats  # (spots, 2)
    mu: Floats


def item(**values: Any) -> Dataset:
    """A dataset from keywords."""
    dataset = Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def uid_of(*names: object) -> str:
    return generate_uid(entropy_srcs=["ioncheck simulation", *map(str, names)])


def ds(value: float) -> DSfloat:
    """A decimal string within DICOM's 16 characters."""
    return DSfloat(float(value), auto_format=True)


def dicom_bytes(dataset: Dataset) -> bytes:
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def target_layers(
    rng: np.random.Generator,
    radii_mm: Sequence[float],
    depth_mm: float,
    spacing_mm: float,
    mean_mu: float,
    layer_step_mm: float = 4.2,
) -> list[SpotLayer]:
    """Spots over a lumpy, tilted ellipsoid with radii along x, y and the beam, deepest first."""
    radius_x, radius_y, radius_z = radii_mm
    reach = int(1.6 * max(radius_x, radius_y) / spacing_mm) + 1
    grid = np.arange(-reach, reach + 1) * spacing_mm
    y_mm, x_mm = (axis.ravel() for axis in np.meshgrid(grid, grid, indexing="ij"))
    centre_mm, tilt = rng.uniform(-15, 15, 2), rng.normal(0, 0.2, 2)
    lobes, phase = rng.integers(2, 5), rng.uniform(0, 2 * np.pi)
    layers = []
    for z_mm in np.arange(radius_z - layer_step_mm / 2, -radius_z, -layer_step_mm):
        u, v = (x_mm - tilt[0] * z_mm) / radius_x, (y_mm - tilt[1] * z_mm) / radius_y
        edge = 1 + 0.15 * np.cos(lobes * np.arctan2(v, u) + phase + z_mm / 20)
        inside = u**2 + v**2 <= edge**2 * (1 - (z_mm / radius_z) ** 2)
        if inside.any():
            # Deep layers carry most of the dose.
            weight = (0.5 + 1.5 * ((z_mm / radius_z + 1) / 2) ** 3) * mean_mu
            layers.append(
                SpotLayer(
                    round(float(((depth_mm + z_mm) / ALPHA_MM) ** (1 / EXPONENT)), 2),
                    (np.column_stack([x_mm, y_mm])[inside] + centre_mm).round(2),
                    weight * rng.lognormal(-0.08, 0.4, int(inside.sum())),
                )
            )
    return layers


def beam_item(number: int, machine: str, points: list[Dataset], **values: Any) -> Dataset:
    """A proton beam with what DICOM requires; `values` add to it or replace it."""
    return item(
        **{
            "BeamNumber": number,
            "BeamName": f"Field {number}",
            "BeamType": "STATIC",
            "RadiationType": "PROTON",
            "TreatmentMachineName": machine,
            "PrimaryDosimeterUnit": "MU",
            "TreatmentDeliveryType": "TREATMENT",
            "VirtualSourceAxisDistances": [1820.0, 1820.0],
            "PatientSupportType": "TABLE",
            "NumberOfWedges": 0,
            "NumberOfCompensators": 0,
            "NumberOfBoli": 0,
            "NumberOfBlocks": 0,
            "NumberOfRangeShifters": 0,
            "NumberOfLateralSpreadingDevices": 0,
            "NumberOfRangeModulators": 0,
            "FinalCumulativeMetersetWeight": points[-1].CumulativeMetersetWeight,
            "NumberOfControlPoints": len(points),
            "IonControlPointSequence": points,
        }
        | values
    )


def first_point_values(gantry_deg: float, couch_deg: float = 0.0) -> dict[str, Any]:
    """What only a beam's first control point must state."""
    values: dict[str, Any] = {
        "GantryAngle": gantry_deg,
        "PatientSupportAngle": couch_deg,
        "BeamLimitingDeviceAngle": 0.0,
        "TableTopPitchAngle": 0.0,
        "TableTopRollAngle": 0.0,
        "GantryPitchAngle": 0.0,
        "IsocenterPosition": [0.0, 0.0, 0.0],
        "SnoutPosition": 200.0,
    }
    parts = ("Gantry", "GantryPitch", "BeamLimitingDevice", "PatientSupport")
    values |= {f"{p}RotationDirection": "NONE" for p in (*parts, "TableTopPitch", "TableTopRoll")}
    return values | {f"TableTop{a}Position": None for a in ("Vertical", "Longitudinal", "Lateral")}


def scanned_beam(
    number: int,
    machine: str,
    layers: Sequence[SpotLayer],
    *,
    gantry_deg: float = 0.0,
    couch_deg: float = 0.0,
    paintings: int = 1,
) -> Dataset:
    """Its weights are in MU, so its final cumulative weight is its meterset."""
    points: list[Dataset] = []
    cumulative = 0.0
    for layer in layers:
        for weights in (layer.mu.astype(np.float32), np.zeros(layer.mu.size, np.float32)):
            points.append(
                item(
                    ControlPointIndex=len(points),
                    NominalBeamEnergy=ds(layer.energy_mev),
                    CumulativeMetersetWeight=ds(round(cumulative, 6)),
                    ScanSpotTuneID="1",
                    NumberOfPaintings=paintings,
                    NumberOfScanSpotPositions=weights.size,
                    ScanSpotPositionMap=layer.position_mm.ravel().tolist(),
                    ScanSpotMetersetWeights=weights.tolist(),
                )
            )
            cumulative += float(weights.sum(dtype=float))
    points[0].update(item(**first_point_values(gantry_deg, couch_deg)))
    return beam_item(
        number, machine, points, ScanMode="MODULATED", ModulatedScanModeType="STATIONARY"
    )


def plan_dataset(
    name: str,
    beams: Sequence[Dataset],
    *,
    patient: str = "PHANTOM",
    metersets: Sequence[float | None] | None = None,
    fractions: int = 30,
    **values: Any,
) -> Dataset:
    """A plan of one fraction group. Its UIDs follow from `name` and `patient`."""
    if metersets is None:
        metersets = [beam.FinalCumulativeMetersetWeight for beam in beams]
    group = item(
        FractionGroupNumber=1,
        NumberOfFractionsPlanned=fractions,
        NumberOfBeams=len(beams),
        NumberOfBrachyApplicationSetups=0,
        ReferencedBeamSequence=[
            item(ReferencedBeamNumber=beam.BeamNumber)
            if meterset is None
            else item(ReferencedBeamNumber=beam.BeamNumber, BeamMeterset=ds(meterset))
            for beam, meterset in zip(beams, metersets, strict=True)
        ],
    )
    empty = (
        *("PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "StudyID", "AccessionNumber"),
        *("ReferringPhysicianName", "OperatorsName", "RTPlanDate", "RTPlanTime"),
        "PositionReferenceIndicator",
    )
    return item(
        **dict.fromkeys(empty, "")
        | {
            "SpecificCharacterSet": "ISO_IR 192",
            "SOPClassUID": RTIonPlanStorage,
            "SOPInstanceUID": uid_of(patient, name),
            "StudyInstanceUID": uid_of(patient, "study"),
            "SeriesInstanceUID": uid_of(patient, name, "series"),
            "FrameOfReferenceUID": uid_of(patient, "frame"),
            "SeriesNumber": 1,
            "Modality": "RTPLAN",
            "Manufacturer": "ioncheck simulation",
            "PatientName": "Simulated^Phantom",
            "PatientID": patient,
            "RTPlanLabel": name[:16],
            "RTPlanGeometry": "TREATMENT_DEVICE",
            "ApprovalStatus": "UNAPPROVED",
            "PatientSetupSequence": [item(PatientSetupNumber=1, PatientPosition="HFS")],
            "FractionGroupSequence": [group],
            "IonBeamSequence": list(beams),
        }
        | values
    )


def random_plan(
    rng: np.random.Generator, patient: str, machine: str, *, size: float = 1.0, paintings: int = 1
) -> Dataset:
    """Two beams on one target. `size` scales the target."""
    radii_mm, spacing_mm = rng.uniform(18, 58, 3) * size, rng.uniform(5.5, 9)
    beams = []
    for number in (1, 2):
        radii_mm = radii_mm[::-1]
        radius_z = min(radii_mm[2], 100)
        depth_mm = rng.uniform(radius_z + 15, 320 - radius_z)
        layers = target_layers(
            rng, (*radii_mm[:2], radius_z), depth_mm, spacing_mm, rng.uniform(1.5, 5)
        )
        gantry_deg = float(rng.integers(0, 19) * 10)
        beams.append(
            scanned_beam(number, machine, layers, gantry_deg=gantry_deg, paintings=paintings)
        )
    return plan_dataset("Simulated", beams, patient=patient)
