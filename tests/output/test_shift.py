"""A machine whose output has changed part of the way through its table."""

import datetime

import numpy as np
import pandas as pd
import pytest

from ioncheck import IoncheckError
from ioncheck.output.options import S250_OPTIONS
from ioncheck_model.output import commission_output
from ioncheck_model.output.measurements import read_measurements, screened
from ioncheck_model.output.shift import refuse_shift
from ioncheck_model.simulate.scattering import as_csv


@pytest.fixture
def table(measured, tmp_path):
    """In a random order, which stands for the order of measuring."""
    order = np.random.default_rng(1).permutation(len(measured))
    (tmp_path / "t.csv").write_text(as_csv(measured.take(order)))
    return pd.read_csv(tmp_path / "t.csv")


def dated(table):
    days = [datetime.date(2026, 1, 1) + datetime.timedelta(day) for day in range(len(table))]
    return table.assign(date=days).sort_values("range_cm")


@pytest.mark.parametrize("saved", [dated, lambda table: table, lambda table: table[::-1]])
@pytest.mark.parametrize(("rows", "factor"), [(6, 1.04), (15, 0.98), (50, 1.04)])
def test_a_step_is_refused(table, tmp_path, saved, rows, factor):
    table.loc[table.index[-rows:], "output_cgy_per_mu"] *= factor
    saved(table).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(IoncheckError, match="output has changed"):
        commission_output(tmp_path / "t.csv", name="S", out=tmp_path / "S")
    assert not (tmp_path / "S").exists()


@pytest.mark.parametrize("rows", [[-1], [-1, -2], range(40, 50)])
def test_typing_errors_and_a_bad_spell_that_ended_are_only_left_out(table, tmp_path, rows):
    table.loc[table.index[list(rows)], "output_cgy_per_mu"] *= 1.1
    dated(table).to_csv(tmp_path / "t.csv", index=False)
    sheet = read_measurements(tmp_path / "t.csv", S250_OPTIONS)
    kept = screened(sheet).data
    refuse_shift(tmp_path / "t.csv", sheet, kept, 1.0)
    assert len(sheet.data) - len(kept) == len(rows)
