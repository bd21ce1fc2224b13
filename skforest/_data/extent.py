"""Where the rows of a model lay, column by column. It tells which later rows are novel."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skforest._data.sketch import Sketch
from skforest._data.table import Table
from skforest._saved import checked_array, require, saved_array

# Quantiles kept of a column, its ends included. A wide table keeps only the ends.
N_KNOTS = 17
WIDE_COLUMNS = 1000
# A sample of n rows misses more than this / n of its distribution only by a rare accident.
CHANCE_GAP = 8


@dataclass(frozen=True)
class Edge:
    """The least or the greatest value that a column had."""

    column: int
    value: float
    is_upper: bool
    is_categorical: bool


@dataclass(frozen=True)
class Extent:
    """`knots` has a row for each of `columns`, NaN if it was empty. The others were about all 0."""

    columns: np.ndarray
    knots: np.ndarray

    @classmethod
    def of(cls, sketch: Sketch, min_rows: int) -> Self:
        columns = np.flatnonzero(sketch.n_nonzero >= min_rows).astype(np.int32)
        shares = np.linspace(0, 1, N_KNOTS if len(sketch.sizes) <= WIDE_COLUMNS else 2)
        first, end = sketch.starts[columns, None], sketch.starts[columns + 1, None]
        below = np.concatenate([[0], np.cumsum(sketch.weights)])
        places = np.searchsorted(below, below[first] + shares * (below[end] - below[first])) - 1
        places[:, :1], places[:, -1:] = first, end - 1
        places = np.where(end > first, np.clip(places, first, end - 1), -1)
        return cls(columns, np.append(sketch.values, np.nan)[places])

    @classmethod
    def bounding(cls, table: Table, transposed: Table | None = None) -> Self:
        """Only the ends of each column, which are quicker to find in the `transposed` table."""
        if table.indices is not None:
            low, high = np.zeros((2, table.n_columns), table.values.dtype)
            np.fmin.at(low, table.indices, table.values)
            np.fmax.at(high, table.indices, table.values)
        else:
            cells = table.values.T if transposed is None else transposed.values
            low, high = np.fmin.reduce(cells, axis=1), np.fmax.reduce(cells, axis=1)
        columns = np.flatnonzero(low.astype(bool) | high.astype(bool)).astype(np.int32)
        return cls(columns, np.column_stack([low, high])[columns].astype(np.float64))

    def joined(self, other: "Extent | None") -> "Extent":
        """An extent that covers both."""
        if other is None or other.knots.shape[1] != self.knots.shape[1]:
            return self
        columns = np.union1d(self.columns, other.columns)
        mine, theirs = self._knots_of(columns), other._knots_of(columns)
        knots = np.fmax(mine, theirs)
        lower = slice(knots.shape[1] // 2)
        knots[:, lower] = np.fmin(mine, theirs)[:, lower]
        return Extent(columns, knots)

    def most_novel(self, table: Table) -> int:
        """The most rows that lie outside it in any one column."""
        return int(np.bincount(self._novel(table)[1], minlength=1).max())

    def edges_passed(self, table: Table, min_rows: int, most: int) -> list[tuple[Edge, np.ndarray]]:
        """The edges that the most rows lie beyond, each with the numbers of those rows."""
        places, columns = self._novel(table)
        rows = places // table.n_columns
        if table.indptr is not None:
            rows = np.searchsorted(table.indptr, places, "right") - 1
        ends = self._knots_of(columns)[:, [0, -1]]
        is_upper = table.values.flat[places] > ends[:, 1]
        is_categorical = table.n_levels[columns] > 0
        # An empty column has no edges, and no level comes before the first.
        is_past = is_upper | ((table.values.flat[places] < ends[:, 0]) & ~is_categorical)
        keys = np.where(is_past, 2 * columns.astype(np.int64) + is_upper, -1)
        counts = np.bincount(keys[is_past])
        passed = []
        for key in np.argsort(-counts, kind="stable")[:most]:
            if counts[key] >= min_rows:
                cells = np.flatnonzero(keys == key)
                column, side = divmod(int(key), 2)
                edge = Edge(column, ends[cells[0], side], side == 1, bool(is_categorical[cells[0]]))
                passed.append((edge, rows[cells]))
        return passed

    def pulled_in(self, table: Table, rng: np.random.Generator) -> Table:
        """The rows, changed only as much as it takes to spread them over the extent.

        Novel cells are drawn anew. So is, in a dense table, the share of each column's cells that
        stands for the part of its range that the rows do not reach.
        """
        places, columns = self._novel(table)
        if not table.is_sparse and self.knots.shape[1] > 2:
            cells = table.values[:, self.columns]
            low, high = np.fmin.reduce(cells)[:, None], np.fmax.reduce(cells)[:, None]
            unreached = ((self.knots < low) | (self.knots > high))[:, 1:-1].mean(axis=1)
            rows, which = np.nonzero(rng.random(cells.shape) < unreached - CHANCE_GAP / len(cells))
            places = np.append(places, rows * table.n_columns + self.columns[which])
            columns = np.append(columns, self.columns[which])
        if not len(places):
            return table
        knots, each = self._knots_of(columns), np.arange(len(columns))
        spot = rng.random(len(columns)) * (knots.shape[1] - 1)
        low, high = (knots[each, spot.astype(np.intp) + side] for side in (0, 1))
        with np.errstate(invalid="ignore"):
            drawn = np.clip(low * (1 - spot % 1) + high * (spot % 1), low, high)
        n_levels = table.n_levels[columns]
        values = table.values.astype(np.float64)
        values.flat[places] = np.where(n_levels, np.clip(drawn.round(), 0, n_levels - 1), drawn)
        return Table(values, table.n_levels, table.indices, table.indptr)

    def _novel(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """The flat places, and the columns, of the cells that lie outside it."""
        columns = np.arange(table.n_columns) if table.indices is None else table.indices
        ends = self._knots_of(columns)[:, [0, -1]].T
        is_inside = (ends[0] <= table.values) & (table.values <= ends[1])
        places = np.flatnonzero(~(is_inside | np.isnan(table.values)))
        return places, columns[places % max(1, len(columns))]

    def _knots_of(self, columns: np.ndarray) -> np.ndarray:
        at = np.searchsorted(self.columns, columns)
        is_kept = np.append(self.columns, -1)[at] == columns
        knots = np.zeros((len(columns), self.knots.shape[1]))
        knots[is_kept] = self.knots[at[is_kept]]
        return knots

    def state(self) -> dict[str, Any]:
        return {
            "columns": saved_array(self.columns, np.int32),
            "knots": saved_array(self.knots, np.float64),
        }

    @classmethod
    def restore(cls, state: Any, n_columns: int) -> Self | None:
        if state is None:
            return None
        columns = checked_array(state, "columns", np.int32, (None,), 0, n_columns - 1)
        knots = checked_array(state, "knots", np.float64, (len(columns), None))
        require(knots.shape[1] > 1 and (np.diff(columns) > 0).all(), "its extent is amiss")
        return cls(columns, knots)
