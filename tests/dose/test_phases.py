import errno
import subprocess
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pydicom
import pytest

from dose_cases import box_plan, write_log
from helpers import dicom_errors, grid_layer, installed, ioncheck, save, small_plan
from ioncheck.dose import Motion, split_phases, sum_phases
from ioncheck.errors import IoncheckError
from ioncheck.plan import read_plan
from ioncheck.plan.doses import read_dose
from ioncheck_model.simulate.plans import SpotLayer, item

FOUR_SECONDS = Motion(periods_s=[4])
# Three spots of 2 MU in a row. The second is shared 1 to 2 between two phases of four.
PULSES = [(0, 0, 0, 150, 6), (400, 10, 0, 150, 2), (600, 10, 0, 150, 4), (6100, 20, 0, 150, 6)]


def metersets(*paths):
    """Of each beam, energy and position, read with pydicom alone."""
    found = Counter()
    for plan in map(pydicom.dcmread, paths):
        listed = plan.FractionGroupSequence[0].ReferencedBeamSequence
        totals = {reference.ReferencedBeamNumber: reference.BeamMeterset for reference in listed}
        for beam in plan.IonBeamSequence:
            scale, energy = totals[beam.BeamNumber] / beam.FinalCumulativeMetersetWeight, None
            for point in beam.IonControlPointSequence:
                energy = float(point.get("NominalBeamEnergy", energy))
                positions = np.reshape(point.ScanSpotPositionMap, (-1, 2)).tolist()
                for (x, y), weight in zip(
                    positions, np.ravel(point.ScanSpotMetersetWeights), strict=True
                ):
                    found[int(beam.BeamNumber), energy, x, y] += weight * scale
    return +found


@pytest.fixture
def row(tmp_path):
    return save(small_plan(grid_layer(150, 3, 1), machine="Anywhere"), tmp_path / "plan.dcm")


@pytest.mark.parametrize("name", ["eclipse_head", "shifted/plan", "topas_particles"])
def test_real_plans_are_conserved_valid_and_not_for_treatment(data, tmp_path, name):
    path = data / "real" / f"{name}.dcm"
    source = read_plan(path)
    ran = ioncheck(
        *("split-phases", path, "--machine", "demo-s250i"),
        *("--period-s", 4, "--phases", 4, "--out", tmp_path, "--json"),
    )
    files = sorted(tmp_path.glob("*.dcm"))
    assert (ran.code, ran.json["status"], len(files)) == (1, "review", 4)
    assert metersets(*files) == pytest.approx(metersets(path), rel=1e-5)

    plans = list(map(read_plan, files))
    assert len({source.uid, *(plan.uid for plan in plans)}) == 5
    for plan in plans:
        assert (plan.approval, plan.label[:10]) == ("UNAPPROVED", "NOT FOR TX")
        assert "what-if; simulated" in plan.dataset.RTPlanDescription
        assert not any(tag.is_private for tag in plan.dataset.keys())  # noqa: SIM118
        for beam in plan.beams:
            whole = next(other for other in source.beams if other.number == beam.number)
            assert beam.problem is None
            assert (beam.gantry_deg, beam.isocentre_mm) == (whole.gantry_deg, whole.isocentre_mm)
            assert settings(beam) <= settings(whole)
    dumped = subprocess.run(
        [installed("drtdump"), files[1]], capture_output=True, text=True, errors="replace"
    )
    assert dumped.returncode == 0 and "NOT FOR TREATMENT" in dumped.stdout
    assert set(dicom_errors(files[1])) <= set(dicom_errors(path))


def settings(beam):
    return {
        (lay.energy_mev, lay.spot_fwhm_mm, lay.snout_position_mm, lay.range_shifter_wet_mm)
        for lay in beam.layers
    }


