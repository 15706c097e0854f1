"""The accuracy figures of docs/interplay.md. Takes about three minutes."""

import shutil
import sys
import tempfile
from pathlib import Path

import msgspec
import pandas as pd
from harness import DATA

from ioncheck.dose import Motion, Phantom, simulate_interplay
from ioncheck_model.simulate.beam_data import DEMO_BEAM_DATA
from ioncheck_model.timing.commission import commission_timing

sys.path.append(str(Path(__file__).parents[1]))
import raystation_doses

SITE = DATA / "site"
MOTION = Motion(amplitude_mm=10)
PHANTOM = Phantom(isodose_percent=70)  # these plans were not optimised, so their dose is not flat
METRICS = ["d98", "d95", "v95"]
CASE = ["patient", "period_s"]


def commission_without(patients, folder):
    (folder / "logs").mkdir(parents=True)
    for log in (SITE / "logs").iterdir():
        if log.name.split("_")[0] not in patients:
            shutil.copy(log, folder / "logs")
    out = folder / "machine"
    commission_timing(folder / "logs", name="SITE-A", out=out, plans=SITE / "plans", simulated=True)
    with (out / "machine.toml").open("a") as settings:
        settings.write(DEMO_BEAM_DATA)
    return out


def scenarios(patient, machine):
    """The plan's figures come from a run that never sees a log."""
    plan, logs = SITE / "plans" / f"{patient}.dcm", sorted((SITE / "logs").glob(f"{patient}_*"))
    for kind, given in (("known sequence", logs), ("plan", [])):
        result = simulate_interplay(plan, MOTION, PHANTOM, machine=machine, logs=given, fractions=1)
        for row in msgspec.to_builtins(result.scenarios + result.other_scenarios):
            if row["source"] in ("log", kind, "sampled"):
                source = f"sampled {kind}" if row["source"] == "sampled" else row["source"]
                yield row | {"patient": patient, "source": source}


def within(values, others):
    """The share of the values inside the others' range for the same plan and period."""
    spread = others.groupby(CASE)[METRICS]
    low, high = (
        end.reindex(values.index.droplevel(2)).values for end in (spread.min(), spread.max())
    )
    return 100 * ((values[METRICS] >= low) & (values[METRICS] <= high)).mean()


def held_out(scratch):
    patients = sorted(path.stem for path in (SITE / "plans").glob("*.dcm"))
    rows = []
    for fold in range(3):
        machine = commission_without(patients[fold::3], scratch / str(fold))
        rows += [row for patient in patients[fold::3] for row in scenarios(patient, machine)]
    table = pd.DataFrame(rows).set_index([*CASE, "start_phase"])
    by_source = dict(list(table.groupby("source")))
    logs = by_source["log"]
    fractions = [own[METRICS] for _, own in logs.groupby("fraction")]
    ends = logs.groupby(CASE)[METRICS]
    figures = {
        "range of the logs, over start phases and fractions": (ends.max() - ends.min()).mean()
    }
    pairs = [(one - other).abs() for i, one in enumerate(fractions) for other in fractions[:i]]
    figures["one log against another"] = pd.concat(pairs).mean()
    for source in ("known sequence", "plan"):
        predicted, sampled = by_source[source][METRICS], by_source[f"sampled {source}"][METRICS]
        errors = pd.concat([predicted - fraction for fraction in fractions])
        both = pd.concat([predicted, sampled])
        worst_error = both.groupby(CASE).min() - ends.min()
        figures |= {
            f"{source} against a log": errors.abs().mean(),
            f"{source}: bias": errors.mean(),
            f"{source}: % within the logs' range": within(predicted, logs),
            f"{source}: % of logs within the sampled range": within(logs, both),
            f"{source}: worst case, most above the logs' worst": worst_error.max(),
        }
    print(pd.DataFrame(figures).T.round(2).to_string())


if __name__ == "__main__":
    print("Against RayStation's beam doses (real)")
    for case in raystation_doses.CASES:
        print(f"  {case}: {raystation_doses.agreement(raystation_doses.pair(DATA, case))}")
    print("Held-out patients of a simulated clinic")
    with tempfile.TemporaryDirectory() as scratch:
        held_out(Path(scratch))
