"""The command's own worker processes, and how they stop.

An exception that a signal raises inside the pool's code can leave one of its locks taken for ever.
So workers ignore Ctrl+C and SIGTERM, and the parent acts on them only between two results.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from multiprocessing.context import SpawnContext, SpawnProcess

from ioncheck.batch.parallel import MAX_WORKERS

STOPS = (signal.SIGINT, signal.SIGTERM)


def on_processes[T](workers: int, run: Callable[[Executor], Iterator[T]]) -> Generator[T]:
    """What `run` makes of a pool. Closing this lets the workers finish their plans in hand."""
    pool = ProcessPoolExecutor(min(workers, MAX_WORKERS), _Context(), _start_worker)
    results = run(pool)
    try:
        while True:
            with _stops_deferred():
                result = next(results, None)
            if result is None:
                return
            yield result
    finally:
        with _stops_deferred():
            pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _stops_deferred() -> Iterator[None]:
    came: list[int] = []

    def note(stop: int, _: object) -> None:
        came.append(stop)
        if stop == signal.SIGINT:
            signal.signal(stop, signal.SIG_DFL)  # the next one gets out even if a plan is stuck

    heeded = (stop for stop in STOPS if signal.getsignal(stop) != signal.SIG_IGN)
    before = {stop: signal.signal(stop, note) for stop in heeded}
    try:
        yield
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)
        if came:
            signal.raise_signal(came[0])


class _Worker(SpawnProcess):
    def start(self) -> None:
        """It inherits blocked signals, which covers the second that its imports take."""
        if sys.platform == "win32":
            return super().start()
        before = signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
        try:
            return super().start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def terminate(self) -> None:
        """The pool ends the others this way when one has died, and then waits for them."""
        self.kill()


class _Context(SpawnContext):
    """Forking a process that has threads, as ONNX Runtime does, can deadlock."""

    Process = _Worker


def _start_worker() -> None:
    for stop in STOPS:
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    """A worker whose parent was killed would otherwise wait for work forever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        time.sleep(2)  # for the plans in hand
        os._exit(1)
