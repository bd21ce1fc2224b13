"""The bins that boosting counts gradients in, and a table with its values turned into bins."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skforest._data.sketch import CELLS_PER_CALL, Sketch
from skforest._data.table import Table
from skforest._kernels.data import sketch as kernel
from skforest._kernels.data.binning import BinnedTable, zero_bins
from skforest._limits import MAX_BINS
from skforest._threads import thread_count

# A column with more levels than `max_bins` gives a bin to each level of this many rows, up to
# this many levels; and to every level that has its `prior_rows`. The others share the bin of
# missing values, as nothing can be learnt of them one by one.
MIN_LEVEL_ROWS = 10
MAX_LEVEL_BINS = 4095
# A column with more levels than this also gets a frequency feature.
MANY_LEVELS = 32
# Below this share of nonzeros, listing a column's entries is faster than reading a byte a row.
SPARSE_BELOW = 0.25
# Finding a row's list costs about what reading this many columns does, so fewer are not listed.
FEWEST_LISTED = 8
BINS_IN_A_BYTE = 256


@dataclass(frozen=True)
class Bins:
    """The bins of the *features*: the columns on which a split is possible.

    Feature j is column `columns[j]`, and owns bins `offsets[j]:offsets[j + 1]` of a histogram,
    whose bin 0 is the node's total. A feature's first bin holds its missing values. Each later one
    holds the values up to its edge or, if the feature is `categorical`, the level whose code that
    edge is. `pooled` features keep their rare levels in the first bin too. Of a `listed` feature
    only nonzeros are stored and counted; `zeros[j]` is the bin, within it, that takes the rest.
    A level with `prior_rows[j]` rows is half signal and half noise; inf if that was not measured.

    After the `n_plain` features of the columns themselves come the *frequency features*. These
    order a column's levels from the commonest to the rarest, and so can tell something even of a
    level with one row. Their bins by code are `level_bins[level_starts[j]:level_starts[j + 1]]`.
    """

    n_columns: int
    columns: np.ndarray
    offsets: np.ndarray
    edges: np.ndarray
    categorical: np.ndarray
    pooled: np.ndarray
    listed: np.ndarray
    zeros: np.ndarray
    prior_rows: np.ndarray
    level_starts: np.ndarray
    level_bins: np.ndarray

    @classmethod
    def of(
        cls, sketch: Sketch, max_bins: int, min_rows: int = 1, prior_rows: np.ndarray | None = None
    ) -> Self:
        """Bins by quantile, without the columns that cannot part `min_rows` from the rest."""
        if prior_rows is None:
            prior_rows = np.full(len(sketch.n_levels), np.inf)
        values, weights, sizes = _without_rare_levels(sketch, max_bins, prior_rows)
        pooled = sizes < sketch.sizes
        n_groups = sizes + (pooled | (sketch.n_missing > 0))
        columns = np.flatnonzero((n_groups > 1) & (sketch.n_nonzero >= min_rows)).astype(np.int32)
        categorical = sketch.n_levels[columns] > 0
        starts = np.concatenate([[0], np.cumsum(sizes)])
        edges, offsets = kernel.choose_edges(
            values, weights, starts, columns, categorical, max_bins
        )
        listed = sketch.n_nonzero[columns] < SPARSE_BELOW * sketch.n_rows
        listed &= listed.sum() >= FEWEST_LISTED
        zeros = zero_bins(edges, offsets, categorical)
        bins = cls(
            len(sizes), columns, offsets, edges, categorical, pooled[columns], listed, zeros,
            prior_rows[columns], np.zeros(len(columns) + 1, np.int64), np.empty(0, np.uint8),
        )  # fmt: skip
        for column in np.flatnonzero((sketch.n_levels > 0) & (sketch.sizes > MANY_LEVELS)).tolist():
            bins = bins._with_frequencies(column, _frequency_bins(sketch, column, max_bins))
        return bins

    def _with_frequencies(self, column: int, level_bins: np.ndarray) -> Self:
        if (last := int(level_bins.max())) == 1:
            return self
        added: dict[str, Any] = {
            "columns": column,
            "offsets": self.n_bins + last + 1,
            "edges": np.arange(last + 1),
            "categorical": False,
            "pooled": False,
            "listed": False,
            "zeros": 0,
            "prior_rows": np.inf,
            "level_starts": len(self.level_bins) + len(level_bins),
            "level_bins": level_bins,
        }
        own = vars(self)
        longer: dict[str, Any] = {
            k: np.append(own[k], new).astype(own[k].dtype) for k, new in added.items()
        }
        return replace(self, **longer)

    @property
    def n_plain(self) -> int:
        return int(np.count_nonzero(self.level_starts == 0)) - 1

    @property
    def n_bins(self) -> int:
        return len(self.edges)

    @property
    def n_features(self) -> int:
        return len(self.columns)

    def apply(self, table: Table, n_jobs: int | None) -> BinnedTable:
        """The bin of every cell of every feature."""
        n_threads = thread_count(n_jobs, table.values.size)
        binned = BinnedTable(self, table, n_threads)
        step = max(1, CELLS_PER_CALL * table.n_rows // max(table.values.size, 1))
        for first in range(0, table.n_rows, step):
            binned.fill(table, first, min(first + step, table.n_rows), n_threads)
        binned.list_by_feature(n_threads)
        return binned


def _without_rare_levels(
    sketch: Sketch, max_bins: int, prior_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sketch's values, weights and sizes, less the levels that get no bin."""
    sizes, kept = sketch.sizes, np.ones(len(sketch.values), bool)
    for column in np.flatnonzero((sketch.n_levels > 0) & (sizes > max_bins)):
        points = slice(*sketch.starts[column : column + 2])
        counts, cap = sketch.weights[points], max(max_bins, MAX_LEVEL_BINS)
        first_left_out = np.sort(counts)[-cap - 1] if len(counts) > cap else 0
        kept[points] = (counts >= MIN_LEVEL_ROWS) & (counts > first_left_out)
        if prior_rows[column] < np.inf:
            commonest = (-counts).argsort(kind="stable")[:MAX_BINS]
            kept[points][commonest] |= counts[commonest] >= prior_rows[column]
        sizes[column] = kept[points].sum()
    return sketch.values[kept], sketch.weights[kept], sizes


def _frequency_bins(sketch: Sketch, column: int, max_bins: int) -> np.ndarray:
    """Each level's bin, from 1 for the commonest. Levels without rows join the rarest."""
    points = slice(*sketch.starts[column : column + 2])
    counts = np.full(sketch.n_levels[column], sketch.weights[points].min())
    counts[sketch.values[points].astype(np.intp)] = sketch.weights[points]
    distinct, ranks = np.unique(-counts, return_inverse=True)
    n_bins = min(len(distinct), max_bins, BINS_IN_A_BYTE - 1)
    return (1 + ranks * n_bins // len(distinct)).astype(np.uint8)
