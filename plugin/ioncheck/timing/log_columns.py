"""The columns of a machine log, and a site's own names and units for them."""

import re
from pathlib import Path
from typing import Literal

from msgspec import field

from ioncheck.errors import IoncheckError
from ioncheck.files import read_toml
from ioncheck.machine.section import Section
from ioncheck.machine.sequencer_settings import LEAF_PAIRS, PLATES
from ioncheck.tables import column_name

LABELS = ("patient", "plan_uid", "beam", "fraction")
TARGETS = ("x_mm", "y_mm", "energy_mev", "charge_pc", "low_charge")
LEAF_X = tuple(f"leaf{n:02d}_x_mm" for n in range(1, 2 * LEAF_PAIRS + 1))
LEAF_Y = tuple(f"leaf{n:02d}_y_mm" for n in range(1, 2 * LEAF_PAIRS + 1))
PLATE = tuple(f"plate{n:02d}" for n in range(1, PLATES + 1))
COLUMNS = (*LABELS, "time_ms", *TARGETS, *LEAF_X, *LEAF_Y, *PLATE)

_FAMILIES = {"leaf_x_mm": LEAF_X, "leaf_y_mm": LEAF_Y, "plate": PLATE}
# By the unit that ends our column's name, the units a site may have and their size in ours.
_UNITS = {
    "ms": {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3, "clock": 1.0},
    "mm": {"mm": 1.0, "cm": 10.0, "m": 1e3},
    "mev": {"MeV": 1.0, "keV": 1e-3},
    "pc": {"fC": 1e-3, "pC": 1.0, "nC": 1e3, "C": 1e12},
}


class Column(Section, frozen=True, kw_only=True):
    name: str
    unit: str | None = None
    format: str = "ISO8601"  # of clock time, in strptime's notation
    first: Literal[0, 1] = 1  # the site's number for leaf or plate 1


class ColumnMap(Section, frozen=True, kw_only=True):
    columns: dict[str, Column] = field(default_factory=dict)
    file_name: str = ""  # a regular expression whose named groups give labels that no column has

    def headings(self) -> dict[str, str]:
        """Our column for each of the site's headings."""
        return {column_name(column.name): ours for ours, column in self.columns.items()}

    def scale(self, ours: str) -> float:
        unit = self.columns[ours].unit if ours in self.columns else None
        return 1.0 if unit is None else _UNITS[ours.rpartition("_")[2]][unit]

    def clock_format(self) -> str | None:
        time = self.columns.get("time_ms")
        return time.format if time and time.unit == "clock" else None


def read_column_map(path: Path) -> ColumnMap:
    """Read and check a site's map, with one entry for each leaf and plate."""
    written = read_toml(path, ColumnMap)
    columns = {}
    for key, column in written.columns.items():
        if key not in (*COLUMNS, *_FAMILIES):
            known = ", ".join((*LABELS, "time_ms", *TARGETS, *_FAMILIES))
            raise IoncheckError(f"{path}: columns.{key} is not one of {known}.")
        units = _UNITS.get(key.rpartition("_")[2], {})
        if column.unit not in (units or (None,)):
            wanted = f"a unit of {', '.join(units)}" if units else "no unit"
            raise IoncheckError(f"{path}: columns.{key} takes {wanted}.")
        for n, ours in enumerate(_FAMILIES.get(key, (key,)), column.first):
            name = column.name.replace("{n}", str(n)).replace("{nn}", f"{n:02d}")
            columns[ours] = Column(name=name, unit=column.unit, format=column.format)
    try:
        re.compile(written.file_name)
    except re.error as error:
        raise IoncheckError(f"{path}: file_name is not a regular expression: {error}.") from error
    expanded = ColumnMap(columns=columns, file_name=written.file_name)
    if len(expanded.headings()) < len(columns):
        raise IoncheckError(
            f"{path}: two columns have the same name. Leaves and plates need {{n}} or {{nn}}."
        )
    return expanded
