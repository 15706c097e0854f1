"""Options and messages that both kinds of commissioning share."""

from pathlib import Path
from typing import Annotated

import typer

from ioncheck.machine import Card, ModelKind
from ioncheck.report.console import say
from ioncheck.status import SIMULATED
from ioncheck_model.folder import report_path

NameOption = Annotated[
    str, typer.Option("--name", metavar="NAME", help="The machine's Treatment Machine Name.")
]
FolderOption = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="The machine folder, new or existing.")
]
FolderArgument = Annotated[
    str, typer.Argument(metavar="MACHINE", help="A machine folder, or a machine's name.")
]
ColumnsOption = Annotated[
    Path | None,
    typer.Option("--columns", metavar="MAP.toml", help="The site's own log columns and units."),
]
SimulatedOption = Annotated[
    bool, typer.Option("--simulated", help="The data is not from a real machine: mark the model.")
]
SeedOption = Annotated[int, typer.Option("--seed", min=0, max=2**31, help="For random choices.")]


def say_commissioned(folder: Path, kind: ModelKind, card: Card, kept: Path | None) -> None:
    say(card.validated_on)
    if kept:
        say(f"The previous {kind} model is kept, with its release, in {kept}")
    say(f"Report: {report_path(folder, kind)}")
    if card.simulated:
        say(f"The model is {SIMULATED}.")
    else:
        say(f"Results are `review` until: ioncheck-model release {folder} --model {kind} --by NAME")
