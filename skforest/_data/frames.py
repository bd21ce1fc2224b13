"""The columns of DataFrames: pandas directly, for its speed on one row; the rest by narwhals."""

import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skforest._data.cells import FEW_ROWS, Cells, Kind, of_array, of_levels, of_objects


def pandas_labels(frame: Any) -> list[Any]:
    return np.asarray(frame.columns.array, object).tolist()


def pandas_glimpse(arrays: list[Any]) -> list[list[Any]] | None:
    """Short columns as Python objects, or None if any holds times, which would lose their unit."""
    columns, categorical = [], sys.modules["pandas"].Categorical
    for array in arrays:
        if type(array) is categorical:
            columns.append(_categories(array))
        elif array.dtype.kind in "Mm":
            return None
        else:
            columns.append(array.tolist())
    return columns


def _categories(array: Any) -> list[Any]:
    values = array.dtype.categories.array
    return [None if code < 0 else values[code] for code in array.codes.tolist()]


def narwhals_glimpse(frame: nw.DataFrame[Any]) -> list[Any]:
    if frame.implementation.is_polars():
        return list(zip(*frame.rows(), strict=True))
    return list(frame.to_dict(as_series=False).values())


def pandas_arrays(frame: Any) -> list[Any]:
    """Each column's array. The public way builds a Series for each, at ten times the cost."""
    if hasattr(frame, "_iter_column_arrays"):
        return list(frame._iter_column_arrays())
    return [column.array for _, column in frame.items()]


def of_pandas(array: Any, name: object) -> Cells:
    if isinstance(array, np.ndarray):
        return of_array(array, name)
    pd, dtype = sys.modules["pandas"], array.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _of_categorical(array, name)
    if isinstance(dtype, pd.ArrowDtype):
        column = sys.modules["pyarrow"].chunked_array(array.__arrow_array__())
        return of_narwhals(nw.from_native(column, series_only=True), name)
    if isinstance(dtype, pd.StringDtype):
        if len(array) <= FEW_ROWS:
            return of_objects(array.tolist(), name)
        indices, distinct = array.factorize()
        return Cells(Kind.TEXT, indices, distinct.to_numpy(object).tolist())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return of_array(array.to_numpy(dtype.base), name)
    if dtype.kind in "fiub" and not isinstance(dtype, pd.SparseDtype) and array.isna().any():
        return of_array(array.to_numpy(np.float64, na_value=np.nan), name)
    return of_array(np.asarray(array), name)


def _of_categorical(array: Any, name: object) -> Cells:
    codes, categories = array.codes, array.categories
    if len(codes) <= FEW_ROWS:
        return of_levels(np.arange(len(codes)), _categories(array), name, is_category=True)
    if len(codes) < len(categories):
        used = np.unique(codes[codes >= 0])
        codes, categories = np.where(codes < 0, -1, used.searchsorted(codes)), categories[used]
    return of_levels(codes, categories.to_numpy(object).tolist(), name, is_category=True)


def of_narwhals(column: nw.Series[Any], name: object) -> Cells:
    dtype = column.dtype
    is_category = dtype in (nw.Categorical, nw.Enum)
    if is_category or dtype == nw.String:
        return of_levels(*_dictionary(column), name, is_category)
    if dtype == nw.Boolean:
        return of_array(column.cast(nw.Float32).to_numpy(), name)
    if dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        return of_array(column.to_numpy(), name)
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        return of_array(column.to_numpy(), name)  # in UTC, if it has a time zone
    return of_objects(column.to_list(), name)


def _dictionary(column: nw.Series[Any]) -> tuple[np.ndarray, list[Any]]:
    """Indices and the values they stand for. narwhals has no word for a column's own codes."""
    if len(column) <= FEW_ROWS:
        return np.arange(len(column)), column.to_list()
    if column.implementation.is_polars():
        native = column.to_native()
        distinct = native.drop_nulls().unique()
        if column.dtype == nw.String:
            native = native.cast(sys.modules["polars"].Enum(distinct))
            return native.to_physical().cast(int).fill_null(-1).to_numpy(), distinct.to_list()
        keys = distinct.to_physical().to_numpy()
        index_of = np.full(int(keys.max(initial=0)) + 2, -1, np.int32)
        index_of[keys] = np.arange(len(keys))
        return index_of[native.to_physical().cast(int).fill_null(-1).to_numpy()], distinct.to_list()
    if not column.implementation.is_pyarrow():
        return np.arange(len(column)), column.to_list()
    encoded = column.to_native().dictionary_encode().unify_dictionaries().combine_chunks()
    return encoded.indices.cast("int64").fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
