import json

import msgspec
import numpy as np
import pandas as pd
import pydicom
import pytest
from msgspec.structs import astuple

from dose_cases import box_plan, demo_copy, write_log
from helpers import grid_layer, ioncheck, save, small_plan
from ioncheck.dose import Motion, Phantom, simulate_interplay
from ioncheck.dose.breathing import Breathing
from ioncheck.dose.moving import MovingTarget
from ioncheck.dose.phantom import in_water
from ioncheck.dose.scatter import Scatter
from ioncheck.dose.session import open_session
from ioncheck.machine.registry import DEMO_PLANS

QUICK = ("--amplitude-mm", 10, "--period-s", 4, "--start-phases", 2, "--samples", 1, "--grid-mm", 4)
BREATHING = Motion(amplitude_mm=12, periods_s=[4])


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    return box_plan(tmp_path_factory.mktemp("box") / "plan.dcm")


def scene_of(plan, phantom=None, **inputs):
    session = open_session(plan, for_dose=True, **inputs)
    return in_water(session, phantom or Phantom(), lambda scene: scene)


def figures(coverage):
    return astuple(coverage)[:3]


def test_crossing_beams_need_not_cross_at_the_isocentre(tmp_path):
    centred = DEMO_PLANS / "scanning-coarse.dcm"
    dataset = pydicom.dcmread(centred)
    # 30 mm to the patient's left is across the first beam, and along the second.
    for point in dataset.IonBeamSequence[0].IonControlPointSequence:
        moved_mm = np.reshape(point.ScanSpotPositionMap, (-1, 2)) + np.array([30, 0])
        point.ScanSpotPositionMap = moved_mm.ravel().tolist()
    phantom = Phantom(isodose_percent=70, grid_mm=4)
    usual, moved = (scene_of(p, phantom).target for p in (centred, save(dataset, tmp_path / "p")))
    assert moved.volume_cc.sum() == pytest.approx(usual.volume_cc.sum(), rel=0.1)
    assert moved.points_mm.mean(0) - usual.points_mm.mean(0) == pytest.approx([30, 0, 0], abs=2)


def test_without_motion_every_scenario_is_the_static_dose(box):
    result = simulate_interplay(box, Motion(amplitude_mm=0), start_phases=2, samples=1)
    assert [(s.period_s, s.start_phase) for s in result.scenarios] == [
        (period_s, phase) for period_s in (2, 4, 5) for phase in (0, 0.5)
    ]
    for other in (*result.scenarios, *result.other_scenarios, result.blurred):
        assert figures(other) == pytest.approx(figures(result.static), abs=0.011)


def test_many_fractions_converge_on_the_blurred_dose(box):
    result = simulate_interplay(box, BREATHING, start_phases=5, samples=1, fractions=1000)
    first, *_, last = result.courses
    assert first.worst.d98 < result.blurred.d98 - 5 < result.static.d98 - 5
    assert figures(last.median)[:2] == pytest.approx(figures(result.blurred)[:2], abs=0.7)

    scene, breathing = scene_of(box), Breathing.regular(4, 12)
    target = MovingTarget(scene, BREATHING.unit_vector(), 6)
    deliveries = [scene.beams[0].timed.delivery()]
    doses = [target.dose(deliveries, breathing, [start]) for start in np.arange(100) / 100]
    assert np.abs(doses[0] - target.blurred(breathing)).max() > 10
    assert np.abs(np.mean(doses, axis=0) - target.blurred(breathing)).max() < 0.5


@pytest.mark.parametrize(
    ("gantry_deg", "direction", "towards"),
    [
        (0, "superior-inferior", (0, 0, 1)),
        (90, "posterior-anterior", (0, 1, 0)),
        (40, "3,0,4", (-0.6, 0, -0.8)),
    ],
)
def test_a_spot_given_at_inhalation_lands_behind_the_target(
    tmp_path, gantry_deg, direction, towards
):
    plan = save(small_plan(grid_layer(150, 1, 1), gantry_deg=gantry_deg), tmp_path / "plan.dcm")
    scene = scene_of(plan, Phantom(isodose_percent=50))
    target = MovingTarget(scene, Motion(direction=direction).unit_vector(), 3)
    log = write_log(tmp_path / "log.csv", [(0, 0, 0, 150, 6)])
    deliveries = [open_session(plan, for_dose=False, logs=[log]).beams[0].delivery()]
    inhaled, exhaled = (target.dose(deliveries, Breathing.regular(4, 6), [s]) for s in (0, 0.5))
    moved_mm = (inhaled - exhaled) @ (scene.target.points_mm - scene.target.points_mm.mean(0))
    assert moved_mm / np.linalg.norm(moved_mm) @ towards > 0.9


