"""One contract for every model, then each against an outside reference."""

import numpy as np
import onnx
import pytest
from msgspec.structs import replace
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern, RationalQuadratic, WhiteKernel

from ioncheck.errors import IoncheckError
from ioncheck.machine.runtime import open_session
from ioncheck.output.fields import Fields
from ioncheck.output.options import S250_OPTIONS
from ioncheck_model.output import kernels, shared_curve
from ioncheck_model.output.data import joined, random_fields
from ioncheck_model.output.models import MODELS, export, verify_export
from ioncheck_model.simulate.scattering import TRAINING_FIELDS, clinical_fields


def fields(*rows):
    option, range_cm, modulation_cm = np.array(rows, dtype=float).T.copy()
    return Fields(option.astype(np.int64), range_cm, modulation_cm)


USUAL = fields((5, 15.5, 9), (5, 16.2, 12), (20, 14, 8), (21, 12, 10))
# Past full modulation, at the pole of log R / log M, and at the very limits.
AWKWARD = fields((5, 14.9, 16.7), (5, 15, 15), (21, 12, 1), (21, 13.2, 0.1))


@pytest.fixture(scope="module", params=MODELS)
def model(request, measured):
    return request.param, MODELS[request.param].fit(measured)


def test_predicts_the_true_output(model, truth):
    assert model[1](USUAL)[0] == pytest.approx(truth.output(USUAL), rel=0.012)


def test_is_finite_wherever_an_option_reaches(model):
    assert np.isfinite(model[1](AWKWARD)).all()


def test_fields_do_not_affect_each_other(model):
    alone = [model[1](USUAL.take([row]))[0][0] for row in range(4)]
    assert model[1](USUAL)[0] == pytest.approx(alone, rel=1e-9)


def test_row_order_does_not_matter(model, measured):
    again = MODELS[model[0]].fit(measured.take(np.arange(len(measured))[::-1]))
    assert again(USUAL)[0] == pytest.approx(model[1](USUAL)[0], rel=1e-4)


def test_an_unmeasured_option_gives_no_number_or_a_wide_interval(model):
    name, predictor = model
    output, *sd = predictor(fields((10, 8, 5)))
    if MODELS[name].has_interval:
        assert sd[0][0] > 3 * predictor(USUAL)[1].max()
    else:
        assert np.isnan(output).all() and not sd


def test_onnx_agrees_within_a_millionth(model, measured):
    name, predictor = model
    rng = np.random.default_rng(5)
    probes = joined([AWKWARD, *(random_fields(option, 10, rng) for option in S250_OPTIONS)])
    exported = export(name, predictor, measured)
    onnx.checker.check_model(exported, full_check=True)
    got = open_session(exported).run(None, probes._asdict())
    np.testing.assert_allclose(got, predictor(probes), rtol=1e-6)


def test_an_export_that_differs_in_any_column_is_refused(model, measured):
    name, predictor = model
    exported = export(name, predictor, measured)

    def last_column_off(asked):
        *others, last = predictor(asked)
        return *others, last * (1 + 3e-6)

    with pytest.raises(IoncheckError, match="differs from the fitted model"):
        verify_export(name, exported, last_column_off, measured)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("quadratic", lambda r, m: 0.8 + 0.3 * (r - m) / m - 0.02 * ((r - m) / m) ** 2),
        ("log_linear", lambda r, m: 0.85 + 0.4 * np.log(r / m)),
        (
            "log_quadratic",
            lambda r, m: 0.2 + 0.7 * np.log(r) / np.log(m) - 0.05 * (np.log(r) / np.log(m)) ** 2,
        ),
        (
            "kooy",
            lambda r, m: (
                0.7 * (1 + 0.5 * ((r - 0.31) / (0.81 * m) - 1) ** 0.55) * (1 + 0.003 * (r - 14.9))
            ),
        ),
    ],
)
def test_a_formula_recovers_data_of_its_own_form(name, formula, measured):
    own = measured.take(measured.fields.option == 5)
    exact = replace(own, output=formula(*own.fields[1:]))
    asked = fields((5, 15.1, 4), (5, 16.5, 15))
    assert MODELS[name].fit(exact)(asked)[0] == pytest.approx(formula(*asked[1:]), rel=1e-4)


