"""The main job: a plan in, a status and numbers for every beam out."""

from ioncheck.check.discover import Job, find_jobs
from ioncheck.check.given import Given
from ioncheck.check.plans import Checked, check_job
from ioncheck.check.result import BeamResult, CheckResult, PlanResult

__all__ = [
    "BeamResult",
    "CheckResult",
    "Checked",
    "Given",
    "Job",
    "PlanResult",
    "check_job",
    "find_jobs",
]
