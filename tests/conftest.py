from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """Real plans, awkward plans and a simulated clinic, kept beside the checkout."""
    if not DATA.is_dir():
        pytest.skip(f"the test data folder {DATA} is absent")
    return DATA


@pytest.fixture(autouse=True)
def no_site_machines(monkeypatch):
    monkeypatch.delenv("IONCHECK_MACHINES", raising=False)