def test_two_spots_half_a_breath_apart_pile_up_or_part(tmp_path):
    """They lie 12 mm apart along the motion, and the target moves 12 mm between them."""
    plan = save(small_plan(grid_layer(220, 1, 2, 12.0)), tmp_path / "plan.dcm")
    log = write_log(tmp_path / "log.csv", [(0, 0, 0, 220, 6), (2000, 0, 12, 220, 6)])
    scene = scene_of(plan, logs=[log])
    target, breathing = MovingTarget(scene, BREATHING.unit_vector(), 6), Breathing.regular(4, 12)
    piled, parted = (
        target.dose([scene.beams[0].timed.delivery()], breathing, [s]) for s in (0, 0.5)
    )
    middle = np.abs(scene.target.points_mm - (0, 0, 6)).sum(1).argmin()
    # With g the spot's profile 6 mm off its axis, these are 2, 2g and 2g^4.
    g = target.static[middle] / piled[middle]
    assert 0.5 < g < 0.9
    assert parted[middle] / piled[middle] == pytest.approx(g**4, rel=0.05)


def test_a_structure_is_the_target_and_the_real_plan_covers_it(data):
    ramp = data / "real" / "ramp"
    ran = ioncheck(
        *("interplay", ramp / "plan.dcm", "--machine", "demo-s250i", *QUICK, "--json"),
        *("--structures", ramp / "structures.dcm", "--target", "Cube101010"),
    )
    assert (ran.code, ran.json["status"], ran.json["what_if"]) == (1, "review", True)
    assert ran.json["target"]["volume_cc"] == pytest.approx(10 * 10 * 10.5, rel=0.01)
    assert ran.json["static"]["d95"] > 80 and ran.json["static"]["d98"] > ran.json["blurred"]["d98"]


def test_sampled_times_follow_the_models_interval_and_orders_vary(box):
    timed, rng = open_session(box, for_dose=True).beams[0], np.random.default_rng(1)
    scatter = Scatter.of(timed, rng)
    assert any((order.spot != timed.delivery().spot).any() for order in scatter.orders)
    same_order = Scatter.around(timed, [timed.delivery()])
    times_s = [same_order.draw(rng).timeline.time_s for _ in range(2000)]
    interval_s = ioncheck("check", box, "--json").json["plans"][0]["beams"][0]["time_interval_s"]
    assert np.percentile(times_s, [2.5, 97.5]) == pytest.approx(interval_s, rel=0.02)


def test_repainting_advice_is_the_least_and_costs_what_a_check_says(box, tmp_path):
    def advice(goal):
        return simulate_interplay(box, BREATHING, start_phases=3, samples=0, d98_goal=goal)

    plain = advice(1)
    assert "No more paintings" in plain.repainting.advice
    assert "cannot undo" in advice(99).repainting.advice
    goal = min(scenario.d98 for scenario in plain.scenarios) + 3
    found = advice(goal).repainting
    best = found.options[0]
    assert best.worst_d98 >= goal and best.paintings > 1 and "4D recalculation" in found.advice

    machine = demo_copy(tmp_path / "m", '# repainting = "layer"', f'repainting = "{best.mode}"')
    painted = box_plan(tmp_path / "painted.dcm", paintings=best.paintings)
    after_s, before_s = (
        ioncheck("check", plan, "--machine", machine, "--json").json["plans"][0]["beams"][0][
            "time_s"
        ]
        for plan in (painted, box)
    )
    assert best.extra_s == pytest.approx(after_s - before_s, abs=0.06)


def test_logs_stand_beside_the_predictions(data, tmp_path):
    site = data / "site"
    logs = [part for log in site.glob("logs/P002_*") for part in ("--log", log)]
    plan = ("interplay", site / "plans" / "P002.dcm", "--machine", "demo-s250i", *QUICK)
    result = ioncheck(*plan, *logs, "--json", "--out", tmp_path).json
    assert [(s["source"], s["fraction"]) for s in result["scenarios"][::2]] == [
        ("log", fraction) for fraction in (1, 2, 3)
    ]
    assert {s["source"] for s in result["other_scenarios"]} == {"known sequence", "plan", "sampled"}
    assert "Patient Position" in " ".join(result["reasons"])
    assert json.loads(next(tmp_path.glob("*.json")).read_text()) == result
    assert next(tmp_path.glob("*.html")).read_text("utf-8").count("data:image/png") == 3

    mixed = ioncheck(*plan, "--log", site / "logs" / "P002_b2_f1.csv.gz", "--json").json
    assert [beam["times_from"] for beam in mixed["beams"]] == ["plan", "log"]
    assert any(reason.startswith("Beam 1: From the plan alone") for reason in mixed["reasons"])
    other = ioncheck(*plan, "--log", site / "logs" / "P003_b1_f1.csv.gz")
    assert (other.code, "plan_uid" in other.err) == (2, True)


