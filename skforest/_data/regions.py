"""A part of the space of rows: all those that meet a few conditions."""

from typing import Any, NamedTuple

import numpy as np

from skforest._data.table import Table
from skforest._saved import checked, checked_array, checked_float, checked_int, saved_array


class Condition(NamedTuple):
    """A column's value is above a threshold, or not above it, or is one of some levels."""

    column: int
    threshold: float = 0.0
    is_above: bool = False
    levels: tuple[int, ...] | None = None  # the codes, rising, if the column is categorical
    takes_missing: bool = False

    def holds(self, table: Table) -> np.ndarray:
        cells = dense_column(table, self.column).astype(np.float64)
        if self.levels is not None:
            holds = np.isin(cells, self.levels)
        else:
            holds = cells > self.threshold if self.is_above else cells <= self.threshold
        return holds | np.isnan(cells) if self.takes_missing else holds


# Without any conditions it is the whole table.
Region = tuple[Condition, ...]


def inside(region: Region, table: Table) -> np.ndarray:
    is_inside = np.ones(table.n_rows, bool)
    for condition in region:
        is_inside &= condition.holds(table)
    return is_inside


def dense_column(table: Table, column: int) -> np.ndarray:
    if table.is_sparse:
        return table.to_csr()[:, [column]].toarray()[:, 0]
    return table.values[:, column]


def region_state(region: Region) -> list[dict[str, Any]]:
    return [
        condition._asdict() | {"levels": saved_array(condition.levels or (), np.int64)}
        for condition in region
    ]


def restored_region(state: Any, n_levels: np.ndarray) -> Region:
    conditions = []
    for saved in state:
        column = checked_int(saved, "column", 0, len(n_levels) - 1)
        codes = checked_array(saved, "levels", np.int64, (None,), 0, n_levels[column] - 1)
        levels = tuple(np.unique(codes).tolist()) if n_levels[column] else None
        sides = checked_float(saved, "threshold"), checked(saved, "is_above", bool)
        conditions.append(Condition(column, *sides, levels, checked(saved, "takes_missing", bool)))
    return tuple(conditions)
