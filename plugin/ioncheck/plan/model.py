"""What ioncheck knows of a plan. `None` always means that the plan does not say."""

from enum import StrEnum
from pathlib import Path

from msgspec import Struct
from pydicom import Dataset

from ioncheck.arrays import Floats, Ints


class Kind(StrEnum):
    SCANNED = "scanned"
    SCATTERED = "scattered"
    SETUP = "setup"
    OTHER = "other"


class Layer(Struct, frozen=True, kw_only=True):
    """A control point that delivers spots."""

    control_point: int  # its place in the beam's sequence, from 0
    energy_mev: float
    paintings: int
    fixed_order: bool = False
    spot_fwhm_mm: tuple[float, float] | None = None
    snout_position_mm: float | None = None
    range_shifter_wet_mm: float | None = 0.0  # None: one is in the beam, of unstated thickness
    outline_mm: tuple[Floats, ...] = ()  # the layer's own aperture: polygons, each (points, 2)


class Spots(Struct, frozen=True, kw_only=True, eq=False):
    """Every spot-map entry with a weight above zero, in file order."""

    x_mm: Floats
    y_mm: Floats
    share: Floats  # of the beam's meterset, over all paintings
    layer: Ints  # index into `Beam.layers`
    entry: Ints  # place in the layer's spot map, from 0

    def __len__(self) -> int:
        return self.x_mm.size


class Beam(Struct, frozen=True, kw_only=True, eq=False):
    """One beam at one meterset. Fraction groups that give it different metersets get one each."""

    number: int
    name: str = ""
    machine_name: str = ""
    kind: Kind
    problem: str | None = None  # why it cannot be checked on any machine
    continuation: bool = False
    fraction_groups: tuple[int, ...] = ()
    meterset: float | None = None
    meterset_unit: str = ""  # MU, or NP for particles
    duration_limit_s: float | None = None
    gantry_deg: float | None = None
    couch_deg: float | None = None
    isocentre_mm: tuple[float, ...] | None = None
    source_axis_distances_mm: tuple[float, ...] | None = None  # x, y
    layers: tuple[Layer, ...] = ()
    spots: Spots | None = None
    range_shifters: tuple[str, ...] = ()
    block_outline_mm: tuple[Floats, ...] = ()  # aperture blocks: polygons, each (points, 2)
    block_without_outline: bool = False
    collimation_mode: str | None = None  # in the planning system's own words
    converter_data: bool = False  # Mevion's Spot Map Converter has run on it
    item: Dataset | None = None  # of the Ion Beam Sequence
    reference: Dataset | None = None  # of the Referenced Beam Sequence

    @property
    def repainted(self) -> bool:
        return any(layer.paintings > 1 for layer in self.layers)


class FractionGroup(Struct, frozen=True):
    number: int
    fractions: int | None


class Plan(Struct, frozen=True, kw_only=True, eq=False):
    path: Path
    sha256: str
    uid: str
    label: str
    intent: str
    approval: str
    live: bool  # written by the Eclipse script from the open plan, not exported
    fraction_groups: tuple[FractionGroup, ...]
    beams: tuple[Beam, ...]
    dataset: Dataset  # for the patient's own reports and for derived plans; never changed
