"""The commissioning report's plots, as data URIs. They follow the timing paper's figures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ioncheck.arrays import Floats, Ints
from ioncheck.report.page import COLOURS, data_uri, new_figure
from ioncheck.report.text import label
from ioncheck.timing import Cause
from ioncheck_model.timing.accuracy import band_errors, successive_fractions
from ioncheck_model.timing.attribution import GROUPS, Attribution
from ioncheck_model.timing.rows import BANDS, Rows, sample_by_band
from ioncheck_model.timing.training import Trained

POINTS = 6000
FLOOR_MS = 0.1  # for logarithmic axes
DOTS: dict[str, Any] = {"s": 4, "alpha": 0.45, "linewidths": 0}
SHORT_BANDS = ["\n".join(band.removesuffix(" ms").rsplit(" ", 1)) for band in BANDS]


def commissioning_plots(trained: Trained) -> dict[str, str]:
    rows = trained.rows
    row, logged_ms = rows.unmerged(np.arange(len(rows.deliveries)))
    row, logged_ms = row[logged_ms > 0], logged_ms[logged_ms > 0]
    plots = {
        "waits": _waits(rows, row, logged_ms),
        "predictions": _agreement(logged_ms, trained.chosen.wait_ms[row], "logged", "predicted"),
        "beams": _beams(trained),
    }
    earlier_ms, later_ms = successive_fractions(rows.deliveries)
    if earlier_ms.size:
        plots["fractions"] = _agreement(earlier_ms, later_ms, "one fraction", "the next")
    return plots


def attribution_plots(attribution: Attribution) -> dict[str, str]:
    unit = attribution.unit
    with new_figure(2.8) as figure:
        features, groups, bands = figure.subplots(1, 3, width_ratios=[1, 1, 1.3])
        for axes, means in ((features, attribution.by_feature()), (groups, attribution.by_group())):
            top = list(means.items())[:10][::-1]
            axes.barh([label(name) for name, _ in top], [value for _, value in top])
            axes.set(xlabel=f"mean |SHAP|, {unit}")
        largest = attribution.by_band(largest=True)
        for i, group in enumerate(GROUPS):
            heights = [values[group] for values in largest.values()]
            bands.bar(np.arange(len(heights)) + (i - 3) / 8.5, heights, 1 / 8.5, label=group)
        bands.set_xticks(range(len(largest)), [SHORT_BANDS[BANDS.index(b)] for b in largest])
        bands.set(xlabel="predicted wait, ms", ylabel=f"largest |SHAP|, {unit}")
        bands.legend(fontsize=6, ncols=2, columnspacing=0.6, handlelength=1)
        bands.margins(y=0.4)
        importance = data_uri(figure)

    with new_figure(2.3) as figure:
        for axes, name, group in zip(
            figure.subplots(1, 3),
            ("log_aperture_change", "log_spot_change", "log_energy_change"),
            ("aperture", "spot", "energy"),
            strict=True,
        ):
            value = attribution.features[:, attribution.names.index(name)]
            shap = attribution.group_shap[:, list(GROUPS).index(group)]
            for i, band in enumerate(BANDS):
                rows = attribution.band == i
                axes.scatter(value[rows], shap[rows], s=6, linewidths=0, label=band)
            axes.set(xlabel=label(name), ylabel=f"{group} SHAP, {unit}")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
        return {"importance": importance, "dependence": data_uri(figure)}


def _shown(wait_ms: Floats) -> Ints:
    """Points to draw: of the many short waits only a few."""
    return sample_by_band(wait_ms, np.ones(wait_ms.size), POINTS, seed=0)[0]


def _log_bins(wait_ms: Floats) -> list[float]:
    return list(np.geomspace(max(wait_ms.min(), FLOOR_MS), wait_ms.max() * 1.01, 70).tolist())


def _histogram(axes: Axes, values: Floats, bins: list[float], **style: Any) -> None:
    axes.stairs(*np.histogram(values, bins), **style)
    axes.set(yscale="log", ylabel="pulses")


def _waits(rows: Rows, row: Ints, logged_ms: Floats) -> str:
    cause, shown = rows.cause[row], _shown(logged_ms)
    kinds = [kind for kind in Cause if (cause == kind).any()]
    with new_figure(4.6) as figure:
        (counts, pause), (aperture, spot) = figure.subplots(2, 2)
        for kind in kinds:
            style = {"color": COLOURS[kind], "label": label(kind.key)}
            _histogram(counts, logged_ms[cause == kind], _log_bins(logged_ms), **style)
            points = shown[cause[shown] == kind]
            for axes, name in ((aperture, "aperture_change_mm"), (spot, "spot_change_mm")):
                axes.scatter(rows.column(name)[row[points]], logged_ms[points], **style, **DOTS)
                axes.set(xlabel=label(name).replace(" mm", ", mm"), ylabel="wait, ms")
        counts.set(xscale="log", xlabel="wait, ms")
        spot.set(yscale="log")
        paused = cause == Cause.LOW_CHARGE_PAUSE
        pause.boxplot(
            [logged_ms[~paused], logged_ms[paused]],
            tick_labels=["other pulses", "after the low-charge layer"],
            whis=(0, 100),
        )
        pause.set(yscale="log", ylabel="wait, ms")
        figure.legend(*counts.get_legend_handles_labels(), loc="outside upper center", ncols=5)
        return data_uri(figure)


def _agreement(first_ms: Floats, second_ms: Floats, first: str, second: str) -> str:
    shown, error_ms = _shown(first_ms), second_ms - first_ms
    with new_figure(4.4) as figure:
        (both, residuals, spread), (counts, density, bands) = figure.subplots(2, 3)
        ends = [max(first_ms.min(), FLOOR_MS), first_ms.max()]
        both.plot(ends, ends, color="0.6", linewidth=0.7)
        both.scatter(first_ms[shown], second_ms[shown], **DOTS)
        both.set(xscale="log", yscale="log", xlabel=f"{first}, ms", ylabel=f"{second}, ms")
        residuals.scatter(first_ms[shown], error_ms[shown], **DOTS)
        residuals.set(xscale="log", xlabel=f"{first}, ms", ylabel="difference, ms")
        reach_ms = max(float(np.abs(error_ms).max()), 1.0)
        _histogram(spread, error_ms, np.linspace(-reach_ms, reach_ms, 82).tolist(), fill=True)
        spread.set(xlabel="difference, ms")
        spread.locator_params("x", nbins=3)
        for values, name in ((first_ms, first), (second_ms, second)):
            _histogram(counts, values, _log_bins(first_ms), label=name)
        counts.set(xscale="log", xlabel="wait, ms")
        counts.legend()
        edges = _log_bins(first_ms)
        density.hist2d(first_ms, second_ms, [edges, edges], norm="log", cmin=1)
        density.set(xscale="log", yscale="log", xlabel=f"{first}, ms", ylabel=f"{second}, ms")
        errors = [band.mae_ms or 0 for band in band_errors(first_ms, second_ms)]
        bands.bar_label(bands.bar(SHORT_BANDS, errors), fmt="%.1f")
        bands.set(xlabel="band, ms", ylabel="mean absolute difference, ms")
        return data_uri(figure)


def _beams(trained: Trained) -> str:
    rows, known = trained.rows, trained.chosen.beams
    series = {"sequence known": known}
    if trained.plan_only:
        series["plan alone"] = trained.plan_only.beams
    with new_figure(2.6) as figure:
        both, errors, course = figure.subplots(1, 3)
        both.axline((0, 0), slope=1, color="0.6", linewidth=0.7)
        errors.axhline(0, color="0.6", linewidth=0.7)
        for (name, beams), marker in zip(series.items(), "o+", strict=False):
            both.scatter(beams.logged_s, beams.predicted_s, 10, marker=marker, label=name)
            errors.scatter(beams.logged_s, beams.error_percent, 10, marker=marker)
        both.set(xlabel="logged beam time, s", ylabel="predicted, s")
        both.legend()
        errors.set(xlabel="logged beam time, s", ylabel="error, %")

        longest = int(known.delivery[known.logged_s.argmax()])
        delivery, predicted_ms = (
            rows.deliveries[longest],
            trained.chosen.wait_ms[rows.of_pulse[longest]],
        )
        for name, wait_ms, line in (
            ("logged", delivery.waits_ms[0], "-"),
            ("predicted", predicted_ms, "--"),
        ):
            course.plot(np.nancumsum(wait_ms) / 1e3, delivery.pulses.energy_mev, line, label=name)
        course.set(xlabel="time in the longest beam, s", ylabel="energy, MeV")
        course.legend()
        return data_uri(figure)
