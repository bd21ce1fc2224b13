import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import mean_poisson_deviance, r2_score

from skforest import RandomForestRegressor


@pytest.fixture(scope="module")
def friedman():
    return make_friedman1(1500, noise=0.5, random_state=0)


def test_defaults_are_as_accurate_as_scikit_learns_extra_trees(friedman):
    X, y = friedman
    ours, theirs = (
        forest(30, random_state=0).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
        for forest in (RandomForestRegressor, ExtraTreesRegressor)
    )
    assert ours > theirs - 0.01


def test_an_unrestrained_tree_gives_back_every_target(friedman):
    X, y = friedman
    Y = np.column_stack([y, X[:, 0]])
    model = RandomForestRegressor(2, min_samples_split=2, smoothing=0).fit(X, Y)
    np.testing.assert_allclose(model.predict(X), Y)
    np.testing.assert_array_equal(model.n_leaves_, [1500, 1500])
    np.testing.assert_array_equal(model.n_nodes_, [2999, 2999])
    np.testing.assert_array_equal(model.impurity_, [0, 0])
    assert (model.depth_ >= 11).all()


def test_importances_find_the_columns_that_matter(friedman):
    importances = RandomForestRegressor(10, random_state=0).fit(*friedman).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances[:5].min() > 2 * importances[5:].max()


def test_a_tree_keeps_to_its_columns_through_fit_and_a_stream(friedman):
    X, y = friedman
    model = RandomForestRegressor(1, max_features_per_tree=0.3, random_state=0)
    chosen = np.flatnonzero(model.fit(X[:500], y[:500]).feature_importances_)
    model.partial_fit(X[500:1000], y[500:1000]).partial_fit(X[1000:], y[1000:])
    assert len(chosen) == 3
    np.testing.assert_array_equal(np.flatnonzero(model.feature_importances_), chosen)


def test_a_warm_start_gives_the_forest_that_one_fit_would(friedman):
    X, y = friedman
    whole = RandomForestRegressor(7, random_state=0).fit(X, y)
    warm = RandomForestRegressor(3, random_state=0, warm_start=True).fit(X, y)
    np.testing.assert_array_equal(
        warm.set_params(n_estimators=7).fit(X, y).predict(X), whole.predict(X)
    )
    with pytest.warns(UserWarning, match="without increasing n_estimators"):
        warm.fit(X, y)
    with pytest.raises(ValueError, match="n_estimators=2 must be at least"):
        warm.set_params(n_estimators=2).fit(X, y)


@pytest.mark.parametrize(
    ("method", "parameters", "message"),
    [
        ("fit", {"oob_score": True, "bootstrap": False}, "oob_score needs"),
        ("fit", {"criterion": "absolute_error"}, "BoostedTreesRegressor"),
        ("fit", {"min_weight_fraction_leaf": 0.6}, "min_weight_fraction_leaf"),
        ("partial_fit", {"monotonic_cst": [1, 0]}, "monotonic_cst has 2 entries"),
        ("fit", {"max_samples": 5000}, "max_samples is 5000"),
        ("partial_fit", {"max_samples": 50}, "max_samples=50 is a number of rows"),
    ],
)
def test_parameters_without_a_meaning_are_refused(friedman, method, parameters, message):
    with pytest.raises(ValueError, match=message):
        getattr(RandomForestRegressor(2, **parameters), method)(*friedman)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_outputs_in_very_different_units_are_all_learnt(form, method):
    X = np.random.default_rng(0).random((1500, 8))
    Y = X[:, :3] * [1e-4, 1, 1e7]
    model = RandomForestRegressor(8, n_jobs=1, random_state=0)
    getattr(model, method)(form(X[:1000]), Y[:1000])
    assert r2_score(Y[1000:], model.predict(X[1000:]), multioutput="raw_values").min() > 0.9


def test_hundreds_of_rare_levels_are_learnt_and_an_identifier_is_not():
    rng = np.random.default_rng(0)
    seller, x = rng.integers(500, size=4000), rng.random(4000)
    X = pd.DataFrame({"x": x, "seller": pd.Categorical(seller), "id": pd.Categorical(range(4000))})
    y = rng.normal(size=500)[seller] + x + rng.normal(0, 0.4, 4000)
    model = RandomForestRegressor(15, n_jobs=1, random_state=0).fit(X[:3000], y[:3000])
    assert model.score(X[3000:].assign(id=X["id"][0]).astype(X.dtypes), y[3000:]) > 0.68
    assert model.feature_importances_[2] < 0.01


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_the_poisson_criterion_reduces_the_deviance_and_predicts_no_rate_of_zero(method):
    rng = np.random.default_rng(0)
    X = rng.random((1000, 3))
    y = rng.poisson(np.exp(5 * X[:, 0] - 3))
    model = RandomForestRegressor(1, criterion="poisson", smoothing=0, min_samples_split=2)
    predicted = getattr(model.set_params(random_state=0), method)(X, y).predict(X)
    assert predicted.min() > 0
    assert model.impurity_[0] == pytest.approx(mean_poisson_deviance(y, predicted) / 2)
    with pytest.raises(ValueError, match="at least 0"):
        getattr(model, method)(X, y - 1)


@pytest.mark.parametrize("chunk", [1, 200])
def test_a_forest_without_a_store_holds_no_rows_values(chunk):
    rng = np.random.default_rng(0)
    X = rng.normal(5e4, 1e4, (600, 4))
    model = RandomForestRegressor(4, replay_size=0, random_state=0)
    for start in range(0, 600, chunk):
        model.partial_fit(X[start : start + chunk], X[start : start + chunk, 0] // 100)
    saved = pickle.dumps(model)
    assert not any(value.tobytes() in saved for value in X[5::10].ravel())
    assert model.score(X, X[:, 0] // 100) > 0.8
