"""The dose commands' tables and sentences, worded once for the terminal and the page."""

import math
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

from ioncheck.dose.deliveries import Source
from ioncheck.dose.results import (
    Coverage,
    DoseRateResult,
    InterplayResult,
    MotionUsed,
    PlanUsed,
    RepaintingAdvice,
    Scenario,
    SplitResult,
    TargetUsed,
)
from ioncheck.report.text import label, number

METRICS = ("d98", "d95", "v95")
SOURCES = {
    Source.LOG: "logs",
    Source.PREDICTED_TABLE: "predicted table",
    Source.KNOWN_SEQUENCE: "known sequence",
    Source.PLAN: "plan alone",
    Source.SAMPLED: "sampled scatter",
}
RATES = {
    "mean": "mean over the beam",
    "dose_averaged": "dose-averaged, over the pulse period",
    "percentile": "percentile, 1 to 99%",
    "dose_averaged_in_pulse": "dose-averaged, within a pulse",
}
_METRIC_HEADINGS = tuple(f"{metric.upper()} %" for metric in METRICS)


class Table(NamedTuple):
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]
    left: int = 1  # columns of text


def motion_sentence(motion: MotionUsed) -> str:
    size = "" if motion.amplitude_mm is None else f", {motion.amplitude_mm:g} mm peak to peak"
    return f"Breathing: {motion.shape}{size}, direction {motion.direction}."


def target_sentence(target: TargetUsed) -> str:
    return f"Target: {target.name}, {target.volume_cc:,.1f} cm³, on a {target.grid_mm:g} mm grid."


def beam_table(result: PlanUsed) -> Table:
    rows = [
        (
            f"{b.number} {b.name}",
            b.status,
            b.times_from or "",
            number(b.pulses),
            number(b.time_s, 1),
        )
        for b in result.beams
    ]
    return Table(("Beam", "Status", "Times from", "Pulses", "Time s"), list(rows), left=3)


def grouped(result: InterplayResult) -> dict[float, dict[Source, list[Scenario]]]:
    groups: dict[float, dict[Source, list[Scenario]]] = defaultdict(lambda: defaultdict(list))
    for scenario in result.scenarios + result.other_scenarios:
        groups[scenario.period_s][scenario.source].append(scenario)
    return groups


def coverage_table(result: InterplayResult) -> Table:
    rows = [
        (name, "", *_figures(figures))
        for name, figures in (("static", result.static), ("blurred", result.blurred))
        if figures
    ]
    for period_s, by_source in grouped(result).items():
        for source, scenarios in by_source.items():
            values = ([getattr(scenario, metric) for scenario in scenarios] for metric in METRICS)
            spreads = (f"{median(v):.1f} ({min(v):.1f}-{max(v):.1f})" for v in values)
            rows.append((f"{period_s:g} s", SOURCES[source], *spreads))
    return Table(("Period", "Median (range)", *_METRIC_HEADINGS), rows, left=2)


def course_table(result: InterplayResult) -> Table:
    rows = [
        (
            f"{course.period_s:g} s",
            number(course.fractions),
            *map("{} ({})".format, _figures(course.median), _figures(course.worst), strict=True),
        )
        for course in result.courses
    ]
    return Table(("Period", "Fractions: median (worst)", *_METRIC_HEADINGS), rows)


def repainting_table(advice: RepaintingAdvice) -> Table:
    rows = [
        (o.mode, number(o.paintings), *(number(v, 1) for v in (o.worst_d98, o.time_s, o.extra_s)))
        for o in advice.options
    ]
    return Table(("Repainting", "Paintings", "Worst D98 %", "Time s", "Extra s"), rows)


def split_sentence(result: SplitResult) -> str:
    return (
        f"Period {result.period_s:g} s, binned by {result.binning}; every beam starts at phase "
        f"{result.start_phase:g}, where 0 is the end of inhalation."
    )


def phase_table(result: SplitResult) -> Table:
    numbers = list(result.phases[0].metersets)
    rows = [
        (
            str(phase.phase),
            Path(phase.file).name if phase.file else "no pulses",
            *(f"{phase.metersets[beam]:,.6g}" for beam in numbers),
            number(phase.share_percent, 1),
            ", ".join(number(mm, 1) for mm in phase.shift_mm or ()),
        )
        for phase in result.phases
    ]
    metersets = (f"Beam {beam} meterset" for beam in numbers)
    return Table(("Phase", "Plan", *metersets, "Share %", "Shift x, y, z mm"), rows, left=2)


def dose_sentence(result: DoseRateResult) -> str:
    return f"Scaled to a mean target dose of {result.dose_gy:.4g} Gy ({result.dose_source})."


def rate_table(result: DoseRateResult) -> Table:
    rows = [
        (
            str(h.beam),
            label(h.region),
            RATES[h.definition],
            number(h.volume_cc, 1),
            *(_significant(rate) for rate in (h.r95_gy_per_s, h.median_gy_per_s, h.r5_gy_per_s)),
        )
        for h in sorted(result.histograms, key=lambda h: (h.beam, h.region != "target"))
    ]
    return Table(("Beam", "Region", "Gy/s", "Rated cm³", "In 95%", "Median", "In 5%"), rows, left=3)


def _significant(value: float) -> str:
    return number(value, max(0, 2 - math.floor(math.log10(value))))


def _figures(figures: Coverage) -> list[str]:
    return [number(getattr(figures, metric), 1) for metric in METRICS]
