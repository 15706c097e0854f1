"""What the pencil-beam dose needs to know of a machine. The template explains each key."""

from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta, field

from ioncheck.limits import MAX_ENERGY_MEV
from ioncheck.machine.section import Positive, Section

Energy = Annotated[float, Meta(ge=1, le=MAX_ENERGY_MEV)]
Range = Annotated[float, Meta(ge=1, le=1000)]
Spread = Annotated[float, Meta(ge=0, le=10)]
Sigma = Annotated[float, Meta(ge=1, le=100)]
Distance = Annotated[float, Meta(ge=0, le=1000)]
SourceDistance = Annotated[float, Meta(ge=1000, le=1e6)]


class BeamData(Section, frozen=True, kw_only=True):
    kind: Literal["energy_selected", "nozzle_degraded"]
    energy_mev: Annotated[tuple[Energy, ...], Meta(min_length=2)]
    range_mm: tuple[Range, ...]
    # One value for every energy, or one for each.
    energy_spread_percent: Spread | tuple[Spread, ...]
    spot_sigma_mm: Sigma | tuple[Sigma, ...]
    protons_per_mu: Positive | tuple[Positive, ...]

    tail_fraction: Annotated[float, Meta(ge=0, le=0.5)] = 0.0
    plastic_scattering: Annotated[float, Meta(gt=0, le=10)] = 0.8
    plates_offset_mm: Distance = 0.0
    aperture_offset_mm: Distance = 0.0
    shifter_offset_mm: Distance = 0.0
    snout_position_mm: Distance | None = None
    source_axis_distances_mm: tuple[SourceDistance, SourceDistance] | None = None
    range_shifters_mm: dict[str, Distance] = field(default_factory=dict)
    plan_spot_size_includes_shifter: bool | None = None
    pulse_length_us: Positive | None = None

    def __post_init__(self) -> None:
        for name in ("range_mm", "energy_spread_percent", "spot_sigma_mm", "protons_per_mu"):
            values = getattr(self, name)
            if isinstance(values, tuple) and len(values) != len(self.energy_mev):
                raise ValueError(
                    f"{name} has {len(values)} values for {len(self.energy_mev)} energies"
                )
        for name in ("energy_mev", "range_mm"):
            if any(low >= high for low, high in pairwise(getattr(self, name))):
                raise ValueError(f"{name} must rise from each value to the next")
