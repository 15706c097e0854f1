"""Bytes to a pydicom dataset: Part 10, preamble-less or DICOM JSON, and never a cut-off one."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path

from pydicom import Dataset, dcmread
from pydicom.dataelem import RawDataElement

from ioncheck.errors import IoncheckError, NotCheckable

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


def parse_dataset(content: bytes, path: Path) -> Dataset:
    if is_json(content[:256]):
        return Dataset.from_json(content.decode("utf-8-sig"))
    dataset = dcmread(io.BytesIO(content), force=True)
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
