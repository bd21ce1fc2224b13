import numpy as np
import pytest
from support.streams import rule, stream

from skforest._stream.history import MOST_POINTS, LossHistory


def test_the_history_stays_short_and_keeps_its_means():
    history = LossHistory()
    for n_rows in range(2000):
        history = history.after(n_rows, 1, np.array([2.0 * (n_rows >= 1000)]), np.ones(1))
    n_rows, loss = history.array().T
    assert MOST_POINTS // 2 <= len(loss) <= MOST_POINTS
    assert n_rows[-1] == 2000
    assert np.diff(n_rows, prepend=0) @ loss == pytest.approx(2000)


def test_steady_losses_with_a_long_tail_are_no_drift():
    losses = np.random.default_rng(0).normal(size=200_000) ** 2
    assert not LossHistory().after(0, len(losses), losses, np.ones(len(losses))).drift_points


def test_a_change_of_rule_is_one_drift_point(new):
    X, y = rule(4000)
    (point,) = stream(new(), X, np.append(y[:3000], 1 - y[3000:]), 200).drift_points_
    assert 3000 < point <= 3300
