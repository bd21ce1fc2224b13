"""The model of both families: link⁻¹(baseline + Σ tree.weight * the value of the row's leaf)."""

import threading
from typing import Any

import numpy as np

from skforest._data.extent import Extent
from skforest._data.table import Table
from skforest._kernels.common.tree import Tree
from skforest._kernels.predict import scores as predict
from skforest._model.sweep import Sweeps

ALL_TREES = slice(None)
# What one row costs in one tree, in the steps that `thread_count` takes as work.
WORK_PER_WALK = 4


class Ensemble:
    """Learners change `trees` and `baseline` under `lock`, and then raise `stamp`."""

    def __init__(self, baseline: Any, link: str, trees: list[Tree] | None = None) -> None:
        self.baseline = np.array(baseline, np.float64, ndmin=1)
        self.link = link
        self.trees = [] if trees is None else trees
        self.extent: Extent | None = None  # of the rows that the trees were grown on
        self.lock = threading.RLock()
        self.stamp = 0
        self._sweeps = Sweeps()

    def __reduce__(self) -> tuple[Any, ...]:
        """For copies and for travel between workers; a saved model does not use this."""
        others = {"stamp": self.stamp, "extent": self.extent}
        return Ensemble, (self.baseline, self.link, self.trees), others

    @property
    def n_outputs(self) -> int:
        return len(self.baseline)

    def work(self, table: Table) -> int:
        """The cost of predicting `table`, for `thread_count`."""
        return table.n_rows * len(self.trees) * WORK_PER_WALK

    def raw(self, table: Table, n_threads: int, trees: slice = ALL_TREES) -> np.ndarray:
        """Raw scores, (n_rows, n_outputs)."""
        with self.lock:
            chosen = self.trees[trees]
            program = self._sweeps.program(chosen, table)
            return predict.scores(chosen, program, table, self.baseline, "identity", n_threads)

    def predict(self, table: Table, n_threads: int) -> np.ndarray:
        """Means or probabilities, (n_rows, n_outputs); the logit link gives both classes'."""
        with self.lock:
            program = self._sweeps.program(self.trees, table)
            return predict.scores(self.trees, program, table, self.baseline, self.link, n_threads)

    def add_raw(self, table: Table, trees: slice, out: np.ndarray, n_threads: int) -> None:
        """Add some trees' part of the raw scores to `out`: C-ordered float64, as `raw` gives."""
        if out.shape != (table.n_rows, self.n_outputs) or out.dtype != np.float64:
            raise ValueError(f"Raw scores cannot be added to {out.dtype} of shape {out.shape}.")
        with self.lock:
            chosen = self.trees[trees]
            predict.add_raw(chosen, self._sweeps.program(chosen, table), table, out, n_threads)

    def inverse_link(self, raw: np.ndarray) -> np.ndarray:
        """What `predict` gives for these raw scores, as a new array."""
        return predict.inverse_link(raw, self.link)

    def apply(self, table: Table, n_threads: int) -> np.ndarray:
        """The node where each row stops in each tree, (n_rows, n_trees)."""
        with self.lock:
            return predict.find_leaves(self.trees[:], table, n_threads)

    def importances(self, n_columns: int) -> np.ndarray:
        """Each column's share of the gain of all splits; all 0 if there is no split."""
        gains = np.zeros(n_columns)
        with self.lock:
            for tree in self.trees:
                splits = tree.array("left") != 0
                # Post-pruning keeps a split of negative gain if a descendant pays for it.
                gain = np.maximum(tree.array("gain")[splits], 0, dtype=np.float64)
                np.add.at(gains, tree.array("feature")[splits], tree.weight * gain)
        total = gains.sum()
        return gains / total if total > 0 else gains

    def copy(self) -> "Ensemble":
        with self.lock:
            twin = Ensemble(self.baseline, self.link, [tree.copy() for tree in self.trees])
            twin.stamp, twin.extent = self.stamp, self.extent
        return twin
