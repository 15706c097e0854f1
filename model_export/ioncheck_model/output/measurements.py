"""A physicist's tables of options and of measured outputs. No row is left out without a note."""

import datetime
from collections import defaultdict
from pathlib import Path

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ioncheck.arrays import Bools, Floats
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.output.fields import FIELD_COLUMNS, Fields, read_field_table
from ioncheck.output.gate import NEARBY_CM, in_parts
from ioncheck.output.options import Option, option_of
from ioncheck_model.output.data import Measured
from ioncheck_model.output.shared_curve import SharedCurve
from ioncheck_model.output.tracing import column

OUTPUTS = ("measured_output_cgy_per_mu", "output_cgy_per_mu")  # of both, the first
PLAUSIBLE_CGY_PER_MU = (0.2, 5.0)  # machines are calibrated to about 1
MAX_OPTIONS = 100
MAX_OPTION_NUMBER = 999
MAX_LENGTH_CM = 100
# A typing error is both this many robust deviations and this far from what the other rows imply.
TYPO_DEVIATIONS = 4.5
TYPO_PERCENT = 2.0
MAX_TYPO_ROUNDS = 100
REPEAT_PERCENT = 2.0


class RowNote(Struct, frozen=True, order=True):
    line: int
    used: bool
    note: str


class Sheet(Struct, frozen=True):
    """The usable rows of a file, and notes on all doubtful ones."""

    data: Measured
    notes: list[RowNote]
    dates: dict[int, datetime.date]  # by line; empty unless every row has one, as 2027-01-31


def read_options(path: Path) -> tuple[Option, ...]:
    columns = ["option", *Option.__struct_fields__[1:]]
    options: dict[int, Option] = {}
    table = read_field_table(path, columns)[columns]
    if len(table) > MAX_OPTIONS:
        raise IoncheckError(f"{path}: {len(table)} options are over the limit of {MAX_OPTIONS}.")
    for line, (number, *limits_cm) in zip(table.index, table.to_numpy().tolist(), strict=True):
        if number % 1 or not 0 <= number <= MAX_OPTION_NUMBER or number in options:
            raise IoncheckError(
                f"{path}, line {line}: option numbers must differ, be whole, and not exceed "
                f"{MAX_OPTION_NUMBER}."
            )
        if not all(0 < cm <= MAX_LENGTH_CM for cm in limits_cm) or limits_cm[0] > limits_cm[1]:
            raise IoncheckError(
                f"{path}, line {line}: lengths must lie between 0 and {MAX_LENGTH_CM} cm, and the "
                "lowest range must not exceed the highest."
            )
        options[int(number)] = Option(int(number), *limits_cm)
    return tuple(options[number] for number in sorted(options))


def read_measurements(path: Path, options: tuple[Option, ...]) -> Sheet:
    """Leaves out rows that cannot be right, and copies of other rows."""
    table = read_field_table(path, [*FIELD_COLUMNS, OUTPUTS], ["date"], text=["date"])
    rows = table[[*FIELD_COLUMNS, next(name for name in OUTPUTS if name in table)]].to_numpy()
    dates = table["date"].tolist() if "date" in table else [""] * len(table)
    notes, first_seen, usable = [], dict[tuple[object, ...], int](), []
    for line, row, date in zip(table.index.tolist(), rows.tolist(), dates, strict=True):
        problem = _impossible(options, *row)
        if not problem and (first := first_seen.setdefault((*row, date), line)) != line:
            problem = f"An exact copy of line {first}, which is counted once."
        usable.append(not problem)
        if problem:
            notes.append(RowNote(line, False, problem))
    if 2 * sum(usable) < len(usable):
        raise IoncheckError(
            f"{path}: {len(notes)} of {len(usable)} rows cannot be used. Check the units in the "
            f"header, and the option table. Line {notes[0].line}: {notes[0].note}"
        )
    option, range_cm, modulation_cm, output = rows[usable].T.copy()
    fields = Fields(option.astype(np.int64), range_cm, modulation_cm)
    data = Measured(options, fields, output, table.index.to_numpy()[usable])
    return Sheet(data, notes, _dates(dict(zip(table.index.tolist(), dates, strict=True))))


