"""The main job, through the command."""

import json
import subprocess
import sys

import jsonschema
import msgspec
import pandas as pd
import pydicom
import pytest

from helpers import ROOT, dicom_errors, grid_layer, installed, ioncheck, save, small_plan
from ioncheck import CheckResult, check_plans, read_plan
from ioncheck.machine.registry import DEMO_MACHINES, DEMO_PLANS
from ioncheck_model.simulate.plans import item, plan_dataset, scanned_beam
from ioncheck_model.simulate.scanning import DEMO

SCHEMA = json.loads((ROOT / "plugin/ioncheck/schema/check-1.json").read_text())
WHAT_IF = ("--machine", "demo-s250i")
SR_KEYS = {
    "BEAM_NUMBER": "number",
    "130797": "meterset",
    "LAYERS": "layers",
    "SPOTS": "spots",
    "PULSES": "pulses",
    "TIME": "time_s",
    "OUTPUT": "output_cgy_per_mu",
    "MU": "mu",
}


def beams_of(ran):
    (plan,) = ran.json["plans"]
    return plan["beams"]


def code(content):
    return content.ConceptNameCodeSequence[0].CodeValue


def check_reports(out, count):
    """Two independent tools accept each SR, and it says what its JSON says."""
    reports = sorted(out.glob("*.dcm"))
    assert len(reports) == count
    for path in reports:
        assert dicom_errors(path) == []
        subprocess.run([installed("dsrdump"), path], check=True, capture_output=True)
        result = json.loads(path.with_suffix(".json").read_bytes())
        jsonschema.validate(result, SCHEMA)
        (plan,) = result["plans"]
        report, source = pydicom.dcmread(path), pydicom.dcmread(plan["file"], force=True)
        for keyword in ("PatientName", "PatientID", "StudyInstanceUID"):
            assert report.get(keyword) == source.get(keyword, "")
        (series,) = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
        assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID

        containers = [content for content in report.ContentSequence if code(content) == "BEAM"]
        for container, beam in zip(containers, plan["beams"], strict=True):
            found = {code(content): content for content in container.ContentSequence}
            numbers = {
                name: float(content.MeasuredValueSequence[0].NumericValue)
                for name, content in found.items()
                if content.ValueType == "NUM"
            }
            assert {key: numbers.get(name) for name, key in SR_KEYS.items()} == pytest.approx(
                {key: beam[key] for key in SR_KEYS.values()}
            )
            interval_s = [numbers[end] for end in ("TIME_LOW", "TIME_HIGH") if end in numbers]
            assert interval_s == pytest.approx(beam["time_interval_s"] or [])
            assert found["STATUS"].ConceptCodeSequence[0].CodeValue == beam["status"].upper()
            assert beam["mu_check"] in found["COVERS"].TextValue
            assert ("not for patients" in found["COVERS"].TextValue) == beam["simulated"]


def test_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = ioncheck("demo")
    assert ran.code == 0
    for words in ("s a fraction", "MU compared", "MU not checked", "simulated, not for patients"):
        assert words in ran.out
    check_reports(tmp_path / "ioncheck-demo", len(check_plans(DEMO_PLANS).plans))


def test_the_demo_times_are_the_simulators():
    path = DEMO_PLANS / "scanning.dcm"
    for beam, result in zip(read_plan(path).beams, check_plans(path).plans[0].beams, strict=True):
        pulses = DEMO.converter.convert(beam)
        assert result.pulses == len(pulses)
        assert result.time_s == pytest.approx(DEMO.true_waits_ms(pulses).sum() / 1e3, rel=0.02)
        assert sum(result.time_breakdown_s.values()) == pytest.approx(result.time_s, abs=0.01)


def test_the_bundled_machines_are_small():
    assert sum(path.stat().st_size for path in DEMO_MACHINES.glob("*/*")) <= 3e6
    assert next(DEMO_MACHINES.glob("*/timing-forest*")).stat().st_size <= 1e6


