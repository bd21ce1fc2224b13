import numpy as np
import pytest
from support import forests

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._data.tasks import Regression
from skforest._forest import pilot
from skforest._forest.fit import fit_forest
from skforest._forest.settings import ForestSettings
from skforest._kernels.forest.pilot import regularized_losses

AUTO = ForestSettings(1, min_samples_split="auto", smoothing="auto")


def regularized(tree, X, min_samples_split, smoothing):
    weight, values = tree.array("weight"), tree.array("value")
    predicted, parents = np.tile(values[0], (len(X), 1)), forests.parents(tree)
    for node, rows in list(enumerate(forests.rows_by_node(tree, X)))[1:]:
        if weight[parents[node]] >= min_samples_split:
            share = weight[node] / (weight[node] + smoothing)
            predicted[rows] += share * (values[node] - predicted[rows])
    return predicted


@pytest.mark.parametrize("n_classes", [0, 3])
def test_losses_are_those_of_trees_that_were_held_back(n_classes):
    batch, new = (forests.mixed_batch(200, n_classes, seed=seed) for seed in (0, 1))
    trees = fit_forest(batch, ForestSettings(3), forests.task_for(batch, n_classes), 0, None).trees
    ladder = np.array([(2, 0), (10, 1), (40, 3)], float)
    rules = forests.rules_for(new, n_classes)
    errors, variances = np.sum(regularized_losses(trees, new, rules, ladder, 2), axis=1)
    for regularization, error, variance in zip(ladder, errors, variances, strict=True):
        each = np.array([regularized(tree, new.table.values, *regularization) for tree in trees])
        y = forests.targets(new, n_classes)
        assert error == pytest.approx(np.square(each.mean(axis=0) - y).sum(), rel=1e-3)
        assert variance == pytest.approx(each.var(axis=0, ddof=1).sum(), rel=1e-2)


def test_noisy_targets_get_larger_leaves_than_clean_ones():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 3))
    chosen = []
    for noise in (0, 3):
        y = np.sin(6 * X).sum(axis=1) + rng.normal(0, noise, 3000)
        batch = Rows(Table(X, np.zeros(3, np.int32)), y[:, None], np.ones(3000))
        chosen.append(pilot.choose(batch, AUTO, Regression(1), 0).min_samples_split)
    assert chosen[0] <= 4
    assert chosen[1] >= 20


def test_what_the_user_sets_is_not_replaced():
    settings = pilot.resolve(
        ForestSettings(1, min_samples_split=7, smoothing="auto"), pilot.LADDER[-1]
    )
    assert (settings.min_samples_split, settings.smoothing) == (7, 80)
