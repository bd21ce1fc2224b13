"""scikit-learn's limits on a forest's trees, in `fit` and in streams."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support import forests

from skforest import RandomForestClassifier, RandomForestRegressor

PLAIN = {"min_samples_split": 2, "smoothing": 0, "n_jobs": 1, "random_state": 0}
STREAMS = {
    "fit": (1200, {}),
    "stream": (0, {}),
    "after fit": (500, {}),
    "one pass": (0, {"replay_size": 0, "max_leaf_nodes": 150}),
    "forgetting": (500, {"replay_size": 200, "half_life": 300}),
}


def wavy(n_rows=1200):
    """The target rises with column 0 and falls with column 1, but only on the whole."""
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 3))
    y = 3 * X[:, 0] + np.sin(20 * X[:, 0]) / 2 - 2 * X[:, 1] + X[:, 2] + rng.normal(0, 0.3, n_rows)
    X[rng.random(n_rows) < 0.03, 0] = np.nan
    return X, y


def learning(model, X, y, n_fitted):
    """Yield the model after `fit` on the first rows, and after each update on the others."""
    if n_fitted:
        yield model.fit(X[:n_fitted], y[:n_fitted])
    classes = {"classes": np.unique(y)} if is_classifier(model) else {}
    for start in range(n_fitted, len(y), 100):
        yield model.partial_fit(X[start : start + 100], y[start : start + 100], **classes)


def least_step(model, column, direction):
    rows = np.random.default_rng(1).random((15, 1, 3)).repeat(60, axis=1)
    rows[:, :, column] = np.linspace(-0.2, 1.5, 60)
    rows = rows.reshape(-1, 3)
    outputs = model.predict_proba(rows)[:, 1] if is_classifier(model) else model.predict(rows)
    return (direction * np.diff(outputs.reshape(15, 60))).min()


@pytest.mark.parametrize("way", STREAMS)
@pytest.mark.parametrize("forest", [RandomForestRegressor, RandomForestClassifier])
def test_a_forest_is_monotone_after_every_call(forest, way):
    (X, y), (n_fitted, given) = wavy(), STREAMS[way]
    X[900:, 0] += 0.3 * (way != "fit")  # a new range, in which the trend is broken
    model = forest(3, monotonic_cst=[1, -1, 0], smoothing=3, n_jobs=1, random_state=0, **given)
    y = y > 1 if is_classifier(model) else y
    for _ in learning(model, X, y, n_fitted):
        assert min(least_step(model, 0, 1), least_step(model, 1, -1)) >= -1e-12
    assert model.score(X, y) > (0.75 if is_classifier(model) else 0.5)
    if is_classifier(model):
        np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_a_constraint_that_is_true_costs_little_beside_strong_free_columns():
    X = np.random.default_rng(0).random((3000, 3))
    y = 4 * X[:, 0] + np.sin(9 * X[:, 1]) + X[:, 2]
    model = RandomForestRegressor(8, monotonic_cst=[1, 0, 0], **PLAIN).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.93


def test_a_sparse_forest_is_monotone_after_saving_and_a_change_of_settings():
    X, y = wavy()
    X = sparse.csr_array(X * (X > 0.2))
    model = RandomForestRegressor(3, monotonic_cst=[1, 0, 0], **PLAIN).partial_fit(X[:400], y[:400])
    model = pickle.loads(pickle.dumps(model)).set_params(max_depth=30)
    assert least_step(model.partial_fit(X[400:], y[400:]), 0, 1) >= -1e-12


def test_columns_are_constrained_by_name_and_an_ordered_categorical_by_its_order():
    X, y = wavy()
    sizes = ["small", "medium", "large"]
    size = pd.Categorical.from_codes((3 * X[:, 2]).astype(int), sizes, ordered=True)
    frame = pd.DataFrame({"x": X[:, 1], "size": size})
    model = RandomForestRegressor(3, monotonic_cst={"size": -1}, **PLAIN).fit(frame, y)
    outputs = [model.predict(frame.assign(size=level).astype(frame.dtypes)) for level in sizes]
    assert np.diff(outputs, axis=0).max() <= 1e-12
    with pytest.raises(ValueError, match="has no order"):
        model.fit(frame.assign(size=size.as_unordered()), y)


def test_monotone_constraints_are_refused_for_more_classes_or_outputs():
    X, y = wavy(200)
    with pytest.raises(ValueError, match=r"monotonic_cst.*2 outputs"):
        RandomForestRegressor(2, monotonic_cst=[1, 0, 0]).fit(X, np.c_[y, y])
    model = RandomForestClassifier(2, monotonic_cst=[1, 0, 0]).fit(X, (y > 1) * 1)
    for _ in range(2):  # before a stream has begun, and in it
        with pytest.raises(ValueError, match=r"monotonic_cst.*3 classes"):
            model.partial_fit(X, (y > 1) * 1, classes=[0, 1, 2])
        model.partial_fit(X, (y > 1) * 1)


def targets(kind, y):
    two = np.column_stack([y, 10 * np.sin(3 * y)])
    return {"one": y, "two": two, "classes": np.digitize(y, [0.5, 1.5]), "labels": (two > 1) * 1}[
        kind
    ]


@pytest.mark.parametrize(
    ("kind", "criterion"),
    [
        ("one", "squared_error"),
        ("two", "squared_error"),
        ("one", "poisson"),
        ("classes", "gini"),
        ("classes", "entropy"),
        ("labels", "gini"),
        ("labels", "entropy"),
    ],
)
@pytest.mark.parametrize("name", ["min_impurity_decrease", "ccp_alpha"])
def test_a_gain_has_scikit_learns_unit(name, kind, criterion):
    X, y = wavy()
    X, weight = (X[:, 1:2] > 0.3) * 1.0, 1 + 3 * X[:, 2]  # there is just one split
    y, is_number = targets(kind, abs(y)), kind in ("one", "two")
    theirs = (DecisionTreeRegressor if is_number else DecisionTreeClassifier)(criterion=criterion)
    gain = theirs.cost_complexity_pruning_path(X, y, weight).ccp_alphas[-1]
    ours = RandomForestRegressor if is_number else RandomForestClassifier
    for factor, n_leaves in [(0.99, 2), (1.01, 1)]:
        model = ours(1, criterion=criterion, **{name: factor * gain}, **PLAIN)
        assert model.fit(X, y, weight).n_leaves_ == [n_leaves]


def test_every_split_gains_enough_and_every_leaf_weighs_enough():
    X, y = wavy(3000)
    weight = np.exp(3 * X[:, 2])
    limits = {"min_impurity_decrease": 0.001, "min_weight_fraction_leaf": 0.02}
    model = RandomForestRegressor(3, bootstrap=True, **limits, **PLAIN).fit(X, y, weight)
    for tree in model._model.trees:
        nodes = tree.arrays()
        assert tree.n_leaves > 15
        assert nodes["weight"].min() >= 0.02 * nodes["weight"][0]
        assert nodes["gain"][nodes["left"] > 0].min() >= 0.001 * nodes["weight"][0]


def test_pruning_keeps_the_best_subtree():
    batch = forests.mixed_batch(600, 0)
    X = np.nan_to_num(batch.table.values)
    y = ((X[:, 0] > 0) ^ (X[:, 3] % 2 > 0)) + 0.1 * batch.y[:, 1]
    given = {"categorical_features": [3, 4], **PLAIN}
    # A tiny alpha grows the same tree as any other, and prunes next to nothing.
    full = RandomForestRegressor(1, ccp_alpha=1e-30, **given).fit(X, y)._model.trees[0].arrays()

    def best(node):
        left = full["left"][node]
        return left and max(0, full["gain"][node] / 600 - 0.004 + best(left) + best(left + 1))

    model = RandomForestRegressor(1, ccp_alpha=0.004, **given).fit(X, y)
    error = np.mean((model.predict(X) - y) ** 2)
    assert y.var() - error - 0.004 * (model.n_leaves_[0] - 1) == pytest.approx(best(0), rel=1e-5)
    assert model.impurity_[0] == pytest.approx(error, rel=1e-5)


def test_pruning_keeps_a_weak_split_above_strong_ones_and_a_least_gain_does_not():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (20, 1))
    for name, n_leaves in [("ccp_alpha", 4), ("min_impurity_decrease", 1)]:
        model = RandomForestClassifier(1, **{name: 0.05}, **PLAIN).fit(X, X[:, 0] ^ X[:, 1])
        assert model.n_leaves_ == [n_leaves]


@pytest.mark.parametrize("way", ["stream", "after fit", "one pass", "forgetting"])
@pytest.mark.parametrize(
    "limit",
    [{"ccp_alpha": 0.01}, {"min_impurity_decrease": 0.01}, {"min_weight_fraction_leaf": 0.05}],
    ids=str,
)
def test_a_stream_keeps_its_trees_about_as_small_as_fit_does(limit, way):
    (X, y), (n_fitted, given) = wavy(), STREAMS[way]
    fitted = RandomForestRegressor(4, **limit, **PLAIN).fit(X, y)
    *_, model = learning(RandomForestRegressor(4, **limit, **PLAIN, **given), X, y, n_fitted)
    assert 0.5 < model.n_leaves_.sum() / fitted.n_leaves_.sum() < 2.5
    assert model.score(X, y) > fitted.score(X, y) - 0.1


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_each_bootstrap_is_balanced_under_balanced_subsample(method):
    X, y = wavy()
    y, classes = y > 2.8, {"classes": [False, True]} if method == "partial_fit" else {}
    shares = {}
    for class_weight in ("balanced", "balanced_subsample"):
        model = RandomForestClassifier(5, bootstrap=True, class_weight=class_weight, **PLAIN)
        trees = getattr(model, method)(X, y, **classes)._model.trees
        shares[class_weight] = [tree.array("value")[0, 1] for tree in trees]
    np.testing.assert_allclose(shares["balanced_subsample"], 0.5)
    assert np.ptp(shares["balanced"]) > 0.01
