"""The accuracy figures of docs/compare.md. Every machine is simulated. Takes a few minutes."""

import sys
import tempfile
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA
from msgspec.structs import replace

from ioncheck import compare_plans
from ioncheck.compare.order import fastest_order
from ioncheck.compare.ranking import ranked
from ioncheck.machine import Machines
from ioncheck.plan import read_plan
from ioncheck.plan.headers import Holds, read_header
from ioncheck.timing import TimingCard
from ioncheck.timing.predict import predict
from ioncheck.timing.sequencer import spot_charges_pc
from ioncheck_model.simulate.clinic import write_clinic
from ioncheck_model.simulate.scanning import MACHINES
from ioncheck_model.timing.commission import commission_timing

sys.path.append(str(Path(__file__).parents[1]))
from compare.phantoms import GRIDS_MM, SHAPES, shape_errors_percent

FOLDS = 4
APART = 1.05


def commission(logs, plans, name, out):
    commission_timing(logs, name=name, out=out, plans=plans, simulated=True)
    return out


def ranking(scratch):
    """Each plan is timed by a model that was commissioned without its patient."""
    site, logs = DATA / "site", defaultdict(list)
    fractions_s = defaultdict(lambda: defaultdict(float))
    for path in sorted((site / "logs").iterdir()):
        last = pd.read_csv(path, usecols=["plan_uid", "fraction", "time_ms"]).iloc[-1]
        logs[last.plan_uid].append(path)
        fractions_s[last.plan_uid][last.fraction] += last.time_ms / 1000
    rows = []
    for fold in range(FOLDS):
        held_out, folder = list(logs)[fold::FOLDS], scratch / f"logs-{fold}"
        folder.mkdir()
        for path in (path for uid in logs if uid not in held_out for path in logs[uid]):
            (folder / path.name).symlink_to(path)
        machine = commission(folder, site / "plans", "SITE-A", scratch / f"site-{fold}")
        rows += [
            r for r in compare_plans(site / "plans", machine=machine).plans if r.uid in held_out
        ]

    logged_s = {uid: list(times_s.values()) for uid, times_s in fractions_s.items()}
    rows = sorted(ranked(rows), key=lambda row: np.mean(logged_s[row.uid]))
    pairs = [
        (fast, slow)
        for fast, slow in combinations(rows, 2)
        if np.mean(logged_s[slow.uid]) >= APART * np.mean(logged_s[fast.uid])
    ]
    right = sum(fast.time_s < slow.time_s for fast, slow in pairs)
    untied = sum(fast.rank < slow.rank and slow.name not in fast.tied_with for fast, slow in pairs)
    inside = [
        r.time_interval_s[0] <= s <= r.time_interval_s[1] for r in rows for s in logged_s[r.uid]
    ]
    print(f"site: {len(pairs)} pairs differ by 5% or more; {right} in order, {untied} with no tie")
    print(f"  {sum(inside)} of {len(inside)} logged fractions inside their intervals")
    return untied / len(pairs)


def savings(title, simulated, machine, paths):
    """The order is searched by the model, and judged by the simulator's own timing."""
    model, times_s = Machines.load(None, machine).chosen.model("timing", TimingCard), []
    for beam in (beam for path in paths for beam in read_plan(path).beams):
        # The simulated converter knows only MU.
        charge_pc = spot_charges_pc(beam, model.card.sequencer).sum()
        beam = replace(beam, meterset=charge_pc / model.card.sequencer.charge_pc_per_mu)
        own = predict(simulated.converter.convert(beam), model)[0]
        both = own, fastest_order(own, model)
        true_s = [simulated.true_waits_ms(one.pulses).sum() / 1000 for one in both]
        times_s.append([*(one.time_s for one in both), *true_s])
    said_s, said_after_s, true_s, true_after_s = np.transpose(times_s)
    each = 1 - true_after_s / true_s
    print(
        f"  {title}: {each.size} beams, saving {1 - said_after_s.sum() / said_s.sum():.1%} by the"
        f" model, {1 - true_after_s.sum() / true_s.sum():.1%} in truth ({each.min():.1%} to"
        f" {each.max():.1%}); {(each < 0).sum()} slower"
    )
    return int((each < 0).sum())


def orders(scratch):
    real = [p for p in sorted((DATA / "real").rglob("*.dcm")) if read_header(p).holds is Holds.PLAN]
    slower = 0
    for key, simulated in MACHINES.items():
        print(simulated.name)
        clinic, new, machine = scratch / key, scratch / f"{key}-new", simulated.name
        if key != "demo":
            write_clinic(clinic, simulated)
            if simulated.converter.volumetric:  # so that the logs show rising energies too
                write_clinic(clinic, simulated, patients=2, seed=2, paintings=2)
            machine = commission(clinic / "logs", clinic / "plans", machine, clinic / "machine")
        write_clinic(new, simulated, patients=40, fractions=0, seed=101, sizes=(0.3, 1.8))
        write_clinic(new, simulated, patients=10, fractions=0, seed=102, paintings=3)
        slower += savings("real plans", simulated, machine, real)
        slower += savings("made-up plans", simulated, machine, sorted((new / "plans").iterdir()))
    return slower


def histograms(scratch):
    worst = 0
    for name, shape in SHAPES.items():
        errors = [shape_errors_percent(shape, spacing_mm, scratch) for spacing_mm in GRIDS_MM]
        largest = {figure: max(abs(one[figure]) for one in errors) for figure in errors[0]}
        print(f"{name}: " + ", ".join(f"{figure} {e:.2f}%" for figure, e in largest.items()))
        worst = max(worst, *largest.values())
    ramp = compare_plans(DATA / "real" / "ramp", machine="demo-s250i").plans[0].quality
    print(f"ramp: mean of {ramp.target} {ramp.structures[0].mean_gy} Gy, published 2.060 Gy")
    return max(worst, 100 * abs(ramp.structures[0].mean_gy / 2.060 - 1))


if __name__ == "__main__":
    results = []
    for measure in (histograms, ranking, orders):
        with tempfile.TemporaryDirectory() as folder:
            results.append(measure(Path(folder)))
    worst_percent, in_order, slower = results
    sys.exit(0 if worst_percent <= 0.5 and in_order >= 0.95 and not slower else "Target missed.")
