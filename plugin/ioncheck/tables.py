"""Tables as people save them: any separator, decimal commas, title rows, empty rows, xlsx."""

from __future__ import annotations

import csv
import gzip
import io
import re
import warnings
import zlib
from collections.abc import Callable, Collection, Sequence
from itertools import islice, product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ioncheck.errors import IoncheckError
from ioncheck.files import read_bytes
from ioncheck.limits import MAX_TABLE_BYTES

if TYPE_CHECKING:
    import pandas as pd

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 50


def column_name(heading: str) -> str:
    """`Range (cm)` and `range_cm` are the same column."""
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_")


def read_table(
    path: Path,
    required: Sequence[str | tuple[str, ...]],
    optional: Collection[str] = (),
    *,
    text: Collection[str] = (),
    name_of: Callable[[str], str] = column_name,
) -> pd.DataFrame:
    """Read the named columns, indexed by line number in the file.

    A tuple in `required` lists alternatives. Columns in `text` are strings, and empty cells in
    them are "". All others are finite numbers; only an optional one may hold NaN for an empty cell.
    """
    import pandas as pd

    choices = [(names,) if isinstance(names, str) else names for names in required]
    needed = {name for names in choices for name in names}
    content, title_rows, separator, names = _find_header(path, _sheets(path), choices, name_of)
    wanted = {i: name for i, name in enumerate(names) if name in needed or name in optional}
    for name in wanted.values():
        if names.count(name) > 1:
            raise IoncheckError(f"{path}, line {title_rows + 1}: two columns are named {name}.")

    # With no row at all, pandas fails on numbered columns.
    body = "".join(content.split("\n", title_rows + 1)[title_rows + 1 :]) or "\n"
    try:
        _refuse_long_rows(path, body, separator, len(names), first_line=title_rows + 2)
        with warnings.catch_warnings(action="ignore"):
            table = pd.read_csv(
                io.StringIO(separator * (len(names) - 1) + "\n" + body),
                sep=separator,
                usecols=list(wanted),
                header=0,
                names=range(len(names)),
                index_col=False,
                dtype={i: str for i, name in wanted.items() if name in text},
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
            )
    except (ValueError, csv.Error) as error:
        raise IoncheckError(f"{path}: not a readable table: {error}") from error
    table = table.rename(columns=wanted).set_axis(table.index + title_rows + 2).dropna(how="all")
    if table.empty:
        raise IoncheckError(f"{path}: no rows below the header on line {title_rows + 1}.")
    return _typed(path, table, needed, text)


def _sheets(path: Path) -> dict[str, str]:
    """The text of each sheet, by name. A text file is one sheet."""
    data = read_bytes(path, MAX_TABLE_BYTES)
    if path.suffix.lower() == ".xlsx":
        return _workbook_as_csv(path, data)
    if path.suffix.lower() == ".gz":
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_TABLE_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise IoncheckError(f"{path}: damaged gzip file: {error}.") from error
        if len(data) > MAX_TABLE_BYTES:
            raise IoncheckError(f"{path}: unpacks past the limit of {MAX_TABLE_BYTES >> 20} MB.")
    return {"": io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace").read()}


def _workbook_as_csv(path: Path, data: bytes) -> dict[str, str]:
    import pandas as pd

    try:
        sheets = pd.read_excel(io.BytesIO(data), None, header=None, dtype=object, engine="openpyxl")
    except ImportError as error:
        raise IoncheckError(f"{path}: xlsx needs the `train` extra. Or save it as CSV.") from error
    except Exception as error:  # openpyxl has no error class of its own
        raise IoncheckError(f"{path}: not a readable xlsx file: {error}") from error
    return {
        str(name): sheet.replace(r"\s+", " ", regex=True).to_csv(
            sep=";", header=False, index=False, lineterminator="\n"
        )
        for name, sheet in sheets.items()
    }


def _find_header(
    path: Path,
    sheets: dict[str, str],
    choices: list[tuple[str, ...]],
    name_of: Callable[[str], str],
) -> tuple[str, int, str, list[str]]:
    """The one sheet with these columns, the rows above its header, its separator and its names."""
    found, fewest_missing = {}, choices
    for sheet, content in sheets.items():
        lines = islice(io.StringIO(content[: 2**20]), MAX_TITLE_ROWS)
        for (row, line), separator in product(enumerate(lines), SEPARATORS):
            cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
            names = [name_of(cell) for cell in cells]
            missing = [options for options in choices if set(options).isdisjoint(names)]
            if not missing:
                found[sheet] = (content, row, separator, names)
                break
            fewest_missing = min(fewest_missing, missing, key=len)
    if not found:
        raise IoncheckError(
            f"{path}: no header row has the column "
            f"{', '.join(' or '.join(options) for options in fewest_missing)}. "
            "A text file must be UTF-8, with commas, semicolons or tabs between the columns."
        )
    if len(found) > 1:
        raise IoncheckError(
            f"{path}: {len(found)} sheets have these columns ({', '.join(found)}). "
            "Put the rows to use on one sheet, in a file of its own."
        )
    return found.popitem()[1]


def _refuse_long_rows(path: Path, body: str, separator: str, width: int, first_line: int) -> None:
    """A decimal comma in a comma-separated file would shift every later cell in silence."""
    lines = body.split("\n")
    if all(line.count(separator) < width for line in lines):
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [(first_line + reader.line_num - 1, cells) for cells in reader if any(cells)]
    # Empty cells at the end are harmless when every row has them.
    ragged = separator == "," and len({len(cells) for _, cells in rows}) > 1
    for number, cells in rows:
        if len(cells) > width and (ragged or "".join(cells[width:]).strip()):
            raise IoncheckError(
                f"{path}, line {number}: {len(cells)} cells under {width} headings. "
                "With decimal commas, separate the columns by semicolons."
            )


def _typed(
    path: Path, table: pd.DataFrame, needed: set[str], text: Collection[str]
) -> pd.DataFrame:
    import pandas as pd

    columns: dict[str, object] = {}
    with_comma = with_point = ""
    for name in table.columns:
        cells = table[name]
        if name in text:
            columns[name] = cells.fillna("").str.strip()
            continue
        if cells.dtype.kind in "iufb":
            numbers, empty = cells.to_numpy(float), cells.isna().to_numpy()
            if not with_point and (np.nan_to_num(numbers, posinf=0, neginf=0) % 1).any():
                with_point = name
        else:
            cells = cells.fillna("").astype(str).str.strip()
            empty = (cells == "").to_numpy()
            with_comma = name if cells.str.contains(",").any() else with_comma
            with_point = name if cells.str.contains(r"\.").any() else with_point
            spelt = cells.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
            numbers = pd.to_numeric(spelt, errors="coerce").to_numpy(float)
        wrong = ~np.isfinite(numbers) & (~empty | (name in needed))
        if wrong.any():
            row = int(wrong.argmax())
            found = "is empty" if empty[row] else f"is {str(cells.iloc[row])[:40]!r}, not a number"
            raise IoncheckError(f"{path}, line {table.index[row]}: {name} {found}.")
        columns[name] = numbers
    if with_comma and with_point:
        raise IoncheckError(
            f"{path}: numbers are written with a comma in {with_comma} and with a point in "
            f"{with_point}, so either could mark thousands. Use one decimal mark, and none for "
            "thousands."
        )
    return pd.DataFrame(columns, index=table.index)
