import numpy as np
import pytest
from support import forests

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._stream.history import MOST_POINTS, LossHistory
from skforest._stream.order import is_out_of_line
from skforest._stream.replay import REACH, ReplayStore


def numbered(y):
    """Rows whose one column is their place in the stream."""
    table = Table(np.arange(len(y), dtype=float)[:, None], np.zeros(1, np.int32))
    return Rows(table, np.array(y, float)[:, None], np.ones(len(y)))


def sampled(batch, n_classes, size, half_life=np.inf):
    store = ReplayStore(n_classes, 0)
    for start in range(0, len(batch), 1000):
        store.add(batch.take(slice(start, start + 1000)), start)
        store.thin(size, half_life)
    return store.rows()


def test_rows_of_every_form_are_kept_as_they_came():
    store, parts = ReplayStore(0, 0), []
    for form in ["float32", "float32", "float64", "sparse", "float32", "sparse"]:
        parts.append(forests.mixed_batch(30, 0, form, weighted=True, seed=len(parts)))
        store.add(parts[-1], store.n_rows)
        kept = store.rows(10).batch
        expected = np.vstack([forests.cells(part.table) for part in parts])[10:]
        np.testing.assert_array_equal(forests.cells(kept.table), expected)
        np.testing.assert_array_equal(kept.weight, Rows.concatenate(parts).weight[10:])


def test_a_sample_stands_for_the_whole_stream():
    y = np.random.default_rng(0).lognormal(size=40_000)
    kept = sampled(numbered(y), 0, 2000)
    weight = kept.batch.weight
    assert len(weight) == 2000
    np.testing.assert_array_equal(kept.batch.table.values[:, 0], kept.arrival)
    assert weight @ kept.batch.y[:, 0] == pytest.approx(y.sum(), rel=0.02)
    np.testing.assert_allclose(np.bincount(kept.arrival // 10_000, weight), 10_000, rtol=0.15)


def test_a_rare_class_is_over_kept_and_weighted_back():
    batch = sampled(numbered(np.arange(100_000) % 1000 == 0), 2, 2000).batch
    assert batch.y.sum() >= 35  # a uniform sample would hold 2
    np.testing.assert_allclose(np.bincount(batch.codes, batch.weight), [99_900, 100], rtol=0.15)


def test_a_half_life_keeps_the_recent_rows():
    kept = sampled(numbered(np.arange(40_000) % 2), 2, 2000, half_life=500)
    assert kept.arrival[0] >= 39_999 - REACH * 500
    np.testing.assert_array_equal(kept.arrival[-500:], range(39_500, 40_000))


@pytest.mark.parametrize("n_classes", [0, 4])
def test_sorted_targets_are_out_of_line_and_shuffled_ones_are_not(n_classes):
    y = np.random.default_rng(0).random(2000) * 4
    y = np.floor(y) if n_classes else y
    assert is_out_of_line(numbered(np.sort(y)), 1900, n_classes)
    assert not any(is_out_of_line(numbered(y), cut, n_classes) for cut in range(10, 2000, 10))


def test_the_history_stays_short_and_keeps_its_means():
    history = LossHistory()
    for n_rows in range(1, 5001):
        history.add(n_rows, 2.0 * (n_rows > 2500), 1.0)
    n_rows, loss = history.array().T
    assert MOST_POINTS // 2 <= len(loss) <= MOST_POINTS
    assert n_rows[-1] == 5000
    assert np.diff(n_rows, prepend=0) @ loss == pytest.approx(5000)
