import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.boosting import PLAIN, classes_of, small_table

from skforest import BoostedTreesClassifier
from skforest._boosting.refresh import decay
from skforest._kernels.boosting.leaves import settle
from skforest._kernels.boosting.refresh import Refresher

X, SIGNAL = small_table()


@pytest.fixture(params=["tree_per_class", "diagonal_hessian"])
def fitted(request):
    model = BoostedTreesClassifier(**PLAIN, multiclass_strategy=request.param)
    return model.fit(X, classes_of(SIGNAL, 3))


@pytest.mark.parametrize("n_new", [1, 100])
def test_a_step_moves_each_leaf_by_its_gradients_over_its_weight(fitted, n_new):
    trees, leaves = fitted._model.trees, np.ascontiguousarray(fitted.apply(X).T)
    n_old, ridge = len(X) - n_new, 2.0
    g, h = np.random.default_rng(0).normal(size=(n_new, 3)), np.array([0.1, 0.2, 0.3])
    expected = np.zeros((len(X), 3))
    for tree, reached in zip(trees, leaves, strict=True):
        outputs = slice(tree.first_output, tree.first_output + tree.n_values)
        sums = np.zeros((tree.n_nodes, 3))
        np.add.at(sums, reached[n_old:], g)
        weight = tree.array("weight") + np.bincount(reached[n_old:], minlength=tree.n_nodes)
        expected[:, outputs] -= (sums / (weight[:, None] * h + ridge))[reached, outputs]

    before, new_first = fitted.decision_function(X), np.roll(np.arange(len(X)), n_new)
    refresher = Refresher(trees, np.ascontiguousarray(leaves.T), 3, n_old)
    refresher.weigh(n_old, np.ones(n_new))
    assert_allclose(refresher.try_step(n_old, g, h, ridge), expected[new_first], atol=1e-12)
    refresher.step(n_old, g, h, ridge)
    raw = np.tile(fitted._model.baseline, (len(X), 1))
    refresher.add_values(n_old, len(X), raw)
    assert_allclose(raw, (before + expected)[new_first], atol=1e-12)
    assert_allclose(fitted.decision_function(X), before, atol=0)
    refresher.commit(1.0)
    assert_allclose(fitted.decision_function(X), before + expected, atol=1e-12)


def test_inner_nodes_become_the_sum_and_the_mean_of_their_leaves(fitted):
    tree = fitted._model.trees[0]
    is_leaf, weight = tree.array("left") == 0, tree.array("weight")
    decay(fitted._model, 0.5)
    settle(tree, None)
    assert_allclose(tree.array("weight"), weight / 2)
    value = tree.array("value")
    assert_allclose(value[0], np.average(value[is_leaf], 0, weight[is_leaf]), atol=1e-12)
