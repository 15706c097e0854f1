"""Commissioning a timing model, from simulated logs whose truth is known."""

import json
import shutil

import numpy as np
import onnx
import pandas as pd
import pytest
import shap
from msgspec.structs import replace

from helpers import grid_layer, ioncheck, ioncheck_model, save, small_plan, treatment_record
from ioncheck import IoncheckError, check_plans, predict_timelines, read_plan
from ioncheck.machine import load_machine
from ioncheck.machine.sequencer_settings import SequencerSettings
from ioncheck.timing import TimingCard
from ioncheck.timing.predict import predict
from ioncheck_model.folder import settings_for
from ioncheck_model.simulate.clinic import write_clinic
from ioncheck_model.simulate.scanning import MACHINES
from ioncheck_model.timing import recipes
from ioncheck_model.timing.accuracy import BeamTimes
from ioncheck_model.timing.attribution import Attribution
from ioncheck_model.timing.export import export_forest, tree_attributes, verify
from ioncheck_model.timing.rows import Rows
from ioncheck_model.timing.sources import Fault, gather_logs

SIM = MACHINES["stepwise"]
SMALL = {"fractions": 2, "sizes": (0.5, 0.7)}


def card_of(folder):
    return load_machine(folder).model("timing", TimingCard).card


def commission(logs, out, *more):
    ran = ioncheck_model("timing", logs, "--name", SIM.name, "--out", out, *more)
    assert ran.code == 0, ran.err
    return ran


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    write_clinic(folder, SIM, patients=7)
    write_clinic(folder, SIM, patients=1, seed=2, paintings=2, **SMALL)
    (folder / "SIMULATED.txt").unlink()  # so that the rules for a real machine apply
    commission(folder / "logs", folder / "machine", "--plans", folder / "plans")
    return folder


@pytest.fixture
def machine(clinic, tmp_path):
    return shutil.copytree(clinic / "machine", tmp_path / "machine")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    write_clinic(folder, SIM, patients=2, seed=5, **SMALL)
    return folder


@pytest.fixture(scope="module")
def rows(tiny):
    return Rows.of(
        gather_logs(tiny / "logs", settings_for(tiny, "x")).deliveries, SequencerSettings()
    )


def test_calibration_finds_the_simulators_rules(clinic):
    found = card_of(clinic / "machine").sequencer
    assert (found.charge_pc_per_mu, found.max_pulse_pc, found.low_charge_pc) == (4.4, 7, 4)
    assert (found.banding, found.row_order, found.scan_order) == ("greedy", "down", "raster")
    assert (found.leaf_follows, found.leaf_margin_mm) == ("group", 3)
    assert found.leaf_widths_mm == (16, 6, 6, 6, 6, 6, 16)
    assert found.group_height_mm == pytest.approx(27, abs=1)
    assert (found.repainting, found.repaint_order) == ("volumetric", "reversed")


@pytest.mark.parametrize("paintings", [1, 5])
def test_new_patients_against_the_simulators_truth(clinic, tmp_path, paintings):
    write_clinic(tmp_path, SIM, patients=3, fractions=0, seed=8, paintings=paintings)
    model = load_machine(clinic / "machine").model("timing", TimingCard)
    rng, predicted_s, days_s = np.random.default_rng(0), [], []
    for plan in check_plans(tmp_path / "plans", machine=clinic / "machine").plans:
        for result, beam in zip(plan.beams, read_plan(plan.file).beams, strict=True):
            pulses = SIM.converter.convert(beam)
            true_s = SIM.true_waits_ms(pulses).sum() / 1e3
            predicted_s.append([true_s, predict(pulses, model)[0].time_s, result.time_s])
            days_s.append([SIM.waits_ms(pulses, rng).sum() / 1e3 for _ in range(30)])
    errors = np.array(predicted_s).T[:, :, None] / np.array(days_s) - 1
    scatter, known, planned = np.abs(errors).mean(axis=(1, 2))
    assert known - scatter < 0.008
    assert planned < 0.03


def test_the_shared_clinic_meets_the_accuracy_targets(data, tmp_path):
    site = data / "site"
    commission(site / "logs", tmp_path, "--plans", site / "plans", "--simulated")
    card = card_of(tmp_path)
    known, planned = card.validation["known_sequence"], card.validation["plan_only"]
    assert known["mae_percent"] - known["scatter_percent"] <= 0.8
    assert abs(known["bias_percent"]) <= 0.5
    assert planned["mae_percent"] <= 3
    assert planned["coverage_percent"] >= 90
    assert (card.logs, card.patients, card.simulated) == (66, 11, True)
    assert not any(b"P001" in path.read_bytes() for path in tmp_path.glob("*.[jt]*"))


