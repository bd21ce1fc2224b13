"""Finding the region in which some values lean furthest from 0: one branch of a shallow tree.

A region of n rows whose values sum to S scores S² / n, in units of the values' mean square.
"""

import math
from collections.abc import Iterator

import numpy as np

from skforest._data.regions import Condition, Region, dense_columns
from skforest._data.table import Table

# A condition must raise the score by about as much as the best of many does by chance.
CHANCE = 16.0
MOST_CONDITIONS, SMALLEST_REGION = 2, 5
# So many columns are searched at a time, and of a sparse table only so many: the likeliest.
COLUMNS_AT_ONCE = 64
# Values are rounded to this share of their size, so that sums are exact in any order.
PRECISION = 2.0**-12


def leaning_region(table: Table, values: np.ndarray, most: int = MOST_CONDITIONS) -> Region:
    """It has up to `most` conditions, and none if no part leans more than the whole table."""
    if not 0 < (size := math.sqrt(np.square(values).mean())) < math.inf:
        return ()
    values, region = np.rint(values / size / PRECISION) * PRECISION, list[Condition]()
    while len(region) < most:
        to_beat = values.sum() ** 2 / len(values) + CHANCE * np.square(values).mean()
        score, condition = max(_candidates(table, values), default=(0, None), key=lambda c: c[0])
        if condition is None or score <= to_beat:
            break
        region.append(condition)
        rows = np.flatnonzero(condition.holds(table))
        table, values = table.take(rows), values[rows]
    return tuple(region)


def _candidates(table: Table, values: np.ndarray) -> Iterator[tuple[float, Condition]]:
    columns = np.arange(table.n_columns) if table.indptr is None else _likeliest(table, values)
    for start in range(0, len(columns), COLUMNS_AT_ONCE):
        some = columns[start : start + COLUMNS_AT_ONCE]
        cells, is_numeric = dense_columns(table, some).T, table.n_levels[some] == 0
        if is_numeric.any():
            yield from _cuts(some[is_numeric], cells[is_numeric], values)
        for column, codes in zip(some[~is_numeric].tolist(), cells[~is_numeric], strict=True):
            yield _level_set(column, codes, values)


def _likeliest(table: Table, values: np.ndarray) -> np.ndarray:
    """The sparse columns whose stored entries score highest."""
    assert table.indices is not None and table.indptr is not None
    columns, places, counts = np.unique(table.indices, return_inverse=True, return_counts=True)
    sums = np.bincount(places, values.repeat(np.diff(table.indptr)), len(columns))
    return np.sort(columns[np.argsort(-_scores(sums, counts), kind="stable")[:COLUMNS_AT_ONCE]])


def _scores(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.square(sums) * ((counts >= SMALLEST_REGION) / np.maximum(counts, 1))


def _cuts(
    columns: np.ndarray, cells: np.ndarray, values: np.ndarray
) -> Iterator[tuple[float, Condition]]:
    """The best side of a threshold, for each side. Missing cells sort last, and go with those."""
    order = cells.argsort(axis=1)
    cells, n_rows = np.take_along_axis(cells, order, axis=1), len(values)
    sums, counts = values[order[:, :-1]].cumsum(axis=1), np.arange(1, n_rows)
    is_cut = (cells[:, :-1] != cells[:, 1:]) & ~np.isnan(cells[:, :-1])
    sides = {False: (sums, counts), True: (values.sum() - sums, n_rows - counts)}
    for is_above, side in sides.items() if is_cut.any() else ():
        scores = _scores(*side) * is_cut
        place, row = np.unravel_index(scores.argmax(), scores.shape)
        low, high = cells[place, row : row + 2].tolist()
        middle = math.inf if math.isnan(high) else low / 2 + high / 2
        threshold = middle if low <= middle and not middle >= high else low
        takes_missing = is_above and math.isnan(cells[place, -1])
        yield (
            scores[place, row],
            Condition(int(columns[place]), threshold, is_above, None, takes_missing),
        )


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
