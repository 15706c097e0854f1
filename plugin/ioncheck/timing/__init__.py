"""Delivery time of scanned beams: a plan to pulses, and pulses to a timeline."""

from ioncheck.timing.card import TimingCard
from ioncheck.timing.estimate import Estimate, Sequencing, estimate_beam, estimate_pulses
from ioncheck.timing.logs import Log, read_log
from ioncheck.timing.pulses import Pulses
from ioncheck.timing.timeline import Cause, Timeline

__all__ = [
    "Cause",
    "Estimate",
    "Log",
    "Pulses",
    "Sequencing",
    "Timeline",
    "TimingCard",
    "estimate_beam",
    "estimate_pulses",
    "read_log",
]
