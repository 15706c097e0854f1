"""`ioncheck timeline`."""

from pathlib import Path
from typing import Annotated

import typer

from ioncheck.check.timelines import predict_timelines
from ioncheck.cli.shared import MachineOption, MachinesOption, new_app
from ioncheck.errors import IoncheckError
from ioncheck.files import whole_file

app = new_app()


@app.command()
def timeline(
    file: Annotated[Path, typer.Argument(help="A plan, or a pulse table in the log format.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The table to write.")],
    machines: MachinesOption = None,
    machine: MachineOption = None,
    beam: Annotated[int | None, typer.Option(metavar="N", help="Only this beam.")] = None,
    columns: Annotated[
        Path | None, typer.Option(metavar="MAP.toml", help="The site's own column names and units.")
    ] = None,
) -> None:
    """Write one row a pulse, with its predicted time."""
    import pandas as pd

    from ioncheck.report.console import say
    from ioncheck.report.text import inert_cell, interval

    if out.exists() and file.exists() and out.samefile(file):
        raise IoncheckError(f"{out}: this is the input. Choose another --out.")
    beams = predict_timelines(file, machines=machines, machine=machine, beam=beam, columns=columns)
    table = pd.concat(
        one.to_dataframe().assign(plan_uid=str(inert_cell(one.plan_uid))) for one in beams
    )
    with whole_file(out) as csv:
        table.to_csv(csv, index=False, compression="gzip" if out.suffix == ".gz" else None)
    for one in beams:
        spread = f" (95%: {interval(one.time_interval_s)})" if one.time_interval_s else ""
        say(
            "Pulses: " if one.beam is None else f"Beam {one.beam}: ",
            one.status,
            f", {len(one.timeline.pulses):,} pulses in {one.timeline.time_s:,.1f} s{spread}; ",
            "MU not checked.",
        )
        for reason in one.reasons:
            say(f"  {reason}")
    say(f"Wrote {out}", style="dim", stderr=True)
    raise typer.Exit(0 if all(one.status.passed for one in beams) else 1)