def test_each_pulse_of_a_log_goes_to_its_phase(row, tmp_path):
    log = write_log(tmp_path / "log.csv", PULSES)
    result = split_phases(row, FOUR_SECONDS, phases=4, out=tmp_path / "a", logs=[log])
    found = [phase.file and metersets(phase.file) for phase in result.phases]
    assert found == [
        pytest.approx({(1, 150, 0, 0): 2, (1, 150, 10, 0): 2 / 3}),
        pytest.approx({(1, 150, 10, 0): 4 / 3}),
        pytest.approx({(1, 150, 20, 0): 2}),
        None,
    ]
    assert result.reasons == ["No pulse, and so no plan, for phase 3."]
    assert dicom_errors(result.phases[1].file) == []

    later = split_phases(
        row, FOUR_SECONDS, phases=4, out=tmp_path / "b", logs=[log], start_phase=0.25
    )
    assert [phase.share_percent for phase in later.phases] == [0, 44.444, 22.222, 33.333]
    by_height = split_phases(
        row, FOUR_SECONDS, phases=4, out=tmp_path / "c", logs=[log], binning="amplitude"
    )
    assert [phase.share_percent for phase in by_height.phases] == [66.667, 0, 33.333, 0]


def test_paintings_and_repeated_positions_are_conserved(tmp_path):
    painted = box_plan(tmp_path / "painted.dcm", paintings=3)
    result = split_phases(painted, FOUR_SECONDS, phases=3, out=tmp_path / "a")
    assert metersets(*(phase.file for phase in result.phases)) == pytest.approx(metersets(painted))

    layer = SpotLayer(150, np.array([[0.0, 0], [10, 0], [0, 0]]), np.array([1.0, 2, 3]))
    twice = save(small_plan(layer), tmp_path / "twice.dcm")
    log = write_log(
        tmp_path / "log.csv", [(0, 0, 0, 150, 3), (5, 10, 0, 150, 6), (2000, 0, 0, 150, 9)]
    )
    result = split_phases(twice, FOUR_SECONDS, phases=2, out=tmp_path / "b", logs=[log])
    assert [phase.metersets[1] for phase in result.phases] == pytest.approx([3, 3])
    assert result.status == "ok"


@pytest.mark.parametrize(
    ("pulses", "labels", "words"),
    [
        (PULSES[:-1], {}, "1 spots of beam 1 get no charge"),
        ([*PULSES, (7000, 55, 0, 150, 1)], {}, "pulse 5 is at no spot"),
        ([*PULSES, (7000, 0, 0, 150, 20)], {}, "of the charge is not where"),
        (PULSES[::-1], {}, "runs backwards"),
        (PULSES, {"beam": 2}, "holds beam 2"),
    ],
)
def test_a_log_must_be_a_whole_delivery_of_the_plan(row, tmp_path, pulses, labels, words):
    log = write_log(tmp_path / "log.csv", pulses, **labels)
    with pytest.raises(IoncheckError, match=words):
        split_phases(row, FOUR_SECONDS, phases=4, out=tmp_path / "out", logs=[log])
    assert not (tmp_path / "out").exists()


def test_nothing_is_written_without_times_or_over_earlier_plans(row, tmp_path):
    call = ("split-phases", row, "--period-s", 4, "--phases", 2, "--out", tmp_path / "out")
    unknown = ioncheck(*call)
    assert (unknown.code, "not_checked" in unknown.out, (tmp_path / "out").exists()) == (
        1,
        True,
        False,
    )
    assert ioncheck(*call, "--machine", "demo-s250i").code == 1
    again = ioncheck(*call, "--machine", "demo-s250i")
    assert (again.code, "already holds" in again.err) == (2, True)


def blob_dose(template, path, plan_uid, centre_mm, peak_gy):
    """A Gaussian on the grid of a real RT Dose."""
    grid, dataset = read_dose(template), pydicom.dcmread(template)
    z, y, x = np.ix_(grid.z_mm - centre_mm[2], grid.y_mm - centre_mm[1], grid.x_mm - centre_mm[0])
    dataset.PixelData = (6e4 * np.exp(-(x**2 + y**2 + z**2) / 450)).astype("<u2").tobytes()
    dataset.DoseGridScaling, dataset.SOPInstanceUID = f"{peak_gy / 6e4:.8e}", f"{plan_uid[:55]}.1"
    dataset.ReferencedRTPlanSequence = [item(ReferencedSOPInstanceUID=plan_uid)]
    return save(dataset, path)


