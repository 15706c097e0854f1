"""The status of a beam, and how findings add up to one."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

SIMULATED = "simulated, not for patients"
DISCLAIMER = "ioncheck is a second check, not a medical device."


class Status(StrEnum):
    """From best to worst."""

    SKIPPED = "skipped"
    OK = "ok"
    REVIEW = "review"
    NOT_CHECKED = "not_checked"
    FAIL = "fail"

    @property
    def passed(self) -> bool:
        return self in (Status.OK, Status.SKIPPED)


class Finding(NamedTuple):
    """One reason why a result is not plainly `ok`, as a sentence for the user."""

    status: Status
    reason: str


def review(reason: str) -> Finding:
    return Finding(Status.REVIEW, reason)


def fail(reason: str) -> Finding:
    return Finding(Status.FAIL, reason)


def worst(statuses: Iterable[Status]) -> Status:
    """The worst of the statuses; `ok` when there are none."""
    return max(statuses, key=list(Status).index, default=Status.OK)


def verdict(findings: Iterable[Finding]) -> tuple[Status, list[str]]:
    """The status that the findings give, and their reasons, the gravest first."""
    ranked = sorted(findings, key=lambda finding: -list(Status).index(finding.status))
    return worst(f.status for f in ranked), list(dict.fromkeys(f.reason for f in ranked))
