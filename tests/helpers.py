"""What tests of several packages share."""

import contextlib
import datetime
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from pydicom.uid import RTIonBeamsTreatmentRecordStorage

from ioncheck.cli import main as ioncheck_main
from ioncheck_model.cli import main as model_main
from ioncheck_model.simulate.plans import (
    SpotLayer,
    dicom_bytes,
    item,
    plan_dataset,
    scanned_beam,
    uid_of,
)

ROOT = Path(__file__).resolve().parents[1]


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def _run(main, arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch.object(sys, "argv", ["command", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
            code = 0
        except SystemExit as stop:
            code = stop.code
    return Ran(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def ioncheck(*arguments):
    """Run the command in this process. Anything that would be a traceback fails the test."""
    return _run(ioncheck_main, arguments)


def ioncheck_model(*arguments):
    return _run(model_main, arguments)


def save(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(dicom_bytes(dataset))
    return path


def grid_layer(energy_mev, columns=3, rows=3, spacing_mm=10.0, mu=2.0):
    """A rectangle of equal spots from the origin, listed row by row."""
    position_mm = np.array([(x, y) for y in range(rows) for x in range(columns)]) * spacing_mm
    return SpotLayer(energy_mev, position_mm, np.full(len(position_mm), mu))


def small_plan(*layers, machine="demo-s250i", name="Test", **beam):
    layers = layers or (grid_layer(150), grid_layer(146))
    return plan_dataset(name, [scanned_beam(1, machine, layers, **beam)])


def installed(program):
    """Not from the PATH, where pynetdicom puts programs with the names of DCMTK's."""
    found = shutil.which(program, path="/usr/bin:/usr/sbin:/usr/local/bin")
    return found or pytest.skip(f"{program} is not installed; .ci/run lists the Debian packages")


def dicom_errors(path):
    """The errors that dicom3tools' validator finds."""
    ran = subprocess.run(
        [installed("dciodvfy"), path], capture_output=True, text=True, errors="replace"
    )
    return [line for line in ran.stderr.splitlines() if line.startswith("Error")]


def treatment_record(patient, fraction, layers, termination="NORMAL"):
    """Each layer is its energy, its start in ms and its spots: x, y, MU and offset in ms."""
    points = []
    for energy_mev, start_ms, spots in layers:
        began = datetime.datetime(2027, 1, 4, 9) + datetime.timedelta(milliseconds=start_ms)
        spots = np.array(spots, float)
        points.append(
            item(
                TreatmentControlPointDate=f"{began:%Y%m%d}",
                TreatmentControlPointTime=f"{began:%H%M%S.%f}",
                NominalBeamEnergy=energy_mev,
                ScanSpotPositionMap=spots[:, :2].ravel().tolist(),
                ScanSpotMetersetsDelivered=spots[:, 2].tolist(),
                ScanSpotTimeOffset=(spots[:, 3] * 1e3).tolist(),
            )
        )
    beam = item(
        ReferencedBeamNumber=1,
        CurrentFractionNumber=fraction,
        TreatmentTerminationStatus=termination,
        IonControlPointDeliverySequence=points,
    )
    return item(
        SOPClassUID=RTIonBeamsTreatmentRecordStorage,
        SOPInstanceUID=uid_of(patient, fraction),
        PatientID=patient,
        PrimaryDosimeterUnit="MU",
        TreatmentSessionIonBeamSequence=[beam],
    )
