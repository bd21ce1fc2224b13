"""Step 1, read: the columns of pandas, polars and Arrow tables, freed of their library.

Nothing here looks at what the values mean. That is the next step, in `cells`.
"""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

# Up to this many rows, a loop in Python beats the fixed cost of NumPy's calls.
FEW_ROWS = 16
EXACT_IN_FLOAT64 = 2**53
# A frame becomes a sparse matrix if its sparse columns leave out this share of its cells.
# Below it, the indices of the other cells would take about as much room as is saved.
MIN_ABSENT_SHARE = 0.5
# pandas takes as long to make a Series of a column as to give this many of its cells one by one...
CELLS_PER_SERIES = 4
# ...and to pick some columns as a matrix, as to give this many.
CELLS_PER_MATRIX = 40
# Up to so many cells, one matrix of objects is read and encoded sooner than a column at a time.
MOST_OBJECT_CELLS = 4000
# In longer frames the time for a Series hardly counts, and the matrix would be a large copy.
MOST_MATRIX_ROWS = 4096


@dataclass(slots=True)
class Dictionary:
    """The column whose cells are `values[index]`, with the index -1 for missing."""

    indices: np.ndarray
    values: list[Any]


Column = np.ndarray | list[Any] | Dictionary  # a list holds Python objects
# The columns that have a categorical dtype, each with its categories if they are ordered.
Categories = dict[int, Iterable[Any] | None]


def pandas_labels(frame: Any) -> list[Any]:
    return np.asarray(frame.columns, object).tolist()


def read_pandas(frame: Any) -> tuple[list[Column | None], Categories, Any]:
    """The columns and, if most cells are absent, a sparse matrix of those that are None."""
    pd, dtypes, n_rows = sys.modules["pandas"], frame.dtypes.tolist(), len(frame)
    categories: Categories = {
        at: dtype.categories if dtype.ordered else None
        for at, dtype in enumerate(dtypes)
        if type(dtype) is pd.CategoricalDtype
    }
    is_small = CELLS_PER_SERIES <= n_rows <= MOST_OBJECT_CELLS // len(dtypes)
    if is_small and _are_numbers_and_text(dtypes, pd):
        return frame.to_numpy(object).T.tolist(), categories, None
    columns: list[Any] = _pandas_numbers(frame, dtypes)
    others, sparse_columns = [at for at, column in enumerate(columns) if column is None], {}
    if n_rows < CELLS_PER_SERIES and {pd.SparseDtype, pd.ArrowDtype}.isdisjoint(map(type, dtypes)):
        cell, rows = frame.iat, range(n_rows)
        for at in others:
            columns[at] = [cell[row, at] for row in rows]
        return columns, categories, None
    rest = frame.take(others, axis=1) if 0 < len(others) < len(dtypes) else frame
    for at, (_, series) in zip(others, rest.items(), strict=False):
        if isinstance(dtype := dtypes[at], np.dtype):
            is_short = n_rows <= FEW_ROWS and dtype.kind not in "Mm"  # times would lose their unit
            columns[at] = series.tolist() if is_short else series.to_numpy()
        elif isinstance(dtype, pd.CategoricalDtype):
            columns[at] = _pandas_categorical(series.array.codes, dtype.categories)
        elif isinstance(dtype, pd.SparseDtype) and _absent_is_zero(series.array):
            sparse_columns[at] = series.array
        elif isinstance(dtype, pd.ArrowDtype):
            columns[at] = _arrow_column(series.array.__arrow_array__(), at, categories)
        else:
            columns[at] = _pandas_extension(series.array, pd)
    if not sparse_columns:
        return columns, categories, None
    n_absent = sum(len(array) - array.npoints for array in sparse_columns.values())
    if len(sparse_columns) == len(columns) or n_absent >= MIN_ABSENT_SHARE * frame.size:
        return columns, categories, _sparse_matrix(sparse_columns, frame.shape)
    for at, array in sparse_columns.items():
        columns[at] = np.asarray(array)
    return columns, categories, None


def _are_numbers_and_text(dtypes: list[Any], pd: Any) -> bool:
    """Whether some columns hold text, and the rest plain numbers."""
    others = [t for t in dtypes if not (isinstance(t, np.dtype) and t.kind in "fiub")]
    values = (t.categories.dtype if type(t) is pd.CategoricalDtype else t for t in others)
    return bool(others) and all(type(t) in (np.dtypes.ObjectDType, pd.StringDtype) for t in values)


