"""Batches of different plans, and one plan with its reports."""

import io
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from harness import IMPORTS
from pydicom import dcmread

from ioncheck import check_plans
from ioncheck_model.simulate.plans import (
    dicom_bytes,
    plan_dataset,
    scanned_beam,
    target_layers,
    uid_of,
)

TARGETS = 50


def plan_bytes(seed, size=1.0):
    """Two beams with about 5,000 spots between them, times the cube of `size`."""
    rng = np.random.default_rng(seed)
    radii_mm = size * np.array([44, 46, 43]) * rng.uniform(0.95, 1.07, 3)
    beams = [
        scanned_beam(n, "demo-s250i", target_layers(rng, radii_mm, rng.uniform(120, 200), 6, 3))
        for n in (1, 2)
    ]
    return dicom_bytes(plan_dataset(f"Plan {seed}", beams))


def write_plans(folder, count):
    """Each target comes back with other metersets, so no two plans have the same pulses."""
    targets = [plan_bytes(seed) for seed in range(TARGETS)]
    for number in range(count):
        plan = dcmread(io.BytesIO(targets[number % TARGETS]))
        plan.SOPInstanceUID = uid_of("batch", number)
        for beam in plan.FractionGroupSequence[0].ReferencedBeamSequence:
            beam.BeamMeterset = round(beam.BeamMeterset * (0.8 + 0.4 * number / count), 2)
        # A tenth of them, and a hundredth, are folders of their own.
        path = folder.joinpath(*f"{number:03}"[:2], f"{number}.dcm")
        path.parent.mkdir(parents=True, exist_ok=True)
        plan.save_as(path)


def run(bench):
    plans, out, csv = (bench.scratch / name for name in ("plans", "out", "summary.csv"))
    write_plans(plans, 1000)
    ten, hundred = plans / "0" / "0", plans / "0"

    def to_csv(name, folder, jobs):
        command = ("ioncheck", "check", folder, "--csv", csv, "--jobs", jobs)
        return bench.command(f"{name} plans to CSV, --jobs {jobs}", *command, repeats=1)

    to_csv("10", ten, 1)
    usual, large = to_csv("100", hundred, 2), to_csv("1,000", plans, 2)
    bench.growth("plans to CSV", usual, large)
    bench.target("plans a second", 1000 / large.seconds, at_least=40)
    bench.target("memory for 1,000 plans over 100", large.peak_mb / usual.peak_mb, at_most=1.15)
    bench.command("100 plans with reports", "ioncheck", "check", hundred, "--out", out, repeats=1)
    bench.call("check_plans, 10 plans", lambda: check_plans(ten))
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        bench.call(
            "check_plans, 100 plans on 2 workers", lambda: check_plans(hundred, executor=pool)
        )

    one, huge = ten / "0.dcm", bench.scratch / "huge.dcm"
    huge.write_bytes(plan_bytes(0, size=10 ** (1 / 3)))
    imports, reports, _, _ = bench.in_turn(
        {
            "the bare imports": IMPORTS,
            "one plan with JSON, SR and HTML": ("ioncheck", "check", one, "--out", out),
            "the same with both PDFs": ("ioncheck", "check", one, "--out", out, "--pdf"),
            "ten times the spots, with JSON, SR and HTML": (
                "ioncheck",
                "check",
                huge,
                "--out",
                out,
            ),
        },
        repeats=5,
    )
    bench.target(
        "one plan with reports over the imports", reports.seconds / imports.seconds, at_most=5
    )
    bench.call("check_plans, one plan with reports", lambda: check_plans(one, out=out))
