"""`ioncheck check` and `ioncheck demo`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from ioncheck.batch import check_plans
from ioncheck.check import CheckResult
from ioncheck.cli.shared import (
    JsonOption,
    MachineOption,
    MachinesOption,
    OutOption,
    new_app,
    print_json,
)
from ioncheck.errors import IoncheckError
from ioncheck.files import write_whole
from ioncheck.machine.registry import DEMO_MACHINES, DEMO_PLANS

app = new_app()


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the reports go.")] = Path(
        "ioncheck-demo"
    ),
    plans: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also copy the plans here, to try things on.")
    ] = None,
) -> None:
    """Check the bundled plans on the bundled, simulated machines."""
    copies = [
        write_whole(plans / p.name, p.read_bytes()) for p in sorted(DEMO_PLANS.iterdir()) if plans
    ]
    result = check_plans(copies or DEMO_PLANS, machines=DEMO_MACHINES, out=out)
    _show(result)
    raise typer.Exit(result.exit_status)


@app.command()
def check(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Plans or folders.")],
    machines: MachinesOption = None,
    machine: MachineOption = None,
    out: OutOption = None,
    json: JsonOption = False,
    dose_gy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="BEAM=D",
            help="A scattered beam's physical dose for one fraction, in the measurement geometry.",
        ),
    ] = None,
    measured_output: Annotated[
        list[str] | None,
        typer.Option(metavar="BEAM=O", help="A measured output in cGy/MU, to check as well."),
    ] = None,
    confirm_geometry: Annotated[
        bool,
        typer.Option(
            "--confirm-geometry",
            help="Vouch that verification plans are in the geometry that machine.toml states.",
        ),
    ] = False,
) -> None:
    """Give every beam its delivery time, or its output and MU."""
    result = check_plans(
        paths,
        machines=machines,
        machine=machine,
        out=out,
        dose_gy=_by_beam("--dose-gy", dose_gy),
        measured_output_cgy_per_mu=_by_beam("--measured-output", measured_output),
        geometry_confirmed=confirm_geometry,
    )
    if json:
        print_json(result)
    else:
        _show(result)
    raise typer.Exit(result.exit_status)


def _show(result: CheckResult) -> None:
    from ioncheck.report.terminal import show_plan

    for plan in result.plans:
        show_plan(plan)


def _by_beam(option: str, pairs: list[str] | None) -> dict[int, float]:
    values: dict[int, float] = {}
    for pair in pairs or ():
        beam, _, spelt = pair.partition("=")
        try:
            number, value = int(beam), float(spelt)
        except ValueError:
            number, value = 0, math.nan
        if not 0 < value < math.inf:
            raise IoncheckError(f"{option} {pair}: give a beam number and a value, as in 1=1.82.")
        if values.setdefault(number, value) != value:
            raise IoncheckError(f"{option}: beam {number} is given two different values.")
    return values
