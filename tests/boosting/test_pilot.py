import numpy as np
import pytest
from sklearn.datasets import make_friedman1

from skforest import BoostedTreesRegressor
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
