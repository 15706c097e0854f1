"""Commissioning, at up to the paper's size: 1,120 logs and about 2.8 million pulses."""

import time

import numpy as np
from harness import Timed
from msgspec.structs import replace

from ioncheck.machine import load_machine
from ioncheck.machine.sequencer_settings import SequencerSettings
from ioncheck.timing import TimingCard
from ioncheck.timing.card import FOREST
from ioncheck_model.folder import settings_for
from ioncheck_model.sign_off import validate_model
from ioncheck_model.simulate.clinic import write_clinic
from ioncheck_model.simulate.scanning import MACHINES
from ioncheck_model.timing import recipes
from ioncheck_model.timing.attribution import Attribution
from ioncheck_model.timing.commission import commission_timing
from ioncheck_model.timing.rows import Rows, sample_by_band
from ioncheck_model.timing.sources import gather_logs

SIM = MACHINES["stepwise"]


def run(bench):
    took = []
    for patients, fractions in ((2, 3), (7, 8), (28, 20)):
        clinic = bench.scratch / str(patients)
        write_clinic(clinic, SIM, patients=patients, fractions=fractions, seed=41, sizes=(0.9, 1.3))
        arguments = (clinic / "logs", "--plans", clinic / "plans", "--name", SIM.name)
        name = f"timing, {2 * patients * fractions:,} logs"
        command = ("ioncheck-model", "timing", *arguments, "--out", clinic / "m")
        took.append(bench.command(name, *command, repeats=1))
    model = load_machine(clinic / "m").model("timing", TimingCard)
    bench.growth("timing", took[1], took[2])
    bench.target(f"{model.card.pulses:,} pulses, s", took[2].seconds, at_most=180)
    bench.target("the same, MB", took[2].peak_mb, at_most=3000)
    bench.target("model, MB", len(model.onnx(FOREST)) / 1e6, at_most=5)

    small, usual = bench.scratch / "2", bench.scratch / "7"
    bench.call(
        "commission_timing, 12 logs",
        lambda: commission_timing(small / "logs", name=SIM.name, out=small / "api"),
        repeats=1,
    )
    bench.command("explain", "ioncheck-model", "explain", clinic / "m", repeats=1)
    bench.command("validate, 112 logs", "ioncheck-model", "validate", small / "m", usual / "logs")
    bench.call("validate_model, 112 logs", lambda: validate_model(small / "m", usual / "logs"), 1)

    deliveries = gather_logs(clinic / "logs", settings_for(clinic, SIM.name)).deliveries
    rows = against_the_paper(bench, "fractions repeat", deliveries, 20)
    chosen, weight = sample_by_band(rows.wait_ms, rows.weight, 1400, seed=0)
    steps = rows.features[chosen[:1000]], weight[:1000]
    explained = bench.call(
        f"SHAP, {len(steps[0]):,} pulses",
        lambda: Attribution.of(model.onnx(FOREST), model.card, steps),
        repeats=1,
    )
    bench.target("SHAP, s", explained.seconds, at_most=30)
    against_the_paper(bench, "no row repeats", list(all_different(deliveries)), 5)


def all_different(deliveries):
    """Each log as a delivery of its own, with every position and charge disturbed."""
    rng = np.random.default_rng(0)
    for delivery in deliveries:
        for waits_ms in delivery.waits_ms:
            pulses = delivery.pulses
            disturbed = {
                name: getattr(pulses, name) + rng.uniform(0, 0.05, len(pulses))
                for name in ("x_mm", "y_mm", "charge_pc")
            }
            leaves_mm = pulses.leaves_mm + rng.uniform(0, 0.05, pulses.leaves_mm.shape)
            pulses = replace(pulses, leaves_mm=leaves_mm, **disturbed)
            yield replace(delivery, pulses=pulses, waits_ms=waits_ms[None])


def against_the_paper(bench, case, deliveries, speed_up):
    """Our time includes the features and the merging; the paper's is the fit alone."""
    everything, start = np.arange(len(deliveries)), time.perf_counter()
    rows = Rows.of(deliveries, SequencerSettings())
    recipes.fit_forest(rows, everything, 0, recipes.ForestSize(), recipes.copies_for(rows))
    ours = bench.show(f"default fit, {case}", Timed(time.perf_counter() - start))

    row, wait_ms = rows.unmerged(everything)
    train, _ = recipes.paper_split(wait_ms, seed=0)
    start = time.perf_counter()
    recipes.fit_paper(rows, row[train], wait_ms[train], seed=0, trees=8)
    scaled_s = (time.perf_counter() - start) * recipes.PAPER_SETTINGS["n_estimators"] / 8
    bench.show("the paper's fit, scaled from 8 trees", Timed(scaled_s))
    bench.target(f"the paper's fit over ours, {case}", scaled_s / ours.seconds, at_least=speed_up)
    return rows