@pytest.fixture
def split(data, row, tmp_path):
    """Two phases, each with a dose that lies where its shift has taken the target."""
    motion = Motion(periods_s=[4], amplitude_mm=20, direction="2,-3,6")
    log = write_log(tmp_path / "log.csv", PULSES)
    result = split_phases(row, motion, phases=2, out=tmp_path / "split", logs=[log])
    for phase, peak_gy in zip(result.phases, (0.5, 1.5), strict=True):
        path = tmp_path / "doses" / f"{9 - phase.phase}.dcm"
        blob_dose(data / "real/ramp/dose_plan.dcm", path, phase.uid, phase.shift_mm, peak_gy)
    return result, tmp_path / "split" / "phases.csv", tmp_path / "doses"


def test_phase_doses_add_up_where_the_target_is(split, tmp_path):
    result, table, doses = split
    # The mean of a cosine over its upper half is 2 / pi.
    assert result.phases[0].shift_mm == pytest.approx(
        np.array([2, -3, 6]) / 7 * 20 / np.pi, abs=0.01
    )
    ran = ioncheck("sum-phases", table, doses, "--out", tmp_path / "sum.dcm", "--json")
    assert (ran.code, [Path(p["file"]).name for p in ran.json["phases"]]) == (0, ["9.dcm", "8.dcm"])
    total = read_dose(tmp_path / "sum.dcm")
    points_mm = np.array([[0, 0, 0], [15, 0, 0], [0, -15, 0], [0, 0, 15], [0, 0, -15.0]])
    assert total.at(points_mm) == pytest.approx([2, *[2 * np.exp(-0.5)] * 4], rel=0.015)
    assert dicom_errors(total.path) == []
    assert subprocess.run([installed("drtdump"), total.path], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"dose_file": "../doses/9.dcm"}, "line 3: an earlier row has the same dose"),
        (
            {"dose_file": ["../doses/8.dcm", "../doses/9.dcm"]},
            "line 2: this is the dose of another",
        ),
        ({"share_percent": 40}, "hold 80.0% of the plan"),
        ({"plan_uid": "1.2.3"}, "line 2: 0 of the plan doses"),
        ({"shift_z_mm": ""}, "shift_z_mm is empty"),
        ({"shift_x_mm": 500}, "a shift is over"),
    ],
)
def test_every_phase_needs_its_own_dose_and_shift(split, tmp_path, changes, words):
    _, table, doses = split
    pd.read_csv(table).assign(**changes).to_csv(table, index=False)
    with pytest.raises(IoncheckError, match=words):
        sum_phases(table, [doses], out=tmp_path / "sum.dcm")


def test_unlike_doses_are_refused_and_lost_dose_is_pointed_out(split, tmp_path):
    _, table, doses = split
    pd.read_csv(table).assign(shift_z_mm=100, note="review; what-if").to_csv(table, index=False)
    marked, lost = sum_phases(table, doses, out=tmp_path / "sum.dcm").reasons
    assert "what-if" in marked and "off the grid" in lost
    with pytest.raises(IoncheckError, match="already exists"):
        sum_phases(table, [doses], out=doses / "8.dcm")
    dataset = pydicom.dcmread(doses / "8.dcm")
    dataset.DoseType = "PHYSICAL" if dataset.DoseType == "EFFECTIVE" else "EFFECTIVE"
    save(dataset, doses / "8.dcm")
    with pytest.raises(IoncheckError, match="dose beside"):
        sum_phases(table, [doses], out=tmp_path / "other.dcm")


def test_a_full_disk_leaves_no_part_of_the_phases(row, tmp_path):
    full = OSError(errno.ENOSPC, "No space left on device")
    with (
        mock.patch("os.fsync", side_effect=[None, full]),
        pytest.raises(IoncheckError, match="No space left"),
    ):
        split_phases(row, FOUR_SECONDS, phases=4, out=tmp_path / "out", machine="demo-s250i")
    assert not list((tmp_path / "out").iterdir())
