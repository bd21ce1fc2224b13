"""Each kind of derived column, against pandas or the formula."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._derived.recipes import Arithmetic, Calendar, LevelStatistic, Linear
from skforest._derived.search import cross_fitting_folds

rng = np.random.default_rng(0)
N_ROWS = 600


def table(*columns, n_levels=None):
    levels = np.array(n_levels or [0] * len(columns), np.int32)
    return Table(np.column_stack(columns).astype(float), levels)


def rows_of(table, y, **columns):
    return Rows(table, np.array(y, float)[:, None], np.ones(len(y)), **columns)


@pytest.mark.parametrize("zone", ["", "Australia/Lord_Howe", "America/New_York", "UTC-03:30"])
def test_calendar_parts_follow_the_local_clock(zone):
    seconds = np.append(rng.integers(-(10**8), 2 * 10**9, 500), np.nan)
    local = pd.Series(pd.to_datetime(seconds, unit="s", utc=True)).dt.tz_convert(zone or "UTC").dt
    expected = {
        "minute": local.minute,
        "hour": local.hour + local.minute / 60 + local.second / 3600,
        "weekday": local.day_of_week,
        "day": local.day,
        "day_of_year": local.day_of_year,
    }
    for part, values in expected.items():
        assert_allclose(Calendar((0,), part, zone).values(table(seconds)), values)


def test_arithmetic_that_is_not_finite_is_missing():
    found = Arithmetic((0, 1), "/").values(table([1, 1, 0, np.inf, np.nan], [4, 0, 0, 1, 1]))
    assert_array_equal(found, [0.25, *[np.nan] * 4])


def test_pairs_are_counted_with_missing_as_a_level():
    learnt = table([0, 0, 1, np.nan, np.nan], [1, 1, 0, 0, 0], n_levels=[2, 2])
    counts = LevelStatistic((0, 1), None).fitted(rows_of(learnt, [0] * 5))
    asked = table([0, 1, np.nan, 0, 1], [1, 0, 0, 0, 1], n_levels=[2, 2])
    assert_array_equal(counts.values(asked), [2, 1, 2, 0, 0])


@pytest.mark.parametrize(("spread", "kept"), [(3, 0.98), (0.4, 0.49), (0, 0)])
def test_means_are_shrunk_by_how_much_levels_really_differ(spread, kept):
    level = np.repeat(np.arange(500), 6)
    y = spread * rng.normal(size=500)[level] + rng.normal(size=len(level))
    levels = table(level, n_levels=[500])
    means = LevelStatistic((0,), 0).fitted(rows_of(levels, y)).values(levels)
    raw = pd.Series(y).groupby(level).transform("mean")
    assert np.polyfit(raw, means, 1)[0] == pytest.approx(min(kept, 6 / 7), abs=0.1)


def test_a_linear_score_adds_up_numbers_and_levels_despite_gaps_and_outliers():
    a, b, level = rng.normal(size=N_ROWS), rng.normal(size=N_ROWS), rng.integers(3, size=N_ROWS)
    y = 1e6 + 2 * a - b + np.array([0, 3, 1])[level]
    cells = table(a, 1e5 * b, np.where(level == 2, np.nan, level), n_levels=[0, 0, 2])
    cells.values[:3, 0] = [np.nan, np.inf, 1e9]
    found = Linear((0, 1, 2), 0).fitted(rows_of(cells, y)).values(cells)
    assert np.isfinite(found).all()
    assert np.abs(found - y)[3:].mean() < 0.2


@pytest.mark.parametrize(
    "recipe", [LevelStatistic((0,), 0), LevelStatistic((0, 1), 0, 4), Linear((0, 1), 0)]
)
@pytest.mark.parametrize("known", [None, "group", "time"])
def test_a_target_reaches_neither_its_row_nor_its_group_nor_earlier_rows(recipe, known):
    cells = table(rng.integers(9, size=N_ROWS), rng.random(N_ROWS), n_levels=[9, 0])
    beside = {"group": rng.integers(40, size=N_ROWS), "time": rng.random(N_ROWS)}
    beside["time"][0] = 0.5
    rows = rows_of(cells, rng.normal(size=N_ROWS), **({known: beside[known]} if known else {}))
    folds = cross_fitting_folds(rows, 0)
    before = recipe.cross_fitted(rows, folds)
    rows.y[0] += 100
    after = recipe.cross_fitted(rows, folds)
    shielded = {None: [0], "group": beside["group"] == beside["group"][0]}
    shielded["time"] = beside["time"] <= 0.5
    assert_array_equal(after[shielded[known]], before[shielded[known]])
    assert np.nanmax(np.abs(after - before)) > 0.01
    assert np.isnan(after).mean() <= (0.15 if known == "time" else 0)
