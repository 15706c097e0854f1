"""What a site stored in any format still opens, and still gives its numbers."""

import json
import shutil

import msgspec
import pytest

from helpers import ROOT, ioncheck, ioncheck_model
from ioncheck import CheckResult

KEPT = ["pulses", "time_s", "time_interval_s", "output_cgy_per_mu", "mu"]


@pytest.fixture(params=sorted((ROOT / "tests" / "fixtures").glob("format-*")), ids=lambda p: p.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_the_machine_gives_the_stored_numbers_and_keeps_its_release(stored):
    then = json.loads((stored / "result.json").read_bytes())["plans"]
    now = ioncheck("check", stored / "plans", "--machine", stored / "machine", "--json").json
    assert [plan["beams"][0]["provenance"]["model"] for plan in then] == ["timing", "output"]
    for old_plan, new_plan in zip(then, now["plans"], strict=True):
        (old,), (new,) = old_plan["beams"], new_plan["beams"]
        assert (new["status"], new["provenance"]) == (old["status"], old["provenance"])
        assert new["provenance"]["release"].startswith("released by")
        for key in KEPT:
            assert new[key] == (old[key] and pytest.approx(old[key], rel=1e-3)), key


def test_the_result_opens_whole(stored):
    content = (stored / "result.json").read_bytes()
    assert json.loads(msgspec.json.decode(content, type=CheckResult).to_json()) == json.loads(
        content
    )


def test_the_other_commands_take_the_machine(stored):
    machine, plan = stored / "machine", stored / "plans" / "scanning.dcm"
    compared = ioncheck("compare", plan, "--machine", machine, "--json").json["plans"][0]
    assert compared["room"]["room_time_s"] == pytest.approx(720 + compared["time_s"], abs=0.1)
    assert ioncheck("dose-rate", plan, "--machine", machine, "--json").json["histograms"]
    assert ioncheck_model("explain", machine).code == 0
    assert ioncheck_model("suggest", machine).code == 0
