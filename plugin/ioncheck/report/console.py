"""The pieces that every command's terminal output is made of."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ioncheck.report.text import printable
from ioncheck.status import Status

_STYLES = {
    Status.OK: "green",
    Status.REVIEW: "yellow",
    Status.FAIL: "bold red",
    Status.NOT_CHECKED: "magenta",
    Status.SKIPPED: "dim",
}
PIPE_WIDTH = 120


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = PIPE_WIDTH
    return made


def styled(value: str, style: str = "") -> Text:
    return Text(printable(value), _STYLES[value] if isinstance(value, Status) else style)


def say(*parts: str, style: str = "", stderr: bool = False) -> None:
    """Print one line, which the terminal wraps by itself so that paths can be copied."""
    line = Text.assemble(*(styled(part, style) for part in parts))
    console(stderr=stderr).print(line, soft_wrap=True)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1) -> None:
    """The first `left` columns are text and the others numbers. Empty columns are left out."""
    cells = list(rows)
    shown = [i for i in range(len(headings)) if any(row[i] for row in cells)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for i in shown:
        table.add_column(headings[i], justify="left" if i < left else "right", overflow="fold")
    for row in cells:
        table.add_row(*(styled(row[i]) for i in shown))
    console().print(table)


def progress[T](steps: Iterable[T], description: str, total: int) -> Iterator[T]:
    """A progress bar on standard error, when that is a terminal."""
    stderr = console(stderr=True)
    if not stderr.is_terminal or total < 2:
        return iter(steps)
    from rich.progress import track

    return iter(track(steps, description, total, console=stderr, transient=True))
