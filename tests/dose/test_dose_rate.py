import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dose_cases import box_plan, demo_copy, write_log
from helpers import grid_layer, ioncheck, save, small_plan
from ioncheck.dose import Phantom, dose_rates
from ioncheck.dose.rates import PlaneRates, PulseTrain
from ioncheck.report.dose.tables import rate_table
from ioncheck_model.simulate.plans import item


def test_three_pulses_worked_out_on_paper():
    """A voxel gets 1, 1 and 2 Gy at 0, 0.1 and 3 s, each over 0.01 s; another only the last."""
    train = PulseTrain(np.array([0, 0, 1]), np.array([1.0, 1, 4]), np.array([0, 0.1, 3]), 0.01)
    y, x = np.ones((2, 1), np.float32), np.array([[1, 0, 0.01], [0.5, 1, 0]], np.float32)
    first, second, faint = PlaneRates(train)(y, x, least_dose=0.1)[:, 0].T
    # 1% is 0.04 Gy, which is 4% of the first pulse and 2% of the last.
    assert first == pytest.approx([4 / 3.01, (100 + 100 + 2 * 200) / 4, 3.92 / (3.0098 - 0.0004)])
    assert second == pytest.approx([4 / 3.01, 400, 400], rel=1e-4)
    assert np.isnan(faint).all()


@given(st.integers(0, 1000), st.integers(1, 300))
def test_the_percentile_rate_is_that_of_each_voxels_own_history(seed, pulses):
    rng = np.random.default_rng(seed)
    spot = np.sort(rng.integers(0, 200, pulses)) % 40
    train = PulseTrain(
        spot, rng.uniform(0.1, 1, pulses), rng.uniform(0.01, 1, pulses).cumsum(), 0.01
    )
    y, x = (rng.uniform(0.1, 1, (40, size)).astype(np.float32) ** 4 for size in (2, 3))
    found = PlaneRates(train)(y, x, least_dose=1e-12)
    for row, column in np.ndindex(2, 3):
        each = train.weight * y[spot, row] * x[spot, column]
        history = np.column_stack([each.cumsum() - each, each.cumsum()]).ravel() / each.sum()
        moments_s = np.column_stack([train.time_s, train.time_s + 0.01]).ravel()
        start_s, end_s = np.interp([0.01, 0.99], history, moments_s)
        expected = [each @ each / each.sum() / 0.01, 0.98 * each.sum() / (end_s - start_s)]
        assert found[1:, row, column] == pytest.approx(expected, rel=1e-3)


def test_one_spot_of_four_pulses_from_a_log(tmp_path):
    """2 Gy in four pulses of 10 us, at 0, 2, 4 and 1000 ms."""
    plan = save(small_plan(grid_layer(150, 1, 1, mu=8)), tmp_path / "plan.dcm")
    log = write_log(tmp_path / "log.csv", [(ms, 0, 0, 150, 6) for ms in (0, 2, 4, 1000)])
    rates = dose_rates(plan, Phantom(isodose_percent=99), dose_gy=2, logs=[log])
    for_two_gy = {
        "mean": 2 / 1.002,
        "dose_averaged": 0.5 / 0.002,
        "percentile": 1.96 / (1.002 - 2 * 0.04 * 0.002),
        "dose_averaged_in_pulse": 0.5 / 10e-6,
    }
    (maps,) = rates.maps
    irradiated = maps.dose_gy > 0.11 * maps.dose_gy.max()
    for name, rate in for_two_gy.items():
        expected = rate * maps.dose_gy[irradiated] / 2
        assert np.abs(maps.gy_per_s[name][irradiated] / expected - 1).max() < 0.005
    in_target = {
        h.definition: h.median_gy_per_s for h in rates.result.histograms if h.region == "target"
    }
    assert in_target == pytest.approx(for_two_gy, rel=0.05)


def test_the_dose_is_given_or_planned_or_one_gray_and_says_which(tmp_path):
    plan, coarse = box_plan(tmp_path / "plan.dcm"), Phantom(grid_mm=4)
    per_gy = dose_rates(plan, coarse).result
    assert per_gy.dose_gy == 1 and "for each 1 Gy" in " ".join(per_gy.reasons)
    dataset = pydicom.dcmread(plan)
    dataset.FractionGroupSequence[0].ReferencedBeamSequence[0].BeamDose = 3
    planned = dose_rates(save(dataset, plan), coarse).result
    assert planned.dose_gy == 3 and "RBE-weighted" in " ".join(planned.reasons)
    assert planned.histograms[0].rates_gy_per_s == pytest.approx(
        3 * np.array(per_gy.histograms[0].rates_gy_per_s), rel=2e-3
    )
    time_s = planned.beams[0].time_s
    assert planned.histograms[0].median_gy_per_s == pytest.approx(3 / time_s, rel=0.05)


def test_the_table_gives_the_volume_that_has_a_rate(tmp_path):
    rates = dose_rates(box_plan(tmp_path / "plan.dcm"), Phantom(grid_mm=4))
    voxels = np.isfinite(rates.maps[0].gy_per_s["mean"]).sum()
    headings, rows, *_ = rate_table(rates.result)
    shown = next(row for row in rows if "irradiated" in row[1].lower())[headings.index("Rated cm³")]
    assert float(shown) == pytest.approx(voxels * 0.4**3, abs=0.05)


def test_a_range_shifter_that_was_given_is_recorded(tmp_path):
    dataset = small_plan(grid_layer(150))
    dataset.IonBeamSequence[0].NumberOfRangeShifters = 1
    dataset.IonBeamSequence[0].RangeShifterSequence = [
        item(RangeShifterNumber=1, RangeShifterID="RS")
    ]
    phantom = Phantom(grid_mm=4, range_shifter_mm=41)
    (beam,) = dose_rates(save(dataset, tmp_path / "plan.dcm"), phantom).result.beams
    assert beam.assumptions["range_shifters_mm"].endswith("RS 41")


def test_reports_name_their_definitions(tmp_path):
    plan = save(small_plan(grid_layer(150, mu=1)), tmp_path / "plan.dcm")
    call = ("dose-rate", plan, "--dose-gy", 2, "--grid-mm", 4)
    ran = ioncheck(*call, "--out", tmp_path)
    page = next(tmp_path.glob("*.html")).read_text("utf-8")
    for words in ("over the pulse period", "within a pulse", "screening tool", "not for patients"):
        assert words in ran.out and words in page
    with np.load(next(tmp_path.glob("*.npz"))) as maps:
        shape = tuple(maps[axis].size for axis in ("depth_mm", "y_mm", "x_mm"))
        assert maps["percentile_gy_per_s"].shape == maps["dose_gy"].shape == shape
    machine = demo_copy(tmp_path / "m", "\npulse_length_us = 10", "")
    unknown = ioncheck(*call, "--machine", machine, "--json").json
    assert list(unknown["definitions"]) == ["mean", "dose_averaged", "percentile"]
    assert ioncheck(*call, "--dose-gy", "nan").code == 2
