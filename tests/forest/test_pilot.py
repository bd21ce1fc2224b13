import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GroupKFold
from support import forests

from skforest import RandomForestClassifier, RandomForestRegressor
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
    splits = []
    for noise in (0, 3):
        y = np.sin(6 * X).sum(axis=1) + rng.normal(0, noise, 3000)
        batch = Rows(Table(X, np.zeros(3, np.int32)), y[:, None], np.ones(3000))
        splits.append(pilot.choose(batch, AUTO, Regression(1), 0).min_samples_split)
    assert splits[0] <= 4
    assert splits[1] >= 20


def test_what_the_user_sets_is_not_replaced():
    settings = pilot.resolve(
        ForestSettings(1, min_samples_split=7, smoothing="auto"), pilot.LADDER[-1]
    )
    assert (settings.min_samples_split, settings.smoothing) == (7, 80)


def chosen(X, y, cv="auto", sample_weight=None, **metadata):
    model = RandomForestRegressor(1, cv=cv, n_jobs=1, random_state=0)
    return model.fit(X, y, sample_weight, **metadata).params_


def test_rows_of_one_machine_are_held_out_together_by_whatever_tells_of_them():
    rng = np.random.default_rng(0)
    machine = np.repeat(np.arange(150), 12)
    X = rng.normal(size=(150, 4))[machine] + rng.normal(0, 0.01, (1800, 4))
    y = rng.normal(size=150)[machine]  # nothing carries over to a new machine
    mixed = rng.permutation(1800)
    for params in [
        chosen(X, y),
        chosen(X[mixed], y[mixed]),
        chosen(X[mixed], y[mixed], groups=machine[mixed]),
        chosen(X[mixed], y[mixed], timestamps=machine[mixed]),
        chosen(X[mixed], y[mixed], GroupKFold(3), groups=machine[mixed]),
    ]:
        assert params["min_samples_split"] >= 40


@pytest.mark.parametrize("n_rows", [150, 400, 900, 9000])
def test_noise_gets_large_leaves_at_any_size(n_rows):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 2))
    assert chosen(X, X[:, 0] + rng.normal(size=n_rows))["min_samples_split"] >= 20


def test_a_frequency_table_is_not_smoothed_as_if_it_were_small():
    rng = np.random.default_rng(0)
    cells, n_ill = np.indices((5, 6)).reshape(2, -1).T, rng.integers(100, 900, 30)
    model = RandomForestClassifier(3, random_state=0)
    model.fit(np.tile(cells, (2, 1)), np.repeat([1, 0], 30), np.r_[n_ill, 1000 - n_ill])
    np.testing.assert_allclose(model.predict_proba(cells)[:, 1], n_ill / 1000, atol=0.02)


@pytest.mark.parametrize("given", [{}, {"smoothing": 0.7}])
def test_params_give_the_same_model_again(given):
    batch = forests.mixed_batch(600, 0, weighted=True)
    rows = batch.table.values, batch.y, batch.weight
    first = RandomForestRegressor(3, random_state=0, **given).fit(*rows)
    assert first.params_.keys() == {"min_samples_split", "smoothing"} - given.keys()
    again = clone(first).set_params(**first.params_).fit(*rows)
    np.testing.assert_array_equal(first.predict(rows[0]), again.predict(rows[0]))


@pytest.mark.parametrize("wild", [1e6, -1e6])
def test_one_wild_target_does_not_make_the_others_pass_for_noise(wild):
    X = np.random.default_rng(0).random((1500, 3))
    y = 3 * X[:, 0] + np.sin(6 * X[:, 1])
    targets = np.where(np.arange(1000) == 17, wild, y[:1000])
    model = RandomForestRegressor(20, random_state=0).fit(X[:1000], targets)
    assert np.median(np.abs(model.predict(X[1000:]) - y[1000:])) < 0.2


def test_leaves_are_chosen_for_the_rows_that_a_tree_learns():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (3000, 6)).astype(float)
    y = X[:, 0] + 3 * rng.normal(size=3000)
    model = RandomForestRegressor(20, max_samples=0.1, random_state=0).fit(X, y)
    assert model.predict(X[X[:, 0] == 1]).mean() - model.predict(X[X[:, 0] == 0]).mean() > 0.5
