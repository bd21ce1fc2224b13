import numpy as np
import pytest
from scipy import sparse, stats
from support import forests

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._kernels.forest.sample import bagged_rows, draw_candidates


def drawn(batch, rules, seed=0):
    slot = forests.empty_slot(rules)
    rows = np.arange(len(batch), dtype=np.int32)
    return slot, *draw_candidates(slot, batch, rows, rules, seed)


@pytest.mark.parametrize("n_rows", [2, 5, 1000])
@pytest.mark.parametrize("form", forests.FORMS)
def test_every_candidate_parts_the_rows(form, n_rows):
    for seed in range(20):
        batch = forests.mixed_batch(n_rows, 0, form, seed=seed)
        slot, rows, _ = drawn(batch, forests.rules_for(batch, 0), seed)
        left = forests.sides(slot, forests.cells(batch.table)[rows])
        assert (left.any(axis=0) & ~left.all(axis=0)).all()


def test_a_leaf_draws_from_at_most_max_features_columns():
    batch = forests.mixed_batch(100, 3)
    rules = forests.rules_for(batch, 3, max_features=2)
    features = [set(drawn(batch, rules, seed)[0]["feature"][0]) for seed in range(40)]
    assert max(map(len, features)) == 2
    assert set.union(*features) == set(range(5))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_one_cell_that_tells_rows_apart_is_found(is_sparse):
    X, n_levels = np.ones((200, 300)), np.zeros(300, np.int32)
    X[77, 123] = 0
    table = Table.from_csr(sparse.csr_array(X), n_levels) if is_sparse else Table(X, n_levels)
    batch = Rows(table, np.arange(200.0)[:, None], np.ones(200))
    slot, *_ = drawn(batch, forests.rules_for(batch, 0))
    assert (slot["feature"] == 123).all()


def test_equal_rows_leave_the_candidates_open():
    batch = forests.mixed_batch(10, 0).take(np.zeros(4, int))
    slot, *_ = drawn(batch, forests.rules_for(batch, 0))
    assert (slot["flags"] == forests.OPEN).all()
    np.testing.assert_array_equal(slot["threshold"][0], batch.table.values[0, slot["feature"][0]])


def test_a_large_leaf_is_scored_on_a_sample_without_repeats():
    batch = forests.mixed_batch(5000, 3)
    _, rows, _ = drawn(batch, forests.rules_for(batch, 3))
    assert len(set(rows)) == len(rows) == 250


def test_a_sample_holds_a_rare_class_and_weights_the_common_one_back():
    batch = forests.mixed_batch(64_000, 2)
    batch.y[:] = np.arange(len(batch))[:, None] % 3200 == 17
    _, rows, weight = drawn(batch, forests.rules_for(batch, 2))
    assert batch.y[rows].sum() == 20
    assert len(rows) < 500
    assert weight.sum() == pytest.approx(len(batch), rel=0.01)


@pytest.mark.parametrize("bootstrap", [False, True])
def test_a_tree_takes_each_row_by_its_chance(bootstrap):
    batch = forests.mixed_batch(40_000, 0, weighted=True)
    rules = forests.rules_for(batch, 0, bootstrap=bootstrap, max_samples=0.7)
    rows, weight = bagged_rows(5, rules, batch.weight)
    times = np.zeros(len(batch), int)
    times[rows] = np.round(weight / batch.weight[rows])
    law = stats.poisson(0.7) if bootstrap else stats.bernoulli(0.7)
    shares = np.bincount(times, minlength=4)[:4] / len(batch)
    np.testing.assert_allclose(shares, law.pmf(range(4)), atol=0.01)
