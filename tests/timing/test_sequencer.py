import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from helpers import grid_layer
from ioncheck.arrays import changes
from ioncheck.errors import NotCheckable
from ioncheck.machine.sequencer_settings import SequencerSettings
from ioncheck.timing.plates import plates_for
from ioncheck.timing.sequencer import sequence
from ioncheck_model.simulate.plans import SpotLayer, item, target_layers
from ioncheck_model.simulate.scanning import MACHINES

PLAIN = SequencerSettings(charge_pc_per_mu=1, low_charge_pc=0)


def path(pulses):
    return list(zip(pulses.x_mm.tolist(), pulses.y_mm.tolist(), strict=True))


def energies(pulses):
    return pulses.energy_mev[changes(pulses.energy_mev)].tolist()


def forbid_reordering(beam):
    beam.IonControlPointSequence[0].ScanSpotReorderingAllowed = "NOT ALLOWED"


def test_a_case_worked_by_hand(beam_of):
    first = grid_layer(150, 2, 1)._replace(mu=np.array([1.0, 11.5]))
    beam = beam_of(grid_layer(140, 1, 1, mu=8), first)
    pulses = sequence(beam, SequencerSettings(charge_pc_per_mu=2))
    assert pulses.charge_pc == pytest.approx([2, 5, 6, 6, 6, 8, 8])
    assert pulses.low_charge.tolist() == [True, True] + [False] * 5
    assert pulses.x_mm.tolist() == [0, 10, 10, 10, 10, 0, 0]
    assert pulses.energy_mev.tolist() == [150] * 5 + [140] * 2


@pytest.mark.parametrize(
    ("changed", "x_mm", "y_mm", "groups"),
    [
        ({}, [0, 10, 10, 0, 0, 10], [0, 0, 10, 10, 20, 20], [0] * 6),
        ({"scan_order": "raster"}, [0, 10] * 3, [0, 0, 10, 10, 20, 20], [0] * 6),
        ({"row_start": "right"}, [10, 0, 0, 10, 10, 0], [0, 0, 10, 10, 20, 20], [0] * 6),
        ({"row_order": "down"}, [0, 10, 10, 0, 0, 10], [20, 20, 10, 10, 0, 0], [0] * 6),
        ({"group_height_mm": 10}, [0, 10] * 3, [0, 0, 10, 10, 20, 20], [0, 0, 1, 1, 2, 2]),
        ({"group_width_mm": 5}, [0, 0, 0, 10, 10, 10], [0, 10, 20] * 2, [0, 0, 0, 1, 1, 1]),
        (
            {"group_height_mm": 18, "banding": "even"},
            [0, 10, 0, 10, 10, 0],
            [0, 0, 10, 10, 20, 20],
            [0, 0, 1, 1, 1, 1],
        ),
    ],
)
def test_scan_order_and_groups(beam_of, changed, x_mm, y_mm, groups):
    pulses = sequence(beam_of(grid_layer(150, 2, 3)), replace(PLAIN, **changed))
    assert (pulses.x_mm.tolist(), pulses.y_mm.tolist()) == (x_mm, y_mm)
    assert pulses.aperture.tolist() == groups


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({}, [150, 140, 130]),
        ({"repainting": "volumetric"}, [150, 140, 130, 140, 150, 130, 140, 150]),
        ({"repainting": "volumetric", "repaint_order": "same"}, [150, 140, 130] * 3),
        (
            {"repainting": "volumetric", "repaint_order": "alternating"},
            [150, 140, 130, 140, 150, 140, 130],
        ),
    ],
)
def test_repainting_divides_the_charge(beam_of, changed, expected):
    beam = beam_of(*(grid_layer(e, 2, 1, mu=6) for e in (140, 150, 130)), paintings=3)
    pulses = sequence(beam, replace(PLAIN, **changed))
    assert energies(pulses) == expected
    assert pulses.charge_pc == pytest.approx([2] * 18)


def test_a_plan_that_returns_to_an_energy_is_not_sorted(beam_of):
    beam = beam_of(*(grid_layer(energy) for energy in (150, 140, 150, 140)))
    assert energies(sequence(beam, PLAIN)) == [150, 140, 150, 140]


def test_a_fixed_order_is_kept(beam_of):
    listed = [(20, 90), (0, 0), (20, 90), (10, 5)]
    layer = SpotLayer(120, np.array(listed, float), np.ones(4))
    pulses = sequence(beam_of(layer, grid_layer(150, 1, 1), edit=forbid_reordering), PLAIN)
    assert path(pulses) == [*listed, (0, 0)]
    assert energies(pulses) == [120, 150]


def test_a_converted_plan_is_not_sequenced_again(beam_of):
    settings = SequencerSettings(charge_pc_per_mu=1)
    first = sequence(beam_of(grid_layer(150, mu=19), grid_layer(140, mu=11)), settings)
    starts = np.flatnonzero(changes(first.energy_mev, first.low_charge))[1:]
    parts = [first.take(rows) for rows in np.split(np.arange(len(first)), starts)]
    layers = [
        SpotLayer(p.energy_mev[0], np.column_stack([p.x_mm, p.y_mm]), p.charge_pc) for p in parts
    ]
    again = sequence(beam_of(*layers, edit=forbid_reordering), settings)
    assert path(again) == path(first)
    assert again.charge_pc == pytest.approx(first.charge_pc)
    assert again.low_charge.tolist() == first.low_charge.tolist()


