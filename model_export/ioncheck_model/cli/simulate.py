"""`ioncheck-model simulate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ioncheck.cli.shared import new_app
from ioncheck.errors import IoncheckError
from ioncheck.report.console import say
from ioncheck.status import SIMULATED
from ioncheck_model.cli.shared import SeedOption
from ioncheck_model.folder import SIMULATED_MARK

app = new_app()


@app.command()
def simulate(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the data.")],
    mechanics: Annotated[
        Literal["stepwise", "uneven", "demo"], typer.Option(help="Which made-up scanning machine.")
    ] = "stepwise",
    patients: Annotated[int, typer.Option(min=1, max=1000)] = 11,
    fractions: Annotated[int, typer.Option(min=1, max=100)] = 3,
    seed: SeedOption = 1,
    bundled: Annotated[
        bool, typer.Option("--bundled", help="Rebuild the demo machines and plans instead.")
    ] = False,
) -> None:
    """Write a made-up clinic's plans, logs and measured outputs, to practise commissioning on."""
    # The mark would make real data beside it count as simulated, and the rebuild deletes files.
    if out.exists() and any(out.iterdir()) and not (out / SIMULATED_MARK).exists():
        raise IoncheckError(f"{out}: it holds other files. Choose a new folder.")
    if bundled:
        from ioncheck_model.simulate.demo import build_demo

        build_demo(out, seed)
    else:
        from ioncheck_model.simulate.clinic import write_clinic
        from ioncheck_model.simulate.scanning import MACHINES
        from ioncheck_model.simulate.scattering import write_measurements

        write_clinic(out, MACHINES[mechanics], patients=patients, fractions=fractions, seed=seed)
        write_measurements(out / "outputs.csv", seed)
        say(f"The plans are for machine {MACHINES[mechanics].name}.")
    say(f"Wrote {out}: {SIMULATED}.")
