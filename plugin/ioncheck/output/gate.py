"""The two models' outputs, and the gate that decides whether they can stand in for measuring."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Bools, Floats
from ioncheck.machine import Model
from ioncheck.machine.output_settings import OutputSettings
from ioncheck.output.card import CROSS_CHECK, PRIMARY, MeasuredOption, OutputCard
from ioncheck.output.fields import Fields
from ioncheck.output.polygons import depth_inside

Z_95 = 1.959964
NEARBY_CM = 1.0  # in the plane of range and modulation
FIELDS_AT_ONCE = 1024  # bounds the memory of a model with a column for each measurement


class Prediction(NamedTuple):
    """In cGy/MU, one row a field."""

    output: Floats
    sd: Floats  # of a new measurement about `output`
    cross_check: Floats  # NaN where the option has too few measurements to fit it

    @property
    def half_width_percent(self) -> Floats:
        return 100 * Z_95 * self.sd / self.output

    @property
    def disagreement_percent(self) -> Floats:
        return 100 * (self.cross_check / self.output - 1)


class Gate(Struct, frozen=True, eq=False):
    """Which fields each condition holds back."""

    thin: Bools
    outside: Bools
    disputed: Bools
    disagree: Bools
    uncertain: Bools

    @property
    def passed(self) -> Bools:
        return ~(self.thin | self.outside | self.disputed | self.disagree | self.uncertain)


def in_parts(run: Callable[[Fields], Iterable[Floats]], fields: Fields) -> list[Floats]:
    """A model's columns of results, worked out a limited number of fields at a time."""
    starts = range(0, fields.option.size, FIELDS_AT_ONCE) or [0]
    parts = [run(fields.take(slice(start, start + FIELDS_AT_ONCE))) for start in starts]
    return [np.concatenate(columns) for columns in zip(*parts, strict=True)]


def predict(model: Model[OutputCard], fields: Fields) -> Prediction:
    """For fields within their options' limits."""

    def run(part: Fields) -> list[Floats]:
        return model.run(PRIMARY, part._asdict()) + model.run(CROSS_CHECK, part._asdict())

    return Prediction(*in_parts(run, fields))


def in_region(region_cm: Floats, points_cm: Floats, settings: OutputSettings) -> Bools:
    if not len(region_cm):
        return np.zeros(len(points_cm), dtype=bool)
    return -10 * depth_inside(region_cm, points_cm) <= settings.region_margin_mm + 1e-6


def apply_gate(
    options: Iterable[MeasuredOption],
    fields: Fields,
    prediction: Prediction,
    settings: OutputSettings,
) -> Gate:
    thin, outside = np.ones((2, fields.option.size), dtype=bool)
    disputed = np.zeros_like(thin)
    points_cm = np.column_stack([fields.range_cm, fields.modulation_cm])
    for option in options:
        if (rows := fields.option == option.number).any():
            thin[rows] = len(option.range_cm) < settings.min_measurements
            outside[rows] = ~in_region(np.array(option.region_cm), points_cm[rows], settings)
            for disputed_cm in option.disputed_cm:
                disputed[rows] |= np.hypot(*(points_cm[rows] - disputed_cm).T) <= NEARBY_CM
    # Written so that NaN holds a field back.
    agree = np.abs(prediction.disagreement_percent) <= settings.agreement_percent
    half_width_percent = prediction.half_width_percent
    certain = (half_width_percent >= 0) & (half_width_percent <= settings.interval_percent)
    return Gate(thin, outside, disputed, ~agree, ~certain)
