"""Plans' results in the terminal."""

from collections import Counter
from collections.abc import Iterator

from ioncheck.check import BeamResult, PlanResult
from ioncheck.report.check.beams import LIVE, TEXT_COLUMNS, beam_table, notes, totals
from ioncheck.report.console import say, show_table
from ioncheck.report.text import label
from ioncheck.status import Status


def show_plan(plan: PlanResult) -> None:
    if plan.beams:
        say(f"{_named(plan)}: ", plan.status, style="bold")
        show_table(*beam_table(plan.beams), left=TEXT_COLUMNS)
        for line in totals(plan):
            say(line)
        for beam in plan.beams:
            if beam.time_breakdown_s:
                parts = (f"{label(cause)} {s:,.1f}" for cause, s in beam.time_breakdown_s.items())
                say(f"Beam {beam.number} in s: {', '.join(parts)}.", style="dim")
        for note in notes(plan.beams):
            say(note)
        for path in plan.reports:
            say(f"Wrote {path}", style="dim")
        say()
    show_error(plan.error)


def show_sentences(plan: PlanResult) -> None:
    """One paragraph that reads well in a dialog or a comment. The two scripts show it."""
    if plan.beams:
        say(f"Plan {plan.label}{f' ({LIVE})' * (plan.source == 'live plan')}: ", plan.status)
        for beam in plan.beams:
            say(f"Beam {beam.number} {beam.name}".rstrip(), ": ", beam.status, *_figures(beam))
        for line in totals(plan) + notes(plan.beams) + [f"Wrote {path}" for path in plan.reports]:
            say(line)
    else:
        say("The plan could not be read.")
    say()
    show_error(plan.error)


def show_line(plan: PlanResult, place: str) -> None:
    """One line, for a batch too long to read as tables."""
    if plan.beams:
        remarks = " ".join(totals(plan) + notes(plan.beams))
        say(f"{place} {_named(plan)}: ", plan.status, f". {remarks}")
    show_error(plan.error)


def show_tally(statuses: Counter[Status]) -> None:
    counts = ", ".join(f"{statuses[s]:,} {label(s)}" for s in reversed(Status) if statuses[s])
    say(f"{statuses.total():,} plans: {counts}. Each status covers only what its plan's lines say.")


def show_error(error: str | None) -> None:
    if error:
        say("Error: ", error, stderr=True)


def _figures(beam: BeamResult) -> Iterator[str]:
    """Without thousands separators, which a reader used to decimal commas could misread."""
    if beam.meterset is not None:
        yield f"; planned {beam.meterset:.6g} {beam.meterset_unit or ''}".rstrip()
    if beam.time_s is not None:
        yield f"; {beam.time_s:.1f} s"
    if beam.time_interval_s:
        yield " (95%: {:.1f} to {:.1f})".format(*beam.time_interval_s)
    if beam.option is not None:
        yield f"; option {beam.option}, R {beam.range_cm:g} cm, M {beam.modulation_cm:g} cm"
    if beam.output_cgy_per_mu is not None:
        yield f"; {beam.output_cgy_per_mu:.3f} cGy/MU"
    if beam.mu is not None:
        yield f"; calculated {beam.mu:.1f} MU"


def _named(plan: PlanResult) -> str:
    return f"{plan.label} ({LIVE if plan.source == 'live plan' else plan.file})"
