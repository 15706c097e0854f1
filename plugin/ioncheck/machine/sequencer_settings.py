"""The assumptions that stand in for Mevion's Spot Map Converter. The template explains each."""

from typing import Annotated, Literal

from msgspec import Meta

from ioncheck.machine.section import NotNegative, Percent, Positive, Section

LEAF_PAIRS = 7
PLATES = 18

ApertureMode = Literal["per_layer", "static", "none"]
LayerOrder = Literal["descending", "ascending", "plan"]
PlatePattern = Annotated[str, Meta(pattern=f"^[01]{{{PLATES}}}$")]
GroupSize = Annotated[float, Meta(ge=1, le=1e4)]


class SequencerSettings(Section, frozen=True, kw_only=True):
    charge_pc_per_mu: Positive | None = None
    max_pulse_pc: Positive = 8.0
    low_charge_pc: NotNegative = 5.0
    pulse_period_ms: Positive | None = None
    layer_order: LayerOrder = "descending"
    repainting: Literal["layer", "volumetric"] = "layer"
    repaint_order: Literal["same", "reversed", "alternating"] = "reversed"
    aperture: ApertureMode = "per_layer"
    group_height_mm: GroupSize = 40.0
    group_width_mm: GroupSize | None = None
    banding: Literal["fixed", "greedy", "even"] = "fixed"
    row_order: Literal["up", "down"] = "up"
    row_start: Literal["left", "right"] = "left"
    scan_order: Literal["serpentine", "raster", "plan"] = "serpentine"
    leaf_widths_mm: Annotated[
        tuple[Positive, ...], Meta(min_length=LEAF_PAIRS, max_length=LEAF_PAIRS)
    ] = (20.0, 5.0, 5.0, 5.0, 5.0, 5.0, 20.0)
    leaf_centre: Literal["middle", "centroid"] = "middle"
    leaf_follows: Literal["layer", "group"] = "layer"
    leaf_reach: Literal["nearest", "covered"] = "covered"
    leaf_margin_mm: Annotated[float, Meta(ge=-100, le=100)] = 5.0
    max_energy_mev: Positive = 230.0
    plate_steps: Annotated[
        tuple[Annotated[int, Meta(ge=1)], ...], Meta(min_length=PLATES, max_length=PLATES)
    ] = (32, 16, 4, *[8] * 13, 2, 1)
    plate_step_mm: Positive = 2.1
    plate_table: tuple[tuple[Positive, PlatePattern], ...] = ()


class TimingSettings(Section, frozen=True, kw_only=True):
    max_beam_time_s: Positive | None = None
    field_size_mm: Positive = 200.0
    interruption_s: Positive = 10.0
    outside_domain_percent: Percent = 5.0
    validation_bias_percent: Percent = 2.0
    validation_drift_percent: Percent = 2.0
    validation_coverage_percent: Percent = 80.0
