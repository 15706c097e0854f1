import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from helpers import grid_layer, save, small_plan
from ioncheck import compare_plans, read_plan
from ioncheck.compare.variants import Variant
from ioncheck.machine.registry import DEMO_PLANS
from ioncheck.timing import Sequencing
from ioncheck.timing.sequencer import sequence
from ioncheck_model.simulate.plans import SpotLayer, plan_dataset, scanned_beam
from ioncheck_model.simulate.scanning import DEMO

FINE = DEMO_PLANS / "scanning.dcm"
BEAM = read_plan(FINE).beams[0]


def variant_of(path, spelt, **options):
    rows = compare_plans(path, variants=spelt, **options).plans
    return next(row for row in rows if row.variant)


def time_of(tmp_path, *layers, machine=None, **beam):
    path = save(small_plan(*layers, **beam), tmp_path / "written.dcm")
    return compare_plans(path, machine=machine).plans[0].time_s


def row_of(energy_mev, *mu):
    position_mm = np.column_stack([[0.0, 10, 25, 30][: len(mu)], np.zeros(len(mu))])
    return SpotLayer(energy_mev, position_mm, np.array(mu))


@pytest.mark.parametrize("mode", ["layer", "volumetric"])
def test_repainting_takes_the_time_of_a_repainted_plan(tmp_path, machine_with, mode):
    layers = [grid_layer(energy_mev, rows=7, mu=9) for energy_mev in (150, 147, 144)]
    row = variant_of(save(small_plan(*layers), tmp_path / "plan.dcm"), f"{mode}-repainting=3")
    machine = machine_with(f'[sequencer]\nrepainting = "{mode}"')
    assert row.time_s == time_of(tmp_path, *layers, paintings=3, machine=machine)
    assert row.change.saved_s == pytest.approx(time_of(tmp_path, *layers) - row.time_s)
    assert (row.change.recompute_dose, row.change.mu_moved_percent) == (False, 0)
    assert row.status == "review"


def test_light_spots_join_their_nearest_neighbour_or_are_lost(tmp_path):
    layers = row_of(150, 10, 1, 1, 6), row_of(147, 1, 1), row_of(144, 5)
    row = variant_of(save(small_plan(*layers), tmp_path / "plan.dcm"), "min-spot-mu=5")
    assert (row.change.mu_moved_percent, row.change.mu_lost_percent) == (8, 8)
    assert (row.beams[0].layers, row.beams[0].spots) == (2, 3)
    assert any("must be recomputed" in reason for reason in row.reasons)
    assert row.time_s == time_of(tmp_path, row_of(150, 11, 0, 0, 7), row_of(144, 5))


def test_the_lightest_layers_go_and_shares_are_of_the_whole_plan(tmp_path):
    beams = [
        scanned_beam(1, "demo-s250i", [row_of(150, 30), row_of(147, 1, 1), row_of(144, 3)]),
        scanned_beam(2, "demo-s250i", [row_of(150, 5), row_of(147, 60)]),
    ]
    path = save(plan_dataset("two", beams), tmp_path / "plan.dcm")
    row = variant_of(path, "drop-layers=1")
    assert (row.change.mu_lost_percent, row.change.recompute_dose) == (7, True)
    assert [beam.meterset for beam in row.beams] == pytest.approx([33, 60])
    refused = variant_of(path, "drop-layers=2")
    assert (refused.rank, refused.status) == (None, "not_checked")
    assert refused.reasons == ["Beam 2: Dropping 2 of 2 layers leaves none."]


@given(st.floats(0.1, 6))
def test_a_minimum_accounts_for_every_mu(model, least_mu):
    varied = Variant("min-spot-mu", least_mu).apply(BEAM, model.card.sequencer)
    spot_mu = varied.beam.spots.share * varied.beam.meterset
    assert spot_mu.min() >= least_mu * (1 - 1e-5)
    assert spot_mu.sum() == pytest.approx(BEAM.meterset * (1 - varied.lost))
    light = BEAM.spots.share * BEAM.meterset < least_mu * (1 - 1e-6)
    assert varied.moved + varied.lost == pytest.approx(BEAM.spots.share[light].sum())


def test_aperture_variants(demo, model):
    rows = compare_plans(FINE, variants=["aperture=none", "aperture=per-layer"]).plans
    absent, same = (
        next(r for r in rows if r.variant and mode in r.variant) for mode in ("no", "y")
    )
    assert (absent.rank, absent.time_breakdown_s["aperture"]) == (1, 0)
    assert absent.change.recompute_dose
    assert (same.change.saved_s, same.change.recompute_dose) == (0, False)

    settings = replace(Sequencing.of(BEAM, demo, model.card).settings, aperture="none")
    true_s = DEMO.true_waits_ms(sequence(BEAM, settings)).sum() / 1000
    assert absent.beams[0].time_s == pytest.approx(true_s, rel=0.1)


def test_a_static_aperture_encloses_every_layer_s_outline(model):
    def square(half_mm):
        return (np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * float(half_mm),)

    layers = [replace(layer, outline_mm=square(60 + i)) for i, layer in enumerate(BEAM.layers)]
    outlined, settings = replace(BEAM, layers=tuple(layers)), model.card.sequencer
    varied = Variant.parse("aperture=static").apply(outlined, settings)
    tips_mm = sequence(varied.beam, replace(settings, **varied.overrides)).leaves_mm[..., 0]
    assert np.abs(tips_mm) == pytest.approx(59 + len(layers))


def test_a_variant_is_held_against_the_machine_s_limit(machine_with):
    machine = machine_with("[timing]\nmax_beam_time_s = 30")
    assert variant_of(FINE, "layer-repainting=5", machine=machine).status == "fail"


def test_a_minimum_in_mu_needs_a_plan_in_mu(data):
    row = variant_of(data / "real" / "topas_particles.dcm", "min-spot-mu=1", machine="demo-s250i")
    assert (row.time_s, row.reasons) == (None, ["Beam 1: Its meterset is not in MU."])
