import ast
import datetime
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import ROOT
from ioncheck import check_plans
from ioncheck.machine.registry import DEMO_PLANS
from scattered_set import write_scattered_set

STAND_INS = Path(__file__).parent / "stand_ins"
SOURCE = ROOT / "scripts" / "raystation" / "ioncheck_raystation.py"
PLAN = DEMO_PLANS / "scanning.dcm"
CANNED = "echo 'Plan A: ok'; echo 'Beam 1: ok; planned 12.5 MU'"


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Planner:
    """Says yes to the questions that hold one of these words."""

    def __init__(self, *yes_to, chosen=(0,)):
        self.yes_to, self.chosen, self.asked, self.told = yes_to, chosen, [], []
        self.tell, self.offer = self.told.append, self.ask

    def ask(self, question):
        self.asked.append(question)
        return any(word in question for word in self.yes_to)

    def choose(self, names, first):
        self.names = names
        return self.chosen

    def close(self):
        pass


@pytest.fixture
def ray(site, monkeypatch):
    """RayStation with the demo plan open. `run` uses a canned engine unless told otherwise."""
    monkeypatch.setenv("PLAN_FILE", str(PLAN))
    api = load(STAND_INS / "connect.py")
    monkeypatch.setitem(sys.modules, "raystation", api)

    def run(planner, *options, engine=CANNED):
        site.scripts(*options, **({"python": site.program("engine", engine)} if engine else {}))
        script = load(site.root / SOURCE.name)
        script.webbrowser = SimpleNamespace(open=site.opened.write_text)
        script.main(planner)
        return "\n".join(planner.told)

    def open_(beam_set, *others):
        api.current.update(BeamSet=beam_set, Case=api.Case(beam_set, *others))

    names = {name.lower(): value for name, value in api.current.items()}
    return SimpleNamespace(api=api, run=run, open=open_, **names)


def test_it_is_python_3_6_with_the_standard_library_only():
    tree = ast.parse(SOURCE.read_text("ascii"), feature_version=(3, 6))
    imported = {n.module for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)} | {
        alias.name for n in ast.walk(tree) if isinstance(n, ast.Import) for alias in n.names
    }
    foreign = {name.split(".")[0] for name in imported} - sys.stdlib_module_names
    assert foreign == {"connect", "raystation"}