def screened(sheet: Sheet) -> Sheet:
    """Also leave out likely typing errors, and note the repeats that disagree."""
    data, used = sheet.data, np.ones(len(sheet.data), dtype=bool)
    for _ in range(MAX_TYPO_ROUNDS):
        if not (suspects := _worst_suspects(data.take(used))):
            break
        used[np.flatnonzero(used)[suspects]] = False
    expected, sd = in_parts(SharedCurve(data.take(used)), data.fields)
    off_percent = 100 * (data.output / expected - 1)
    # A gross error drags the curve, and can make its neighbours look wrong until it is gone.
    used |= np.abs(off_percent) <= np.maximum(TYPO_PERCENT, 100 * TYPO_DEVIATIONS * sd / expected)
    left_out = np.flatnonzero(~used)
    backed = _backed_by_another(data.fields.take(left_out), off_percent[left_out])
    notes = sheet.notes + _disagreeing_repeats(data, used.tolist())
    for row, is_backed in zip(left_out, backed, strict=True):
        off = (
            f"{data.output[row]:g} cGy/MU is {off_percent[row]:+z.1f}% from the "
            f"{expected[row]:.3f} that the other rows imply"
        )
        note = (
            f"{off}, and so is a row near it. No field within {NEARBY_CM:g} cm will get an MU."
            if is_backed
            else f"A likely typing error: {off}. Correct it, or measure again."
        )
        notes.append(RowNote(int(data.line[row]), False, note))
    disputed = {row[:3] for row in data.take(left_out[backed]).rows()}
    kept = replace(data.take(used), disputed=tuple(sorted(disputed)))
    return Sheet(kept, sorted(notes), sheet.dates)


def _backed_by_another(fields: Fields, off_percent: Floats) -> Bools:
    """Neighbours that are off alike are no slip of the hand: the machine may really do that."""
    backed = np.zeros(off_percent.size, dtype=bool)
    for number in np.unique(fields.option):
        own = fields.option == number
        near = np.hypot(*(column(cm) - cm for cm in fields.take(own)[1:])) <= NEARBY_CM
        alike = np.abs(column(off_percent[own]) - off_percent[own]) <= REPEAT_PERCENT
        backed[own] = (near & alike).sum(axis=1) > 1
    return backed


def _impossible(
    options: tuple[Option, ...], option: float, range_cm: float, modulation_cm: float, output: float
) -> str | None:
    try:
        option_of(options, option, range_cm, modulation_cm)
    except NotCheckable as error:
        return str(error)
    low, high = PLAUSIBLE_CGY_PER_MU
    if not low <= output <= high:
        return f"A likely typing error: {output:g} is not between {low:g} and {high:g} cGy/MU."
    return None


def _dates(spelt: dict[int, str]) -> dict[int, datetime.date]:
    try:
        return {line: datetime.datetime.fromisoformat(date).date() for line, date in spelt.items()}
    except ValueError:  # 01/02/2027 could be either month
        return {}


def _worst_suspects(data: Measured) -> list[int]:
    """At most one row an option, judged by its leave-one-out residual."""
    model = SharedCurve(data)
    output, sd = in_parts(model, data.fields)
    residual = np.abs(np.log(data.output / output))
    unexplained = np.maximum(2 - (sd / output / model.noise) ** 2, 1e-6)  # 1 - leverage
    size = residual / np.sqrt(unexplained)
    deviation = 1.4826 * np.median(size)
    suspect = (size > TYPO_DEVIATIONS * deviation) & (100 * residual > TYPO_PERCENT * unexplained)
    rows = np.flatnonzero(suspect & (size > size[suspect].max(initial=0) / 2))
    return list({data.fields.option[row]: row for row in rows[size[rows].argsort()]}.values())


def _disagreeing_repeats(data: Measured, used: list[bool]) -> list[RowNote]:
    repeats = defaultdict(list)
    for row, field in enumerate(data.rows()):
        repeats[field[:3]].append(row)
    notes = []
    for rows in repeats.values():
        low, high = (pick(rows, key=data.output.__getitem__) for pick in (min, max))
        if (apart_percent := 100 * (data.output[high] / data.output[low] - 1)) > REPEAT_PERCENT:
            row, other = sorted((low, high), key=lambda row: (used[row], -row))
            note = (
                f"Disagrees by {apart_percent:.1f}% with its repeat on line {data.line[other]} "
                f"({data.output[row]:g} and {data.output[other]:g} cGy/MU)."
            )
            notes.append(RowNote(int(data.line[row]), used[row], note))
    return notes
