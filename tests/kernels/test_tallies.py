import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skforest._kernels.common import tallies

SIZES = [0, 1, 50]


@pytest.mark.parametrize("n_rows", SIZES)
def test_squared_errors(n_rows):
    rng = np.random.default_rng(0)
    outputs, y = rng.random((2, n_rows, 3))
    codes = rng.integers(3, size=n_rows)
    assert_allclose(tallies.squared_errors(outputs, y, False), np.square(outputs - y).mean(axis=1))
    assert_allclose(
        tallies.squared_errors(outputs, codes[:, None].astype(float), True),
        np.square(outputs - np.eye(3)[codes]).sum(axis=1),
    )


@pytest.mark.parametrize("n_rows", SIZES)
def test_weighted_sum(n_rows):
    values, weight = np.random.default_rng(0).random((2, n_rows))
    assert_allclose(tallies.weighted_sum(values, weight), [values @ weight, weight.sum()])


@pytest.mark.parametrize("n_rows", SIZES)
def test_class_totals_are_added_to_a_copy(n_rows):
    rng = np.random.default_rng(0)
    codes, weight, before = rng.integers(3, size=n_rows), rng.random(n_rows), np.arange(4.0)
    after = tallies.with_rows(before, codes[:, None].astype(float), weight)
    assert_allclose(after, np.arange(4) + np.bincount(codes, weight, 4))
    assert_array_equal(before, np.arange(4))
