"""Scattered fields as columns, and the tables that people keep them in."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from ioncheck.arrays import Floats, Ints
from ioncheck.errors import IoncheckError
from ioncheck.tables import column_name, read_table

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 200_000
FIELD_COLUMNS = ("option", "range_cm", "modulation_cm")

_UNIT = r"(_in)?_(g_)?(?P<unit>cm|mm)[2²]?"  # in water, g/cm² is cm
_SPELLINGS = {
    r"(beam_)?opt(ion)?(_no|_nr|_number|_id)?": "option",
    rf"(r|range)(_r)?{_UNIT}": r"range_\g<unit>",
    rf"(m|mod|modulation|sobp)(_width)?(_m)?{_UNIT}": r"modulation_\g<unit>",
    rf"(field_)?(width|size|diameter){_UNIT}": r"field_width_\g<unit>",
    r"field_(width|size|diameter)": "field_width",
    r"output(_factor)?(_cgy(_per)?_mu)?": "output_cgy_per_mu",
    r"measured_output(_cgy(_per)?_mu)?": "measured_output_cgy_per_mu",
}


class Fields(NamedTuple):
    """The names are also those of the ONNX inputs."""

    option: Ints
    range_cm: Floats
    modulation_cm: Floats

    def take(self, rows: NDArray[Any] | slice) -> Fields:
        return Fields(self.option[rows], self.range_cm[rows], self.modulation_cm[rows])


def read_field_table(
    path: Path,
    required: Sequence[str | tuple[str, ...]],
    optional: Collection[str] = (),
    text: Collection[str] = (),
) -> pd.DataFrame:
    """As `read_table`, but a column that ends in _cm may also be given in mm."""

    def in_either_unit(name: str) -> tuple[str, ...]:
        return (name, f"{name[:-3]}_mm") if name.endswith("_cm") else (name,)

    unitless = [name.removesuffix("_cm") for name in optional if name.endswith("_cm")]
    table = read_table(
        path,
        [in_either_unit(names) if isinstance(names, str) else names for names in required],
        [*unitless, *(spelt for name in optional for spelt in in_either_unit(name))],
        text=text,
        name_of=_name_of,
    )
    if len(table) > MAX_ROWS:
        raise IoncheckError(f"{path}: {len(table):,} rows are over the limit of {MAX_ROWS:,}.")
    if unclear := [name for name in unitless if name in table]:
        raise IoncheckError(f"{path}: the heading of {unclear[0]} must name its unit, cm or mm.")
    for in_mm in [name for name in table.columns if name.endswith("_mm")]:
        if (in_cm := f"{in_mm[:-3]}_cm") in table:
            raise IoncheckError(f"{path}: has both {in_cm} and {in_mm}. Keep one.")
        table[in_cm] = table.pop(in_mm) / 10
    return table


def _name_of(heading: str) -> str:
    name = column_name(heading)
    for pattern, standard in _SPELLINGS.items():
        if match := re.fullmatch(pattern, name):
            return match.expand(standard)
    return name
