"""Users' text, made harmless for where it is going, and numbers as every format words them."""

import re

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Without the characters that move a cursor or reverse the text around them."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text)


def inert_cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def number(value: float | None, decimals: int = 0) -> str:
    return "" if value is None else f"{value:,.{decimals}f}"


def interval(bounds: tuple[float, float] | None, decimals: int = 1) -> str:
    return " to ".join(number(bound, decimals) for bound in bounds or ())


def label(key: str) -> str:
    return key.replace("_", " ")


def plot_text(text: str) -> str:
    """matplotlib would read what lies between dollar signs as mathematics."""
    return printable(text).replace("$", r"\$")
