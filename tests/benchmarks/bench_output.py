"""Commissioning an output model, and output and MU from it."""

import numpy as np

from ioncheck import check_plans
from ioncheck.machine.registry import DEMO_PLANS
from ioncheck.output import calculate_mu
from ioncheck_model.output import commission_output, suggest_measurements
from ioncheck_model.simulate.plans import dicom_bytes
from ioncheck_model.simulate.scattering import (
    TRAINING_FIELDS,
    ScatteringMachine,
    as_csv,
    clinical_fields,
)
from ioncheck_model.simulate.scattering_plans import ScatteredField, phantom_dose, verification_plan


def write_fields(path, count, seed):
    """Measurements, each with a dose so that `ioncheck mu` reads the same table."""
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(count, np.divide(TRAINING_FIELDS, sum(TRAINING_FIELDS)))
    header, *rows = as_csv(
        ScatteringMachine(seed=1).measure(clinical_fields(counts, rng), rng)
    ).split()
    path.write_text("\n".join([f"{header},dose_gy", *(f"{row},1.8" for row in rows)]))
    return path


def run(bench):
    scratch = bench.scratch
    for count in (150, 1_544, 15_440):
        table = write_fields(scratch / f"{count}.csv", count, seed=0)
        command = ("ioncheck-model", "output", table, "--name", "M", "--out", scratch / str(count))
        timed = bench.command(f"ioncheck-model output, {count:,} fields", *command, repeats=1)
        if count == 1_544:
            bench.target("commissioning on 1,544 fields, s", timed.seconds, at_most=120)
    machine, paper = scratch / "1544", scratch / "paper"
    bench.call(
        "commission_output, 1,544 fields, the paper's pair",
        lambda: commission_output(scratch / "1544.csv", name="M", out=paper, recipe="paper"),
        repeats=1,
    )
    bench.command("ioncheck-model suggest", "ioncheck-model", "suggest", machine)
    bench.call("suggest_measurements", lambda: suggest_measurements(machine))

    one = ("--option", 5, "--range-cm", 15.8, "--modulation-cm", 9, "--dose-gy", 1.8)
    bench.command("ioncheck mu, one field", "ioncheck", "mu", "--machine", machine, *one)
    for count in (10_000, 100_000):
        table = write_fields(scratch / "fields.csv", count, seed=1)
        mu = ("ioncheck", "mu", "--fields", table, "--machine")
        commands = {
            f"ioncheck mu, {count:,} fields": (*mu, machine),
            f"ioncheck mu --json, {count:,} fields": (*mu, machine, "--json"),
        }
        if count == 10_000:
            commands["ioncheck mu --json, 10,000 fields, the paper's pair"] = (*mu, paper, "--json")
            for name, timed in zip(commands, bench.in_turn(commands, repeats=3), strict=True):
                bench.target(f"{name}, s", timed.seconds, at_most=3)
        else:
            bench.in_turn(commands, repeats=1)
        bench.call(
            f"calculate_mu, {count:,} fields", lambda t=table: calculate_mu(t, machine=machine)
        )

    bench.command(
        "ioncheck check, a scattered plan and its pair",
        "ioncheck",
        "check",
        *DEMO_PLANS.glob("scattering*"),
    )
    field = ScatteredField(5, 15.8, 9, 1.05)
    plan, folder = verification_plan("QA", "demo-s250", [field]), scratch / "plan"
    folder.mkdir()
    (folder / "plan.dcm").write_bytes(dicom_bytes(plan))
    for spacing_mm in (2.0, 0.9):
        dose = phantom_dose(plan, 1, field, spacing_mm)
        (folder / "dose.dcm").write_bytes(dicom_bytes(dose))
        size = f"an RT Dose of {len(dose.PixelData) // 2:,} voxels"
        bench.command(f"ioncheck check, {size}", "ioncheck", "check", folder)
        bench.call(f"check_plans, {size}", lambda: check_plans(folder))