def test_a_plan_alone_is_never_ok_but_its_own_pulses_can_be(tmp_path):
    plan = (DEMO_PLANS / "scanning-coarse.dcm", "--beam", 1)
    options = (*QUICK, "--isodose-percent", 70)
    alone = ioncheck("interplay", *plan, *options)
    assert alone.code == 1
    for words in ("review", "plan alone", "superior-inferior", "screening", "not for patients"):
        assert words in alone.out
    ioncheck("timeline", *plan, "--out", tmp_path / "log.csv")
    with_log = ("interplay", *plan, *options, "--log", tmp_path / "log.csv", "--json")
    assert "ioncheck's own" in " ".join(ioncheck(*with_log).json["reasons"])
    pd.read_csv(tmp_path / "log.csv").drop(columns="note").to_csv(tmp_path / "log.csv", index=False)
    logged = ioncheck(*with_log).json
    assert [reason for reason in logged["reasons"] if "Patient Position" not in reason] == []
    predicted = [s["d98"] for s in logged["other_scenarios"] if s["source"] == "plan"]
    assert [s["d98"] for s in logged["scenarios"]] == pytest.approx(predicted, abs=0.05)


@pytest.mark.parametrize("command", [("interplay", *QUICK), ("dose-rate",)])
def test_no_number_without_beam_data_or_a_known_machine(box, tmp_path, command):
    bare = demo_copy(tmp_path / "bare", "\n[beam_data]", None)
    elsewhere = box_plan(tmp_path / "plan.dcm", machine="Elsewhere")
    for arguments, words in (((box, "--machine", bare), "no beam data"), ((elsewhere,), "unknown")):
        ran = ioncheck(*command, *arguments, "--json", "--out", tmp_path / "out")
        assert (ran.code, ran.json["status"], ran.json["target"]) == (1, "not_checked", None)
        assert words in ran.json["reasons"][0]
        assert not ran.json.get("scenarios") and not ran.json.get("histograms")
        assert words in ioncheck(*command, *arguments).out


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[2.66, 333.2]", "[333.2, 2.66]", "must rise"),
        ("[2.66, 333.2]", "[2.66]", "1 values for 2 energies"),
        ("\nspot_sigma_mm = 3.8", "\nspot_sigma_mm = nan", "spot_sigma_mm"),
    ],
)
def test_bad_beam_data(box, tmp_path, old, new, words):
    ran = ioncheck("interplay", box, *QUICK, "--machine", demo_copy(tmp_path / "m", old, new))
    assert (ran.code, "machine.toml" in ran.err, words in ran.err) == (2, True, True)


def test_the_amplitude_must_be_given(box):
    ran = ioncheck("interplay", box)
    assert (ran.code, "--amplitude-mm" in ran.err) == (2, True)


def test_a_measured_sinusoid_gives_the_regular_result(box, tmp_path):
    time_s = np.arange(0, 13, 0.02)
    rows = np.column_stack([time_s, 6 * np.sin(np.pi * time_s / 2)])
    np.savetxt(tmp_path / "t.csv", rows, delimiter=",", header="time_s,position_mm", comments="")
    measured, regular = (
        simulate_interplay(box, motion, start_phases=[0.3], samples=0)
        for motion in (Motion(trace=tmp_path / "t.csv"), BREATHING)
    )
    expected = msgspec.to_builtins(regular.scenarios[0])
    assert msgspec.to_builtins(measured.scenarios[0]) == pytest.approx(expected, abs=0.2)


def test_a_label_stays_text_and_a_peaked_dose_is_pointed_out(tmp_path):
    dataset = pydicom.dcmread(box_plan(tmp_path / "plan.dcm"))
    dataset.RTPlanLabel = "<b>$x$</b>"
    ran = ioncheck(
        *("interplay", save(dataset, tmp_path / "plan.dcm"), *QUICK),
        *("--isodose-percent", 99, "--out", tmp_path, "--fractions", 1),
    )
    assert "<b>" not in next(tmp_path.glob("*.html")).read_text("utf-8")
    assert "not flat" in ran.out
