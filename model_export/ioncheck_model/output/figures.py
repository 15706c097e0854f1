"""The plots of the commissioning report, each as a data URI."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ioncheck.arrays import Floats
from ioncheck.output.card import MeasuredOption
from ioncheck.output.fields import Fields
from ioncheck.output.gate import Gate, Prediction
from ioncheck.report.page import COLOURS, data_uri, new_figure
from ioncheck_model.output.analytic import kooy_ratio
from ioncheck_model.output.data import Predictor
from ioncheck_model.output.models import MODELS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLUMNS = 4
BAND = 0.03
HISTOGRAM_PERCENT = 5


class OptionMap(NamedTuple):
    """Random fields all over one option, and what the two models and the gate make of them."""

    option: MeasuredOption
    fields: Fields
    prediction: Prediction
    gate: Gate


def histograms(cross_validated: Mapping[str, Floats], held_out: Mapping[str, Floats]) -> str:
    edges = np.linspace(-HISTOGRAM_PERCENT, HISTOGRAM_PERCENT, 41)
    with new_figure(3.4) as figure:
        for axes, name in zip(_panels(figure, len(MODELS)), MODELS, strict=True):
            for label, errors, filled in (
                ("5-fold", cross_validated[name], True),
                ("held out", held_out[name], False),
            ):
                known = errors[np.isfinite(errors)].clip(edges[0], edges[-1])
                share = 100 * np.histogram(known, edges)[0] / max(known.size, 1)
                axes.stairs(share, edges, fill=filled, label=label)
            for side in (-1, 1):
                axes.axvline(100 * BAND * side, color=COLOURS[4], linestyle="--", linewidth=0.7)
            axes.set_title(MODELS[name].title.replace(", ", ",\n").replace(" in ", "\nin "))
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=2)
        figure.supxlabel("Predicted minus measured, %", size=8)
        figure.supylabel("% of fields", size=8)
        return data_uri(figure)


def learning_curves(panels: Mapping[str, Mapping[str, Mapping[int, float]]]) -> str:
    """By the panel's axis label, then by the curve's name."""
    with new_figure(2.6) as figure:
        for place, (label, curves) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(1, len(panels), place, xlabel=label, xscale="log")
            for name, curve in curves.items():
                axes.plot(list(curve), list(curve.values()), "o-", markersize=3, label=name)
            sizes = sorted({size for curve in curves.values() for size in curve})
            axes.set_xticks(sizes, list(map(str, sizes)))
            axes.minorticks_off()
            axes.axhline(1, color=COLOURS[-1], linestyle="--", linewidth=0.7)
            axes.set(ylabel="Mean error, %", ylim=(0, None))
            axes.legend()
        return data_uri(figure)


def fits(options: list[MeasuredOption], pair: tuple[Predictor, Predictor]) -> str:
    with new_figure(_height_in(len(options))) as figure:
        for axes, option in zip(_panels(figure, len(options)), options, strict=True):
            range_cm, modulation_cm = np.array([option.range_cm, option.modulation_cm])
            r = kooy_ratio(Fields(np.array([option.number]), range_cm, modulation_cm))
            along = np.linspace(r.min(), r.max(), 60)
            middle_cm = np.full(along.size, range_cm.mean())
            curve = Fields(np.full(along.size, option.number), middle_cm, middle_cm / (1 + along))
            primary, quadratic = (model(curve)[0] for model in pair)
            band = (1 - BAND) * quadratic, (1 + BAND) * quadratic
            axes.fill_between(along, *band, color=COLOURS[1], alpha=0.25, linewidth=0)
            axes.plot(along, quadratic, color=COLOURS[1], label="quadratic, with ±3%")
            axes.plot(along, primary, color=COLOURS[0], linewidth=1, label="primary model")
            axes.plot(r, option.output_cgy_per_mu, "k.", markersize=2, label="measured")
            axes.set_title(f"Option {option.number} ({len(r)})")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=3)
        figure.supxlabel("r = (R - M)/M", size=8)
        figure.supylabel("Output, cGy/MU", size=8)
        return data_uri(figure)


def agreement_maps(maps: list[OptionMap], tolerance_percent: float) -> str:
    with new_figure(_height_in(len(maps))) as figure:
        for axes, (option, fields, prediction, gate) in zip(
            _panels(figure, len(maps)), maps, strict=True
        ):
            agree = np.abs(prediction.disagreement_percent) <= tolerance_percent
            for rows, colour, label in (
                (gate.passed, COLOURS[2], "gets an MU"),
                (agree & ~gate.passed, "#c3c9d0", "models agree, but held back"),
                (~agree, COLOURS[4], f"models differ by over {tolerance_percent:g}%"),
            ):
                axes.plot(*fields.take(rows)[1:], ".", color=colour, markersize=2, label=label)
            axes.plot(option.range_cm, option.modulation_cm, "k.", markersize=2, label="measured")
            axes.fill(*zip(*option.region_cm, strict=True), fill=False, linewidth=0.6)
            axes.set_title(f"Option {option.number}")
        entries = axes.get_legend_handles_labels()
        figure.legend(*entries, loc="outside upper right", ncols=4, markerscale=4)
        figure.supxlabel("Range, cm", size=8)
        figure.supylabel("Modulation, cm", size=8)
        return data_uri(figure)


def _height_in(panels: int) -> float:
    return 0.6 + 1.4 * math.ceil(panels / COLUMNS)


def _panels(figure: Figure, count: int) -> list[Axes]:
    rows = math.ceil(count / COLUMNS)
    return [figure.add_subplot(rows, COLUMNS, place + 1) for place in range(count)]
