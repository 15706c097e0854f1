"""Machine folders, and the rules for when a model's results may be `ok`."""

import datetime
import json
import shutil

import pytest
from pydicom import dcmread

from helpers import ioncheck, ioncheck_model, save
from ioncheck import IoncheckError, check_plans
from ioncheck.machine import load_machine
from ioncheck.machine.registry import DEMO_MACHINES, DEMO_PLANS
from ioncheck.machine.sequencer_settings import SequencerSettings, TimingSettings
from ioncheck.machine.settings import decode_settings, settings_template


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture
def room(tmp_path):
    """The demo machine, passed off as a site's own."""
    folder = shutil.copytree(DEMO_MACHINES / "demo-s250i", tmp_path / "machines" / "room")
    edit(folder / "machine.toml", '"demo-s250i"\naliases = []', '"Room 1"\naliases = ["G1"]')
    edit(folder / "timing-card.json", '"simulated": true', '"simulated": false')
    dataset = dcmread(DEMO_PLANS / "scanning.dcm")
    for beam in dataset.IonBeamSequence:
        beam.TreatmentMachineName = "g1"
    save(dataset, tmp_path / "plan.dcm")
    return folder


def checked(room):
    return check_plans(room.parents[1] / "plan.dcm", machines=room.parent).plans[0].beams[0]


def release(room):
    assert ioncheck_model("release", room, "--by", "A Physicist").code == 0


def test_a_model_is_for_review_until_released(room):
    assert "no physicist has signed it off" in checked(room).reasons[0]
    release(room)
    beam = checked(room)
    assert (beam.status, beam.reasons) == ("ok", [])
    assert beam.provenance.release.startswith("released by A Physicist")
    assert "released by A Physicist" in ioncheck("machines", "--machines", room.parent).out


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("machine.toml", "# max_beam_time_s", "max_beam_time_s", "machine.toml has changed"),
        ("timing-card.json", '"charge_pc_per_mu": 3', '"charge_pc_per_mu": 4', "signed it off"),
        (
            "timing-signoff.json",
            str(datetime.date.today() + datetime.timedelta(365)),
            "2020-01-01",
            "review date, 2020-01-01, has passed",
        ),
    ],
)
def test_what_withdraws_a_release(room, file, old, new, reason):
    release(room)
    edit(room / file, old, new)
    beam = checked(room)
    assert (beam.status, reason in beam.reasons[0], beam.time_s > 0) == ("review", True, True)


def test_overriding_a_learned_setting_is_for_review_even_when_released(room):
    before = checked(room)
    edit(room / "machine.toml", "# group_height_mm = 40", "group_height_mm = 15")
    release(room)
    beam = checked(room)
    assert beam.reasons == ["machine.toml overrides the validated sequencer: group_height_mm."]
    assert beam.assumptions["group_height_mm"] == "15 (machine.toml)"
    assert beam.time_s > before.time_s


def test_the_machines_time_limit(room):
    edit(room / "machine.toml", "# max_beam_time_s = 300", "max_beam_time_s = 5")
    assert checked(room).status == "fail"


@pytest.mark.parametrize(
    ("pattern", "damage", "reason"),
    [
        ("*.onnx", lambda content: content[:-100], "not the file that its model card describes"),
        ("*.onnx", lambda content: content[:-1] + b"x", "not the file that its model card"),
        ("timing-card.json", lambda content: content[:500], "is damaged"),
        ("timing-card.json", lambda c: c.replace(b'"format": 1', b'"format": 2'), "newer ioncheck"),
    ],
)
def test_a_damaged_or_newer_model_gives_no_number(room, pattern, damage, reason):
    (path,) = room.glob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    beam = checked(room)
    assert (beam.status, beam.time_s, reason in beam.reasons[0]) == ("not_checked", None, True)


def test_two_machines_with_one_name_give_no_number(room):
    shutil.copytree(room, room.with_name("copy"))
    assert "both answer to g1" in checked(room).reasons[0]


def test_the_environment_names_the_sites_machines(room, monkeypatch):
    monkeypatch.setenv("IONCHECK_MACHINES", str(room.parent))
    listed = json.loads(ioncheck("machines", "--json").out)["machines"]
    assert [machine["name"] for machine in listed] == ["Room 1", "demo-s250", "demo-s250i"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("# group_height_mm", "group_hieght_mm", "unknown field `group_hieght_mm`"),
        ("# max_pulse_pc = 8", "max_pulse_pc = nan", "max_pulse_pc"),
        ("# max_pulse_pc = 8", "max_pulse_pc = 7,5", r"line \d+"),
        ("# max_beam_time_s = 300", "max_beam_time_s = -1", "timing.max_beam_time_s"),
        ("format = 1", "format = 2\nnew_key = 1", "format 2.*Install a newer"),
    ],
)
def test_a_faulty_setting_is_named(room, old, new, message):
    edit(room / "machine.toml", old, new)
    with pytest.raises(IoncheckError, match=rf"machine\.toml.*{message}"):
        load_machine(room)


def test_the_template_shows_every_timing_setting_with_its_default(tmp_path):
    lines = settings_template('A "quoted" name').splitlines()
    for kind, table in ((SequencerSettings, "sequencer"), (TimingSettings, "timing")):
        for key in kind.__struct_fields__:
            line = next(line for line in lines if line.startswith(f"# {key} = "))
            settings = decode_settings(f'name = "x"\n[{table}]\n{line[2:]}'.encode(), tmp_path)
            shown = settings.sequencer.get(key, getattr(settings.timing, key, None))
            if default := getattr(kind(), key):
                assert shown == (list(default) if isinstance(default, tuple) else default)
    assert decode_settings("\n".join(lines).encode(), tmp_path).name == 'A "quoted" name'
