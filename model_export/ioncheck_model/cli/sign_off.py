"""`ioncheck-model validate` and `release`, for either kind of model."""

import datetime
from pathlib import Path
from typing import Annotated

import typer

from ioncheck.cli.shared import JsonOption, new_app, print_json
from ioncheck.machine import ModelKind
from ioncheck.report.console import say
from ioncheck.status import SIMULATED, Status
from ioncheck_model.cli import output, timing
from ioncheck_model.cli.shared import ColumnsOption, FolderArgument
from ioncheck_model.sign_off import release_model, validate_model

app = new_app()

KindOption = Annotated[
    ModelKind | None, typer.Option("--model", help="Which one, when the folder holds both.")
]


@app.command()
def validate(
    machine: FolderArgument,
    data: Annotated[Path, typer.Argument(help="A folder of newer logs, or newer measurements.")],
    model: KindOption = None,
    plans: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The plans of those logs or fields.")
    ] = None,
    columns: ColumnsOption = None,
    json: JsonOption = False,
) -> None:
    """Hold a saved model against new data. A failure withdraws its release, and exits with 1."""
    from ioncheck_model.timing.validate import TimingValidation

    result = validate_model(machine, data, model=model, plans=plans, columns=columns)
    if json:
        print_json(result)
    elif isinstance(result, TimingValidation):
        timing.show_validation(result)
    else:
        output.show_validation(result)
    if not result.passed:
        say(Status.FAIL, ": the model is not released until it has passed again.", stderr=True)
    raise typer.Exit(0 if result.passed else 1)


@app.command()
def release(
    machine: FolderArgument,
    by: Annotated[str, typer.Option(metavar="NAME", help="The physicist who signs.")],
    model: KindOption = None,
    review_by: Annotated[
        datetime.datetime | None,
        typer.Option(formats=["%Y-%m-%d"], help="When the release ends. Default: in a year."),
    ] = None,
) -> None:
    """Record a physicist's sign-off, without which no result is `ok`."""
    signed = release_model(machine, by=by, model=model, review_by=review_by and review_by.date())
    say(f"The {signed.model} model of {signed.machine} is {signed.release}.")
    if signed.simulated:
        say(f"It is {SIMULATED}, so its results stay at `review`.")
