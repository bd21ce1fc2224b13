import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skforest._kernels.data.transposition import transpose


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("density", [0, 0.2])
def test_sparse_rows_are_transposed_as_by_scipy(density, dtype, n_threads):
    rng = np.random.default_rng(0)
    rows = sparse.csr_array(rng.random((200, 9), dtype) * (rng.random((200, 9)) < density))
    found = transpose(rows.data, rows.indices, rows.indptr.astype(np.int64), 9, n_threads)
    expected = rows.tocsc()
    np.testing.assert_equal(found, (expected.data, expected.indices, expected.indptr))


@pytest.mark.parametrize("column_of", [None, np.array([2, 0, 0, 1], np.int32)])
def test_rows_of_one_entry_are_sorted_stably_by_its_column(column_of):
    indices = np.random.default_rng(0).integers(4, size=500, dtype=np.int32)
    columns = indices if column_of is None else column_of[indices]
    values, rows, starts = transpose(None, indices, None, 4, 3, column_of)
    assert values is None
    assert_array_equal(rows, columns.argsort(kind="stable"))
    assert_array_equal(np.diff(starts), np.bincount(columns, minlength=4))
