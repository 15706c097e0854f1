"""Phase doses from the planning system, summed where the moving target sees them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.uid import RTIonPlanStorage, generate_uid
from pydicom.valuerep import DSfloat

from ioncheck.arrays import Floats
from ioncheck.dose.breathing import MAX_AMPLITUDE_MM
from ioncheck.dose.derived import NOT_FOR_TREATMENT, as_new_instance, reference
from ioncheck.dose.results import SummedPhase, SumResult
from ioncheck.dose.split import MAX_PHASES, SHIFT_COLUMNS
from ioncheck.errors import IoncheckError
from ioncheck.files import write_whole
from ioncheck.machine.registry import PathArgument, as_paths
from ioncheck.plan.dataset import reading
from ioncheck.plan.doses import Dose, DoseLabel, read_dose, read_dose_label
from ioncheck.plan.headers import Holds, read_header, walk
from ioncheck.status import SIMULATED, Status, review, verdict
from ioncheck.tables import read_table

if TYPE_CHECKING:
    import pandas as pd

NOTED_LOSS_PERCENT = 1.0
ROUNDING_PERCENT = 0.1
_TEXT_COLUMNS = ("plan_uid", "dose_file", "source_plan_uid", "note")
_KEPT = (
    *("SpecificCharacterSet", "SOPClassUID", "Modality", "FrameOfReferenceUID", "StudyInstanceUID"),
    *("DoseUnits", "DoseType"),
)
_KEPT_OR_EMPTY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime"),
    *("StudyID", "AccessionNumber", "ReferringPhysicianName", "PositionReferenceIndicator"),
    *("SeriesNumber", "OperatorsName", "SliceThickness"),
)


def sum_phases(
    table: PathArgument, doses: PathArgument | Sequence[PathArgument] = (), *, out: PathArgument
) -> SumResult:
    """As `ioncheck sum-phases`: the sum, on the first phase's grid, is written as an RT Dose.

    A row of the table names its `dose_file`, or the `plan_uid` that one of `doses` refers to.
    """
    table, out = Path(table), Path(out)
    if out.exists():
        raise IoncheckError(f"{out}: it already exists. Choose another --out.")
    rows = read_table(table, SHIFT_COLUMNS, (*_TEXT_COLUMNS, "share_percent"), text=_TEXT_COLUMNS)
    if (
        "share_percent" in rows
        and abs((share := rows.share_percent.sum()) - 100) > ROUNDING_PERCENT
    ):
        raise IoncheckError(f"{table}: its phases hold {share:.1f}% of the plan, not all of it.")
    labels, shifts_mm = (
        _doses(table, rows, as_paths(doses)),
        rows[list(SHIFT_COLUMNS)].to_numpy(float),
    )
    for label in labels:
        _require_summable(label, labels[0])
    first = read_dose(labels[0].path)
    total_gy, phases = np.zeros(first.dose_gy.shape), []
    for label, shift_mm in zip(labels, shifts_mm, strict=True):
        shifted_gy, lost = _shifted(read_dose(label.path), shift_mm, first)
        total_gy += shifted_gy
        phases.append(
            SummedPhase(
                file=str(label.path),
                uid=label.uid,
                shift_mm=shift_mm.tolist(),
                lost_percent=round(100 * lost, 2),
            )
        )
    findings = [
        review(f"The split into phases was marked: {note[:200]}.")
        for note in rows.get("note", ())
        if note and (not note.startswith(f"{Status.OK};") or SIMULATED in note)
    ]
    if (lost_percent := max(phase.lost_percent for phase in phases)) > NOTED_LOSS_PERCENT:
        findings.append(review(f"Up to {lost_percent:.1f}% of a phase's dose lies off the grid."))
    status, reasons = verdict(findings)
    with reading(first.path):
        dataset = _dose_dataset(first, total_gy, labels)
        content = as_new_instance(dataset, generate_uid(), "sum of breathing phases")
    return SumResult(
        status=status,
        reasons=reasons,
        file=str(write_whole(out, content)),
        uid=str(dataset.SOPInstanceUID),
        max_dose_gy=float(f"{total_gy.max():.5g}"),
        phases=phases,
    )


def _doses(path: Path, table: pd.DataFrame, doses: list[Path]) -> list[DoseLabel]:
    """One for each row."""
    if len(table) > MAX_PHASES:
        raise IoncheckError(f"{path}: more than the limit of {MAX_PHASES} phases.")
    headers = (read_header(file) for file in walk(doses))
    offered = [read_dose_label(h.path) for h in headers if h and h.holds is Holds.DOSE]
    labels: dict[str, DoseLabel] = {}
    for line, row in table.iterrows():
        if max(abs(row[name]) for name in SHIFT_COLUMNS) > MAX_AMPLITUDE_MM:
            raise IoncheckError(f"{path}, line {line}: a shift is over {MAX_AMPLITUDE_MM:g} mm.")
        found = (
            [read_dose_label(path.parent / row["dose_file"])]
            if row.get("dose_file")
            else [
                label
                for label in offered
                if label.plan_uid == (row.get("plan_uid") or None) and not label.beam_numbers
            ]
        )
        if len(found) != 1:
            raise IoncheckError(
                f"{path}, line {line}: {len(found)} of the plan doses given refer to this phase's "
                "plan. Name the right one under dose_file."
            )
        if found[0].uid in labels:
            raise IoncheckError(f"{path}, line {line}: an earlier row has the same dose.")
        known = (*table.get("plan_uid", ()), row.get("source_plan_uid"))
        if (uid := found[0].plan_uid) and uid != row.get("plan_uid") and uid in known:
            raise IoncheckError(
                f"{path}, line {line}: this is the dose of another phase, or of the whole plan."
            )
        labels[found[0].uid] = found[0]
    return list(labels.values())


def _require_summable(label: DoseLabel, first: DoseLabel) -> None:
    if (
        label.units != "GY"
        or label.summation_type not in ("PLAN", "FRACTION")
        or not label.plan_uid
    ):
        raise IoncheckError(f"{label.path}: not the dose, in Gy, of one whole plan.")
    if label.dose_type != first.dose_type:
        raise IoncheckError(f"{label.path}: {label.dose_type} dose beside {first.dose_type} dose.")
    if label.frame_of_reference_uid != first.frame_of_reference_uid:
        raise IoncheckError(f"{label.path}: in another frame of reference than {first.path}.")


def _shifted(dose: Dose, shift_mm: Floats, onto: Dose) -> tuple[Floats, float]:
    """The dose at each of the other grid's points plus the shift, and the share that none reads."""
    values, read = dose.dose_gy.astype(float), []
    for axis, (own_mm, wanted_mm) in enumerate(
        zip((dose.z_mm, dose.y_mm, dose.x_mm), (onto.z_mm, onto.y_mm, onto.x_mm), strict=True)
    ):
        at_mm = wanted_mm + shift_mm[2 - axis]
        place = np.interp(at_mm, own_mm, np.arange(own_mm.size))
        low = np.minimum(place.astype(np.intp), own_mm.size - 2)
        inside = (at_mm > own_mm[0] - 1e-3) & (at_mm < own_mm[-1] + 1e-3)
        lines = np.moveaxis(values, axis, -1)
        between = lines[..., low] * (1 - place + low) + lines[..., low + 1] * (place - low)
        values = np.moveaxis(between * inside, -1, axis)
        read.append(slice(low[0], low[-1] + 2) if inside.any() else slice(0))
    whole_gy = dose.dose_gy.sum(dtype=float)
    return values, 1 - float(
        dose.dose_gy[tuple(read)].sum(dtype=float) / whole_gy
    ) if whole_gy else 0.0


