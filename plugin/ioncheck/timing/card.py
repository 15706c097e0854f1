"""The timing model's card: what the forest takes, where it has data, and how far off it is."""

from typing import Any

from msgspec import Struct

from ioncheck.machine import Card
from ioncheck.machine.sequencer_settings import SequencerSettings
from ioncheck.timing.features import FEATURES

FOREST = "forest"
FOREST_INPUT = "features"


class Spread(Struct, frozen=True, kw_only=True):
    """The central 95% of held-out errors, (logged - predicted) / predicted ** exponent, in s."""

    low: float
    high: float
    exponent: float
    longest_s: float  # of the beams that the errors come from

    def interval_s(self, time_s: float) -> tuple[float, float]:
        # Past the longest beam seen, errors may be systematic, so they grow in proportion.
        seen_s = min(time_s, self.longest_s)
        scale = seen_s**self.exponent * max(1.0, time_s / self.longest_s)
        return max(0.0, time_s + self.low * scale), time_s + self.high * scale


class Domain(Struct, frozen=True, kw_only=True):
    energy_mev: tuple[float, float]
    # By cause and then by feature, the lowest and highest value in the training logs.
    steps: dict[str, dict[str, tuple[float, float]]]


class TimingCard(Card, frozen=True, kw_only=True):
    recipe: str
    features: tuple[str, ...]
    log_target: bool  # the forest gives log(1 + ms), as in the paper, and not ms
    has_leaves: bool
    has_plates: bool
    logs: int
    pulses: int
    patients: int
    domain: Domain
    sequencer: SequencerSettings  # as validated
    learned: tuple[str, ...]  # the sequencer settings that plans and logs have settled
    group_height_range_mm: tuple[float, float] | None = None  # all fit the logs equally well
    apertures: tuple[str, ...]  # each `beam_kind` among the validated plans
    known_sequence: Spread
    plan_only: Spread | None  # None without calibration
    log_digests: str  # of the training logs, with spaces between, so that none can validate it
    validation: dict[str, Any]

    def __post_init__(self) -> None:
        used = set(self.features).union(*self.domain.steps.values())
        if unknown := used - FEATURES.keys():
            raise ValueError(f"unknown features {sorted(unknown)}")
