"""The kernels behind a shard (bins, gradients, histograms, partition) against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skforest import _threads
from skforest._boosting import sums
from skforest._boosting.local import LocalShard
from skforest._boosting.shard import QUANTILE_GRID, StaleStampError, merge_quantiles
from skforest._boosting.sums import Layout
from skforest._data.bins import Bins
from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._data.tasks import Regression
from skforest._kernels.boosting.gradients import aligned_empty
from skforest._links import IDENTITY
from skforest._losses.regression import SquaredError
from skforest._model.ensemble import Ensemble

N_ROWS, N_COLUMNS = 9000, 11
ROOT, CHILDREN = np.zeros(1, np.int32), np.array([1, 2], np.int32)
SCALE = 2.0**11


@pytest.fixture(autouse=True)
def three_cores_and_every_sparse_column_listed(monkeypatch):
    monkeypatch.setattr(_threads, "_usable_cores", lambda: 3)
    monkeypatch.setattr("skforest._data.bins.FEWEST_LISTED", 1)


def started(
    form=np.asarray, n_outputs=1, is_narrow=False, n_jobs=1, max_bins=255, n_columns=N_COLUMNS
):
    """A shard with gradients, its bins, and each row's bin in each feature by NumPy."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, n_columns))
    X[:, 1:5] = X[:, 1:5].round(1)  # so that these fit a byte, whatever `max_bins` is
    X[:, -2:] *= rng.random((N_ROWS, 2)) < 0.1
    X[rng.random(X.shape) < 0.03] = np.nan
    numeric = np.zeros(n_columns, np.int32)
    table = Table(X, numeric) if form is np.asarray else Table.from_csr(form(X), numeric)
    y = np.rint(rng.normal(size=(N_ROWS, n_outputs)) * SCALE) / SCALE  # which no rounding changes
    batch = Rows(table, y, np.ones(N_ROWS))
    shard = LocalShard(batch, SquaredError(Regression(n_outputs)), n_jobs)
    bins, layout = Bins.of(shard.sketch(max_bins), max_bins), Layout.of(N_ROWS, n_outputs)
    shard.bin(bins)
    shard.start(Ensemble(np.zeros(n_outputs), IDENTITY), layout, 1.0)
    shard.plant(0, 1.0, 0)
    shard.tree_rows.gradients(0, True, 0)
    shard.tree_rows.quantise(SCALE, 1.0, is_narrow, 0)
    edges = [
        bins.edges[a + 1 : b - 1] for a, b in zip(bins.offsets, bins.offsets[1:], strict=False)
    ]
    binned = [
        np.where(np.isnan(x), 0, 1 + np.searchsorted(e, x)) for e, x in zip(edges, X.T, strict=True)
    ]
    return shard, batch, bins, layout, np.transpose(binned)


def split_root(shard, bins, binned, feature):
    mask = np.random.default_rng(0).integers(2, size=np.diff(bins.offsets)[feature], dtype=np.uint8)
    shard.tree_rows.split(np.array([[0, 1, feature, 0]], np.int32), mask)
    return mask[binned[:, feature]] == 1


@pytest.mark.parametrize("is_narrow", [False, True])
@pytest.mark.parametrize(("n_outputs", "count_bits"), [(1, 24), (1, 0), (4, 24), (5, 24)])
@pytest.mark.parametrize(
    ("form", "feature", "n_jobs", "max_bins"),
    [(np.asarray, 0, 1, 255), (sparse.csr_array, N_COLUMNS - 1, 3, 700), (np.asarray, 0, 3, 700)],
)
def test_histograms_are_the_sums_of_the_rows_in_each_bin(
    monkeypatch, form, is_narrow, n_outputs, count_bits, feature, n_jobs, max_bins
):
    monkeypatch.setattr(sums, "MAX_COUNT_BITS", count_bits)
    shard, batch, bins, layout, binned = started(form, n_outputs, is_narrow, n_jobs, max_bins)
    goes_left = split_root(shard, bins, binned, feature)
    found = aligned_empty((2, bins.n_bins, layout.width))
    shard.tree_rows.histograms(CHILDREN, found, CHILDREN - 1)
    counts = found[..., 1] % 2**layout.count_bits if layout.count_bits else found[..., -1]
    gradients = np.rint(-batch.y[:, -1] * SCALE)
    unfilled = (bins.offsets[:-1] + bins.zeros)[bins.listed]
    for child, rows in enumerate([goes_left, ~goes_left]):
        places = np.c_[np.zeros(rows.sum(), int), binned[rows] + bins.offsets[:-1]].ravel()
        for lane, terms in [(counts, np.ones(N_ROWS)), (found[..., 2 * n_outputs - 2], gradients)]:
            expected = np.bincount(places, terms[rows].repeat(1 + N_COLUMNS), bins.n_bins)
            assert_array_equal(np.delete(lane[child], unfilled), np.delete(expected, unfilled))


