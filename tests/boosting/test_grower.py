from dataclasses import replace
from itertools import combinations, count, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss
from support.boosting import PLAIN, BruteForce, classes_of, small_table
from support.simd import same_on_every_path

from skforest import BoostedTreesClassifier, BoostedTreesRegressor, _threads
from skforest._boosting import grower, rules, sums
from skforest._boosting.local import LocalShard
from skforest._data import bins
from skforest._kernels.boosting import grower as kernel
from skforest._kernels.boosting.tree_rows import TreeRows

X, SIGNAL = small_table()
WEIGHT = np.random.default_rng(1).uniform(0.5, 2, len(X))
SHAPES = [
    dict(zip(("tree_shape", "growing", "pruning"), values, strict=True))
    for values in product(
        ("regular", "oblivious"), ("whole_tree", "layer_by_layer"), ("pre", "post")
    )
]


class RowsElsewhere(TreeRows):
    """Local rows, which the kernel does not know as such."""

    def __init__(self, rows):
        for name in vars(TreeRows):
            if not name.startswith("_"):
                setattr(self, name, getattr(rows, name))


def name(parameters):
    return "-".join(f"{key}={value}" for key, value in parameters.items())


def raw(model, X):
    return model._raw(X)


def assert_brute_force(kind, y, X=X, weight=WEIGHT, atol=1e-6, **parameters):
    model = kind(**PLAIN | parameters).fit(X, y, weight)
    expected = BruteForce(model, X, y, weight)
    assert [tree.n_leaves for tree in model._model.trees] == expected.n_leaves
    assert_allclose(raw(model, X), expected.raw, atol=atol)
    return expected.n_leaves


@pytest.mark.parametrize(
    "parameters",
    [
        {"l1_regularization": 4.0},
        {"l2_regularization": 30.0},
        {"min_split_gain": 12.0},
        {"min_child_weight": 40.0},
        {"min_samples_leaf": 30},
        {"max_depth": 1},
        {"max_depth": None, "max_leaf_nodes": 6},
        {"max_leaf_nodes": 6, "growing": "layer_by_layer"},
        {"max_leaf_nodes": 6, "tree_shape": "oblivious"},
        {"monotonic_cst": [-1, 1, 1, 0]},
        {"monotonic_cst": [1, -1, 0, 0], "growing": "layer_by_layer"},
        {"monotonic_cst": [1, 1, 0, -1], "tree_shape": "oblivious"},
    ],
    ids=name,
)
def test_each_limit_agrees_with_brute_force(parameters):
    assert_brute_force(BoostedTreesRegressor, SIGNAL, **parameters)


@pytest.mark.parametrize("shape", SHAPES, ids=name)
def test_shapes_growing_and_pruning_agree_with_brute_force(shape):
    assert_brute_force(BoostedTreesRegressor, SIGNAL, min_split_gain=6.0, **shape)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_log_link_losses_agree_with_brute_force(loss):
    assert_brute_force(BoostedTreesRegressor, np.exp(SIGNAL / 3), loss=loss)


@pytest.mark.parametrize("growing", ["whole_tree", "layer_by_layer"])
@pytest.mark.parametrize(
    "loss", [{"loss": "absolute_error"}, {"loss": "quantile", "quantile": 0.7}]
)
def test_quantile_leaves_agree_with_brute_force(loss, growing):
    parameters = {"growing": growing, "pruning": "post", "min_split_gain": 1.0}
    assert_brute_force(BoostedTreesRegressor, SIGNAL, **loss, **parameters)


def test_two_classes_agree_with_brute_force():
    assert_brute_force(BoostedTreesClassifier, classes_of(SIGNAL, 2), l2_regularization=1.0)


@pytest.mark.parametrize("shape", [SHAPES[0], SHAPES[-1]], ids=name)
@pytest.mark.parametrize("strategy", ["tree_per_class", "diagonal_hessian", "full_hessian"])
def test_multiclass_strategies_agree_with_brute_force(strategy, shape):
    parameters = {"multiclass_strategy": strategy, "l2_regularization": 1.0, "n_estimators": 2}
    assert_brute_force(BoostedTreesClassifier, classes_of(SIGNAL, 3), **parameters, **shape)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("strategy", ["tree_per_class", "diagonal_hessian"])
