"""Putting a new model into a machine folder."""

import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ioncheck.errors import IoncheckError
from ioncheck.files import decode_toml, pretty_json, sha256, write_whole
from ioncheck.machine import Card, Machine, ModelKind, Settings, load_machine
from ioncheck.machine.folder import card_path, sign_off_path
from ioncheck.machine.model import ModelFile
from ioncheck.machine.registry import Machines, PathArgument
from ioncheck.machine.settings import SETTINGS_FILE, settings_template
from ioncheck.status import SIMULATED

LIBRARIES = ("ioncheck", "numpy", "onnx", "onnxruntime", "scikit-learn", "skl2onnx")
PREVIOUS = "previous"
SIMULATED_MARK = "SIMULATED.txt"  # `simulate` leaves this beside the data that it makes


def is_marked_simulated(data: Path) -> bool:
    return any((folder / SIMULATED_MARK).exists() for folder in (data, data.parent))


def mark_simulated(folder: Path) -> None:
    write_whole(folder / SIMULATED_MARK, f"Everything in this folder is {SIMULATED}.\n")


def open_machine(machine: PathArgument) -> Machine:
    """A machine by its folder or its name."""
    chosen = Machines.load(machine=machine).chosen
    assert chosen is not None
    return chosen


def settings_for(folder: Path, name: str) -> Settings:
    """The settings that a model commissioned into this folder will work under."""
    path = folder / SETTINGS_FILE
    if not path.exists():
        return decode_toml(settings_template(name).encode(), Settings, path)
    settings = load_machine(folder).settings
    if not settings.answers_to(name):
        raise IoncheckError(f"{path} is for {settings.name}, not {name}. Choose another --out.")
    return settings


def card_fields(kind: ModelKind, models: dict[str, bytes]) -> dict[str, Any]:
    """The part of any card that describes its ONNX files, given by role, and their making."""
    return {
        "commissioned": datetime.date.today(),
        "libraries": {library: version(library) for library in LIBRARIES},
        "files": {
            role: ModelFile(f"{kind}-{role}-{sha256(onnx)[:8]}.onnx", sha256(onnx))
            for role, onnx in models.items()
        },
    }


def report_path(folder: Path, kind: ModelKind) -> Path:
    return folder / f"{kind}-report.html"


def install_model(
    folder: Path,
    name: str,
    kind: ModelKind,
    card: Card,
    models: dict[str, bytes],
    report: str | None = None,
) -> Path | None:
    """Make this the folder's model, and return where the one before it was kept.

    ONNX files are named by their content and the card is replaced last, so the old model works
    until the new one is whole.
    """
    if not (folder / SETTINGS_FILE).exists():
        write_whole(folder / SETTINGS_FILE, settings_template(name))
    old_files = sorted(folder.glob(f"{kind}-*.onnx"))
    kept = _keep(folder, kind, old_files) if card_path(folder, kind).exists() else None
    new_files = [write_whole(folder / card.files[role].name, onnx) for role, onnx in models.items()]
    write_whole(card_path(folder, kind), pretty_json(card))
    if kept:
        for stale in (*old_files, sign_off_path(folder, kind), report_path(folder, kind)):
            if stale not in new_files:
                stale.unlink(missing_ok=True)
    if report is not None:
        write_whole(report_path(folder, kind), report)
    return kept


def _keep(folder: Path, kind: ModelKind, onnx_files: list[Path]) -> Path:
    """Copy the current model to a machine folder of its own, release and all."""
    kept = folder / PREVIOUS / f"{kind}-{datetime.datetime.now():%Y-%m-%d-%H%M%S-%f}"
    beside = (sign_off_path(folder, kind), report_path(folder, kind), card_path(folder, kind))
    for path in (folder / SETTINGS_FILE, *onnx_files, *beside):
        if path.exists():
            write_whole(kept / path.name, path.read_bytes())
    return kept
