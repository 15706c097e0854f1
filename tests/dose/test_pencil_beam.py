import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.special import ndtr

import raystation_doses
from helpers import grid_layer, save, small_plan
from ioncheck.dose.bragg import bragg_curve, range_spread_mm
from ioncheck.dose.optics import layer_optics
from ioncheck.dose.pencils import Grid, Pencils, WaterBeam
from ioncheck.dose.trimming import Leaves
from ioncheck.errors import NotCheckable
from ioncheck.machine import Machines
from ioncheck.plan import read_plan
from raystation_doses import distal_depth_mm

DEGRADED = Machines.load(machine="demo-s250i").chosen.settings.beam_data
SELECTED = replace(DEGRADED, kind="energy_selected")
WIDTHS_MM = (20.0, 5.0, 5.0, 5.0, 5.0, 5.0, 20.0)
CENTRES_MM = (-22.5, -10, -5, 0, 5, 10, 22.5)


@pytest.fixture(scope="module")
def spot(tmp_path_factory):
    """One spot of 150 MeV on the axis."""
    path = tmp_path_factory.mktemp("spot") / "plan.dcm"
    return read_plan(save(small_plan(grid_layer(150, 1, 1)), path)).beams[0]


def with_layer(beam, **changes):
    return replace(beam, layers=(replace(beam.layers[0], **changes),))


def plane(beam, data=DEGRADED, depth_mm=20.0, leaves=None, centre_mm=0.0):
    """Positions, and the dose on a 1 mm grid at one depth."""
    grid = Grid(np.array([centre_mm - 60, -60, depth_mm]), np.array([121, 121, 2]), 1.0)
    dose = Pencils(WaterBeam.of(beam, data, 100.0, leaves), grid).dose(np.array([0]), np.ones(1))
    return grid.axis_mm(0), dose[0].astype(float)


def moments(x_mm, profile):
    mean_mm = np.average(x_mm, weights=profile)
    return mean_mm, np.sqrt(np.average((x_mm - mean_mm) ** 2, weights=profile))


def leaves_at(left_mm, right_mm):
    tips_mm = np.concatenate([np.broadcast_to(left_mm, 7), np.broadcast_to(right_mm, 7)])
    return Leaves(np.column_stack([tips_mm, CENTRES_MM * 2])[None], WIDTHS_MM)


@pytest.mark.parametrize("case", raystation_doses.CASES)
def test_agrees_with_raystation(data, case):
    found = raystation_doses.agreement(raystation_doses.pair(data, case))
    assert abs(found.distal_difference_mm) <= 1.5
    assert found.gamma_pass_percent >= 95


def test_the_comparison_notices_wrong_ranges(data):
    good = raystation_doses.BEAM_DATA
    wrong = replace(good, range_mm=tuple(1.05 * mm for mm in good.range_mm))
    found = raystation_doses.agreement(raystation_doses.pair(data, "shifted", wrong))
    assert found.distal_difference_mm > 4
    assert found.gamma_pass_percent < 95


@given(st.floats(20, 330), st.floats(0.2, 1.5))
def test_the_distal_80_percent_is_the_range(range_mm, spread_percent):
    spread_mm = range_spread_mm(range_mm, spread_percent)
    depth_mm, dose = bragg_curve(range_mm, spread_mm, 0.0)
    assert distal_depth_mm(depth_mm, dose, 0.8 * dose.max()) == pytest.approx(
        range_mm, abs=0.1 + spread_mm / 20
    )


def test_a_degraded_peak_keeps_its_width_and_a_selected_one_narrows(spot):
    def falloff_mm(data, energy_mev):
        optics = layer_optics(spot, replace(spot.layers[0], energy_mev=energy_mev), data, 100)
        high_mm, low_mm = (
            distal_depth_mm(optics.depth_mm, optics.depth_dose, level * optics.depth_dose.max())
            for level in (0.8, 0.2)
        )
        assert high_mm == pytest.approx(0.022 * energy_mev**1.77, abs=0.5)
        return low_mm - high_mm

    assert falloff_mm(DEGRADED, 80) == pytest.approx(falloff_mm(DEGRADED, 230), abs=0.05)
    assert falloff_mm(SELECTED, 80) < falloff_mm(SELECTED, 230) / 4


def test_the_demo_spots_have_the_published_size_and_grow_with_the_air_gap(spot):
    def in_air_mm(**changes):
        optics = layer_optics(spot, replace(spot.layers[0], **changes), DEGRADED, 0.0)
        return optics.sigma_mm(np.zeros(1))[0, 0]

    assert in_air_mm(energy_mev=227.15) == pytest.approx(3.8, rel=0.25)
    assert in_air_mm(energy_mev=33.04) == pytest.approx(29.4, rel=0.05)
    assert in_air_mm(snout_position_mm=330) > 1.15 * in_air_mm(snout_position_mm=200)
    assert in_air_mm(spot_fwhm_mm=(23.548, 30)) == pytest.approx(10)


def test_a_spot_spreads_by_two_percent_of_its_range(spot):
    x_mm, dose = plane(spot, SELECTED, 0.0)
    _, at_surface_mm = moments(x_mm, dose.sum(0))
    x_mm, dose = plane(spot, SELECTED, 156.0)
    added_mm = np.sqrt(moments(x_mm, dose.sum(0))[1] ** 2 - at_surface_mm**2)
    assert at_surface_mm == pytest.approx(3.8, rel=0.01)
    # Preston and Koehler's rule for water.
    assert added_mm == pytest.approx(0.0224 * 156.4, rel=0.03)


