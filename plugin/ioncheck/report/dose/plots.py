"""The dose commands' plots, each as a data URI."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ioncheck.dose.deliveries import Source
from ioncheck.dose.dose_rate import RateMaps
from ioncheck.dose.results import DoseRateResult, Dvhs, InterplayResult, Scenario
from ioncheck.report.dose.tables import METRICS, RATES, SOURCES, grouped
from ioncheck.report.page import COLOURS, data_uri, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE, ORANGE, _, _, RED, SKY, GREY = COLOURS
# For each source, its marker, its colour and its place beside the middle of the violin.
_MARKS = {
    Source.LOG: ("o", "black", 0.0),
    Source.PREDICTED_TABLE: ("_", "black", 0.0),
    Source.KNOWN_SEQUENCE: ("_", RED, 0.22),
    Source.PLAN: ("_", BLUE, -0.22),
}


def violins(result: InterplayResult) -> str:
    groups = grouped(result)
    with new_figure(3.0) as figure:
        for axes, metric in zip(figure.subplots(1, len(METRICS)), METRICS, strict=True):
            for place, by_source in enumerate(groups.values()):
                _violin(axes, place, by_source, metric)
            _references(axes, result, metric, static=True)
            axes.set_xticks(range(len(groups)), [f"{period_s:g}" for period_s in groups])
            axes.set(
                xlabel="Period (s)", title=f"{metric.upper()} (%)", xlim=(-0.6, len(groups) - 0.4)
            )
        _legend(figure)
        return data_uri(figure)


def dvh_bands(dvhs: Dvhs) -> str:
    columns = min(len(dvhs.bands), 3)
    rows = -(-len(dvhs.bands) // columns)
    dose = np.array(dvhs.dose)
    lowest = np.min([band.lowest for band in dvhs.bands], axis=0)
    highest = np.max([band.highest for band in dvhs.bands] + [dvhs.static], axis=0)
    shown = dose[lowest > 99.5].max(initial=5) - 5, dose[highest > 0.1].max(initial=0) + 5
    with new_figure(0.4 + 2.2 * rows) as figure:
        for place, band in enumerate(dvhs.bands, 1):
            axes = figure.add_subplot(rows, columns, place)
            axes.fill_between(
                dose, band.lowest, band.highest, color=SKY, alpha=0.5, lw=0, label="range"
            )
            axes.plot(dose, band.median, color=BLUE, label="median")
            axes.plot(dose, dvhs.static, color=GREY, label="static")
            axes.plot(dose, dvhs.blurred, color=ORANGE, ls="--", label="blurred")
            axes.set(xlim=shown, xlabel="Dose (%)", title=f"Period {band.period_s:g} s")
        figure.axes[0].set_ylabel("Volume (%)")
        _legend(figure)
        return data_uri(figure)


def courses(result: InterplayResult) -> str:
    with new_figure(2.4) as figure:
        axes = figure.subplots()
        for period_s in grouped(result):
            own = [course for course in result.courses if course.period_s == period_s]
            counts = [course.fractions for course in own]
            medians = [course.median.d98 for course in own]
            (line,) = axes.plot(counts, medians, "o-", ms=3, label=f"{period_s:g} s")
            worst = [course.worst.d98 for course in own]
            axes.fill_between(counts, worst, medians, color=line.get_color(), alpha=0.15, lw=0)
        _references(axes, result, "d98", static=False)
        axes.set(xlabel="Fractions", ylabel="D98 (%)", xticks=counts)
        _legend(figure)
        return data_uri(figure)


def rate_histograms(result: DoseRateResult, beam: int) -> str:
    colours = dict(zip(RATES, COLOURS, strict=False))
    with new_figure(2.6) as figure:
        axes = figure.subplots()
        for histogram in (one for one in result.histograms if one.beam == beam):
            rates = histogram.rates_gy_per_s
            axes.plot(
                rates,
                np.linspace(100, 0, len(rates)),
                color=colours[histogram.definition],
                ls="-" if histogram.region == "target" else ":",
                label=RATES[histogram.definition],
            )
        axes.set(xscale="log", xlabel="Dose rate (Gy/s)", ylabel="Volume (%)")
        _legend(figure, columns=2)
        return data_uri(figure)


def rate_maps(maps: RateMaps) -> str:
    """Through the middle of the high dose: along the beam above, and across it below."""
    from matplotlib.colors import LogNorm, Normalize

    shown = {"dose (Gy)": maps.dose_gy} | {
        RATES[name].replace(", ", ",\n") + "\n(Gy/s)": rate for name, rate in maps.gy_per_s.items()
    }
    high = np.nonzero(maps.dose_gy > 0.8 * maps.dose_gy.max())
    middle = np.argmin(sum((index - index.mean()) ** 2 for index in high))
    depth, row = high[0][middle], high[1][middle]
    x_mm, y_mm, depth_mm = (maps.grid.axis_mm(axis) for axis in range(3))
    with new_figure(4.0) as figure:
        grid = figure.subplots(2, len(shown), sharex=True, sharey="row", height_ratios=(3, 2))
        for (along, across), (title, values) in zip(grid.T, shown.items(), strict=True):
            planes = values[:, row], values[depth]
            low, high_value = np.nanpercentile(np.concatenate(planes), [0, 100])
            scale = LogNorm if 0 < 20 * low < high_value else Normalize
            norm = scale(low, high_value)
            along.pcolormesh(x_mm, depth_mm, planes[0], norm=norm)
            mesh = across.pcolormesh(x_mm, y_mm, planes[1], norm=norm)
            along.set_title(title, fontsize=7)
            across.set_xlabel("x (mm)")
            figure.colorbar(mesh, ax=across, location="bottom").ax.tick_params(labelsize=6)
        grid[0, 0].set(ylabel=f"Depth (mm), at y = {y_mm[row]:g}", ylim=depth_mm[[-1, 0]])
        grid[1, 0].set_ylabel(f"y (mm), at depth {depth_mm[depth]:.0f}")
        return data_uri(figure)


def _violin(axes: Axes, place: int, by_source: dict[Source, list[Scenario]], metric: str) -> None:
    values = {source: [getattr(s, metric) for s in own] for source, own in by_source.items()}
    body = values.get(Source.SAMPLED) or next(iter(values.values()))
    if np.ptp(body) > 0:
        drawn = axes.violinplot(body, [place], widths=0.8, showextrema=False)
        for shape in np.ravel(np.asarray(drawn["bodies"], dtype=object)):
            shape.set(color=SKY, alpha=0.45, lw=0)
            shape.set_label(SOURCES[Source.SAMPLED] if Source.SAMPLED in values else "all")
    for source, (marker, colour, aside) in _MARKS.items():
        if own := values.get(source):
            at = np.full(len(own), place + aside * (len(values.keys() & _MARKS.keys()) > 1))
            size = 2 if marker == "o" else 7
            axes.plot(at, own, marker, color=colour, ms=size, label=SOURCES[source])


def _references(axes: Axes, result: InterplayResult, metric: str, *, static: bool) -> None:
    if static:
        axes.axhline(getattr(result.static, metric), color=GREY, lw=1, label="static")
    axes.axhline(getattr(result.blurred, metric), color=ORANGE, lw=1, ls="--", label="blurred")


def _legend(figure: Figure, columns: int = 4) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    entries = dict(reversed(list(zip(labels, handles, strict=True))))
    names = list(dict.fromkeys(labels))
    figure.legend(
        [entries[name] for name in names], names, loc="outside lower center", ncols=columns
    )