def test_several_targets_agree_with_brute_force(strategy, loss):
    y = np.column_stack([SIGNAL, np.cos(SIGNAL), SIGNAL * X[:, 3], -SIGNAL, SIGNAL**2])
    y /= y.std(axis=0)  # as the gains of targets on other scales would be
    parameters = {"multiclass_strategy": strategy, "loss": loss, "l1_regularization": 0.5}
    assert_brute_force(BoostedTreesRegressor, y, n_estimators=1, max_depth=2, **parameters)


@pytest.mark.parametrize("n_levels", [4, 7])
def test_categorical_splits_agree_with_trying_every_set(n_levels):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_levels, size=600)
    y = rng.normal(0, 2, n_levels)[codes] + rng.normal(size=600)
    table = np.column_stack([codes, rng.integers(3, size=600)]).astype(float)
    parameters = {"categorical_features": [0], "n_estimators": 1, "max_depth": 2}
    assert_brute_force(BoostedTreesRegressor, y, table, None, **parameters)


def test_post_pruning_keeps_a_split_that_its_children_pay_for():
    table = np.tile([[0.0, 0], [0, 1], [1, 0], [1, 1]], (20, 1))
    y = (table[:, 0] != table[:, 1]) * 1.0
    parameters = PLAIN | {"n_estimators": 1, "learning_rate": 1.0, "min_split_gain": 1.0}
    assert_allclose(BoostedTreesRegressor(**parameters).fit(table, y).predict(table), 0.5)
    pruned = BoostedTreesRegressor(**parameters, pruning="post").fit(table, y)
    assert_allclose(pruned.predict(table), y, atol=1e-9)


def test_a_count_in_an_integer_of_its_own_agrees_with_brute_force(monkeypatch):
    monkeypatch.setattr(sums, "MAX_COUNT_BITS", 0)
    assert_brute_force(BoostedTreesRegressor, SIGNAL)


@pytest.mark.parametrize("count_bits", [0, 24])
@pytest.mark.parametrize(
    "parameters", [*SHAPES[::3], {"monotonic_cst": [0, 1, 1, 0]}, {"max_leaf_nodes": 6}], ids=name
)
def test_values_are_exact_though_gradients_are_narrow(monkeypatch, parameters, count_bits):
    monkeypatch.setattr(sums, "MIN_COARSE_ROWS", 0)
    monkeypatch.setattr(sums, "MAX_COUNT_BITS", count_bits)
    atol = 1e-4 if "monotonic_cst" in parameters else 1e-9  # bounds come from the rounded sums
    assert_brute_force(BoostedTreesRegressor, SIGNAL, atol=atol, min_split_gain=3.0, **parameters)


def test_splits_are_as_good_with_the_few_bits_that_a_huge_table_leaves_a_hessian(monkeypatch):
    def loss():
        model = BoostedTreesClassifier(n_estimators=30, learning_rate=0.3, random_state=0)
        return log_loss(SIGNAL > 0, model.fit(X, SIGNAL > 0).predict_proba(X))

    monkeypatch.setattr(sums, "MIN_COARSE_ROWS", 0)
    usual, of = loss(), sums.Layout.of
    bits = 2 * sums.MAX_COUNT_BITS - len(X).bit_length()
    monkeypatch.setattr(sums.Layout, "of", lambda *given: replace(of(*given), count_bits=bits))
    assert loss() == pytest.approx(usual, rel=0.05)


def test_rounding_leaves_no_split_where_there_is_nothing_to_learn(monkeypatch):
    monkeypatch.setattr(sums, "MIN_COARSE_ROWS", 0)
    model = BoostedTreesRegressor(**PLAIN).fit(X, (X[:, 0] > 1) * 0.7)
    assert [tree.n_leaves for tree in model._model.trees] == [2, 2, 2]


