"""Every output model by name, and its verified export."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ioncheck.errors import IoncheckError
from ioncheck.machine.runtime import open_session
from ioncheck.output.gate import in_parts
from ioncheck_model.output import analytic, kernels
from ioncheck_model.output.data import Measured, Predictor, joined, random_fields
from ioncheck_model.output.shared_curve import SharedCurve
from ioncheck_model.output.tracing import to_onnx

EXPORT_TOLERANCE = 1e-6  # relative
PROBES_PER_OPTION = 50


class Recipe(NamedTuple):
    title: str
    fit: Callable[[Measured], Predictor]
    has_interval: bool = False  # only such a model can be the primary one


def _polynomial(title: str, variable: analytic.Variable, degree: int) -> Recipe:
    return Recipe(title, partial(analytic.fit_polynomial, variable=variable, degree=degree))


def _process(title: str, kernel: kernels.Kernel) -> Recipe:
    return Recipe(f"Gaussian process, {title}", partial(kernels.fit_kernel, kernel=kernel), True)


MODELS = {
    "shared_curve": Recipe("Gaussian process, shared curve", SharedCurve, True),
    "exponential": _process("exponential", kernels.EXPONENTIAL),
    "squared_exponential": _process("squared exponential", kernels.SQUARED_EXPONENTIAL),
    "rational_quadratic": _process("rational quadratic", kernels.RATIONAL_QUADRATIC),
    "quadratic": _polynomial("Quadratic in (R - M)/M", analytic.kooy_ratio, 2),
    "log_linear": _polynomial("Linear in log(R/M)", analytic.log_ratio, 1),
    "log_quadratic": _polynomial("Quadratic in log R / log M", analytic.ratio_of_logs, 2),
    "kooy": Recipe("Kooy's formula", analytic.fit_kooy),
}
CROSS_CHECK_MODEL = "quadratic"
PAPER_PRIMARY = "exponential"


def export(name: str, predictor: Predictor, data: Measured) -> bytes:
    onnx = to_onnx(predictor, name)
    verify_export(name, onnx, predictor, data)
    return onnx


def verify_export(name: str, onnx: bytes, predictor: Predictor, data: Measured) -> None:
    """Compare mean and deviation at the measured fields, and all over every option."""
    rng = np.random.default_rng(0)
    probes = joined(
        [data.fields, *(random_fields(o, PROBES_PER_OPTION, rng) for o in data.options)]
    )
    session = open_session(onnx)
    exported = np.array(in_parts(lambda part: session.run(None, part._asdict()), probes))
    fitted = np.array(in_parts(predictor, probes))
    if not np.allclose(exported, fitted, rtol=EXPORT_TOLERANCE, atol=1e-12, equal_nan=True):
        raise IoncheckError(
            f"The ONNX export of the {name} model differs from the fitted model by more than "
            f"{EXPORT_TOLERANCE:g}. Nothing was written."
        )
