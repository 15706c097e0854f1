"""What all commands share: options, and how an error reaches the user."""

import atexit
import gc
import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from ioncheck.errors import IoncheckError
from ioncheck.files import pretty_json
from ioncheck.machine.registry import MACHINES_VARIABLE

MachinesOption = Annotated[
    Path | None,
    typer.Option(
        "--machines",
        metavar="DIR",
        help=f"The site's folder of machine folders. Default: ${MACHINES_VARIABLE}.",
    ),
]
MachineOption = Annotated[
    str | None,
    typer.Option(
        "--machine",
        metavar="M",
        help="One machine for every beam: its folder, or a name such as demo-s250i.",
    ),
]
OutOption = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="Write the reports to this folder.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")]


def new_app() -> typer.Typer:
    # No pretty tracebacks: they print local variables, which may hold patient data.
    return typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def print_json(value: object) -> None:
    """Always UTF-8, whatever the console's code page."""
    sys.stdout.buffer.write(pretty_json(value))
    sys.stdout.buffer.flush()


def run(app: typer.Typer) -> None:
    # The libraries load millions of lasting objects. Walking them, now and again at exit, can take
    # as long as the job.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Windows pipe cannot encode every name
    try:
        app()
    except (IoncheckError, OSError) as error:
        from ioncheck.report.console import say

        say("Error: ", str(error), stderr=True)
        sys.exit(2)
