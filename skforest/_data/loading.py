"""One pass over a dataset on disk, which leaves its rows in the form that `fit` takes.

Each batch is read and typed as a frame in memory would be. Its numbers are appended to one matrix,
and its levels to a dictionary for each column. The schema then learns and encodes all the rows at
once, so the model is the one that the whole table in memory gives.
"""

from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from skforest import _limits
from skforest._data import assembly
from skforest._data.cells import Cells, Kind, Level, of_array, typed
from skforest._data.datasets import Dataset, Named
from skforest._data.frames import as_array
from skforest._data.metadata import OPTIONAL_COLUMNS, real_numbers, refuse_missing
from skforest._data.schema import Schema
from skforest._data.sources import Source, check_shape, open_source
from skforest._data.spill import Spool
from skforest._kernels.data.rows import beyond_float32
from skforest._progress import Progress


def load(
    dataset: Dataset,
    features: list[str],
    named: Named,
    schema: Schema,
    budget: int,
    verbose: int,
) -> tuple[Source, dict[str, np.ndarray]]:
    """X, and an array for each argument that is `named`, with about `budget` bytes in memory.

    `schema` is what is known of the features, which may be blank.
    """
    with ExitStack() as stack:
        table = _TableLoader(schema, stack.enter_context(Spool(budget)))
        beside = {
            key: _ArgumentLoader(key, names, stack.enter_context(Spool(budget // 50)))
            for key, names in named.items()
        }
        progress = stack.enter_context(Progress(verbose, None, "reading", "row"))
        for batch in stack.enter_context(closing(dataset.batches(features, named))):
            table.append(open_source(dataset.select(batch, features)))
            for loader in beside.values():
                loader.append(batch)
            progress.advance(len(batch))
        return table.finish(), {key: loader.finish() for key, loader in beside.items()}


def column_values(batch: Any, names: list[str]) -> np.ndarray:
    """One column of a batch as a vector, or several as a matrix."""
    columns = [as_array(batch[name]) for name in names]
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def _indices(cells: Cells, index: dict[Level, int], most_levels: int) -> np.ndarray:
    """Each row's entry in `index`, to which new levels are added. Past `most_levels` it is -1."""
    cells = cells.coded()
    new = sorted(level for level in cells.present() if level not in index)
    for level in new[: most_levels - len(index)]:
        index[level] = len(index)
    own = [index.get(level, -1) for level in cells.levels or ()]
    return np.array([*own, -1], np.int32)[cells.values]


class _TableLoader:
    """The columns of X. The matrix holds a level's index, which is often its code as well."""

    def __init__(self, schema: Schema, matrix: Spool) -> None:
        self._schema, self._matrix = schema, matrix
        self._n_rows = 0
        self._is_wide = np.zeros(schema.n_columns, bool)  # whether a column needs float64
        self._kinds: dict[int, Kind] = {}
        self._levels: dict[int, dict[Level, int]] = {}
        self._first: Source | None = None

    def append(self, batch: Source) -> None:
        if self._first is None:
            self._first = Source(0, batch.n_columns, batch.labels, categories=batch.categories)
        numbers, gaps = {}, np.full(batch.n_rows, np.nan, np.float32)
        for column, (found, name) in enumerate(zip(batch.columns, batch.labels or (), strict=True)):
            assert found is not None  # a batch has no sparse columns
            cells = typed(found, name)
            # A dataset gives a column one type throughout.
            if column not in self._kinds and not cells.is_empty():
                self._kinds[column] = cells.kind
                if self._schema.has_levels(column, cells.kind, column in batch.categories):
                    self._levels[column] = {}
            if column in self._levels:
                # One level more than a vocabulary takes, so that it warns.
                indices = _indices(cells, self._levels[column], _limits.MAX_LEVELS + 1)
                numbers[column] = np.where(indices < 0, gaps, indices.astype(np.float32))
            else:
                numbers[column] = cells.numbers() if column in self._kinds else gaps
        values = assembly.table(None, numbers, np.zeros(batch.n_columns, np.int32)).values
        self._is_wide[beyond_float32(values, self._is_wide)] = True
        self._matrix.append(
            values if self._is_wide.any() else values.astype(np.float32, copy=False)
        )
        self._n_rows += batch.n_rows
        check_shape((self._n_rows, batch.n_columns))

    def finish(self) -> Source:
        assert self._first is not None  # a dataset with no rows has been refused
        source, matrix = self._first, self._matrix.finish()
        columns: list[Any] = [None] * source.n_columns
        for column, kind in self._kinds.items():
            if kind != Kind.NUMBER:
                columns[column] = Cells(kind, matrix[:, column])
        # One array for all the columns of levels, since each array may take an open file.
        indices = np.empty((len(self._levels), len(matrix)), np.int32)
        for rows in assembly.blocks(*matrix.shape) if self._levels else ():
            indices[:, rows] = np.nan_to_num(matrix[rows, list(self._levels)].T, nan=-1)
        for own, (column, levels) in zip(indices, self._levels.items(), strict=True):
            columns[column] = Cells(self._kinds[column], own, list(levels))
        source.n_rows, source.matrix, source.columns = len(matrix), matrix, columns
        source.is_scratch, source.in_float32 = True, ~self._is_wide
        return source


class _ArgumentLoader:
    """`y` or a column of metadata, checked batch by batch, in a form that takes a number a row."""

    def __init__(self, argument: str, names: list[str], spool: Spool) -> None:
        self._argument, self._names, self._spool = argument, names, spool
        self._title = f"{argument} (column {', '.join(map(repr, names))})"
        self._labels: dict[Level, int] = {}

    def append(self, batch: Any) -> None:
        values = column_values(batch, self._names)
        if self._argument in OPTIONAL_COLUMNS:
            self._spool.append(OPTIONAL_COLUMNS[self._argument][1](values, len(values)))
        elif (
            self._argument == "y"
            and values.ndim == 1
            and (cells := of_array(values, self._names[0])).kind == Kind.TEXT
        ):
            self._append_text(cells)
        else:
            numbers = real_numbers(values, self._title).reshape(values.shape)
            self._spool.append(values if values.dtype.kind in "fiub" else numbers)

    def _append_text(self, cells: Cells) -> None:
        if None in (cells.levels or ()):
            refuse_missing(self._title)
        self._spool.append(_indices(cells, self._labels, _limits.MAX_CLASSES + 1))
        if len(self._labels) > _limits.MAX_CLASSES:
            raise ValueError(
                f"{self._title} holds text, with more distinct values than the limit of "
                f"{_limits.MAX_CLASSES:,} classes."
            )

    def finish(self) -> np.ndarray:
        values = self._spool.finish()
        return np.array(list(self._labels), object)[values] if self._labels else values
