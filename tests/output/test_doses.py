"""RT Dose grids and beam axes."""

import numpy as np
import pydicom
import pytest
from scipy.interpolate import RegularGridInterpolator

from helpers import save
from ioncheck import read_plan
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.plan.doses import read_dose
from ioncheck.plan.geometry import beam_frame, gantry_axes
from ioncheck_model.simulate.scattering_plans import ScatteredField, phantom_dose, verification_plan

FIELD = ScatteredField(12, 5.5, 4, 1.0, radius_mm=5)
SLOPES = np.array([1, 10, 100])


def linear_dose(orientation=(1, 0, 0, 0, 1, 0), offsets=(0, 2, 5), **changes):
    """A dose of 30,000 + x + 10 y + 100 z, stored as the standard lays a grid out."""
    dose = phantom_dose(verification_plan("QA", "S", [FIELD]), 1, FIELD)
    row, column = np.reshape(orientation, (2, 3))
    frame, down, across = np.meshgrid(offsets, np.arange(4) * 3, np.arange(5) * 2, indexing="ij")
    steps = np.stack([frame, down, across], axis=-1) @ np.array(
        [np.cross(row, column), column, row]
    )
    values = {
        "ImagePositionPatient": [1, 2, 3],
        "ImageOrientationPatient": list(orientation),
        "PixelSpacing": [3, 2],
        "GridFrameOffsetVector": list(offsets),
        "NumberOfFrames": 3,
        "Rows": 4,
        "Columns": 5,
        "DoseGridScaling": 1,
        "PixelData": (30_000 + (steps + np.array([1, 2, 3])) @ SLOPES).astype("<u2").tobytes(),
    }
    dose.update(values | changes)
    return dose


@pytest.mark.parametrize(
    "dose",
    [
        linear_dose(),
        linear_dose(offsets=(0, -2, -5)),
        linear_dose(GridFrameOffsetVector=[3, 5, 8]),
        linear_dose((-1, 0, 0, 0, -1, 0)),
        linear_dose((-1, 0, 0, 0, 1, 0)),
        linear_dose((0, 1, 0, -1, 0, 0)),
        linear_dose((0, 1, 0, 0, 0, -1)),
    ],
)
def test_any_straight_grid_comes_out_along_the_patients_axes(dose, tmp_path):
    read = read_dose(save(dose, tmp_path / "dose.dcm"))
    axes = read.x_mm, read.y_mm, read.z_mm
    assert all((np.diff(axis) > 0).all() for axis in axes)
    low, high = np.array([axis[[0, -1]] for axis in axes]).T
    points = np.vstack([low, high, np.random.default_rng(0).uniform(low, high, (20, 3))])
    assert read.at(points) == pytest.approx(30_000 + points @ SLOPES, abs=0.01)
    assert np.isnan(read.at(high + np.eye(3) * 0.1)).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ImageOrientationPatient": [0.8, 0.6, 0, -0.6, 0.8, 0]}, "oblique"),
        ({"ImageOrientationPatient": [1, 0, 0, 1, 0, 0]}, "oblique"),
        ({"GridFrameOffsetVector": [0, 2]}, "2 values in place of 3"),
        ({"GridFrameOffsetVector": [0, 2, 2]}, "unordered"),
        ({"GridFrameOffsetVector": [7, 9, 11]}, "starts neither"),
        ({"DoseGridScaling": 0}, "DoseGridScaling"),
        ({"Rows": 60_000, "Columns": 60_000}, "over the limit"),
        ({"PixelData": b"\0\0"}, "damaged"),
    ],
)
def test_a_grid_that_cannot_be_placed_is_refused(changes, message, tmp_path):
    with pytest.raises(IoncheckError, match=rf"dose\.dcm: .*{message}"):
        read_dose(save(linear_dose(**changes), tmp_path / "dose.dcm"))


def test_a_real_dose_reads_as_with_pydicom_and_scipy(data):
    path = data / "real" / "ramp" / "dose_beam_a.dcm"
    raw, dose = pydicom.dcmread(path), read_dose(path)
    axes = [-108.5 + 2 * np.arange(110), -105.5 + 2 * np.arange(107), -104.5 + 2 * np.arange(107)]
    expected = RegularGridInterpolator(axes, raw.pixel_array * float(raw.DoseGridScaling))
    points = np.random.default_rng(0).uniform(-100, 100, (200, 3))
    assert dose.at(points) == pytest.approx(expected(points[:, ::-1]), abs=1e-6)
    assert (dose.dose_type, dose.summation_type, dose.beam_numbers) == ("EFFECTIVE", "BEAM", (1,))
    assert dose.plan_uid == read_plan(path.with_name("plan.dcm")).uid


LEFT, POSTERIOR, HEAD = np.eye(3)


@pytest.mark.parametrize(
    ("gantry", "couch", "position", "source", "gantry_y"),
    [
        (0, 0, "HFS", -POSTERIOR, HEAD),
        (90, 0, "HFS", LEFT, HEAD),
        (90, 270, "HFS", HEAD, -LEFT),  # the usual vertex field
        (0, 0, "HFP", POSTERIOR, HEAD),
        (90, 0, "FFS", -LEFT, -HEAD),
        (90, 0, "FFP", LEFT, -HEAD),
        (0, 0, "HFDL", -LEFT, HEAD),
        (0, 0, "FFDR", LEFT, -HEAD),
    ],
)
def test_gantry_axes(gantry, couch, position, source, gantry_y):
    assert gantry_axes(gantry, couch, position) == pytest.approx(
        np.array([np.cross(gantry_y, source), gantry_y, source])
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda plan: delattr(plan, "PatientSetupSequence"), "Patient Position"),
        (lambda plan: setattr(plan.PatientSetupSequence[0], "PatientPosition", "SITTING"), "lying"),
        (
            lambda plan: (
                plan.IonBeamSequence[0]
                .IonControlPointSequence[0]
                .update({"TableTopRollAngle": 3.0})
            ),
            "Roll",
        ),
    ],
)
def test_a_beams_place_is_never_guessed(edit, message, tmp_path):
    dataset = verification_plan("QA", "S", [FIELD])
    edit(dataset)
    plan = read_plan(save(dataset, tmp_path / "plan.dcm"))
    with pytest.raises(NotCheckable, match=message):
        beam_frame(plan, plan.beams[0])
