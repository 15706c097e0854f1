"""The `ioncheck` command. Each command imports what only it needs inside its function."""

from typing import Annotated

import typer

from ioncheck.cli import check, clinic, compare, dose, machines, mu, timeline
from ioncheck.cli.shared import new_app, run
from ioncheck.version import __version__

app = new_app()
for module in (check, timeline, mu, compare, dose, clinic, machines):
    app.add_typer(module.app)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ioncheck {__version__}")
        raise typer.Exit


@app.callback()
def _ioncheck(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Delivery time, output and MU of proton beams, from a DICOM RT Ion Plan."""


def main() -> None:
    run(app)