@pytest.mark.parametrize("n_columns", [*range(3, 18), 31])
def test_rows_of_one_word_are_counted_in_any_number_of_features(n_columns):
    shard, batch, bins, layout, binned = started(is_narrow=True, n_columns=n_columns)
    found = aligned_empty((1, bins.n_bins, layout.width))
    shard.tree_rows.histograms(np.zeros(1, np.int32), found, np.zeros(1, np.int32))
    places = np.c_[np.zeros(N_ROWS, int), binned + bins.offsets[:-1]].ravel()
    gradients = np.rint(-batch.y[:, 0] * SCALE).repeat(1 + n_columns)
    expected, unfilled = np.bincount(places, gradients, bins.n_bins), bins.offsets[:-1] + bins.zeros
    assert_array_equal(*(np.delete(g, unfilled[bins.listed]) for g in (found[0, :, 0], expected)))


def root_sums(shard, bins, layout):
    found = aligned_empty((1, bins.n_bins, layout.width))
    shard.tree_rows.histograms(ROOT, found, ROOT)
    return found[0, 0, 0], found[0, 0, 1] >> layout.count_bits


def test_narrow_gradients_are_rounded_without_bias_and_anew_for_each_key():
    shard, _, bins, layout, _ = started()
    shard.tree_rows.add(ROOT, np.array([[100.0]]), 0)
    sizes = shard.tree_rows.gradients(0, True, 0)[2]
    found = []
    for key in range(30):  # a gradient is about 0.3 units, and a Hessian 2.25
        shard.tree_rows.quantise(0.003, 2.25, True, key)
        found.append(root_sums(shard, bins, layout))
    assert_allclose(np.mean(found, axis=0), [0.003 * sizes, 2.25 * N_ROWS], atol=35)
    assert_allclose(np.std(found, axis=0), np.sqrt(0.2 * N_ROWS), rtol=0.5)


def test_the_largest_narrow_gradients_do_not_overflow():
    shard, _, bins, layout, _ = started()
    for step in (2.0**60, -(2.0**61)):  # the targets vanish beside these
        shard.tree_rows.add(ROOT, np.array([[step]]), 0)
        shard.tree_rows.gradients(0, True, 0)
        shard.tree_rows.quantise(2.0**-46, 2.0**13, True, 0)
        assert root_sums(shard, bins, layout) == (np.sign(step) * 2**14 * N_ROWS, 2**13 * N_ROWS)


def test_measures_and_exact_sums_are_those_of_the_rows():
    shard, batch, bins, _, binned = started(n_outputs=3, n_jobs=3)
    sizes = abs(batch.y)
    expected = sizes.max(), 1, sizes.sum(), (sizes**2).sum(), sizes.size
    assert shard.tree_rows.gradients(0, True, 0) == pytest.approx(expected)
    goes_left = split_root(shard, bins, binned, 3)
    found = shard.tree_rows.leaf_sums(CHILDREN, SCALE, 4.0).reshape(2, 3, 2)
    for child, rows in enumerate([goes_left, ~goes_left]):
        assert_array_equal(found[child, :, 0], -batch.y[rows].sum(axis=0) * SCALE)
        assert_array_equal(found[child, :, 1], 4 * rows.sum())


def test_steps_weights_and_quantiles_follow_the_rows_of_each_leaf():
    shard, batch, bins, _, binned = started(n_jobs=2)
    goes_left = split_root(shard, bins, binned, 3)
    assert_array_equal(shard.tree_rows.weigh(CHILDREN), [goes_left.sum(), (~goes_left).sum()])
    shard.tree_rows.add(CHILDREN, np.array([[2.0], [-1.0]]), 0)
    residuals = batch.y[:, 0] - np.where(goes_left, 2, -1)
    assert shard.losses(shard.stamp, False) == pytest.approx((residuals @ residuals / 2, N_ROWS))
    shares = np.array([0.1, 0.5])
    expected = [
        np.quantile(residuals[rows], shares, method="averaged_inverted_cdf")
        for rows in (goes_left, ~goes_left)
    ]
    assert_allclose(shard.tree_rows.quantiles(CHILDREN, 0, shares), expected)


def test_a_call_with_a_stale_stamp_is_refused_and_changes_nothing():
    shard = started()[0]
    before, stale = shard.losses(shard.stamp, False), shard.stamp - 1
    with pytest.raises(StaleStampError):
        shard.plant(stale, 0.5, 0)
    with pytest.raises(StaleStampError):
        shard.losses(stale, False)
    assert shard.losses(shard.stamp, False) == before


def test_merged_quantiles_are_near_those_of_all_the_rows():
    parts = [np.random.default_rng(0).normal(mean, 1, size) for mean, size in [(0, 900), (3, 100)]]
    grids = [np.quantile(part, QUANTILE_GRID)[None] for part in parts]
    grids.append(np.full_like(grids[0], np.nan))
    found = merge_quantiles(grids, [[900], [100], [0]], np.array([0.2, 0.93]))[0]
    assert_allclose((np.concatenate(parts)[:, None] <= found).mean(axis=0), [0.2, 0.93], atol=0.005)
