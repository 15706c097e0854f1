"""Interplay, phase plans and dose rate."""

import numpy as np

from ioncheck.dose import Motion, dose_rates, simulate_interplay, split_phases
from ioncheck.timing.plates import ALPHA_MM, EXPONENT
from ioncheck_model.simulate.plans import SpotLayer, dicom_bytes, plan_dataset, scanned_beam

# Layers, and spots along each side of a square field, with their spacing.
SIZES = {"500": (5, 10, 6.0), "5,000": (20, 16, 6.0), "50,000": (42, 35, 5.0)}


def write_plan(path, layers, side, spacing_mm):
    """A box, weighted to be about flat in water, so that the target is the whole of it."""
    line_mm = (np.arange(side) - (side - 1) / 2) * spacing_mm
    position_mm = np.stack(np.meshgrid(line_mm, line_mm), axis=-1).reshape(-1, 2)
    weights = np.diff(np.arange(layers + 1) ** (1 - 1 / EXPONENT))
    beam = [
        SpotLayer(
            round(((220 - 4.2 * index) / ALPHA_MM) ** (1 / EXPONENT), 2),
            position_mm,
            np.full(side**2, 3 * weight / weights.mean()),
        )
        for index, weight in enumerate(weights)
    ]
    path.write_bytes(dicom_bytes(plan_dataset("Box", [scanned_beam(1, "demo-s250i", beam)])))
    return path


def run(bench):
    folders = (bench.scratch / f"out{number}" for number in range(100))
    took = {}
    for spots, size in SIZES.items():
        plan, repeats = write_plan(bench.scratch / "plan.dcm", *size), 1 if size[0] > 20 else 3
        interplay = ("ioncheck", "interplay", plan, "--amplitude-mm", 10, "--json")
        timed = bench.command(f"interplay, {spots} spots", *interplay, repeats=repeats)
        rates = bench.command(
            f"dose-rate, {spots} spots", "ioncheck", "dose-rate", plan, repeats=repeats
        )
        split = ("ioncheck", "split-phases", plan, "--period-s", 4, "--phases", 10)
        phases = bench.command(
            f"split-phases, {spots} spots", *split, "--out", next(folders), repeats=1
        )
        took[spots] = {"interplay": timed, "dose-rate": rates, "split-phases": phases}
        if spots == "5,000":
            bench.target("interplay, 3 periods x 10 start phases, s", timed.seconds, at_most=10)
            bench.target("interplay, 3 periods x 10 start phases, MB", timed.peak_mb, at_most=1024)
            bench.command("interplay, with its page", *interplay, "--out", next(folders))
            bench.command("interplay, moving obliquely", *interplay, "--direction", "1,1,1")
            bench.command("interplay, with repainting advice", *interplay, "--d98-goal", 88)
            api(bench, plan, folders)
    for feature, usual in took["5,000"].items():
        bench.growth(feature, usual, took["50,000"][feature])


def api(bench, plan, folders):
    motion = Motion(periods_s=[4])
    bench.call("simulate_interplay", lambda: simulate_interplay(plan, Motion(amplitude_mm=10)))
    bench.call("dose_rates", lambda: dose_rates(plan))
    bench.call("split_phases", lambda: split_phases(plan, motion, phases=10, out=next(folders)))
