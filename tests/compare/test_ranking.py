import copy
import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import grid_layer, ioncheck, save, small_plan
from ioncheck import Status, check_plans, compare_plans
from ioncheck.compare import ComparedPlan
from ioncheck.compare.ranking import fraction_interval_s, ranked
from ioncheck.machine.registry import DEMO_PLANS
from ioncheck_model.simulate.plans import item, plan_dataset, scanned_beam

FINE, COARSE = DEMO_PLANS / "scanning.dcm", DEMO_PLANS / "scanning-coarse.dcm"


def two_beams(name="two", **values):
    beams = [scanned_beam(n, "demo-s250i", [grid_layer(150), grid_layer(147)]) for n in (1, 2)]
    return plan_dataset(name, beams, **values)


def test_the_demo_plans_are_ranked_with_the_times_of_a_check():
    ran = ioncheck("compare", FINE, COARSE, "--json")
    coarse, fine = ran.json["plans"]
    assert (ran.code, coarse["file"], coarse["rank"], fine["rank"]) == (0, str(COARSE), 1, 2)
    checked = check_plans(FINE).plans[0]
    assert fine["time_s"] == checked.totals[0].time_s
    assert fine["time_interval_s"][0] < fine["time_s"] < fine["time_interval_s"][1]
    difference = fine["difference"]
    assert difference["time_s"] == pytest.approx(fine["time_s"] - coarse["time_s"])
    assert sum(difference["by_cause_s"].values()) == pytest.approx(difference["time_s"], abs=0.02)
    assert difference["by_cause_s"]["plates"] > 2  # nine more layers


def test_intervals_of_beams_add_in_quadrature_unless_their_errors_are_shared():
    beams = check_plans(FINE).plans[0].beams
    time_s = sum(beam.time_s for beam in beams)
    above_s = [beam.time_interval_s[1] - beam.time_s for beam in beams]
    assert fraction_interval_s(beams, True)[1] == pytest.approx(time_s + math.hypot(*above_s), 1e-4)
    assert fraction_interval_s(beams, False)[0] == pytest.approx(
        sum(beam.time_interval_s[0] for beam in beams)
    )


@given(st.lists(st.tuples(st.integers(10, 40), st.integers(0, 5)), min_size=1, max_size=8))
def test_rows_tie_when_the_interval_of_their_difference_holds_zero(times):
    rows = ranked(
        [
            ComparedPlan(
                name=str(place),
                file="",
                status=Status.OK,
                reasons=[],
                time_s=time_s,
                time_interval_s=(time_s - reach_s, time_s + 2 * reach_s),
            )
            for place, (time_s, reach_s) in enumerate(times)
        ]
    )
    assert [row.time_s for row in rows] == sorted(time_s for time_s, _ in times)
    assert rows[0].rank == 1
    for place, first in enumerate(rows):
        for second in rows[place + 1 :]:
            late_s = first.time_interval_s[1] - first.time_s
            early_s = second.time_s - second.time_interval_s[0]
            apart = (second.time_s - first.time_s) ** 2 > late_s**2 + early_s**2
            assert (second.name in first.tied_with) == (first.name in second.tied_with) != apart
            assert first.rank < second.rank or not apart


def test_nearly_equal_plans_share_a_rank(tmp_path):
    for name, mu in (("a", 2.0), ("b", 8.0)):
        save(small_plan(grid_layer(150, mu=mu), name=name), tmp_path / name / "plan.dcm")
    first, second = compare_plans(tmp_path).plans
    assert first.time_s < second.time_s
    assert (first.rank, second.rank, first.tied_with) == (1, 1, [str(Path("b/plan.dcm"))])


def test_without_intervals_the_order_is_given_with_a_warning(machine_with):
    card = machine_with("") / "timing-card.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"plan_only": None}))
    rows = compare_plans([FINE, COARSE], machine=card.parent).plans
    assert [(row.rank, row.time_interval_s) for row in rows] == [(1, None), (2, None)]
    assert all("time alone" in row.reasons[-1] and row.status == "review" for row in rows)


def test_a_plan_with_an_unchecked_beam_is_never_ranked(tmp_path):
    save(two_beams("partial", metersets=[36, None]), tmp_path / "partial.dcm")
    orphan = two_beams("orphan")
    del orphan.FractionGroupSequence[0].ReferencedBeamSequence[1]
    save(orphan, tmp_path / "orphan.dcm")
    ungrouped = two_beams("ungrouped")
    del ungrouped.FractionGroupSequence
    save(ungrouped, tmp_path / "ungrouped.dcm")
    scattered = DEMO_PLANS / "scattering.dcm"
    ran = ioncheck("compare", tmp_path, scattered, FINE, "--variant", "drop-layers=1", "--json")
    assert (ran.code, [row["file"] for row in ran.json["plans"][:2]]) == (1, [str(FINE)] * 2)
    rest = [(r["rank"], r["time_s"], r["room"], r["status"]) for r in ran.json["plans"][2:]]
    assert rest == [(None, None, None, "not_checked")] * 4


