"""Plans on any executor, with the results in their order."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future

from ioncheck.batch.checker import Checker, unchecked
from ioncheck.check import Job, PlanResult

MAX_WORKERS = 61  # the most that Windows can wait for
AHEAD = 4 * MAX_WORKERS  # plans handed out but not yet collected
_DIED = "a worker process died before this plan was checked. Try again with --jobs 1."


def in_order(executor: Executor, checker: Checker, jobs: Iterable[Job]) -> Iterator[PlanResult]:
    waiting: deque[tuple[Job, Future[PlanResult]]] = deque()
    try:
        for job in jobs:
            waiting.append((job, _submit(executor, checker, job)))
            if len(waiting) > AHEAD:
                yield _collect(*waiting.popleft())
        while waiting:
            yield _collect(*waiting.popleft())
    finally:
        for _, future in waiting:
            future.cancel()


def _submit(executor: Executor, checker: Checker, job: Job) -> Future[PlanResult]:
    try:
        return executor.submit(checker.check, job)
    except BrokenExecutor as error:
        failed: Future[PlanResult] = Future()
        failed.set_exception(error)
        return failed


def _collect(job: Job, future: Future[PlanResult]) -> PlanResult:
    try:
        return future.result()
    except BrokenExecutor:
        return unchecked(job, f"{job.path}: {_DIED}")
