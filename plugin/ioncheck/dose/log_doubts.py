"""Why a log that matches its beam spot by spot may still not be a true delivery of it."""

from collections.abc import Iterator

import numpy as np

from ioncheck.dose.deliveries import Delivery, Source
from ioncheck.plan import Beam
from ioncheck.status import Finding, review

NOTED_MISPLACED = 0.02
NOTED_CHARGE = 0.05
NOTED_TIME = 0.25
MEAN_WAITS_MS = (0.5, 5000.0)  # a clock in the wrong unit is off a thousandfold


def log_doubts(
    beam: Beam, given: Delivery, predicted: Delivery | None, planned_pc: float | None
) -> Iterator[Finding]:
    """`predicted` times the same sequence, and `planned_pc` is the meterset's charge, if known."""
    if given.misplaced > NOTED_MISPLACED:
        yield review(
            f"{given.misplaced:.0%} of the logged charge was moved to match the plan's weights."
        )
    pulses, time_s = given.timeline.pulses, given.timeline.time_s
    if planned_pc and abs((share := pulses.charge_pc.sum() / planned_pc) - 1) > NOTED_CHARGE:
        yield review(
            f"A log holds {share:.0%} of the meterset's charge, and is scaled to all of it."
        )
    revisits = np.unique(given.counted_as).size < given.counted_as.size
    if not planned_pc and (revisits or beam.repainted):
        yield review("Without the machine's charge per MU, a log may lack whole paintings unseen.")
    if given.source is not Source.LOG or len(pulses) < 2:
        return
    if not MEAN_WAITS_MS[0] <= 1000 * time_s / (len(pulses) - 1) <= MEAN_WAITS_MS[1]:
        yield review(f"A log has {len(pulses):,} pulses in {time_s:.3g} s. Check its time unit.")
    elif predicted and abs(time_s - (usual_s := predicted.timeline.time_s)) > NOTED_TIME * usual_s:
        yield review(f"A log takes {time_s:.1f} s, where the model expects {usual_s:.1f} s.")
