"""One pass over a dataset on disk, which leaves its rows in the form that `fit` takes.

Each batch is read and typed as a frame in memory would be. Its numbers are appended to one matrix,
and its levels to a dictionary for each column. The schema then learns and encodes all the rows at
once, so the model is the one that the whole table in memory gives.
"""

from collections.abc import Callable, Container
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from skforest import _limits
from skforest._data import assembly
from skforest._data.cells import Cells, Kind, Level, of_array, typed
from skforest._data.datasets import Dataset, Named
from skforest._data.metadata import OPTIONAL_COLUMNS, real_numbers, refuse_missing
from skforest._data.sources import Source, check_shape, open_source
from skforest._data.spill import Spool
from skforest._progress import Progress


def load(
    dataset: Dataset,
    features: list[str],
    named: Named,
    listed: Container[int],
    budget: int,
    verbose: int,
) -> tuple[Source, dict[str, np.ndarray]]:
    """X, and an array for each argument that is `named`, with about `budget` bytes in memory.

    The `listed` features hold levels, whatever their type.
    """
    with ExitStack() as stack:

        def new_spool(share: float = 0.02) -> Spool:
            return stack.enter_context(Spool(int(share * budget)))

        table = _TableLoader(listed, new_spool(1), lambda: new_spool(0.5 / len(features)))
        beside = {key: _ArgumentLoader(key, names, new_spool()) for key, names in named.items()}
        progress = stack.enter_context(Progress(verbose, None, "reading", "row"))
        for batch in stack.enter_context(closing(dataset.batches(features, named))):
            table.append(open_source(batch.select(features)))
            for loader in beside.values():
                loader.append(batch)
            progress.advance(len(batch))
        return table.finish(), {key: loader.finish() for key, loader in beside.items()}


def column_values(batch: Any, names: list[str]) -> np.ndarray:
    """One column of a batch as a vector, or several as a matrix."""
    columns = [np.asarray(batch[name]) for name in names]
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


class _Dictionary:
    """The levels of one column in the order of their coming, and each row's index into them."""

    def __init__(self, indices: Spool, most_levels: int) -> None:
        self._indices, self._most_levels = indices, most_levels
        self.index: dict[Level, int] = {}

    def append(self, cells: Cells) -> np.ndarray:
        """Return the rows' indices. Levels past `most_levels` are missing."""
        cells, index = cells.coded(), self.index
        new = sorted(level for level in cells.present() if level not in index)
        for level in new[: self._most_levels - len(index)]:
            index[level] = len(index)
        own = [index.get(level, -1) for level in cells.levels or ()]
        self._indices.append(indices := np.array([*own, -1], np.int32)[cells.values])
        return indices

    def finish(self, kind: Kind) -> Cells:
        return Cells(kind, self._indices.finish(), list(self.index))


class _TableLoader:
    """The columns of X. The matrix holds a level's index, which is often its code as well."""

    def __init__(
        self, listed: Container[int], matrix: Spool, new_spool: Callable[[], Spool]
    ) -> None:
        self._listed, self._matrix, self._new_spool = listed, matrix, new_spool
        self._n_rows = 0
        self._kinds: dict[int, Kind] = {}
        self._dictionaries: dict[int, _Dictionary] = {}
        self._first: Source | None = None

    def append(self, batch: Source) -> None:
        if self._first is None:
            self._first = Source(0, batch.n_columns, batch.labels, categories=batch.categories)
        numbers, gaps = {}, np.full(batch.n_rows, np.nan, np.float32)
        for column, (found, name) in enumerate(zip(batch.columns, batch.labels or (), strict=True)):
            assert found is not None  # a batch has no sparse columns
            cells = typed(found, name)
            if column not in self._kinds and not cells.is_empty():
                self._settle(column, cells.kind, column in batch.categories)
            if column in self._dictionaries:
                indices = self._dictionaries[column].append(cells)
                numbers[column] = np.where(indices < 0, gaps, indices.astype(np.float32))
            else:
                numbers[column] = cells.numbers() if column in self._kinds else gaps
        values = assembly.table(None, numbers, np.zeros(batch.n_columns, np.int32)).values
        is_wide = self._matrix.dtype == np.float64
        self._matrix.append(values if is_wide else assembly.narrowed(values))
        self._n_rows += batch.n_rows
        check_shape((self._n_rows, batch.n_columns))

    def _settle(self, column: int, kind: Kind, is_category: bool) -> None:
        """At a column's first real value. A dataset gives it one type throughout."""
        self._kinds[column] = kind
        if kind == Kind.TEXT or is_category or column in self._listed:
            # One level more than a vocabulary takes, so that it warns.
            found = self._dictionaries[column] = _Dictionary(
                self._new_spool(), _limits.MAX_LEVELS + 1
            )
            if self._n_rows:
                found.append(Cells(kind, np.full(self._n_rows, -1, np.int8), []))

    def finish(self) -> Source:
        assert self._first is not None  # a dataset with no rows has been refused
        source, matrix = self._first, self._matrix.finish()
        columns: list[Any] = [None] * source.n_columns
        for column, kind in self._kinds.items():
            if column in self._dictionaries:
                columns[column] = self._dictionaries[column].finish(kind)
            elif kind != Kind.NUMBER:
                columns[column] = Cells(kind, matrix[:, column])
        source.n_rows, source.matrix, source.columns = len(matrix), matrix, columns
        source.owns_matrix = True
        return source


class _ArgumentLoader:
    """`y` or a column of metadata, checked batch by batch, in a form that takes a number a row."""

    def __init__(self, argument: str, names: list[str], spool: Spool) -> None:
        self._argument, self._names, self._spool = argument, names, spool
        self._title = f"{argument} (column {', '.join(map(repr, names))})"
        self._labels = _Dictionary(spool, _limits.MAX_CLASSES + 1)

    def append(self, batch: Any) -> None:
        values = column_values(batch, self._names)
        if self._argument in OPTIONAL_COLUMNS:
            self._spool.append(OPTIONAL_COLUMNS[self._argument][1](values, len(values)))
        elif self._argument == "y" and values.ndim == 1 and isinstance(values[0], str):
            self._append_text(of_array(values, self._names[0]))
        else:
            numbers = real_numbers(values, self._title).reshape(values.shape)
            self._spool.append(values if values.dtype.kind in "fiub" else numbers)

    def _append_text(self, cells: Cells) -> None:
        if None in (cells.levels or ()):
            refuse_missing(self._title)
        self._labels.append(cells)
        if len(self._labels.index) > _limits.MAX_CLASSES:
            raise ValueError(
                f"{self._title} holds text, with more distinct values than the limit of "
                f"{_limits.MAX_CLASSES:,} classes."
            )

    def finish(self) -> np.ndarray:
        if not self._labels.index:
            return self._spool.finish()
        cells = self._labels.finish(Kind.TEXT)
        return np.array(cells.levels, object)[cells.values]
