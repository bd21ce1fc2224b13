"""The model of both families: link⁻¹(baseline + Σ tree.weight * the value of the row's leaf)."""

import threading
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from skforest._data.extent import Extent
from skforest._data.table import Table
from skforest._kernels.common.tree import Tree
from skforest._kernels.predict import scores as predict
from skforest._links import IDENTITY, Link
from skforest._model.programs import Programs

ALL_TREES = slice(None)
# What one row costs in one tree, in the steps that `thread_count` takes as work.
WORK_PER_WALK = 4


class Ensemble:
    """Every model is built here, whether it is learnt, loaded or imported, and is checked.

    Trees come in *rounds*. A round adds to each output once, in order: it is one tree for all the
    outputs, or a tree for each. A forest is *averaged*: each tree is a round and a prediction of
    its own, and all have the same weight. Otherwise the trees are summed.

    Learners change `trees`, by whole rounds, and `baseline` under `lock`, and then raise `stamp`.
    """

    def __init__(
        self,
        baseline: Any,
        link: Link,
        trees: Iterable[Tree] = (),
        is_averaged: bool = False,
        extent: Extent | None = None,
    ) -> None:
        self.baseline = np.array(baseline, np.float64, ndmin=1)
        self.link = link
        self.trees = list(trees)
        self.is_averaged = is_averaged
        self.extent = extent  # of the rows that the trees were grown on
        self.lock = threading.RLock()
        self.stamp = 0
        self._programs = Programs()
        if fault := self._fault():
            raise ValueError(f"The model is not valid: {fault}.")

    def _fault(self) -> str | None:
        n_outputs, n_trees = self.n_outputs, len(self.trees)
        if self.baseline.ndim != 1 or not n_outputs or not self.link.n_values(n_outputs):
            return f"the {self.link.name} link takes no baseline of shape {self.baseline.shape}"
        next_output = 0
        for tree in self.trees:
            end = tree.first_output + tree.n_values
            if end > n_outputs:
                return "a tree adds to outputs that the model lacks"
            if tree.first_output != next_output:
                return "a round does not add to each output in turn"
            next_output = end % n_outputs
        if next_output:
            return "its last round is not whole"
        if self.is_averaged:
            kinds = {(tree.n_values, tree.weight) for tree in self.trees}
            if not n_trees or kinds != {(n_outputs, 1 / n_trees)}:
                return "it is not the mean of trees that each predict every output"
        return None

    @classmethod
    def mean_of(cls, trees: list[Tree], link: Link = IDENTITY) -> "Ensemble":
        """A forest. It takes the trees, and sets their weights."""
        for tree in trees:
            tree.weight = 1 / len(trees)
        return cls(np.zeros(trees[0].n_values), link, trees, is_averaged=True)

    def with_trees(self, trees: Iterable[Tree]) -> "Ensemble":
        """A model of the same kind and baseline that shares these trees, and has no extent."""
        return Ensemble(self.baseline, self.link, trees, self.is_averaged)

    def __reduce__(self) -> tuple[Any, ...]:
        """For copies and for travel between workers; a saved model does not use this."""
        parts = self.baseline, self.link, self.trees, self.is_averaged, self.extent
        return Ensemble, parts, {"stamp": self.stamp}

    @property
    def n_outputs(self) -> int:
        return len(self.baseline)

    @property
    def round_ends(self) -> list[int]:
        """For each round, the number of trees in it and before it."""
        n_outputs = self.n_outputs
        numbered = enumerate(self.trees, 1)
        return [end for end, tree in numbered if tree.first_output + tree.n_values == n_outputs]

    @property
    def n_rounds(self) -> int:
        return len(self.round_ends)

    @property
    def rounds(self) -> list[slice]:
        """The place of each round in `trees`."""
        return [slice(*bounds) for bounds in pairwise([0, *self.round_ends])]

    def first_rounds(self, n_rounds: int) -> "Ensemble":
        """A summed model that shares the trees of up to so many rounds."""
        ends = [0, *self.round_ends][: n_rounds + 1]
        return self.with_trees(self.trees[: ends[-1]])

    def work(self, table: Table) -> int:
        """The cost of predicting `table`, for `thread_count`."""
        return table.n_rows * len(self.trees) * WORK_PER_WALK

    def raw(self, table: Table, n_threads: int, trees: slice = ALL_TREES) -> np.ndarray:
        """Raw scores, (n_rows, n_outputs)."""
        with self.lock:
            chosen = self.trees[trees]
            program = self._programs.best(chosen, table)
            return predict.scores(chosen, program, table, self.baseline, IDENTITY.name, n_threads)

    def predict(self, table: Table, n_threads: int) -> np.ndarray:
        """Means or probabilities, (n_rows, n_outputs); the logit link gives both classes'."""
        with self.lock:
            program, link = self._programs.best(self.trees, table), self.link.name
            return predict.scores(self.trees, program, table, self.baseline, link, n_threads)

    def add_raw(self, table: Table, trees: slice, out: np.ndarray, n_threads: int) -> None:
        """Add some trees' part of the raw scores to `out`: C-ordered float64, as `raw` gives."""
        if out.shape != (table.n_rows, self.n_outputs) or out.dtype != np.float64:
            raise ValueError(f"Raw scores cannot be added to {out.dtype} of shape {out.shape}.")
        with self.lock:
            chosen = self.trees[trees]
            predict.add_raw(chosen, self._programs.best(chosen, table), table, out, n_threads)

    def apply(self, table: Table, n_threads: int) -> np.ndarray:
        """The node where each row stops in each tree, (n_rows, n_trees)."""
        with self.lock:
            return predict.find_leaves(self.trees[:], table, n_threads)

    def raw_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """For each output, no row's raw score is below the first or above the second."""
        low, high = self.baseline.copy(), self.baseline.copy()
        with self.lock:
            for tree in self.trees:
                values = tree.weight * tree.array("value")[tree.array("left") == 0]
                outputs = slice(tree.first_output, tree.first_output + tree.n_values)
                low[outputs] += values.min(axis=0)
                high[outputs] += values.max(axis=0)
        return low, high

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
            twin = self.with_trees(tree.copy() for tree in self.trees)
            twin.stamp, twin.extent = self.stamp, self.extent
        return twin
