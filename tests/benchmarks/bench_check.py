"""`check` and `timeline` on one plan, against the bare imports and against OpenTPS."""

import os
import subprocess
from pathlib import Path

import numpy as np
from harness import DATA, IMPORTS

import ioncheck
from ioncheck_model.simulate.plans import dicom_bytes, plan_dataset, scanned_beam, target_layers

WHAT_IF = ("--machine", "demo-s250i")
PEER = Path(__file__).with_name("opentps_peer.py")
SPEED_UPS = {"eclipse_head.dcm": (4, 2), "eclipse_sobp_large.dcm": (9, 30)}  # cold, warm


def run(bench):
    for name, wanted in SPEED_UPS.items():
        real_plan(bench, DATA / "real" / name, *wanted)
    bench.command("demo", "ioncheck", "demo", "--out", bench.scratch / "demo")
    bench.command("machines", "ioncheck", "machines")

    measured = []
    for spacing_mm in (16, 5, 5 / 10**0.5):
        layers = target_layers(np.random.default_rng(77), (45, 45, 40), 150, spacing_mm, 3)
        spots, path = sum(layer.mu.size for layer in layers), bench.scratch / f"{spacing_mm}.dcm"
        path.write_bytes(dicom_bytes(plan_dataset("b", [scanned_beam(1, "demo-s250i", layers)])))
        table = ("timeline", path, "--out", bench.scratch / "timeline.csv")
        measured.append(
            {
                "check": bench.command(f"check, {spots:,} spots", "ioncheck", "check", path),
                "check_plans": bench.call(
                    f"check_plans, {spots:,} spots", lambda p=path: ioncheck.check_plans(p), 9
                ),
                "timeline": bench.command(f"timeline, {spots:,} spots", "ioncheck", *table),
                "predict_timelines": bench.call(
                    f"predict_timelines, {spots:,} spots",
                    lambda p=path: ioncheck.predict_timelines(p),
                ),
            }
        )
    for feature, usual in measured[1].items():
        bench.growth(feature, usual, measured[2][feature])


def real_plan(bench, path, cold_speed_up, warm_speed_up):
    commands = {
        "bare imports": IMPORTS,
        f"check {path.name}": ("ioncheck", "check", path, *WHAT_IF),
    }
    home = dict.fromkeys(("HOME", "XDG_CONFIG_HOME"), str(bench.scratch))
    if bench.opentps_python:
        commands[f"OpenTPS, {path.name}"] = (bench.opentps_python, PEER, path)
    imports, cold, *peer = bench.in_turn(commands, repeats=15, environment=home)
    bench.target("cold check over the imports", cold.seconds / imports.seconds, at_most=1.6)
    bench.target("cold check, MB", cold.peak_mb, at_most=200)
    warm = bench.call(
        f"check_plans {path.name}", lambda: ioncheck.check_plans(path, machine="demo-s250i"), 15
    )
    if peer:
        printed = subprocess.check_output(
            [bench.opentps_python, PEER, path, "5"],
            env=os.environ | home,
            stderr=subprocess.DEVNULL,
        )
        peer_s = float(printed.split()[-1])
        bench.target(
            "cold, OpenTPS over ours", peer[0].seconds / cold.seconds, at_least=cold_speed_up
        )
        bench.target("warm, OpenTPS over ours", peer_s / warm.seconds, at_least=warm_speed_up)