def test_the_report_is_one_page_with_its_plots(clinic):
    page = (clinic / "machine" / "timing-report.html").read_text("utf-8")
    assert page.count('src="data:image/png') == page.count("src=") == 6
    for words in ("Gradient boosting", "8 trees", "Aperture moves", "interruption", "Signature"):
        assert words in page


def test_faulty_logs_are_found_and_long_waits_stay(tiny, tmp_path):
    source = sorted((tiny / "logs").iterdir())
    tables = [pd.read_csv(path) for path in source]
    tables[0].loc[50:, "time_ms"] += 60_000
    tables[1].loc[50:, "time_ms"] += 2_500
    tables[2].loc[70, "time_ms"] -= 500
    tables[3] = pd.concat([tables[3][:90], tables[3]])
    tables[4] = tables[4][:90]
    for number, table in enumerate([*tables, tables[7]]):
        table.to_csv(tmp_path / f"{number}.csv", index=False)
    (tmp_path / "9.csv.gz").write_bytes(source[0].read_bytes()[:300])
    logs = gather_logs(tmp_path, settings_for(tmp_path, "x"))
    assert {entry.path.name: entry.fault for entry in logs.left_out} == {
        "0.csv": Fault.INTERRUPTION,
        "2.csv": Fault.BACKWARDS,
        "3.csv": Fault.RESTART,
        "4.csv": Fault.RESTART,
        "8.csv": Fault.DUPLICATE,
        "9.csv.gz": Fault.UNREADABLE,
    }
    interrupted_ms, stalled_ms = logs.deliveries[0].waits_ms[:, 50]
    assert np.isnan(interrupted_ms)
    assert stalled_ms > 2_500
    merged = Rows.of(logs.deliveries, SequencerSettings())
    logged_ms = sum(np.nansum(delivery.waits_ms) for delivery in logs.deliveries)
    assert merged.wait_ms @ merged.weight == pytest.approx(logged_ms)


def test_a_prediction_is_no_training_log(tiny, tmp_path):
    first, second, *_ = sorted((tiny / "logs").iterdir())
    shutil.copy(first, tmp_path)
    (timeline,) = predict_timelines(second, machine="demo-s250i")
    timeline.to_dataframe().assign(patient="P").to_csv(tmp_path / "predicted.csv", index=False)
    (entry,) = gather_logs(tmp_path, settings_for(tmp_path, "x")).left_out
    assert (entry.path.name, entry.detail) == ("predicted.csv", "it is a prediction, not a log.")


def test_logs_without_leaves_plates_or_plans(tiny, tmp_path):
    (tmp_path / "logs").mkdir()
    for path in (tiny / "logs").iterdir():
        pd.read_csv(path).iloc[:, :10].to_csv(tmp_path / "logs" / path.stem, index=False)
    (tmp_path / "logs" / "notes.csv").write_text("nothing")
    assert "notes.csv: unreadable" in commission(tmp_path / "logs", tmp_path / "m").err

    def first_beam():
        return check_plans(tiny / "plans", machine=tmp_path / "m").plans[0].beams[0]

    assert "charge per MU is unknown" in first_beam().reasons[0]
    settings = tmp_path / "m" / "machine.toml"
    settings.write_text(settings.read_text().replace("# charge_pc_per_mu", "charge_pc_per_mu"))
    ioncheck_model("release", tmp_path / "m", "--by", "A Physicist")
    beam = first_beam()
    assert (beam.status, beam.time_interval_s, beam.time_s > 0) == ("review", None, True)
    assert "not calibrated" in beam.reasons[0]


def test_treatment_records_as_the_source(tmp_path):
    for patient in "AB":
        for fraction in (1, 2, 3):
            spots = [(5 * i, ord(patient), 2, i * (4 + fraction / 100)) for i in range(30)]
            layers = [(150 - 3 * k, 700 * k, spots) for k in range(6)]
            record = treatment_record(
                patient, fraction, layers, ("NORMAL", "MACHINE")[fraction > 2]
            )
            save(record, tmp_path / "records" / f"{patient}{fraction}")
    (tmp_path / "machine.toml").write_text(f'name="{SIM.name}"\nsequencer.charge_pc_per_mu=3')
    commission(tmp_path / "records", tmp_path)
    card = card_of(tmp_path)
    assert (card.logs, card.pulses, card.validation["left_out"][Fault.RESTART]) == (4, 720, 2)
    assert card.validation["known_sequence"]["mae_percent"] < 0.1


