"""`ioncheck check` and `ioncheck demo`."""

import contextlib
import math
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from ioncheck.batch import Batch
from ioncheck.batch.checker import Checker
from ioncheck.check import CheckResult, Given, PlanResult
from ioncheck.cli import clinic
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
from ioncheck.machine import Machines
from ioncheck.machine.registry import DEMO_MACHINES, DEMO_PLANS
from ioncheck.status import Status

PLANS_PER_WORKER = 25  # fewer do not repay starting a process
MAX_TABLES = 20  # a longer batch gets one line a plan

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
    batch = Batch.find(copies or [DEMO_PLANS], Checker(Machines.load(DEMO_MACHINES), out=out), None)
    raise typer.Exit(_show(batch, batch.run()))


@app.command()
def check(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Plans or folders.")],
    machines: MachinesOption = None,
    machine: MachineOption = None,
    out: OutOption = None,
    json: JsonOption = False,
    brief: Annotated[
        bool, typer.Option("--brief", help="Print sentences in place of the table.")
    ] = False,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a table with a row for each beam.")
    ] = None,
    pdf: clinic.PdfOption = False,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Processes to use. Default: up to one a core."),
    ] = None,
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
    send: clinic.SendOption = None,
    ae_title: clinic.AeTitleOption = clinic.AE_TITLE,
    send_ca: clinic.SendCaOption = None,
    send_cert: clinic.SendCertOption = None,
    send_key: clinic.KeyOption = None,
) -> None:
    """Give every beam its delivery time, or its output and MU."""
    given = Given(
        dose_gy=_by_beam("--dose-gy", dose_gy),
        measured_output_cgy_per_mu=_by_beam("--measured-output", measured_output),
        geometry_confirmed=confirm_geometry,
    )
    archive = clinic.archive_of(send, ae_title, send_ca, send_cert, send_key)
    if archive and out is None:
        raise IoncheckError("--send needs --out, which keeps the reports if the archive is down.")
    batch = Batch.find(paths, Checker(Machines.load(machines, machine), given, out, pdf), csv)
    clinic.stop_cleanly_when_terminated()
    with _running(batch, jobs) as results:
        if archive:
            from ioncheck.network.archive import send_after

            results = send_after(results, archive, batch.errors)
        raise typer.Exit(_print(batch, results) if json else _show(batch, results, brief=brief))


@contextlib.contextmanager
def _running(batch: Batch, jobs: int | None) -> Iterator[Iterator[PlanResult]]:
    count = len(batch.jobs)
    workers = min(jobs, count) if jobs else min(os.cpu_count() or 1, count // PLANS_PER_WORKER)
    if workers < 2:
        yield batch.run()
        return
    from ioncheck.batch.processes import on_processes

    with contextlib.closing(on_processes(workers, batch.run)) as results:
        yield results


def _print(batch: Batch, results: Iterator[PlanResult]) -> int:
    if len(batch.jobs) > 1:
        from ioncheck.report.console import progress

        results = progress(results, "Checking", len(batch.jobs))
    result = CheckResult(plans=list(results), errors=batch.errors)
    print_json(result)
    return result.exit_status


def _show(batch: Batch, results: Iterator[PlanResult], *, brief: bool = False) -> int:
    from ioncheck.report.check import terminal
    from ioncheck.report.console import progress, say

    count, exit_status = len(batch.jobs), 0
    statuses: Counter[Status] = Counter()
    long = count > MAX_TABLES
    if not (long and sys.stdout.isatty()):  # there the lines themselves show the progress
        results = progress(results, "Checking", count)
    for place, plan in enumerate(results if long else list(results), 1):
        if brief:
            terminal.show_sentences(plan)
        elif long:
            terminal.show_line(plan, f"{place}/{count}")
        else:
            terminal.show_plan(plan)
        statuses[plan.status] += 1
        exit_status = max(exit_status, CheckResult(plans=[plan]).exit_status)
    if count > 1:
        terminal.show_tally(statuses)
    for path in batch.written:
        say(f"Wrote {path}", style="dim")
    for error in batch.errors:
        terminal.show_error(error)
    return 2 if batch.errors else exit_status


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
