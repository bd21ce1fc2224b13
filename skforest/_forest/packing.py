"""The working copy of a table that makes growing on many rows quick."""

import numpy as np

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._forest.settings import Shape
from skforest._kernels.forest.packed import PackedRows
from skforest._threads import thread_count

WorkingCopy = PackedRows | Table | None

# Rows from which the transposed copy of a sparse table repays its making.
TRANSPOSE_FROM = 4096
# A set of levels is one bit for each in a lane of 32 bits.
MOST_PACKED_LEVELS = 32
# A float64 column is packed unless float32 merges this share of the distinct values in a sample.
SAMPLE_ROWS, MERGED_SHARE = 1024, 0.005
# The span of the targets in float32, whose squared sums must neither overflow nor vanish.
TARGET_SPAN = 1e6


def working_copy(batch: Rows, shape: Shape, seed: int, n_jobs: int | None) -> WorkingCopy:
    """Dense rows packed, in a random order of the columns; a sparse table by columns."""
    table = batch.table
    if table.is_sparse:
        if table.n_rows < TRANSPOSE_FROM:
            return None
        return Table.from_csr(table.to_csr().tocsc(), np.empty(table.n_rows, np.int32))
    columns = np.flatnonzero((table.n_levels <= MOST_PACKED_LEVELS) & _fit_float32(table))
    if not len(columns):
        return None
    columns = np.random.default_rng(seed).permutation(columns).astype(np.int32)
    by_class, span = None, 1.0
    if shape.is_one_hot:
        by_class = batch.y[:, 0].astype(np.int16).argsort(kind="stable").astype(np.int32)
    else:
        span = (np.ptp(batch.y, axis=0) * (1 if shape.scales is None else shape.scales)).max()
    units = np.array([1 / batch.weight.max(), TARGET_SPAN / max(span, 1e-140)])
    return PackedRows(table, columns, by_class, units, thread_count(n_jobs, table.values.size // 4))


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
