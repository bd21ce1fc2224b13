import numpy as np
import pytest
from scipy import sparse
from support import forests

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._kernels.forest.candidates import draw_candidates
from skforest._kernels.forest.types import OPEN


def drawn(batch, rules, seed=0):
    slot = forests.empty_slot(rules)
    draw_candidates(slot, batch, rules, seed)
    return slot


@pytest.mark.parametrize("n_rows", [2, 5, 1000])
@pytest.mark.parametrize("form", forests.FORMS)
def test_every_candidate_parts_the_rows(form, n_rows):
    for seed in range(20):
        batch = forests.mixed_batch(n_rows, 0, form, seed=seed)
        slot = drawn(batch, forests.rules_for(batch, 0), seed)
        left = forests.sides(slot, forests.cells(batch.table))
        assert (left.any(axis=0) & ~left.all(axis=0)).all()


def test_a_leaf_draws_from_at_most_max_features_columns():
    batch = forests.mixed_batch(100, 3)
    rules = forests.rules_for(batch, 3, max_features=2)
    features = [set(drawn(batch, rules, seed)["feature"][0]) for seed in range(40)]
    assert max(map(len, features)) == 2
    assert set.union(*features) == set(range(5))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_one_cell_that_tells_rows_apart_is_found(is_sparse):
    X, n_levels = np.ones((200, 300)), np.zeros(300, np.int32)
    X[77, 123] = 0
    table = Table.from_csr(sparse.csr_array(X), n_levels) if is_sparse else Table(X, n_levels)
    batch = Rows(table, np.arange(200.0)[:, None], np.ones(200))
    slot = drawn(batch, forests.rules_for(batch, 0))
    assert (slot["feature"] == 123).all()


def test_equal_rows_leave_the_candidates_open():
    batch = forests.mixed_batch(10, 0).take(np.zeros(4, int))
    slot = drawn(batch, forests.rules_for(batch, 0))
    assert (slot["flags"] == OPEN).all()
    np.testing.assert_array_equal(slot["threshold"][0], batch.table.values[0, slot["feature"][0]])
