from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skforest._kernels.common import few_rows
from skforest._kernels.common.arrays import is_float_matrix

SIZES = [0, 1, 50]


@pytest.mark.parametrize("n_rows", SIZES)
def test_squared_errors(n_rows):
    rng = np.random.default_rng(0)
    outputs, y = rng.random((2, n_rows, 3))
    codes = rng.integers(3, size=n_rows)
    assert_allclose(few_rows.squared_errors(outputs, y, False), np.square(outputs - y).mean(axis=1))
    assert_allclose(
        few_rows.squared_errors(outputs, codes[:, None].astype(float), True),
        np.square(outputs - np.eye(3)[codes]).sum(axis=1),
    )


def test_numbers_are_looked_up_as_a_column():
    numbers = {"a": 2.0, 7: 0.5}
    assert few_rows.looked_up([7, "a", 7.0], numbers).tolist() == [[0.5], [2.0], [0.5]]
    with pytest.raises(KeyError):
        few_rows.looked_up(["b"], numbers)


@pytest.mark.parametrize("size", SIZES)
def test_ones(size):
    assert few_rows.ones(size).tolist() == np.ones(size).tolist()


def test_an_equal_attribute_is_not_the_same_one():
    owner = SimpleNamespace(first=[1], second=None)
    assert few_rows.has_attributes(owner, dict(vars(owner)))
    assert not few_rows.has_attributes(owner, {"second": None, "first": [1]})


def test_only_plain_matrices_of_floats_go_straight_to_kernels():
    X = np.zeros((4, 6))
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(float).reshape(X.shape)
    swapped = X.astype(X.dtype.newbyteorder())
    assert is_float_matrix(X, 6, 4) and is_float_matrix(X.astype(np.float32), 6, 4)
    assert not (is_float_matrix(X, 5, 4) or is_float_matrix(X, 6, 3))
    others = [X[0], X[:0], X[::2], X.tolist(), np.ma.array(X), unaligned, swapped]
    for other in others + [X.astype(kind) for kind in (np.float16, np.int64, np.complex64)]:
        assert not is_float_matrix(other, 6, 4)
