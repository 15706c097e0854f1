"""`ioncheck mu`."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ioncheck.cli.shared import JsonOption, MachinesOption, new_app, print_json
from ioncheck.errors import IoncheckError
from ioncheck.report.text import interval, number

if TYPE_CHECKING:
    from ioncheck.output import FieldResult, MuResult

app = new_app()

_HEADINGS = (
    *("Field", "Status", "Option", "R cm", "M cm", "cGy/MU", "95%", "Cross-check", "Dose Gy", "MU"),
)
MAX_TABLE_ROWS = 200  # laying out a table takes about a millisecond a row


@app.command()
def mu(
    machine: Annotated[
        str, typer.Option(metavar="M", help="The machine's folder, or a name such as demo-s250.")
    ],
    option: Annotated[int | None, typer.Option(metavar="N", help="The beam option.")] = None,
    range_cm: Annotated[
        float | None, typer.Option(metavar="R", help="The depth of the distal 90%.")
    ] = None,
    modulation_cm: Annotated[
        float | None, typer.Option(metavar="W", help="From the proximal 95% to the distal 90%.")
    ] = None,
    dose_gy: Annotated[
        float | None,
        typer.Option(metavar="D", help="Physical, one fraction, in the measurement geometry."),
    ] = None,
    field_width_cm: Annotated[
        float | None, typer.Option(metavar="S", help="Across the verification point.")
    ] = None,
    planned_mu: Annotated[
        float | None, typer.Option(metavar="MU", help="An MU to compare with.")
    ] = None,
    measured_output: Annotated[
        float | None, typer.Option(metavar="O", help="In cGy/MU, to check against both models.")
    ] = None,
    fields: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Many fields, in place of the above.")
    ] = None,
    machines: MachinesOption = None,
    json: JsonOption = False,
) -> None:
    """Give scattered fields their output and MU, without a plan."""
    from ioncheck.output import calculate_mu

    needed = {
        "option": option,
        "range_cm": range_cm,
        "modulation_cm": modulation_cm,
        "dose_gy": dose_gy,
    }
    further = {
        "field_width_cm": field_width_cm,
        "planned_mu": planned_mu,
        "measured_output_cgy_per_mu": measured_output,
    }
    one = {key: value for key, value in (needed | further).items() if value is not None}
    if one if fields else None in needed.values():
        raise IoncheckError(
            "Give either --fields, or all of --option, --range-cm, --modulation-cm and --dose-gy."
        )
    result = calculate_mu(fields or one, machine=machine, machines=machines)
    if json:
        print_json(result)
    else:
        _show(result)
    raise typer.Exit(result.exit_status)


def _show(result: MuResult) -> None:
    from ioncheck.report.console import say, show_table

    say(f"{result.provenance.machine}. Doses are {result.assumptions['dose']}.", style="bold")
    rows = [_row(place, field) for place, field in enumerate(result.fields, 1)]
    notes = [(f"{field.mu_check}.", *field.reasons) for field in result.fields]
    if len(rows) > MAX_TABLE_ROWS:
        lines = ((*row, " ".join(texts)) for row, texts in zip(rows, notes, strict=True))
        print("\n".join(map("\t".join, [(*_HEADINGS, "Notes"), *lines])))
        return
    show_table(_HEADINGS, rows, left=2)
    about: dict[str, list[str]] = defaultdict(list)
    for row, texts in zip(rows, notes, strict=True):
        for text in texts:
            about[text].append(row[0])
    for text, places in about.items():
        which = f"Field{'s' * (len(places) > 1)} {', '.join(places)}: "
        say("" if len(places) == len(rows) else which, text)


def _row(place: int, field: FieldResult) -> tuple[str, ...]:
    return (
        str(place),
        field.status,
        *(f"{value:g}" for value in (field.option, field.range_cm, field.modulation_cm)),
        number(field.output_cgy_per_mu, 3),
        interval(field.output_interval_cgy_per_mu, 3),
        number(field.cross_check_cgy_per_mu, 3),
        f"{field.dose_gy:g}",
        number(field.mu, 1),
    )
