"""What every table of machine.toml has in common."""

from typing import Annotated

from msgspec import Meta, Struct

FORMAT_VERSION = 1

# The upper bounds keep out inf and nan, which TOML allows.
Positive = Annotated[float, Meta(gt=0, le=1e9)]
NotNegative = Annotated[float, Meta(ge=0, le=1e9)]
Percent = Annotated[float, Meta(gt=0, le=100)]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A misspelt key is an error, so that a default never stands in for it unnoticed."""
