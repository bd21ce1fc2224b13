"""The columns that come beside X, checked and turned into the arrays that `Rows` holds."""

import hashlib
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from skforest import _limits
from skforest._data.advice import READ_AS_NUMBERS, odd_one_out
from skforest._data.cells import Kind, of_array
from skforest._data.frames import as_array


def read_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    """A new array of weights: finite, none negative and not all zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    values = as_array(sample_weight)
    values = np.full(n_rows, values) if values.ndim == 0 else _vector(values, n_rows, name)
    weights = real_numbers(values, name)
    if (lowest := weights.min()) < 0:
        raise ValueError(f"Negative values in data passed to `{name}`: a weight is {lowest}.")
    if lowest == 0 and not weights.any():
        raise ValueError(f"All weights are zero: {name} must contain at least one non-zero number.")
    return weights


def read_offset(offset: Any, n_rows: int) -> np.ndarray:
    """(n_rows, 1), or a column for each raw score."""
    values = np.atleast_1d(as_array(offset))
    if values.ndim not in (1, 2) or len(values) != n_rows:
        raise ValueError(f"offset.shape == {values.shape}, expected {(n_rows,)}!")
    return real_numbers(values, "offset").reshape(n_rows, -1)


def read_groups(groups: Any, n_rows: int) -> np.ndarray:
    """A number for each group that is the same in every call: its own, or a hash of its name."""
    values = _vector(groups, n_rows, "groups")
    if values.dtype.kind in "iub":
        return values.astype(np.int64)
    cells = of_array(values, "groups").coded()
    levels = [*(cells.levels or ()), None]
    if np.array([level is None for level in levels])[cells.values].any():
        refuse_missing("groups")
    return np.array([_group_number(level) for level in levels], np.int64)[cells.values]


def _group_number(level: object) -> int:
    if isinstance(level, int) and abs(level) < 2**63:
        return level
    digest = hashlib.blake2b(ascii(level).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def read_times(timestamps: Any, n_rows: int) -> np.ndarray:
    """Datetimes as seconds since 1970 UTC, and numbers as they are."""
    if hasattr(dtype := getattr(timestamps, "dtype", None), "tz"):  # or pandas gives objects
        timestamps = timestamps.to_numpy(dtype.base)  # type: ignore[union-attr]
    cells = of_array(_vector(timestamps, n_rows, "timestamps"), "timestamps")
    if cells.kind == Kind.TEXT:
        raise ValueError(
            f"timestamps holds text ({min(cells.present())!r}). Parse it as datetimes first."
        )
    return real_numbers(cells.numbers(), "timestamps")


# By the argument of `fit`: the field of `Rows` that it becomes, and its reader.
OPTIONAL_COLUMNS = {
    "offset": ("offset", read_offset),
    "groups": ("group", read_groups),
    "timestamps": ("time", read_times),
}


def _vector(column: Any, n_rows: int, name: str) -> np.ndarray:
    values = np.atleast_1d(as_array(column))  # a single row's may be bare
    if values.shape != (n_rows,):
        raise ValueError(f"{name}.shape == {values.shape}, expected {(n_rows,)}!")
    return values


def target_name(y: Any) -> str:
    name = None if type(y) is np.ndarray else getattr(y, "name", None)
    return f"y (column {name!r})" if isinstance(name, str) and name else "y"


def target_array(y: Any) -> np.ndarray:
    if type(y) is np.ndarray and y.ndim == 1:
        return y
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise ValueError(
            f"y is the name {y!r}, which only a dataset on disk takes. Pass that column as y, and "
            "leave it out of X."
        )
    if sparse.issparse(y):
        raise TypeError("A sparse y is not supported. Convert it with y.toarray().")
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise ValueError("Input y contains NaN: some of its values are masked.")
    values = as_array(y)
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        objects = np.array(y, object)  # NumPy has made text of any NaN or number among the text
        values = values if all(isinstance(cell, str) for cell in objects.flat) else objects
    if values.ndim not in (1, 2):
        raise ValueError(f"y must have one or two dimensions, but its shape is {values.shape}.")
    return values


def refuse_missing(name: str) -> NoReturn:
    raise ValueError(f"Input {name} contains NaN or another missing value. Drop those rows.")


def real_numbers(values: np.ndarray, name: str) -> np.ndarray:
    """A C-ordered float64 copy, of finite numbers that can be squared and summed."""
    if values.dtype.kind not in "fiub":
        cells = of_array(values.ravel(), name)
        if cells.kind == Kind.TEXT:
            example = odd_one_out(cells.present())
            raise ValueError(
                f"{name} must hold numbers, but it holds text ({example!r}). {READ_AS_NUMBERS}"
            )
        if cells.kind > Kind.TEXT:
            raise ValueError(f"{name} must hold numbers, but it holds {cells.kind.noun}.")
        values = cells.numbers()
    numbers = np.array(values, np.float64, order="C")
    largest = abs(numbers.item()) if numbers.size == 1 else np.abs(numbers).max(initial=0)
    if largest != largest:
        refuse_missing(name)
    if largest > _limits.MAX_MAGNITUDE:
        found = "infinity" if largest == np.inf else f"a value of size {largest}"
        raise ValueError(f"Input {name} contains {found}; the limit is {_limits.MAX_MAGNITUDE}.")
    return numbers
