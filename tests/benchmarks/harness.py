"""What a benchmark is made of. Each `bench_*.py` has `def run(bench: Bench)`."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
BIN = Path(sys.executable).parent
IMPORTS = (sys.executable, "-c", "import numpy, pydicom, onnxruntime")


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_mb: float | None = None


def run_once(command, environment=None):
    """Wall time, and the peak memory of the largest process, as GNU time reports it."""
    program = BIN / command[0] if (BIN / command[0]).exists() else command[0]
    # Started from this large process, a child would inherit its peak; GNU time is small.
    measured = ["/usr/bin/time", "-f", "%M", program, *map(str, command[1:])]
    start = time.perf_counter()
    ran = subprocess.run(
        measured, capture_output=True, text=True, env=os.environ | (environment or {})
    )
    seconds = time.perf_counter() - start
    if ran.returncode > 1 or "Traceback" in ran.stderr:
        raise RuntimeError(f"{command} failed:\n{ran.stderr}")
    return Timed(seconds, int(ran.stderr.splitlines()[-1]) / 1024)


@dataclass
class Bench:
    scratch: Path
    opentps_python: Path | None = None
    missed: list = field(default_factory=list)

    def command(self, name, *command, repeats=3):
        """The median of cold runs of `ioncheck ...` or `ioncheck-model ...`."""
        return self.in_turn({name: command}, repeats=repeats)[0]

    def in_turn(self, commands, repeats=7, environment=None):
        """Alternate between named commands, so that a busy moment slows them all alike."""
        rounds = [[run_once(c, environment) for c in commands.values()] for _ in range(repeats)]
        return [
            self.show(
                name,
                Timed(statistics.median(r.seconds for r in runs), max(r.peak_mb for r in runs)),
            )
            for name, runs in zip(commands, zip(*rounds, strict=True), strict=True)
        ]

    def call(self, name, function, repeats=3):
        """The median of warm calls of the API, after one to warm up."""
        seconds = []
        for _ in range(repeats + 1):
            start = time.perf_counter()
            function()
            seconds.append(time.perf_counter() - start)
        return self.show(name, Timed(statistics.median(seconds[1:])))

    def show(self, name, timed):
        memory = f"{timed.peak_mb:7.0f} MB" if timed.peak_mb else ""
        print(f"  {name:<66}{timed.seconds:9.3f} s{memory}", flush=True)
        return timed

    def growth(self, name, usual, ten_times):
        self.target(f"{name}, ten times the input", ten_times.seconds / usual.seconds, at_most=12)

    def target(self, name, value, *, at_most=None, at_least=None):
        met = value <= at_most if at_least is None else value >= at_least
        wanted = f"at most {at_most:g}" if at_least is None else f"at least {at_least:g}"
        print(f"  {'met   ' if met else 'MISSED'} {name}: {value:.3g} ({wanted})", flush=True)
        if not met:
            self.missed.append(name)
