"""The output model's card: its options, and what was measured in each."""

from typing import Any

from ioncheck.machine import Card
from ioncheck.output.options import Option

PRIMARY = "primary"
CROSS_CHECK = "cross_check"


class MeasuredOption(Option, frozen=True):
    """An option with the measurements that the models were fitted to, as parallel columns."""

    range_cm: tuple[float, ...]
    modulation_cm: tuple[float, ...]
    output_cgy_per_mu: tuple[float, ...]
    region_cm: tuple[tuple[float, float], ...]  # their convex hull, as (range, modulation)
    # Measurements that agree with each other and not with the model, which was fitted without them.
    disputed_cm: tuple[tuple[float, float], ...]


class OutputCard(Card, frozen=True, kw_only=True):
    primary: str
    cross_check: str
    measurements: int
    validation: dict[str, Any]
    options: tuple[MeasuredOption, ...]
