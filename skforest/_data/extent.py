"""Where the rows of a model lay, column by column. It tells which later rows are novel."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skforest._data.regions import Condition, Region, dense_column
from skforest._data.rows import Rows
from skforest._data.sketch import Sketch
from skforest._data.table import Table
from skforest._saved import checked_array, require, saved_array

# A few rows pass an edge by chance. Each edge that counts costs a pass over the trees.
FEWEST_BEYOND, MOST_EDGES = 8, 4
# A column is a clock if it correlates this well with the order of arrival, in so many rows.
CLOCK_CORRELATION, CLOCK_ROWS = 0.9, 256


@dataclass(frozen=True)
class Extent:
    """`ends` has a row for each of `columns`, NaN if it was empty. The others were about all 0."""

    columns: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, sketch: Sketch, min_rows: int) -> Self:
        columns = np.flatnonzero(sketch.n_nonzero >= min_rows).astype(np.int32)
        first, end = sketch.starts[columns, None], sketch.starts[columns + 1, None]
        places = np.where(end > first, np.hstack([first, end - 1]), -1)
        return cls(columns, np.append(sketch.values, np.nan)[places])

    @classmethod
    def bounding(cls, table: Table) -> Self:
        if table.indices is not None:
            low, high = np.zeros((2, table.n_columns), table.values.dtype)
            np.fmin.at(low, table.indices, table.values)
            np.fmax.at(high, table.indices, table.values)
        else:
            low, high = np.fmin.reduce(table.values), np.fmax.reduce(table.values)
        return cls.between(low, high)

    @classmethod
    def between(cls, low: np.ndarray, high: np.ndarray) -> Self:
        """From the least and the greatest value of every column."""
        columns = np.flatnonzero(low.astype(bool) | high.astype(bool)).astype(np.int32)
        return cls(columns, np.column_stack([low, high])[columns].astype(np.float64))

    def joined(self, other: "Extent | None") -> "Extent":
        """An extent that covers both."""
        if other is None:
            return self
        columns = np.union1d(self.columns, other.columns)
        mine, theirs = self._ends_of(columns), other._ends_of(columns)
        low, high = np.fmin(mine, theirs)[:, 0], np.fmax(mine, theirs)[:, 1]
        return Extent(columns, np.column_stack([low, high]))

    def parted(
        self, rows: Rows, counts_as_edge: Callable[[Region], bool]
    ) -> list[tuple[Region, np.ndarray, bool]]:
        """Regions, the numbers of their rows, and whether the old rows say nothing about those.

        First come the rows within the extent, and then those beyond each of its edges. Only the
        edges that the most rows pass count, and no part is empty.

        Time passes every edge of a time stamp, or of a year, and the old rows still tell about
        the new ones. So where there is a clock, an edge that all the latest rows pass is not novel.
        """
        table, has_clock = rows.table, rows.time is not None or len(clocks(rows.table)) > 0
        columns = np.arange(table.n_columns) if table.indices is None else table.indices
        low, high = self._ends_of(columns).T
        # An empty column has no edges, and no level comes before the first.
        is_above, is_numeric = table.values > high, table.n_levels[columns] == 0
        places = np.flatnonzero(is_above | ((table.values < low) & is_numeric))
        owners, cells = np.divmod(places, max(1, len(columns)))
        if table.indptr is not None:
            owners = np.searchsorted(table.indptr, places, "right") - 1
        keys = 2 * columns[cells].astype(np.int64) + is_above.flat[places]
        counts = np.bincount(keys)
        passed: list[tuple[Region, np.ndarray, bool]] = []
        present: Region = ()
        is_within = np.ones(len(rows), bool)
        for key in np.argsort(-counts, kind="stable")[: 4 * MOST_EDGES]:
            beyond, (column, side) = owners[keys == key], divmod(int(key), 2)
            if len(passed) == MOST_EDGES or len(beyond) < FEWEST_BEYOND:
                break
            is_time = has_clock and len(beyond) > CLOCK_CORRELATION * (len(rows) - beyond[0])
            if table.n_levels[column]:
                codes = np.unique(dense_column(table, column)[beyond]).astype(int)
                edge = Condition(column, levels=tuple(codes.tolist()))
            else:
                low, high = self._ends_of(np.array([column]))[0].tolist()
                edge = Condition(column, high if side else math.nextafter(low, -math.inf), side > 0)
            if is_time and len(beyond) > CLOCK_CORRELATION * len(rows) and not present:
                present = (edge,) * counts_as_edge((edge,))
            beyond = beyond[is_within[beyond]]
            if len(beyond) >= FEWEST_BEYOND and not is_time and counts_as_edge((edge,)):
                passed.append(((edge,), beyond, True))
                is_within[beyond] = False
        return [(present, np.flatnonzero(is_within), False)] * bool(is_within.any()) + passed[::-1]

    def _ends_of(self, columns: np.ndarray) -> np.ndarray:
        at = np.searchsorted(self.columns, columns)
        is_kept = np.append(self.columns, -1)[at] == columns
        ends = np.zeros((len(columns), 2))
        ends[is_kept] = self.ends[at[is_kept]]
        return ends

    def state(self) -> dict[str, Any]:
        return {
            "columns": saved_array(self.columns, np.int32),
            "knots": saved_array(self.ends, np.float64),
        }

    @classmethod
    def restore(cls, state: Any, n_columns: int) -> Self | None:
        """Format 1 has quantiles between the ends."""
        if state is None:
            return None
        columns = checked_array(state, "columns", np.int32, (None,), 0, n_columns - 1)
        knots = checked_array(state, "knots", np.float64, (len(columns), None))
        require(knots.shape[1] > 1 and (np.diff(columns) > 0).all(), "its extent is amiss")
        return cls(columns, knots[:, [0, -1]])


def order_correlations(table: Table) -> np.ndarray:
    """Of each numeric column of a dense table with the order of its rows, and 0 for the others."""
    if table.is_sparse or table.n_rows < FEWEST_BEYOND:
        return np.zeros(0)
    cells = table.values[:: 1 + table.n_rows // CLOCK_ROWS].astype(np.float64)
    order = np.arange(len(cells)) - (len(cells) - 1) / 2
    with np.errstate(all="ignore"):
        cells -= cells.mean(axis=0)
        spread = np.sqrt(np.square(cells).sum(axis=0) * np.square(order).sum())
        return np.nan_to_num((cells * order[:, None]).sum(axis=0) / spread) * (table.n_levels == 0)


def clocks(table: Table) -> np.ndarray:
    """The columns that rise with the order of the rows."""
    return np.flatnonzero(order_correlations(table) > CLOCK_CORRELATION)


def with_clocks_stopped(table: Table, share: float) -> Table:
    """The table in which the latest `share` of the rows all show the same time.

    Trees put the whole future with the rows beyond their last split on a clock. Those must not be
    just the last few, whose errors soon pass.
    """
    if not len(columns := clocks(table)):
        return table
    values, cells = table.values.copy(), table.values[:, columns]
    values[:, columns] = np.minimum(cells, np.nanquantile(cells, 1 - share, axis=0, method="lower"))
    return replace(table, values=values)
