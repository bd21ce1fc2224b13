import numpy as np
import pytest

from skforest._stream.history import MOST_POINTS, LossHistory


def test_the_history_stays_short_and_keeps_its_means():
    history = LossHistory()
    for n_rows in range(2000):
        history = history.after(n_rows, 1, np.array([2.0 * (n_rows >= 1000)]), np.ones(1))
    n_rows, loss = history.array().T
    assert MOST_POINTS // 2 <= len(loss) <= MOST_POINTS
    assert n_rows[-1] == 2000
    assert np.diff(n_rows, prepend=0) @ loss == pytest.approx(2000)
