"""The one check that every number given by a user goes through."""

from ioncheck.errors import IoncheckError


def require_within(option: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise IoncheckError(f"{option} is {value:g}; it must be from {low:g} to {high:g}.")
