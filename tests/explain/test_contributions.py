import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.exporting import CASES, assert_same_outputs, awkward_frame, trained, with_unseen_levels
from support.trees import MIXED, NUMERIC, goes_left, random_model, random_table, random_tree

from skforest._data.table import Table
from skforest._explain import contributions as explain
from skforest._kernels.common.tree import Tree, tree_from_arrays
from skforest._links import IDENTITY, LOG
from skforest._model.ensemble import Ensemble


def contributions(model, table, n_threads=1):
    return explain.contributions(model, table, range(model.n_outputs), n_threads)


def expectation(tree, arrays, X, known, node=0):
    """The tree's mean value for each row given the `known` columns, and its leaves' weight."""
    left, column = arrays["left"][node], arrays["feature"][node]
    if not left:
        return np.tile(arrays["value"][node], (len(X), 1)), arrays["weight"][node]
    (a, a_cover), (b, b_cover) = (expectation(tree, arrays, X, known, left + i) for i in (0, 1))
    share = a_cover / (a_cover + b_cover) if a_cover + b_cover else 0.5
    if column in known:
        share = goes_left(tree, arrays, node, X[:, column])[:, None]
    return share * a + (1 - share) * b, a_cover + b_cover


def worths(model, X):
    """For every set of columns, the model's mean raw scores given those."""
    n = X.shape[1]
    worth = {}
    for size in range(n + 1):
        for known in map(frozenset, itertools.combinations(range(n), size)):
            worth[known] = np.tile(model.baseline, (len(X), 1))
            for tree in model.trees:
                outputs = slice(tree.first_output, tree.first_output + tree.n_values)
                worth[known][:, outputs] += (
                    tree.weight * expectation(tree, tree.arrays(), X, known)[0]
                )
    return worth


def shapley_values(model, X):
    """By the definition: each column's mean effect over every set of other columns."""
    n, worth = X.shape[1], worths(model, X)
    values = [
        sum(
            (worth[s | {i}] - worth[s]) / (n * math.comb(n - 1, len(s)))
            for s in worth
            if i not in s
        )
        for i in range(n)
    ]
    return np.stack([*values, worth[frozenset()]], axis=-1)


@pytest.mark.parametrize("n_levels", [NUMERIC, MIXED])
def test_contributions_are_shapley_values(n_levels):
    rng = np.random.default_rng(0)
    model, table = random_model(rng, [1, 2, 12, 40], n_levels), random_table(rng, 40, n_levels)
    assert_allclose(contributions(model, table), shapley_values(model, table.values), atol=1e-12)


def interaction_values(model, X):
    """By the definition: half the mean joint effect of a pair. A column keeps the rest."""
    n, worth = X.shape[1], worths(model, X)
    values = np.zeros((len(X), model.n_outputs, n + 1, n + 1))
    for i, j in itertools.permutations(range(n), 2):
        values[..., i, j] = sum(
            (worth[s | {i, j}] - worth[s | {i}] - worth[s | {j}] + worth[s])
            / (2 * (n - 1) * math.comb(n - 2, len(s)))
            for s in worth
            if not s & {i, j}
        )
    values[..., range(n + 1), range(n + 1)] = shapley_values(model, X) - values.sum(axis=-1)
    return values


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("n_levels", [NUMERIC, MIXED])
def test_interactions_are_shapley_interaction_values(n_levels, as_sparse):
    rng = np.random.default_rng(0)
    model, table = random_model(rng, [1, 2, 12, 40], n_levels), random_table(rng, 40, n_levels)
    expected = interaction_values(model, table.values)
    table = Table.from_csr(table.to_csr(), table.n_levels) if as_sparse else table
    found = explain.interactions(model, table, range(3), 1)
    assert_allclose(found, expected, atol=1e-12)
    assert_array_equal(explain.interactions(model, table, range(3), 3), found)


def test_covers_come_from_the_leaves_and_may_be_zero():
    rng = np.random.default_rng(1)
    arrays = random_tree(rng, 30, NUMERIC).arrays()
    arrays["weight"] = rng.integers(2, size=59) * rng.random(59)
    model, table = Ensemble([1], LOG, [tree_from_arrays(arrays)]), random_table(rng, 40, NUMERIC)
    expected = shapley_values(model, table.values)[:, 0]
    assert_allclose(contributions(model, table), expected, atol=1e-12)