def test_real_plans_as_what_ifs(data, tmp_path):
    ran = ioncheck("check", data / "real", *WHAT_IF, "--json", "--out", tmp_path)
    assert ran.code == 1
    expected = json.loads((data / "real" / "expected.json").read_text())
    found = {plan["file"]: plan["beams"] for plan in ran.json["plans"]}
    assert set(found) == {str(data / "real" / name) for name in expected}
    for name, beams in expected.items():
        for beam, wanted in zip(found[str(data / "real" / name)], beams, strict=True):
            assert {key: beam[key] for key in wanted} == pytest.approx(wanted)
            assert (beam["status"], beam["what_if"], beam["mu"]) == ("review", True, None)
            assert 0 < beam["time_interval_s"][0] < beam["time_s"] < beam["time_interval_s"][1]
    check_reports(tmp_path, 10)


def test_another_machines_plan_gets_no_number_by_default(data):
    ran = ioncheck("check", data / "real", "--json")
    beams = [beam for plan in ran.json["plans"] for beam in plan["beams"]]
    assert {(b["status"], b["time_s"], b["pulses"]) for b in beams} == {("not_checked", None, None)}
    assert all("--machine" in beam["reasons"][0] for beam in beams)
    assert ran.code == 1


def test_awkward_plans(data, tmp_path):
    ran = ioncheck("check", data / "awkward", *WHAT_IF, "--json", "--out", tmp_path)
    assert ran.code == 2
    plans = {plan["file"]: plan for plan in ran.json["plans"]}
    time_s = {}
    for name, wanted in json.loads((data / "awkward" / "expected.json").read_text()).items():
        plan = plans[str(data / "awkward" / name)]
        assert bool(plan["error"]) == (not plan["beams"]) == wanted.get("refused", False)
        untimed = [b["number"] for b in plan["beams"] if b["status"] == "not_checked"]
        assert untimed == wanted.get("not_checked", [])
        timed = [beam for beam in plan["beams"] if beam["time_s"]]
        for beam, facts in zip(timed, wanted.get("beams", []), strict="beams" in wanted):
            assert {key: beam[key] for key in facts} == pytest.approx(facts)
        time_s[name] = timed and timed[0]["time_s"]
    assert time_s["five_paintings.dcm"] > 2 * time_s["stripped_attributes.dcm"]
    check_reports(tmp_path, 9)


def test_names_stay_text_in_the_terminal(tmp_path):
    dataset = small_plan()
    dataset.IonBeamSequence[0].BeamName = "[red]a\x1b[2J"
    ran = ioncheck("check", save(dataset, tmp_path / "plan.dcm"))
    assert "[red]a\N{REPLACEMENT CHARACTER}[2J" in ran.out


def test_a_simulated_machine_is_ok_only_on_its_own_plans(tmp_path):
    dataset = pydicom.dcmread(DEMO_PLANS / "scanning.dcm")
    dataset.PatientID = "REAL"
    beam = beams_of(ioncheck("check", save(dataset, tmp_path / "plan.dcm"), "--json"))[0]
    assert (beam["status"], beam["what_if"], beam["simulated"]) == ("review", False, True)


def test_totals_leave_out_continuations_and_are_never_partial(tmp_path):
    beams = [scanned_beam(n, "demo-s250i", [grid_layer(150)]) for n in (1, 2, 3)]
    beams[2].TreatmentDeliveryType = "CONTINUATION"
    (plan,) = check_plans(save(plan_dataset("p", beams), tmp_path / "plan.dcm")).plans
    assert plan.totals[0].time_s == pytest.approx(2 * plan.beams[0].time_s)
    beams[1].RadiationType = "ION"
    (plan,) = check_plans(save(plan_dataset("p", beams), tmp_path / "plan.dcm")).plans
    assert (plan.status, plan.totals[0].time_s) == ("not_checked", None)