def _pandas_numbers(frame: Any, dtypes: list[Any]) -> list[Column | None]:
    """The columns of plain numbers, if they are quicker to read together. The others are None."""
    columns: list[Column | None] = [None] * len(dtypes)
    places = [at for at, t in enumerate(dtypes) if isinstance(t, np.dtype) and t.kind in "fiub"]
    n_rows, is_all = len(frame), len(places) == len(dtypes)
    pays = is_all or len(places) * min(n_rows, CELLS_PER_SERIES) >= CELLS_PER_MATRIX
    if not pays or n_rows > MOST_MATRIX_ROWS:
        return columns
    distinct = {dtypes[at] for at in places}
    matrix = (frame if is_all else frame.take(places, axis=1)).to_numpy(np.result_type(*distinct)).T
    if len(distinct) == 1 or _is_exact(matrix):
        for at, values in zip(
            places, matrix if n_rows > FEW_ROWS else matrix.tolist(), strict=True
        ):
            columns[at] = values
    return columns


def _pandas_categorical(codes: np.ndarray, categories: Any) -> Column:
    if len(codes) <= FEW_ROWS:
        values = categories.tolist() if len(categories) <= len(codes) else categories.array
        return [None if code < 0 else values[code] for code in codes.tolist()]
    if len(codes) < len(categories):
        used = np.unique(codes[codes >= 0])
        codes, categories = np.where(codes < 0, -1, used.searchsorted(codes)), categories[used]
    return Dictionary(codes, categories.to_numpy(object).tolist())


def _pandas_extension(array: Any, pd: Any) -> Column:
    dtype = array.dtype
    if isinstance(dtype, pd.DatetimeTZDtype):
        return array.to_numpy(dtype.base)  # in UTC
    if len(array) <= FEW_ROWS and dtype.kind not in "Mm":
        return array.tolist()
    has_gaps = dtype.kind in "fiub" and not isinstance(dtype, pd.SparseDtype) and array.isna().any()
    if has_gaps:
        numbers = array.to_numpy(np.float64, na_value=np.nan)
        if dtype.kind not in "iu" or _is_exact(numbers):
            return numbers
    if has_gaps or isinstance(dtype, pd.StringDtype):
        indices, distinct = array.factorize()
        return Dictionary(indices, distinct.to_numpy(object).tolist())
    return np.asarray(array)


def _absent_is_zero(array: Any) -> bool:
    fill = array.fill_value
    return array.dtype.kind in "fiub" and np.isscalar(fill) and fill == 0


def _sparse_matrix(arrays: dict[int, Any], shape: tuple[int, int]) -> sparse.csc_array:
    """A matrix of this shape, whose other columns are empty."""
    sizes = np.zeros(shape[1] + 1, np.int64)
    sizes[1:][list(arrays)] = [array.npoints for array in arrays.values()]
    values = np.concatenate([array.sp_values for array in arrays.values()])
    rows = np.concatenate([array.sp_index.to_int_index().indices for array in arrays.values()])
    return sparse.csc_array((values, rows, sizes.cumsum()), shape)


def _is_exact(numbers: np.ndarray) -> bool:
    """Whether integers, made floats so that NaN can mark their gaps, have all stayed apart."""
    return not (np.abs(numbers) >= EXACT_IN_FLOAT64).any()


def read_polars(frame: Any) -> tuple[list[Any], Categories]:
    pl, dtypes = sys.modules["polars"], frame.dtypes
    categories: Categories = {
        at: dtype.categories if type(dtype) is pl.Enum else None
        for at, dtype in enumerate(dtypes)
        if type(dtype) in (pl.Categorical, pl.Enum)
    }
    lose_as_objects = {"Datetime", "Duration", "Extension"}  # their unit, or their meaning
    if len(frame) <= FEW_ROWS and lose_as_objects.isdisjoint([type(t).__name__ for t in dtypes]):
        return list(map(list, zip(*frame.rows(), strict=True))), categories
    return [_polars_column(column, pl) for column in frame.get_columns()], categories


def _polars_column(column: Any, pl: Any) -> Column:
    column, dtype = column.alias(""), column.dtype  # its methods may take a name for a pattern
    if _is_polars_extension(dtype):
        return as_array(column)
    if dtype in (pl.Datetime, pl.Date, pl.Duration):
        return column.to_numpy()  # in UTC, if it has a time zone
    if len(column) <= FEW_ROWS:
        return column.to_list()
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return _polars_dictionary(column, pl)
    if dtype == pl.Boolean:
        return column.cast(pl.Float32).to_numpy()
    if dtype.is_decimal():
        return column.cast(pl.String).cast(pl.Float64).to_numpy()  # rounds once, as float() does
    if dtype.is_float() or (dtype.is_integer() and "128" not in str(dtype)):
        numbers = column.to_numpy()
        if dtype.is_float() or not column.null_count() or _is_exact(numbers):
            return numbers
    return column.to_list()


