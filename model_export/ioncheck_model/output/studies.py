"""How well the models predict fields that they were not fitted to."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Bools, Floats
from ioncheck.machine.output_settings import OutputSettings
from ioncheck.output.card import MeasuredOption
from ioncheck.output.fields import Fields
from ioncheck.output.gate import Gate, Prediction, apply_gate, in_parts
from ioncheck_model.output.data import Measured, Predictor
from ioncheck_model.output.measurements import Sheet
from ioncheck_model.output.models import CROSS_CHECK_MODEL, MODELS

FOLDS = 5
HELD_OUT_SHARE = 0.15
DRAWS = 10
MAX_CURVE_TEST_FIELDS = 1000


class Errors(Struct, frozen=True):
    """Of (predicted - measured) / measured, over the fields that have a prediction."""

    fields: int
    bias_percent: float | None = None
    mean_percent: float | None = None
    rms_percent: float | None = None
    worst_percent: float | None = None


class Trial(Struct, frozen=True, eq=False):
    """Models fitted to some measurements and tried on others."""

    train: Measured
    test: Measured
    predicted: dict[str, list[Floats]]  # by model


def errors_of(percent: Floats) -> Errors:
    if not (percent := percent[np.isfinite(percent)]).size:
        return Errors(0)
    size = np.abs(percent)
    figures = percent.mean(), size.mean(), np.sqrt(np.mean(percent**2)), size.max()
    return Errors(percent.size, *(round(float(figure), 3) for figure in figures))


def error_percent(predicted: Floats, data: Measured) -> Floats:
    return 100 * (predicted / data.output - 1)


def run_trial(train: Measured, test: Measured, names: Iterable[str] = MODELS) -> Trial:
    return Trial(train, test, {n: in_parts(MODELS[n].fit(train), test.fields) for n in names})


def cross_validate(data: Measured, rng: np.random.Generator) -> list[Trial]:
    """Each option is spread evenly over the folds."""
    order = np.lexsort((rng.random(len(data)), data.fields.option))
    fold = order.argsort() % FOLDS
    return [run_trial(data.take(fold != k), data.take(fold == k)) for k in range(FOLDS)]


def hold_out(sheet: Sheet, rng: np.random.Generator) -> tuple[Trial, str]:
    """The newest rows, where there are dates, show a drift that a random choice would hide."""
    data = sheet.data
    order, which = rng.permutation(len(data)), f"a random {HELD_OUT_SHARE:.0%}"
    if len(set(sheet.dates.values())) > 1:
        days = [sheet.dates[line].toordinal() for line in data.line[order].tolist()]
        order, which = order[np.argsort(days, kind="stable")], f"the newest {HELD_OUT_SHARE:.0%}"
    train, test = np.split(order, [round(len(data) * (1 - HELD_OUT_SHARE))])
    return run_trial(data.take(train), data.take(test)), which


def model_errors_percent(trials: list[Trial], name: str) -> Floats:
    return np.concatenate([error_percent(t.predicted[name][0], t.test) for t in trials])


def gated_errors(trials: list[Trial], primary: str, settings: OutputSettings) -> Errors:
    """The primary model's errors on the fields that would have been given an MU."""

    def passed(trial: Trial) -> Bools:
        prediction = Prediction(*trial.predicted[primary], *trial.predicted[CROSS_CHECK_MODEL])
        options = trial.train.measured_options()
        return apply_gate(options, trial.test.fields, prediction, settings).passed

    given_mu = np.concatenate([passed(trial) for trial in trials])
    return errors_of(model_errors_percent(trials, primary)[given_mu])


def gate_of(
    pair: tuple[Predictor, Predictor],
    options: Iterable[MeasuredOption],
    fields: Fields,
    settings: OutputSettings,
) -> tuple[Prediction, Gate]:
    """What a primary model and its cross-check, fitted to those options, make of these fields."""
    prediction = Prediction(*in_parts(pair[0], fields), *in_parts(pair[1], fields))
    return prediction, apply_gate(options, fields, prediction, settings)


def learning_curve(
    data: Measured, name: str, sizes: Iterable[int], rng: np.random.Generator
) -> dict[int, float]:
    """By the number of measurements, the mean error in percent on the rest, over random draws."""

    def draw(size: int) -> float | None:
        train, rest = np.split(rng.permutation(len(data)), [size])
        trial = run_trial(data.take(train), data.take(rest[:MAX_CURVE_TEST_FIELDS]), [name])
        return errors_of(model_errors_percent([trial], name)).mean_percent

    drawn = {
        size: [error for _ in range(DRAWS) if (error := draw(size)) is not None]
        for size in sizes
        if size <= len(data) * (1 - 1 / FOLDS)
    }
    return {size: round(float(np.mean(errors)), 3) for size, errors in drawn.items() if errors}
