"""Step 1, read: whatever the caller passes as X, as a matrix of numbers or as plain columns."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, NoReturn

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from skforest import _limits
from skforest._data import frames, records
from skforest._data.frames import FEW_ROWS, Categories, Column
from skforest._data.records import Keys, Record, as_records


@dataclass(slots=True)
class Source:
    """The caller's cells, which no longer belong to any library.

    An array of numbers has only `matrix`, and a frame only `columns`. A frame of mostly sparse
    columns has both: those that are None in `columns` are in `matrix`. So has a dataset that was
    loaded from disk, whose `columns` are typed already. Dicts that a schema has opened are only
    `records`, since their unknown keys are ignored in predicting and are new columns in learning.
    """

    n_rows: int
    n_columns: int
    labels: list[Any] | None = None  # of a frame's columns, or the keys of dicts
    matrix: Any = None  # an array of reals, or a canonical CSR array
    columns: Sequence[Column | None] = ()
    categories: Categories = field(default_factory=dict)
    # The arrays are copies that may be written to, and the matrix has a Table's layout.
    is_scratch: bool = False
    in_float32: np.ndarray | None = None  # columns known to fit, which saves a pass over a file
    records: list[Record] | None = None


def open_source(X: Any) -> Source:
    pd, pl, pa = sys.modules.get("pandas"), sys.modules.get("polars"), sys.modules.get("pyarrow")
    if isinstance(X, np.ndarray):
        return _of_array(X)
    if pd and isinstance(X, pd.DataFrame):
        source = _blank_frame(X.shape, frames.pandas_labels(X))
        source.columns, source.categories, matrix = frames.read_pandas(X)
        source.matrix = None if matrix is None else _of_sparse(matrix).matrix
    elif pl and isinstance(X, pl.DataFrame):
        source = _blank_frame(X.shape, X.columns)
        source.columns, source.categories = frames.read_polars(X)
    elif pa and isinstance(X, pa.Table | pa.RecordBatch):
        source = _blank_frame((X.num_rows, X.num_columns), X.schema.names)
        source.columns, source.categories = frames.read_arrow(X)
    elif (rows := as_records(X)) is not None:
        return of_records(rows, Keys(()).extended(rows))
    elif isinstance(X, list | tuple):
        return _of_rows(X) if (frame := series_as_frame(X)) is X else open_source(frame)
    else:
        return _of_sparse(X) if sparse.issparse(X) else _of_other(X)
    return source


def series_as_frame(X: Any) -> Any:
    """X, or a frame if it is a list of pandas Series, which must be matched by their labels."""
    pd = sys.modules.get("pandas")
    is_series = pd and isinstance(X, list | tuple) and X and isinstance(X[0], pd.Series)
    return pd.DataFrame(X) if pd and is_series else X


def of_records(rows: list[Record], labels: list[Any]) -> Source:
    source = _blank_frame((len(rows), len(labels)), labels)
    source.columns = records.columns(rows, labels)
    return source


def has_dense_columns(X: Any) -> bool:
    """Whether X, which was read as a sparse matrix, is a frame that is only partly sparse."""
    return any(column is not None for column in open_source(X).columns)


def has_no_rows(X: Any) -> bool:
    """Whether X, or y, is a table or a sequence of length 0, whatever its columns."""
    shape = getattr(X, "shape", None)
    if shape is not None:
        return len(shape) > 0 and shape[0] == 0
    return hasattr(X, "__len__") and len(X) == 0


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        check_array(np.broadcast_to(0.0, shape), ensure_all_finite=False, input_name="X")
    if shape[0] > _limits.MAX_ROWS:
        raise ValueError(
            f"X has {shape[0]:,} rows, and the limit for one call is {_limits.MAX_ROWS:,}. "
            "Pass it to partial_fit or predict in chunks."
        )
    if shape[1] > _limits.MAX_COLUMNS:
        raise ValueError(f"X has {shape[1]:,} columns, and the limit is {_limits.MAX_COLUMNS:,}.")


def _blank_frame(shape: tuple[int, int], labels: list[Any]) -> Source:
    check_shape(shape)
    if len(set(labels)) < len(labels):
        repeated = Counter(labels).most_common(1)[0][0]
        raise ValueError(f"X has more than one column named {repeated!r}. Rename or drop one.")
    return Source(*shape, labels)


def _of_array(X: np.ndarray) -> Source:
    if X.ndim < 2 and X.size:
        _refuse_flat(X)
    check_shape(X.shape)
    if isinstance(X, np.ma.MaskedArray):
        gap: Any = np.nan if X.dtype.kind in "fiub" else None
        X = np.where(np.ma.getmaskarray(X), gap, X.data)
    X = np.asarray(X)
    if X.dtype.kind in "fiub":
        return Source(X.shape[0], X.shape[1], matrix=X)
    is_short = len(X) <= FEW_ROWS and X.dtype.kind in "OU"
    return Source(X.shape[0], X.shape[1], columns=X.T.tolist() if is_short else list(X.T))


def _refuse_flat(X: np.ndarray) -> NoReturn:
    if X.dtype.kind in "fiub":
        check_array(X, ensure_all_finite=False, input_name="X")  # its error shows the values
    first = X.flat[0]
    if X.dtype.names or isinstance(first, Mapping):
        raise ValueError(
            "X is an array of records. Make a DataFrame of it, or pass a list of dicts."
        )
    if X.ndim == 0:
        raise ValueError(
            f"Expected 2D array, got a {type(first).__name__}. X must be a table. If this yields "
            "rows, collect them first, and if it yields chunks, pass each to partial_fit."
        )
    raise ValueError(
        f"Expected 2D array, got 1D array instead, which begins with {first!r:.60}. Reshape your "
        "data: use X.to_frame() or X.reshape(-1, 1) for one column, and [X] for one row."
    )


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


def _of_other(X: Any) -> Source:
    if isinstance(X, str | PathLike):
        raise TypeError(
            f"X is the text or path {X!r:.80}, and must be a table. Read the file with pandas or "
            "polars, or pass pyarrow.dataset.dataset(path) to leave it on disk."
        )
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame) or hasattr(X, "to_batches") or hasattr(X, "read_all"):
        raise TypeError(
            f"X is a lazy {type(X).__name__}. Collect it first, or pass its batches one by one. "
            "A model's fit, predicting methods and score take a pyarrow Dataset or a polars "
            "LazyFrame, and skforest.dask takes Dask collections."
        )
    if not isinstance(frame, nw.DataFrame):
        return _of_array(np.asarray(X))
    is_like_pandas = frame.implementation.is_pandas_like()
    return open_source(frame.to_pandas() if is_like_pandas else frame.to_arrow())


def _of_sparse(X: Any) -> Source:
    check_shape(X.shape)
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
