"""Plans on several cores."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor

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


@contextlib.contextmanager
def process_pool(workers: int) -> Iterator[Executor]:
    """When it is interrupted, the workers finish the plans that they have, and take no more."""
    # Forking a process that has threads, as ONNX Runtime does, can deadlock.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(min(workers, MAX_WORKERS), context, _start_worker)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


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


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: _leave())
    threading.Thread(target=_follow_parent, daemon=True).start()


def _leave() -> None:
    raise SystemExit  # unwinding removes a half-written file


def _follow_parent() -> None:
    """A worker whose parent was killed would otherwise wait for work forever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        threading.Event().wait(2)  # for the plans in hand
        os._exit(1)
