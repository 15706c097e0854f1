"""The RayStation and Eclipse scripts, with a site's settings filled in."""

import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from ioncheck.errors import IoncheckError
from ioncheck.files import write_whole
from ioncheck.machine import Machines
from ioncheck.machine.registry import MACHINES_VARIABLE, PathArgument

_PACKAGE = Path(__file__).resolve().parent
# In a wheel they are inside the package; in a checkout, at its top.
SCRIPTS = (
    _PACKAGE / "scripts" if (_PACKAGE / "scripts").is_dir() else _PACKAGE.parents[1] / "scripts"
)
# A planning system sets PYTHONPATH and PYTHONHOME for its own Python, which the engine must ignore.
ENGINE_ARGUMENTS = ("-E", "-P", "-X", "utf8", "-m", "ioncheck")
MAX_TIMEOUT_S = 3600


def write_scripts(
    out: PathArgument,
    *,
    machines: PathArgument | None = None,
    machine: PathArgument | None = None,
    reports: PathArgument | None = None,
    python: PathArgument | None = None,
    timeout_s: int = 120,
    check_options: Sequence[str] = (),
) -> list[Path]:
    """Write both scripts, as `ioncheck scripts` does. They start `python`, by default this one."""
    if not 1 <= timeout_s <= MAX_TIMEOUT_S:
        raise IoncheckError(f"The time-out must be from 1 to {MAX_TIMEOUT_S} s.")
    machines = machines or os.environ.get(MACHINES_VARIABLE)
    chosen = Machines.load(machines, machine).chosen
    options = ["--machines", _absolute(machines)] if machines else []
    if machine is not None and chosen is not None:
        is_folder = chosen.folder == Path(machine)
        options += ["--machine", _absolute(machine) if is_folder else os.fspath(machine)]
    settings = {
        "ENGINE": [_absolute(python or sys.executable), *ENGINE_ARGUMENTS],
        "MACHINE_OPTIONS": options,
        "CHECK_OPTIONS": list(check_options),
        "REPORTS": _absolute(reports) if reports else "",
        "TIMEOUT_S": timeout_s,
    }
    written = []
    for source, brackets in (
        (SCRIPTS / "raystation" / "ioncheck_raystation.py", "[]"),
        (SCRIPTS / "eclipse" / "IonCheck.cs", "{}"),
    ):
        script = source.read_text("utf-8")
        for name, value in settings.items():
            before, after = re.split(rf"(?<=\b{name} = )[^;\n]+", script, maxsplit=1)
            script = before + _literal(value, brackets) + after
        written.append(write_whole(Path(out) / source.name, script))
    return written


def _literal(value: object, brackets: str) -> str:
    if isinstance(value, list):
        return brackets[0] + ", ".join(_literal(part, brackets) for part in value) + brackets[1]
    if not isinstance(value, str):
        return str(value)
    return '"' + "".join(_escaped(character) for character in value) + '"'


def _escaped(character: str) -> str:
    """In ASCII, and the same in Python and C#, whatever encoding the planning system assumes."""
    return json.dumps(character)[1:-1] if ord(character) <= 0xFFFF else f"\\U{ord(character):08x}"


def _absolute(path: PathArgument) -> str:
    """Links stay unresolved: a virtual environment's Python is one. Another system's path stays."""
    return os.fspath(path) if PureWindowsPath(path).is_absolute() else str(Path(path).absolute())
