import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import forests

from skforest._data.classification import Classes
from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._data.tasks import Regression
from skforest._stream import order
from skforest._stream.packing import Packed
from skforest._stream.schedule import Schedule
from skforest._stream.store import ReplayStore

NUMERIC, BINARY = np.zeros(1, np.int32), Classes(np.arange(2))


def numbered(y, **columns):
    """Rows whose one column is their place in the stream."""
    table = Table(np.arange(len(y), dtype=float)[:, None], NUMERIC)
    return Rows(table, np.array(y, float)[:, None], np.ones(len(y)), **columns)


def stored(rows, task, most_rows=np.inf, most_bytes=np.inf, half_life=np.inf):
    store, schedule = ReplayStore(task, NUMERIC), Schedule(half_life)
    rng = np.random.default_rng(0)
    for start in range(0, len(rows), 2000):
        part = rows.take(slice(start, start + 2000))
        schedule = schedule.after(len(part), None)
        store = store.with_rows(part, start).tidied(most_bytes)
        store = store.within_reach(schedule).thinned(most_rows, most_bytes, schedule, rng)
    return store


def test_few_values_are_packed_exactly_in_a_byte():
    cells = np.random.default_rng(0).choice([-np.inf, 0.1, 1e300, np.nan], (5000, 3))
    packed = Packed.restore(Packed.of(cells, is_exact=False).state())
    assert_array_equal(packed[:], cells)
    assert packed.nbytes < 1.1 * cells.size


def test_many_values_take_two_bytes_and_keep_their_order_their_zeros_and_their_gaps():
    values = np.sort(np.random.default_rng(0).lognormal(0, 3, 16_000))
    cells = np.concatenate([np.zeros(4000), values, [np.inf, np.nan]])
    packed = Packed.of(cells, is_exact=False)
    assert packed.nbytes < 2.2 * cells.size
    assert_array_equal(packed[:4000], 0)
    assert_array_equal(packed[-2:], cells[-2:])
    assert np.abs(np.searchsorted(values, packed[4100:-100]) - np.arange(100, 15_902)).max() < 9
    assert_array_equal(Packed.of(cells)[:], cells)


def test_a_sentinel_does_not_blur_the_largest_of_the_other_values():
    cells = np.append(np.random.default_rng(0).lognormal(size=5000), [999_999_999] * 3)
    assert_allclose(Packed.of(cells, is_exact=False)[:], cells, rtol=0.02)


def test_rows_of_every_form_are_kept_as_they_came():
    store, parts = ReplayStore(Regression(1), NUMERIC), []
    for form in ["float32", "float32", "float64", "sparse", "float32", "sparse"]:
        parts.append(forests.mixed_batch(30, 0, form, weighted=True, seed=len(parts)))
        store = store.with_rows(parts[-1], store.n_rows).tidied(most_bytes=1000)
        expected = np.vstack([forests.cells(part.table) for part in parts])
        assert_array_equal(forests.cells(store.rows().table), expected)
        assert_array_equal(store.rows().weight, Rows.concatenate(parts).weight)


def test_the_columns_beside_the_table_stay_exact_and_with_their_rows():
    y = np.random.default_rng(0).random(10_000)
    others = {"offset": y[:, None] / 3, "group": (y * 2**60).astype(np.int64), "time": 1e9 + y}
    store = stored(numbered(y, **others), Regression(1), most_bytes=100_000)
    kept, arrival = store.rows(), store.survey("arrival")
    assert 80_000 < store.nbytes <= 100_000
    for name, column in {"y": y[:, None], **others}.items():
        assert_array_equal(getattr(kept, name), column[arrival])


def test_a_sample_stands_for_the_whole_stream():
    y = np.random.default_rng(0).lognormal(size=40_000)
    kept = stored(numbered(y), Regression(1), 2000).rows()
    assert 1800 < len(kept) <= 2000
    assert kept.weight @ kept.y[:, 0] == pytest.approx(y.sum(), rel=0.05)
    quarters = kept.table.values[:, 0].astype(int) // 10_000
    assert_allclose(np.bincount(quarters, kept.weight), 10_000, rtol=0.15)


def test_thinning_a_large_store_copies_few_blocks_and_leaves_them_packed():
    n_rows, schedule = 1_000_000, Schedule(np.inf).after(1_000_000, None)
    rng = np.random.default_rng(0)
    store = (
        ReplayStore(BINARY, NUMERIC).with_rows(numbered(rng.random(n_rows) < 0.5), 0).tidied(2**21)
    )
    thinner = store.thinned(np.inf, store.nbytes - 1, schedule, rng)
    assert 0.97 * n_rows < thinner.n_rows < n_rows
    assert thinner.rows().weight.sum() == pytest.approx(n_rows, rel=1e-4)
    assert len(set(thinner.blocks) & set(store.blocks)) > len(store.blocks) / 2


def test_a_rare_class_is_over_kept_and_weighted_back():
    kept = stored(numbered(np.arange(100_000) % 1000 == 0), BINARY, 2000).rows()
    assert kept.y.sum() >= 30  # a uniform sample would hold 2
    assert_allclose(np.bincount(kept.y[:, 0].astype(int), kept.weight), [99_900, 100], rtol=0.15)


def test_a_half_life_keeps_the_recent_rows():
    store = stored(numbered(np.arange(20_000) % 2), BINARY, 2000, half_life=500)
    assert_array_equal(store.survey("arrival")[-500:], range(19_500, 20_000))


@pytest.mark.parametrize("task", [Regression(1), Classes(np.arange(4))])
def test_sorted_targets_are_noticed_and_shuffled_ones_are_not(task):
    y = np.random.default_rng(0).random(2000) * 4
    y = np.floor(y) if task.is_one_hot else y
    assert order.is_sorted(stored(numbered(np.sort(y)), task))
    for n_rows in range(200, 2000, 50):
        assert not order.is_sorted(stored(numbered(y[:n_rows]), task))


def test_the_schedule_does_not_depend_on_how_the_rows_are_cut():
    at_once = in_pieces = Schedule().after(1000, None).paid(1)
    for _ in range(30):
        in_pieces = in_pieces.after(10, None)
    assert 0 < in_pieces.owed == pytest.approx(at_once.after(300, None).owed)
