"""The public names, of which some are loaded on first use."""

import inspect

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
