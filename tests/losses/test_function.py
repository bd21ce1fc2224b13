import copy
import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from support.estimators import fingerprint, reloaded

from skforest import BoostedTreesClassifier, BoostedTreesRegressor

X = np.random.default_rng(0).random((600, 3))
y = 300 * X[:, 0] + np.random.default_rng(1).normal(1000, 10, 600)
QUICK = {"n_estimators": 15, "learning_rate": 0.3, "l2_regularization": 1.0, "random_state": 0}


def squared(y, raw, factor=1.0):
    return factor * (raw - y), np.full_like(raw, factor)


def cross_entropy(y, raw):
    p = expit(raw) if raw.ndim == 1 else softmax(raw, axis=1)
    return p - (y if raw.ndim == 1 else np.eye(raw.shape[1])[y]), p * (1 - p)


def test_a_function_gives_the_model_of_the_loss_that_it_spells_out():
    own, named = (
        BoostedTreesRegressor(loss=loss, learning_rate=0.2, random_state=0)
        for loss in (squared, "squared_error")
    )
    assert_allclose(own.fit(X, y).predict(X), named.fit(X, y).predict(X), rtol=1e-3)
    assert_allclose(own.validation_score_, named.validation_score_, rtol=1e-2)


def absolute(y, raw):
    return np.sign(raw - y), np.ones_like(raw)


def log_cosh(y, raw):
    return np.tanh(raw - y), 1 - np.tanh(raw - y) ** 2


def relative(y, raw):
    return (raw - y) / y**2, 1 / y**2


def learnt(model, method, targets):
    if method == "fit":
        return model.fit(X, targets)
    return model.partial_fit(X[:500], targets[:500]).partial_fit(X[500:], targets[500:])


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("function", [squared, absolute, cross_entropy])
def test_a_constant_factor_on_a_function_changes_nothing(function, method):
    def raw_scores(factor):
        given = {"loss": lambda y, raw: factor * np.array(function(y, raw)), "n_estimators": 10}
        if function is not cross_entropy:
            return learnt(BoostedTreesRegressor(**given, random_state=0), method, y).predict(X)
        model = BoostedTreesClassifier(**given, random_state=0).fit(X[:300], y[:300] > 1100)
        return getattr(model, method)(X, y > 1100).decision_function(X)

    assert_allclose(raw_scores(2.0**-30), raw_scores(1), rtol=1e-6)
    assert_allclose(raw_scores(2.0**20), raw_scores(1), rtol=1e-6)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(("unit", "shift"), [(1e-6, 0), (1e4, 0), (1, 1e9)])
@pytest.mark.parametrize("function", [absolute, log_cosh, relative])
def test_a_function_works_in_any_unit(function, unit, shift, method):
    model = BoostedTreesRegressor(loss=function, n_estimators=20, learning_rate=0.3, random_state=0)
    predicted = learnt(model, method, unit * y + shift).predict(X)
    assert np.abs((predicted - shift) / unit - y).mean() < 12


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_a_function_without_curvature_starts_from_the_best_constant(share, unit):
    def pinball(y, raw):
        return (raw > y) - share, np.ones_like(raw)

    offset = unit * 500 * X[:, 1]
    model = BoostedTreesRegressor(loss=pinball, n_estimators=1, learning_rate=1e-9)
    start = model.fit(X, unit * y + offset, offset=offset).predict(X[:1]) / unit
    assert np.mean(y < start) == pytest.approx(share, abs=2 / len(y))


def test_a_function_of_a_softmax_starts_from_the_best_constant():
    def first_class_counts_more(y, raw):
        return np.where(y == 0, 5, 1)[:, None] * np.array(cross_entropy(y, raw))

    labels = np.arange(600) % 3
    model = BoostedTreesClassifier(loss=first_class_counts_more, n_estimators=1, learning_rate=1e-9)
    assert_allclose(model.fit(X, labels).predict_proba(X[:1])[0], [5 / 7, 1 / 7, 1 / 7], rtol=1e-5)


@pytest.mark.parametrize("given", [{"loss": absolute}, {"loss": "huber", "huber_delta": 0.01}])
def test_a_loss_without_curvature_fits_both_parts_of_a_target_that_is_mostly_zero(given):
    is_large = X[:, 1] > 0.8
    model = BoostedTreesRegressor(**given, n_estimators=100, random_state=0).fit(X, y * is_large)
    errors = np.abs(model.predict(X) - y * is_large)
    assert np.median(errors[~is_large]) < 2
    assert np.median(errors[is_large]) < 20


def test_a_function_of_logs_starts_near_its_targets():
    model = BoostedTreesRegressor(loss=lambda y, raw: (np.exp(raw) - y, np.exp(raw)), **QUICK)
    assert np.abs(np.exp(model.fit(X, y).predict(X)) - y).mean() < 12


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifiers_function_gets_codes_and_gives_probabilities(n_classes):
    labels = np.array(["a", "b", "c"])[(X[:, 0] * n_classes).astype(int)]
    model = BoostedTreesClassifier(loss=cross_entropy, **QUICK).fit(X[:400], labels[:400])
    assert model.partial_fit(X[400:], labels[400:]).score(X, labels) > 0.97
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("broken", "error", "message"),
    [
        (lambda y, raw: 1 / 0, ZeroDivisionError, "given as loss"),
        (lambda y, raw: (raw * np.nan, raw), ValueError, "gradient that is NaN"),
        (lambda y, raw: (raw - y, 0 * raw), ValueError, "return ones"),
        (lambda y, raw: (raw[:, None], raw), ValueError, "shape of raw"),
        (lambda y, raw: None, ValueError, "two arrays"),
    ],
)
def test_a_broken_function_gives_a_clear_error_and_loses_nothing(method, broken, error, message):
    functions = [squared]
    model = BoostedTreesRegressor(loss=lambda y, raw: functions[-1](y, raw), **QUICK)
    before = fingerprint(model.partial_fit(X, y))
    functions.append(broken)
    with pytest.raises(error, match=message):
        getattr(model, method)(X, y)
    assert fingerprint(model) == before


@pytest.mark.parametrize("loss", [squared, partial(squared, factor=2.0)])
def test_a_saved_model_finds_its_function_again(loss):
    model = BoostedTreesRegressor(loss=loss, **QUICK).partial_fit(X[:300], y[:300])
    twin = reloaded(model).partial_fit(X[300:], y[300:])
    assert_array_equal(twin.predict(X), model.partial_fit(X[300:], y[300:]).predict(X))


def test_a_model_predicts_where_its_function_is_missing_and_learns_once_it_is_back():
    model = BoostedTreesRegressor(loss=lambda y, raw: squared(y, raw), **QUICK).partial_fit(X, y)
    assert copy.deepcopy(model).loss is model.loss
    twin = pickle.loads(pickle.dumps(reloaded(model)))
    assert_array_equal(twin.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="set_params"):
        twin.partial_fit(X, y)
    twin.set_params(loss=squared).partial_fit(X, y)
    assert_array_equal(twin.predict(X), model.partial_fit(X, y).predict(X))


def test_a_model_predicts_where_the_function_of_its_partial_is_missing(monkeypatch):
    model = BoostedTreesRegressor(loss=partial(squared), **QUICK).fit(X, y)
    saved = pickle.dumps(model)
    monkeypatch.delitem(globals(), "squared")
    assert_array_equal(pickle.loads(saved).predict(X), model.predict(X))