def test_long_paths_lose_nothing_to_the_shorter_rule(monkeypatch):
    rng = np.random.default_rng(2)
    arrays = random_tree(rng, 301, (0,), chain=True).arrays()
    arrays["left"][:] = arrays["feature"][:] = 0
    arrays["left"][:-1:2], arrays["feature"][:-1:2] = np.arange(1, 601, 2), np.arange(300)
    arrays["threshold"][:] = 0
    arrays["weight"][-1] = 1e4
    model = Ensemble([0], IDENTITY, [tree_from_arrays(arrays)])
    follows = rng.random((6, 300)) > np.array([0, 0.003, 0.02, 0.3, 0.7, 1])[:, None]
    table = Table(follows.astype(float), np.zeros(300, np.int32))
    found = contributions(model, table)
    assert_allclose(found.sum(axis=1), model.raw(table, 1)[:, 0], atol=1e-11)
    monkeypatch.setattr(explain, "_n_points", lambda n_factors: n_factors)
    monkeypatch.setattr(explain, "_quadrature", explain._quadrature.__wrapped__)
    assert_allclose(found, contributions(model, table), atol=1e-11)


def test_threads_change_nothing():
    rng = np.random.default_rng(3)
    model, table = random_model(rng, [50] * 3), random_table(rng, 100)
    assert_array_equal(contributions(model, table, 7), contributions(model, table))


def test_a_row_alone_is_explained_as_in_a_batch():
    rng = np.random.default_rng(3)
    model, table = random_model(rng, [50] * 3), random_table(rng, 40)
    assert_array_equal(contributions(model, table.take([7]))[0], contributions(model, table)[7])


def test_some_outputs_can_be_explained_alone():
    rng = np.random.default_rng(4)
    model, table = random_model(rng, [9] * 9), random_table(rng, 20)
    second = explain.contributions(model, table, range(1, 2), 1)
    assert_allclose(second, contributions(model, table)[:, 1], atol=1e-14)


def test_sparse_rows_give_sparse_contributions():
    rng = np.random.default_rng(5)
    model, table = random_model(rng, [20] * 4), random_table(rng, 30)
    matrix = sparse.hstack([table.to_csr(), sparse.csr_array((30, 10**6))], "csr")
    found = contributions(model, Table.from_csr(matrix, np.zeros(matrix.shape[1], np.int32)))
    expected = contributions(model, table)
    for k, output in enumerate(found):
        assert output.shape == (30, matrix.shape[1] + 1)
        assert_allclose(output[:, [*range(6), -1]].toarray(), expected[:, k], atol=1e-12)


@pytest.mark.parametrize("trees", [[], [Tree(1)]])
def test_model_without_splits_has_only_a_base_value(trees):
    table = random_table(np.random.default_rng(6), 3, NUMERIC, as_sparse=True)
    found = contributions(Ensemble([2], IDENTITY, trees), table)
    assert_array_equal(found.toarray(), [[0, 0, 0, 0, 2]] * 3)


@pytest.mark.parametrize("case", CASES)
def test_each_row_sums_to_the_estimators_raw_prediction(case):
    model, X = trained(case, *awkward_frame()), with_unseen_levels(awkward_frame(40, seed=1)[0])
    if hasattr(model, "decision_function"):
        raw = model.decision_function(X)
    elif hasattr(model, "predict_proba"):
        raw = model.predict_proba(X)
        raw = raw[:, -1] if raw.shape[1] <= 2 else raw
    else:
        raw = np.log(model.predict(X)) if case in ("poisson", "tweedie") else model.predict(X)
    found = model.predict_contributions(X)
    assert found.shape == (*raw.shape, X.shape[1] + 1)
    sums = found.sum(axis=-1)
    assert_same_outputs(np.sort(sums) if case == "quantiles" else sums, raw, 1e-12)
    assert_same_outputs(model.predict_interactions(X).sum(axis=-1), found, 1e-12)
    assert not found[..., X.columns.get_loc("empty")].any()
