"""The measurements that would let the most further fields through the gate."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict
from scipy.spatial import KDTree

from ioncheck.arrays import Bools, Floats
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.machine.output_settings import OutputSettings
from ioncheck.machine.registry import PathArgument
from ioncheck.output.card import MeasuredOption, OutputCard
from ioncheck.output.fields import FIELD_COLUMNS, Fields, read_field_table
from ioncheck.output.gate import apply_gate, in_region, predict
from ioncheck.output.options import option_of
from ioncheck.output.polygons import convex_hull
from ioncheck_model.folder import open_machine
from ioncheck_model.output.data import joined, random_fields

if TYPE_CHECKING:
    import pandas as pd

EXPECTED_FIELDS = 5000
MODULATION_SCATTER = 0.15  # of expected fields about the measured ones, in log modulation


class Suggestion(Struct, frozen=True):
    option: int
    range_cm: float
    modulation_cm: float
    opens: int  # a thin option's fields all open with the last measurement that it needs


class Suggestions(Struct, frozen=True, kw_only=True):
    """Best first. The two models must still agree once the measurements have been added."""

    machine: str
    simulated: bool
    fields: int
    open_now: int
    measurements: list[Suggestion]

    def to_dataframe(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(map(asdict, self.measurements), columns=Suggestion.__struct_fields__)


class _Batch(NamedTuple):
    """Measurements that open nothing until all are made."""

    option: int
    points_cm: list[Floats]
    opens: int


def suggest_measurements(
    machine: PathArgument,
    *,
    fields: PathArgument | None = None,
    count: int = 20,
) -> Suggestions:
    """For the fields in that table, or else for fields like those measured so far."""
    chosen = open_machine(machine)
    model, settings = chosen.model("output", OutputCard), chosen.settings.output
    options = model.card.options
    wanted = _listed(Path(fields), options) if fields else _expected(options)
    gate = apply_gate(options, wanted, predict(model, wanted), settings)
    wanted_cm, closed = np.column_stack(wanted[1:]), gate.thin | gate.outside
    queues = [
        list(_batches(option, wanted_cm[closed & (wanted.option == option.number)], settings))
        for option in options
    ]
    measurements = [
        Suggestion(
            batch.option,
            float(range_cm),
            float(modulation_cm),
            batch.opens * (place == len(batch.points_cm)),
        )
        for batch in _best_within(queues, count)
        for place, (range_cm, modulation_cm) in enumerate(batch.points_cm, 1)
    ]
    return Suggestions(
        machine=chosen.name,
        simulated=model.card.simulated,
        fields=wanted.option.size,
        open_now=int(gate.passed.sum()),
        measurements=measurements,
    )


def _best_within(queues: list[list[_Batch]], count: int) -> Iterator[_Batch]:
    """The start of each queue that opens the most in all: a knapsack, as batches differ in size."""
    best: dict[int, tuple[int, list[list[_Batch]]]] = {0: (0, [])}  # by measurements used
    for queue in queues:
        for used, (opens, starts) in list(best.items()):
            for taken, batch in enumerate(queue, 1):
                used, opens = used + len(batch.points_cm), opens + batch.opens
                if used <= count and opens > best.get(used, (0,))[0]:
                    best[used] = opens, [*starts, queue[:taken]]
    _, starts = max(best.values(), key=lambda choice: choice[0])
    return heapq.merge(*starts, key=lambda batch: -batch.opens / len(batch.points_cm))


def _listed(path: Path, options: tuple[MeasuredOption, ...]) -> Fields:
    table = read_field_table(path, FIELD_COLUMNS)[list(FIELD_COLUMNS)]
    for line, row in zip(table.index, table.to_numpy().tolist(), strict=True):
        try:
            option_of(options, *row)
        except NotCheckable as error:
            raise IoncheckError(f"{path}, line {line}: {error}") from error
    option, range_cm, modulation_cm = table.to_numpy().T.copy()
    return Fields(option.astype(np.int64), range_cm, modulation_cm)


def _expected(options: tuple[MeasuredOption, ...]) -> Fields:
    """Options as often as they were measured, any of their ranges, and similar modulations."""
    rng = np.random.default_rng(0)
    shares = np.array([len(option.range_cm) + 1 for option in options])
    sizes, parts = rng.multinomial(EXPECTED_FIELDS, shares / shares.sum()).tolist(), []
    for option, size in zip(options, sizes, strict=True):
        numbers, range_cm, modulation_cm = random_fields(option, size, rng)
        if option.modulation_cm:
            scatter = rng.lognormal(0, MODULATION_SCATTER, size)
            like_cm = rng.choice(option.modulation_cm, size) * scatter
            full_cm = np.minimum(range_cm, option.max_modulation_cm)
            modulation_cm = full_cm - np.abs(full_cm - like_cm)  # reflected, not piled up, at full
        parts.append(Fields(numbers, range_cm.round(1), np.maximum(modulation_cm.round(1), 0.1)))
    return joined(parts)


def _batches(
    option: MeasuredOption, closed_cm: Floats, settings: OutputSettings
) -> Iterator[_Batch]:
    """Greedily: each measurement is the closed field that brings the most others into the hull."""
    measured_cm = np.column_stack([option.range_cm, option.modulation_cm])

    def covered(*added_cm: Floats) -> Bools:
        corners_cm = np.vstack([region_cm, *added_cm])
        return in_region(convex_hull(corners_cm), closed_cm, settings)

    while len(closed_cm):
        points_cm = []
        for _ in range(max(1, settings.min_measurements - len(measured_cm))):
            region_cm = convex_hull(measured_cm)
            if len(outside_cm := closed_cm[~covered()]):
                # Only corners are tried: a field between them opens little that they do not.
                corners_cm = convex_hull(np.vstack([region_cm, outside_cm]))
                new_cm = corners_cm[~in_region(region_cm, corners_cm, settings)]
                best_cm = max([*new_cm, outside_cm[0]], key=lambda point: covered(point).sum())
            else:  # only the count is short, so fill the widest gap
                filler = random_fields(option, 200, np.random.default_rng(0))
                filler_cm = np.column_stack(filler[1:]).round(1)
                inside_cm = filler_cm[in_region(region_cm, filler_cm, settings)]
                choice_cm = np.vstack([closed_cm, inside_cm])
                best_cm = choice_cm[np.argmax(KDTree(measured_cm).query(choice_cm)[0])]
            points_cm.append(best_cm)
            measured_cm = np.vstack([measured_cm, best_cm])
        opened = covered(points_cm[-1])
        yield _Batch(option.number, points_cm, int(opened.sum()))
        closed_cm = closed_cm[~opened]
