from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from helpers import grid_layer, save, small_plan
from ioncheck import compare_plans, read_plan
from ioncheck.arrays import changes
from ioncheck.compare.order import fastest_order
from ioncheck.compare.tours import cheap_path, cheapest_choices
from ioncheck.errors import NotCheckable
from ioncheck.machine.registry import DEMO_PLANS
from ioncheck.plan.headers import Holds, read_header
from ioncheck.timing import estimate_beam, read_log
from ioncheck.timing.predict import predict
from ioncheck.timing.sequencer import sequence
from ioncheck_model.simulate.plans import random_plan
from ioncheck_model.simulate.scanning import DEMO

FINE = DEMO_PLANS / "scanning.dcm"


def true_s(pulses):
    return DEMO.true_waits_ms(pulses).sum() / 1000


def records(pulses):
    columns = ("spot", "charge_pc", "aperture", "stack", "low_charge", "x_mm", "y_mm")
    return sorted(zip(*(getattr(pulses, name).tolist() for name in columns), strict=True))


def steps_without_data(pulses, model):
    rows = np.flatnonzero(predict(pulses, model)[1][1:])
    return set(zip(pulses.spot[rows].tolist(), pulses.spot[rows + 1].tolist(), strict=True))


def searched(pulses, model):
    """The fastest order, once it is shown to keep every promise."""
    found = fastest_order(predict(pulses, model)[0], model).pulses
    assert records(found) == records(pulses)
    assert found.leaves_mm is pulses.leaves_mm
    assert (found.low_charge == pulses.low_charge).all()
    assert steps_without_data(found, model) <= steps_without_data(pulses, model)
    assert true_s(found) <= true_s(pulses)
    return found


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.floats(0.2, 1.8), st.sampled_from([1, 1, 3]))
def test_the_order_is_never_slower_by_the_true_timing(
    tmp_path_factory, model, seed, size, paintings
):
    plan = random_plan(np.random.default_rng(seed), "P", "demo", size=size, paintings=paintings)
    beam = read_plan(save(plan, tmp_path_factory.mktemp("order") / "plan.dcm")).beams[0]
    searched(DEMO.converter.convert(beam), model)


def test_the_real_plans_get_a_tenth_faster(data, demo, model):
    paths = [p for p in (data / "real").rglob("*.dcm") if read_header(p).holds is Holds.PLAN]
    beams = [beam for path in paths for beam in read_plan(path).beams]
    before = [estimate_beam(beam, demo, model).timeline.pulses for beam in beams]
    after_s = sum(true_s(searched(pulses, model)) for pulses in before)
    assert after_s < 0.9 * sum(map(true_s, before))


@pytest.mark.parametrize("repainting", ["layer", "volumetric"])
def test_repainting_is_not_undone(tmp_path, model, repainting):
    layers = [grid_layer(energy_mev, rows=10, mu=9) for energy_mev in (150, 147, 144)]
    beam = read_plan(save(small_plan(*layers, paintings=3), tmp_path / "plan.dcm")).beams[0]
    pulses = sequence(beam, replace(model.card.sequencer, repainting=repainting))
    found = searched(pulses, model)
    assert true_s(found) < true_s(pulses)
    assert (found.stack == pulses.stack).all()
    # Here a spot is one pulse a painting, so each painting must hold every spot once.
    paintings = found.spot[~found.low_charge & (found.stack == 0)].reshape(3, -1)
    assert (np.sort(paintings) == np.arange(30)).all()


def test_layers_are_interleaved_only_where_the_logs_have_shown_it(tmp_path, model):
    layers = [grid_layer(energy_mev, rows=12) for energy_mev in (150, 149, 148, 147)]
    beam = read_plan(save(small_plan(*layers), tmp_path / "plan.dcm")).beams[0]
    pulses, domain = sequence(beam, model.card.sequencer), model.card.domain

    def with_energy_changes(low_mev, high_mev):
        span = {"energy_change_mev": (low_mev, high_mev)}
        steps = domain.steps | {"plates": domain.steps["plates"] | span}
        return replace(model, card=replace(model.card, domain=replace(domain, steps=steps)))

    down = searched(pulses, with_energy_changes(-4, 0))
    both = searched(pulses, with_energy_changes(-4, 4))
    assert (np.diff(down.energy_mev) <= 0).all()
    assert changes(both.energy_mev).sum() > 4
    assert true_s(both) < true_s(down)


def test_nothing_changes_at_energies_that_the_model_has_not_seen(tmp_path, model):
    layers = [grid_layer(energy_mev, rows=12) for energy_mev in (15, 13, 11)]
    path = save(small_plan(*layers), tmp_path / "plan.dcm")
    (row,) = (row for row in compare_plans(path, variants="fastest-order").plans if row.variant)
    assert row.change.saved_s == 0
    assert "No clearly faster order" in row.reasons[-1]


def test_no_search_where_it_is_not_allowed_or_cannot_see_the_leaves(tmp_path, demo, model):
    plan = small_plan()
    plan.IonBeamSequence[0].IonControlPointSequence[0].ScanSpotReorderingAllowed = "NOT ALLOWED"
    _, row = compare_plans(save(plan, tmp_path / "plan.dcm"), variants="fastest-order").plans
    assert (row.time_s, row.status) == (None, "not_checked")
    timeline = estimate_beam(read_plan(FINE).beams[0], demo, model).timeline
    with pytest.raises(NotCheckable, match="without leaf columns"):
        fastest_order(timeline, replace(model, card=replace(model.card, has_leaves=False)))


def test_the_order_is_written_as_a_pulse_table(tmp_path, model):
    comparison = compare_plans(FINE, variants="fastest-order", out=tmp_path)
    row = comparison.plans[0]
    assert "vendor's converter" in row.reasons[-1]
    tables = sorted(tmp_path.glob("*.csv"))
    for table, beam in zip(tables, row.beams, strict=True):
        pulses = read_log(table).pulses
        assert predict(pulses, model)[0].time_s == pytest.approx(beam.time_s, rel=0.005)


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_the_cheapest_choices_are_those_of_trying_them_all(seed, count):
    rng = np.random.default_rng(seed)
    own, between = rng.random((count, 3)), rng.random((count - 1, 3, 3))

    def cost(c):
        return own[range(count), c].sum() + between[range(count - 1), c[:-1], c[1:]].sum()

    assert cost(cheapest_choices(own, between)) == min(
        cost(np.array(choices)) for choices in np.ndindex((3,) * count)
    )


@given(st.integers(0, 10**6), st.integers(4, 30))
def test_a_path_keeps_its_ends_and_no_reversal_improves_it(seed, count):
    cost = np.random.default_rng(seed).uniform(0, 100, (count, count))

    def length(path):
        return cost[path[:-1], path[1:]].sum()

    path = cheap_path(cost)
    assert (path[0], path[-1], sorted(path)) == (0, count - 1, list(range(count)))
    assert length(path) <= length(np.arange(count))
    for i, j in permutations(range(1, count), 2):
        if i < j:
            assert length(path) <= length(np.r_[path[:i], path[i:j][::-1], path[j:]]) + 0.002
