"""A Gaussian process on log output: one curve in log(R/M), and each option's deviation from it.

Both are written as weights on the same few functions: a level, slopes along log(R/M) and range,
and sine waves whose variances follow the spectrum of a Matérn 5/2 kernel (Solin and Särkkä's
reduced-rank form). So fitting takes time in proportion to the measurements, and the file's size
does not depend on them.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ioncheck.arrays import Floats
from ioncheck.output.fields import Fields
from ioncheck_model.output.analytic import log_ratio
from ioncheck_model.output.data import Measured
from ioncheck_model.output.tracing import column, lookup

# Kooy's curve rises like a root of log(R/M) at full modulation, so the waves run along that root.
ROOT_SOFTENING = 0.02
ROOT_SPAN = (-1.2, 2.8)  # well beyond any field: R/M from 0.24 to 2,500
FREQUENCIES = np.pi * np.arange(1, 25) / (ROOT_SPAN[1] - ROOT_SPAN[0])
TRENDS = 5  # level, log(R/M), range, range squared, and range times log(R/M)
SHARED_TREND_SD = np.array([1.0, 1.0, 0.03, 0.01, 0.01])
# Typical sizes, in log output: of the shared waves and their length; of an option's waves and their
# length; of an option's five trends; and of the noise. They only steady a fit to a few fields.
TYPICAL = np.log([0.1, 1.0, 0.01, 1.0, 0.05, 0.01, 0.005, 0.002, 0.002, 0.005])
TYPICAL_LOG_SD = 1.5
MIN_NOISE = 0.001  # no chamber repeats better, and it keeps exact data from collapsing the interval


class _Sums(NamedTuple):
    """All that the fit needs of the measurements. The first axis is the option."""

    gram: Floats  # (options, functions, functions)
    projection: Floats  # (options, functions)
    square: float
    size: int


class _Posterior(NamedTuple):
    cost: float  # the negative log marginal likelihood, up to a constant
    gradient: Floats
    mean: Floats  # (options, functions): shared plus own weights
    covariance: Floats


class SharedCurve:
    """Fitted on construction; call it with fields."""

    def __init__(self, data: Measured) -> None:
        limits_cm = data.table([(o.min_range_cm, o.max_range_cm) for o in data.options])
        self._middle_cm = limits_cm.mean(axis=1)
        self._half_span_cm = np.maximum(np.ptp(limits_cm, axis=1) / 2, 0.1)
        per_option = [(self._basis(own.fields), np.log(own.output)) for _, own in data.by_option()]
        sums = _Sums(
            np.array([basis.T @ basis for basis, _ in per_option]),
            np.array([basis.T @ y for basis, y in per_option]),
            float((np.log(data.output) ** 2).sum()),
            len(data),
        )
        logs = _tune(sums)
        found = _posterior(sums, logs)
        variances, directions = np.linalg.eigh(found.covariance)
        self.noise = float(np.exp(logs[-1]))  # a fraction of the output
        self._mean = data.table(found.mean)
        self._factor = data.table(directions * np.sqrt(variances.clip(0))[:, None, :])

    def __call__(self, fields: Fields) -> tuple[Floats, Floats]:
        basis = self._basis(fields)
        output = np.exp(np.sum(basis * lookup(self._mean, fields.option), axis=1))
        spread = np.sum(column(basis) * lookup(self._factor, fields.option), axis=1)
        return output, output * np.sqrt(np.sum(spread * spread, axis=1) + self.noise**2)

    def _basis(self, fields: Fields) -> Floats:
        u = column(log_ratio(fields))
        from_middle_cm = fields.range_cm - lookup(self._middle_cm, fields.option)
        x = column(from_middle_cm / lookup(self._half_span_cm, fields.option))
        root = u / (u * u + ROOT_SOFTENING**2) ** 0.25
        waves = np.sin((root - ROOT_SPAN[0]) * FREQUENCIES)
        return np.concatenate([0 * u + 1, u, x, x * x, x * u, waves], axis=1)


def _tune(sums: _Sums) -> Floats:
    def cost(logs: Floats) -> tuple[float, Floats]:
        found, surprise = _posterior(sums, logs), (logs - TYPICAL) / TYPICAL_LOG_SD
        penalty = float(surprise @ surprise) / 2
        return found.cost + penalty, found.gradient + surprise / TYPICAL_LOG_SD

    bounds = [(typical - 5, typical + 3) for typical in TYPICAL[:-1]] + [(np.log(MIN_NOISE), 1)]
    return minimize(cost, TYPICAL, jac=True, bounds=bounds, options={"ftol": 1e-7}).x


def _waves(log_size: float, log_length: float) -> tuple[Floats, Floats]:
    """The waves' prior variances, and the slopes of their logarithms by the log of the length."""
    damping = 5 / (5 + (np.exp(log_length) * FREQUENCIES) ** 2)
    spectrum = np.exp(2 * log_size + log_length) * 16 / (3 * np.sqrt(5)) * damping**3
    return spectrum * 2 / (ROOT_SPAN[1] - ROOT_SPAN[0]), 6 * damping - 5


