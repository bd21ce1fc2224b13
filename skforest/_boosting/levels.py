"""How much the levels of a column really differ, by a one-way analysis of variance.

If targets vary by s² within a level, and the levels' true means by t², then the mean of a level
with s² / t² rows is half signal and half noise. That number is the column's *prior rows*: a level's
mean is shrunk as if it had so many more rows of the common mean, and a level with fewer is rare.
"""

import math

import numpy as np

from skforest._boosting.shard import Shard
from skforest._data.regions import dense_column
from skforest._data.sketch import Sketch
from skforest._data.table import Table

# Standard errors taken from the variance between levels, so that an identifier's comes out as none.
CAUTION = 3.0
FEWEST_PRIOR_ROWS = 0.01


def prior_rows(shard: Shard, sketch: Sketch, max_bins: int) -> np.ndarray:
    """By column. It is inf where the levels do not differ, or are few enough to get a bin each."""
    found = np.full(len(sketch.n_levels), np.inf)
    columns = np.flatnonzero((sketch.n_levels > 0) & (sketch.sizes > max_bins))
    if len(columns):
        summary = shard.summary()
        means, copies = summary.means, summary.copies_per_row
        found[columns] = [
            copies * _prior_rows(shard.level_sums(column, sketch.n_levels[column], means) / copies)
            for column in columns.tolist()
        ]
    return found


def level_sums(
    table: Table, column: int, n_levels: int, y: np.ndarray, counts: np.ndarray | None
) -> np.ndarray:
    """For each target and level, the observations, Σ y and Σ y²: (3, n_targets, n_levels)."""
    cells = dense_column(table, column)
    codes = np.where(cells < n_levels, cells, n_levels).astype(np.intp)
    weight = np.ones(len(codes)) if counts is None else counts
    sums = [[np.bincount(codes, weight * t**k, n_levels + 1) for t in y.T] for k in range(3)]
    return np.array(sums)[:, :, :n_levels]


def _prior_rows(sums: np.ndarray) -> float:
    """Of the target in which the levels differ most."""
    counts, totals, squares = sums[:, :, sums[0, 0] > 0]
    n, n_levels = counts[0].sum(), counts.shape[1]
    if n <= n_levels:
        return math.inf
    explained = (totals**2 / counts).sum(axis=1)
    within = np.maximum(squares.sum(axis=1) - explained, 0) / (n - n_levels)
    between = (explained - totals.sum(axis=1) ** 2 / n) / (n_levels - 1)
    chance = 1 + CAUTION * math.sqrt(2 / (n_levels - 1) + 2 / (n - n_levels))
    typical_rows = (n - (counts[0] ** 2).sum() / n) / (n_levels - 1)
    signal = (between - chance * within) / typical_rows
    ratios = within[signal > 0] / signal[signal > 0]
    return max(FEWEST_PRIOR_ROWS, ratios.min(initial=math.inf))
