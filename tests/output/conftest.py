import shutil

import numpy as np
import pytest

from helpers import ioncheck_model
from ioncheck_model.output.fitting import one_thread
from ioncheck_model.simulate.scattering import (
    CONVENTIONS,
    ScatteringMachine,
    as_csv,
    clinical_fields,
    settings_with_conventions,
)


@pytest.fixture(scope="module", autouse=True)
def quick_fits():
    with one_thread():
        yield


@pytest.fixture(scope="session")
def truth():
    return ScatteringMachine(seed=7)


@pytest.fixture(scope="session")
def measured(truth):
    """Options 5, 20 and 21 are well measured, option 13 is thin, and the others are empty."""
    rng, counts = np.random.default_rng(0), {5: 50, 20: 40, 21: 40, 13: 6}
    return truth.measure(clinical_fields([counts.get(n, 0) for n in range(1, 25)], rng), rng)


@pytest.fixture(scope="session")
def commissioned(measured, tmp_path_factory):
    """A machine folder as the command leaves it, and what the command printed."""
    scratch = tmp_path_factory.mktemp("output")
    (scratch / "outputs.csv").write_text(as_csv(measured) + "5,19.0,8.0,1.1\n")
    ran = ioncheck_model("output", scratch / "outputs.csv", "--name", "S", "--out", scratch / "S")
    assert ran.code == 0, ran.err
    return scratch / "S", ran


@pytest.fixture
def site(commissioned, tmp_path):
    """A released copy of that machine, after these replacements in its machine.toml."""

    def make(*replacements, conventions=CONVENTIONS):
        shutil.rmtree(tmp_path / "S", ignore_errors=True)
        folder = shutil.copytree(commissioned[0], tmp_path / "S")
        settings = settings_with_conventions("S", conventions)
        for old, new in replacements:
            assert old in settings
            settings = settings.replace(old, new)
        (folder / "machine.toml").write_text(settings)
        assert ioncheck_model("release", folder, "--by", "Physicist").code == 0
        return folder

    return make