def _update(variances: Floats, precision: Floats) -> tuple[Floats, float]:
    """The covariance after data of that precision, and the log of the volume that it lost."""
    scale = np.sqrt(np.outer(variances, variances))  # scaled first, as variances span 20 decades
    gain = np.eye(variances.size) + scale * precision
    return scale * np.linalg.inv(gain), float(np.linalg.slogdet(gain)[1].sum())


def _posterior(sums: _Sums, logs: Floats) -> _Posterior:
    """Integrate out each option's own weights, solve for the shared ones, and substitute back."""
    shared_waves, shared_slopes = _waves(*logs[0:2])
    own_waves, own_slopes = _waves(*logs[2:4])
    shared_prior = np.concatenate([SHARED_TREND_SD**2, shared_waves])
    own_prior = np.concatenate([np.exp(2 * logs[4:-1]), own_waves])
    noise = np.exp(2 * logs[-1])
    gram, projection = sums.gram / noise, column(sums.projection) / noise

    own_given_shared, own_volume = _update(own_prior, gram)
    taken_up = own_given_shared @ gram  # the part of a shared weight that an option could mimic
    alone = own_given_shared @ projection
    evidence = (projection - gram @ alone).sum(axis=0)
    shared_covariance, shared_volume = _update(shared_prior, (gram - gram @ taken_up).sum(axis=0))
    shared = shared_covariance @ evidence
    own = alone - taken_up @ shared
    passed_on = np.eye(own_prior.size) - taken_up
    covariance = own_given_shared + passed_on @ shared_covariance @ passed_on.mT
    own_covariance = own_given_shared + taken_up @ shared_covariance @ taken_up.mT
    mean = shared + own

    misfit = sums.square / noise + (mean * (gram @ mean - 2 * projection)).sum()
    shared_square, own_square = shared[:, 0] ** 2 / shared_prior, own[..., 0] ** 2 / own_prior
    cost = misfit + shared_square.sum() + own_square.sum() + own_volume + shared_volume
    # The slope by each log standard deviation is 1 - E[weight^2] / prior variance.
    by_shared = (1 - shared_square - np.diag(shared_covariance) / shared_prior)[TRENDS:]
    by_own = (1 - own_square - np.diagonal(own_covariance, 0, 1, 2) / own_prior).sum(axis=0)
    gradient = [
        *(by_shared.sum(), by_shared @ shared_slopes / 2),
        *(by_own[TRENDS:].sum(), by_own[TRENDS:] @ own_slopes / 2, *by_own[:TRENDS]),
        sums.size - misfit - (gram * covariance).sum(),
    ]
    return _Posterior(cost / 2 + sums.size * logs[-1], np.array(gradient), mean[..., 0], covariance)