def test_as_a_program_it_gives_the_numbers_of_check(site, tmp_path):
    site.scripts()
    # RayStation's own libraries must not reach the engine.
    (tmp_path / "numpy.py").write_text("raise SystemExit('the wrong numpy')")
    ran = subprocess.run(
        [sys.executable, site.root / SOURCE.name],
        env=os.environ
        | {"PYTHONPATH": f"{STAND_INS}:{tmp_path}", "PLAN_FILE": str(PLAN), "LC_ALL": "de_DE"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    expected = json.loads(check_plans(PLAN).to_json())["plans"][0]["beams"]
    (result,) = site.reports.glob("*/*.json")
    for beam, same in zip(
        json.loads(result.read_text())["plans"][0]["beams"], expected, strict=True
    ):
        assert beam == same
        assert f"; {beam['time_s']:.1f} s" in ran.stdout
    assert "MU not checked; simulated, not for patients" in ran.stdout
    assert site.opened.read_text() == result.with_suffix(".html").as_uri()


def test_a_verification_plan_and_its_dose_give_the_mu_of_a_batch(ray, tmp_path):
    files = write_scattered_set(tmp_path / "export")
    ray.open(ray.api.BeamSet("Clinical", files["clinical"], "DoubleScattering"))

    def verification(label):
        def export(ExportFolderPath, ExportBeamSet, ExportBeamSetBeamDose, **_):
            assert label == "Clinical"
            for name in ["verification"] * ExportBeamSet + ["dose"] * ExportBeamSetBeamDose:
                shutil.copy(files[name], ExportFolderPath)

        of = SimpleNamespace(DicomPlanLabel=label)
        return SimpleNamespace(OfRadiationSet=of, ScriptableQADicomExport=export)

    ray.plan.VerificationPlans = [verification("Boost"), verification("Clinical")]
    told = ray.run(Planner(), engine=None)
    mu = check_plans(tmp_path / "export").plans[0].beams[0].mu
    assert told.startswith("Plan Clinical: ")
    assert f"calculated {mu:.1f} MU" in told
    assert "without its beam doses" in told
    assert "without one of its verification plans" not in told


def test_several_beam_sets_are_ranked(ray, site):
    coarse, photons = (ray.api.BeamSet(n, DEMO_PLANS / "scanning-coarse.dcm") for n in "CX")
    photons.Modality = "Photons"
    ray.open(ray.beamset, coarse)
    plans = [SimpleNamespace(BeamSets=[coarse, photons, ray.beamset])]
    ray.api.current["Case"].TreatmentPlans = plans
    planner = Planner(chosen=(0, 1))
    told = ray.run(planner, engine=None)
    assert planner.names == ["Plan:Open", "Plan:C"]
    assert told.startswith("Plan:C: ok, rank 1")
    assert f"rank 2, {check_plans(PLAN).plans[0].totals[0].time_s:.1f} s" in told
    assert told.count("MU not checked; simulated, not for patients") == 2
    assert site.opened.read_text().endswith(".html")


@pytest.mark.parametrize("agrees", [False, True])
def test_it_asks_before_saving(agrees, ray):
    ray.patient.ModificationInfo = None
    told = ray.run(Planner(*["undo history"] * agrees))
    assert (ray.patient._saves, "Plan A: ok" in told) == (agrees, agrees)


@pytest.mark.parametrize("agrees", [False, True])
def test_it_shows_export_warnings_before_going_on(agrees, ray):
    ray.case._warnings = ["The plan is not approved."]
    told = ray.run(Planner(*["The plan is not approved."] * agrees))
    assert ray.case._exports == [(False, 0o700)] + [(True, 0o700)] * agrees
    assert ("Plan A: ok" in told) == agrees


def test_what_stands_in_the_way_is_explained(ray, site):
    assert "gave no result within 1 s" in ray.run(
        Planner(), "--timeout-s", 1, engine="exec sleep 9"
    )
    assert "No module" in ray.run(Planner(), engine="echo No module named ioncheck >&2; exit 1")
    assert "could not be started" in ray.run(Planner(), "--python", site.root / "missing")
    ray.case._blocked = True
    assert "could not export: The machine is not commissioned." in ray.run(Planner())
    ray.beamset.Modality = "Photons"
    assert "proton plans only" in ray.run(Planner())
    del ray.api.current["BeamSet"]
    assert "No BeamSet is open" in ray.run(Planner())


def test_the_summary_joins_the_planners_text_only_if_wanted(ray):
    ray.plan.Comments = "Mind the hip.\r\n"
    ray.run(Planner())
    assert (ray.plan.Comments, ray.patient._saves) == ("Mind the hip.\r\n", 0)
    for _ in range(2):
        assert "UID" not in ray.run(Planner("comment"))
    assert ray.plan.Comments.startswith("Mind the hip.\r\n")
    assert ray.plan.Comments.count("planned 12.5 MU") == 1
    assert f"Checked {datetime.date.today()}" in ray.plan.Comments


def test_it_says_when_the_summary_changed_the_uid(ray):
    ray.patient.Save = lambda: setattr(ray.beamset.ModificationInfo, "DicomUID", "1.2.4")
    assert "from 1.2.3 to 1.2.4" in ray.run(Planner("comment"))
    del ray.beamset.ModificationInfo.DicomUID
    assert "does not tell whether the plan's UID changed" in ray.run(Planner("comment"))


@pytest.mark.parametrize("review", [SimpleNamespace(ApprovalStatus="Approved"), object()])
def test_an_approved_plan_is_left_alone(review, ray):
    ray.beamset.Review, planner = review, Planner("comment")
    assert "Plan A: ok" in ray.run(planner)
    assert (planner.asked, ray.plan.Comments) == ([], "")


@pytest.fixture(scope="module")
def with_summary():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "raystation", SimpleNamespace())
        return load(SOURCE).with_summary


@given(before=st.text(), place=st.floats(0, 1))
def test_no_word_that_a_planner_types_is_ever_lost(with_summary, before, place):
    comment = with_summary(before, "A", "first")
    cut = round(place * len(comment))
    typed = comment[:cut] + " MINE " + comment[cut:]
    again = with_summary(with_summary(typed, "B", "boost"), "A", "second")
    assert all(word in again for word in (" MINE ", "boost", "second", before[:cut], before[cut:]))
