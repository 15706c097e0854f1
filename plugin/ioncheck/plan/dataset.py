"""Bytes to a pydicom dataset: Part 10, preamble-less or DICOM JSON, and never a cut-off one."""

import contextlib
import io
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset, dcmread
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset, read_preamble
from pydicom.uid import DeflatedExplicitVRLittleEndian

from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.limits import MAX_PLAN_BYTES

UNDEFINED_LENGTH = 0xFFFFFFFF


def is_json(start: bytes) -> bool:
    return start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") and start[128:132] != b"DICM"


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong. pydicom parses lazily, so wrap the use of it too."""
    try:
        # pydicom's warnings quote values, which may be a patient's name.
        with warnings.catch_warnings(action="ignore"):
            yield
    except NotCheckable as error:
        raise IoncheckError(f"{path}: {error}") from error
    except IoncheckError:
        raise
    except Exception as error:  # damaged data surfaces as a dozen built-in error classes
        raise IoncheckError(
            f"{path}: damaged or cut-off DICOM ({type(error).__name__}). Export it again."
        ) from error


def parse_dataset(content: bytes, path: Path, max_bytes: int = MAX_PLAN_BYTES) -> Dataset:
    if is_json(content[:256]):
        return Dataset.from_json(content.decode("utf-8-sig"))
    file = io.BytesIO(content)
    refuse_deflate_bomb(file, path, max_bytes)
    dataset = dcmread(file, force=True)
    for element in dataset.values():
        # pydicom hands back whatever bytes there were, which reads as a shorter plan.
        if (
            isinstance(element, RawDataElement)
            and element.length != UNDEFINED_LENGTH
            and len(element.value or b"") < element.length
        ):
            raise IoncheckError(
                f"{path}: not DICOM, or cut off inside element {element.tag}. Export it again."
            )
    return dataset


def refuse_deflate_bomb(file: BinaryIO, path: Path, max_bytes: int) -> None:
    """pydicom inflates a deflated file whole, however large it turns out to be. Rewinds."""
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while not inflater.eof and (chunk := file.read(2**14)):
            if (size := size + len(inflater.decompress(chunk))) > max_bytes:
                raise IoncheckError(f"{path}: inflates past the limit of {max_bytes >> 20} MB.")
    file.seek(0)
