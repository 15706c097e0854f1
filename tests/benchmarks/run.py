"""Time every feature, and compare with the targets. Needs GNU time.

python tests/benchmarks/run.py [AREA...] [--opentps VENV]
"""

import argparse
import compileall
import importlib
import sys
import tempfile
from pathlib import Path

from harness import Bench

AREAS = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(AREAS))
    parser.add_argument("--opentps", type=Path, metavar="VENV", help="a venv with OpenTPS 1.0.7")
    arguments = parser.parse_args()
    opentps_python = arguments.opentps and arguments.opentps / "bin" / "python"
    # An installed wheel is compiled; a checkout may not be, if bytecode writing is turned off.
    for package in ("plugin", "model_export"):
        compileall.compile_dir(Path(__file__).parents[2] / package, quiet=1)
    missed = []
    for area in arguments.areas or AREAS:
        print(area, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            importlib.import_module(f"bench_{area}").run(
                Bench(Path(scratch), opentps_python, missed)
            )
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
