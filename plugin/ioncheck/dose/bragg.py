"""Protons in water: the Bragg curve, and how far multiple scattering spreads them."""

import numpy as np

from ioncheck.arrays import Floats
from ioncheck.timing.plates import EXPONENT

STEP_MM = 0.25
# Bortfeld, Med. Phys. 24 (1997) 2024: the primaries lost to nuclear interactions, and the share
# of their energy that is absorbed on the spot.
NUCLEAR_LOSS_PER_MM = 0.0012
ABSORBED_LOCALLY = 0.6
# Secondary protons carry about half of that forwards, so it builds up over a part of the range.
CARRIED_FORWARDS = 0.5
BUILD_UP = 1 / 8
# The scattering power of water is this over the residual range, which spreads a pencil beam to
# 2.2% of its range by the time it stops.
SCATTERING_RAD2 = 1.0e-3
_REACH = 5  # in standard deviations of the range


def range_spread_mm(range_mm: float, energy_spread_percent: float) -> float:
    """Bortfeld's range straggling, together with the beam's own spread of energies."""
    straggling_mm = 0.12 * (range_mm / 10) ** 0.935
    return float(np.hypot(straggling_mm, EXPONENT * range_mm * energy_spread_percent / 100))


def bragg_curve(range_mm: float, spread_mm: float, tail_fraction: float) -> tuple[Floats, Floats]:
    """Depths from 0, and the laterally integrated dose of one proton there, in arbitrary units.

    Bortfeld's curve without straggling is integrated over each step, since it is infinite at the
    range, and then smoothed. The distal 80% lies at `range_mm`.
    """
    half = int(_REACH * spread_mm / STEP_MM) + 1
    depth_mm = np.arange(-half, range_mm / STEP_MM + 2 * half + 2) * STEP_MM
    left_mm = np.maximum(range_mm - depth_mm[:, None] + [STEP_MM / 2, -STEP_MM / 2], 0)
    power = 1 / EXPONENT
    missing = CARRIED_FORWARDS * np.exp(-np.maximum(depth_mm[:, None], 0) / (BUILD_UP * range_mm))
    secondary = NUCLEAR_LOSS_PER_MM * (1 + ABSORBED_LOCALLY * EXPONENT * (1 - missing))
    secondary += tail_fraction * EXPONENT / range_mm
    still_to_give = left_mm**power * (EXPONENT + secondary * left_mm / (1 + power))
    sharp = -np.diff(still_to_give)[:, 0] / STEP_MM / (1 + NUCLEAR_LOSS_PER_MM * range_mm)
    kernel = np.exp(-0.5 * (np.arange(-half, half + 1) * STEP_MM / spread_mm) ** 2)
    return depth_mm[half:-half], np.convolve(sharp, kernel / kernel.sum(), "valid")


def scattering_mm2(
    entering_mm: float,
    leaving_mm: Floats | float,
    first_mm: Floats | float,
    second_mm: Floats | float,
) -> Floats:
    """The covariance that one slab gives to a proton's positions on two planes (Fermi-Eyges).

    The slab takes the residual range from `entering_mm` to `leaving_mm`. The planes lie
    `first_mm` and `second_mm` past its exit; for a variance they are the same.
    """
    leaving = np.clip(leaving_mm, min(1e-3, entering_mm), entering_mm)
    first, second = first_mm - leaving, second_mm - leaving
    integral = (entering_mm**2 - leaving**2) / 2 + (first + second) * (entering_mm - leaving)
    return np.asarray(SCATTERING_RAD2 * (integral + first * second * np.log(entering_mm / leaving)))
