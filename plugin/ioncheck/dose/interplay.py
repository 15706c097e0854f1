"""Interplay: a moving target's coverage over periods, start phases, scatter and fractions."""

from collections.abc import Iterator, Sequence
from typing import Any, Unpack

import numpy as np
from msgspec.structs import asdict, astuple

from ioncheck.arrays import Floats, Floats32
from ioncheck.dose.bounds import require_within
from ioncheck.dose.breathing import Breathing, Motion
from ioncheck.dose.deliveries import Delivery, Source
from ioncheck.dose.moving import DECIMALS, MovingTarget, coverage
from ioncheck.dose.phantom import Phantom, Scene, in_water
from ioncheck.dose.repainting import advise
from ioncheck.dose.results import (
    Course,
    Coverage,
    DvhBand,
    Dvhs,
    InterplayResult,
    MotionUsed,
    Scenario,
)
from ioncheck.dose.scatter import UNCALIBRATED, Scatter
from ioncheck.dose.session import Inputs, Session, open_session
from ioncheck.machine.registry import PathArgument
from ioncheck.status import review

COURSES = 20
EVEN_PHASES = 5  # so many stand for a start at random
FRACTION_COUNTS = (1, 3, 5, 10, 20)  # and the whole course
MAX_FRACTIONS = 1000
MAX_SCENARIOS = 5000
DVH_DOSES = np.arange(0, 150.1, 0.5)
COVERED_D95 = 80.0  # a structure below this is not what these beams treat in water
_DEFAULT_PHANTOM = Phantom()


def simulate_interplay(
    plan: PathArgument,
    motion: Motion,
    phantom: Phantom = _DEFAULT_PHANTOM,
    *,
    start_phases: int | Sequence[float] = 10,
    samples: int = 3,
    fractions: int | None = None,
    d98_goal: float | None = None,
    **inputs: Unpack[Inputs],
) -> InterplayResult:
    """As `ioncheck interplay`.

    `start_phases` lists them, or counts evenly spaced ones. Each scenario is repeated `samples`
    times with the prediction's uncertainty. `fractions` is by default the plan's number.
    """
    evenly = isinstance(start_phases, int) and start_phases >= EVEN_PHASES
    if isinstance(start_phases, int):
        require_within("--start-phases", start_phases, 1, 100)
        start_phases = [index / start_phases for index in range(start_phases)]
    phases = list(start_phases)
    for phase in phases:
        require_within("--start-phase", phase, 0, 1)
    require_within("--samples", samples, 0, 100)
    require_within("--fractions", fractions, 1, MAX_FRACTIONS)
    require_within("--d98-goal", d98_goal, 1, 100)
    breathings = motion.breathings()
    session = open_session(plan, for_dose=True, **inputs)
    count = len(breathings) * len(phases) * (1 + samples + session.fractions_given)
    require_within("The number of scenarios", count, 1, MAX_SCENARIOS)
    note_repeats(session, motion, breathings[0])

    def work(scene: Scene) -> dict[str, Any]:
        reach_mm = float(max(np.abs(breathing.position_mm).max() for breathing in breathings))
        target = MovingTarget(scene, motion.unit_vector(), reach_mm)
        found = _study(session, target, breathings, phases, samples, fractions, evenly=evenly)
        if phantom.target and found["static"].d95 < COVERED_D95:
            session.findings.append(
                review(f"In water the static dose does not cover {phantom.target}.")
            )
        if d98_goal is not None:
            found["repainting"] = advise(
                target,
                session.beams,
                breathings,
                phases,
                d98_goal=d98_goal,
                planned_d98=min(one.d98 for one in found["scenarios"] + found["other_scenarios"]),
                blurred_d98=found["blurred"].d98,
            )
        return found | {"target": scene.described}

    found = in_water(session, phantom, work) or {}
    used = motion_used(motion, breathings[0].amplitude_mm)
    return InterplayResult(**session.header(), motion=used, **found)


def motion_used(motion: Motion, amplitude_mm: float | None) -> MotionUsed:
    return MotionUsed(
        shape=motion.shape,
        amplitude_mm=None if amplitude_mm is None else round(amplitude_mm, DECIMALS),
        direction=motion.direction,
        direction_xyz=motion.unit_vector().round(4).tolist(),
    )


def note_repeats(session: Session, motion: Motion, breathing: Breathing) -> None:
    if motion.trace is not None and session.usable:
        length_s = breathing.time_s[-1]
        session.assumptions["trace"] = f"{breathing.breaths} whole breaths in {length_s:.1f} s"
        if any(timed.delivery().timeline.time_s > length_s for timed in session.beams):
            session.findings.append(review("The trace is shorter than a beam, so it is repeated."))


