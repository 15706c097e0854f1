"""One plan from its file to its reports, whatever goes wrong on the way."""

from pathlib import Path

from msgspec import Struct, field

from ioncheck.check import Given, Job, PlanResult, check_job
from ioncheck.machine import Machines
from ioncheck.report.check.files import explain, write_reports
from ioncheck.status import Status


class Checker(Struct, frozen=True):
    """It holds no loaded model, so it can go to another process."""

    machines: Machines
    given: Given = field(default_factory=Given)
    out: Path | None = None
    pdf: bool = False

    def check(self, job: Job) -> PlanResult:
        try:
            checked = check_job(job, self.machines, self.given)
            if self.out is None:
                return checked.result
            return write_reports(checked, self.machines, self.out, pdf=self.pdf)
        except Exception as error:  # one plan must not stop the others
            return unchecked(job, explain(error, job.path))


def unchecked(job: Job, error: str) -> PlanResult:
    return PlanResult(file=str(job.path), status=Status.NOT_CHECKED, error=error)
