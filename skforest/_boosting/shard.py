"""All that boosting asks of its rows. A local fit has one shard; a cluster adds up many.

Every answer merges, as each method says. A call that answers nothing may be held back and sent
with the next, so a layer costs one round trip.

From `start` on, each call carries the stamp of the ensemble that it was made for, the unfinished
tree included. A shard refuses any other, and a call that changes it raises its stamp by one.
The grower reaches the rows of a `LocalShard` without Python, so there a whole tree is one change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from skforest._boosting.sums import Layout
from skforest._data.bins import Bins
from skforest._data.sketch import Sketch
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
    wild_pull: float  # how far wild targets move the mean gradient, in the others' deviations

    @classmethod
    def merge(cls, parts: Sequence["Summary"]) -> Self:
        return cls(
            sum(part.n_rows for part in parts),
            sum(part.n_observations for part in parts),
            max(part.n_folds for part in parts),
            sum(part.n_held_out for part in parts),
            parts[0].n_columns,
            sum(part.weight for part in parts),
            min(part.min_weight for part in parts),
            max(part.max_weight for part in parts),
            np.sum([part.totals for part in parts], axis=0),
            parts[0].has_offsets,
            sum(part.wild_pull * part.n_rows for part in parts) / sum(p.n_rows for p in parts),
        )

    @property
    def means(self) -> np.ndarray:
        return self.totals / self.weight


class Shard(Protocol):
    """Nodes are numbered as the grower made them, in int32 arrays; the root is 0."""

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

    def plant(self, stamp: int, share: float, key: int) -> None:
        """Begin a tree, which learns from a `share` of the rows, drawn by `key` and row number."""

    def gradients(self, stamp: int, output: int, anew: bool, key: int) -> tuple[float, ...]:
        """Take the derivatives of the outputs from `output` on; `key` draws their projections.

        Unless `anew`, they are those of the last call that was. Returns the largest |g| and h,
        which merge by their maximum, and Σ |g|, Σ g² and Σ h, which add.
        """

    def quantise(
        self, stamp: int, g_scale: float, h_scale: float, is_narrow: bool, key: int
    ) -> None:
        """Make the integers that histograms add up. Narrow ones are rounded by `key` and row."""

    def histograms(self, stamp: int, nodes: np.ndarray, out: np.ndarray, slots: np.ndarray) -> None:
        """Write the nodes' histograms, which add, to `out[slots]`. Changes nothing."""

    def split(self, stamp: int, splits: np.ndarray, masks: np.ndarray) -> None:
        """Send the rows of some leaves to their children, as `Split` in partition.pxd describes."""

    def leaf_sums(
        self, stamp: int, leaves: np.ndarray, g_scale: float, h_scale: float
    ) -> np.ndarray:
        """Each leaf's Σ g and Σ h for each output, as integers, which add. Changes nothing."""

    def weigh(self, stamp: int, nodes: np.ndarray) -> np.ndarray:
        """The nodes' weights as integers, which add. Changes nothing."""

    def quantiles(
        self, stamp: int, nodes: np.ndarray, output: int, shares: np.ndarray
    ) -> np.ndarray:
        """Quantiles of the nodes' residuals, (nodes, shares); NaN without rows. Changes nothing.

        Merged by `merge_quantiles`, from each part's quantiles at `QUANTILE_GRID`.
        """

    def add(self, stamp: int, leaves: np.ndarray, steps: np.ndarray, output: int) -> None:
        """Add `steps`, (leaves, values), to the raw scores of the outputs from `output` on."""

    def losses(self, stamp: int, held_out: bool) -> tuple[float, float]:
        """The weighted loss and the weight, which add, of one kind of rows. Changes nothing."""


# Each point stands for an equal share of a node's weight. More are more exact, and more traffic.
QUANTILE_GRID = (np.arange(200) + 0.5) / 200


def merge_quantiles(
    grids: Sequence[np.ndarray], weights: Sequence[np.ndarray], shares: np.ndarray
) -> np.ndarray:
    """What `Shard.quantiles` gives for all the parts, from their grids and their `weigh`."""
    values = np.hstack(grids)
    order = values.argsort(axis=1)
    masses = np.repeat(np.transpose(weights).astype(float), len(QUANTILE_GRID), axis=1)
    below = np.take_along_axis(masses, order, 1).cumsum(axis=1)
    places = (below[:, None, :] < below[:, -1:, None] * shares[:, None]).sum(axis=2)
    return np.take_along_axis(np.take_along_axis(values, order, 1), places, 1)
