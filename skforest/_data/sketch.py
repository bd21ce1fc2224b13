"""A summary of every column's distribution, of bounded size, that merges with others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Self

import numpy as np

from skforest._data.table import Table
from skforest._kernels.data import sketch as kernel
from skforest._kernels.data.transposition import transpose
from skforest._threads import thread_count

# Points kept for a numeric column: more place the edges better, and cost memory and traffic.
MIN_POINTS = 2048
POINTS_PER_BIN = 4
# Rows read of a column that has more distinct values than points.
SAMPLE_ROWS = 100_000
# A part has this many cells, which the system can keep in memory, or more if it needs them for so
# many rows. Up to so many parts are merged at once.
PART_CELLS, PART_ROWS, MOST_PARTS = 2**25, 2**18, 16
# Cells between two chances for Ctrl-C.
CELLS_PER_CALL = 20_000_000


@dataclass(frozen=True)
class Sketch:
    """Column c has the rising `values[starts[c]:starts[c + 1]]`, each with its weight.

    A numeric column with at most `capacity` distinct values is exact. A categorical one always
    is, and its weights are numbers of rows. `n_nonzero` includes `n_missing`.
    """

    values: np.ndarray
    weights: np.ndarray
    starts: np.ndarray
    n_nonzero: np.ndarray
    n_missing: np.ndarray
    n_levels: np.ndarray
    n_rows: int
    capacity: int

    @classmethod
    def of(cls, table: Table, weight: np.ndarray | None, max_bins: int, n_jobs: int | None) -> Self:
        """Sketch a table finely enough for `max_bins`. Without `weight`, every row weighs 1."""
        capacity = max(MIN_POINTS, POINTS_PER_BIN * max_bins)
        return cls._in_parts(table, weight, capacity, SAMPLE_ROWS, n_jobs)

    @classmethod
    def _in_parts(
        cls, table: Table, weight: np.ndarray | None, capacity: int, n_read: int, n_jobs: int | None
    ) -> Self:
        """A dense table is read once for each column, so one on disk is taken part by part."""
        part_rows = max(PART_ROWS, PART_CELLS // max(table.n_columns, 1))
        n_parts = min(math.ceil(table.n_rows / part_rows), MOST_PARTS)
        if table.is_sparse or n_parts <= 1:
            return cls._at_once(table, weight, capacity, n_read, n_jobs)
        ends = (table.n_rows * part // n_parts for part in range(n_parts + 1))
        sketches = []
        for rows in starmap(slice, pairwise(ends)):
            own = table.take(rows), None if weight is None else weight[rows]
            sketches.append(cls._in_parts(*own, capacity, n_read // n_parts, n_jobs))
        return cls.merge(sketches)

    @classmethod
    def _at_once(
        cls, table: Table, weight: np.ndarray | None, capacity: int, n_read: int, n_jobs: int | None
    ) -> Self:
        n_rows, n_levels = table.n_rows, table.n_levels
        n_threads = thread_count(n_jobs, table.values.size)
        values, rows, indptr = table.values, None, None
        n_entries: np.ndarray | int = n_rows
        if table.is_sparse:
            values, rows, indptr = transpose(
                values, table.indices, table.indptr, table.n_columns, n_threads
            )
            n_entries = np.diff(indptr)
        room = _starts(np.minimum(np.where(n_levels, n_levels, capacity), n_entries + 1))
        counts = np.zeros((table.n_columns, 3), np.int64)
        out = np.empty(room[-1]), np.empty(room[-1]), counts
        sample = _sample(n_rows, weight, max(n_read, 2 * capacity))
        step = max(n_threads, CELLS_PER_CALL * table.n_columns // max(values.size, 1))
        for first in range(0, table.n_columns, step):
            last = min(first + step, table.n_columns)
            kernel.summarise(
                values, rows, indptr, weight, *sample, n_levels, n_rows,
                capacity, room, out, first, last, n_threads,
            )  # fmt: skip
        sizes, n_nonzero, n_missing = counts.T
        kept = _ranges(room[:-1], sizes)
        points = out[0][kept], out[1][kept], _starts(sizes)
        return cls(*points, n_nonzero, n_missing, n_levels, n_rows, capacity)

    @classmethod
    def merge(cls, sketches: Sequence["Sketch"]) -> Self:
        """The sketch of all the rows. Levels must have the same codes in every part."""
        n_levels = np.max([sketch.n_levels for sketch in sketches], axis=0)
        capacity = sketches[0].capacity
        sizes = np.array([sketch.sizes for sketch in sketches])
        room = _starts(sizes.sum(axis=0))
        values, weights = np.empty(room[-1]), np.empty(room[-1])
        for sketch, before in zip(sketches, sizes.cumsum(axis=0) - sizes, strict=True):
            places = _ranges(room[:-1] + before, sketch.sizes)
            values[places], weights[places] = sketch.values, sketch.weights
        capacities = np.where(n_levels, n_levels, capacity).astype(np.int64)
        merged = kernel.merge(values, weights, room, capacities)
        kept = _ranges(room[:-1], merged)
        return cls(
            values[kept],
            weights[kept],
            _starts(merged),
            np.sum([sketch.n_nonzero for sketch in sketches], axis=0),
            np.sum([sketch.n_missing for sketch in sketches], axis=0),
            n_levels,
            sum(sketch.n_rows for sketch in sketches),
            capacity,
        )

    @property
    def sizes(self) -> np.ndarray:
        """Each column's number of points."""
        return np.diff(self.starts)


def _sample(n_rows: int, weight: np.ndarray | None, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Rising rows and the weights they stand for: one draw in each of `size` equal shares."""
    if n_rows <= size:
        return np.arange(n_rows, dtype=np.int64), np.ones(n_rows) if weight is None else weight
    ends = np.arange(1.0, n_rows + 1) if weight is None else np.cumsum(weight)
    share = ends[-1] / size
    marks = (np.arange(size) + np.random.default_rng(0).random(size)) * share
    rows, draws = np.unique(np.searchsorted(ends[:-1], marks, "right"), return_counts=True)
    return rows.astype(np.int64), draws * share


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def _ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges that begin at `starts` and have `sizes`, run together."""
    packed = _starts(sizes)
    return np.arange(packed[-1]) + np.repeat(starts - packed[:-1], sizes)
