from dataclasses import replace

import numpy as np
import pytest
from support import forests

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT
from skforest._kernels.forest.windows import best_split


def rows_of(X, y=None, n_levels=None):
    n_levels = np.zeros(X.shape[1]) if n_levels is None else np.array(n_levels)
    y = np.arange(len(X), dtype=float) if y is None else y
    return Rows(Table(X, n_levels.astype(np.int32)), y[:, None], np.ones(len(X)))


def goes_left(split, X):
    x = X[:, split["feature"]]
    if split["flags"] & CATEGORICAL:
        left = np.isin(x, [code for code in range(32) if split["bits"] >> code & 1])
    else:
        left = x <= split["threshold"]
    return np.where(np.isnan(x), split["flags"] & MISSING_LEFT > 0, left)


def test_a_packed_cell_is_the_least_float32_that_is_not_below_the_value():
    X = np.random.default_rng(0).normal(size=(50, 3))
    X[:7, 0], X[:, 2] = [0, 1e-60, -1e-60, 1e300, -1e300, np.inf, np.nan], np.nan
    X = np.vstack([X, np.random.default_rng(1).normal(size=(950, 3)) * [1, 1, np.nan]])
    packed = forests.packed(rows_of(X), 0).packed
    assert sorted(packed.columns) == [0, 1, 2]
    values = X[:, np.resize(packed.columns, 10)]
    with np.errstate(over="ignore"):
        near = values.astype(np.float32)
        expected = np.where(near < values, np.nextafter(near, np.float32(np.inf)), near)
    np.testing.assert_array_equal(packed.cells, expected)
    np.testing.assert_array_equal([packed.low, packed.high], [np.fmin.reduce(X), np.fmax.reduce(X)])


def test_columns_that_a_lane_cannot_hold_are_not_packed():
    i = np.arange(200.0)
    X = np.column_stack([i / 7, 1.7e9 + i, i % 32, i % 33])
    assert sorted(forests.packed(rows_of(X, n_levels=[0, 0, 32, 33]), 0).packed.columns) == [0, 2]


@pytest.mark.parametrize("least", [1, 30])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n_classes", "criterion"), [(0, "gini"), (4, "gini"), (4, "entropy")])
def test_the_gain_is_that_of_the_split(n_classes, criterion, weighted, least, simd_path):
    batch = forests.mixed_batch(150, n_classes, weighted=weighted)
    rules = forests.rules_for(batch, n_classes, criterion=criterion, min_samples_leaf=least)
    copy, y = forests.packed(batch, n_classes), forests.targets(batch, n_classes)
    for n_candidates in (1, 5, 40):
        for seed in range(8):
            given = replace(rules, n_candidates=n_candidates, n_candidates_large=n_candidates)
            gain, split = best_split(batch, copy, replace(given, exact_candidates=True), seed)
            if gain >= 0 or least == 1:
                left = goes_left(split, batch.table.values)
                assert least <= left.sum() <= 150 - least
                expected = forests.gain(y, batch.weight, left, rules.entropy)
                assert gain == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("side", [0, 1])
def test_missing_values_go_with_the_rows_that_they_are_like(side):
    x = np.resize([0, 1, np.nan], 90)
    batch = rows_of(x[:, None], np.nan_to_num(x, nan=side))
    _, split = best_split(batch, forests.packed(batch, 0), forests.rules_for(batch, 0), 0)
    np.testing.assert_array_equal(goes_left(split, batch.table.values), batch.y[:, 0] == 0)


@pytest.mark.parametrize(("max_features", "least", "most"), [(None, 0.85, 1), (3, 0.1, 0.4)])
def test_a_leaf_sees_the_one_useful_column_as_often_as_max_features_allows(
    max_features, least, most
):
    X = np.random.default_rng(0).random((100, 12))
    batch = rows_of(X, X[:, 4].copy())
    rules = forests.rules_for(batch, 0, n_candidates=48, max_features=max_features)
    copy = forests.packed(batch, 0)
    found = [best_split(batch, copy, rules, seed << 40)[1]["feature"] == 4 for seed in range(200)]
    assert least <= np.mean(found) <= most
