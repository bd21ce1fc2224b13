from typing import Any

import numpy as np

from skforest._kernels.boosting.losses import Objective
from skforest._kernels.data.binning import BinnedTable

class TreeRows:
    """Nodes are numbered as the grower made them, in int32 arrays; the root is 0."""

    def gradients(self, output: int, anew: bool, key: int) -> tuple[float, ...]:
        """Take the derivatives of the outputs from `output` on; `key` draws their projections.

        Unless `anew`, they are those of the last call that was. Returns the largest |g| and h,
        which merge by their maximum, and Σ |g|, Σ g² and Σ h, which add.
        """

    def quantise(self, g_scale: float, h_scale: float, is_narrow: bool, key: int) -> None:
        """Make the integers that histograms add up. Narrow ones are rounded by `key` and row."""

    def histograms(self, nodes: np.ndarray, out: np.ndarray, slots: np.ndarray) -> None:
        """Write the nodes' histograms, which add, to `out[slots]`. Changes nothing."""

    def split(self, splits: np.ndarray, masks: np.ndarray) -> None:
        """Send the rows of some leaves to their children, as `Split` in partition.pxd describes."""

    def leaf_sums(self, leaves: np.ndarray, g_scale: float, h_scale: float) -> np.ndarray:
        """Each leaf's Σ g and Σ h for each output, as integers, which add. Changes nothing."""

    def weigh(self, nodes: np.ndarray) -> np.ndarray:
        """The nodes' weights as integers, which add. Changes nothing."""

    def quantiles(self, nodes: np.ndarray, output: int, shares: np.ndarray) -> np.ndarray:
        """Quantiles of the nodes' residuals, (nodes, shares); NaN without rows. Changes nothing.

        Merged by `merge_quantiles`, from each part's quantiles at `QUANTILE_GRID`.
        """

    def add(self, leaves: np.ndarray, steps: np.ndarray, output: int) -> None:
        """Add `steps`, (leaves, values), to the raw scores of the outputs from `output` on."""

class LocalRows(TreeRows):
    def __init__(
        self,
        table: BinnedTable,
        objective: Objective,
        y: np.ndarray,
        raw: np.ndarray,
        weight: np.ndarray | None,
        units: np.ndarray | int,
        layout: Any,
        first_row: int,
        max_threads: int,
    ) -> None: ...
    def plant(
        self, held_out: np.ndarray | None, share: float, key: int, n_threads: int
    ) -> None: ...