def test_a_spot_follows_the_line_from_the_source(spot):
    off_axis = replace(spot, spots=replace(spot.spots, x_mm=np.array([91.0])))
    for depth_mm, expected_mm in ((0.0, 86.0), (100.0, 91.0), (140.0, 93.0)):
        x_mm, dose = plane(off_axis, depth_mm=depth_mm, centre_mm=90)
        assert moments(x_mm, dose.sum(0))[0] == pytest.approx(expected_mm, abs=0.02)


def test_a_range_shifter_shortens_and_widens(spot):
    shifted = with_layer(spot, range_shifter_wet_mm=40.0)
    optics = layer_optics(shifted, shifted.layers[0], SELECTED, 100)
    level = 0.8 * optics.depth_dose.max()
    assert distal_depth_mm(optics.depth_mm, optics.depth_dose, level) == pytest.approx(
        116.4, abs=0.3
    )
    assert optics.sigma_mm(np.zeros(1))[0, 0] > 4.1


def test_a_trimmed_spot_matches_protons_followed_one_by_one(spot):
    """Kicks of 0.001 / R rad2 a mm, through the plates, past a leaf edge and into the water."""
    rng, count = np.random.default_rng(1), 200_000
    x_mm, angle = rng.normal(0, 3.8, count), np.zeros(count)

    def through(entering_mm, leaving_mm, power):
        edges_mm = np.linspace(entering_mm, leaving_mm, 21)
        step_mm = edges_mm[0] - edges_mm[1]
        for left_mm in edges_mm[1:] + step_mm / 2:
            x_mm[:] += angle * step_mm / 2
            angle[:] += rng.normal(0, np.sqrt(power * 1e-3 / left_mm * step_mm), count)
            x_mm[:] += angle * step_mm / 2

    through(333.2, 156.4, 0.8)
    x_mm += angle * 200
    passed = x_mm < 4 * (1 - 250 / 1820)
    x_mm += angle * 150
    through(156.4, 56.4, 1.0)
    edges_mm = np.arange(-60.5, 61)
    expected = np.histogram(x_mm[passed], edges_mm)[0] / count

    _, trimmed = plane(spot, depth_mm=100.0, leaves=leaves_at(-200, 4))
    profile = trimmed.sum(0) / plane(spot, depth_mm=100.0)[1].sum()
    assert np.abs(np.cumsum(profile - expected)).max() < 0.005


def test_leaves_and_outlines_pass_the_protons_that_geometry_says(spot):
    whole = plane(spot)[1].sum()
    wedge = (np.array([[-80.0, -80], [80, 80], [-80, 80]]),)
    _, dose = plane(replace(spot, block_outline_mm=wedge))
    assert dose.sum() / whole == pytest.approx(0.5, abs=0.01)
    assert dose[65, 55] > 3 * dose[55, 65]

    sigma_mm = layer_optics(spot, spot.layers[0], DEGRADED, 100).aperture_sigma_mm()[1]
    _, dose = plane(spot, leaves=leaves_at([-200] * 4 + [0] * 3, [200] * 4 + [0] * 3))
    assert dose.sum() / whole == pytest.approx(ndtr(2.5 * (1 - 250 / 1820) / sigma_mm), abs=0.02)


@given(st.tuples(*[st.integers(-12, 12)] * 3))
def test_a_shift_is_the_dose_on_a_shifted_grid(spot, half_millimetres):
    shift_mm, water = np.array(half_millimetres) / 2, WaterBeam.of(spot, DEGRADED, 100.0, None)
    grid = Grid(np.array([-20.0, -16, 120]), np.array([21, 17, 25]), 2.0)
    one = np.array([0]), np.ones(1)
    moved = Pencils(water, grid, np.full(3, 6.0)).dose(*one, shift_mm[None])
    expected = Pencils(water, replace(grid, first_mm=grid.first_mm + shift_mm)).dose(*one)
    assert np.abs(moved - expected).max() < 0.003 * expected.max()


@pytest.mark.parametrize(
    ("changes", "data", "words"),
    [
        ({"energy_mev": 250}, DEGRADED, "outside the beam data"),
        ({"range_shifter_wet_mm": None}, DEGRADED, "no thickness"),
        ({"range_shifter_wet_mm": -1.0}, DEGRADED, "negative"),
        ({"spot_fwhm_mm": (0.0, 9.0)}, DEGRADED, "Scanning Spot Size"),
        ({"snout_position_mm": 5000.0}, DEGRADED, "beyond the snout"),
        ({"snout_position_mm": None}, replace(DEGRADED, snout_position_mm=None), "Snout Position"),
        (
            {"spot_fwhm_mm": (9.0, 9.0), "range_shifter_wet_mm": 30.0},
            replace(DEGRADED, plan_spot_size_includes_shifter=None),
            "plan_spot_size_includes_shifter",
        ),
    ],
)
def test_what_is_missing_is_not_guessed(spot, changes, data, words):
    with pytest.raises(NotCheckable, match=words):
        WaterBeam.of(with_layer(spot, **changes), data, 100.0, None)
