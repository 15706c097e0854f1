"""The `[output]` tables of machine.toml. The template explains each key."""

from typing import Annotated, Literal

from msgspec import Meta, field

from ioncheck.machine.section import NotNegative, Percent, Positive, Section

OptionSource = Literal[
    "range_modulator_id", "lateral_spreading_device_id", "applicator_and_range", "live"
]
RangeSource = Literal["impac", "depth_dose_parameters", "live"]


class Geometry(Section, frozen=True, kw_only=True):
    """The setup in which the outputs were measured."""

    medium: Literal["water"] = "water"
    compensator: Literal["none"] = "none"
    ssd_cm: Positive = 190.0
    tolerance_mm: Positive = 5.0
    source_axis_distance_cm: Positive | None = None

    def __str__(self) -> str:
        return f"{self.medium}, SSD {self.ssd_cm:g} cm, no compensator"


class PlanConventions(Section, frozen=True, kw_only=True):
    """What only the site can know about its plans. Nothing here has a default."""

    option_from: OptionSource | None = None
    range_and_modulation_from: RangeSource | None = None
    applicators_cm: dict[str, Positive] = field(default_factory=dict)
    option_ids: dict[str, int] = field(default_factory=dict)
    dose_type: Literal["physical", "effective"] | None = None
    rbe: Annotated[float, Meta(ge=1, le=1.5)] | None = None
    rt_dose_covers: Literal["fraction", "course"] | None = None
    beam_dose_is_at_mid_sobp: bool = False

    def __post_init__(self) -> None:
        if self.dose_type == "effective" and self.rbe is None:
            raise ValueError('dose_type = "effective" needs an rbe')


class OutputSettings(Section, frozen=True, kw_only=True):
    min_measurements: Annotated[int, Meta(ge=3)] = 20
    region_margin_mm: NotNegative = 2.0
    agreement_percent: Percent = 2.0
    interval_percent: Percent = 3.0
    min_field_width_cm: Positive = 5.0
    min_dose_gy: Positive = 0.05
    max_dose_gy: Positive = 10.0
    mu_percent: Percent = 3.0
    measured_output_percent: Percent = 3.0
    sanity_percent: Percent = 20.0
    validation_bias_percent: Percent = 1.0
    geometry: Geometry = Geometry()
    plan: PlanConventions = PlanConventions()

    def tolerances(self) -> dict[str, float]:
        """Those that decide whether a field gets an MU, and what becomes of it."""
        keys = (
            *("min_measurements", "region_margin_mm", "agreement_percent", "interval_percent"),
            *("min_field_width_cm", "min_dose_gy", "max_dose_gy", "mu_percent"),
            *("measured_output_percent", "sanity_percent"),
        )
        return {key: getattr(self, key) for key in keys}
