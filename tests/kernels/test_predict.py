import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from support.trees import (
    MIXED,
    NUMERIC,
    plain_leaves,
    plain_raw,
    random_model,
    random_table,
    random_tree,
)

from skforest._data.table import Table
from skforest._kernels.predict import scores as predict
from skforest._links import IDENTITY
from skforest._model.ensemble import Ensemble


def walked(model, table, n_threads=1):
    return predict.scores(model.trees, None, table, model.baseline, "identity", n_threads)


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_levels", "gaps"), [(NUMERIC, 0), (NUMERIC, 0.1), (MIXED, 0.1)])
def test_walks_match_numpy_before_and_after_trees_are_packed(n_levels, gaps, dtype, as_sparse):
    rng = np.random.default_rng(0)
    model = random_model(rng, [1, 2, 150, 7, 3, 60, 1, 30], n_levels)
    table = random_table(rng, 700, n_levels, gaps=gaps, dtype=dtype, as_sparse=as_sparse)
    expected = plain_raw(model, table)
    for n_rows in [1, 3, 20, 700, 1, 100, 257, 0]:  # small trees are packed sooner than large
        assert_array_equal(walked(model, table.take(slice(n_rows))), expected[:n_rows])
    leaves = np.column_stack([plain_leaves(tree, table) for tree in model.trees])
    assert_array_equal(predict.find_leaves(model.trees, table, 1), leaves)


@pytest.mark.parametrize("n_threads", [1, 2, 7])
def test_large_and_deep_trees_match_numpy_on_any_number_of_threads(n_threads):
    rng = np.random.default_rng(1)
    trees = [random_tree(rng, 1500, NUMERIC, 2), random_tree(rng, 500, NUMERIC, 2, chain=True)]
    model, table = Ensemble([0, 1], IDENTITY, trees), random_table(rng, 7000, NUMERIC)
    assert_array_equal(walked(model, table, n_threads), plain_raw(model, table))


def test_one_model_serves_float32_and_float64_rows_in_turn():
    rng = np.random.default_rng(2)
    model = random_model(rng, [40] * 4)
    for dtype in [np.float32, np.float64, np.float32]:
        table = random_table(rng, 300, dtype=dtype)
        assert_array_equal(walked(model, table), plain_raw(model, table))


def test_splits_on_late_columns_of_a_wide_table_are_followed():
    rng = np.random.default_rng(3)
    model = random_model(rng, [30] * 4, (0,) * 1500)
    table = Table(rng.standard_normal((200, 1500), np.float32), np.zeros(1500, np.int32))
    assert_array_equal(walked(model, table), plain_raw(model, table))


def test_sparse_rows_too_wide_to_spread_are_searched():
    rng = np.random.default_rng(4)
    model, table = random_model(rng, [30] * 4), random_table(rng, 300, as_sparse=True)
    matrix = sparse.csr_array((table.values, table.indices, table.indptr), (300, 5_000_000))
    wide = Table.from_csr(matrix, np.zeros(5_000_000, np.int32))
    assert_array_equal(walked(model, wide, 2), plain_raw(model, table))


@pytest.mark.parametrize(
    ("link", "n_outputs", "inverse"),
    [
        ("identity", 2, lambda raw: raw),
        ("log", 2, np.exp),
        ("logit", 1, lambda raw: expit(raw * [-1, 1])),
        ("softmax", 1, np.ones_like),
        ("softmax", 4, lambda raw: softmax(raw, axis=1)),
    ],
)
def test_links_are_inverted_to_full_precision_in_the_tails(link, n_outputs, inverse):
    rng = np.random.default_rng(5)
    model, table = random_model(rng, [9] * 3, n_outputs=n_outputs), random_table(rng, 50)
    for tree in model.trees:
        tree.weight = 50
    raw = walked(model, table)
    scores = predict.scores(model.trees, None, table, model.baseline, link, 1)
    assert_allclose(scores, inverse(raw), rtol=1e-13)
    assert_array_equal(predict.inverse_link(raw, link), scores)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_levels", "gaps"), [(NUMERIC, 0), (MIXED, 0.1)])
def test_single_rows_match_numpy_on_many_packed_trees_and_after_one_changes(n_levels, gaps, dtype):
    rng = np.random.default_rng(9)
    model = random_model(rng, [1, 2, 40, 5] * 18, n_levels)
    table = random_table(rng, 200, n_levels, gaps=gaps, dtype=dtype)
    walked(model, table)
    for _ in range(2):
        rows = [walked(model, table.take(slice(i, i + 1))) for i in range(30)]
        assert_array_equal(np.vstack(rows), plain_raw(model, table)[:30])
        model.trees[-1] = model.trees[2].copy()
