"""Measured outputs as the models take them, and what a fitted model is."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace
from numpy.typing import NDArray

from ioncheck.arrays import Floats, Ints
from ioncheck.output.card import MeasuredOption
from ioncheck.output.fields import Fields
from ioncheck.output.options import Option
from ioncheck.output.polygons import convex_hull

# Gives the output in cGy/MU and, if it is a Gaussian process, a new measurement's deviation too.
type Predictor = Callable[[Fields], tuple[Floats, ...]]


class Measured(Struct, frozen=True, eq=False):
    options: tuple[Option, ...]
    fields: Fields
    output: Floats  # cGy/MU
    line: Ints  # in the file
    disputed: tuple[tuple[int, float, float], ...] = ()  # further fields, which no model fits

    def __len__(self) -> int:
        return self.output.size

    def take(self, rows: NDArray[Any]) -> Measured:
        fields, output, line = self.fields.take(rows), self.output[rows], self.line[rows]
        return replace(self, fields=fields, output=output, line=line)

    def rows(self) -> list[tuple[Any, ...]]:
        """Option, range, modulation and output."""
        return list(zip(*(v.tolist() for v in (*self.fields, self.output)), strict=True))

    def by_option(self) -> Iterator[tuple[Option, Measured]]:
        """Every option of the table, also those without a measurement."""
        return ((o, self.take(self.fields.option == o.number)) for o in self.options)

    def table(self, rows: list[Any] | Floats) -> Floats:
        """A row for each option, laid out so that the option's number is the index."""
        numbers = [option.number for option in self.options]
        table = np.full((max(numbers) + 1, *np.shape(rows[0])), np.nan)
        table[numbers] = rows
        return table

    def measured_options(self) -> tuple[MeasuredOption, ...]:
        return tuple(
            MeasuredOption(
                **asdict(option),
                range_cm=tuple(own.fields.range_cm.tolist()),
                modulation_cm=tuple(own.fields.modulation_cm.tolist()),
                output_cgy_per_mu=tuple(own.output.tolist()),
                region_cm=tuple(map(tuple, convex_hull(np.column_stack(own.fields[1:])).tolist())),
                disputed_cm=tuple(
                    field[1:] for field in self.disputed if field[0] == option.number
                ),
            )
            for option, own in self.by_option()
        )


def random_fields(option: Option, count: int, rng: np.random.Generator) -> Fields:
    """Evenly over the option's ranges, with modulations from 2 cm (or less, if need be) to full."""
    range_cm = rng.uniform(option.min_range_cm, option.max_range_cm, count)
    full_cm = np.minimum(range_cm, option.max_modulation_cm)
    modulation_cm = rng.uniform(np.minimum(2.0, full_cm / 2), full_cm)
    return Fields(np.full(count, option.number, dtype=np.int64), range_cm, modulation_cm)


def joined(parts: list[Fields]) -> Fields:
    return Fields(*map(np.concatenate, zip(*parts, strict=True)))
