"""Whatever the caller passes as X, opened as a matrix of numbers or as typed columns."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from skforest import _limits
from skforest._data import frames
from skforest._data.cells import FEW_ROWS, Cells, of_array


@dataclass(slots=True)
class Source:
    """Either `matrix` holds all the cells as numbers, or `read` types one of `columns()`."""

    n_rows: int
    n_columns: int
    labels: list[Any] | None = None  # of a frame's columns
    matrix: Any = None  # an array of reals, or a canonical CSR array
    columns: Callable[[], Iterable[Any]] = tuple
    read: Callable[[Any, object], Cells] = of_array
    glimpse: list[Any] | None = None  # of a few rows: each column, as Python objects

    @property
    def names(self) -> list[str] | None:
        """The labels, if they are feature names by scikit-learn's rule."""
        is_text = [isinstance(label, str) for label in self.labels or ()]
        if not any(is_text):
            return None
        if not all(is_text):
            raise TypeError(
                "Feature names are only supported if all input features have string names. "
                "Convert them all, for example with X.columns = X.columns.astype(str)."
            )
        return [str(label) for label in self.labels or ()]


def open_source(X: Any) -> Source:
    pandas = sys.modules.get("pandas")
    if isinstance(X, np.ndarray):
        source = _of_array(X)
    elif pandas and isinstance(X, pandas.DataFrame):
        source = _of_pandas(X)
    elif sparse.issparse(X):
        source = _of_sparse(X)
    elif isinstance(X, list | tuple):
        source = _of_rows(X)
    else:
        source = _of_other(X)
    _check_shape((source.n_rows, source.n_columns))
    return source


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        check_array(np.broadcast_to(0.0, shape), ensure_all_finite=False, input_name="X")
    if shape[0] > _limits.MAX_ROWS:
        raise ValueError(
            f"X has {shape[0]:,} rows, and the limit for one call is {_limits.MAX_ROWS:,}. "
            "Pass it to partial_fit or predict in chunks."
        )
    if shape[1] > _limits.MAX_COLUMNS:
        raise ValueError(f"X has {shape[1]:,} columns, and the limit is {_limits.MAX_COLUMNS:,}.")


def _of_array(X: np.ndarray) -> Source:
    if X.ndim == 1 and X.dtype.kind in "fiub":
        check_array(X, ensure_all_finite=False, input_name="X")  # its error shows the values
    _check_shape(X.shape)
    if isinstance(X, np.ma.MaskedArray):
        gap: Any = np.nan if X.dtype.kind in "fiub" else None
        X = np.where(np.ma.getmaskarray(X), gap, X.data)
    X = np.asarray(X)
    if X.dtype.kind in "fiub":
        return Source(X.shape[0], X.shape[1], matrix=X)
    glimpse = X.T.tolist() if len(X) <= FEW_ROWS and X.dtype.kind in "OU" else None
    return Source(X.shape[0], X.shape[1], columns=lambda: X.T, glimpse=glimpse)


def _of_rows(rows: Sequence[Any]) -> Source:
    first = rows[0] if len(rows) else ()
    # Left to itself, NumPy would turn the numbers beside any text into text.
    if not (isinstance(first, list | tuple) and any(isinstance(cell, str) for cell in first)):
        try:
            numbers = np.array(rows)
        except ValueError:
            pass  # ragged, which is explained below
        else:
            if numbers.dtype.kind in "fiub" and numbers.ndim <= 2:
                return _of_array(numbers)
    if not all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        return _of_array(np.array(rows, object))
    cells = np.empty((len(rows), len(first)), object)
    for at, row in enumerate(rows):
        if len(row) != len(first):
            raise ValueError(f"Row {at} of X has {len(row)} cells, but row 0 has {len(first)}.")
        cells[at] = np.fromiter(row, object, len(row))
    return _of_array(cells)


def _of_pandas(frame: Any) -> Source:
    labels, arrays = frames.pandas_labels(frame), frames.pandas_arrays(frame)
    if len(set(labels)) < len(labels):
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"X has more than one column named {repeated!r}. Rename or drop one.")
    if arrays and all(getattr(array.dtype, "fill_value", None) == 0 for array in arrays):
        source = _of_sparse(frame.sparse.to_coo())
        source.labels = labels
        return source
    n_rows = len(frame)
    glimpse = frames.pandas_glimpse(arrays) if n_rows <= FEW_ROWS else None
    return Source(n_rows, len(labels), labels, None, lambda: arrays, frames.of_pandas, glimpse)


def _of_other(X: Any) -> Source:
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(
            f"X is a lazy {type(X).__name__}. Collect it first, or pass it to partial_fit in "
            "chunks; skforest.dask takes Dask collections."
        )
    if not isinstance(frame, nw.DataFrame):
        return _of_array(np.asarray(X))
    n_rows, labels = len(frame), frame.columns
    glimpse = frames.narwhals_glimpse(frame) if n_rows <= FEW_ROWS else None
    return Source(
        n_rows, len(labels), labels, None, frame.iter_columns, frames.of_narwhals, glimpse
    )


def _of_sparse(X: Any) -> Source:
    _check_shape(X.shape)
    if X.dtype.kind not in "fiub":
        raise ValueError(f"Complex data not supported: X is a sparse matrix of {X.dtype}.")
    if X.format in ("csr", "csc"):
        # A new wrapper has no stale flags, and its checks cannot write to the caller's object.
        X = getattr(sparse, f"{X.format}_array")((X.data, X.indices, X.indptr), X.shape)
        X.check_format(full_check=True)
    matrix = X if X.format == "csr" else sparse.csr_array(X)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return Source(X.shape[0], X.shape[1], matrix=matrix)
