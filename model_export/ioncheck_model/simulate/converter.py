"""A made-up spot map converter, which plays the machine's in simulations.

It is written spot by spot and shares no code with the plugin's sequencer, so that calibration has
something to find out, and so that tests can hold the one against the other.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from ioncheck.plan import Beam
from ioncheck.timing import Pulses
from ioncheck.timing.sequencer import beam_spots


class _Spot(NamedTuple):
    number: int
    x_mm: float
    y_mm: float
    charge_pc: float


_Rows = list[list[_Spot]]


class Converter(Struct, frozen=True, kw_only=True):
    charge_pc_per_mu: float
    max_pulse_pc: float = 8.0
    low_charge_pc: float = 5.0
    band_mm: float
    # "rows" shares a layer's rows equally among its bands, a rule that the sequencer does not have.
    banding: Literal["grid", "greedy", "rows"] = "grid"
    downwards: bool = False
    serpentine: bool = True
    centroid: bool = False
    follow_group: bool = False
    margin_mm: float = 5.0
    leaf_widths_mm: tuple[float, ...] = (20, 5, 5, 5, 5, 5, 20)
    plate_steps: tuple[int, ...] = (32, 16, 4, *[8] * 13, 2, 1)
    volumetric: bool = False

    def convert(self, beam: Beam) -> Pulses:
        spots = beam_spots(beam)
        charge_pc = spots.share * (beam.meterset or 0) * self.charge_pc_per_mu
        by_layer: dict[int, list[_Spot]] = defaultdict(list)
        columns = (spots.x_mm.tolist(), spots.y_mm.tolist(), charge_pc.tolist())
        for number, (layer, *values) in enumerate(zip(spots.layer.tolist(), *columns, strict=True)):
            by_layer[layer].append(_Spot(number, *values))

        leaves: list[list[tuple[float, float]]] = []
        paths = {}
        for layer, members in by_layer.items():
            rows, path = self._rows(members), []
            for group in self._bands(rows):
                path += [(spot, len(leaves)) for spot in self._scan(group)]
                leaves.append(self._leaves(group, rows))
            paths[layer] = path

        order = sorted(by_layer, key=lambda layer: -beam.layers[layer].energy_mev)
        opened = {spot: min(spot.charge_pc, self.low_charge_pc) for spot, _ in paths[order[0]]}
        pulses = [(s.number, band, opened[s], True) for s, band in paths[order[0]] if opened[s]]
        for layer in self._paintings(order, [layer.paintings for layer in beam.layers]):
            for spot, band in paths[layer]:
                share_pc = (spot.charge_pc - opened.get(spot, 0)) / beam.layers[layer].paintings
                if count := math.ceil(share_pc / self.max_pulse_pc - 1e-6):
                    pulses += [(spot.number, band, share_pc / count, False)] * count

        spot_of, aperture, pulse_pc, low_charge = map(np.array, zip(*pulses, strict=True))
        energy_mev = np.array([layer.energy_mev for layer in beam.layers])
        return Pulses(
            x_mm=spots.x_mm[spot_of],
            y_mm=spots.y_mm[spot_of],
            energy_mev=energy_mev[spots.layer[spot_of]],
            charge_pc=pulse_pc,
            low_charge=low_charge,
            spot=spot_of,
            aperture=aperture,
            stack=spots.layer[spot_of],
            leaves_mm=np.array(leaves),
            plates=np.array([self._plates(energy) for energy in energy_mev]),
        )

    def _paintings(self, order: list[int], paintings: list[int]) -> Iterator[int]:
        if not self.volumetric:
            yield from (layer for layer in order for _ in range(paintings[layer]))
            return
        for done in range(max(paintings)):
            yield from (i for i in (order[::-1] if done else order) if paintings[i] > done)

    def _rows(self, spots: list[_Spot]) -> _Rows:
        rows = defaultdict(list)
        for spot in sorted(spots, key=lambda spot: spot.x_mm):
            rows[round(spot.y_mm, 1)].append(spot)
        return [rows[y_mm] for y_mm in sorted(rows, reverse=self.downwards)]

    def _bands(self, rows: _Rows) -> list[_Rows]:
        heights_mm = [abs(row[0].y_mm - rows[0][0].y_mm) + 1e-3 for row in rows]
        bands: dict[float, _Rows] = defaultdict(list)
        start_mm = heights_mm[0]
        for number, (row, height_mm) in enumerate(zip(rows, heights_mm, strict=True)):
            if height_mm - start_mm + 1e-3 >= self.band_mm:
                start_mm = height_mm
            key = {
                "grid": height_mm // self.band_mm,
                "greedy": start_mm,
                "rows": number * math.ceil(heights_mm[-1] / self.band_mm) // len(rows),
            }[self.banding]
            bands[key].append(row)
        return list(bands.values())

    def _scan(self, band: _Rows) -> Iterator[_Spot]:
        for number, row in enumerate(band):
            yield from reversed(row) if self.serpentine and number % 2 else row

    def _leaves(self, band: _Rows, layer: _Rows) -> list[tuple[float, float]]:
        y_mm = [spot.y_mm for row in band for spot in row]
        centre_mm = sum(y_mm) / len(y_mm) if self.centroid else (min(y_mm) + max(y_mm)) / 2
        bottom_mm = centre_mm - sum(self.leaf_widths_mm) / 2
        rows = band if self.follow_group else layer
        left, right = [], []
        for top_mm, width_mm in zip(
            accumulate(self.leaf_widths_mm), self.leaf_widths_mm, strict=True
        ):
            leaf_mm = bottom_mm + top_mm - width_mm / 2
            gaps_mm = [abs(row[0].y_mm - leaf_mm) for row in rows]
            reach_mm = max(width_mm / 2, min(gaps_mm))
            near = [row for row, gap_mm in zip(rows, gaps_mm, strict=True) if gap_mm <= reach_mm]
            left.append((min(row[0].x_mm for row in near) - self.margin_mm, leaf_mm))
            right.append((max(row[-1].x_mm for row in near) + self.margin_mm, leaf_mm))
        return left + right

    def _plates(self, energy_mev: float) -> list[bool]:
        steps = max(0, round(0.022 * (230**1.77 - energy_mev**1.77) / 2.1))
        inserted = [False] * len(self.plate_steps)
        for plate in sorted(range(len(inserted)), key=lambda plate: -self.plate_steps[plate]):
            if steps >= self.plate_steps[plate]:
                inserted[plate], steps = True, steps - self.plate_steps[plate]
        return inserted
