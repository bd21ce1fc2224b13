import numpy as np
import pytest
from scipy import sparse

from skforest import RandomForestRegressor
from skforest._data.table import Table
from skforest._forest.dummies import find_dummies


def table_of(X, is_sparse):
    n_levels = np.zeros(X.shape[1], np.int32)
    return Table.from_csr(sparse.csr_array(X), n_levels) if is_sparse else Table(X, n_levels)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_each_code_is_found_with_its_levels(is_sparse):
    rng = np.random.default_rng(0)
    town, job = rng.integers(40, size=900), rng.integers(51, size=900)
    X = np.hstack([rng.random((900, 2)), np.eye(40)[town], 3 * np.eye(51)[job, 1:]])
    dummies = find_dummies(table_of(X, is_sparse))
    assert dummies.firsts.tolist() == [2, 42]
    expected = np.column_stack([town, np.where(job, job - 1, np.nan)])
    np.testing.assert_array_equal(dummies.levels.values, expected)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_rare_words_are_not_a_code(is_sparse):
    X = (np.random.default_rng(0).random((500, 2000)) < 0.002).astype(float)
    assert find_dummies(table_of(X, is_sparse)) is None


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rare_dummies_are_learnt_beside_noise(form):
    rng = np.random.default_rng(1)
    level = rng.integers(120, size=1800)
    X = form(np.hstack([rng.random((1800, 6)), np.eye(120)[level]]))
    y = rng.normal(size=120)[level] + rng.normal(0, 0.3, 1800)
    model = RandomForestRegressor(8, n_jobs=1, random_state=0).fit(X[:1400], y[:1400])
    assert model.score(X[1400:], y[1400:]) > 0.8
