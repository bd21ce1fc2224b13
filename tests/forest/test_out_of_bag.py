import pickle

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import mean_absolute_error

from skforest import RandomForestClassifier, RandomForestRegressor

FULL = {"min_samples_split": 2, "smoothing": 0, "random_state": 0}


@pytest.fixture(scope="module")
def friedman():
    return make_friedman1(1500, noise=0.5, random_state=0)


@pytest.fixture(scope="module")
def noise():
    """A full tree gives back the targets that it has learnt, and can foretell no others."""
    rng = np.random.default_rng(0)
    return rng.random((400, 3)), rng.normal(size=400)


@pytest.mark.parametrize("bagging", [{}, {"max_samples": 0.6}, {"max_samples": 600}])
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
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        RandomForestRegressor(1, bootstrap=True, oob_score=True).fit(*friedman)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ({}, {"random_state": 1}),
        ({"max_samples": 0.7}, {"max_samples": 0.3}),
        ({"max_samples": 0.5}, {"bootstrap": True}),
        ({"oob_score": False}, {"oob_score": True}),
        ({"oob_score": False, "bootstrap": True}, {"oob_score": True, "random_state": 1}),
    ],
)
def test_after_a_warm_start_each_row_is_scored_by_all_the_trees_that_lack_it(noise, first, later):
    X, y = noise
    model = RandomForestRegressor(25, warm_start=True, **{"oob_score": True, **FULL, **first})
    model = pickle.loads(pickle.dumps(model.fit(X, y)))
    model.set_params(n_estimators=50, **later).fit(X, y)
    each = np.column_stack(
        [
            model._model.trees[i].array("value")[leaves, 0]
            for i, leaves in enumerate(model.apply(X).T)
        ]
    )
    lacks = ~np.isclose(each, y[:, None], rtol=0, atol=1e-12)
    np.testing.assert_allclose(model.oob_prediction_, np.mean(each, axis=1, where=lacks))
    for rows, lacked in zip(model.estimators_samples_, lacks.T, strict=True):
        np.testing.assert_array_equal(np.unique(rows), np.flatnonzero(~lacked))


@pytest.mark.parametrize("change", ["order", "more", "weights", "update"])
def test_trees_that_may_have_learnt_any_row_have_no_say(noise, change):
    X, y = noise
    model = RandomForestRegressor(25, oob_score=True, warm_start=True, **FULL)
    rows = {"order": slice(None, None, -1), "more": slice(50, None)}.get(change, slice(None))
    model.fit(X[rows], y[rows], np.arange(400) > 0 if change == "weights" else None)
    if change == "update":
        model.partial_fit(X, y)
    assert model.set_params(n_estimators=50).fit(X, y).oob_score_ < 0


def test_the_samples_name_the_callers_rows_as_often_as_they_were_drawn(noise):
    X, y = noise
    kept = np.arange(400) % 4 > 0
    model = RandomForestRegressor(3, bootstrap=True, max_samples=2.0, **FULL).fit(X, y, kept)
    for rows, tree in zip(model.estimators_samples_, model._model.trees, strict=True):
        assert kept[rows].all()
        assert len(rows) == tree.array("weight")[0] == pytest.approx(600, rel=0.15)
        assert y[rows].mean() == pytest.approx(tree.array("value")[0, 0])
    assert not hasattr(model.partial_fit(X, y), "estimators_samples_")