def test_one_huge_weight_or_target_does_not_blind_narrow_gradients():
    table = np.random.default_rng(0).normal(size=(sums.MIN_COARSE_ROWS, 2))
    table[0] = 9
    y, weight = np.sign(table[:, 1]), np.ones(len(table))
    parameters = PLAIN | {"n_estimators": 1, "learning_rate": 1.0, "min_samples_leaf": 1}
    for changed in (weight, y):
        changed[0] = 1e9
        model = BoostedTreesRegressor(**parameters | {"max_depth": 8}).fit(table, y, weight)
        assert np.median(abs(model.predict(table) - y)) < 0.1
        changed[0] = 1


@pytest.mark.parametrize("growing", ["whole_tree", "layer_by_layer"])
def test_projections_choose_good_splits_and_leaves_take_every_outputs_own_step(growing):
    y = classes_of(SIGNAL, 9)
    parameters = PLAIN | {"l2_regularization": 1.0, "growing": growing, "random_state": 0}
    stump = parameters | {"n_estimators": 1, "max_depth": 1}
    model = BoostedTreesClassifier(**stump, multiclass_strategy="projected").fit(X, y, WEIGHT)
    shares, leaves = np.bincount(y, WEIGHT) / WEIGHT.sum(), model.apply(X)[:, 0]
    for leaf in (1, 2):
        weight, own = WEIGHT[leaves == leaf], y[leaves == leaf]
        G = shares * weight.sum() - np.bincount(own, weight, 9)
        H = shares * (1 - shares) * weight.sum()
        assert_allclose(model._model.trees[0].array("value")[leaf], -0.5 * G / (H + 1), atol=1e-9)

    def loss(strategy):
        model = BoostedTreesClassifier(**parameters, multiclass_strategy=strategy).fit(X, y)
        return -np.log(model.predict_proba(X)[np.arange(len(y)), y]).mean()

    assert loss("projected") < 1.1 * loss("diagonal_hessian")


def paths_of(tree, node=0, above=frozenset()):
    left = tree.array("left")[node]
    if not left:
        return [above]
    above |= {tree.array("feature")[node]}
    return paths_of(tree, left, above) + paths_of(tree, left + 1, above)


@pytest.mark.parametrize("max_features", [1.0, 0.5])
@pytest.mark.parametrize("tree_shape", ["regular", "oblivious"])
@pytest.mark.parametrize(
    ("constraint", "sets"),
    [
        ("no_interactions", [{0}, {1}, {2}, {3}]),
        ("pairwise", [set(pair) for pair in combinations(range(4), 2)]),
        ([[0, 1], [0, 3]], [{0, 1}, {0, 3}, {2}]),
        ([[1]], [{1}, {0, 2, 3}]),
    ],
)
def test_a_path_stays_within_one_set_of_interactions(constraint, sets, tree_shape, max_features):
    parameters = PLAIN | {"n_estimators": 40, "max_depth": 4, "max_features": max_features}
    model = BoostedTreesRegressor(
        **parameters, interaction_cst=constraint, tree_shape=tree_shape, random_state=0
    ).fit(X, SIGNAL)
    paths = {path for tree in model._model.trees for path in paths_of(tree)}
    assert all(any(path <= allowed for allowed in sets) for path in paths)
    assert max(map(len, paths)) == max(map(len, sets))
    assert set().union(*paths) == {0, 1, 2, 3}


def test_interactions_name_columns_even_if_some_make_no_feature_and_some_two():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"constant": 1.0, "a": rng.normal(size=900), "b": rng.normal(size=900)})
    frame["id"] = pd.Categorical(rng.zipf(1.5, 900) % 60)
    y = frame["a"] * frame["b"] + frame["a"] * (frame["id"].cat.codes < 3)
    model = BoostedTreesRegressor(**PLAIN | {"n_estimators": 20}, interaction_cst=[["a", "id"]])
    paths = {path for tree in model.fit(frame, y)._model.trees for path in paths_of(tree)}
    assert {1, 3} in paths
    assert all(path <= {1, 3} or path == {2} for path in paths)