def _dose_dataset(grid: Dose, dose_gy: Floats, labels: list[DoseLabel]) -> Dataset:
    source, dataset = dcmread(grid.path, stop_before_pixels=True, force=True), Dataset()
    values = {key: source.get(key) for key in _KEPT if key in source}
    values |= {key: source.get(key) for key in _KEPT_OR_EMPTY}
    plans = dict.fromkeys(label.plan_uid for label in labels)
    scaling = DSfloat(f"{dose_gy.max() / 4e9 or 1:.6e}")
    spacing_mm = [axis_mm[1] - axis_mm[0] for axis_mm in (grid.y_mm, grid.x_mm)]
    values |= {
        "InstanceNumber": 1,
        "DoseComment": f"{NOT_FOR_TREATMENT}: phases summed under rigid shifts",
        "DoseSummationType": "MULTI_PLAN" if len(plans) > 1 else "PLAN",
        "ReferencedRTPlanSequence": [reference(RTIonPlanStorage, uid) for uid in plans],
        "ImagePositionPatient": _decimals([grid.x_mm[0], grid.y_mm[0], grid.z_mm[0]]),
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": _decimals(spacing_mm),
        "GridFrameOffsetVector": _decimals((grid.z_mm - grid.z_mm[0]).tolist()),
        "FrameIncrementPointer": 0x3004000C,
        **dict(zip(("NumberOfFrames", "Rows", "Columns"), dose_gy.shape, strict=True)),
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 32,
        "BitsStored": 32,
        "HighBit": 31,
        "PixelRepresentation": 0,
        "DoseGridScaling": scaling,
        "PixelData": np.rint(np.maximum(dose_gy, 0) / scaling).astype("<u4").tobytes(),
    }
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def _decimals(values_mm: Sequence[float]) -> list[DSfloat]:
    return [DSfloat(f"{value_mm:.6f}") for value_mm in values_mm]
