"""The figures of docs/output.md, all from simulated data. `pytest -s` prints them."""

import numpy as np
import pytest

from ioncheck.machine.output_settings import OutputSettings
from ioncheck.output import calculate_mu
from ioncheck.output.options import S250_OPTIONS
from ioncheck_model.folder import install_model
from ioncheck_model.output.fitting import fit, packaged
from ioncheck_model.output.measurements import read_measurements, screened
from ioncheck_model.output.models import MODELS
from ioncheck_model.simulate.scattering import (
    TEST_FIELDS,
    TRAINING_FIELDS,
    ScatteringMachine,
    as_csv,
    clinical_fields,
)

OWN = {
    "kooy": ScatteringMachine(seed=1),
    # Steeper at full modulation than Kooy's converted formula, with less in common among options.
    "uneven": ScatteringMachine(
        seed=2,
        noise=0.003,
        range_shift_cm=0,
        modulation_factor=0.95,
        level_spread=0.08,
        shape_spread=0.08,
        slope_per_cm=0.006,
        ripple=0.001,
    ),
}


@pytest.mark.parametrize("clinic", ["site", *OWN])
def test_accuracy(clinic, request, tmp_path):
    rng, folder, noise = np.random.default_rng(0), tmp_path, 0.004
    if clinic in OWN:
        noise = OWN[clinic].noise
        for part, counts in (("train", TRAINING_FIELDS), ("test", TEST_FIELDS)):
            rows = OWN[clinic].measure(clinical_fields(counts, rng), rng)
            (folder / f"output_{part}.csv").write_text(as_csv(rows))
    else:
        folder = request.getfixturevalue("data") / "site"
    train, later = (
        read_measurements(folder / f"output_{part}.csv", S250_OPTIONS) for part in ("train", "test")
    )
    train, test = screened(train), later.data
    assert not [note for note in train.notes if "exact copy" not in note.note]
    fitted = fit(train, later, "best", OutputSettings(), seed=0)
    install_model(tmp_path / "M", "M", "output", *packaged(fitted, simulated=True))

    rows = [
        dict(zip(test.fields._fields, row, strict=True), dose_gy=1)
        for row in zip(*test.fields, strict=True)
    ]
    table = calculate_mu(rows, machine=tmp_path / "M").to_dataframe()
    mu_error = (table.mu * test.output / 100 - 1).abs()
    rms = np.sqrt(np.mean((table.output_cgy_per_mu / test.output - 1) ** 2))

    def mean_error(name, size):
        draws = (train.data.take(rng.permutation(len(train.data))[:size]) for _ in range(20))
        predicted = [MODELS[name].fit(draw)(test.fields)[0] for draw in draws]
        return np.abs(np.array(predicted) / test.output - 1).mean()

    from_100 = mean_error(fitted.primary, 100)
    print(
        f"\n{clinic}: {table.mu.notna().mean():.1%} get an MU, worst {mu_error.max():.2%}; RMS "
        f"{rms / noise:.2f} x noise; mean error from 100 fields {from_100:.2%} "
        f"(exponential {mean_error('exponential', 100):.2%})"
    )
    for name, errors in fitted.figures.held_out.items():
        print(f"  {name}: mean {errors.mean_percent:.2f}%, worst {errors.worst_percent:.1f}%")
    assert fitted.primary == "shared_curve"
    assert table.mu.notna().mean() >= 0.9
    assert mu_error.max() <= 0.02
    assert table.mu[table.option.isin([13, 14, 17, 18])].isna().all()
    assert rms <= 1.15 * noise
    assert from_100 <= 0.01
