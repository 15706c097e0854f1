"""Formulae fitted to each option alone. An option with too few measurements gives NaN."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares

from ioncheck.arrays import Floats
from ioncheck.output.fields import Fields
from ioncheck_model.output.data import Measured, Predictor
from ioncheck_model.output.tracing import lookup

type Variable = Callable[[Fields], Floats]

# Ferguson's conversion of the vendor's range and modulation to Kooy's.
RANGE_SHIFT_CM = 0.31
MODULATION_FACTOR = 0.81
KOOY_THEORY = np.array([0.44, 0.6, 0.0])  # a0, a1, and no change with range
KOOY_PULL = 1e-3  # towards the theory: only enough to settle what the data leaves open


def kooy_ratio(fields: Fields) -> Floats:
    return (fields.range_cm - fields.modulation_cm) / fields.modulation_cm


def log_ratio(fields: Fields) -> Floats:
    return np.log(fields.range_cm / fields.modulation_cm)


def ratio_of_logs(fields: Fields) -> Floats:
    """Lengths are in cm. The pole at a modulation of 1 cm is cut off at 1.1 cm."""
    return np.log(fields.range_cm) / np.log(np.maximum(fields.modulation_cm, 1.1))


def fit_polynomial(data: Measured, variable: Variable, degree: int) -> Predictor:
    def coefficients(own: Measured) -> Floats:
        powers = np.vander(variable(own.fields), degree + 1)
        solution, _, rank, _ = np.linalg.lstsq(powers, own.output, rcond=1e-10)
        return solution.astype(float) if rank > degree else np.full(degree + 1, np.nan)

    table = data.table([coefficients(own) for _, own in data.by_option()])

    def predict(fields: Fields) -> tuple[Floats]:
        x, output = variable(fields), lookup(table[:, 0], fields.option)
        for lower in table.T[1:]:
            output = output * x + lookup(lower, fields.option)
        return (output,)

    return predict


def fit_kooy(data: Measured) -> Predictor:
    """Output = scale (1 + a0 r^a1) (1 + s (R - lowest R)). A fixed SSD needs no third term."""

    def parameters(own: Measured, lowest_cm: float) -> Floats:
        if not len(own):
            return np.full(5, np.nan)

        def residuals(p: Floats) -> Floats:
            relative = _kooy(own.fields, *p, lowest_cm) / own.output - 1
            return np.concatenate([relative, KOOY_PULL * (p[1:] - KOOY_THEORY)])

        start = np.array([own.output.min(), *KOOY_THEORY])
        bounds = ([0, 0, 0.1, -0.2], [np.inf, 10, 2, 0.2])
        # The last scipy-stubs that allows NumPy 2.6 takes this function for its module.
        best = least_squares(residuals, start, bounds=bounds, xtol=1e-6)  # type: ignore[operator, unused-ignore]
        return np.append(best.x, lowest_cm)

    table = data.table([parameters(own, option.min_range_cm) for option, own in data.by_option()])
    return lambda fields: (_kooy(fields, *(lookup(p, fields.option) for p in table.T)),)


def _kooy(fields: Fields, *parameters: Floats | float) -> Floats:
    scale, a0, a1, slope, lowest_cm = parameters
    modulation_cm = MODULATION_FACTOR * fields.modulation_cm
    r = np.maximum((fields.range_cm - RANGE_SHIFT_CM - modulation_cm) / modulation_cm, 1e-12)
    return scale * (1 + a0 * r**a1) * (1 + slope * (fields.range_cm - lowest_cm))
