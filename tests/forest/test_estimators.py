import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import mean_absolute_error, r2_score

from skforest import RandomForestClassifier, RandomForestRegressor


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
    "bagging", [{"bootstrap": True}, {"max_samples": 0.6}, {"max_samples": 600}]
)
def test_the_out_of_bag_score_foretells_the_held_out_one(bagging):
    X, y = make_classification(3000, flip_y=0.2, random_state=0)
    model = RandomForestClassifier(
        40, min_samples_split=2, smoothing=0, oob_score=True, random_state=0, **bagging
    )
    model.fit(X[:1000], y[:1000])
    assert model.oob_score_ == pytest.approx(model.score(X[1000:], y[1000:]), abs=0.04)
    assert model.oob_score_ < model.score(X[:1000], y[:1000]) - 0.05
    np.testing.assert_allclose(model.oob_decision_function_.sum(axis=1), 1)


def test_out_of_bag_predictions_keep_the_callers_rows_and_go_at_an_update(friedman):
    X, y = friedman
    kept = np.arange(len(y)) % 3 > 0
    model = RandomForestRegressor(
        30, max_samples=0.5, oob_score=mean_absolute_error, random_state=0
    )
    model.fit(X, y, sample_weight=kept)
    np.testing.assert_array_equal(np.isnan(model.oob_prediction_), ~kept)
    assert model.oob_score_ == mean_absolute_error(y[kept], model.oob_prediction_[kept])
    assert not hasattr(model.partial_fit(X[:5], y[:5]), "oob_score_")


def test_too_few_trees_for_an_out_of_bag_score_draw_a_warning(friedman):
    with pytest.warns(UserWarning, match="no OOB score"):
        RandomForestRegressor(1, bootstrap=True, oob_score=True).fit(*friedman)


@pytest.mark.parametrize(
    ("method", "parameters", "message"),
    [
        ("fit", {"oob_score": True}, "oob_score needs"),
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
