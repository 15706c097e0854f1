import shutil

import pytest

from ioncheck.machine import Machines
from ioncheck.machine.registry import DEMO_MACHINES
from ioncheck.timing import TimingCard


@pytest.fixture(scope="session")
def demo():
    return Machines.load(None, "demo-s250i").chosen


@pytest.fixture(scope="session")
def model(demo):
    return demo.model("timing", TimingCard)


@pytest.fixture
def machine_with(tmp_path):
    """A copy of the demo machine whose machine.toml holds this text."""

    def copy(text):
        folder = tmp_path / "machine"
        shutil.copytree(DEMO_MACHINES / "demo-s250i", folder, dirs_exist_ok=True)
        (folder / "machine.toml").write_text(f'name = "demo-s250i"\n{text}')
        return folder

    return copy
