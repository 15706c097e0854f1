"""`ioncheck-model output` and `suggest`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ioncheck.cli.shared import JsonOption, new_app, print_json
from ioncheck.report.console import say, show_table
from ioncheck.report.text import number
from ioncheck.status import SIMULATED
from ioncheck_model.cli.shared import (
    FolderArgument,
    FolderOption,
    NameOption,
    SeedOption,
    SimulatedOption,
    say_commissioned,
)

if TYPE_CHECKING:
    from ioncheck_model.output.measurements import RowNote
    from ioncheck_model.output.validate import OutputValidation

app = new_app()


@app.command()
def output(
    measurements: Annotated[
        Path, typer.Argument(metavar="MEASUREMENTS", help="Measured outputs, as CSV or xlsx.")
    ],
    name: NameOption,
    out: FolderOption,
    options: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An option table in place of the S250's.")
    ] = None,
    held_out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Measurements to test on, never fitted to.")
    ] = None,
    recipe: Annotated[
        Literal["best", "paper"],
        typer.Option(help="The primary model: cross-validation's choice, or the paper's."),
    ] = "best",
    simulated: SimulatedOption = False,
    seed: SeedOption = 0,
) -> None:
    """Commission an output model from measured outputs."""
    from ioncheck_model.output import commission_output
    from ioncheck_model.output.models import MODELS

    result = commission_output(
        measurements,
        name=name,
        out=out,
        options=options,
        held_out=held_out,
        recipe=recipe,
        simulated=simulated,
        seed=seed,
    )
    card, figures = result.card, result.figures
    _say_notes(figures.notes)
    roles = {card.primary: "primary", card.cross_check: "cross-check"}
    show_table(
        ("Model, in 5-fold cross-validation", "", "Mean %", "RMS %", "Worst %"),
        (
            (MODELS[key].title, roles.get(key, ""), *(number(percent, 2) for percent in percents))
            for key, errors in figures.cross_validated.items()
            for percents in [(errors.mean_percent, errors.rms_percent, errors.worst_percent)]
        ),
        left=2,
    )
    gated = figures.cross_validated_gated
    worst = f", the worst {gated.worst_percent:.1f}% off" if gated.fields else ""
    say(f"{gated.fields / card.measurements:.0%} of those fields would get an MU{worst}.")
    if result.thin_options:
        say(
            f"Too few measurements for any MU in option {', '.join(map(str, result.thin_options))}."
        )
    say_commissioned(out, "output", card, result.previous)


@app.command()
def suggest(
    machine: FolderArgument,
    fields: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The fields to open. Default: like the measured ones."),
    ] = None,
    count: Annotated[
        int, typer.Option(min=1, max=1000, help="The most measurements to list.")
    ] = 20,
    json: JsonOption = False,
) -> None:
    """List the output measurements that would give the most further fields an MU."""
    from ioncheck_model.output import suggest_measurements

    result = suggest_measurements(machine, fields=fields, count=count)
    if json:
        print_json(result)
        return
    which = "listed" if fields else "expected"
    say(f"{result.open_now:,} of {result.fields:,} {which} fields get an MU on {result.machine}.")
    if result.measurements:
        show_table(
            ("Option", "Range cm", "Modulation cm", "Opens"),
            (
                (str(m.option), f"{m.range_cm:g}", f"{m.modulation_cm:g}", number(m.opens or None))
                for m in result.measurements
            ),
            left=0,
        )
        opened = sum(measurement.opens for measurement in result.measurements)
        say(f"These would open up to {opened:,} more, if the two models then agree on them.")
    else:
        say(f"No {count} measurements would open more.")
    if result.simulated:
        say(f"The model is {SIMULATED}.")


def show_validation(result: OutputValidation) -> None:
    _say_notes(result.notes)
    for beam in result.beams:
        say(f"Plan {beam.plan_uid}, beam {beam.beam}: {beam.note}", style="red" * (not beam.passed))
    if result.already_known:
        say(f"{result.already_known:,} rows are already in the model, and do not test it.")
    if result.held_back:
        say(f"{result.held_back:,} fields are held back by the gate, and do not count.")
    say(result.summary)
    if result.simulated:
        say(f"The model is {SIMULATED}.")


def _say_notes(notes: Iterable[RowNote]) -> None:
    for note in notes:
        say(f"Line {note.line}{'' if note.used else ', left out'}: {note.note}", style="yellow")
