"""A batch that is stopped, or loses a worker, ends soon and leaves only whole files."""

import contextlib
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from helpers import grid_layer, save, small_plan
from ioncheck.batch import Batch
from ioncheck.batch.checker import Checker
from ioncheck.batch.parallel import AHEAD
from ioncheck.batch.processes import on_processes
from ioncheck.machine import Machines


def copies(folder, count):
    path = save(small_plan(grid_layer(150, 1)), folder / "plan")
    for copy in range(1, count):
        shutil.copy(path, folder / f"copy{copy}")
    return folder


def batch_of(folder, count):
    return Batch.find([copies(folder, count)], Checker(Machines.load()), csv=None)


@pytest.mark.parametrize(
    ("jobs", "stop"), [(1, signal.SIGTERM), (2, signal.SIGINT), (2, signal.SIGTERM)]
)
def test_an_interrupted_batch_leaves_only_whole_files(jobs, stop, tmp_path):
    plans, out = copies(tmp_path / "in", 400), tmp_path / "out"
    command = [sys.executable, "-m", "ioncheck", "check", plans, "--jobs", str(jobs)]
    with subprocess.Popen(
        [*command, "--out", out, "--csv", out / "t.csv"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A test run in the background has inherited an ignored Ctrl+C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while process.poll() is None and not list(out.glob("*.json")):
                time.sleep(0.01)
            os.killpg(process.pid, stop)  # as a terminal or a service manager does
            errors = process.communicate(timeout=60)[1]
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # or leaving the block waits for a hang
    assert (process.returncode, errors.strip()) == (128 + stop, b"")
    assert sorted(path.suffix for path in out.iterdir()) == [".dcm", ".html", ".json"]
    assert json.loads(next(out.glob("*.json")).read_text())["plans"][0]["beams"]


def test_no_stop_reaches_a_worker_from_its_start_to_its_end(tmp_path):
    batch, signalled = batch_of(tmp_path, 40), set()

    def pestered(pool):
        futures = [pool.submit(batch.checker.check, job) for job in batch.jobs]
        while not all(future.done() for future in futures):
            for worker in multiprocessing.active_children():
                os.kill(worker.pid, signal.SIGINT)
                os.kill(worker.pid, signal.SIGTERM)
                signalled.add(worker.pid)
            time.sleep(0.001)
        yield from (future.result() for future in futures)

    assert [plan.beams[0].spots for plan in on_processes(2, pestered)] == [3] * 40
    assert len(signalled) == 2


def test_a_stop_reaches_the_parent_only_between_results(tmp_path):
    batch, made = batch_of(tmp_path, 4), []

    def stopped_midway(pool):
        signal.raise_signal(signal.SIGTERM)
        for plan in batch.run(pool):
            made.append(plan)
            yield plan

    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    try:
        with pytest.raises(SystemExit, match="stopped"):
            list(on_processes(2, stopped_midway))
    finally:
        signal.signal(signal.SIGTERM, before)
    assert len(made) == 1
    assert not multiprocessing.active_children()


STUCK = """
import signal, time
from ioncheck.batch.processes import on_processes

def stuck(pool):
    for press in ("first", "second"):
        signal.raise_signal(signal.SIGINT)
        print(press, flush=True)
    yield time.sleep(100)

signal.signal(signal.SIGINT, signal.default_int_handler)
next(on_processes(2, stuck))
"""


def test_a_second_ctrl_c_does_not_wait_for_a_stuck_plan():
    ran = subprocess.run([sys.executable, "-c", STUCK], capture_output=True, timeout=60)
    assert (ran.returncode, ran.stdout) == (-signal.SIGINT, b"first\n")


def test_a_killed_worker_takes_the_others_with_it_and_leaves_errors(tmp_path):
    count = AHEAD + 5  # so the last plan is handed out after the kill
    results = on_processes(2, batch_of(tmp_path, count).run)
    first = next(results)
    victim, stuck = multiprocessing.active_children()
    os.kill(stuck.pid, signal.SIGSTOP)  # as if it waited for a lock that the victim held
    os.kill(victim.pid, signal.SIGKILL)
    *between, last = results
    assert (first.error, len(between)) == (None, count - 2)
    assert "a worker process died" in last.error
    assert not multiprocessing.active_children()
