"""The charts of the plan report."""

import numpy as np

from ioncheck.arrays import Floats, changes
from ioncheck.check import BeamResult
from ioncheck.machine import Machine
from ioncheck.machine.sequencer_settings import LEAF_PAIRS
from ioncheck.output.card import OutputCard
from ioncheck.output.fields import Fields
from ioncheck.output.gate import Z_95, predict
from ioncheck.plan import Beam
from ioncheck.report.check.chart import (
    INK,
    WIDTH_PT,
    Area,
    Axes,
    Box,
    Chart,
    Dots,
    Line,
    Span,
    legend,
)
from ioncheck.report.page import COLOURS
from ioncheck.report.text import label
from ioncheck.timing import Timeline
from ioncheck.timing.leaves import PARKED_MM
from ioncheck.timing.pulses import Pulses

BLUE, ORANGE, GREEN, _, RED, SKY, GREY = COLOURS
PALE_BLUE = "#d6ebf7"
MAX_SPOTS_DRAWN = 3000
CURVE_POINTS = 60


def time_chart(breakdown_s: dict[str, float]) -> Chart:
    chart = Chart(32, "Where the time goes. A wait with several causes counts for the last listed.")
    total_s, left = sum(breakdown_s.values()) or 1.0, 0.0
    entries = {}
    for (cause, time_s), colour in zip(breakdown_s.items(), COLOURS, strict=False):
        part = Box(left, 2, WIDTH_PT * time_s / total_s, 14)
        chart.areas.append(Area(part.corners, colour))
        entries[f"{label(cause)} {time_s:,.1f} s"] = colour
        left += part.width
    legend(chart, 0, 22, entries, step=98)
    return chart


def delivery_chart(beam: Beam, timeline: Timeline) -> Chart:
    """Energy against time, beside the path through the layer with the most spots."""
    assert beam.spots is not None  # it has a timeline
    index = int(np.bincount(beam.spots.layer).argmax())
    layer, pulses = beam.layers[index], timeline.pulses
    in_layer = beam.spots.layer[pulses.spot] == index
    # A layer of faint spots can be delivered whole by the low-charge pass.
    rows = np.flatnonzero(in_layer & ~pulses.low_charge)
    rows = rows if rows.size else np.flatnonzero(in_layer)
    first_visits = np.sort(np.unique(pulses.spot[rows], return_index=True)[1])
    path = pulses.take(rows[first_visits[:MAX_SPOTS_DRAWN]])
    openings_mm, outlines_mm = _leaf_openings_mm(path), layer.outline_mm or beam.block_outline_mm

    caption = (
        f"Left: energy against predicted time. Right: the assumed path through {len(path):,} spots "
        f"of the largest layer, {layer.energy_mev:.1f} MeV, from the green dot."
        + " Orange joins the leaf tips of each aperture setting." * bool(openings_mm)
        + " Black is the plan's aperture." * bool(outlines_mm)
    )
    chart = Chart(190, caption)
    _draw_energy(chart, Box(26, 16, 262, 150), timeline)

    x_mm, y_mm = np.concatenate(
        [np.column_stack([path.x_mm, path.y_mm]), *openings_mm, *outlines_mm]
    ).T
    x, y, box = Span.around(x_mm), Span.around(y_mm), Box(330, 16, 178, 150)
    mm_per_pt = max(x.width / box.width, y.width / box.height)
    axes = Axes(box, x.widened(mm_per_pt * box.width), y.widened(mm_per_pt * box.height))
    axes.draw(chart, "x at the isocentre, mm", "y, mm")
    chart.lines.extend(Line(axes.place(*mm.T), ORANGE, 0.8, closed=True) for mm in openings_mm)
    chart.lines.extend(Line(axes.place(*mm.T), INK, 1, closed=True) for mm in outlines_mm)
    spots = axes.place(path.x_mm, path.y_mm)
    chart.lines.append(Line(spots, SKY, 0.5))
    chart.dots.extend(
        [Dots(spots, BLUE, 1.3 if len(path) < 600 else 0.6), Dots(spots[:1], GREEN, 3)]
    )
    return chart


def output_chart(beam: BeamResult, machine: Machine) -> Chart | None:
    """The field on its option's curve, among the measurements. None if it has no output."""
    if not (beam.output_cgy_per_mu and beam.range_cm and beam.modulation_cm):
        return None
    model = machine.model("output", OutputCard)
    option = next(option for option in model.card.options if option.number == beam.option)
    # Output depends mostly on this ratio, so fields of all the option's ranges share one curve.
    measured = np.array(option.modulation_cm) / np.array(option.range_cm)
    own = beam.modulation_cm / beam.range_cm
    ratio = np.linspace(np.min(measured, initial=own), np.max(measured, initial=own), CURVE_POINTS)
    curve = predict(
        model,
        Fields(
            np.full(CURVE_POINTS, option.number, dtype=np.int64),
            np.full(CURVE_POINTS, beam.range_cm),
            ratio * beam.range_cm,
        ),
    )
    low, high = curve.output - Z_95 * curve.sd, curve.output + Z_95 * curve.sd
    outputs = np.array(option.output_cgy_per_mu)

    chart = Chart(
        200,
        f"Option {option.number}: the model at this field's range of {beam.range_cm:g} cm, among "
        f"the option's {outputs.size} measurements at all ranges.",
    )
    y = Span.around(np.concatenate([low, high, outputs]))
    axes = Axes(Box(30, 20, 478, 156), Span.around(ratio), y)
    axes.draw(chart, "Modulation / range", "Output, cGy/MU")
    band = np.concatenate([axes.place(ratio, low), axes.place(ratio, high)[::-1]])
    chart.areas.append(Area(band, PALE_BLUE))
    chart.lines.append(Line(axes.place(ratio, curve.output), BLUE, 1.2))
    chart.dots.append(Dots(axes.place(measured, outputs), GREY, 1.4))
    chart.dots.append(Dots(axes.place([own], [beam.output_cgy_per_mu]), RED, 3.5))
    entries = {"this field": RED, "measured": GREY, "model": BLUE, "95% interval": PALE_BLUE}
    legend(chart, 230, 6, entries, step=70)
    return chart


def _draw_energy(chart: Chart, box: Box, timeline: Timeline) -> None:
    energy_mev, time_s = timeline.pulses.energy_mev, timeline.time_ms / 1000
    firsts = np.flatnonzero(changes(energy_mev))
    ends = np.column_stack([firsts, np.append(firsts[1:], energy_mev.size) - 1]).ravel()
    axes = Axes(box, Span(0, 1.02 * timeline.time_s or 1.0), Span.around(energy_mev))
    axes.draw(chart, "Time from the first pulse, s", "Energy, MeV")
    chart.lines.append(Line(axes.place(time_s[ends], energy_mev[ends]), BLUE, 1.2))


def _leaf_openings_mm(path: Pulses) -> list[Floats]:
    """For each setting, the tips up one bank and down the other."""
    if path.leaves_mm is None:
        return []
    return [
        np.concatenate([tips_mm[:LEAF_PAIRS], tips_mm[LEAF_PAIRS:][::-1]])
        for tips_mm in path.leaves_mm[np.unique(path.aperture)]
        if (np.abs(tips_mm[:, 0]) != PARKED_MM).any()
    ]
