"""The plans under some paths, each with the files that belong with it."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from ioncheck.plan.headers import Header, Holds, read_header, walk


class Job(Struct, frozen=True):
    """A plan to check. It holds only paths, so it can go to another process."""

    path: Path
    # Plans that refer to it or that it refers to, and the doses of all of them.
    companions: tuple[Header, ...] = ()


def find_jobs(paths: Iterable[Path]) -> list[Job]:
    return link([header for file in walk(paths) if (header := read_header(file))])


def link(headers: list[Header]) -> list[Job]:
    """Match plans and doses by reference alone, whatever their names or order."""
    plans, referring = defaultdict(list), defaultdict(list)
    for header in headers:
        if header.holds is Holds.PLAN:
            plans[header.uid].append(header)
        for uid in header.plan_uids:
            referring[uid].append(header)

    def companions(plan: Header) -> tuple[Header, ...]:
        related = [other for uid in plan.plan_uids if uid for other in plans[uid]]
        related += [other for other in referring[plan.uid] if other.holds is Holds.PLAN]
        doses = [
            dose
            for other in (plan, *related)
            for dose in referring[other.uid]
            if dose.holds is Holds.DOSE
        ]
        return tuple(dict.fromkeys(related + doses)) if plan.uid else ()

    return [Job(h.path, companions(h)) for h in headers if h.holds is Holds.PLAN]
