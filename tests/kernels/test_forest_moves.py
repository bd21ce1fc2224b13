import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from skforest import RandomForestClassifier, RandomForestRegressor
from skforest._kernels.forest.moves import moved_trees
from skforest._kernels.forest.passes import shrink_downwards, sum_upwards
from skforest._model.editing import parents


def twin(tree, reached, leaves, row_weight, errors, are_targets, bounds, prior_rows, classifying):
    left, value, weight = tree.array("left"), tree.array("value"), tree.array("weight")[:, None]
    learnt = np.bincount(leaves, row_weight, len(left)) * (not are_targets)
    movable = np.maximum(weight[:, 0] - learnt, 0) * (1 if reached is None else reached)
    leaves, row_weight = leaves[-len(errors) :], row_weight[-len(errors) :]
    errors, shares = errors - value[leaves] * are_targets, row_weight / row_weight.mean()
    counts, moves = np.zeros((len(left), 1)), np.zeros_like(value)
    np.add.at(counts, leaves, shares[:, None])
    np.add.at(moves, leaves, shares[:, None] * errors)
    for sums in (counts, moves, weight):
        sum_upwards(left, sums)
    moves[0] /= counts[0] + prior_rows
    shrink_downwards(left, counts[:, 0], prior_rows, moves)
    moves *= min(1, (shares @ moves[leaves] ** 2).sum() / (shares @ errors**2).sum())
    sums = value * weight + tree.smoothing * (value - value[parents(left)])
    sums = (sums + moves * movable[:, None]).clip(bounds[0] * weight, bounds[1] * weight)
    if classifying:
        sums *= weight / sums.sum(axis=1, keepdims=True)
    sum_upwards(left, sums)
    sums[0] /= weight[0]
    shrink_downwards(left, weight[:, 0], tree.smoothing, sums)
    return sums.clip(*bounds), weight[:, 0]


@pytest.mark.parametrize("min_samples_split", [5, 1000])
@pytest.mark.parametrize("are_targets", [False, True])
@pytest.mark.parametrize("classifying", [False, True])
def test_trees_move_as_their_twins_do(classifying, are_targets, min_samples_split):
    rng = np.random.default_rng(0)
    X, y = rng.random((200, 2)), rng.integers(3, size=200)
    kind = RandomForestClassifier if classifying else RandomForestRegressor
    forest = kind(3, min_samples_split=min_samples_split, smoothing=2, random_state=0).fit(X, y)
    trees, leaves = forest._model.trees, forest.apply(rng.random((90, 2)))
    before, n_values = [tree.arrays() for tree in trees], trees[0].n_values
    errors = rng.normal(np.arange(1, n_values + 1) / 3, 0.3, (90 if are_targets else 70, n_values))
    reached = [None, *(rng.random(tree.n_nodes) < 0.7 for tree in trees[1:])]
    bounds = np.repeat([[0.0], [1 if classifying else 1.5]], n_values, axis=1)
    lesson = rng.uniform(0.5, 2, 90), errors, are_targets, bounds, 10.0, classifying
    moved = moved_trees(trees, reached, leaves, *lesson, 2)
    for new, *own in zip(moved, trees, reached, leaves.T, strict=True):
        for name, expected in zip(("value", "weight"), twin(*own, *lesson), strict=True):
            assert_allclose(new.array(name), expected, atol=1e-12)
    assert_equal([tree.arrays() for tree in trees], before)