def _is_polars_extension(dtype: Any) -> bool:
    return type(dtype).__name__ == "Extension" and dtype.ext_name().startswith("pandas.")


def _polars_dictionary(column: Any, pl: Any) -> Dictionary:
    """A Categorical's own codes may come from a pool that all frames share, so they are packed."""
    distinct = column.drop_nulls().unique()
    if column.dtype == pl.String:
        column, keys = column.cast(pl.Enum(distinct)), np.arange(len(distinct))
    else:
        keys = distinct.to_physical().to_numpy()
    index_of = np.full(int(keys.max(initial=0)) + 2, -1, np.int32)
    index_of[keys] = np.arange(len(keys))
    own = column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    return Dictionary(index_of[own], distinct.to_list())


def read_arrow(table: Any) -> tuple[list[Any], Categories]:
    """Of a Table or a RecordBatch."""
    categories: Categories = {}
    columns = [_arrow_column(column, at, categories) for at, column in enumerate(table.columns)]
    return columns, categories


def _arrow_column(column: Any, at: int, categories: Categories) -> Column:
    """Of an Array or a ChunkedArray. If it is a dictionary, it is entered in `categories`."""
    pa = sys.modules["pyarrow"]
    dtype, types = column.type, pa.types
    if types.is_dictionary(dtype):
        categories[at] = _arrow_dictionary(column).values if dtype.ordered else None
        is_short = len(column) <= FEW_ROWS and not _is_pandas_type(dtype.value_type)
        return column.to_pylist() if is_short else _arrow_dictionary(column)
    if _is_pandas_type(dtype):
        return as_array(column)
    if types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype):
        return column.to_numpy(zero_copy_only=False)  # in UTC, if it has a time zone
    if len(column) <= FEW_ROWS:
        return column.to_pylist()
    if types.is_boolean(dtype):
        return column.cast(pa.float32()).to_numpy(zero_copy_only=False)
    if types.is_floating(dtype) or types.is_integer(dtype):
        numbers = column.to_numpy(zero_copy_only=False)
        if types.is_floating(dtype) or not column.null_count or _is_exact(numbers):
            return numbers
    elif types.is_decimal(dtype):
        return column.cast(pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
    elif "string" not in str(dtype) or types.is_nested(dtype):
        return column.to_pylist()
    return _arrow_dictionary(column.dictionary_encode())


def _arrow_dictionary(column: Any) -> Dictionary:
    """The chunks' dictionaries, run together. Arrow cannot unify them if they hold nulls."""
    values: list[Any] = []
    indices, last, first_index = [], None, 0
    for chunk in getattr(column, "chunks", [column]):
        if last is None or not chunk.dictionary.equals(last):
            last, first_index = chunk.dictionary, len(values)
            values += list(as_array(last)) if _is_pandas_type(last.type) else last.to_pylist()
        own = chunk.indices.cast("int64").fill_null(-1).to_numpy()
        indices.append(np.where(own < 0, -1, own + first_index))
    return Dictionary(np.concatenate(indices), values)


def _is_pandas_type(dtype: Any) -> bool:
    """Whether this Arrow type is one of pandas' own: periods or intervals."""
    return getattr(dtype, "extension_name", "").startswith("pandas.")


def register_pandas_types() -> None:
    """Teach Arrow pandas' types, which pandas does when it first converts one."""
    pandas = import_module("pandas")
    import_module("pyarrow").array(pandas.array([], "period[D]"))


def as_array(values: Any) -> np.ndarray:
    """`np.asarray`, which by itself gives a null in an Arrow dictionary some other row's value."""
    if type(values) is np.ndarray:
        return values
    if _is_polars_extension(getattr(values, "dtype", None)):
        register_pandas_types()
        values = values.to_arrow()
    if pa := sys.modules.get("pyarrow"):
        if isinstance(values, pa.Table | pa.RecordBatch) and values.num_columns:
            return np.column_stack([as_array(column) for column in values.columns])
        if isinstance(values, pa.Array | pa.ChunkedArray):
            if pa.types.is_dictionary(values.type):
                values = values.cast(values.type.value_type)
            if _is_pandas_type(values.type):
                return values.to_pandas().to_numpy(object)
    return np.asarray(values)
