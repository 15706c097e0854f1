"""The accuracy figures of docs/timing.md, all on simulated data. Takes 15 minutes and 5 GB."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA
from msgspec.structs import replace

from ioncheck.machine import load_machine
from ioncheck.plan import read_plan
from ioncheck.timing import TimingCard, estimate_beam
from ioncheck.timing.predict import predict
from ioncheck_model.simulate.clinic import write_clinic
from ioncheck_model.simulate.scanning import MACHINES
from ioncheck_model.timing.commission import commission_timing

DAYS = 30


def commission(title, clinic, out, **options):
    card = commission_timing(
        clinic / "logs", name="M", out=out, plans=clinic / "plans", simulated=True, **options
    ).card
    print(title)
    for case in ("known_sequence", "plan_only"):
        figures = card.validation[case]
        print(f"  {case}:", {k: round(v, 2) if type(v) is float else v for k, v in figures.items()})
    for name, recipe in card.validation["recipes"].items():
        bands = [round(band["mae_ms"] or 0, 1) for band in recipe["bands"]]
        print(f"  {name}: {bands} ms, {recipe['mae_percent']:.2f}%, {recipe['bias_percent']:+.2f}%")
    machine = load_machine(out)
    return machine, machine.model("timing", TimingCard)


def new_patients(simulated, folder, machine, model, paintings):
    """Errors on 20 patients that commissioning never saw, against the simulator's own truth."""
    write_clinic(folder, simulated, patients=20, fractions=0, seed=9, paintings=paintings)
    converter = replace(simulated.converter, volumetric=True)
    rng = np.random.default_rng(0)
    wait_errors, known, planned, true, inside = [], [], [], [], []
    for path in sorted((folder / "plans").iterdir()):
        for beam in read_plan(path).beams:
            pulses = converter.convert(beam)
            true_ms, wait_ms = simulated.true_waits_ms(pulses), predict(pulses, model)[0].wait_ms
            wait_errors.append(np.abs(wait_ms - true_ms))
            known.append(wait_ms.sum() / 1e3)
            true.append(true_ms.sum() / 1e3)
            estimate = estimate_beam(beam, machine, model)
            planned.append(estimate.timeline.time_s)
            days_s = [simulated.waits_ms(pulses, rng).sum() / 1e3 for _ in range(DAYS)]
            inside += [estimate.interval_s[0] <= s <= estimate.interval_s[1] for s in days_s]
    known, planned, true = np.array([known, planned, true])
    line = (
        f"  new, painted {paintings}x: waits {np.concatenate(wait_errors).mean():.3f} ms;"
        f" beams {np.abs(known / true - 1).mean():.2%}, bias {known.sum() / true.sum() - 1:+.2%}"
    )
    if paintings == 1:
        line += (
            f"; plan alone {np.abs(planned / true - 1).mean():.2%}, {np.mean(inside):.0%} inside"
        )
    print(line)


def main(scratch):
    commission("site", DATA / "site", scratch / "site")
    bare = scratch / "bare"
    (bare / "logs").mkdir(parents=True)
    (bare / "plans").symlink_to(DATA / "site" / "plans")
    for path in (DATA / "site" / "logs").iterdir():
        pd.read_csv(path).iloc[:, :10].to_csv(bare / "logs" / path.stem, index=False)
    commission("site without leaves and plates", bare, scratch / "site-bare")

    for name in ("stepwise", "uneven"):
        clinic = scratch / name
        write_clinic(clinic, MACHINES[name])
        for recipe in ("default", "paper"):
            made = commission(f"{name}, {recipe}", clinic, clinic / recipe, recipe=recipe)
            for paintings in (1, 5):
                new_patients(MACHINES[name], clinic / f"new-{paintings}", *made, paintings)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
