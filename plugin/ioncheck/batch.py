"""Checks of files and folders, with their reports."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from ioncheck.check import CheckResult, Given, Job, PlanResult, check_job, find_jobs
from ioncheck.errors import IoncheckError
from ioncheck.machine import Machines
from ioncheck.machine.registry import PathArgument
from ioncheck.report.files import write_reports
from ioncheck.status import Status


def check_plans(
    paths: PathArgument | Iterable[PathArgument],
    *,
    machines: PathArgument | None = None,
    machine: PathArgument | None = None,
    out: PathArgument | None = None,
    dose_gy: Mapping[int, float] | None = None,
    measured_output_cgy_per_mu: Mapping[int, float] | None = None,
    geometry_confirmed: bool = False,
) -> CheckResult:
    """Check every RT Ion Plan in these files and folders, as `ioncheck check` does."""
    places = [
        Path(p)
        for p in (paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths])
    ]
    registry = Machines.load(machines, machine)
    given = Given(
        dose_gy=dose_gy or {},
        measured_output_cgy_per_mu=measured_output_cgy_per_mu or {},
        geometry_confirmed=geometry_confirmed,
    )
    if not (jobs := find_jobs(places)):
        raise IoncheckError(f"No RT Ion Plan found in {', '.join(map(str, places))}.")
    if given.beam_numbers and len(jobs) > 1:
        raise IoncheckError(f"A dose or output is for one plan only, but {len(jobs)} were found.")
    folder = None if out is None else Path(out)
    return CheckResult(plans=[run_job(job, registry, given, folder) for job in jobs])


def run_job(job: Job, machines: Machines, given: Given, out: Path | None) -> PlanResult:
    try:
        checked = check_job(job, machines, given)
        reports = write_reports(checked, out) if out else []
    except IoncheckError as error:
        return PlanResult(file=str(job.path), status=Status.NOT_CHECKED, error=str(error))
    return replace(checked.result, reports=list(map(str, reports)))
