import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, huber, softmax
from sklearn import metrics
from support.simd import same_on_every_path

from skforest._boosting.settings import Settings
from skforest._data.classification import Classes, Labels
from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._data.tasks import Regression
from skforest._losses.choice import loss_for
from skforest._losses.regression import REGRESSION_LOSSES

N_ROWS = 300  # more than one of the kernel's blocks
AMOUNTS = np.random.default_rng(0).gamma(2, 2, (N_ROWS, 1))
COUNTS = np.floor(AMOUNTS)


def case(loss, y, task=None, **parameters):
    given = {"quantile": 0.8, "huber_delta": 2.5, "tweedie_power": 1.3, **parameters}
    table = Table(np.empty((N_ROWS, 0)), np.empty(0, np.int32))
    loss = loss_for(task or Regression(y.shape[1]), Settings(loss=loss, **given))
    return loss, Rows(table, y, np.ones(N_ROWS))


def lopsided(y, raw):
    weight = np.where(raw < y, 5.0, 1.0)
    return weight * (raw - y), weight


def logistic(y, raw):
    return expit(raw) - y, expit(raw) * expit(-raw)


CASES = {name: case(name, AMOUNTS if name == "gamma" else COUNTS) for name in REGRESSION_LOSSES} | {
    "three quantiles": case("quantile", AMOUNTS, quantile=(0.1, 0.5, 0.7)),
    "two targets": case("poisson", np.hstack([COUNTS, COUNTS[::-1]])),
    "two classes": case("log_loss", COUNTS % 2, Classes(np.arange(2))),
    "four classes": case("log_loss", COUNTS % 4, Classes(np.arange(4))),
    "labels": case("log_loss", np.hstack([COUNTS % 2, AMOUNTS > 3]), Labels(2)),
    "function of amounts": case(lopsided, AMOUNTS),
    "function of log odds": case(logistic, COUNTS % 2, Classes(np.arange(2))),
}


def raw_scores(loss):
    return np.random.default_rng(1).normal(1, 1, (N_ROWS, loss.n_outputs))


@pytest.mark.parametrize("name", CASES)
def test_gradients_and_hessians_are_the_numerical_derivatives(name):
    (loss, rows), step = CASES[name], 1e-3
    raw = raw_scores(loss)
    gradients, hessians = loss.derivatives(rows, raw)
    is_smooth = (np.abs(np.abs(raw - rows.y) - [[[0]], [[2.5]]]) > step).all(axis=(0, 2))
    n_averaged = 1 if loss.has_cross_terms else loss.n_outputs
    for output, move in enumerate(step * np.eye(loss.n_outputs)):
        below, at, above = (n_averaged * loss.values(rows, raw + k * move) for k in (-1, 0, 1))
        slope, bend = (above - below) / (2 * step), (above - 2 * at + below) / step**2
        assert_allclose(gradients[is_smooth, output], slope[is_smooth], atol=2e-3, rtol=1e-5)
        is_curved = is_smooth & (bend > 1e-3)  # where a loss is straight, its Hessian is made up
        assert_allclose(hessians[is_curved, output], bend[is_curved], atol=1e-2)
        assert (hessians >= 0).all()


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("squared_error", lambda y, raw: metrics.mean_squared_error(y, raw) / 2),
        ("absolute_error", metrics.mean_absolute_error),
        ("huber", lambda y, raw: huber(2.5, y - raw).mean()),
        ("quantile", lambda y, raw: metrics.mean_pinball_loss(y, raw, alpha=0.8)),
        ("poisson", lambda y, raw: metrics.mean_poisson_deviance(y, np.exp(raw)) / 2),
        ("gamma", lambda y, raw: metrics.mean_gamma_deviance(y, np.exp(raw)) / 2),
        ("tweedie", lambda y, raw: metrics.mean_tweedie_deviance(y, np.exp(raw), power=1.3) / 2),
        ("two classes", lambda y, raw: metrics.log_loss(y, expit(raw))),
        ("four classes", lambda y, raw: metrics.log_loss(y, softmax(raw, axis=1))),
        ("labels", lambda y, raw: metrics.log_loss(y.ravel(), expit(raw).ravel())),
        ("function of amounts", lambda y, raw: np.mean(lopsided(y, raw)[0] * (raw - y)) / 2),
    ],
)
def test_the_reported_loss_is_the_usual_one(name, metric):
    loss, rows = CASES[name]
    raw = raw_scores(loss)
    assert loss.values(rows, raw).mean() == pytest.approx(metric(rows.y, raw))


@pytest.mark.parametrize("name", CASES)
def test_every_path_gives_the_same_bits(name):
    loss, rows = CASES[name]
    raw = raw_scores(loss)
    same_on_every_path(lambda: (loss.derivatives(rows, raw), loss.values(rows, raw)))


@pytest.mark.parametrize(
    "name", [n for n, (c, _) in CASES.items() if c.has_closed_form and c.leaf_quantiles is None]
)
def test_a_closed_form_of_the_best_constant_has_no_gradient(name):
    loss, rows = CASES[name]
    means = loss.task.totals(rows.y, rows.weight) / N_ROWS
    raw = np.tile(loss.best_constant(means, N_ROWS), (N_ROWS, 1))
    assert_allclose(loss.derivatives(rows, raw)[0].mean(axis=0), 0, atol=1e-9)
