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
        BoostedTreesRegressor(loss=loss, random_state=0) for loss in (squared, "squared_error")
    )
    assert_allclose(own.fit(X, y).predict(X), named.fit(X, y).predict(X), rtol=1e-3)
    assert_allclose(own.validation_score_, named.validation_score_, rtol=1e-2)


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
