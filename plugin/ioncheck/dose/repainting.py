"""The least repainting that meets a D98 goal in every scenario."""

from collections.abc import Sequence
from itertools import chain, product
from typing import Literal

import numpy as np

from ioncheck.dose.breathing import Breathing
from ioncheck.dose.moving import MovingTarget, coverage
from ioncheck.dose.results import Repainting, RepaintingAdvice
from ioncheck.dose.scatter import Scatter, repainted
from ioncheck.dose.session import TimedBeam
from ioncheck.errors import NotCheckable

MOST_PAINTINGS = 10
DRAWS = 3
MODES: tuple[Literal["layer", "volumetric"], ...] = ("layer", "volumetric")
CAVEAT = (
    "This is advice from water: it needs a 4D recalculation in the planning system, and a check "
    "of the machine's least MU for a spot."
)


def advise(
    target: MovingTarget,
    beams: list[TimedBeam],
    breathings: list[Breathing],
    phases: Sequence[float],
    *,
    d98_goal: float,
    planned_d98: float,
    blurred_d98: float,
) -> RepaintingAdvice:
    """`planned_d98` is the worst of the plan's own scenarios."""
    options: list[Repainting] = []
    if planned_d98 >= d98_goal:
        advice = f"No more paintings are needed: D98 is at least {planned_d98:.1f}%. {CAVEAT}"
    elif d98_goal > blurred_d98:
        advice = (
            f"Blurring alone lowers D98 to {blurred_d98:.1f}%, which repainting cannot undo. "
            "Consider a margin, gating or breath hold."
        )
    else:
        try:
            options = _least(target, beams, breathings, phases, d98_goal)
            advice = _worded(options, d98_goal)
        except NotCheckable as error:
            advice = f"No repainting could be timed. {error}"
    return RepaintingAdvice(d98_goal=d98_goal, advice=advice, options=options)


def _worded(options: list[Repainting], d98_goal: float) -> str:
    if not options:
        return f"Up to {MOST_PAINTINGS} paintings do not keep D98 at {d98_goal:g}%. {CAVEAT}"
    best = options[0]
    return (
        f"Painting {best.paintings} times as often ({best.mode}) keeps D98 at {d98_goal:g}%, for "
        f"{best.extra_s:,.0f} s more a fraction. {CAVEAT}"
    )


def _least(
    target: MovingTarget,
    beams: list[TimedBeam],
    breathings: list[Breathing],
    phases: Sequence[float],
    d98_goal: float,
) -> list[Repainting]:
    """Each scenario is tried as predicted, and again and again with its times scattered."""
    planned_s = sum(repainted(timed, None, 1).timeline.time_s for timed in beams)

    def attempt(mode: Literal["layer", "volumetric"], times: int) -> Repainting | None:
        predicted = [repainted(timed, mode, times) for timed in beams]
        scatters = [
            Scatter.around(timed, [one]) for timed, one in zip(beams, predicted, strict=True)
        ]
        rng, worst_d98 = np.random.default_rng(0), np.inf
        for phase, breathing in product(phases, breathings):
            sampled = (target.sampled_dose(scatters, breathing, phase, rng) for _ in range(DRAWS))
            for dose in chain([target.dose(predicted, breathing, [phase] * len(beams))], sampled):
                if (worst_d98 := min(worst_d98, coverage(target.dvh(dose)).d98)) < d98_goal:
                    return None
        time_s = sum(delivery.timeline.time_s for delivery in predicted)
        return Repainting(
            mode=mode,
            paintings=times,
            worst_d98=worst_d98,
            time_s=round(time_s, 1),
            extra_s=round(time_s - planned_s, 1),
        )

    least = (
        next(filter(None, (attempt(mode, times) for times in range(2, MOST_PAINTINGS + 1))), None)
        for mode in MODES
    )
    return sorted(filter(None, least), key=lambda option: (option.paintings, option.time_s))