def _study(
    session: Session,
    target: MovingTarget,
    breathings: list[Breathing],
    phases: list[float],
    samples: int,
    fractions: int | None,
    *,
    evenly: bool,
) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    best, beside = _series(session)
    logged = any(delivery.source is Source.LOG for delivery in best[0])
    scatters = _scatters(session, rng) if samples else []
    planned = {group.number: group.fractions for group in session.plan.fraction_groups}
    fractions = fractions or min(
        max(planned.get(session.fraction_group or 0) or 1, 1), MAX_FRACTIONS
    )

    scenarios: list[Scenario] = []
    others: list[Scenario] = []
    courses: list[Course] = []
    bands = []
    # Regular traces differ only in their period, so they all blur alike.
    blurred_dose = target.blurred(breathings[0])
    for breathing in breathings:
        period_s = round(breathing.period_s, 3)
        # Where there are logs, only they make up the bands and the courses.
        pool, curves = [], []
        for listed, doses in (
            (scenarios, _fractions(target, best, breathing, phases)),
            (others, _fractions(target, beside, breathing, phases)),
            (others, _samples(target, scatters, breathing, phases * samples, rng)),
        ):
            for dose, labels in doses:
                histogram = target.dvh(dose)
                listed.append(Scenario(**asdict(coverage(histogram)), period_s=period_s, **labels))
                if listed is scenarios or (labels["source"] is Source.SAMPLED and not logged):
                    pool.append(dose)
                    curves.append(histogram.curve(DVH_DOSES))
        lowest, median, highest = map(_listed, np.percentile(curves, [0, 50, 100], axis=0))
        bands.append(DvhBand(period_s=period_s, lowest=lowest, median=median, highest=highest))
        mean = blurred_dose if evenly else np.mean(pool, axis=0)
        courses += _courses(target, np.array(pool), mean, period_s, fractions, rng)

    static, blurred = target.dvh(target.static), target.dvh(blurred_dose)
    return {
        "static": coverage(static),
        "blurred": coverage(blurred),
        "scenarios": scenarios,
        "other_scenarios": others,
        "courses": courses,
        "dvh": Dvhs(
            dose=DVH_DOSES.tolist(),
            static=_listed(static.curve(DVH_DOSES)),
            blurred=_listed(blurred.curve(DVH_DOSES)),
            bands=bands,
        ),
    }


def _series(session: Session) -> tuple[list[list[Delivery]], list[list[Delivery]]]:
    """Fractions, each a delivery for every beam: the best known, and predictions beside them."""
    beams = session.beams
    best = [[t.delivery(i) for t in beams] for i in range(max(session.fractions_given, 1))]
    beside = []
    for source in (Source.KNOWN_SEQUENCE, Source.PLAN):
        predicted = [t.predicted.get(source if t.given else Source.PLAN) for t in beams]
        deliveries = [delivery for delivery in predicted if delivery]
        if len(deliveries) == len(beams) and _leading(deliveries).source is source:
            beside += [deliveries] * (_leading(best[0]).source is not source)
    return best, beside


def _leading(deliveries: list[Delivery]) -> Delivery:
    """The one that names a fraction in which only some beams have a log."""
    return min(deliveries, key=lambda delivery: list(Source).index(delivery.source))


def _scatters(session: Session, rng: np.random.Generator) -> list[Scatter]:
    if not all(timed.predicted for timed in session.beams):
        return []
    scatters = [Scatter.of(timed, rng) for timed in session.beams]
    if any(scatter.spread is UNCALIBRATED for scatter in scatters):
        session.assumptions["beam_time"] = f"sampled within {UNCALIBRATED.high:.0%} (assumed)"
    if not all(scatter.wait_sd.any() for scatter in scatters):
        session.assumptions["waits"] = "not scattered: the model has seen no repeated fractions"
    return scatters


def _fractions(
    target: MovingTarget, series: list[list[Delivery]], breathing: Breathing, phases: list[float]
) -> Iterator[tuple[Floats32, dict[str, Any]]]:
    for deliveries in series:
        leading = _leading(deliveries)
        fraction = leading.fraction if leading.source is Source.LOG else None
        for phase in phases:
            dose = target.dose(deliveries, breathing, [phase] * len(deliveries))
            yield dose, {"start_phase": phase, "source": leading.source, "fraction": fraction}


def _samples(
    target: MovingTarget,
    scatters: list[Scatter],
    breathing: Breathing,
    phases: list[float],
    rng: np.random.Generator,
) -> Iterator[tuple[Floats32, dict[str, Any]]]:
    for phase in phases if scatters else ():
        dose = target.sampled_dose(scatters, breathing, phase, rng)
        yield dose, {"start_phase": phase, "source": Source.SAMPLED}


def _courses(
    target: MovingTarget,
    pool: Floats32,
    mean: Floats32,
    period_s: float,
    fractions: int,
    rng: np.random.Generator,
) -> Iterator[Course]:
    """Each fraction of a course is one of the pool's, drawn at random.

    A few dozen doses miss the true `mean` by an error that no number of draws would average out,
    so it is taken off all fractions but the first.
    """
    pool_error = pool.mean(axis=0) - mean
    for count in [*(count for count in FRACTION_COUNTS if count < fractions), fractions]:
        drawn = rng.multinomial(count, np.full(len(pool), 1 / len(pool)), COURSES)
        doses = (drawn / count).astype(np.float32) @ pool - (1 - 1 / count) * pool_error
        figures = [astuple(coverage(target.dvh(dose))) for dose in doses]
        median, worst = (
            Coverage(d98=d98, d95=d95, v95=v95)
            for d98, d95, v95 in map(_listed, np.percentile(figures, [50, 0], axis=0))
        )
        yield Course(period_s=period_s, fractions=count, median=median, worst=worst)


def _listed(values: Floats) -> list[float]:
    return [float(value) for value in values.round(DECIMALS)]
