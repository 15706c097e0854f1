"""The machines and plans that ship with the plugin."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from ioncheck.files import write_whole
from ioncheck.machine.settings import SETTINGS_FILE, settings_template
from ioncheck.timing.card import FOREST
from ioncheck_model.folder import install_model, mark_simulated, settings_for
from ioncheck_model.simulate import scattering
from ioncheck_model.simulate.beam_data import DEMO_BEAM_DATA
from ioncheck_model.simulate.clinic import write_clinic
from ioncheck_model.simulate.plans import dicom_bytes, plan_dataset, scanned_beam, target_layers
from ioncheck_model.simulate.scanning import DEMO
from ioncheck_model.timing.pairs import pair_with_plans
from ioncheck_model.timing.recipes import ForestSize
from ioncheck_model.timing.sources import gather_logs
from ioncheck_model.timing.training import Options, train

DEMO_FOREST = ForestSize(trees=10, leaves=1000)  # under 1 MB


def build_demo(out: Path, seed: int) -> None:
    """Write `machines/` and `plans/` afresh. Seed 1 gives the bundled ones."""
    mark_simulated(out)
    machines, plans = out / "machines", out / "plans"
    for name in (DEMO.name, scattering.DEMO_NAME):
        shutil.rmtree(machines / name, ignore_errors=True)
    _build_scanning_demo(machines, plans, seed)
    scattering.build_demo(machines, plans, seed)


def _build_scanning_demo(machines: Path, plans: Path, seed: int) -> None:
    """Commission demo-s250i from simulated logs, exactly as a site's machine would be."""
    folder = machines / DEMO.name
    write_whole(folder / SETTINGS_FILE, settings_template(DEMO.name) + DEMO_BEAM_DATA)
    settings = settings_for(folder, DEMO.name)
    with tempfile.TemporaryDirectory() as scratch:
        clinic = Path(scratch)
        write_clinic(clinic, DEMO, patients=36, seed=seed, sizes=(0.4, 1.7))
        write_clinic(clinic, DEMO, patients=4, seed=seed + 1, paintings=3)
        logs = gather_logs(clinic / "logs", settings)
        pairs, _ = pair_with_plans(logs.deliveries, clinic / "plans")
    trained = train(logs, pairs, settings, Options(simulated=True, seed=seed, size=DEMO_FOREST))
    install_model(folder, DEMO.name, "timing", trained.card, {FOREST: trained.onnx})

    # One target planned twice, so that there is something to compare.
    for name, spacing_mm, step_mm in (("scanning", 6.0, 4.2), ("scanning-coarse", 8.0, 6.3)):
        beams = []
        for number, gantry_deg, depth_mm in ((1, 0.0, 110), (2, 90.0, 150)):
            rng, spot_mu = np.random.default_rng([seed, number]), spacing_mm**2 * step_mm / 50
            layers = target_layers(rng, (32, 36, 30), depth_mm, spacing_mm, spot_mu, step_mm)
            beams.append(scanned_beam(number, DEMO.name, layers, gantry_deg=gantry_deg))
        write_whole(plans / f"{name}.dcm", dicom_bytes(plan_dataset(name, beams)))
