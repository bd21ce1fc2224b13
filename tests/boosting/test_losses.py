import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from skforest._boosting.losses import Loss

RNG = np.random.default_rng(0)
N_ROWS = 300  # more than one of the kernel's blocks
AMOUNTS = RNG.gamma(2, 2, (N_ROWS, 1))
LOSSES = {
    "squared_error": (Loss.named("squared_error", None, 0, 1), AMOUNTS),
    "absolute_error": (Loss.named("absolute_error", None, 0, 1), AMOUNTS),
    "quantile": (Loss.named("quantile", 0.8, 0, 1), AMOUNTS),
    "poisson": (Loss.named("poisson", None, 0, 1), np.floor(AMOUNTS)),
    "gamma": (Loss.named("gamma", None, 0, 1), AMOUNTS),
    "two classes": (Loss.named("log_loss", None, 2, 1), np.floor(AMOUNTS) % 2),
    "four classes": (Loss.named("log_loss", None, 4, 1), np.floor(AMOUNTS) % 4),
}


@pytest.mark.parametrize("name", LOSSES)
def test_gradients_and_hessians_are_the_numerical_derivatives(name):
    (loss, y), step = LOSSES[name], 5e-4
    raw = np.random.default_rng(1).normal(1, 1, (N_ROWS, loss.n_outputs))
    gradients, hessians = loss.derivatives(y, raw)
    for output, move in enumerate(step * np.eye(loss.n_outputs)):
        below, at, above = (loss.values(y, raw + sign * move) for sign in (-1, 0, 1))
        assert_allclose(gradients[:, output], (above - below) / (2 * step), atol=1e-6)
        if not loss.has_quantile_leaves:
            assert_allclose(hessians[:, output], (above - 2 * at + below) / step**2, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("squared_error", lambda y, raw: metrics.mean_squared_error(y, raw) / 2),
        ("absolute_error", metrics.mean_absolute_error),
        ("quantile", lambda y, raw: metrics.mean_pinball_loss(y, raw, alpha=0.8)),
        ("poisson", lambda y, raw: metrics.mean_poisson_deviance(y, np.exp(raw)) / 2),
        ("gamma", lambda y, raw: metrics.mean_gamma_deviance(y, np.exp(raw)) / 2),
        ("two classes", lambda y, raw: metrics.log_loss(y, 1 / (1 + np.exp(-raw)))),
    ],
)
def test_the_reported_loss_is_scikit_learns(name, metric):
    (loss, y), raw = LOSSES[name], np.random.default_rng(1).normal(1, 1, (N_ROWS, 1))
    assert loss.values(y, raw).mean() == pytest.approx(metric(y[:, 0], raw[:, 0]))


@pytest.mark.parametrize("name", [name for name in LOSSES if LOSSES[name][0].kind != "pinball"])
def test_the_best_constant_has_no_gradient(name):
    loss, y = LOSSES[name]
    means = np.bincount(y[:, 0].astype(int)) / N_ROWS if loss.n_classes else y.mean(axis=0)
    raw = np.tile(loss.best_constant(means, N_ROWS), (N_ROWS, 1))
    assert_allclose(loss.derivatives(y, raw)[0].mean(axis=0), 0, atol=1e-12)