def test_commissioning_again_keeps_the_settings_and_the_released_model(clinic, machine, tiny):
    settings = machine / "machine.toml"
    settings.write_text(settings.read_text() + "# edited by the site\n")
    ioncheck_model("release", machine, "--by", "A Physicist")
    plan = clinic / "plans" / "S1-001.dcm"
    before = check_plans(plan, machine=machine).plans[0]
    assert before.status == "ok"

    failed = ioncheck_model("timing", clinic / "plans", "--name", SIM.name, "--out", machine)
    assert (failed.code, check_plans(plan, machine=machine).plans[0]) == (2, before)
    assert "not Other" in ioncheck_model("timing", tiny, "--name", "Other", "--out", machine).err

    commission(tiny / "logs", machine, "--recipe", "paper", "--plans", tiny / "plans")
    assert settings.read_text().endswith("# edited by the site\n")
    (kept,) = (machine / "previous").iterdir()
    assert check_plans(plan, machine=kept).plans[0] == before
    assert check_plans(plan, machine=machine).plans[0].status == "review"
    card = card_of(machine)
    assert (len(card.features), card.log_target, card.simulated) == (20, True, True)
    assert card.validation["forest"]["n_estimators"] == 291
    assert sum(band["waits"] for band in card.validation["random_split"]) == pytest.approx(
        0.3 * card.pulses, rel=0.01
    )


def test_validation_passes_fails_and_withdraws_the_release(clinic, machine, tmp_path):
    write_clinic(tmp_path / "same", SIM, patients=3, seed=3)
    write_clinic(tmp_path / "slow", replace(SIM, plate_ms=300), patients=2, seed=4, **SMALL)
    ioncheck_model("release", machine, "--by", "A Physicist")

    def status():
        return check_plans(clinic / "plans" / "S1-001.dcm", machine=machine).plans[0].status

    same = ("validate", machine, tmp_path / "same" / "logs", "--plans", tmp_path / "same" / "plans")
    ran = ioncheck_model(*same, "--json")
    assert (ran.code, list(ran.json["by_fraction"]), status()) == (0, ["1", "2", "3"], "ok")

    ran = ioncheck_model("validate", machine, tmp_path / "slow" / "logs")
    assert (ran.code, "summed time is off by -" in ran.out, status()) == (1, True, "review")
    assert "failed validation" in ioncheck_model("release", machine, "--by", "A Physicist").err
    assert (ioncheck_model(*same).code, status()) == (0, "review")
    assert "used in training" in ioncheck_model("validate", machine, clinic / "logs").err


def test_validation_sees_a_drift_that_the_sum_hides(machine, tmp_path):
    write_clinic(tmp_path, SIM, patients=3, fractions=2, seed=3)
    for path in (tmp_path / "logs").iterdir():
        table = pd.read_csv(path)
        table.assign(time_ms=table.time_ms * (0.94 + 0.04 * table.fraction)).to_csv(
            path, index=False
        )
    result = ioncheck_model("validate", machine, tmp_path / "logs", "--json").json
    assert abs(result["known_sequence"]["bias_percent"]) < 2
    assert result["drift_percent"] == pytest.approx(-4, abs=1)
    assert not result["passed"]


@pytest.fixture(scope="module", params=["default", "paper"])
def fitted(request, rows):
    everything = np.arange(len(rows.deliveries))
    if request.param == "paper":
        return recipes.fit_paper_reduced(rows, everything, seed=0)
    return recipes.fit_forest(rows, everything, 0, recipes.ForestSize(4, 200), copies=2)


def test_an_export_that_is_one_float_off_is_caught(fitted, rows):
    sample = rows.features[::5, : len(fitted.names)]
    model = onnx.load_model_from_string(export_forest(fitted, sample, rows.weight[::5]))
    nodes = tree_attributes(model)
    column = fitted.names.index("charge_pc")
    thresholds = np.array(nodes["nodes_values"].floats, np.float32)
    on_charge = thresholds[np.array(nodes["nodes_featureids"].ints) == column]
    probes = np.repeat(sample[:150], 40, axis=0)
    probes[:, column] = np.resize(on_charge, len(probes))
    verify(model.SerializeToString(), fitted, probes)
    nodes["nodes_values"].floats[:] = np.nextafter(thresholds, np.float32(-np.inf)).tolist()
    with pytest.raises(IoncheckError, match="differs from the fitted one"):
        verify(model.SerializeToString(), fitted, probes)


