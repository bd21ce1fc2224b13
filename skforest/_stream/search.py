"""Finding the region in which some values lean furthest from 0: one branch of a shallow tree.

A region of n rows whose values sum to S scores S² / n, in units of the values' mean square.
"""

import math
from typing import Any

import numpy as np

from skforest._data.regions import Condition, Region, dense_column
from skforest._data.table import Table
from skforest._kernels.stream.cuts import best_cut

# A condition must raise the score by about as much as the best of many does by chance.
CHANCE = 16.0
MOST_CONDITIONS, SMALLEST_REGION = 2, 5
# Of a sparse table only so many columns are searched: the likeliest.
SPARSE_COLUMNS = 64
# Values are rounded to this share of their size, so that sums are exact in any order.
PRECISION = 2.0**-12


def leaning_region(table: Table, values: np.ndarray, most: int = MOST_CONDITIONS) -> Region:
    """It has up to `most` conditions, and none if no part leans more than the whole table."""
    if not 0 < (size := math.sqrt(np.square(values).mean())) < math.inf:
        return ()
    values, region = np.rint(values / size / PRECISION) * PRECISION, list[Condition]()
    while len(region) < most:
        to_beat = values.sum() ** 2 / len(values) + CHANCE * np.square(values).mean()
        if (condition := _best_condition(table, values, to_beat)) is None:
            break
        region.append(condition)
        rows = np.flatnonzero(condition.holds(table))
        table, values = table.take(rows), values[rows]
    return tuple(region)


def _best_condition(table: Table, values: np.ndarray, to_beat: float) -> Condition | None:
    columns = np.arange(table.n_columns) if table.indptr is None else _likeliest(table, values)
    best, has_levels = None, table.n_levels[columns] > 0
    numeric = columns[~has_levels].astype(np.int64)
    if cut := best_cut(table, numeric, values, SMALLEST_REGION, to_beat):
        best, to_beat = _side_of(cut), cut["score"]
    for column in columns[has_levels].tolist():
        score, condition = _level_set(column, dense_column(table, column), values)
        if score > to_beat:
            best, to_beat = condition, score
    return best


def _likeliest(table: Table, values: np.ndarray) -> np.ndarray:
    """The sparse columns whose stored entries score highest."""
    assert table.indices is not None and table.indptr is not None
    columns, places, counts = np.unique(table.indices, return_inverse=True, return_counts=True)
    sums = np.bincount(places, values.repeat(np.diff(table.indptr)), len(columns))
    return np.sort(columns[np.argsort(-_scores(sums, counts), kind="stable")[:SPARSE_COLUMNS]])


def _scores(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.square(sums) * ((counts >= SMALLEST_REGION) / np.maximum(counts, 1))


def _side_of(cut: dict[str, Any]) -> Condition:
    low, high, is_above = cut["low"], cut["high"], cut["is_above"]
    middle = math.inf if math.isnan(high) else low / 2 + high / 2
    threshold = middle if low <= middle and not middle >= high else low
    return Condition(cut["column"], threshold, is_above, None, is_above and cut["has_missing"])


def _level_set(column: int, codes: np.ndarray, values: np.ndarray) -> tuple[float, Condition]:
    """Levels join in the order of their own lean, and each must pay for having been picked."""
    levels, places, counts = np.unique(
        np.nan_to_num(codes, nan=-1), return_inverse=True, return_counts=True
    )
    sums = np.bincount(places, values)
    leans = sums / np.sqrt(counts)
    order = np.argsort(-leans * np.sign(leans[np.abs(leans).argmax()]), kind="stable")
    price = (2 * math.log(len(levels)) + CHANCE / 2) * np.square(values).mean()
    scores = _scores(sums[order].cumsum(), counts[order].cumsum()) - price * np.arange(len(levels))
    chosen = sorted(map(int, levels[order[: scores.argmax() + 1]]))
    known = tuple(code for code in chosen if code >= 0)
    return scores.max(), Condition(column, levels=known, takes_missing=chosen[0] < 0)
