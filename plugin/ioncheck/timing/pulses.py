"""The one delivery record that plans and logs both become."""

from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from ioncheck.arrays import Bools, Floats, Ints

_COLUMNS = ("x_mm", "y_mm", "energy_mev", "charge_pc", "low_charge", "spot", "aperture", "stack")


class Pulses(Struct, frozen=True, kw_only=True, eq=False):
    """One row a pulse, in delivery order."""

    x_mm: Floats
    y_mm: Floats
    energy_mev: Floats
    charge_pc: Floats
    low_charge: Bools
    spot: Ints  # index into `Beam.spots`; in a log, counts the visits to a position
    aperture: Ints  # index into `leaves_mm`
    stack: Ints  # index into `plates`
    # (settings, 14, 2): tip x and centre y. Leaves 0 to 6 block x below the tip, 7 to 13 above.
    leaves_mm: Floats | None
    plates: Bools | None  # (stacks, 18); like the leaves, None when a log does not hold them

    def __post_init__(self) -> None:
        for name in _COLUMNS:
            getattr(self, name).flags.writeable = False

    def __len__(self) -> int:
        return self.x_mm.size

    def take(self, rows: Ints | slice) -> Self:
        """These rows, in this order."""
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})
