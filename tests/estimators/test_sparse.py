"""Sparse matrices: an absent entry is zero, a stored NaN is missing, and nothing is made dense."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support.estimators import accuracy, outputs, plain_rule, update
from support.processes import run_python

X, y = plain_rule(300, 6)
X = np.where(np.abs(X - 4) < 2, 0, X - 4)
X[::7, 3] = np.nan


def untidy(X):
    """CSR in which every cell, zeros too, is stored as two halves, in falling order."""
    n_rows, n_columns = X.shape
    indices = np.tile(np.arange(n_columns)[::-1], 2 * n_rows)
    data = np.tile(X[:, ::-1] / 2, 2).ravel()
    return sparse.csr_matrix((data, indices, np.arange(n_rows + 1) * 2 * n_columns), X.shape)


def wide_indices(X):
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    return matrix


FORMS = [getattr(sparse, f"{f}_{t}") for f in ("csr", "csc", "coo") for t in ("matrix", "array")]
FORMS += [sparse.lil_array, wide_indices, untidy, lambda X: untidy(X).tocoo()]


@pytest.mark.parametrize("categorical", [None, [1, 3]])
def test_every_sparse_form_gives_one_model_that_predicts_as_on_dense_rows(subject, categorical):
    expected = outputs(subject.trained(FORMS[0](X), y, categorical_features=categorical), X)
    assert np.mean((expected > 0.5) == y) > 0.9
    for form in FORMS:
        model = subject.trained(form(X), y, categorical_features=categorical)
        assert_array_equal(outputs(model, form(X)), expected)
        assert_array_equal(model.apply(form(X)), model.apply(X))


def test_an_untidy_matrix_is_left_as_it_was(subject):
    matrix = untidy(X)
    subject.trained(matrix, y).predict(matrix)
    assert_array_equal(matrix.data, untidy(X).data)
    assert_array_equal(matrix.indices, untidy(X).indices)


def test_a_stored_nan_is_missing_and_not_zero(subject):
    column = np.where(y, np.nan, 0)[:, None]
    assert accuracy(subject.trained(sparse.csr_array(column), y), column, y) == 1


def test_a_matrix_with_no_entries_gives_the_mean(subject):
    nothing = sparse.csr_array((len(y), 5))
    assert outputs(subject.trained(nothing, y), nothing) == pytest.approx(y.mean(), abs=0.05)


def test_a_stream_may_switch_between_dense_and_sparse(streamer):
    model = streamer.new(replay_size=150)
    for start, form in enumerate([np.float32, sparse.csr_array, np.array, sparse.coo_array] * 2):
        update(model, form(X[start::8]), y[start::8])
    assert accuracy(model, X, y) > 0.85


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_million_columns_are_never_made_dense():
    peak = run_python("""
        import numpy as np
        from scipy import sparse
        from support.estimators import NAMES, Subject

        n = 10_000
        columns = np.random.default_rng(0).integers(0, 1_000_000, 50 * n, np.int32)
        y = np.arange(n) % 2
        columns[::50] = y
        X = sparse.csr_array((np.ones(50 * n), columns, np.arange(n + 1) * 50), (n, 1_000_000))
        for name in NAMES[::3]:
            for method in ("fit", "partial_fit"):
                model = Subject(name, method).trained(X, y, n_estimators=1, max_depth=4, n_jobs=1)
                assert len(model.predict(X)) == n
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """)
    assert int(peak) * 1024 < 1e9