@pytest.mark.parametrize(
    ("kernel", "theirs"),
    [
        (kernels.EXPONENTIAL, lambda h: Matern(nu=0.5)),
        (kernels.SQUARED_EXPONENTIAL, lambda h: RBF()),
        (kernels.RATIONAL_QUADRATIC, lambda h: RationalQuadratic(alpha=h.alpha)),
    ],
)
def test_the_papers_processes_match_scikit_learn(kernel, theirs, measured):
    mean = measured.output.mean()

    def reference(h):
        covariance = h.variance * theirs(h) + WhiteKernel(h.noise_variance)
        process = GaussianProcessRegressor(covariance, alpha=0, optimizer=None)
        return process.fit(np.column_stack(measured.fields) / h[:3], measured.output - mean)

    tuned = kernels.tune(measured, kernel)
    output, sd = reference(tuned).predict(np.column_stack(USUAL) / tuned[:3], return_std=True)
    ours = kernels.posterior(measured, kernel, tuned)(USUAL)
    np.testing.assert_allclose(ours, (output + mean, sd), rtol=1e-6)
    best = reference(tuned).log_marginal_likelihood()
    for key in ("range_length_cm", "modulation_length_cm", "variance"):
        for factor in (0.5, 2):
            other = tuned._replace(**{key: factor * getattr(tuned, key)})
            assert reference(other).log_marginal_likelihood() < best + 0.1


def test_the_shared_curve_is_the_gaussian_process_that_it_claims():
    rng, functions = np.random.default_rng(1), shared_curve.TRENDS + shared_curve.FREQUENCIES.size
    basis, y = rng.normal(size=(3, 12, functions)), rng.normal(0, 0.1, (3, 12))
    sums = shared_curve._Sums(basis.mT @ basis, (basis.mT @ y[..., None])[..., 0], (y**2).sum(), 36)
    logs = shared_curve.TYPICAL + np.r_[rng.normal(0, 0.3, 9), 2]
    found = shared_curve._posterior(sums, logs)

    shared = np.r_[shared_curve.SHARED_TREND_SD**2, shared_curve._waves(*logs[:2])[0]]
    own = np.r_[np.exp(2 * logs[4:9]), shared_curve._waves(*logs[2:4])[0]]
    rows, option = basis.reshape(36, -1), np.repeat([0, 1, 2], 12)
    dense = (rows * shared) @ rows.T + (option[:, None] == option) * ((rows * own) @ rows.T)
    dense += np.exp(2 * logs[9]) * np.eye(36)
    likelihood = multivariate_normal(cov=dense).logpdf(y.ravel())
    assert found.cost == pytest.approx(-likelihood - 18 * np.log(2 * np.pi), abs=1e-6)
    with_first = (rows * shared + (option == 0)[:, None] * rows * own).T
    assert found.mean[0] == pytest.approx(with_first @ np.linalg.solve(dense, y.ravel()), abs=1e-8)
    covariance = np.diag(shared + own) - with_first @ np.linalg.solve(dense, with_first.T)
    np.testing.assert_allclose(found.covariance[0], covariance, atol=1e-9)
    slopes = approx_fprime(logs, lambda x: shared_curve._posterior(sums, x).cost, 1e-5)
    assert found.gradient == pytest.approx(slopes, rel=1e-3, abs=1e-2)


def test_the_shared_curves_interval_holds_95_percent(truth):
    rng = np.random.default_rng(2)
    train, test = (truth.measure(clinical_fields(TRAINING_FIELDS, rng), rng) for _ in range(2))
    output, sd = shared_curve.SharedCurve(train.take(np.arange(300)))(test.fields)
    assert 0.92 < np.mean(np.abs(output - test.output) < 1.96 * sd) < 0.98
