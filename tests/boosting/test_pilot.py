import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.metrics import r2_score

from skforest import BoostedTreesClassifier, BoostedTreesRegressor
from skforest._boosting import rates
from skforest._boosting.settings import Settings
from skforest._boosting.stopping import History, smoothed

X, y = make_friedman1(800, noise=1, random_state=0)


def rounds_until_exhausted(scores, is_smoothed):
    remaining = iter(scores)
    history = History(lambda *_: next(remaining), False, True, 15, 0.0, is_smoothed)
    while not history.exhausted:
        history.record(None)
    return len(history.watched)


def test_a_lucky_round_does_not_end_a_pilot_that_is_still_learning():
    scores = -np.abs(np.arange(300) - 150) / 1000
    scores[30] += 0.03
    assert rounds_until_exhausted(scores, False) < 50
    assert rounds_until_exhausted(scores, True) > 150
    assert 150 <= smoothed(scores).argmax() < 180


def test_a_smooth_target_gets_mixed_trees_and_one_that_needs_every_column_greedy_ones():
    model = BoostedTreesRegressor(learning_rate=0.2, cv=2, n_jobs=1, random_state=0)
    assert model.fit(X, y).params_["tree_shape"] == "mixed"
    grid = X.round(1)
    rule = 100.0 * (grid[:, 0] > 0.3) * (grid[:, 1] > 0.6)
    chosen = model.fit(grid, rule).params_
    assert (chosen["tree_shape"], chosen["max_features"]) == ("regular", 1.0)


@pytest.mark.parametrize(("max_depth", "depths"), [(6, [6, 4, 2]), (4, [4, 4, 2]), (1, [1, 1, 1])])
def test_mixed_trees_are_oblivious_deep_and_shallow_in_turn(max_depth, depths):
    model = BoostedTreesRegressor(n_estimators=6, max_depth=max_depth, tree_shape="mixed")
    trees = model.set_params(random_state=0).fit(X, y)._model.trees
    assert [tree.depth for tree in trees] == 2 * depths
    for tree in trees[::3]:
        splits = tree.array("left") != 0
        assert len(set(tree.array("threshold")[splits])) <= max_depth


def test_short_steps_keep_a_model_of_many_classes_from_its_first_mistakes():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(40, 6))
    labels = rng.integers(40, size=3000)
    rows = centres[labels] + 0.4 * rng.normal(size=(3000, 6))
    model = BoostedTreesClassifier(learning_rate=0.3, n_jobs=1, random_state=0)
    short = model.fit(rows[:2000], labels[:2000]).params_
    assert short["max_step"] == 0.6
    errors = [
        1
        - model.set_params(**params)
        .fit(rows[:2000], labels[:2000])
        .score(rows[2000:], labels[2000:])
        for params in (short, short | {"max_step": None})
    ]
    assert errors[0] < 0.9 * errors[1]


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_no_tree_moves_a_prediction_by_more_than_max_step(loss):
    model = BoostedTreesRegressor(n_estimators=5, loss=loss, learning_rate=1, max_step=0.25)
    model.fit(X, y)
    steps = np.diff(list(model.staged_predict(X)), axis=0)
    assert np.abs(steps).max() == pytest.approx(0.25)


def test_the_rate_rises_evenly_over_the_warmup_and_then_stays():
    # A stump parts these two levels exactly, so a round removes its rate's share of the error.
    level = np.tile([0.0, 1.0], 50)
    model = BoostedTreesRegressor(
        n_estimators=8, learning_rate=0.4, warmup_fraction=0.5, l2_regularization=0
    )
    model.fit(level[:, None], level)
    errors = np.array([0.5, *(1 - stage[0] for stage in model.staged_predict([[1.0]]))])
    rates = 1 - errors[1:] / errors[:-1]
    assert rates == pytest.approx([0.05, 0.15, 0.25, 0.35, 0.4, 0.4, 0.4, 0.4], abs=1e-4)


def test_the_rate_grows_evenly_over_the_rounds_of_each_fit():
    level = np.tile([0.0, 1.0], 50)
    model = BoostedTreesRegressor(n_estimators=4, learning_rate=0.1, learning_rate_growth=4)
    model.set_params(l2_regularization=0, warm_start=True).fit(level[:, None], level)
    model.set_params(n_estimators=6).fit(level[:, None], level)
    errors = np.array([0.5, *(1 - stage[0] for stage in model.staged_predict([[1.0]]))])
    assert 1 - errors[1:] / errors[:-1] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.1, 0.4], abs=1e-4)


