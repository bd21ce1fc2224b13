import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from support.estimators import reloaded

from skforest import BoostedTreesClassifier, BoostedTreesRegressor

RNG = np.random.default_rng(0)
X = RNG.random((2000, 3))
QUICK = {"n_estimators": 40, "learning_rate": 0.2, "max_depth": 3, "random_state": 0}


def learnt(method, y, *, offset=None, **parameters):
    model = BoostedTreesRegressor(**QUICK | parameters)
    if method == "fit":
        return model.fit(X, y, offset=offset)
    for rows in np.split(np.arange(len(X)), 4):
        model.partial_fit(X[rows], y[rows], offset=None if offset is None else offset[rows])
        model = reloaded(model)
    return model


both_methods = pytest.mark.parametrize("method", ["fit", "partial_fit"])


@both_methods
@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_an_exposure_as_offset_gives_rates(method, loss):
    rng = np.random.default_rng(1)
    exposure, rate = 10 ** rng.uniform(1, 3, len(X)), 0.01 + 0.04 * (X[:, 0] > 0.5)
    model = learnt(method, rng.poisson(rate * exposure), offset=np.log(exposure), loss=loss)
    assert np.mean(np.abs(model.predict(X) / rate - 1)) < 0.15
    expected = model.predict(X, offset=np.log(exposure))
    assert_allclose(expected, model.predict(X) * exposure)
    assert_allclose([*model.staged_predict(X, offset=np.log(exposure))][-1], expected)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_an_offset_is_the_same_as_taking_it_from_the_target(loss):
    y, offset = X[:, 0] + X[:, 2] ** 2, 50 + 20 * X[:, 1]
    with_offset = learnt("fit", y + offset, offset=offset, loss=loss)
    assert np.abs(with_offset.predict(X) - learnt("fit", y, loss=loss).predict(X)).mean() < 0.02
    assert with_offset.score(X, y + offset, offset=offset) > 0.999


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_with_offsets_starts_from_the_best_constant(n_classes):
    rng = np.random.default_rng(1)
    offset = rng.normal(size=(len(X), n_classes)) + 3 * np.arange(n_classes)
    y = (offset - 3 * np.arange(n_classes) + rng.gumbel(size=offset.shape)).argmax(axis=1)
    offset = np.diff(offset) if n_classes == 2 else offset
    model = BoostedTreesClassifier(n_estimators=1, learning_rate=1e-9).fit(X, y, offset=offset)
    probabilities = model.predict_proba(X, offset=offset)
    assert_allclose(probabilities.mean(axis=0), np.bincount(y) / len(y), atol=1e-4)
    assert_array_equal(model.predict(X, offset=offset), probabilities.argmax(axis=1))
    if n_classes == 2:
        assert_allclose(expit(model.decision_function(X, offset=offset)), probabilities[:, 1])


@pytest.mark.parametrize(
    "offset", [np.ones(5), np.ones((len(X), 2)), np.full(len(X), np.nan), np.full(len(X), -np.inf)]
)
def test_a_bad_offset_is_refused_by_name(offset):
    model = learnt("fit", X[:, 0], n_estimators=1)
    for call in model.fit, model.partial_fit:
        with pytest.raises(ValueError, match="offset"):
            call(X, X[:, 0], offset=offset)
    with pytest.raises(ValueError, match="offset"):
        model.predict(X, offset=offset)


@both_methods
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_huber_ignores_outliers_on_any_scale(method, scale):
    clean = scale * (1 + X[:, 0])
    y = clean * np.where(np.arange(len(X)) % 40, 1, 1000)
    assert learnt(method, y, loss="huber", min_samples_leaf=20).score(X, clean) > 0.9


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_huber_with_a_delta_far_below_the_errors_learns_every_target(method):
    rng = np.random.default_rng(0)
    table = rng.random((600, 2))
    truth = table * [1e3, 1e7] + 1e9
    targets = truth + rng.normal(size=(600, 2)) * [10, 1e5]
    model = BoostedTreesRegressor(loss="huber", huber_delta=1.35, n_estimators=80, random_state=0)
    errors = getattr(model, method)(table, targets).predict(table) - truth
    assert (np.abs(errors).mean(axis=0) < [20, 2e5]).all()


def test_the_automatic_delta_gives_the_same_model_again():
    model = learnt("fit", X[:, :2] * [1, 100], loss="huber")
    assert_allclose(model.params_["huber_delta"], [0.25, 25], rtol=0.1)
    again = learnt("fit", X[:, :2] * [1, 100], loss="huber", **model.params_)
    assert_array_equal(again.predict(X), model.predict(X))


@both_methods
def test_several_quantiles_hold_their_shares_and_never_cross(method):
    shares, below = [0.1, 0.49, 0.5, 0.9], []
    for seed in range(1, 5):  # one stream's shares vary by about 0.03
        y = X[:, 0] * (1 + np.random.default_rng(seed).normal(size=len(X)))
        model = learnt(method, y, loss="quantile", quantile=shares)
        below.append((y[:, None] < model.predict(X)).mean(axis=0))
    assert_allclose(np.mean(below, axis=0), shares, atol=0.03)
    assert (np.diff(model.predict(np.random.default_rng(2).normal(size=(2000, 3)))) >= 0).all()
    assert 0 < model.score(X, y) < 1


@pytest.mark.parametrize("sign", [1, -1])
def test_a_quantile_moves_off_a_tie_in_either_direction(sign):
    y = sign * np.where(X[:, 0] > 0.7, 50 + 10 * X[:, 1], 0)
    assert np.abs(learnt("fit", y, loss="absolute_error").predict(X) - y).mean() < 2


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"loss": "quantile", "quantile": [0.9, 0.1]}, X[:, 0], "rising"),
        ({"loss": "quantile", "quantile": [0.1, 0.9]}, X[:, :2], "single target"),
        ({"loss": "tweedie"}, X[:, 0] - 1, "y >= 0"),
        ({"loss": "tweedie", "tweedie_power": 2}, X[:, 0], "tweedie_power"),
        ({"loss": "huber", "huber_delta": [1, 2]}, X[:, 0], "huber_delta"),
        ({"learning_rate": 1e30}, X[:, 0], "learning_rate"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(parameters, y, message):
    with pytest.raises(ValueError, match=message):
        learnt("fit", y, **parameters)
