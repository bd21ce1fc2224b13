import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.simd import same_on_every_path

from skforest._data.bins import Bins
from skforest._data.sketch import Sketch
from skforest._data.table import Table

RNG = np.random.default_rng(0)


def sketch(values, weight=None, n_levels=0):
    table = Table(np.reshape(values, (-1, 1)).astype(float), np.array([n_levels], np.int32))
    return Sketch.of(table, weight, 255, 1)


def test_few_values_are_sketched_and_binned_exactly():
    values = RNG.choice([-np.inf, -2.5, 0, 1e-9, 7, np.nan], 500)
    weight, known = RNG.random(500), ~np.isnan(values)
    found, (distinct, places) = (
        sketch(values, weight),
        np.unique(values[known], return_inverse=True),
    )
    assert_array_equal(found.values, distinct)
    assert_allclose(found.weights, np.bincount(places, weight[known]))
    binned = Bins.of(found, 255).apply(Table(values[:, None], found.n_levels), 1).feature(0)
    assert_array_equal(binned[known], 1 + places)
    assert not binned[~known].any()


@pytest.mark.parametrize("n_values", [2, 3, 15, 16, 17, 18, 32, 33, 240, 241, 254, 255, 400])
def test_a_value_is_in_the_first_bin_whose_edge_is_not_below_it(n_values):
    found = sketch(np.arange(n_values))
    bins = Bins.of(found, 500)
    values = np.r_[np.arange(-1, n_values + 1, 0.25), -np.inf, np.inf, np.nan]
    table = Table(values[:, None], found.n_levels)
    binned = same_on_every_path(lambda: bins.apply(table, 1).feature(0))
    assert_array_equal(binned, np.append(1 + np.searchsorted(bins.edges[2:], values[:-1]), 0))


def test_a_level_without_a_bin_goes_with_the_missing_values():
    found = sketch([1, 4, 4, 6], n_levels=9)
    table = Table(np.array([[0, 1, 4, 5, 6, 8, np.nan]]).T, found.n_levels)
    assert_array_equal(Bins.of(found, 255).apply(table, 1).feature(0), [0, 1, 2, 0, 3, 0, 0])


@pytest.mark.parametrize("n_parts", [1, 7])
def test_a_sketch_has_the_weighted_ranks_of_its_rows_however_they_are_parted(n_parts):
    values = np.sort(RNG.lognormal(size=150_000))
    weight = 1 + 9.0 * (values > 2)
    parts = zip(np.array_split(values, n_parts), np.array_split(weight, n_parts), strict=True)
    merged = Sketch.merge([sketch(*part) for part in parts])
    assert len(merged.values) <= merged.capacity
    ranks = np.cumsum(weight)[np.searchsorted(values, merged.values)] / weight.sum()
    assert_allclose(np.cumsum(merged.weights) / merged.weights.sum(), ranks, atol=0.003)


def test_a_long_table_is_sketched_in_parts_that_miss_no_rare_value(monkeypatch):
    X = np.c_[RNG.lognormal(size=60_000), np.arange(60_000) == 31_234, RNG.integers(5, size=60_000)]
    X[::10, 2] = np.nan
    table, weight = Table(X, np.array([0, 0, 5], np.int32)), RNG.random(60_000)
    whole = Sketch.of(table, weight, 255, 1)
    for name, value in {"PART_CELLS": 0, "PART_ROWS": 4000, "MOST_PARTS": 4}.items():
        monkeypatch.setattr(f"skforest._data.sketch.{name}", value)
    parted = Sketch.of(table, weight, 255, 1)
    assert_array_equal([parted.n_nonzero, parted.n_missing], [whole.n_nonzero, whole.n_missing])
    assert_array_equal(parted.values[-7:], [0, 1, 0, 1, 2, 3, 4])
    assert_allclose(parted.weights[-7:], whole.weights[-7:])
    ranks = [weight[X[:, 0] <= value].sum() for value in parted.values[:-7]]
    assert_allclose(parted.weights[:-7].cumsum(), ranks, atol=0.003 * weight.sum())


def test_bins_share_the_weight_about_evenly():
    values = RNG.normal(size=20_000)
    weight = np.exp(values)
    bins = Bins.of(sketch(values, weight), 20)
    shares = np.bincount(np.searchsorted(bins.edges[2:-1], values), weight) / weight.sum()
    assert len(shares) == 20
    assert shares.max() < 2 / 20


def test_a_sparse_table_has_the_sketch_of_its_dense_copy():
    X = RNG.normal(size=(3000, 3)) * (RNG.random((3000, 3)) < [0.9, 0.1, 0])
    numeric = np.zeros(3, np.int32)
    tables = Table(X, numeric), Table.from_csr(sparse.csr_array(X), numeric)
    dense, listed = (Sketch.of(table, None, 255, 1) for table in tables)
    for name in ("values", "weights", "starts", "n_nonzero"):
        assert_array_equal(getattr(listed, name), getattr(dense, name))
    assert_array_equal(Bins.of(dense, 255).columns, [0, 1])


def test_rare_levels_of_a_column_with_many_share_the_bin_of_missing_values():
    codes = np.r_[np.repeat([0, 1], 50), np.arange(2, 1000)]
    bins = Bins.of(sketch(codes, n_levels=1000), 255)
    assert bins.pooled[0]
    assert_array_equal(bins.edges[2 : bins.offsets[1]], [0, 1])
    telling = Bins.of(sketch(codes, n_levels=1000), 255, prior_rows=np.array([0.5]))
    assert_array_equal(telling.edges[2 : telling.offsets[1]], np.arange(1000))


def test_a_frequency_feature_orders_levels_from_the_commonest():
    codes = np.repeat(np.arange(60.0), np.arange(60) % 3 + 1)
    bins = Bins.of(sketch(codes, n_levels=61), 255)
    assert (bins.n_plain, bins.columns.tolist()) == (1, [0, 0])
    table = Table(np.array([[0], [1], [2], [60], [np.nan]]), np.array([61], np.int32))
    assert_array_equal(bins.apply(table, 1).feature(1), [3, 2, 1, 3, 3])
