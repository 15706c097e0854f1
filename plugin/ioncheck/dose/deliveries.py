"""When each of a beam's planned spots is given: from a prediction, a pulse table or a log."""

from enum import StrEnum
from typing import Self

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Floats, Ints
from ioncheck.errors import IoncheckError
from ioncheck.plan import Beam
from ioncheck.timing import Log, Timeline
from ioncheck.timing.sequencer import beam_spots

MATCH_DISTANCE = 1.0  # in mm, and in MeV
MAX_MISPLACED = 0.1  # of a log's charge, on other spots than the plan puts it


class Source(StrEnum):
    LOG = "log"
    PREDICTED_TABLE = "predicted table"  # from `ioncheck timeline`, given in place of a log
    KNOWN_SEQUENCE = "known sequence"  # the machine's own pulses, with predicted times
    PLAN = "plan"
    SAMPLED = "sampled"  # a prediction, with its uncertainty drawn at random


class Delivery(Struct, frozen=True, kw_only=True, eq=False):
    source: Source
    timeline: Timeline
    spot: Ints  # of each pulse, in `Beam.spots`
    share: Floats  # of the beam's meterset, in each pulse; a spot's add up to the plan's
    # For each planned spot, the one whose pulses include its own. A log cannot tell apart two
    # entries of one position and energy.
    counted_as: Ints
    misplaced: float = 0.0  # the share of the charge that had to be moved to match the plan
    fraction: int | None = None

    @classmethod
    def sequenced(cls, timeline: Timeline) -> Self:
        pulses = timeline.pulses
        return cls(
            source=Source.PLAN,
            timeline=timeline,
            spot=pulses.spot,
            share=pulses.charge_pc / pulses.charge_pc.sum(),
            counted_as=np.arange(pulses.spot.max() + 1),
        )

    @classmethod
    def matched(cls, beam: Beam, log: Log, timeline: Timeline) -> Self:
        """Raises `IoncheckError` unless the log is a whole delivery of this beam."""
        from scipy.spatial import KDTree

        spots, pulses = beam_spots(beam), log.pulses
        energy_mev = np.array([layer.energy_mev for layer in beam.layers])[spots.layer]
        planned = np.column_stack([spots.x_mm, spots.y_mm, energy_mev])
        places, first, place = np.unique(planned, axis=0, return_index=True, return_inverse=True)
        logged = np.column_stack([pulses.x_mm, pulses.y_mm, pulses.energy_mev])
        distance, found = map(np.asarray, KDTree(places).query(logged))
        if (stray := np.flatnonzero(distance > MATCH_DISTANCE)).size:
            raise IoncheckError(
                f"{log.path}: pulse {stray[0] + 1} is at no spot of beam {beam.number}, by "
                "position and energy. Is it a log of this plan?"
            )
        planned_share = np.bincount(place.ravel(), spots.share)
        charge_pc = np.bincount(found, pulses.charge_pc, len(places))
        if missing := np.count_nonzero(charge_pc == 0):
            raise IoncheckError(
                f"{log.path}: {missing:,} spots of beam {beam.number} get no charge. "
                "Only a whole delivery can be used."
            )
        misplaced = float(np.abs(charge_pc / charge_pc.sum() - planned_share).sum() / 2)
        if misplaced > MAX_MISPLACED:
            raise IoncheckError(
                f"{log.path}: {misplaced:.0%} of the charge is not where beam {beam.number} puts "
                "it. Is it a whole delivery of this plan?"
            )
        timed_by = Source.PREDICTED_TABLE if log.predicted else Source.LOG
        return cls(
            source=Source.KNOWN_SEQUENCE if log.time_ms is None else timed_by,
            timeline=timeline,
            spot=first[found],
            share=pulses.charge_pc * planned_share[found] / charge_pc[found],
            counted_as=first[place.ravel()],
            misplaced=misplaced,
            fraction=log.fraction,
        )

    @property
    def time_s(self) -> Floats:
        """Of each pulse, since the first."""
        return self.timeline.time_ms / 1000

    def leaves_at_spots_mm(self) -> Floats | None:
        """Shape (spots, 14, 2): where the leaves stand for a spot's last pulse."""
        pulses = self.timeline.pulses
        if pulses.leaves_mm is None:
            return None
        last = np.zeros(self.counted_as.size, np.intp)
        np.maximum.at(last, self.spot, np.arange(self.spot.size))
        return pulses.leaves_mm[pulses.aperture[last[self.counted_as]]]
