"""A plan's result in the terminal."""

from collections import defaultdict

from ioncheck.check import BeamResult, PlanResult
from ioncheck.report.console import say, show_table
from ioncheck.report.text import interval, label, number

_HEADINGS = ("Beam", "Status", "Layers", "Spots", "Meterset", "Pulses", "Time s", "95% s")
_HEADINGS_OUTPUT = ("Option", "R cm", "M cm", "cGy/MU", "Dose Gy", "MU")


def show_plan(plan: PlanResult) -> None:
    if plan.error:
        say("Error: ", plan.error, stderr=True)
        return
    source = "live plan" if plan.source == "live plan" else plan.file
    say(f"{plan.label} ({source}): ", plan.status, style="bold")
    show_table(_HEADINGS + _HEADINGS_OUTPUT, map(_row, plan.beams), left=2)
    for total in plan.totals:
        if total.time_s is not None:
            say(f"Fraction group {total.fraction_group}: {total.time_s:,.1f} s a fraction.")
    for beam in plan.beams:
        if beam.time_breakdown_s:
            parts = (f"{label(cause)} {s:,.1f}" for cause, s in beam.time_breakdown_s.items())
            say(f"Beam {beam.number} in s: {', '.join(parts)}.", style="dim")

    # Beams mostly share their notes, so each note is said once with the beams it is about.
    notes: dict[str, list[int]] = defaultdict(list)
    for texts in (lambda beam: [f"{beam.covers}."], lambda beam: beam.reasons):
        for beam in plan.beams:
            for note in texts(beam):
                notes[note].append(beam.number)
    for note, numbers in notes.items():
        say(f"Beam{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}: {note}")
    for path in plan.reports:
        say(f"Wrote {path}", style="dim")
    say()


def _row(beam: BeamResult) -> tuple[str, ...]:
    meterset = f"{beam.meterset:.4g}" if (beam.meterset or 0) >= 1e7 else number(beam.meterset, 1)
    return (
        f"{beam.number} {beam.name}",
        beam.status,
        number(beam.layers),
        number(beam.spots),
        meterset and f"{meterset} {beam.meterset_unit or ''}",
        number(beam.pulses),
        number(beam.time_s, 1),
        interval(beam.time_interval_s),
        number(beam.option),
        number(beam.range_cm, 1),
        number(beam.modulation_cm, 1),
        number(beam.output_cgy_per_mu, 3),
        number(beam.dose_gy, 3),
        number(beam.mu, 1),
    )
