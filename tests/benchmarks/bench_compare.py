"""Comparisons: ranking, DVHs, variants and the search for the fastest order."""

import numpy as np
from harness import DATA

from ioncheck import compare_plans
from ioncheck.files import write_whole
from ioncheck.machine.registry import DEMO_PLANS
from ioncheck_model.simulate.clinic import write_clinic
from ioncheck_model.simulate.plans import dicom_bytes, plan_dataset, scanned_beam, target_layers
from ioncheck_model.simulate.scanning import DEMO

ON_DEMO = ("--machine", DEMO.name)
SEARCH = ("--variant", "fastest-order")
VARIANTS = (
    *("layer-repainting=3", "volumetric-repainting=3", "aperture=static", "aperture=none"),
    *("min-spot-mu=1", "drop-layers=2", "fastest-order"),
)


def run(bench):
    ranking(bench)
    search(bench)
    ramp, demo = DATA / "real" / "ramp", DEMO_PLANS / "scanning.dcm"
    bench.command("compare with DVHs, 4 structures", "ioncheck", "compare", ramp, *ON_DEMO)
    bench.command(
        "the same, with reports", "ioncheck", "compare", ramp, *ON_DEMO, "--out", bench.scratch
    )
    bench.call("API, DVHs of 4 structures", lambda: compare_plans(ramp, machine=DEMO.name))
    bench.call("API, a demo plan and 7 variants", lambda: compare_plans(demo, variants=VARIANTS))


def ranking(bench):
    plans = sorted((DATA / "site" / "plans").iterdir())[:10]
    middling = sorted(plans, key=lambda path: path.stat().st_size)[5]
    write_clinic(bench.scratch / "many", DEMO, patients=100, fractions=0)
    check, _, ten, hundred = bench.in_turn(
        {
            "check, 1 plan": ("ioncheck", "check", middling, *ON_DEMO),
            "compare, 2 plans": ("ioncheck", "compare", *plans[:2], *ON_DEMO),
            "compare, 10 plans": ("ioncheck", "compare", *plans, *ON_DEMO),
            "compare, 100 plans": ("ioncheck", "compare", bench.scratch / "many"),
        },
        repeats=5,
    )
    bench.target("10 plans compared, in cold checks", ten.seconds / check.seconds, at_most=2)
    bench.growth("compare", ten, hundred)
    bench.call("API, 10 plans", lambda: compare_plans(plans, machine=DEMO.name))


def search(bench):
    layers = target_layers(np.random.default_rng(1), (95, 95, 95), 170, 2.56, 1.0)
    plan = plan_dataset("large", [scanned_beam(1, DEMO.name, layers)])
    plans = {
        "2,000": DEMO_PLANS / "scanning.dcm",
        "13,000": DATA / "real" / "eclipse_sobp_large.dcm",
        "130,000": write_whole(bench.scratch / "large.dcm", dicom_bytes(plan)),
    }
    timed = {
        spots: bench.command(
            f"fastest order, {spots} spots", "ioncheck", "compare", path, *ON_DEMO, *SEARCH
        )
        for spots, path in plans.items()
    }
    bench.target("fastest order of 13,000 spots, s", timed["13,000"].seconds, at_most=5)
    bench.growth("fastest order", timed["13,000"], timed["130,000"])
    bench.call(
        "API, fastest order, 13,000 spots",
        lambda: compare_plans(plans["13,000"], machine=DEMO.name, variants="fastest-order"),
    )
