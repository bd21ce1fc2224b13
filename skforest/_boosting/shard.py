"""All that boosting asks of its rows. A local fit has one shard; a cluster adds up many.

Every answer merges, as each method says. From `start` on, each call carries the stamp of the
ensemble that it was made for. A shard refuses any other, and each tree raises the stamp by one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from skforest._boosting.sums import Layout
from skforest._data.bins import Bins
from skforest._data.sketch import Sketch
from skforest._kernels.boosting.tree_rows import TreeRows
from skforest._losses.base import Loss
from skforest._model.ensemble import Ensemble


class StaleStampError(RuntimeError):
    """A call was made for another state of the ensemble than the shard holds."""


@dataclass(frozen=True)
class Summary:
    """Of the rows that are learnt, but for `n_held_out` and `n_folds`."""

    n_rows: int
    n_observations: float  # the rows or, in a table of frequencies, the sum of their weights
    n_folds: int
    n_held_out: int
    n_columns: int
    weight: float
    min_weight: float
    max_weight: float
    totals: np.ndarray  # the weight of each class, or the weighted sum of each target
    has_offsets: bool
    copies_per_row: float  # itself included, where they would sway the statistics of levels
    wild_pull: float  # how far wild targets move the mean gradient, in the others' deviations

    @classmethod
    def merge(cls, parts: Sequence["Summary"]) -> Self:
        sizes = [part.n_rows for part in parts]
        return cls(
            sum(sizes),
            sum(part.n_observations for part in parts),
            max(part.n_folds for part in parts),
            sum(part.n_held_out for part in parts),
            parts[0].n_columns,
            sum(part.weight for part in parts),
            min(part.min_weight for part in parts),
            max(part.max_weight for part in parts),
            np.sum([part.totals for part in parts], axis=0),
            parts[0].has_offsets,
            float(np.average([part.copies_per_row for part in parts], weights=sizes)),
            float(np.average([part.wild_pull for part in parts], weights=sizes)),
        )

    @property
    def means(self) -> np.ndarray:
        return self.totals / self.weight


class Shard(Protocol):
    loss: Loss

    def summary(self) -> Summary:
        """Merged by `Summary.merge`."""

    def derivative_sums(self, baseline: np.ndarray) -> np.ndarray:
        """Σ g and Σ h, (2, n_outputs), which add, if the model were this constant."""

    def sketch(self, max_bins: int) -> Sketch:
        """Merged by `Sketch.merge`."""

    def level_sums(self, column: int, n_levels: int, means: np.ndarray) -> np.ndarray:
        """`levels.level_sums`, which add, of the rows that are sketched. `means` is `Summary`'s."""

    def bin(self, bins: Bins) -> None:
        """Bin the rows."""

    def make_folds(self, share: float, enough: int, cv: Any, seed: int) -> None:
        """Choose the rows to hold out, as `_holdout.folds` does. This comes before `bin`."""

    def hold_out(self, fold: int | None, is_pilot: bool) -> None:
        """Learn and score the rows of this fold from the next `start` on; None learns all.

        A pilot learns and scores them with their wild targets clipped.
        """

    def start(self, model: Ensemble, layout: Layout, weight_unit: float) -> None:
        """Cache the model's raw scores, and take its stamp. Weights are summed in this unit."""

    def plant(self, stamp: int, share: float, key: int) -> TreeRows:
        """Begin a tree, on a `share` of the rows that is drawn by `key` and row number."""

    def losses(self, stamp: int, held_out: bool) -> tuple[float, float]:
        """The weighted loss and the weight, which add, of one kind of rows."""


# Each point stands for an equal share of a node's weight. More are more exact, and more traffic.
QUANTILE_GRID = (np.arange(200) + 0.5) / 200


def merge_quantiles(
    grids: Sequence[np.ndarray], weights: Sequence[np.ndarray], shares: np.ndarray
) -> np.ndarray:
    """What `TreeRows.quantiles` gives for all the parts, from their grids and their `weigh`."""
    values = np.hstack(grids)
    order = values.argsort(axis=1)
    masses = np.repeat(np.transpose(weights).astype(float), len(QUANTILE_GRID), axis=1)
    below = np.take_along_axis(masses, order, 1).cumsum(axis=1)
    places = (below[:, None, :] < below[:, -1:, None] * shares[:, None]).sum(axis=2)
    return np.take_along_axis(np.take_along_axis(values, order, 1), places, 1)
