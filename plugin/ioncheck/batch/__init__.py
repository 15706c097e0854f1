"""Checks of files and folders, with their reports."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from ioncheck.batch.checker import Checker
from ioncheck.check import CheckResult, Given, Job, PlanResult, find_jobs
from ioncheck.errors import IoncheckError
from ioncheck.files import write_whole
from ioncheck.machine import Machines
from ioncheck.machine.registry import PathArgument, as_paths
from ioncheck.report.check.summary import Index, Table, refuse_to_overwrite_data

if TYPE_CHECKING:
    from concurrent.futures import Executor

INDEX = "index.html"


def check_plans(
    paths: PathArgument | Iterable[PathArgument],
    *,
    machines: PathArgument | None = None,
    machine: PathArgument | None = None,
    out: PathArgument | None = None,
    csv: PathArgument | None = None,
    pdf: bool = False,
    dose_gy: Mapping[int, float] | None = None,
    measured_output_cgy_per_mu: Mapping[int, float] | None = None,
    geometry_confirmed: bool = False,
    executor: Executor | None = None,
) -> CheckResult:
    """Check every RT Ion Plan in these files and folders, as `ioncheck check` does.

    Plans are checked in this process, or on `executor`. The results keep their order either way.
    """
    given = Given(
        dose_gy=dict(dose_gy or {}),
        measured_output_cgy_per_mu=dict(measured_output_cgy_per_mu or {}),
        geometry_confirmed=geometry_confirmed,
    )
    checker = Checker(Machines.load(machines, machine), given, _path(out), pdf)
    batch = Batch.find(as_paths(paths), checker, _path(csv))
    return CheckResult(plans=list(batch.run(executor)), errors=batch.errors)


class Batch(Struct, frozen=True):
    """Plans that have been found. Results stream out, so a long batch need not hold them."""

    jobs: list[Job]
    checker: Checker
    summaries: dict[Path, Table | Index]
    # What became of the summaries, once it has run.
    written: list[Path] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @classmethod
    def find(cls, paths: list[Path], checker: Checker, csv: Path | None) -> Batch:
        if checker.pdf and not checker.out:
            raise IoncheckError("A PDF needs a folder for the reports. Give --out.")
        if not (jobs := find_jobs(paths)):
            raise IoncheckError(f"No RT Ion Plan found in {', '.join(map(str, paths))}.")
        if checker.given.beam_numbers and len(jobs) > 1:
            raise IoncheckError(
                f"A dose or output is for one plan only, but {len(jobs)} were found."
            )
        summaries: dict[Path, Table | Index] = {csv: Table()} if csv else {}
        if checker.out and len(jobs) > 1:
            summaries[checker.out / INDEX] = Index()
        for path in summaries:
            refuse_to_overwrite_data(path)
        return cls(jobs, checker, summaries)

    def run(self, executor: Executor | None = None) -> Iterator[PlanResult]:
        """The summaries are written after the last plan, so never for a batch cut short."""
        results: Iterable[PlanResult] = map(self.checker.check, self.jobs)
        if executor:
            from ioncheck.batch.parallel import in_order

            results = in_order(executor, self.checker, self.jobs)
        for result in results:
            for summary in self.summaries.values():
                summary.add(result)
            yield result
        for path, summary in self.summaries.items():
            try:
                self.written.append(write_whole(path, summary.render()))
            except IoncheckError as error:
                self.errors.append(str(error))


def _path(path: PathArgument | None) -> Path | None:
    return None if path is None else Path(path)
