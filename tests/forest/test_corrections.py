import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.estimators import reloaded

from skforest import RandomForestRegressor

RNG = np.random.default_rng(0)
OLD = np.c_[RNG.random(2000), RNG.integers(0, 70, 2000)]
UNLIKE = {"above": [2, 0], "below": [-2, 0], "level": [0, 100]}


def fitted(**parameters):
    options = {"categorical_features": [1], "max_leaf_nodes": 8, "smoothing": 1} | parameters
    return RandomForestRegressor(5, random_state=0, **options).fit(OLD, OLD[:, 0])


@pytest.mark.parametrize("replay_size", [0, 1000])
@pytest.mark.parametrize("how", UNLIKE)
def test_one_call_learns_unlike_rows_and_leaves_the_old_ones_be(how, replay_size):
    model = fitted(replay_size=replay_size).set_params(max_leaf_nodes=40)
    before, new = model.predict(OLD), OLD[:600] + UNLIKE[how]
    model = reloaded(model.partial_fit(new, np.full(600, 5.0)))
    assert_allclose(model.predict(OLD), before, atol=0.1)
    assert np.mean(model.predict(new)) == pytest.approx(5, abs=0.2)
    assert_allclose(model.predict_contributions(new).sum(axis=1), model.predict(new))


@pytest.mark.parametrize("replay_size", [0, "auto"])
def test_updates_keep_predictions_within_the_range_of_the_targets(replay_size):
    y = 1.0 * (OLD[:, 0] + RNG.normal(0, 0.1, len(OLD)) > 0.5)
    model = RandomForestRegressor(5, replay_size=replay_size, random_state=0).fit(
        OLD[:999], y[:999]
    )
    for rows in np.split(np.arange(1000, 2000), 10):
        predicted = model.partial_fit(OLD[rows], y[rows]).predict(OLD)
        assert predicted.min() >= 0
        assert predicted.max() <= 1 + 1e-12


def test_fences_keep_to_the_depth_and_the_budget():
    for limit in ({"max_depth": 2}, {"max_leaf_nodes": 4}):
        model = fitted(**limit).partial_fit(OLD + UNLIKE["level"], OLD[:, 0] + 5)
        assert model.depth_.max() <= limit.get("max_depth", 99)
        assert model.n_leaves_.max() <= 8


def test_a_change_in_time_reaches_every_season_and_leaves_the_past_be():
    day = np.arange(3000)
    X = np.c_[day // 2000, day % 2000 // 170, RNG.random(3000)]
    y = 3 * X[:, 2] + np.sin(X[:, 1]) + 4 * X[:, 0] + RNG.normal(0, 0.1, 3000)
    model = RandomForestRegressor(5, random_state=0).fit(X[:2000], y[:2000])
    for rows in np.split(day[2000:], 10):
        model.partial_fit(X[rows], y[rows])
    late_in_the_year = X[1500:2000]
    assert np.mean(model.predict(late_in_the_year) - y[1500:2000]) == pytest.approx(0, abs=0.1)
    next_year = model.predict(late_in_the_year + np.array([1, 0, 0]))
    assert np.mean(next_year - y[1500:2000]) == pytest.approx(4, abs=0.8)
