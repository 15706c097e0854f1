import re
from itertools import pairwise, permutations

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import grid_layer, ioncheck, save
from ioncheck import compare_plans
from ioncheck.compare.room import Breathing, Session, shortest_order
from ioncheck.machine.room_settings import RoomSettings
from ioncheck.machine.settings import TEMPLATE
from ioncheck.plan import Beam, Kind
from ioncheck_model.simulate.plans import plan_dataset, scanned_beam

ROOM = {
    "gantry_deg_per_s": 3,
    "gantry_range_deg": (-5, 185),
    "couch_deg_per_s": 2,
    "couch_range_deg": (-95, 95),
    "moves_together": False,
    "isocentre_shift_s": 90,
    "between_beams_s": 20,
    "breath_rest_s": 25,
    "setup_s": 720,
    "treatment_day_h": 10,
}


def figures(*places, breathing=None, fractions=30, **changed):
    """Beams of 40 s each, at (gantry, couch) or (gantry, couch, isocentre z)."""
    beams = [
        Beam(
            number=number,
            kind=Kind.SCANNED,
            gantry_deg=place[0],
            couch_deg=place[1],
            isocentre_mm=(0, 0, sum(place[2:])),
        )
        for number, place in enumerate(places, 1)
    ]
    return Session(
        beams=beams,
        times_s=[40.0] * len(beams),
        fractions=fractions,
        settings=msgspec.convert(ROOM | changed, RoomSettings),
        breathing=breathing or Breathing(),
    ).figures()


def test_a_fraction_worked_by_hand():
    room, left_out = figures((0, 0), (180, 0), (90, 0))
    assert (room.moves_s, room.best_moves_s) == (60 + 30 + 40, 30 + 30 + 40)
    assert room.best_beam_order == (1, 3, 2)
    assert room.room_time_s == 720 + 120 + 130
    assert (room.course_beam_time_s, room.course_room_time_s) == (3600, 30 * 970)
    assert (room.patients_per_day, room.breath_holds, left_out) == (37, None, {})


@pytest.mark.parametrize(
    ("places", "changed", "moves_s"),
    [
        ([(355, 0), (10, 0)], {}, 5),
        ([(170, 0), (190, 0)], {"gantry_range_deg": (-185, 185)}, 340 / 3),  # round by the top
        ([(170, 0), (190, 0)], {"gantry_range_deg": (0, 360)}, 20 / 3),
        ([(90, 0), (180, 0)], {"gantry_range_deg": (-185, 185)}, 30),
        ([(0, 270), (90, 90)], {}, 30 + 90),
        ([(0, 270), (90, 90)], {"moves_together": True}, 90),
        ([(0, 0), (360, 0, 150)], {"gantry_deg_per_s": None}, 90),
    ],
)
def test_moves(places, changed, moves_s):
    assert figures(*places, **changed)[0].moves_s == pytest.approx(moves_s + 20, abs=0.05)


def test_breathing_lengthens_the_room_time():
    held, _ = figures((0, 0), (0, 0), breathing=Breathing(hold_s=15))
    assert (held.breath_holds, held.breath_hold_time_s) == (6, 80 + 5 * 25)
    assert held.room_time_s == 720 + 205 + 20
    gated, _ = figures((0, 0), (0, 0), breathing=Breathing(duty_cycle=0.4))
    assert (gated.gated_time_s, gated.room_time_s) == (200, 720 + 200 + 20)


@pytest.mark.parametrize("key", ROOM)
def test_a_missing_setting_is_named_and_changes_no_other_figure(key):
    def room(**changed):
        return figures((0, 0), (90, 90, 50), breathing=Breathing(hold_s=15), **changed)

    (whole, _), (partial, left_out) = room(), room(**{key: None})
    assert left_out
    assert all(key in reason for reason in left_out.values())
    assert partial == msgspec.structs.replace(whole, **dict.fromkeys(left_out))


def test_what_the_plan_leaves_open_is_left_out():
    assert "270 degrees is outside" in figures((0, 0), (270, 0))[1]["room_time_s"]
    assert "Beam 2 states no couch" in figures((0, 0), (0, None))[1]["moves_s"]
    assert set(figures((0, 0), fractions=None)[1]) == {"course_beam_time_s", "course_room_time_s"}
    assert set(figures(*[(0, 0)] * 13)[1]) == {"best_beam_order", "best_moves_s"}


@given(st.data(), st.integers(1, 6))
def test_the_best_order_is_that_of_trying_them_all(data, count):
    cost = data.draw(st.tuples(*[st.tuples(*[st.integers(0, 9)] * count)] * count))
    orders = permutations(range(count))
    assert shortest_order(cost) == min(
        orders, key=lambda o: sum(cost[a][b] for a, b in pairwise(o))
    )


def test_the_template_s_examples_reach_the_comparison(tmp_path, machine_with):
    beams = [
        scanned_beam(number, "demo-s250i", [grid_layer(150)], gantry_deg=gantry_deg)
        for number, gantry_deg in ((1, 0), (2, 180), (3, 90))
    ]
    plan = save(plan_dataset("three", beams), tmp_path / "plan.dcm")
    (row,) = compare_plans(plan, machine=machine_with("")).plans
    assert (row.room.room_time_s, "setup_s" in row.left_out["room_time_s"]) == (None, True)
    examples = re.sub(r"(?m)^# (\w+ = )", r"\1", (TEMPLATE / "4-room.toml").read_text())
    (row,) = compare_plans(plan, machine=machine_with(examples)).plans
    assert (row.room.best_beam_order, row.left_out) == ((1, 3, 2), {})
    assert row.room.room_time_s == pytest.approx(720 + 130 + row.time_s, abs=0.05)


@pytest.mark.parametrize(
    "line", ["gantry_deg_per_s = 0", "setup_s = nan", "couch_range_deg = [270, 90]", "setup = 1"]
)
def test_a_wrong_setting_is_named(tmp_path, machine_with, line):
    ran = ioncheck("compare", tmp_path, "--machine", machine_with(f"[room]\n{line}"))
    assert ran.code == 2
    assert "machine.toml" in ran.err
    assert line.split()[0] in ran.err
