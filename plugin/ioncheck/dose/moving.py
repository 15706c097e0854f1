"""The dose that a target collects as it moves, rigidly, through the still water."""

from collections.abc import Sequence

import numpy as np

from ioncheck.arrays import Floats, Floats32, Ints
from ioncheck.dose.breathing import Breathing
from ioncheck.dose.deliveries import Delivery
from ioncheck.dose.dvh import Dvh, dvh
from ioncheck.dose.pencils import SHIFT_STEP_MM, Pencils
from ioncheck.dose.phantom import PlacedBeam, Scene, interpolation
from ioncheck.dose.results import Coverage
from ioncheck.dose.scatter import Scatter
from ioncheck.errors import NotCheckable

DECIMALS = 2


class _MovingBeam:
    def __init__(
        self, placed: PlacedBeam, scene: Scene, direction: Floats, reach_mm: float
    ) -> None:
        points_mm = placed.to_water(scene.target.points_mm)
        grid = placed.water.grid_around(points_mm.min(0), points_mm.max(0), scene.described.grid_mm)
        self.spot_metersets = placed.timed.spot_metersets
        self._heading = placed.heading(direction)
        self._pencils = Pencils(placed.water, grid, np.abs(self._heading) * reach_mm)
        self._at_points = interpolation(grid, points_mm)

    def dose(self, spot: Ints, meterset: Floats, position_mm: Floats) -> Floats32:
        dose = self._pencils.dose(spot, meterset, np.outer(position_mm, self._heading))
        return np.asarray(self._at_points @ dose.ravel())

    def held_at(self, position_mm: float) -> Floats32:
        count = self.spot_metersets.size
        return self.dose(np.arange(count), self.spot_metersets, np.full(count, position_mm))


class MovingTarget:
    """Doses are those at the target's points, in percent of its static mean dose."""

    def __init__(self, scene: Scene, direction: Floats, reach_mm: float) -> None:
        self._beams = [_MovingBeam(placed, scene, direction, reach_mm) for placed in scene.beams]
        self._volume_cc = scene.target.volume_cc
        static = np.sum([beam.held_at(0) for beam in self._beams], axis=0)
        if (mean := self.dvh(static).mean) <= 0:
            raise NotCheckable("The beams give the target no dose in water.")
        self._percent = 100 / mean
        self.static: Floats32 = static * self._percent

    def dose(
        self, deliveries: Sequence[Delivery], breathing: Breathing, starts: Sequence[float]
    ) -> Floats32:
        """One fraction, with a delivery and a start phase for each beam."""
        doses = [
            beam.dose(
                delivery.spot,
                delivery.share * beam.spot_metersets.sum(),
                breathing.at_mm(delivery.time_s, start),
            )
            for beam, delivery, start in zip(self._beams, deliveries, starts, strict=True)
        ]
        return np.asarray(np.sum(doses, axis=0) * self._percent)

    def sampled_dose(
        self, scatters: list[Scatter], breathing: Breathing, phase: float, rng: np.random.Generator
    ) -> Floats32:
        """The first beam starts at this phase of any breath, and the others at any time."""
        starts = rng.uniform(0, breathing.breaths, len(scatters))
        starts[0] = np.floor(starts[0]) + phase
        return self.dose([scatter.draw(rng) for scatter in scatters], breathing, starts.tolist())

    def blurred(self, breathing: Breathing) -> Floats32:
        """The static dose, averaged over the time that the target spends at each position."""
        position_mm = breathing.at_mm(breathing.even_times_s(), 0)
        step = np.rint(position_mm / SHIFT_STEP_MM)
        dose = np.zeros_like(self.static)
        for there in (step == one for one in np.unique(step)):
            held = sum(beam.held_at(float(position_mm[there].mean())) for beam in self._beams)
            dose += held * there.mean()
        return dose * self._percent

    def dvh(self, dose: Floats32) -> Dvh:
        return dvh(dose, self._volume_cc)


def coverage(histogram: Dvh) -> Coverage:
    return Coverage(
        d98=round(histogram.dose_covering(98), DECIMALS),
        d95=round(histogram.dose_covering(95), DECIMALS),
        v95=round(histogram.volume_receiving(95), DECIMALS),
    )
