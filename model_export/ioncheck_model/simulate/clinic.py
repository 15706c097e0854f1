"""A simulated clinic's plans and machine logs, written as a site would have them."""

import gzip
from pathlib import Path

import numpy as np

from ioncheck.files import write_whole
from ioncheck.plan import read_plan
from ioncheck.timing import Timeline
from ioncheck.timing.logs import log_table
from ioncheck_model.folder import mark_simulated
from ioncheck_model.simulate.plans import dicom_bytes, random_plan
from ioncheck_model.simulate.scanning import ScanningMachine


def write_clinic(
    out: Path,
    machine: ScanningMachine,
    *,
    patients: int = 11,
    fractions: int = 3,
    seed: int = 1,
    sizes: tuple[float, float] = (0.8, 1.2),
    paintings: int = 1,
) -> None:
    """Write `plans/` and `logs/`. Each patient's target is scaled by a factor within `sizes`."""
    mark_simulated(out)
    for number in range(1, patients + 1):
        rng, patient = np.random.default_rng([seed, number]), f"S{seed}-{number:03d}"
        size = rng.uniform(*sizes)
        dataset = random_plan(rng, patient, machine.name, size=size, paintings=paintings)
        plan = read_plan(write_whole(out / "plans" / f"{patient}.dcm", dicom_bytes(dataset)))
        for beam in plan.beams:
            pulses = machine.converter.convert(beam)
            table = log_table(
                Timeline.logged(pulses, np.zeros(len(pulses))),
                patient=patient,
                plan_uid=plan.uid,
                beam=beam.number,
            )
            # Only two columns differ between fractions, and formatting the rest takes the time.
            header, *lines = table.iloc[:, 5:].to_csv(index=False).splitlines()
            for fraction in range(1, fractions + 1):
                time_ms = machine.waits_ms(pulses, rng).cumsum().tolist()
                labels = f"{patient},{plan.uid},{beam.number},{fraction}"
                rows = (
                    f"{labels},{ms:.3f},{line}" for ms, line in zip(time_ms, lines, strict=True)
                )
                text = "\n".join([",".join([*table.columns[:5], header]), *rows, ""])
                path = out / "logs" / f"{patient}_b{beam.number}_f{fraction}.csv.gz"
                write_whole(path, gzip.compress(text.encode(), compresslevel=1, mtime=0))