def test_a_boost_is_its_own_row(tmp_path):
    plan = two_beams()
    boost = copy.deepcopy(plan.FractionGroupSequence[0])
    boost.FractionGroupNumber, boost.NumberOfFractionsPlanned = 2, 5
    del boost.ReferencedBeamSequence[0]
    plan.FractionGroupSequence.append(boost)
    plan.DoseReferenceSequence = [item(DoseReferenceNumber=1, TargetPrescriptionDose=70)]
    boosted, main = compare_plans(save(plan, tmp_path / "plan.dcm")).plans
    assert (boosted.name, boosted.fractions, main.fraction_group) == ("plan.dcm (group 2)", 5, 1)
    assert main.time_s == pytest.approx(2 * boosted.time_s)
    assert main.dose_per_fraction_gy == {}  # the 70 Gy belong to both groups


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({"course_gy": 60}, {"course_gy": 66}, "2.00 to 2.20 Gy by their prescription"),
        ({"beam_gy": 1}, {"beam_gy": 0.9}, "1.80 to 2.00 Gy by their sum of beam doses"),
        ({"course_gy": 60}, {"beam_gy": 2}, "2.00 to 4.00 Gy as they state it"),
        ({"course_gy": 60}, {"beam_gy": 0.91}, "not confirmed"),
        ({"course_gy": 60}, {}, "not confirmed"),
        ({"course_gy": 60}, {"course_gy": 40, "fractions": 20}, None),
    ],
)
def test_differing_doses_per_fraction_are_flagged(tmp_path, first, second, words):
    for name, stated in (("a", first), ("b", second)):
        plan = two_beams(name, fractions=stated.get("fractions", 30))
        plan.DoseReferenceSequence = [item(TargetPrescriptionDose=stated.get("course_gy"))]
        for reference in plan.FractionGroupSequence[0].ReferencedBeamSequence:
            reference.BeamDose = stated.get("beam_gy")
        save(plan, tmp_path / f"{name}.dcm")
    for row in compare_plans(tmp_path).plans:
        about_dose = [reason for reason in row.reasons if "dose" in reason]
        assert [words in reason for reason in about_dose] == ([True] if words else [])


def test_an_unreadable_plan_is_listed_and_the_others_are_ranked(tmp_path):
    (tmp_path / "cut.dcm").write_bytes(FINE.read_bytes()[:9000])
    ran = ioncheck("compare", tmp_path, FINE, "--out", tmp_path / "out")
    assert ran.code == 2
    assert "cut.dcm" in ran.err
    (report,) = (tmp_path / "out").glob("*.json")
    assert [row["rank"] for row in json.loads(report.read_text())["plans"]] == [1, None]


@pytest.mark.parametrize(
    "options",
    [
        *(("--hold-s", value) for value in ("0", "nan", "inf")),
        *(("--duty-cycle", value) for value in ("30", "-1", "nan")),
        ("--hold-s", "10", "--duty-cycle", "0.3"),
        ("--quality", "d50"),
        ("--prescription-gy", "6000"),
        *(("--variant", v) for v in ("faster", "aperture=open", "fastest-order=2", "drop-layers")),
        *(("--variant", f"layer-repainting={n}") for n in ("0", "2.5", "101", "9" * 5000)),
        *(("--variant", f"min-spot-mu={mu}") for mu in ("nan", "-1", "1e400")),
    ],
)
def test_a_wrong_call_is_refused(options):
    ran = ioncheck("compare", FINE, *options)
    assert (ran.code, ran.out, ran.err[:6]) == (2, "", "Error:")


def test_reports_keep_users_text_as_text_and_name_no_patient(tmp_path):
    plan = two_beams("<i>x</i>")
    plan.IonBeamSequence[0].BeamName = "<b>\x1b[2J[red]"
    path = save(plan, tmp_path / "$x^$ & y.dcm")
    ran = ioncheck("compare", path, FINE, "--out", tmp_path / "out")
    assert "[red]" in ran.out
    assert "\x1b" not in ran.out
    assert "simulated, not for patients" in ran.out
    page = next((tmp_path / "out").glob("comparison-*.html")).read_text("utf-8")
    assert "&lt;b&gt;" in page
    assert "simulated, not for patients" in page
    assert not any(text in page for text in ("<b>", "<i>", "PHANTOM", "Phantom"))


def test_the_api_gives_a_table():
    table = compare_plans([FINE, COARSE], duty_cycle=0.5).to_dataframe()
    assert table["rank"].tolist() == [1, 2]
    assert table["room.gated_time_s"].tolist() == pytest.approx(2 * table["time_s"], abs=0.06)


def test_a_plain_comparison_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "ioncheck", "compare", FINE, COARSE]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "ioncheck.compare.ranking" in imported
    assert not imported & {"pandas", "scipy", "matplotlib", "jinja2", "highdicom"}