@pytest.mark.parametrize(
    ("element", "vr", "value", "reason"),
    [
        (0x57, "CS", "WOBBLY", "collimation mode WOBBLY is unknown"),
        (0x64, "OB", b"\1\2", "Converter data that ioncheck cannot read"),
    ],
)
def test_what_cannot_be_read_is_for_review(tmp_path, element, vr, value, reason):
    dataset = small_plan()
    block = dataset.IonBeamSequence[0].private_block(0x4001, "RAYSEARCHLABS 2.0", create=True)
    block.add_new(element, vr, value)
    dataset.save_as(tmp_path / "plan.dcm", implicit_vr=True, little_endian=True)
    (beam,) = beams_of(ioncheck("check", tmp_path / "plan.dcm", "--json"))
    assert beam["time_s"] and any(reason in found for found in beam["reasons"])


def test_the_plans_duration_limit_fails_a_beam_but_keeps_its_time(tmp_path):
    dataset = small_plan()
    dataset.FractionGroupSequence[0].ReferencedBeamSequence[0].update(
        item(BeamDeliveryDurationLimit=0.5)
    )
    (beam,) = beams_of(ioncheck("check", save(dataset, tmp_path / "plan.dcm"), "--json"))
    assert (beam["status"], beam["time_s"] > 0.5) == ("fail", True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "absent.dcm"], "absent.dcm: no such file"),
        (["check", "."], "No RT Ion Plan found"),
        (["check", DEMO_PLANS, "--machine", "s251"], "s251: neither a folder"),
        (["check", DEMO_PLANS, "--dose-gy", "1=2"], "for one plan only"),
        (["check", DEMO_PLANS / "scanning.dcm", "--dose-gy", "1=2"], "not a scattered beam"),
        (["check", DEMO_PLANS, "--dose-gy", "1=nan"], "as in 1=1.82"),
        (["timeline", DEMO_PLANS / "scanning.dcm", "--beam", 5, "--out", "t.csv"], "no beam 5"),
    ],
)
def test_a_wrong_call(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    ran = ioncheck(*arguments)
    assert (ran.code, message in ran.err) == (2, True)


def test_the_api_gives_what_the_command_prints():
    result = check_plans(DEMO_PLANS)
    assert json.loads(result.to_json()) == ioncheck("check", DEMO_PLANS, "--json").json
    table = result.to_dataframe()
    assert table.time_s.sum() == pytest.approx(sum(p.totals[0].time_s or 0 for p in result.plans))


def test_the_published_schema_is_the_results_own():
    assert json.loads(json.dumps(msgspec.json.schema(CheckResult)))["$defs"] == SCHEMA["$defs"]


def test_a_timeline_can_be_timed_again_as_a_pulse_table(tmp_path):
    plan, first, second = DEMO_PLANS / "scanning.dcm", tmp_path / "a.csv", tmp_path / "b.csv"
    assert ioncheck("timeline", plan, "--beam", 2, "--out", first).code == 0
    table, beam = pd.read_csv(first), check_plans(plan).plans[0].beams[1]
    assert (len(table), table.time_ms.iloc[0]) == (beam.pulses, 0)
    assert table.time_ms.iloc[-1] == pytest.approx(beam.time_s * 1e3, abs=1)
    assert table.charge_pc.sum() == pytest.approx(beam.meterset * 3)
    assert "not for patients" in table.note[0]

    table.drop(columns="time_ms").to_csv(first, index=False)
    assert ioncheck("timeline", first, *WHAT_IF, "--out", second).code == 1
    assert pd.read_csv(second).time_ms.to_numpy() == pytest.approx(table.time_ms, rel=0.002)

    table.iloc[:, :10].to_csv(first, index=False)
    assert "trained with leaf columns" in ioncheck("timeline", first, *WHAT_IF, "--out", second).err


@pytest.mark.parametrize("plan", sorted(path.name for path in DEMO_PLANS.iterdir()))
def test_a_plain_check_imports_nothing_heavy(plan):
    command = [sys.executable, "-X", "importtime", "-m", "ioncheck", "check", DEMO_PLANS / plan]
    ran = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "onnxruntime" in imported
    heavy = {"pandas", "highdicom", "matplotlib", "jinja2", "scipy", "pynetdicom", "sklearn"}
    assert not imported & heavy
