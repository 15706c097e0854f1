"""A saved timing model against logs that it has not seen."""

from pathlib import Path

import numpy as np
from msgspec import Struct
from scipy import stats

from ioncheck.arrays import Bools, Floats
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.machine import Machine
from ioncheck.machine.sequencer_settings import TimingSettings
from ioncheck.timing import TimingCard, estimate_beam, estimate_pulses
from ioncheck_model.folder import is_marked_simulated
from ioncheck_model.timing.accuracy import BeamTimes
from ioncheck_model.timing.pairs import pair_with_plans
from ioncheck_model.timing.sources import LeftOut, gather_logs

MIN_LOGS = 4
CHANCE = 0.01  # misses of the intervals that are likelier than this prove nothing


class Agreement(Struct, frozen=True, kw_only=True):
    logs: int
    bias_percent: float  # of the summed time; positive when the model is slower than the machine
    mae_percent: float
    coverage_percent: float


class TimingValidation(Struct, frozen=True, kw_only=True):
    passed: bool
    summary: str
    reasons: list[str]
    known_sequence: Agreement
    plan_only: Agreement | None
    by_fraction: dict[int, Agreement]
    drift_percent: float | None  # the later half of the fractions against the earlier half
    left_out: list[str]

    @property
    def tested(self) -> tuple[str, ...]:
        return ("logs", "plans") if self.plan_only else ("logs",)


def validate_timing(
    machine: Machine, logs: Path, plans: Path | None = None, columns: Path | None = None
) -> TimingValidation:
    model, limits = machine.model("timing", TimingCard), machine.settings.timing
    card = model.card
    gathered = gather_logs(logs, machine.settings, columns, trained_on=card.log_digests)
    deliveries = gathered.deliveries
    if gathered.count < MIN_LOGS:
        raise IoncheckError(f"{logs}: {gathered.count} new logs; a verdict needs {MIN_LOGS}.")
    try:
        predicted_ms = [
            estimate_pulses(d.pulses, machine, model).timeline.wait_ms for d in deliveries
        ]
    except NotCheckable as error:
        raise IoncheckError(f"{logs}: {error}") from error
    known = BeamTimes.of(deliveries, predicted_ms)
    inside = known.inside(card.known_sequence)
    reasons = _faults("With the sequence known", known, inside, limits)

    plan_only, notes = None, list(map(LeftOut.describe, gathered.left_out))
    if plans is not None:
        if card.plan_only is None:
            raise IoncheckError("--plans needs a model that was commissioned with --plans.")
        pairs, unpaired = pair_with_plans(deliveries, plans)
        estimates = {pair.number: estimate_beam(pair.beam, machine, model) for pair in pairs}
        planned = known.against({n: one.timeline.time_s for n, one in estimates.items()})
        # The intervals that a check gives, which are wider where the grouping is in doubt.
        low_s, high_s = np.array([estimates[n].interval_s for n in planned.delivery]).T
        covered = (low_s <= planned.logged_s) & (planned.logged_s <= high_s)
        plan_only, notes = _agreement(planned, covered), notes + unpaired
        reasons += _faults("From the plan alone", planned, covered, limits)

    fraction = np.array([-1 if f is None else f for d in deliveries for f in d.fractions])
    numbers = np.unique(fraction[fraction >= 0])
    drift_percent = None
    if numbers.size > 1:
        earlier = known.error_percent[np.isin(fraction, numbers[: numbers.size // 2])]
        later = known.error_percent[np.isin(fraction, numbers[-(numbers.size // 2) :])]
        drift_percent = _drift_percent(earlier, later)
        if abs(drift_percent) > limits.validation_drift_percent:
            reasons.append(
                f"The error drifts by {drift_percent:+z.1f}% from the earlier fractions to the "
                f"later; the tolerance is {limits.validation_drift_percent:g}%."
            )
    agreement = _agreement(known, inside)
    kind = "simulated" if card.simulated or is_marked_simulated(logs) else "real"
    return TimingValidation(
        passed=not reasons,
        summary=f"{gathered.count} {kind} logs: bias {agreement.bias_percent:+z.1f}%, mean error "
        f"{agreement.mae_percent:.1f}%, {agreement.coverage_percent:.0f}% inside their intervals.",
        reasons=reasons,
        known_sequence=agreement,
        plan_only=plan_only,
        by_fraction={
            int(number): _agreement(known.take(fraction == number), inside[fraction == number])
            for number in numbers
        },
        drift_percent=drift_percent,
        left_out=notes,
    )


def _drift_percent(earlier: Floats, later: Floats) -> float:
    """Between medians, so that one day's stall is not taken for a trend."""
    return float(np.median(later) - np.median(earlier))


def _agreement(beams: BeamTimes, inside: Bools) -> Agreement:
    return Agreement(
        logs=beams.delivery.size,
        bias_percent=beams.bias_percent,
        mae_percent=beams.mae_percent,
        coverage_percent=float(inside.mean() * 100),
    )


def _faults(case: str, beams: BeamTimes, inside: Bools, limits: TimingSettings) -> list[str]:
    found, faults = _agreement(beams, inside), []
    if abs(found.bias_percent) > limits.validation_bias_percent:
        faults.append(
            f"{case}, the summed time is off by {found.bias_percent:+z.1f}%; "
            f"the tolerance is {limits.validation_bias_percent:g}%."
        )
    # The fractions of one beam share its error, so they count as one trial.
    trials = np.unique(beams.delivery).size
    chance = stats.binom.cdf(round(inside.mean() * trials), trials, 0.95)
    if found.coverage_percent < limits.validation_coverage_percent and chance < CHANCE:
        faults.append(
            f"{case}, only {found.coverage_percent:.0f}% of the beams are inside their 95% "
            f"intervals; {limits.validation_coverage_percent:g}% are needed."
        )
    return faults
