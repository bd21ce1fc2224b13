"""Rows as learners get them: a table, with named columns beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from operator import attrgetter
from types import NoneType
from typing import Any

import numpy as np

from skforest._data.table import Table


@dataclass(slots=True)
class Rows:
    """Every field after `table` is a column: a C-ordered array with an entry for each row.

    Slicing, joining, storing and saving go through `columns`, so a new column is one more field.
    The kernels read `table`, `y` and `weight`.
    """

    table: Table
    y: np.ndarray  # float64, (n_rows, n_targets), as the task encodes it
    weight: np.ndarray  # float64 and positive: rows of weight 0 never get this far
    offset: np.ndarray | None = None  # float64, (n_rows, 1 or n_outputs): added to the raw scores
    group: np.ndarray | None = None  # int64; a group has the same number in every call
    time: np.ndarray | None = None  # float64: seconds since 1970 UTC, or the caller's own numbers

    def __len__(self) -> int:
        return len(self.y)

    def columns(self) -> dict[str, np.ndarray]:
        """Those that are present, by name. `Rows(table, **columns)` is the inverse."""
        return {name: found for name in COLUMNS if (found := getattr(self, name)) is not None}

    def take(self, rows: np.ndarray | slice) -> "Rows":
        """Some rows, by index, mask or slice."""
        columns = {name: np.ascontiguousarray(c[rows]) for name, c in self.columns().items()}
        return Rows(self.table.take(rows), **columns)

    def scaled(self, factor: np.ndarray | float) -> "Rows":
        """The same rows, with their weights multiplied."""
        return replace(self, weight=self.weight * factor)

    @staticmethod
    def concatenate(parts: Sequence["Rows"]) -> "Rows":
        """A copy of all the rows, with the columns that every part has."""
        tables, *columns = zip(*map(_all_fields, parts), strict=True)
        joined: Any = (None if NoneType in map(type, c) else np.concatenate(c) for c in columns)
        return Rows(Table.concatenate(tables), *joined)


COLUMNS = tuple(field.name for field in fields(Rows))[1:]
_all_fields = attrgetter("table", *COLUMNS)
