"""A log that matches the plan's spots can still be no true delivery of it."""

import pytest

from dose_cases import write_log
from helpers import grid_layer, ioncheck, save, small_plan
from ioncheck import Motion, predict_timelines, split_phases
from ioncheck.dose import Phantom, dose_rates
from ioncheck_model.simulate.plans import plan_dataset, scanned_beam


@pytest.fixture
def split(tmp_path):
    def run(dataset, log):
        plan = save(dataset, tmp_path / "plan.dcm")
        return split_phases(plan, Motion(periods_s=4), phases=1, out=tmp_path / "out", logs=log)

    return run


@pytest.mark.parametrize(
    ("machine", "paintings", "wait_ms", "charge_pc", "words"),
    [
        ("Anywhere", 1, 10, 6, None),
        ("demo-s250i", 1, 10, 6, None),
        ("Anywhere", 1, 0.01, 6, "time unit"),
        ("Anywhere", 1, 10_000, 6, "time unit"),
        ("demo-s250i", 2, 10, 3, "50% of the meterset's charge"),
        ("Anywhere", 2, 10, 3, "may lack whole paintings"),
    ],
)
def test_time_and_charge(split, tmp_path, machine, paintings, wait_ms, charge_pc, words):
    dataset = small_plan(grid_layer(150, 3, 1), machine=machine)
    for point in dataset.IonBeamSequence[0].IonControlPointSequence:
        point.NumberOfPaintings = paintings
    pulses = [(n * wait_ms, n * 10, 0, 150, charge_pc) for n in range(3)]
    result = split(dataset, write_log(tmp_path / "log.csv", pulses))
    assert [words in reason for reason in result.reasons] == ([True] if words else [])
    assert result.status == ("review" if words else "ok")


@pytest.mark.parametrize(
    ("pace", "doubted"), [(0.7, True), (0.8, False), (1.2, False), (1.3, True)]
)
def test_a_log_far_from_the_models_time(tmp_path, pace, doubted):
    plan, log = save(small_plan(), tmp_path / "plan.dcm"), tmp_path / "log.csv"
    table = predict_timelines(plan)[0].to_dataframe().drop(columns="note")
    table.assign(time_ms=table.time_ms * pace).to_csv(log, index=False)
    result = dose_rates(plan, Phantom(grid_mm=4), logs=log).result
    assert any("where the model expects" in reason for reason in result.reasons) == doubted


def test_a_prediction_keeps_its_marks(split, tmp_path):
    dataset, table = small_plan(machine="Anywhere"), tmp_path / "predicted.csv"
    (first,) = predict_timelines(save(dataset, tmp_path / "p.dcm"), machine="demo-s250i")
    first.to_dataframe().to_csv(table, index=False)
    result = split(dataset, table)
    assert (result.status, result.what_if, result.simulated) == ("review", True, True)
    (again,) = predict_timelines(table, machine="demo-s250i")
    assert again.what_if and again.time_interval_s == pytest.approx(first.time_interval_s, rel=1e-3)


def test_a_prediction_is_shown_as_neither_a_log_nor_a_known_sequence(tmp_path):
    plan, table = save(small_plan(), tmp_path / "plan.dcm"), tmp_path / "predicted.csv"
    predict_timelines(plan)[0].to_dataframe().to_csv(table, index=False)
    ran = ioncheck("interplay", plan, "--log", table, "--amplitude-mm", 5, "--grid-mm", 4)
    assert "predicted table" in ran.out and "sampled scatter" in ran.out
    assert "logs" not in ran.out and "known sequence" not in ran.out


def test_a_beam_in_no_fraction_group_is_not_dropped(split):
    dataset = plan_dataset(
        "Two", [scanned_beam(n, "demo-s250i", [grid_layer(150)]) for n in (1, 2)]
    )
    del dataset.FractionGroupSequence[0].ReferencedBeamSequence[1]
    result = split(dataset, ())
    assert (result.status, result.phases) == ("not_checked", [])