def test_predictions_are_monotonic_in_the_order_of_an_ordered_category():
    levels = ["none", "low", "middle", "high", "extreme"]
    codes = np.random.default_rng(0).integers(5, size=500)
    frame = pd.DataFrame({"risk": pd.Categorical.from_codes(codes, levels, ordered=True)})
    y = np.array([0, 2, 1, 4, 3.0])[codes]
    model = BoostedTreesRegressor(**PLAIN | {"n_estimators": 30}, monotonic_cst={"risk": 1})
    each = pd.DataFrame({"risk": pd.Categorical(levels, levels, ordered=True)})
    assert_allclose(model.fit(frame, y).predict(each), [0, 1.5, 1.5, 3.5, 3.5], atol=0.1)


def test_a_pool_too_small_to_subtract_changes_nothing(monkeypatch):
    model = BoostedTreesRegressor(**PLAIN | {"max_depth": 6, "max_features": 0.5}, random_state=0)
    expected = model.fit(X, SIGNAL).predict(X)
    monkeypatch.setattr(rules, "BIN_COST", 0.0)
    for budget in (1, 3000):
        monkeypatch.setattr(grower, "POOL_BYTES", budget)
        assert_array_equal(model.fit(X, SIGNAL).predict(X), expected)


def test_each_node_draws_its_own_features():
    parameters = PLAIN | {"n_estimators": 40, "max_features": 1, "learning_rate": 1e-3}
    model = BoostedTreesRegressor(**parameters, random_state=0).fit(X, SIGNAL)
    used = [tree.array("feature")[tree.array("left") > 0] for tree in model._model.trees]
    assert {features[0] for features in used} == {0, 1, 2, 3}
    assert max(len(set(features)) for features in used) > 2


def test_a_subsample_is_that_share_of_the_rows_and_new_each_round():
    n_rows = 400
    table, y = np.arange(n_rows)[:, None] % 1, np.eye(n_rows)
    parameters = PLAIN | {"n_estimators": 2, "subsample": 0.3, "learning_rate": 1e-6}
    model = BoostedTreesRegressor(**parameters, random_state=0).fit(table, y)
    first, second = (tree.array("value")[0] > 0 for tree in model._model.trees)
    assert first.mean() == pytest.approx(0.3, abs=0.06)
    assert (first & second).mean() == pytest.approx(0.09, abs=0.04)
    assert model._model.trees[0].array("weight")[0] == pytest.approx(first.sum() / 0.3)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("shape", SHAPES, ids=name)
def test_predictions_are_monotonic(shape, loss):
    parameters = PLAIN | shape | {"n_estimators": 10, "max_depth": 5, "subsample": 0.8}
    model = BoostedTreesRegressor(**parameters, loss=loss, monotonic_cst=[1, 0, 0, -1])
    model.fit(X, SIGNAL)
    for column, direction in [(0, 1), (3, -1)]:
        grid = np.repeat(X, 9, axis=0)
        grid[:, column] = np.tile(np.arange(-4, 5), len(X))
        steps = direction * np.diff(model.predict(grid).reshape(-1, 9))
        assert steps.min() >= 0
        assert column == 3 or steps.max() > 0


def mixed_table(n_rows=5000):
    """Wide enough for blocks and threads: continuous, sparse, missing and categorical columns."""
    rng = np.random.default_rng(0)
    table = rng.normal(size=(n_rows, 40)).astype(np.float32)
    table[:, 34:38] *= rng.random((n_rows, 4)) < 0.1
    table[rng.random(n_rows) < 0.1, 1] = np.nan
    table[:, 38], table[:, 39] = rng.integers(12, size=n_rows), rng.zipf(1.2, n_rows) % 900
    signal = table[:, 0] + 3 * table[:, 35] + np.sin(table[:, 38:] * 3).sum(axis=1)
    return table, signal + np.isnan(table[:, 1]) + rng.normal(size=n_rows)


