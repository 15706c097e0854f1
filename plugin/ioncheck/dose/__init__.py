"""Dose in water and in structures: interplay, breathing phases and dose rate."""

from ioncheck.dose.breathing import Motion
from ioncheck.dose.dose_rate import DoseRates, dose_rates
from ioncheck.dose.interplay import simulate_interplay
from ioncheck.dose.phantom import Phantom
from ioncheck.dose.phase_sum import sum_phases
from ioncheck.dose.results import DoseRateResult, InterplayResult, SplitResult, SumResult
from ioncheck.dose.split import split_phases

__all__ = [
    "DoseRateResult",
    "DoseRates",
    "InterplayResult",
    "Motion",
    "Phantom",
    "SplitResult",
    "SumResult",
    "dose_rates",
    "simulate_interplay",
    "split_phases",
    "sum_phases",
]
