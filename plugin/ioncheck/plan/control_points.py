"""A scanned beam's control points to layers and spots, checked against each other."""

import numpy as np
from msgspec import Struct
from pydicom import Dataset

from ioncheck.arrays import Floats
from ioncheck.errors import NotCheckable
from ioncheck.limits import MAX_ENERGY_MEV, MAX_PAINTINGS, MAX_POSITION_MM, MAX_SPOTS_PER_BEAM
from ioncheck.plan.apertures import layer_outline
from ioncheck.plan.elements import decimal, floats, integer, items, single_float, text
from ioncheck.plan.model import Layer, Spots

# Cumulative weights are decimal strings, which some systems round to a few digits.
STEP_TOLERANCE = 1e-3
FINAL_TOLERANCE = 1e-5


class _Carried(Struct):
    """The values that a control point inherits from earlier ones unless it restates them."""

    shifters_mm: dict[int | None, float | None]
    energy_mev: float | None = None
    paintings: int | None = None
    reordering: str = ""
    spot_fwhm_mm: tuple[float, float] | None = None
    snout_position_mm: float | None = None
    outline_mm: tuple[Floats, ...] = ()

    def update(self, beam: Dataset, point: Dataset) -> None:
        if (energy_mev := decimal(point, "NominalBeamEnergy")) is not None:
            self.energy_mev = energy_mev
        if (paintings := integer(point, "NumberOfPaintings")) is not None:
            self.paintings = paintings
        if (size_mm := floats(point, "ScanningSpotSize")).size == 2:
            self.spot_fwhm_mm = float(size_mm[0]), float(size_mm[1])
        if (snout_mm := single_float(point, "SnoutPosition")) is not None:
            self.snout_position_mm = snout_mm
        self.reordering = text(point, "ScanSpotReorderingAllowed") or self.reordering
        self.outline_mm = layer_outline(beam, point) or self.outline_mm
        for shifter in items(point, "RangeShifterSettingsSequence"):
            self.shifters_mm[integer(shifter, "ReferencedRangeShifterNumber")] = (
                0.0
                if text(shifter, "RangeShifterSetting") == "OUT"
                else single_float(shifter, "RangeShifterWaterEquivalentThickness")
            )

    def layer(self, control_point: int) -> Layer:
        if self.energy_mev is None or not 0 < self.energy_mev <= MAX_ENERGY_MEV:
            raise NotCheckable(f"Nominal Beam Energy is {_stated(self.energy_mev)}.")
        if self.paintings is None or not 1 <= self.paintings <= MAX_PAINTINGS:
            raise NotCheckable(
                f"Number of Paintings is {_stated(self.paintings)}; "
                f"1 to {MAX_PAINTINGS} are allowed."
            )
        known_mm = [mm for mm in self.shifters_mm.values() if mm is not None]
        return Layer(
            control_point=control_point,
            energy_mev=self.energy_mev,
            paintings=self.paintings,
            fixed_order=self.reordering == "NOT ALLOWED",
            spot_fwhm_mm=self.spot_fwhm_mm,
            snout_position_mm=self.snout_position_mm,
            range_shifter_wet_mm=sum(known_mm) if len(known_mm) == len(self.shifters_mm) else None,
            outline_mm=self.outline_mm,
        )


def read_layers(beam: Dataset, points: list[Dataset]) -> tuple[tuple[Layer, ...], Spots]:
    final, rises = _weight_rises(beam, points)
    carried = _Carried(
        {integer(item, "RangeShifterNumber"): None for item in items(beam, "RangeShifterSequence")}
    )
    layers, maps, weights, entries = [], [], [], []
    count = 0
    for index, (point, rise) in enumerate(zip(points, rises, strict=True)):
        try:
            carried.update(beam, point)
            weight = _weights(point, rise, final)
            if (entry := np.flatnonzero(weight)).size:
                layers.append(carried.layer(index))
                maps.append(_positions(point, weight.size)[entry])
                weights.append(weight[entry])
                entries.append(entry)
        except NotCheckable as error:
            raise NotCheckable(f"Control point {index}: {error}") from error
        if (count := count + entry.size) > MAX_SPOTS_PER_BEAM:
            raise NotCheckable(f"The beam has more than the limit of {MAX_SPOTS_PER_BEAM:,} spots.")
    if not layers:
        raise NotCheckable("The beam has no spot with a weight above zero.")

    x_mm, y_mm = np.concatenate(maps).T.copy()
    weight = np.concatenate(weights)
    if abs(weight.sum() / final - 1) > STEP_TOLERANCE:
        raise NotCheckable(f"Spot weights add up to {weight.sum():g}, not the final {final:g}.")
    return tuple(layers), Spots(
        x_mm=x_mm,
        y_mm=y_mm,
        share=weight / weight.sum(),
        layer=np.repeat(np.arange(len(layers)), [entry.size for entry in entries]),
        entry=np.concatenate(entries),
    )


def _weight_rises(beam: Dataset, points: list[Dataset]) -> tuple[float, list[float]]:
    """The final cumulative weight, and what each control point must deliver of it."""
    final = decimal(beam, "FinalCumulativeMetersetWeight")
    if final is None or final <= 0:
        raise NotCheckable(f"Final Cumulative Meterset Weight is {_stated(final)}.")
    stated = [decimal(point, "CumulativeMetersetWeight") for point in points]
    if None in stated:
        raise NotCheckable(f"Control point {stated.index(None)} has no Cumulative Meterset Weight.")
    cumulative = np.array(stated, dtype=float)
    if cumulative[0] != 0 or abs(cumulative[-1] - final) > STEP_TOLERANCE * final:
        raise NotCheckable(
            f"Cumulative weights run from {cumulative[0]:g} to {cumulative[-1]:g}, "
            f"not from 0 to the final {final:g}."
        )
    return final, np.diff(cumulative, append=cumulative[-1]).tolist()


def _weights(point: Dataset, rise: float, final: float) -> Floats:
    weight = floats(point, "ScanSpotMetersetWeights")
    if (weight < 0).any():
        raise NotCheckable("a spot weight is negative.")
    if abs(weight.sum() - rise) > STEP_TOLERANCE * abs(rise) + FINAL_TOLERANCE * final:
        raise NotCheckable(
            f"spot weights add up to {weight.sum():g}, but the cumulative weight rises by {rise:g}."
        )
    return weight


def _positions(point: Dataset, count: int) -> Floats:
    """Shape (count, 2)."""
    position_mm = floats(point, "ScanSpotPositionMap")
    stated = integer(point, "NumberOfScanSpotPositions")
    if position_mm.size != 2 * count or stated not in (None, count):
        raise NotCheckable(
            f"{position_mm.size / 2:g} positions and {count} weights for {_stated(stated)} spots."
        )
    if np.abs(position_mm).max() > MAX_POSITION_MM:
        raise NotCheckable(f"a spot lies more than {MAX_POSITION_MM} mm from the axis.")
    return position_mm.reshape(-1, 2)


def _stated(value: float | None) -> str:
    return "missing" if value is None else f"{value:g}"