def test_leaves_follow_the_layer_the_beam_or_nothing(beam_of):
    beam = beam_of(grid_layer(150, 2, 1), grid_layer(140, 4, 1))

    def tips_mm(aperture):
        return sequence(beam, replace(PLAIN, aperture=aperture)).leaves_mm[:, [0, 7], 0].tolist()

    assert tips_mm("per_layer") == [[-5, 15], [-5, 35]]
    assert tips_mm("static") == [[-5, 35], [-5, 35]]
    assert tips_mm("none") == [[-200, 200], [-200, 200]]
    centres_mm = sequence(beam, PLAIN).leaves_mm[0, :7, 1]
    assert centres_mm.tolist() == [-22.5, -10, -5, 0, 5, 10, 22.5]


def test_leaves_trace_the_plans_outline(beam_of):
    def diamond(beam):
        beam.IonBlockSequence = [
            item(BlockType="APERTURE", BlockData=[-40, 0, 0, 40, 40, 0, 0, -40])
        ]

    beam = beam_of(grid_layer(150, 1, 1), edit=diamond)
    (leaves_mm,) = sequence(beam, replace(PLAIN, leaf_reach="nearest")).leaves_mm
    half_width_mm = 40 - np.abs(leaves_mm[:7, 1])
    assert leaves_mm[:, 0] == pytest.approx([*-half_width_mm, *half_width_mm], abs=0.6)


def test_plates_add_up_to_the_pull_back():
    energy_mev = np.array([230, 200, 150, 70.0])
    water_mm = plates_for(energy_mev, PLAIN) @ np.array(PLAIN.plate_steps) * 2.1
    # NIST's ranges in water are 329.5, 259.6, 157.7 and 40.8 mm.
    assert water_mm == pytest.approx([0, 69.9, 171.8, 288.7], abs=6)


def test_a_plate_table_is_used_only_near_its_entries():
    settings = replace(PLAIN, plate_table=((150.0, "1" * 18),))
    assert plates_for(np.array([150.3, 230]), settings).sum(axis=1).tolist() == [18, 0]


def test_particles_need_no_charge_per_mu(beam_of):
    beam = replace(beam_of(grid_layer(150, 1, 1)), meterset=1e8, meterset_unit="NP")
    assert sequence(beam, SequencerSettings()).charge_pc.sum() == pytest.approx(16.02)
    with pytest.raises(NotCheckable, match="charge per MU is unknown"):
        sequence(replace(beam, meterset_unit="MU"), SequencerSettings())


@pytest.mark.parametrize("meterset", [8e9, 1e300])
def test_a_tiny_plan_cannot_ask_for_a_billion_pulses(beam_of, meterset):
    with pytest.raises(NotCheckable, match="2,000,000 can be timed"):
        sequence(replace(beam_of(grid_layer(150)), meterset=meterset), PLAIN)


@pytest.mark.parametrize("paintings", [1, 3])
def test_it_agrees_with_a_converter_written_spot_by_spot(beam_of, paintings):
    converter = MACHINES["stepwise"].converter
    layers = target_layers(np.random.default_rng(3), (30, 45, 15), 120, 7.13, 4)
    beam = beam_of(*layers, paintings=paintings)
    settings = SequencerSettings(
        charge_pc_per_mu=4.4,
        max_pulse_pc=7,
        low_charge_pc=4,
        repainting="volumetric",
        group_height_mm=27,
        banding="greedy",
        row_order="down",
        scan_order="raster",
        leaf_widths_mm=converter.leaf_widths_mm,
        leaf_follows="group",
        leaf_margin_mm=3,
        plate_steps=converter.plate_steps,
    )
    ours, theirs = sequence(beam, settings), converter.convert(beam)
    assert ours.spot.tolist() == theirs.spot.tolist()
    assert ours.charge_pc == pytest.approx(theirs.charge_pc)
    assert (ours.plates[ours.stack] == theirs.plates[theirs.stack]).all()
    # A leaf midway between two rows may follow either.
    same = np.isclose(ours.leaves_mm[ours.aperture], theirs.leaves_mm[theirs.aperture])
    assert same.mean() > 0.97


@given(
    seed=st.integers(0, 2**16),
    paintings=st.integers(1, 4),
    fixed=st.booleans(),
    settings=st.builds(
        SequencerSettings,
        charge_pc_per_mu=st.floats(0.1, 10),
        low_charge_pc=st.sampled_from([0, 5]),
        repainting=st.sampled_from(["layer", "volumetric"]),
        aperture=st.sampled_from(["per_layer", "static", "none"]),
        group_height_mm=st.floats(1, 100),
        group_width_mm=st.none() | st.floats(1, 100),
        banding=st.sampled_from(["fixed", "greedy", "even"]),
        leaf_follows=st.sampled_from(["layer", "group"]),
    ),
)
def test_every_spot_gets_its_charge(beam_of, seed, paintings, fixed, settings):
    rng = np.random.default_rng(seed)
    layers = [
        SpotLayer(energy, rng.uniform(-90, 90, (n, 2)), rng.lognormal(0, 1.5, n))
        for energy, n in zip(rng.integers(70, 230, 4), rng.integers(1, 30, 4), strict=True)
    ]
    beam = beam_of(
        *layers, paintings=paintings, edit=forbid_reordering if fixed else lambda _: None
    )
    pulses = sequence(beam, settings)
    planned_pc = np.concatenate([layer.mu for layer in layers]) * settings.charge_pc_per_mu
    assert np.bincount(pulses.spot, pulses.charge_pc) == pytest.approx(planned_pc, rel=1e-5)
    assert 0 < pulses.charge_pc.min() <= pulses.charge_pc.max() <= 8.00001
    assert not pulses.low_charge[pulses.low_charge.sum() :].any()
    assert (pulses.leaves_mm[:, :7, 0] < pulses.leaves_mm[:, 7:, 0]).all()