@pytest.mark.parametrize(
    ("n_classes", "is_narrow", "parameters"),
    [
        (2, True, {"max_depth": 8, "min_samples_leaf": 3, "n_candidates": 2}),
        (2, True, {"tree_shape": "oblivious", "min_samples_leaf": 150}),
        (0, True, {"max_bins": 400, "max_features": 0.3, "n_candidates": 3}),
        (7, True, {"multiclass_strategy": "projected", "max_depth": 6}),
        (3, False, {"growing": "layer_by_layer", "max_features": 1.0, "max_depth": 3}),
        (4, False, {"tree_shape": "oblivious", "max_depth": 4}),
        (3, False, {"multiclass_strategy": "full_hessian", "max_depth": 2}),
        (0, False, {"loss": "absolute_error", "max_leaf_nodes": 9}),
    ],
)
def test_threads_vectors_and_the_form_of_the_input_change_nothing(
    monkeypatch, n_classes, is_narrow, parameters
):
    kind = BoostedTreesClassifier if n_classes else BoostedTreesRegressor
    monkeypatch.setattr(sums, "MIN_COARSE_ROWS", 0 if is_narrow else 10**9)
    monkeypatch.setattr(_threads, "_usable_cores", lambda: 5)
    monkeypatch.setattr(_threads, "FAIR_SHARE", 0)
    table, y = mixed_table()
    y = classes_of(y, n_classes) if n_classes else y
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    parameters = {"n_estimators": 2, "max_depth": 5, "categorical_features": [38, 39]} | parameters

    def fitted(rows=table, n_jobs=1):
        model = kind(**parameters, subsample=0.7, n_jobs=n_jobs, random_state=0)
        model.fit(rows, y, weight)
        return np.concatenate(
            [a.ravel() for tree in model._model.trees for a in tree.arrays().values()]
        )

    expected = fitted()
    for other in (table.astype(float), sparse.csr_array(table)):
        assert_array_equal(fitted(other), expected)
    for n_jobs in (2, 5):
        assert_array_equal(fitted(n_jobs=n_jobs), expected)
    same_on_every_path(fitted)
    with monkeypatch.context() as patch:  # the clock jumps, so trees lose a thread half way
        ticks = count(step=0.002)
        patch.setattr(kernel, "perf_counter", lambda: next(ticks))
        patch.setattr(kernel, "thread_time", lambda: 0.0)
        assert_array_equal(fitted(n_jobs=2), expected)
    with monkeypatch.context() as patch:  # as for a cluster: whole histograms, through Python
        plant = LocalShard.plant
        patch.setattr(LocalShard, "plant", lambda *given: RowsElsewhere(plant(*given)))
        assert_array_equal(fitted(), expected)
    # No leaf is small, or all are; and every column of mostly zeros is listed, or none.
    for cost, fewest_listed in product((0.0, 1e6), (1, 100)):
        monkeypatch.setattr(rules, "BIN_COST", cost)
        monkeypatch.setattr(bins, "FEWEST_LISTED", fewest_listed)
        assert_array_equal(fitted(), expected)


@pytest.mark.parametrize("shape", SHAPES, ids=name)
def test_cached_raw_scores_are_the_models_own(shape):
    table, y = mixed_table(3000)
    parameters = {"n_estimators": 3, "max_depth": 4, "min_split_gain": 20.0, "subsample": 0.6}
    model = BoostedTreesRegressor(**parameters, **shape, categorical_features=[38, 39])
    model.fit(table[:2000], y[:2000], X_val=table[2000:], y_val=y[2000:])
    errors = (model.predict(table) - y) ** 2 / 2
    assert -model.train_score_[-1] == pytest.approx(errors[:2000].mean(), rel=1e-12)
    assert -model.validation_score_[-1] == pytest.approx(errors[2000:].mean(), rel=1e-12)


def test_node_weights_are_those_of_their_rows():
    model = BoostedTreesRegressor(**PLAIN).fit(X, SIGNAL, WEIGHT)
    tree, leaves = model._model.trees[0], model.apply(X)[:, 0]
    is_leaf = tree.array("left") == 0
    assert_allclose(tree.array("weight")[is_leaf], np.bincount(leaves, WEIGHT)[is_leaf])
    assert tree.array("weight")[0] == pytest.approx(WEIGHT.sum())


def test_histograms_past_the_limit_are_refused_by_name():
    table = np.random.default_rng(0).normal(size=(20_000, 40))
    model = BoostedTreesRegressor(tree_shape="oblivious", max_depth=30, min_samples_leaf=1)
    with pytest.raises(ValueError, match=r"limit is 2 GiB\. Lower max_bins or max_depth"):
        model.set_params(max_bins=255).fit(table, table[:, 0])
