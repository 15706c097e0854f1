"""The dose commands' results in the terminal."""

from pathlib import Path

from msgspec.structs import replace

from ioncheck.dose.results import DoseRateResult, InterplayResult, PlanUsed, SplitResult, SumResult
from ioncheck.report.console import say, show_table
from ioncheck.report.dose import tables


def show_interplay(result: InterplayResult) -> None:
    _show_heading(result)
    say(tables.motion_sentence(result.motion))
    if result.target:
        say(tables.target_sentence(result.target))
        say("One fraction, with doses in percent of the static mean target dose.")
        _show(tables.coverage_table(result))
        if (fractions := result.courses[-1].fractions) > 1:
            whole = [course for course in result.courses if course.fractions == fractions]
            _show(tables.course_table(replace(result, courses=whole)))
    if result.repainting:
        if result.repainting.options:
            _show(tables.repainting_table(result.repainting))
        say(result.repainting.advice)
    _show_notes(result, result.method)


def show_split(result: SplitResult) -> None:
    _show_heading(result)
    say(tables.motion_sentence(result.motion), " ", tables.split_sentence(result))
    if result.phases:
        _show(tables.phase_table(result))
    _show_notes(result, "Phase plans are unapproved, and not for treatment.")


def show_sum(result: SumResult) -> None:
    say(f"Sum of {len(result.phases)} phases: ", result.status, style="bold")
    for line in (f"Maximum {result.max_dose_gy:g} Gy.", *result.reasons, result.method):
        say(line)
    show_written([Path(result.file)])


def show_dose_rates(result: DoseRateResult) -> None:
    _show_heading(result)
    if result.target:
        say(tables.target_sentence(result.target))
        say(tables.dose_sentence(result))
        _show(tables.rate_table(result))
    _show_notes(result, result.method)


def show_written(paths: list[Path]) -> None:
    for path in paths:
        say(f"Wrote {path}", style="dim", stderr=True)


def _show(table: tables.Table) -> None:
    show_table(table.headings, table.rows, left=table.left)
    say()


def _show_heading(result: PlanUsed) -> None:
    say(f"{result.label} ({result.file}): ", result.status, f"; {result.covers}.", style="bold")
    _show(tables.beam_table(result))


def _show_notes(result: PlanUsed, caveat: str) -> None:
    for line in (*result.reasons, caveat):
        say(line)
