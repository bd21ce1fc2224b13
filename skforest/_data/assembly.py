"""Step 3, encode: numbers laid out as a Table, with as few copies as their form allows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from skforest import _limits
from skforest._data.cells import fits_float32
from skforest._data.table import Table

# Columns are turned into rows a block at a time. The block should stay in the L2 cache, and
# still be long enough to repay a NumPy call for each column.
BLOCK_CELLS = 2**16
MIN_BLOCK_ROWS = 512


def _float_type(*arrays: np.ndarray) -> type[np.floating]:
    return np.float32 if all(map(fits_float32, arrays)) else np.float64


def blocks(n_rows: int, n_columns: int) -> list[slice]:
    step = max(MIN_BLOCK_ROWS, BLOCK_CELLS // n_columns)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def narrowed(values: np.ndarray) -> np.ndarray:
    """As float32 if that loses nothing."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if narrow.astype(values.dtype).tobytes() == values.tobytes() else values


def table(
    matrix: Any, columns: dict[int, np.ndarray], n_levels: np.ndarray, in_place: bool = False
) -> Table:
    """The matrix with these columns in place of its own, or the columns alone if it is None."""
    if matrix is None:
        return _of_columns(list(columns.values()), n_levels)
    if sparse.issparse(matrix):
        return _of_sparse(matrix, columns, n_levels)
    if in_place:
        return Table(_overwritten(matrix, columns), n_levels)
    return _of_dense(matrix, columns, n_levels)


def _of_columns(columns: Sequence[np.ndarray], n_levels: np.ndarray) -> Table:
    n_rows, dtype = len(columns[0]), _float_type(*columns)
    if n_rows <= MIN_BLOCK_ROWS:
        return Table(np.ascontiguousarray(np.array(columns, dtype).T), n_levels)
    values = np.empty((n_rows, len(columns)), dtype)
    for rows in blocks(*values.shape):
        values[rows] = np.array([column[rows] for column in columns], dtype).T
    return Table(values, n_levels)


def _of_dense(matrix: np.ndarray, codes: dict[int, np.ndarray], n_levels: np.ndarray) -> Table:
    dtype = _float_type(matrix)
    if matrix.dtype == dtype and matrix.flags.c_contiguous and matrix.flags.aligned and not codes:
        return Table(matrix, n_levels)
    values = np.empty(matrix.shape, dtype)
    for rows in blocks(*values.shape):
        values[rows] = matrix[rows]
        for column, column_codes in codes.items():
            values[rows, column] = column_codes[rows]
    return Table(values, n_levels)


def _overwritten(matrix: np.ndarray, columns: dict[int, np.ndarray]) -> np.ndarray:
    """In one pass, and only where it differs, since the matrix may be a file."""
    for rows in blocks(*matrix.shape):
        for column, values in columns.items():
            if not np.array_equal(matrix[rows, column], values[rows], equal_nan=True):
                matrix[rows, column] = values[rows]
    return matrix


def dense_columns(matrix: Any, columns: list[int]) -> np.ndarray:
    """Some columns of a matrix, as the rows of an array."""
    if not sparse.issparse(matrix):
        return matrix.T[columns]
    if matrix.shape[0] * len(columns) > _limits.MAX_SPARSE_CATEGORICAL_CELLS:
        raise ValueError(
            f"The {len(columns):,} categorical columns of this sparse X have more cells than the "
            f"limit, {_limits.MAX_SPARSE_CATEGORICAL_CELLS:,}. Leave columns of 0 and 1 out of "
            "categorical_features, or pass fewer rows at a time."
        )
    return matrix[:, columns].toarray().T


def _of_sparse(matrix: Any, columns: dict[int, np.ndarray], n_levels: np.ndarray) -> Table:
    """A categorical column gets an entry in every row, since the level 0 may have any code."""
    dtype = _float_type(matrix.data, *columns.values())
    data = np.require(matrix.data, dtype, ["C", "A"])
    if not columns:
        indices = np.ascontiguousarray(matrix.indices, np.int32)
        return Table(data, n_levels, indices, np.ascontiguousarray(matrix.indptr, np.int64))
    every_row = np.arange(matrix.shape[0])
    stays = ~np.isin(matrix.indices, list(columns))
    rows = [np.repeat(every_row, np.diff(matrix.indptr))[stays]]
    places, entries = [matrix.indices[stays]], [data[stays]]
    for column, values in columns.items():
        stored = every_row if n_levels[column] else np.flatnonzero(values)
        rows.append(stored)
        places.append(np.full(len(stored), column))
        entries.append(values[stored].astype(dtype))
    coordinates = np.concatenate(rows), np.concatenate(places)
    merged = sparse.csr_array((np.concatenate(entries), coordinates), matrix.shape)
    merged.sort_indices()
    return Table.from_csr(merged, n_levels)
