"""A comparison in the terminal."""

from ioncheck.compare import Comparison
from ioncheck.report.comparison.tables import notes, tables
from ioncheck.report.console import say, show_table


def show_comparison(comparison: Comparison) -> None:
    for table in tables(comparison).values():
        say(table.title, style="bold")
        show_table(table.headings, table.rows, left=table.left)
        if table.note:
            say(table.note, style="dim")
        say()
    for note in notes(comparison):
        say(note)
    for path in comparison.reports:
        say(f"Wrote {path}", style="dim")
    for row in comparison.plans:
        if row.error:
            say("Error: ", row.error, stderr=True)
