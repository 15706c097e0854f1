"""`ioncheck compare`."""

from pathlib import Path
from typing import Annotated

import typer

from ioncheck.cli.shared import (
    JsonOption,
    MachineOption,
    MachinesOption,
    OutOption,
    new_app,
    print_json,
)
from ioncheck.comparing import compare_plans

app = new_app()


@app.command()
def compare(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PLAN...", help="Plans or folders. RT Doses and structure sets add DVHs."
        ),
    ],
    machines: MachinesOption = None,
    machine: MachineOption = None,
    out: OutOption = None,
    json: JsonOption = False,
    variant: Annotated[
        list[str] | None,
        typer.Option(
            metavar="V",
            help="Also rank this variant of each plan; may be repeated. layer-repainting=N, "
            "volumetric-repainting=N, aperture=static|per_layer|none, min-spot-mu=MU, "
            "drop-layers=N or fastest-order.",
        ),
    ] = None,
    hold_s: Annotated[
        float | None, typer.Option(metavar="S", help="Count breath-holds of this length.")
    ] = None,
    duty_cycle: Annotated[
        float | None, typer.Option(metavar="D", help="Gate with this duty cycle, from 0 to 1.")
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The target. Default: the prescribed one, or a PTV."),
    ] = None,
    prescription_gy: Annotated[
        float | None,
        typer.Option(metavar="D", help="The target's dose over the course. Default: the plan's."),
    ] = None,
    quality: Annotated[
        str,
        typer.Option(
            metavar="[STRUCTURE:]FIGURE",
            help="What to set against time: d98, d95, v95, d2 or mean, as in Cord:d2.",
        ),
    ] = "d98",
) -> None:
    """Rank plans and what-if variants by delivery time."""
    result = compare_plans(
        paths,
        machines=machines,
        machine=machine,
        out=out,
        variants=variant or (),
        hold_s=hold_s,
        duty_cycle=duty_cycle,
        target=target,
        prescription_gy=prescription_gy,
        quality=quality,
    )
    if json:
        print_json(result)
    else:
        from ioncheck.report.comparison.terminal import show_comparison

        show_comparison(result)
    raise typer.Exit(result.exit_status)
