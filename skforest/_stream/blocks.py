"""A run of stored rows, as they came or packed."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from skforest._data.rows import COLUMNS, Rows
from skforest._data.table import Table
from skforest._data.tasks import Task
from skforest._learner import joined, with_columns
from skforest._limits import MAX_MAGNITUDE
from skforest._saved import checked_array, require, shared_array
from skforest._stream.packing import Packed, any_array

ALL = slice(None)
TABLE_ARRAYS = ("values", "indices", "indptr")


class Block:
    """`arrays` are the table's, the columns of `Rows`, and "arrival". They are never written to.

    A row's arrival is the number of rows that were streamed before it. Its weight includes those
    of the dropped rows that it stands for.
    """

    def __init__(self, arrays: dict[str, Any], plain_bytes: int) -> None:
        self.arrays = arrays
        self.n_rows = len(arrays["arrival"])
        self.is_packed = isinstance(arrays["values"], Packed)
        self.nbytes = sum(array.nbytes for array in arrays.values())
        self.plain_bytes = plain_bytes  # that the rows take once they are read

    @classmethod
    def of(cls, rows: Rows, arrival: np.ndarray) -> Self:
        """It keeps the rows' own arrays."""
        arrays = {name: getattr(rows.table, name) for name in TABLE_ARRAYS}
        arrays = {name: array for name, array in arrays.items() if array is not None}
        arrays |= rows.columns() | {"arrival": arrival}
        return cls(arrays, sum(array.nbytes for array in arrays.values()))

    def column(self, name: str, rows: np.ndarray | slice = ALL) -> np.ndarray:
        return self.arrays[name][rows]

    @cached_property
    def last_arrival(self) -> int:
        return int(self.column("arrival", slice(-1, None))[0])

    @cached_property
    def latest_time(self) -> float:
        return float(self.column("time").max()) if "time" in self.arrays else -np.inf

    def read(self, n_levels: np.ndarray, rows: np.ndarray | slice = ALL) -> Rows:
        columns = {name: self.column(name, rows) for name in COLUMNS if name in self.arrays}
        if "indptr" not in self.arrays:
            values = self.column("values", rows)
            table = Table(values, n_levels[: values.shape[1]])
            return Rows(with_columns(table, n_levels), **columns)
        cells, indptr = self._cells(rows)
        table = Table(self.column("values", cells), n_levels, self.column("indices", cells), indptr)
        return Rows(table, **columns)

    def take(self, rows: np.ndarray, factors: np.ndarray) -> "Block":
        """Some rows, with their weights multiplied. Packed cells keep their values."""
        arrays: dict[str, Any] = {}
        cells = rows
        if "indptr" in self.arrays:
            cells, arrays["indptr"] = self._cells(rows)
        for name, array in self.arrays.items():
            if name != "indptr":
                arrays[name] = array.take(cells if name in TABLE_ARRAYS else rows, axis=0)
        weight = arrays["weight"][ALL] * factors
        arrays["weight"] = Packed.of(weight) if self.is_packed else weight
        return Block(arrays, _plain_bytes(arrays))

    def with_column(self, name: str, column: np.ndarray) -> "Block":
        packed = Packed.of(column) if self.is_packed else column
        arrays = self.arrays | {name: packed}
        return Block(arrays, _plain_bytes(arrays))

    def cells_of(self, column: int) -> np.ndarray:
        """Those that are stored."""
        values = self.arrays["values"]
        if "indptr" in self.arrays:
            return values[ALL][self.column("indices") == column]
        if column >= values.shape[1]:
            return np.empty(0)
        return values.columns[column].read(ALL) if self.is_packed else values[:, column]

    def without_levels(self, column: int, codes: np.ndarray) -> "Block":
        """With missing cells in their place."""
        cells, values = self.cells_of(column), self.arrays["values"]
        if not (is_gone := np.isin(cells, codes)).any():
            return self
        cells = np.where(is_gone, np.nan, cells).astype(values.dtype)
        if "indptr" in self.arrays:
            (values := values[ALL].copy())[self.column("indices") == column] = cells
            return self.with_column("values", values)
        if self.is_packed:
            values = replace(values, columns=list(values.columns))
            (values.columns[column],) = Packed.of(cells).columns
        else:
            (values := values.copy())[:, column] = cells
        return Block(self.arrays | {"values": values}, self.plain_bytes)

    def packed(self, n_levels: np.ndarray) -> "Block":
        """Only the numeric cells of the table may be rounded."""
        is_sparse, width = "indptr" in self.arrays, self.arrays["values"].shape[-1]
        is_exact = bool(n_levels.any()) if is_sparse else n_levels[:width] > 0
        arrays = {
            name: array if name == "indptr" else Packed.of(array, name != "values" or is_exact)
            for name, array in self.arrays.items()
        }
        return Block(arrays, self.plain_bytes)

    def _cells(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """The places of some sparse rows' entries, and the `indptr` of those rows alone."""
        starts, ends = self.arrays["indptr"][:-1][rows], self.arrays["indptr"][1:][rows]
        indptr = np.append(0, np.cumsum(ends - starts))
        return np.repeat(starts - indptr[:-1], ends - starts) + np.arange(indptr[-1]), indptr

    def state(self) -> dict[str, Any]:
        return {
            name: array.state() if isinstance(array, Packed) else shared_array(array)
            for name, array in self.arrays.items()
        }

    @classmethod
    def restore(cls, state: Any, task: Task, n_levels: np.ndarray) -> Self:
        require(set(state) <= {*TABLE_ARRAYS, *COLUMNS, "arrival"}, "a stored column is unknown")
        arrays = {
            name: Packed.restore(found) if isinstance(found, dict) else any_array(state, name)
            for name, found in state.items()
        }
        _check({name: array[ALL] for name, array in arrays.items()}, task, n_levels)
        return cls(arrays, _plain_bytes(arrays))


def with_own_cells(rows: Rows) -> Rows:
    """Only the table of a call's rows can be the caller's, who may change it after the call."""
    table = rows.table
    if table.indptr is not None:
        return joined([rows])
    table = Table(table.values.copy(), table.n_levels)
    return Rows(table, rows.y, rows.weight, rows.offset, rows.group, rows.time)


def recoded(
    columns: dict[str, np.ndarray], codes: np.ndarray, n_classes: int
) -> dict[str, np.ndarray]:
    """The columns that change when classes are added. `codes` renumbers the present ones."""
    changed = {"y": codes[columns["y"].astype(np.intp)].astype(float)}
    offset = columns.get("offset")
    # With two classes an offset is the second one's. With more, one column is for all alike.
    if offset is not None and (len(codes) == 2 or offset.shape[1] > 1):
        changed["offset"] = np.zeros((len(offset), n_classes))
        changed["offset"][:, codes[-offset.shape[1] :]] = offset
    return changed


def _plain_bytes(arrays: dict[str, Any]) -> int:
    return sum(
        len(a) * len(a.columns) * a.dtype.itemsize if isinstance(a, Packed) else a.nbytes
        for a in arrays.values()
    )


def _check(arrays: dict[str, np.ndarray], task: Task, n_levels: np.ndarray) -> None:
    """Kernels read stored rows without bounds checks."""
    arrival = checked_array(arrays, "arrival", np.int64, (None,), 0)
    n_rows = len(arrival)
    require(n_rows and (np.diff(arrival) > 0).all(), "the stored rows are out of order")
    limits = (0, task.n_values - 1) if task.is_one_hot else (-MAX_MAGNITUDE, MAX_MAGNITUDE)
    checked_array(arrays, "y", float, (n_rows, task.n_targets), *limits)
    weight = checked_array(arrays, "weight", float, (n_rows,), finite=True)
    require((weight > 0).all(), "a stored row has no weight")
    optional = {"offset": (float, (n_rows, None)), "group": (np.int64, (n_rows,))}
    for name in set(arrays) & set(COLUMNS[2:]):
        checked_array(arrays, name, *optional.get(name, (float, (n_rows,))), finite=True)

    dtype = np.float32 if arrays["values"].itemsize == 4 else np.float64
    if "indptr" not in arrays:
        n_levels = n_levels[: arrays["values"].shape[-1]]  # as columns may have been added since
        values = checked_array(arrays, "values", dtype, (n_rows, len(n_levels)))
        codes, ends = values[:, n_levels > 0], n_levels[n_levels > 0]
    else:
        values = checked_array(arrays, "values", dtype, (None,))
        indices = checked_array(arrays, "indices", np.int32, values.shape, 0, len(n_levels) - 1)
        indptr = checked_array(arrays, "indptr", np.int64, (n_rows + 1,), 0, len(values))
        spans = indptr[0] == 0 and indptr[-1] == len(values) and (np.diff(indptr) >= 0).all()
        table = Table(values, n_levels, indices, indptr)
        require(spans and table.to_csr().has_canonical_format, "a stored row is out of order")
        ends = n_levels[indices]
        codes, ends = values[ends > 0], ends[ends > 0]
    require(not ((codes < 0) | (codes >= ends)).any(), "a stored row has an unknown level")
