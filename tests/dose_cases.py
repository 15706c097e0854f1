"""Small plans, machines and logs for the tests of the dose commands."""

import shutil

import numpy as np
import pandas as pd

from helpers import grid_layer, save, small_plan
from ioncheck.machine.registry import DEMO_MACHINES


def box_plan(path, **beam):
    """Five layers of 7 by 7 small spots, which give a roughly flat dose."""
    energies_and_mu = zip((150, 147, 144, 141, 138), (12, 3, 3, 2.2, 2), strict=True)
    layers = [grid_layer(mev, 7, 7, 6.0, mu) for mev, mu in energies_and_mu]
    dataset = small_plan(*layers, **beam)
    for point in dataset.IonBeamSequence[0].IonControlPointSequence:
        point.ScanningSpotSize = [10.0, 10.0]
    return save(dataset, path)


def demo_copy(folder, old, new):
    """The bundled scanning machine with its machine.toml edited."""
    shutil.copytree(DEMO_MACHINES / "demo-s250i", folder)
    settings = folder / "machine.toml"
    text = settings.read_text("utf-8")
    settings.write_text(text.replace(old, new) if new is not None else text.split(old)[0], "utf-8")
    return folder


def write_log(path, pulses, **labels):
    """From rows of time in ms, x, y, energy and charge."""
    table = pd.DataFrame(
        np.array(pulses, float), columns=["time_ms", "x_mm", "y_mm", "energy_mev", "charge_pc"]
    )
    table.assign(low_charge=0, **labels).to_csv(path, index=False)
    return path
