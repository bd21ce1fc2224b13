import numpy as np
import pytest
from numpy.testing import assert_allclose

from skforest._kernels.common import few_rows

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
