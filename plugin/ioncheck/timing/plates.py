"""Which range-shifter plates give an energy."""

import numpy as np

from ioncheck.arrays import Bools, Floats, nearest
from ioncheck.machine.sequencer_settings import PLATES, SequencerSettings

# The Bragg-Kleeman rule for protons in water: range = alpha * energy^p.
ALPHA_MM = 0.022
EXPONENT = 1.77


def range_in_water_mm(energy_mev: Floats | float) -> Floats:
    return np.asarray(ALPHA_MM * np.power(energy_mev, EXPONENT))


def plates_for(energy_mev: Floats, settings: SequencerSettings) -> Bools:
    """Shape (energies, 18): True for a plate in the beam."""
    range_mm = range_in_water_mm(energy_mev)
    pullback_mm = range_in_water_mm(settings.max_energy_mev) - range_mm
    steps_left = np.rint(pullback_mm / settings.plate_step_mm)
    plates = np.zeros((energy_mev.size, PLATES), dtype=bool)
    for plate in np.argsort(np.negative(settings.plate_steps), kind="stable"):
        plates[:, plate] = steps_left >= settings.plate_steps[plate]
        steps_left -= plates[:, plate] * settings.plate_steps[plate]
    if settings.plate_table:
        energies_mev, patterns = zip(*sorted(settings.plate_table), strict=True)
        table = np.frombuffer("".join(patterns).encode(), np.uint8).reshape(-1, PLATES) == ord("1")
        listed_mm = range_in_water_mm(np.array(energies_mev))
        entry = nearest(listed_mm, range_mm)
        # Across a gap in the table, the nearest entry would hide that the plates move at all.
        listed = np.abs(listed_mm[entry] - range_mm) <= settings.plate_step_mm
        plates[listed] = table[entry[listed]]
    return plates
