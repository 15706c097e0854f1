"""The public names, of which some are loaded on first use."""

import inspect
import subprocess
import sys

import pytest

import ioncheck
from helpers import ROOT


@pytest.mark.parametrize("name", sorted(set(ioncheck.__all__) - {"__version__"}))
def test_each_public_name_loads_and_is_in_the_manual(name):
    assert getattr(ioncheck, name).__name__ == name
    assert f"`{name}" in (ROOT / "docs" / "api.md").read_text("utf-8")


def test_other_names_are_missing():
    with pytest.raises(AttributeError, match="DoseRates"):
        _ = ioncheck.DoseRates


def test_signatures_can_be_inspected_though_their_types_load_late():
    assert "executor" in inspect.signature(ioncheck.check_plans).parameters
    assert "machine" in inspect.signature(ioncheck.compare_plans).parameters
    assert "self" in inspect.signature(ioncheck.CheckResult.to_dataframe).parameters


def test_ctrl_c_while_the_libraries_load_shows_no_traceback(tmp_path):
    (tmp_path / "numpy.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    # A shell's background job inherits an ignored Ctrl+C.
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    start = "import runpy; runpy.run_module('ioncheck', run_name='__main__')"
    command = [sys.executable, "-c", f"{heed}; {start}", "demo"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (130, "")
