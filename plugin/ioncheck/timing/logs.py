"""Machine logs and pulse tables, read and written."""

from __future__ import annotations

import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ioncheck.arrays import Bools, Floats, Ints, changes, run_index
from ioncheck.errors import IoncheckError
from ioncheck.limits import MAX_ENERGY_MEV, MAX_POSITION_MM, MAX_PULSES_PER_BEAM
from ioncheck.status import Finding, review
from ioncheck.tables import column_name, read_table
from ioncheck.timing.log_columns import COLUMNS, LABELS, LEAF_X, LEAF_Y, PLATE, TARGETS, ColumnMap
from ioncheck.timing.pulses import Pulses
from ioncheck.timing.timeline import Timeline

if TYPE_CHECKING:
    import pandas as pd

MAX_PULSE_PC = 1e4
PREDICTED_ON = "predicted on"
_NO_MAP = ColumnMap()


class Log(Struct, frozen=True, kw_only=True, eq=False):
    """One delivered beam. A label that the file does not give is empty or None."""

    path: Path
    pulses: Pulses
    time_ms: Floats | None  # as logged, so it may run backwards
    patient: str = ""
    plan_uid: str = ""
    beam: int | None = None
    fraction: int | None = None
    broken_off: bool = False  # the file itself says that it is only part of a delivery
    predicted: str = ""  # the note of a table that ioncheck wrote, which is no machine's log

    @property
    def what_if(self) -> bool:
        return "what-if" in self.predicted

    def findings(self) -> list[Finding]:
        doubt = f"The table is ioncheck's own ({self.predicted[:200]}), not a machine's sequence."
        return [review(doubt)] if self.predicted else []

    def timeline(self) -> Timeline:
        if self.time_ms is None:
            raise IoncheckError(f"{self.path}: the table has no time_ms column.")
        if (backwards := np.flatnonzero(np.diff(self.time_ms) < 0)).size:
            raise IoncheckError(f"{self.path}: time runs backwards at pulse {backwards[0] + 2}.")
        return Timeline.logged(self.pulses, self.time_ms)


def read_log(path: str | PathLike[str], column_map: ColumnMap = _NO_MAP) -> Log:
    """Read a log, or a pulse table without times."""
    path = Path(path)
    headings, clock = column_map.headings(), column_map.clock_format()

    def name_of(heading: str) -> str:
        name = column_name(heading)
        # A site's column that happens to bear one of our mapped names is not that column.
        return headings.get(name, "" if name in column_map.columns else name)

    text = ("patient", "plan_uid", "note", *(["time_ms"] if clock else []))
    required = list(dict.fromkeys([*TARGETS, *column_map.columns]))
    table = read_table(path, required, (*COLUMNS, "note"), text=text, name_of=name_of)
    if len(table) > MAX_PULSES_PER_BEAM:
        raise IoncheckError(f"{path}: more than the limit of {MAX_PULSES_PER_BEAM:,} pulses.")
    columns = _Columns(path, table, column_map)

    x_mm, y_mm = columns.within(("x_mm", "y_mm"), -MAX_POSITION_MM, MAX_POSITION_MM).T.copy()
    energy_mev = columns.within(("energy_mev",), 1, MAX_ENERGY_MEV)[:, 0]
    leaves_mm = plates = None
    aperture = stack = np.zeros(len(table), dtype=np.intp)
    if columns.any_of(LEAF_X + LEAF_Y):
        flat_mm = columns.within(LEAF_X + LEAF_Y, -MAX_POSITION_MM, MAX_POSITION_MM)
        aperture, flat_mm = _settings(flat_mm)
        leaves_mm = flat_mm.reshape(-1, 2, len(LEAF_X)).transpose(0, 2, 1)
    if columns.any_of(PLATE):
        stack, plates = _settings(columns.flags(PLATE))
    found = re.search(column_map.file_name, path.name)
    labels = {name: columns.label(name, found.groupdict() if found else {}) for name in LABELS}
    note = table["note"].iloc[0] if "note" in table else ""
    return Log(
        path=path,
        pulses=Pulses(
            x_mm=x_mm,
            y_mm=y_mm,
            energy_mev=energy_mev,
            charge_pc=columns.within(("charge_pc",), 0, MAX_PULSE_PC)[:, 0],
            low_charge=columns.flags(("low_charge",))[:, 0],
            spot=run_index(changes(x_mm, y_mm, energy_mev)),
            aperture=aperture,
            stack=stack,
            leaves_mm=leaves_mm,
            plates=plates,
        ),
        time_ms=columns.time_ms(clock),
        patient=labels["patient"],
        plan_uid=labels["plan_uid"],
        beam=columns.count("beam", labels["beam"]),
        fraction=columns.count("fraction", labels["fraction"]),
        predicted=note if note.startswith(PREDICTED_ON) else "",
    )


