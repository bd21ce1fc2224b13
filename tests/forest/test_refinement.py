import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skforest import RandomForestClassifier, RandomForestRegressor
from skforest._forest import learner
from skforest._kernels.forest.refine import Refiner, forest_means

SMALL = {"n_estimators": 8, "max_leaf_nodes": 30, "replay_size": 1000, "random_state": 0}


def additive(n_rows, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_rows, 10))
    return X, X.sum(axis=1)


def streamed(model, X, y, **arguments):
    for start in range(0, len(y), 500):
        model.partial_fit(X[start : start + 500], y[start : start + 500], **arguments)
    return model


def plain_refine(values, weights, leaves, errors, bounds, classifying):
    low, high, margin = bounds
    for leaf, error in zip(leaves, errors, strict=True):
        value, weight = values[leaf], weights[leaf]
        free = np.minimum(value - low, high - value) * weight > margin
        if classifying and free.any():
            error = error - value * error[free].sum() / value[free].sum()
        value[free] += error[free] / weight
    return values


@pytest.mark.parametrize("classifying", [True, False])
def test_the_kernels_match_numpy(classifying):
    X, total = additive(2000)
    codes = np.digitize(total, [-1, 4])
    if classifying:
        forest = RandomForestClassifier(**SMALL).fit(X, codes)
    else:
        forest = RandomForestRegressor(**SMALL).fit(X, np.eye(3)[codes])
    trees, leaves = forest._model.trees, np.ascontiguousarray(forest.apply(X[:200]), np.int32)
    before = [tree.array("value").copy() for tree in trees]
    means = np.mean([values[at] for values, at in zip(before, leaves.T, strict=True)], axis=0)
    found = np.zeros_like(means)
    forest_means(trees, leaves, found)
    assert_allclose(found, means)

    errors, bounds = np.eye(3)[codes[:200]] - means, np.repeat([[0.0], [1], [8]], 3, axis=1)
    Refiner(trees, forest._schema.read(X[:200]), leaves, errors, bounds, classifying)()
    for tree, values, at in zip(trees, before, leaves.T, strict=True):
        weights, after = tree.array("weight"), tree.array("value")
        assert 0 < np.mean(after[at] != values[at]) < 1
        wider = bounds + np.array([[0], [0], [tree.smoothing]])
        assert_allclose(after, plain_refine(values, weights, at, errors, wider, classifying))


def test_a_forest_with_no_leaves_left_still_improves(monkeypatch):
    (X, y), (X_new, y_new) = additive(30_000), additive(2000, seed=1)
    refined = streamed(RandomForestRegressor(**SMALL), X, y)
    monkeypatch.setattr(learner, "refiner", lambda *_: lambda: None)
    plain = streamed(RandomForestRegressor(**SMALL), X, y)
    assert 1 - refined.score(X_new, y_new) < 0.85 * (1 - plain.score(X_new, y_new))


def test_predictions_stay_in_the_range_of_the_targets():
    X, total = additive(30_000)
    forest = streamed(RandomForestRegressor(**SMALL), X, np.clip(total, 0, 2))
    values = np.concatenate([tree.array("value") for tree in forest._model.trees])
    assert values.min() >= 0
    assert values.max() <= 2


def test_probabilities_stay_whole_and_a_rare_class_keeps_its_rate():
    X, total = additive(60_000)
    y = np.where(np.random.default_rng(1).random(len(X)) < 0.001, 2, total > 0)
    forest = streamed(RandomForestClassifier(**SMALL), X, y, classes=[0, 1, 2])
    probabilities = forest.predict_proba(X)
    assert_array_equal(probabilities >= 0, True)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(probabilities.mean(axis=0), np.bincount(y) / len(y), rtol=0.1)
