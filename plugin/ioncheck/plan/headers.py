"""What a file is and which others it refers to, without reading its bulk."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path

import msgspec
from msgspec import Struct
from pydicom import Dataset, uid
from pydicom.filereader import read_partial
from pydicom.tag import BaseTag, Tag

from ioncheck.errors import IoncheckError
from ioncheck.files import exists, read_bytes
from ioncheck.limits import MAX_DICOM_BYTES, MAX_PLAN_BYTES
from ioncheck.plan.dataset import reading, refuse_deflate_bomb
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
_TAGS = [Tag(name) for name in ("SOPClassUID", "SOPInstanceUID", *_REFERENCES)]
_START_BYTES = 2**12
# DICOM JSON opens with a tag. No other JSON does, ioncheck's results included.
_DICOM_JSON = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"[0-9A-Fa-f]{8}"\s*:')
_STORAGE_CLASS = re.compile(rb"1\.2\.840\.10008\.(5\.1\.[0-9.]+|1\.3\.10)(?=[^0-9.])")
_FIRST_GROUPS = (b"\0\0\0\0\4\0\0\0", b"\x02\0", b"\x08\0", b"\0\x08")  # without a preamble
_CLASSES: dict[str, Holds] = {holds.value: holds for holds in Holds}


def walk(paths: Iterable[Path]) -> Iterator[Path]:
    """The given files and those under the given folders, each once."""
    seen: set[str] = set()

    def visit(path: Path) -> Iterator[Path]:
        if (real := os.path.realpath(path)) in seen:
            return
        seen.add(real)
        try:
            below = sorted(path.iterdir())
        except OSError:  # a file, or a locked folder or dead link that a reader must report
            yield path
            return
        for child in below:
            if not _is_debris(child):
                yield from visit(child)

    for path in paths:
        if not exists(path):
            raise IoncheckError(f"{path}: no such file or folder.")
        yield from visit(path)


def read_header(path: Path) -> Header | None:
    """None for an image, a report, or anything else that ioncheck has no use for.

    A file that may be a plan counts as one, so that it cannot vanish in silence.
    """
    try:
        start = _start(path)
    except OSError:
        return Header(path, Holds.PLAN)
    if not _looks_like_dicom(start):
        return Header(path, Holds.PLAN) if path.suffix.lower() == ".dcm" else None
    with contextlib.suppress(IoncheckError), reading(path):
        dataset = _json_elements(path) if _is_dicom_json(start) else _binary_elements(path)
        if (sop_class := text(dataset, "SOPClassUID")) in _CLASSES:
            return _header(path, _CLASSES[sop_class], dataset)
        if not Holds.PLAN.startswith(sop_class):  # a plan's UID may be missing or cut off
            return None
    # It is damaged. A file names its own class before any that it refers to.
    if named := _STORAGE_CLASS.search(start):
        holds = _CLASSES.get(named[0].decode())
        return Header(path, holds) if holds else None
    claims_to_be = start[128:132] == b"DICM" or _is_dicom_json(start) or path.suffix == ".dcm"
    return Header(path, Holds.PLAN) if claims_to_be else None


def is_dicom(path: Path) -> bool:
    return _looks_like_dicom(_start(path))


def _is_debris(path: Path) -> bool:
    """A file still being written, macOS's companion to a file, or a pipe."""
    if path.name.startswith("._") or path.name.endswith(".partial"):
        return True
    return path.exists() and not (path.is_file() or path.is_dir())


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def _looks_like_dicom(start: bytes) -> bool:
    return start[128:132] == b"DICM" or start.startswith(_FIRST_GROUPS) or _is_dicom_json(start)


def _is_dicom_json(start: bytes) -> bool:
    return _DICOM_JSON.match(start) is not None


def _header(path: Path, holds: Holds, dataset: Dataset) -> Header:
    plans, structures = (
        tuple(text(item, "ReferencedSOPInstanceUID") for item in items(dataset, keyword))
        for keyword in _REFERENCES
    )
    return Header(path, holds, text(dataset, "SOPInstanceUID"), plans, structures)


def _json_elements(path: Path) -> Dataset:
    content = read_bytes(path, MAX_PLAN_BYTES).removeprefix(b"\xef\xbb\xbf")
    elements = msgspec.json.decode(content, type=dict[str, msgspec.Raw])
    return Dataset.from_json(
        {tag: msgspec.json.decode(raw) for tag, raw in elements.items() if int(tag, 16) in _TAGS}
    )


def _binary_elements(path: Path) -> Dataset:
    def up_to(last: BaseTag) -> Dataset:
        file.seek(0)
        return read_partial(file, lambda tag, *_: tag > last, force=True, specific_tags=[*_TAGS])

    with path.open("rb") as file:
        refuse_deflate_bomb(file, path, MAX_DICOM_BYTES)
        opening = up_to(_TAGS[0])
        return up_to(_TAGS[-1]) if text(opening, "SOPClassUID") in _CLASSES else opening