def log_table(
    timeline: Timeline,
    *,
    patient: str = "",
    plan_uid: str = "",
    beam: int | None = None,
    fraction: int | None = None,
) -> pd.DataFrame:
    """One row a pulse, in the format that `read_log` reads."""
    import pandas as pd

    pulses = timeline.pulses
    columns: dict[str, Any] = dict(zip(LABELS, (patient, plan_uid, beam, fraction), strict=True))
    columns |= {
        "time_ms": timeline.time_ms.round(3),
        "x_mm": pulses.x_mm.round(3),
        "y_mm": pulses.y_mm.round(3),
        "energy_mev": pulses.energy_mev,
        "charge_pc": pulses.charge_pc.round(8),
        "low_charge": pulses.low_charge.astype(int),
    }
    if pulses.leaves_mm is not None:
        for axis, names in enumerate((LEAF_X, LEAF_Y)):
            leaves_mm = pulses.leaves_mm[..., axis].round(3)[pulses.aperture]
            columns |= zip(names, leaves_mm.T, strict=True)
    if pulses.plates is not None:
        columns |= zip(PLATE, pulses.plates.astype(np.int8)[pulses.stack].T, strict=True)
    return pd.DataFrame(columns)


def _settings(rows: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
    """Each row's index into a table of the settings that the rows run through."""
    new = np.append(True, (rows[1:] != rows[:-1]).any(axis=1))
    return run_index(new), rows[new]


class _Columns(Struct):
    """A log's columns in our units, each checked, with errors that name the line."""

    path: Path
    table: pd.DataFrame
    column_map: ColumnMap

    def any_of(self, names: tuple[str, ...]) -> bool:
        return any(name in self.table and self.table[name].notna().any() for name in names)

    def within(self, names: tuple[str, ...], low: float, high: float) -> Floats:
        if missing := [name for name in names if name not in self.table]:
            raise IoncheckError(f"{self.path}: column {missing[0]} is missing from its set.")
        values = self.table[list(names)].to_numpy(float) * list(map(self.column_map.scale, names))
        self._require((values >= low) & (values <= high), names, f"from {low:g} to {high:g}")
        return np.asarray(values)

    def flags(self, names: tuple[str, ...]) -> Bools:
        values = self.within(names, 0, 1)
        self._require(values % 1 == 0, names, "0 or 1")
        return values.astype(bool)

    def time_ms(self, clock_format: str | None) -> Floats | None:
        import pandas as pd

        if not self.any_of(("time_ms",)):
            return None
        if clock_format is None:
            time_ms = self.within(("time_ms",), -1e15, 1e15)[:, 0]
            return np.asarray(time_ms - time_ms[0])
        try:
            spelt = self.table["time_ms"].str.replace(",", ".")
            clock = pd.to_datetime(spelt, format=clock_format, errors="coerce", utc=True)
        except ValueError as error:
            raise IoncheckError(f"The clock format {clock_format!r} is wrong: {error}") from error
        self._require(clock.notna().to_numpy()[:, None], ("time_ms",), f"a time as {clock_format}")
        return np.asarray((clock - clock.iloc[0]) / pd.Timedelta(milliseconds=1), dtype=float)

    def label(self, name: str, from_file_name: dict[str, str]) -> str:
        stated = (
            [v for v in self.table[name].dropna().unique() if v != ""] if name in self.table else []
        )
        if len(stated) > 1:
            raise IoncheckError(
                f"{self.path}: {name} changes within the file; keep one beam a file."
            )
        return str(stated[0]) if stated else from_file_name.get(name) or ""

    def count(self, name: str, label: str) -> int | None:
        if label and not re.fullmatch(r"\d{1,9}(\.0)?", label):
            raise IoncheckError(f"{self.path}: {name} is {label[:40]!r}, not a whole number.")
        return int(float(label)) if label else None

    def _require(self, valid: Bools, names: tuple[str, ...], wanted: str) -> None:
        if not valid.all():
            row, column = np.argwhere(~valid)[0].tolist()
            cell = str(self.table[names[column]].iloc[row])[:40]
            raise IoncheckError(
                f"{self.path}, line {self.table.index[row]}: {names[column]} is "
                f"{'empty' if cell in ('', 'nan') else repr(cell)}; it must be {wanted}."
            )
