"""What a file is and which others it refers to, without reading its bulk."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path

from msgspec import Struct
from pydicom import Dataset, uid
from pydicom.filereader import read_partial
from pydicom.tag import BaseTag, Tag

from ioncheck.errors import IoncheckError
from ioncheck.files import read_bytes
from ioncheck.limits import MAX_PLAN_BYTES
from ioncheck.plan.dataset import is_json, parse_dataset, reading
from ioncheck.plan.elements import items, text


class Holds(StrEnum):
    PLAN = uid.RTIonPlanStorage
    DOSE = uid.RTDoseStorage
    STRUCTURES = uid.RTStructureSetStorage
    RECORD = uid.RTIonBeamsTreatmentRecordStorage


class Header(Struct, frozen=True):
    """The UIDs are empty for a damaged file, which its own reader will then report."""

    path: Path
    holds: Holds
    uid: str = ""
    plan_uids: tuple[str, ...] = ()
    structure_uids: tuple[str, ...] = ()


_REFERENCES = ("ReferencedRTPlanSequence", "ReferencedStructureSetSequence")
_TAGS: list[BaseTag | int] = [Tag(name) for name in ("SOPInstanceUID", *_REFERENCES)]
_START_BYTES = 2**14


def walk(paths: Iterable[Path]) -> Iterator[Path]:
    """The given files and those under the given folders, each once, hidden ones left out."""
    seen = set()
    for path in paths:
        if not path.exists():
            raise IoncheckError(f"{path}: no such file or folder.")
        below = (p for p in path.rglob("*") if p.is_file() and not p.name.startswith("."))
        for file in sorted(below) if path.is_dir() else [path]:
            if (resolved := file.resolve()) not in seen:
                seen.add(resolved)
                yield file


def read_header(path: Path) -> Header | None:
    """None for an image, a report, or anything else that ioncheck has no use for."""
    try:
        with path.open("rb") as file:
            start = file.read(_START_BYTES)
    except OSError:
        return Header(path, Holds.PLAN)  # it may be a plan, so it must not vanish in silence
    holds = _holds(start)
    if holds is None:
        return None
    try:
        with reading(path):
            dataset = _references(path, start)
            plans, structures = (
                tuple(text(item, "ReferencedSOPInstanceUID") for item in items(dataset, keyword))
                for keyword in _REFERENCES
            )
            return Header(path, holds, text(dataset, "SOPInstanceUID"), plans, structures)
    except IoncheckError:
        return Header(path, holds)


def _holds(start: bytes) -> Holds | None:
    """A file names its own class before any that it refers to, so the first UID decides."""
    if is_json(start):
        return Holds.PLAN if b'"00080016"' in start and Holds.PLAN.encode() in start else None
    if start[128:132] != b"DICM" and start[:2] not in (b"\x02\0", b"\x08\0"):
        return None
    first = start[max(start.find(b"1.2.840.10008.5.1."), 0) :][:32]
    if start.find(uid.MediaStorageDirectoryStorage.encode(), 0, 256) >= 0:
        return None
    # These four UIDs have an odd length, so a null byte ends them.
    return next((holds for holds in Holds if first.startswith(holds.encode() + b"\0")), None)


def _references(path: Path, start: bytes) -> Dataset:
    if is_json(start):
        return parse_dataset(read_bytes(path, MAX_PLAN_BYTES), path)
    with path.open("rb") as file:
        return read_partial(file, lambda tag, *_: tag > _TAGS[-1], force=True, specific_tags=_TAGS)
