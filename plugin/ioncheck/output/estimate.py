"""One field's output, with the gate's reasons put into words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from ioncheck.machine import Model
from ioncheck.machine.output_settings import OutputSettings
from ioncheck.output.card import MeasuredOption, OutputCard
from ioncheck.output.fields import Fields
from ioncheck.output.gate import Z_95, apply_gate, predict

_DISPUTED = "Measurements near this field agree with each other, and not with the model."
_NO_OUTPUT = "The model gives no output this far from its data."


class Field(NamedTuple):
    """A field that its option can deliver."""

    option: MeasuredOption
    range_cm: float
    modulation_cm: float


class Estimate(Struct, frozen=True):
    """Outputs are in cGy/MU. Far from its data, a model may give none that is positive."""

    field: Field
    output: float | None
    interval: tuple[float, float] | None
    cross_check: float | None
    held_back: list[str]  # empty if the field passes the gate


def estimate_outputs(
    model: Model[OutputCard], asked: Sequence[Field], settings: OutputSettings
) -> list[Estimate]:
    fields = Fields(
        np.array([field.option.number for field in asked], dtype=np.int64),
        np.array([field.range_cm for field in asked], dtype=float),
        np.array([field.modulation_cm for field in asked], dtype=float),
    )
    prediction = predict(model, fields)
    gate = apply_gate(model.card.options, fields, prediction, settings)
    columns = (*prediction, *astuple(gate))
    estimates = []
    for field, row in zip(asked, zip(*(c.tolist() for c in columns), strict=True), strict=True):
        output, sd, cross_check, thin, outside, disputed, disagree, uncertain = row
        reasons = []
        if thin:
            reasons.append(_too_few(field.option, settings))
        if outside and field.option.range_cm:
            reasons.append(_beyond(field))
        if disputed:
            reasons.append(_DISPUTED)
        if not output > 0:
            estimates.append(Estimate(field, None, None, None, [*reasons, _NO_OUTPUT]))
            continue
        if disagree and (cross_check > 0 or not reasons):
            reasons.append(_disagreement(output, cross_check, settings))
        if uncertain:
            reasons.append(
                f"The 95% interval is ±{100 * Z_95 * sd / output:.1f}%, wider than "
                f"±{settings.interval_percent:g}%."
            )
        interval = max(0.0, output - Z_95 * sd), output + Z_95 * sd
        estimates.append(
            Estimate(field, output, interval, cross_check if cross_check > 0 else None, reasons)
        )
    return estimates


def _too_few(option: MeasuredOption, settings: OutputSettings) -> str:
    return (
        f"Option {option.number} has {len(option.range_cm)} of the "
        f"{settings.min_measurements} measurements that it needs."
    )


def _beyond(field: Field) -> str:
    option = field.option
    ranges_cm, modulations_cm = zip(*option.region_cm, strict=True)
    for name, value_cm, measured_cm in (
        ("Modulation", field.modulation_cm, modulations_cm),
        ("Range", field.range_cm, ranges_cm),
    ):
        nearest_cm = min(max(value_cm, min(measured_cm)), max(measured_cm))
        if nearest_cm != value_cm:
            side = "below" if value_cm < nearest_cm else "above"
            return (
                f"{name} {value_cm:g} cm is {side} the {nearest_cm:g} cm measured for option "
                f"{option.number}."
            )
    return (
        f"Range {field.range_cm:g} cm with modulation {field.modulation_cm:g} cm is outside the "
        f"region measured for option {option.number}."
    )


def _disagreement(output: float, cross_check: float, settings: OutputSettings) -> str:
    if not cross_check > 0:
        return "The cross-check model gives no output for this field."
    return (
        f"The two models differ by {100 * abs(cross_check / output - 1):.1f}% ({output:.3f} and "
        f"{cross_check:.3f} cGy/MU), more than {settings.agreement_percent:g}%."
    )
