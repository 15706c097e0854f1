"""Cross-validation by patient: no prediction here has seen its own patient."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Floats, Ints, changes
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.machine import Settings
from ioncheck.machine.sequencer_settings import SequencerSettings
from ioncheck.report.console import progress
from ioncheck.timing import Pulses
from ioncheck.timing.features import Steps, feature_matrix
from ioncheck.timing.sequencer import sequence
from ioncheck_model.timing.accuracy import Band, BeamTimes, band_errors
from ioncheck_model.timing.calibration import Calibrator
from ioncheck_model.timing.pairs import Pair
from ioncheck_model.timing.recipes import Fitted
from ioncheck_model.timing.rows import Rows
from ioncheck_model.timing.sources import Delivery

FOLDS = 5

Recipe = Callable[[Ints], Fitted]  # fits on these deliveries


class HeldOut(Struct, frozen=True, kw_only=True, eq=False):
    """One recipe's predictions for the patients that each fold left out."""

    name: str
    models: list[Fitted]  # by fold
    wait_ms: Floats  # by row
    beams: BeamTimes
    bands: list[Band]

    @property
    def wait_mae_ms(self) -> float:
        return sum(b.waits * (b.mae_ms or 0) for b in self.bands) / sum(b.waits for b in self.bands)


class PlanOnly(Struct, frozen=True, kw_only=True, eq=False):
    """Held-out beams timed from their plans, by a sequencer calibrated without them."""

    beams: BeamTimes
    pulses: Ints  # (pairs, 2): sequenced and logged
    aperture_moves: Ints | None  # likewise; None for logs without leaves


def assign_folds(deliveries: list[Delivery], seed: int) -> Ints:
    patients, patient = np.unique([d.patient for d in deliveries], return_inverse=True)
    if patients.size < 2:
        raise IoncheckError("The logs are of one patient. Validation needs two, and better ten.")
    return np.random.default_rng(seed).permutation(patients.size)[patient] % FOLDS


def cross_validate(name: str, recipe: Recipe, rows: Rows, fold: Ints) -> HeldOut:
    models, wait_ms = [], np.zeros(rows.weight.size)
    folds = int(fold.max()) + 1
    for number in progress(range(folds), name, folds):
        models.append(recipe(np.flatnonzero(fold != number)))
        left_out = fold[rows.delivery] == number
        wait_ms[left_out] = models[-1].predict_ms(rows.features[left_out])
    row, logged_ms = rows.unmerged(np.arange(fold.size))
    return HeldOut(
        name=name,
        models=models,
        wait_ms=wait_ms,
        beams=BeamTimes.of(rows.deliveries, [wait_ms[of_pulse] for of_pulse in rows.of_pulse]),
        bands=band_errors(logged_ms, wait_ms[row]),
    )


def cross_validate_plans(
    held_out: HeldOut, calibrator: Calibrator, fold: Ints, settings: Settings
) -> PlanOnly:
    time_s, pulse_counts, move_counts = {}, [], []
    for number, model in enumerate(held_out.models):
        sequencer, learned = calibrator.calibrate(np.flatnonzero(fold != number).tolist())
        # A guess at the way of repainting makes a beam `review`, so it must not widen the others.
        can_repaint = "repainting" in (*learned, *settings.sequencer)
        for pair in calibrator.pairs:
            if fold[pair.number] == number and learned and (can_repaint or not pair.beam.repainted):
                pulses = _sequenced(pair, sequencer, settings)
                steps = Steps(pulses)
                wait_ms = model.predict_ms(feature_matrix(steps, model.names))
                time_s[pair.number] = float(wait_ms[steps.of_pulse].sum()) / 1e3
                pulse_counts.append((len(pulses), len(pair.delivery.pulses)))
                move_counts.append((_moves(pulses), _moves(pair.delivery.pulses)))
    if len(time_s) < 2:
        raise IoncheckError("Calibration needs plans that match the logs of two or more patients.")
    has_leaves = calibrator.pairs[0].delivery.pulses.leaves_mm is not None
    return PlanOnly(
        beams=held_out.beams.against(time_s),
        pulses=np.array(pulse_counts),
        aperture_moves=np.array(move_counts) if has_leaves else None,
    )


def coverage_percent(beams: BeamTimes, fold: Ints) -> float:
    """The share of logs inside intervals that were made from the other folds' errors alone."""
    of_log = fold[beams.delivery]
    inside = [
        beams.take(of_log == number).inside(beams.take(of_log != number).spread())
        for number in np.unique(of_log)
    ]
    return float(np.concatenate(inside).mean() * 100)


def _sequenced(pair: Pair, sequencer: SequencerSettings, settings: Settings) -> Pulses:
    try:
        return sequence(pair.beam, pair.sequencer(sequencer, settings))
    except NotCheckable as error:
        raise IoncheckError(f"Plan {pair.delivery.plan_uid}: {error}") from error


def _moves(pulses: Pulses) -> int:
    if pulses.leaves_mm is None:
        return 0
    settings_mm = pulses.leaves_mm[pulses.aperture[changes(pulses.aperture)]]
    return int((np.abs(np.diff(settings_mm, axis=0)).max(axis=(1, 2), initial=0) > 0.05).sum())
