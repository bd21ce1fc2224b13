import numpy as np
import pytest
from numpy.testing import assert_allclose

from skforest import RandomForestRegressor
from skforest._kernels.forest.passes import shrink_downwards, sum_upwards, worthwhile_splits

RNG = np.random.default_rng(0)
TREE = RandomForestRegressor(1).fit(RNG.random((60, 2)), RNG.random(60))._model.trees[0]
LEFT = TREE.array("left")


def children(node):
    return (LEFT[node], LEFT[node] + 1) if LEFT[node] else ()


def test_sums_go_up():
    def total(node):
        return sum(map(total, children(node))) if LEFT[node] else given[node]

    given = RNG.random((len(LEFT), 2))
    sum_upwards(LEFT, sums := given.copy())
    assert_allclose(sums, [total(node) for node in range(len(LEFT))])


def test_means_are_shrunk_towards_their_parents():
    weight, sums = RNG.random(len(LEFT)), RNG.random((len(LEFT), 2))
    expected = sums.copy()
    for node in range(len(LEFT)):
        for child in children(node):
            expected[child] = (sums[child] + 3 * expected[node]) / (weight[child] + 3)
    shrink_downwards(LEFT, weight, 3, sums)
    assert_allclose(sums, expected)


@pytest.mark.parametrize("cost", [0, 0.4, 0.6, 2])
def test_the_splits_that_remain_are_those_that_repay_their_cost(cost):
    def best(node):
        below = [split for child in children(node) for split in best(child)]
        return [node, *below] if LEFT[node] and (gain[[node, *below]] - cost).sum() > 0 else []

    gain, is_kept = RNG.random(len(LEFT)), np.empty(len(LEFT), np.uint8)
    assert worthwhile_splits(LEFT, gain, cost, np.empty(len(LEFT)), is_kept) == len(best(0))
    assert np.flatnonzero(is_kept).tolist() == sorted(best(0))
