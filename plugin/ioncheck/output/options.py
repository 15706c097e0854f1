"""The options of a double-scattering beam line, and the fields that each can deliver."""

from collections.abc import Iterable

from msgspec import Struct

from ioncheck.errors import NotCheckable

# Limits are stated to 0.1 cm, and neighbouring options are that far apart.
ROUNDING_CM = 0.05 + 1e-6


class Option(Struct, frozen=True):
    number: int
    min_range_cm: float
    max_range_cm: float
    max_modulation_cm: float
    applicator_cm: float  # its diameter

    def reaches(self, range_cm: float) -> bool:
        return self.min_range_cm - ROUNDING_CM <= range_cm <= self.max_range_cm + ROUNDING_CM


# Table 1 of the output paper, which docs/output.md cites.
S250_OPTIONS = (
    Option(1, 22.6, 25.0, 20.0, 25),
    Option(2, 20.9, 22.5, 20.0, 25),
    Option(3, 18.8, 20.8, 20.0, 25),
    Option(4, 16.8, 18.7, 18.7, 25),
    Option(5, 14.9, 16.7, 16.7, 25),
    Option(6, 13.2, 14.8, 14.8, 25),
    Option(7, 11.5, 13.1, 13.1, 25),
    Option(8, 10.0, 11.4, 11.4, 25),
    Option(9, 8.6, 9.9, 9.9, 25),
    Option(10, 7.3, 8.5, 8.5, 25),
    Option(11, 6.1, 7.2, 7.2, 25),
    Option(12, 5.0, 6.0, 6.0, 25),
    Option(13, 29.6, 32.0, 10.0, 14),
    Option(14, 27.1, 29.5, 10.0, 14),
    Option(15, 24.6, 27.0, 10.0, 14),
    Option(16, 22.1, 24.5, 10.0, 14),
    Option(17, 20.1, 22.0, 10.0, 14),
    Option(18, 17.8, 20.0, 20.0, 14),
    Option(19, 15.4, 17.7, 17.7, 14),
    Option(20, 13.3, 15.3, 15.3, 14),
    Option(21, 11.2, 13.2, 13.2, 14),
    Option(22, 9.1, 11.1, 11.1, 14),
    Option(23, 7.0, 9.0, 9.0, 14),
    Option(24, 5.0, 6.9, 6.9, 14),
)
MIN_MODULATION_CM = 0.1


def option_of[AnyOption: Option](
    options: Iterable[AnyOption], number: float, range_cm: float, modulation_cm: float
) -> AnyOption:
    """The option with this number. Raises `NotCheckable` unless it can deliver the field."""
    option = next((option for option in options if option.number == number), None)
    if option is None:
        raise NotCheckable(f"Option {number:g} is not in this machine's option table.")
    if not option.reaches(range_cm):
        raise NotCheckable(
            f"Range {range_cm:g} cm is outside option {option.number}, which covers "
            f"{option.min_range_cm:g} to {option.max_range_cm:g} cm."
        )
    if not MIN_MODULATION_CM <= modulation_cm <= option.max_modulation_cm + ROUNDING_CM:
        raise NotCheckable(
            f"Modulation {modulation_cm:g} cm is outside option {option.number}, which allows up "
            f"to {option.max_modulation_cm:g} cm."
        )
    return option
