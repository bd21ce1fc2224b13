"""The working copy of a table that makes growing on many rows quick."""

from typing import NamedTuple

import numpy as np

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._forest.dummies import Dummies, find_dummies
from skforest._forest.settings import Shape
from skforest._kernels.data.transposition import transpose
from skforest._kernels.forest.packed import PackedRows
from skforest._threads import thread_count

# Rows from which the transposed copy of a sparse table repays its making.
TRANSPOSE_FROM = 4096
# A set of levels is one bit for each in a lane of 32 bits.
MOST_PACKED_LEVELS = 32
# A float64 column is packed unless float32 merges this share of the distinct values in a sample.
SAMPLE_ROWS, MERGED_SHARE = 1024, 0.005
# A column teaches nothing if this share of the rows have a level that no other row has.
IDENTIFIER_SHARE = 0.95
# The span of the targets in float32, whose squared sums must neither overflow nor vanish.
TARGET_SPAN = 1e6


class WorkingCopy(NamedTuple):
    packed: PackedRows | None  # of a dense table
    transposed: Table | None  # of a sparse one
    dummies: Dummies | None


def working_copy(batch: Rows, shape: Shape, seed: int, n_jobs: int | None) -> WorkingCopy:
    table = batch.table
    packed = None if table.is_sparse else _packed(batch, shape, seed, n_jobs)
    transposed = None
    if table.is_sparse and table.n_rows >= TRANSPOSE_FROM:
        n_threads = thread_count(n_jobs, table.values.size)
        values, rows, starts = transpose(
            table.values, table.indices, table.indptr, table.n_columns, n_threads
        )
        transposed = Table(values, np.empty(table.n_rows, np.int32), rows, starts)
    return WorkingCopy(packed, transposed, find_dummies(table))


def _packed(batch: Rows, shape: Shape, seed: int, n_jobs: int | None) -> PackedRows | None:
    """The columns are shuffled, as neighbours are often alike and a window should be varied."""
    table = batch.table
    columns = np.flatnonzero((table.n_levels <= MOST_PACKED_LEVELS) & _fit_float32(table))
    if not len(columns):
        return None
    columns = np.random.default_rng(seed).permutation(columns).astype(np.int32)
    n_threads = thread_count(n_jobs, table.values.size // 4)
    by_class, span = None, 1.0
    if shape.is_one_hot:
        codes = batch.y[:, 0].astype(np.int32)  # the one entry in each row of a one-hot matrix
        by_class = transpose(None, codes, None, shape.n_values, n_threads)[1]
    else:
        span = (np.ptp(batch.y, axis=0) * (1 if shape.scales is None else shape.scales)).max()
    units = np.array([1 / batch.weight.max(), TARGET_SPAN / max(span, 1e-140)])
    return PackedRows(table, columns, _identifiers(table), by_class, units, n_threads)


def _identifiers(table: Table) -> np.ndarray:
    """The categorical columns in which nearly every row has a level of its own."""
    found = []
    for column in np.flatnonzero(table.n_levels > max(MOST_PACKED_LEVELS, table.n_rows // 2)):
        codes = table.values[:, column]
        n_single = (np.bincount(codes[codes >= 0].astype(np.intp)) == 1).sum()
        if n_single >= IDENTIFIER_SHARE * table.n_rows:
            found.append(column)
    return np.array(found, np.intp)


def _fit_float32(table: Table) -> np.ndarray | bool:
    """By column. Seconds since 1970 and large identifiers do not."""
    if table.values.dtype == np.float32:
        return True
    wide = table.values[:: 1 + table.n_rows // SAMPLE_ROWS].T.copy()
    wide.sort(axis=1)
    with np.errstate(over="ignore"):
        narrow = wide.astype(np.float32)
    n_wide, n_narrow = ((cells[:, 1:] > cells[:, :-1]).sum(axis=1) for cells in (wide, narrow))
    return n_narrow >= (1 - MERGED_SHARE) * n_wide
