"""Find the one-hot codes among a table's columns.

A dummy of many levels has a row or two in a leaf's sample, which says nothing of its worth. Once
the dummies are known to exclude each other, one pass over the rows weighs them all.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skforest._data.table import Table

# Fewer dummies each have enough rows in a sample.
FEWEST_DUMMIES = 32
# Columns that exclude each other by chance, as rare words do, are set in far fewer of the rows.
LEAST_COVER = 0.5
# Rows that are searched. A mistake costs accuracy at most, since a split reads the column itself.
SAMPLE_ROWS = 256
CELLS_PER_STEP = 2**22


class Dummies(NamedTuple):
    levels: Table  # a categorical column for each code: which of its dummies is set, or NaN
    firsts: np.ndarray  # int32: the column of each code's first dummy; the others follow it
    unset: np.ndarray  # float64, by column: the value above which a dummy is set


def find_dummies(table: Table) -> Dummies | None:
    """Runs of neighbouring columns, as encoders write them, of which no row has two set."""
    if table.n_columns < FEWEST_DUMMIES:
        return None
    sample = table.take(np.arange(0, table.n_rows, 1 + table.n_rows // SAMPLE_ROWS))
    if sample.is_sparse:
        unset, cells = np.zeros(table.n_columns), sample.to_csr() > 0
    else:
        unset = np.nan_to_num(np.fmin.reduce(sample.values), neginf=0).astype(float)
        cells = sample.values > unset
    below = np.append(0, cells.sum(axis=0).cumsum())
    if (below[FEWEST_DUMMIES:] - below[:-FEWEST_DUMMIES]).min() > sample.n_rows:
        return None  # any so many neighbours are set too often to exclude each other
    rows, columns = cells.nonzero()
    runs = [
        (start, end)
        for start, end in _exclusive_runs(rows, columns, table.n_columns)
        if end - start >= FEWEST_DUMMIES
        and below[end] - below[start] >= LEAST_COVER * sample.n_rows
        and not table.n_levels[start:end].any()
    ]
    if not runs:
        return None
    codes = np.column_stack([_codes(table, start, end, unset) for start, end in runs])
    firsts, ends = np.array(runs, np.int32).T.copy()
    return Dummies(Table(codes, ends - firsts), firsts, unset)


def _exclusive_runs(
    rows: np.ndarray, columns: np.ndarray, n_columns: int
) -> Iterator[tuple[int, int]]:
    """From the cells that are set, row by row and in rising order of column."""
    follows = rows[1:] == rows[:-1]
    nearest = np.full(n_columns, -1)  # the last column before each that shares a row with it
    np.maximum.at(nearest, columns[1:][follows], columns[:-1][follows])
    start, shared = 0, np.flatnonzero(nearest >= 0)
    for column, other in zip(shared.tolist(), nearest[shared].tolist(), strict=True):
        if other >= start:
            yield start, column
            start = column
    yield start, n_columns


def _codes(table: Table, start: int, end: int, unset: np.ndarray) -> np.ndarray:
    codes = np.full(table.n_rows, np.nan, np.float32)
    step = max(1, CELLS_PER_STEP * table.n_rows // max(table.values.size, 1))
    cells = table.to_csr() if table.is_sparse else table.values
    for first in range(0, table.n_rows, step):
        part = cells[first : first + step, start:end]
        rows, columns = (part > (0 if table.is_sparse else unset[start:end])).nonzero()
        codes[first + rows] = columns
    return codes
