import numpy as np
import pytest
from numpy.testing import assert_allclose

from skforest import RandomForestClassifier, RandomForestRegressor
from skforest._kernels.forest.moves import moved_values
from skforest._kernels.forest.passes import shrink_downwards, sum_upwards
from skforest._model.editing import parents


def twin(tree, leaves, errors, shares, movable, bounds, prior_rows, classifying):
    left, value, weight = tree.array("left"), tree.array("value"), tree.array("weight")[:, None]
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
@pytest.mark.parametrize("classifying", [False, True])
def test_a_tree_moves_as_its_twin_does(classifying, min_samples_split):
    rng = np.random.default_rng(0)
    X, y = rng.random((200, 2)), rng.integers(3, size=200)
    kind = RandomForestClassifier if classifying else RandomForestRegressor
    forest = kind(1, min_samples_split=min_samples_split, smoothing=2, random_state=0).fit(X, y)
    (tree,) = forest._model.trees
    leaves = rng.choice(np.flatnonzero(tree.array("left") == 0), 90).astype(np.int32)
    errors = rng.normal(np.arange(1, tree.n_values + 1) / 3, 0.3, (90, tree.n_values))
    movable = tree.array("weight") * rng.random(tree.n_nodes)
    bounds = np.repeat([[0.0], [1 if classifying else 1.5]], tree.n_values, axis=1)
    arguments = tree, leaves, errors, rng.uniform(0.5, 2, 90), movable, bounds, 10.0, classifying
    for found, expected in zip(moved_values(*arguments), twin(*arguments), strict=True):
        assert_allclose(found, expected)