def test_shap_from_onnx_is_shap_from_the_fitted_forest(fitted, rows, clinic):
    sample = rows.features[::40, : len(fitted.names)]
    card = replace(card_of(clinic / "machine"), features=fitted.names)
    found = Attribution.of(export_forest(fitted, sample, rows.weight[::40]), card)
    encoded = fitted.estimator[0].transform(sample) if fitted.log_target else sample
    wanted = shap.TreeExplainer(fitted.forest).shap_values(encoded)
    assert found.shap == pytest.approx(wanted, abs=1e-3)
    total = found.base + found.shap.sum(axis=1)
    assert total == pytest.approx(fitted.estimator.predict(sample), abs=1e-2)


def test_the_papers_search_and_split(rows, monkeypatch):
    row, wait_ms = rows.unmerged(np.arange(2))
    train, test = recipes.paper_split(wait_ms, seed=0)
    assert sorted([*train, *test]) == list(range(row.size))
    assert np.median(wait_ms[test]) == pytest.approx(np.median(wait_ms[train]), rel=0.02)
    monkeypatch.setitem(recipes.SEARCH_RANGES, "n_estimators", [2, 3])
    searched = recipes.fit_paper(rows, row, wait_ms, seed=0, search=2)
    assert len(searched.forest.estimators_) in (2, 3)


def test_explain_a_saved_model_and_one_beam(clinic, tmp_path):
    whole = ioncheck_model("explain", clinic / "machine", "--json").json
    assert len(whole["by_group"]) == 7
    assert next(iter(whole["by_band"]["50 to 500 ms"])) in ("aperture", "energy")
    plan = ("--plan", clinic / "plans" / "S1-001.dcm")
    ran = ioncheck_model("explain", clinic / "machine", *plan, "--beam", 2, "--out", tmp_path)
    assert "beam 2 of plan" in ran.out
    assert (tmp_path / "explanation.html").read_text("utf-8").count("<img") == 2
    assert "--beam" in ioncheck_model("explain", clinic / "machine", *plan).err


def test_one_repainted_patient_does_not_widen_every_interval(clinic):
    figures = card_of(clinic / "machine").validation["plan_only"]
    assert (figures["logs"], figures["half_width_percent"] < 6) == (7 * 2 * 3, True)


def test_a_spacing_that_the_logs_leave_open_widens_the_interval(clinic, tmp_path):
    card = card_of(clinic / "machine")
    low_mm, high_mm = card.group_height_range_mm
    assert low_mm <= SIM.converter.band_mm <= high_mm
    # Five rows this far apart fit in a group of the learned height or the true one, not both.
    spacing_mm = (card.sequencer.group_height_mm + SIM.converter.band_mm) / 2 / 4
    layers = [grid_layer(150 - i, 5, 15, spacing_mm) for i in range(0, 20, 3)]
    path = save(small_plan(*layers, machine=SIM.name), tmp_path / "plan.dcm")
    (beam,) = check_plans(path, machine=clinic / "machine").plans[0].beams
    assert "leave open how rows" in " ".join(beam.reasons)
    true_s = SIM.true_waits_ms(SIM.converter.convert(read_plan(path).beams[0])).sum() / 1e3
    assert beam.time_interval_s[0] < true_s < beam.time_interval_s[1]


def test_a_beam_beyond_the_training_data_is_for_review(clinic, machine, tmp_path):
    card = json.loads((machine / "timing-card.json").read_text())
    card["domain"]["steps"]["aperture"]["carriage_y_mm"] = [0, 5]
    (machine / "timing-card.json").write_text(json.dumps(card))
    ioncheck_model("release", machine, "--by", "A Physicist")
    ran = ioncheck("check", clinic / "plans" / "S1-001.dcm", "--machine", machine)
    assert (ran.code, "beyond the training logs" in ran.out) == (1, True)


@pytest.mark.parametrize(("logs", "low", "high"), [(10, 0.93, 1), (400, 0.93, 0.97)])
def test_intervals_cover_new_errors_without_waste(logs, low, high):
    rng = np.random.default_rng(0)

    def beams(count):
        predicted_s = rng.uniform(10, 60, count)
        logged_s = predicted_s + rng.normal(0, 0.1, count) * np.sqrt(predicted_s)
        return BeamTimes(np.arange(count), logged_s, predicted_s)

    assert low <= np.mean([beams(200).inside(beams(logs).spread()) for _ in range(40)]) <= high


def test_scatter_is_the_error_of_a_perfect_prediction():
    logged_s = np.random.default_rng(0).normal(100, 1, 6000)
    perfect = BeamTimes(np.arange(6000) // 3, logged_s, np.full(6000, 100.0))
    assert perfect.scatter_percent == pytest.approx(perfect.mae_percent, rel=0.03)
