"""The paper's Gaussian processes: one over option number, range and modulation.

Equations are those of Rasmussen and Williams, Gaussian Processes for Machine Learning (2006).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.optimize import minimize

from ioncheck.arrays import Floats
from ioncheck.output.fields import Fields
from ioncheck_model.output.data import Measured, Predictor
from ioncheck_model.output.tracing import column, lookup

# Time grows with the cube of the fields and the file with their square, so both are capped.
MAX_FIELDS = 2000
MAX_TUNING_FIELDS = 300


class Kernel(NamedTuple):
    """Functions of the squared, scaled distance and the rational quadratic's alpha."""

    value: Callable[[Floats, float], Floats]
    slope: Callable[[Floats, float, Floats], Floats]  # by the squared distance, given the value
    by_log_alpha: Callable[[Floats, float, Floats], Floats] | None = None


EXPONENTIAL = Kernel(
    lambda d2, _: np.exp(-np.sqrt(d2)),
    lambda d2, _, k: -k / (2 * np.sqrt(np.maximum(d2, 1e-300))),
)
SQUARED_EXPONENTIAL = Kernel(lambda d2, _: np.exp(-0.5 * d2), lambda d2, _, k: -0.5 * k)
RATIONAL_QUADRATIC = Kernel(
    lambda d2, a: np.exp(-a * np.log(1 + d2 / (2 * a))),
    lambda d2, a, k: -k * a / (2 * a + d2),
    lambda d2, a, k: k * a * (d2 / (2 * a + d2) - np.log1p(d2 / (2 * a))),
)


class Hyperparameters(NamedTuple):
    """Variances are in (cGy/MU)^2."""

    option_length: float
    range_length_cm: float
    modulation_length_cm: float
    variance: float
    noise_variance: float
    alpha: float


_START = np.log(Hyperparameters(3, 20, 20, 0.05, 1e-4, 1))
_LOWEST = np.log(Hyperparameters(0.05, 0.5, 0.5, 1e-5, 1e-6, 0.01))
_HIGHEST = np.log(Hyperparameters(1e4, 1e4, 1e4, 10, 1, 100))


def fit_kernel(data: Measured, kernel: Kernel) -> Predictor:
    shuffled = np.random.default_rng(0).permutation(len(data))
    tuned = tune(data.take(shuffled[:MAX_TUNING_FIELDS]), kernel)
    return posterior(data.take(np.sort(shuffled[:MAX_FIELDS])), kernel, tuned)


def tune(data: Measured, kernel: Kernel) -> Hyperparameters:
    """Maximise the marginal likelihood (5.8) along its gradient (5.9)."""
    apart = np.array([(column(x) - x) ** 2 for x in np.array(data.fields, dtype=float)])
    y, identity = data.output - data.output.mean(), np.eye(len(data))

    def cost(logs: Floats) -> tuple[float, Floats]:
        h = Hyperparameters(*np.exp(logs))
        per_length = np.array(h[:3]) ** -2
        d2 = np.tensordot(per_length, apart, 1)
        k = kernel.value(d2, h.alpha)
        factor = cho_factor(h.variance * k + h.noise_variance * identity, lower=True)
        weights = cho_solve(factor, y)
        lower = np.tril(lapack.dpotri(factor[0], lower=1)[0])
        pull = (lower + np.tril(lower, -1).T - np.outer(weights, weights)) / 2
        by_d2 = h.variance * pull * kernel.slope(d2, h.alpha, k)
        by_alpha = kernel.by_log_alpha(d2, h.alpha, k) if kernel.by_log_alpha else 0.0
        gradient = [
            *(-2 * per_length * np.tensordot(apart, by_d2, 2)),
            h.variance * (pull * k).sum(),
            h.noise_variance * np.trace(pull),
            h.variance * (pull * by_alpha).sum(),
        ]
        value = y @ weights / 2 + np.log(np.diag(factor[0])).sum()
        return float(value) / y.size, np.array(gradient) / y.size

    bounds = list(zip(_LOWEST, _HIGHEST, strict=True))
    best = minimize(cost, _START, jac=True, bounds=bounds, options={"ftol": 1e-5, "maxiter": 50})
    return Hyperparameters(*np.exp(best.x).tolist())


def posterior(data: Measured, kernel: Kernel, h: Hyperparameters) -> Predictor:
    """Algorithm 2.1, about the mean output. ONNX cannot solve, so the factor is inverted."""
    numbers = data.table([float(option.number) for option in data.options])

    def scaled(fields: Fields) -> list[Floats]:
        inputs = lookup(numbers, fields.option), fields.range_cm, fields.modulation_cm
        return [x / length for x, length in zip(inputs, h[:3], strict=True)]

    known = scaled(data.fields)

    def correlation(fields: Fields) -> Floats:
        option, range_, modulation = (
            column(x) - x_known for x, x_known in zip(scaled(fields), known, strict=True)
        )
        return kernel.value(option * option + range_ * range_ + modulation * modulation, h.alpha)

    covariance = h.variance * correlation(data.fields) + h.noise_variance * np.eye(len(data))
    factor = cho_factor(covariance, lower=True)
    mean = data.output.mean()
    weights = h.variance * cho_solve(factor, data.output - mean)
    whitening = h.variance * np.tril(lapack.dtrtri(factor[0], lower=1)[0]).T

    def predict(fields: Fields) -> tuple[Floats, Floats]:
        k = correlation(fields)
        explained = k @ whitening
        left = np.maximum(h.variance - np.sum(explained * explained, axis=1), 0)
        return mean + k @ weights, np.sqrt(left + h.noise_variance)

    return predict
