import csv
import json
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from pathlib import Path

from helpers import grid_layer, ioncheck, save, small_plan
from ioncheck import check_plans
from ioncheck.batch import checker
from ioncheck.status import SIMULATED


def write_plans(folder, count):
    """Plan n has 3 x (n + 1) spots."""
    return [
        save(small_plan(grid_layer(150, columns=n + 1), name=f"P{n}"), folder / f"{n:03}.dcm")
        for n in range(count)
    ]


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_processes_and_threads_give_the_serial_result_in_order(tmp_path):
    write_plans(tmp_path, 5)
    (tmp_path / "002.dcm").write_bytes((tmp_path / "002.dcm").read_bytes()[:-200])
    serial = check_plans(tmp_path)
    assert [p.beams[0].spots if p.beams else None for p in serial.plans] == [3, 6, None, 12, 15]
    with ThreadPoolExecutor(3) as threads:
        assert check_plans(tmp_path, executor=threads) == serial
    ran = ioncheck("check", tmp_path, "--jobs", 2, "--json")
    assert (ran.code, ran.json) == (2, json.loads(serial.to_json()))


def test_the_csv_has_a_row_a_beam_with_what_the_status_covers(tmp_path):
    plan = small_plan(machine="other", name="=1+1")
    plan.IonBeamSequence[0].BeamName = 'é,"x'
    save(plan, tmp_path / "in" / "a.dcm")
    (tmp_path / "in" / "b.dcm").write_bytes(b"broken")
    ioncheck("check", tmp_path / "in", "--machine", "demo-s250i", "--csv", tmp_path / "t.csv")
    beam, broken = read_csv(tmp_path / "t.csv")
    assert (beam["plan_label"], beam["name"], beam["spots"]) == ("'=1+1", 'é,"x', "18")
    assert all(mark in beam["covers"] for mark in ("MU not checked", "what-if", SIMULATED))
    assert broken["status"] == "not_checked"
    assert "b.dcm" in broken["error"]


def test_a_long_batch_gets_a_line_a_plan_and_a_tally(tmp_path):
    write_plans(tmp_path, 21)
    *lines, tally = ioncheck("check", tmp_path).out.splitlines()
    assert len(lines) == 21
    assert all("review" in line and "MU not checked" in line for line in lines)
    assert tally.startswith("21 plans: 21 review.")


def test_two_files_with_one_uid_keep_their_own_reports(tmp_path):
    for columns in (2, 3):
        save(small_plan(grid_layer(150, columns)), tmp_path / "in" / str(columns) / "plan.dcm")
    first, second = check_plans(tmp_path / "in", out=tmp_path / "out").plans
    assert first.uid == second.uid
    suffixes = sorted(path.suffix for path in (tmp_path / "out").iterdir())
    assert suffixes == [".dcm"] * 2 + [".html"] * 3 + [".json"] * 2
    for plan, spots in ((first, 6), (second, 9)):
        assert (
            json.loads(Path(plan.reports[-1]).read_text())["plans"][0]["beams"][0]["spots"] == spots
        )


def test_a_report_that_cannot_be_made_costs_neither_the_numbers_nor_the_other_reports(tmp_path):
    plan = small_plan()
    del plan.StudyInstanceUID
    ran = ioncheck(
        "check", save(plan, tmp_path / "a.dcm"), "--out", tmp_path / "out", "--pdf", "--json"
    )
    (result,) = ran.json["plans"]
    assert ran.code == 2
    assert result["error"].count("StudyInstanceUID is missing") == 1
    assert result["beams"][0]["time_s"] > 0
    assert sorted(path.suffix for path in (tmp_path / "out").iterdir()) == [
        ".html",
        ".json",
        ".pdf",
    ]


def test_a_folder_that_cannot_be_written_leaves_the_numbers_on_the_terminal(tmp_path):
    write_plans(tmp_path / "in", 2)
    (tmp_path / "file").touch()
    out = tmp_path / "file" / "out"
    ran = ioncheck("check", tmp_path / "in", "--out", out, "--csv", out / "t.csv")
    assert ran.code == 2
    assert ran.out.count("s a fraction") == 2
    assert all(f"{name}: cannot be written" in ran.err for name in ("t.csv", "index.html", ".json"))


def test_no_output_takes_the_place_of_a_plan(tmp_path):
    (path,) = write_plans(tmp_path, 1)
    content = path.read_bytes()
    ran = ioncheck("check", path, "--csv", path)
    assert (ran.code, path.read_bytes()) == (2, content)

    named_like_its_report = Path(check_plans(path, out=tmp_path).plans[0].reports[0])
    path.replace(named_like_its_report)
    (result,) = check_plans(tmp_path, out=tmp_path).plans
    assert "would overwrite" in result.error
    assert named_like_its_report.read_bytes() == content


def test_an_unforeseen_error_stops_one_plan_and_quotes_nothing(tmp_path, monkeypatch):
    paths, check_job = write_plans(tmp_path, 3), checker.check_job

    def faulty(job, *rest):
        return {}["Doe^Jane"] if job.path == paths[1] else check_job(job, *rest)

    monkeypatch.setattr(checker, "check_job", faulty)
    with ThreadPoolExecutor(2) as threads:
        first, second, third = check_plans(tmp_path, executor=threads).plans
    assert first.beams and third.beams
    assert "KeyError" in second.error and "Doe" not in second.error


def test_plans_that_a_dead_pool_never_checked_are_errors(tmp_path):
    class Dying(ThreadPoolExecutor):
        def submit(self, function, job):
            if job.path.name != "000.dcm":
                raise BrokenExecutor
            return super().submit(function, job)

    write_plans(tmp_path, 2)
    with Dying() as pool:
        result = check_plans(tmp_path, executor=pool)
    assert result.plans[0].beams
    assert "died" in result.plans[1].error
    assert result.exit_status == 2
