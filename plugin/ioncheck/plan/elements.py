"""Values out of DICOM elements, whichever way the file happened to store them."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag

from ioncheck.arrays import Floats
from ioncheck.errors import NotCheckable


class Private(NamedTuple):
    """A private element, found through its creator's block."""

    group: int
    creator: str
    offset: int

    def tag_in(self, item: Dataset) -> BaseTag | None:
        for tag in list(item.keys()):
            if tag >> 16 == self.group and tag & 0xFF == self.offset and tag & 0xFF00:
                creator = item.get(Tag(self.group, tag >> 8 & 0xFF))
                if creator is not None and _as_text(creator.value) == self.creator:
                    return tag
        return None


Key = str | Private
# pydicom first tries to read a keyword as hexadecimal, at every look-up.
_tag_of = functools.cache(Tag)


def _tag(item: Dataset, key: Key) -> BaseTag | None:
    tag = key.tag_in(item) if isinstance(key, Private) else _tag_of(key)
    return tag if tag is not None and tag in item else None


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):  # a private element of an implicit file
        value = value.decode("ascii", "replace")
    if isinstance(value, MultiValue):
        value = "\\".join(map(str, value))
    return "" if value is None else str(value).strip(" \0")


def present(item: Dataset, key: Key) -> bool:
    return _tag(item, key) is not None


def text(item: Dataset, key: Key) -> str:
    """Empty when absent."""
    tag = _tag(item, key)
    return "" if tag is None else _as_text(item[tag].value)


def items(item: Dataset, keyword: str) -> list[Dataset]:
    tag = _tag(item, keyword)
    return [] if tag is None else list(item[tag].value or ())


def decimals(item: Dataset, keyword: str) -> tuple[float, ...] | None:
    """The values of a DS or IS element; None when absent or empty."""
    element = item.get_item(_tag_of(keyword))
    # Splitting the raw bytes is several times faster than pydicom's conversion.
    if element is None or not (spelt := _as_text(element.value)):
        return None
    try:
        values = tuple(map(float, spelt.split("\\")))
    except ValueError:
        values = (math.nan,)
    if not all(map(math.isfinite, values)):
        raise NotCheckable(f"{keyword} is {spelt[:40]!r}, not a number.")
    return values


def decimal(item: Dataset, keyword: str) -> float | None:
    values = decimals(item, keyword)
    if values is not None and len(values) > 1:
        raise NotCheckable(f"{keyword} has {len(values)} values in place of one.")
    return values[0] if values else None


def integer(item: Dataset, keyword: str) -> int | None:
    value = decimal(item, keyword)
    if value is not None and (value % 1 or abs(value) >= 2**31):
        raise NotCheckable(f"{keyword} is {value:g}, not a valid whole number.")
    return None if value is None else int(value)


def floats(item: Dataset, key: Key) -> Floats:
    """The values of an FL element, also when stored as UN; none when absent."""
    tag = _tag(item, key)
    element = None if tag is None else item.get_item(tag)
    if element is None or element.value is None:
        return np.empty(0)
    if not isinstance(element.value, bytes) or element.VR not in (None, "FL", "OF", "UN"):
        values = np.array(item[element.tag].value, dtype=float, ndmin=1)
    elif len(element.value) % 4:
        raise NotCheckable(f"{key} does not hold a whole number of values.")
    else:
        order = "<" if getattr(element, "is_little_endian", True) else ">"
        values = np.frombuffer(element.value, f"{order}f4")
    if not np.isfinite(values).all():
        raise NotCheckable(f"{key} holds a value that is not a number.")
    return values.astype(float)


def single_float(item: Dataset, key: Key) -> float | None:
    values = floats(item, key)
    return float(values[0]) if values.size == 1 else None