@pytest.mark.parametrize("distance", [0.5, 6, 30, 100])
@pytest.mark.parametrize(
    "given",
    [{}, {"n_estimators": 500}, {"learning_rate": 0.01}, {"learning_rate_growth": 2.0}],
    ids=str,
)
def test_a_plan_covers_its_distance_and_keeps_what_is_given(distance, given):
    resolved = {"learning_rate": 0.1, "learning_rate_growth": 1.0, "warmup_fraction": 0.0} | given
    plan = rates.covering(distance, Settings(**given), Settings(**resolved), 1000)
    assert rates.distance_of(plan, plan.n_estimators) == pytest.approx(distance)
    assert {name: getattr(plan, name) for name in given} == given


def test_a_clean_target_gets_more_rounds_and_yet_its_first_rounds_are_a_good_model():
    clean = BoostedTreesRegressor(cv=2, n_jobs=1, random_state=0).fit(X[:600], y[:600])
    noise = np.random.default_rng(0).normal(0, 10, 800)
    noisy = BoostedTreesRegressor(cv=2, n_jobs=1, random_state=0).fit(X, y + noise)
    assert clean.n_iter_ > 2 * noisy.n_iter_
    assert r2_score(y[600:], list(clean.staged_predict(X[600:]))[99]) > 0.7


@pytest.mark.parametrize("noise", [0, 10])
def test_given_rounds_get_a_better_model_than_the_usual_rate_makes(noise):
    target = y + np.random.default_rng(0).normal(0, noise, 800)
    planned, usual = (
        BoostedTreesRegressor(n_estimators=150, learning_rate=rate, n_jobs=1, random_state=0)
        for rate in ("auto", 0.1)
    )
    errors = [
        np.mean(np.square(model.fit(X[:600], target[:600]).predict(X[600:]) - y[600:]))
        for model in (planned, usual)
    ]
    assert planned.n_iter_ == 150
    assert errors[0] < 0.85 * errors[1]
    again = BoostedTreesRegressor(n_estimators=150, random_state=0, **planned.params_)
    assert (again.fit(X[:600], target[:600]).predict(X) == planned.predict(X)).all()


def test_rows_for_validation_are_only_scored_without_early_stopping():
    model = BoostedTreesRegressor(n_estimators=60, learning_rate=1, early_stopping=False)
    model.set_params(random_state=0).fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    assert len(model.validation_score_) == model.n_iter_ + 1 == 61


def test_patience_does_not_run_during_a_warmup():
    stopping = {"early_stopping": True, "scoring": "r2", "tol": 0.01, "n_iter_no_change": 2}
    model = BoostedTreesRegressor(n_estimators=100, warmup_fraction=0.5, **stopping)
    assert model.set_params(random_state=0).fit(X, y).n_iter_ >= 45


def test_a_patience_that_is_given_cuts_the_rounds_that_are_given():
    model = BoostedTreesRegressor(n_estimators=500, n_iter_no_change=3, random_state=0)
    assert model.fit(X, y).n_iter_ < 200
    assert model.params_["early_stopping"] is True


def test_the_chosen_parameters_can_be_fitted_with_rows_to_stop_on():
    params = BoostedTreesRegressor(cv=2, n_jobs=1, random_state=0).fit(X[:200], y[:200]).params_
    model = BoostedTreesRegressor(**params, random_state=0)
    model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    assert len(model.validation_score_) == model.n_iter_ + 1
    assert model.score(X[200:], y[200:]) > 0.7


@pytest.mark.parametrize("params", [{}, {"early_stopping": True}, {"n_estimators": 300}])
def test_the_other_rows_are_learnt_beside_a_wild_target(params):
    wild = np.where(np.arange(600) == 17, -1e6, y[:600])
    model = BoostedTreesRegressor(cv=2, n_jobs=1, random_state=0, **params).fit(X[:600], wild)
    assert np.median(np.abs(model.predict(X[600:]) - y[600:])) < 1.7


def test_a_few_large_targets_that_follow_a_rule_are_learnt_in_full():
    is_flagged = np.arange(800) % 300 == 0
    rows = np.column_stack([X, is_flagged])
    model = BoostedTreesRegressor(learning_rate=0.2, n_jobs=1, random_state=0)
    model.fit(rows, y + 1e5 * is_flagged)
    rows[:, -1] = 1
    assert np.median(model.predict(rows)) == pytest.approx(1e5, rel=0.01)


def test_with_nothing_random_the_seed_does_not_round_the_gradients():
    rng = np.random.default_rng(0)
    rows = rng.random((20_000, 4))
    counts = rng.poisson(0.1 + 0.1 * rows[:, 0])
    model = BoostedTreesRegressor(n_estimators=20, max_features=1.0, n_candidates=None)
    a, b = (model.set_params(random_state=s).fit(rows, counts).predict(rows) for s in (0, 1))
    np.testing.assert_array_equal(a, b)
