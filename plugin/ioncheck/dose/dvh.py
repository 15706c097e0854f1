"""Dose-volume figures from the doses at weighted points. Doses keep the unit they came in."""

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from ioncheck.arrays import Floats
from ioncheck.errors import NotCheckable


class Dvh(Struct, frozen=True, eq=False):
    doses: Floats  # ascending
    shares: Floats  # of the volume, at each dose; they add up to 1

    @property
    def mean(self) -> float:
        return float(self.doses @ self.shares)

    def dose_covering(self, volume_percent: float) -> float:
        """D98 for 98: the least dose in the hottest 98% of the volume."""
        colder = np.cumsum(self.shares) - self.shares / 2
        return float(np.interp(1 - volume_percent / 100, colder, self.doses))

    def volume_receiving(self, dose: float) -> float:
        """The percentage of the volume that gets at least this dose."""
        return float(self.curve([dose])[0])

    def curve(self, doses: ArrayLike) -> Floats:
        """The cumulative DVH: `volume_receiving` at each dose."""
        hotter = np.append(np.cumsum(self.shares[::-1])[::-1], 0)
        percent: Floats = 100 * hotter[np.searchsorted(self.doses, np.asarray(doses))] / hotter[0]
        return percent


def dvh(doses: ArrayLike, volumes: ArrayLike = 1.0) -> Dvh:
    """`volumes` has the shape of `doses`, in any unit; without it all points weigh the same."""
    dose, volume = (np.ravel(a).astype(float) for a in np.broadcast_arrays(doses, volumes))
    dose, volume = dose[volume > 0], volume[volume > 0]
    if not dose.size or not np.isfinite(dose).all():
        raise NotCheckable("A DVH needs a volume, and a dose at every point of it.")
    order = np.argsort(dose)
    return Dvh(dose[order], volume[order] / volume.sum())
