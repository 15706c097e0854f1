"""What the forest cannot see in a beam must still keep it from `ok`."""

import json
import shutil

import pytest

from helpers import grid_layer, save, small_plan
from ioncheck import check_plans, predict_timelines
from ioncheck.machine.registry import DEMO_MACHINES
from ioncheck.plan import private
from ioncheck_model.sign_off import release_model
from ioncheck_model.simulate.plans import item


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """The demo machine, passed off as a site's own."""
    folder = shutil.copytree(DEMO_MACHINES / "demo-s250i", tmp_path_factory.mktemp("m") / "room")
    card = folder / "timing-card.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"simulated": False}))
    release_model(folder, by="A Physicist")
    return folder


@pytest.fixture
def plan():
    return small_plan(grid_layer(150, 5, 5, 6.0), grid_layer(147, 5, 5, 6.0))


@pytest.fixture
def checked(machine, tmp_path):
    def run(dataset):
        return check_plans(save(dataset, tmp_path / "plan.dcm"), machine=machine).plans[0].beams

    return run


@pytest.mark.parametrize(
    ("keyword", "value", "status", "words"),
    [
        ("ScanSpotReorderingAllowed", "NOT ALLOWED", "review", "fixed order"),
        ("SnoutPosition", 123.0, "review", "snout that moves"),
        ("NominalBeamEnergy", 240, "review", "above the machine's 230 MeV"),
        ("ScanSpotPositionMap", [120.0, 0.0] * 25, "review", "outside the machine's 200 mm"),
        ("IsocenterPosition", [0, 0, 150], "not_checked", "IsocenterPosition changes"),
        ("TableTopPitchAngle", 3.0, "not_checked", "TableTopPitchAngle changes"),
    ],
)
def test_a_later_control_point(checked, plan, keyword, value, status, words):
    assert checked(plan)[0].status == "ok"
    setattr(plan.IonBeamSequence[0].IonControlPointSequence[2], keyword, value)
    (beam,) = checked(plan)
    assert beam.status == status and words in " ".join(beam.reasons)


def test_a_mode_on_a_later_control_point(checked, plan):
    group, creator, offset = private.COLLIMATION_MODE
    point = plan.IonBeamSequence[0].IonControlPointSequence[2]
    point.private_block(group, creator, create=True).add_new(offset, "CS", "NEW")
    assert "mode NEW is unknown" in checked(plan)[0].reasons[0]


def test_a_block_without_an_outline(checked, plan):
    plan.IonBeamSequence[0].IonBlockSequence = [item(BlockType="APERTURE")]
    assert "no outline" in checked(plan)[0].reasons[0]


def test_mu_labelled_as_particles(checked, plan):
    plan.IonBeamSequence[0].PrimaryDosimeterUnit = "NP"
    assert "meterset's unit" in " ".join(checked(plan)[0].reasons)


def test_a_time_limit_holds_in_its_own_group_and_in_a_timeline(checked, plan, machine, tmp_path):
    (reference,) = plan.FractionGroupSequence[0].ReferencedBeamSequence
    limited = item(**{element.keyword: element.value for element in reference})
    limited.BeamDeliveryDurationLimit = 0.5
    plan.FractionGroupSequence.append(item(FractionGroupNumber=2, ReferencedBeamSequence=[limited]))
    assert [beam.status for beam in checked(plan)] == ["ok", "fail"]
    timelines = predict_timelines(tmp_path / "plan.dcm", machine=machine)
    assert [one.status for one in timelines] == ["ok", "fail"]
