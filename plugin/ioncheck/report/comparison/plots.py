"""The plots of a comparison, as data URIs."""

import itertools
from collections import defaultdict

import numpy as np

from ioncheck.compare import ComparedPlan
from ioncheck.compare.ranking import reaches_s
from ioncheck.report.page import COLOURS, data_uri, new_figure
from ioncheck.report.text import label, plot_text
from ioncheck.timing import Cause

MAX_BARS = 40
MAX_PANELS = 24
_PANELS_A_ROW = 3
_LINES = tuple(itertools.product(("-", "--", ":", "-."), COLOURS))


def time_plot(rows: list[ComparedPlan], key: dict[str, str]) -> str:
    """For rows that have a time."""
    rows = rows[:MAX_BARS]
    names = [f"{_short(row.variant or row.name)}  {key[row.name]}" for row in rows]
    places, done_s = np.arange(len(rows)), np.zeros(len(rows))
    with new_figure(0.9 + 0.22 * len(rows)) as figure:
        axes = figure.subplots()
        for cause in Cause:
            part_s = np.array([(row.time_breakdown_s or {})[cause.key] for row in rows])
            axes.barh(places, part_s, 0.7, left=done_s, label=label(cause.key))
            done_s = done_s + part_s
        axes.errorbar(done_s, places, xerr=reaches_s(rows), fmt="none", color="black", capsize=2)
        axes.set_yticks(places, names)
        axes.set(xlabel="Beam time of one fraction, s", ylim=(len(rows) - 0.5, -0.5))
        figure.legend(loc="outside upper center", ncols=len(Cause))
        return data_uri(figure)


def trade_off_plot(rows: list[ComparedPlan], key: dict[str, str], axis: str) -> str:
    """For rows that have a time and a score, fastest first."""
    time_s = np.array([row.time_s for row in rows])
    score = np.array([row.quality.score_percent for row in rows if row.quality])
    front = np.array([row.quality.non_dominated for row in rows if row.quality])
    with new_figure(3.2) as figure:
        axes = figure.subplots()
        axes.errorbar(time_s, score, xerr=reaches_s(rows), fmt="none", color="#999999", zorder=1)
        axes.plot(time_s[front], score[front], "o--", linewidth=0.8, label="non-dominated")
        if not front.all():
            axes.plot(
                time_s[~front], score[~front], "o", markerfacecolor="white", label="dominated"
            )
        for row, x_s, y in zip(rows, time_s, score, strict=True):
            axes.annotate(key[row.name], (x_s, y), xytext=(4, 5), textcoords="offset points")
        axes.set(
            xlabel="Beam time of one fraction, s", ylabel=plot_text(axis).replace(", %", ",\n%")
        )
        axes.margins(0.12)
        figure.legend(loc="outside upper center", ncols=2)
        return data_uri(figure)


def dvh_plot(rows: list[ComparedPlan], key: dict[str, str]) -> str:
    """A panel a structure, the target first, and a line a plan."""
    curves = defaultdict(list)
    for row, (dashes, colour) in zip(rows, itertools.cycle(_LINES)):
        if quality := row.quality:
            for dose in quality.structures:
                curves[dose.name].append((dose, key[row.name], dashes, colour))
    names = list(curves)[:MAX_PANELS]
    columns = 2 if len(names) == 4 else min(len(names), _PANELS_A_ROW)
    lines = -(-len(names) // columns)
    with new_figure(0.7 + 1.9 * lines) as figure:
        for place, name in enumerate(names, 1):
            axes = figure.add_subplot(lines, columns, place, title=_short(name), ylim=(0, 102))
            for dose, mark, dashes, colour in curves[name]:
                dose_gy = np.arange(len(dose.dvh_percent)) * dose.dvh_step_gy
                legend = mark if place == 1 else None
                axes.plot(dose_gy, dose.dvh_percent, dashes, color=colour, lw=1.2, label=legend)
            axes.set_xlim(left=0)
        figure.supxlabel("Dose, Gy", size="medium")
        figure.supylabel("Volume, %", size="medium")
        figure.legend(loc="outside upper center", ncols=10)
        return data_uri(figure)


def _short(name: str) -> str:
    return plot_text(name if len(name) <= 34 else f"{name[:12]}\N{HORIZONTAL ELLIPSIS}{name[-21:]}")
