"""Trees that are growing, each with its seed and its growth state."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skforest._data.rows import Rows
from skforest._forest.cost_complexity import cut_back
from skforest._forest.packing import WorkingCopy
from skforest._forest.settings import ForestRules, ForestSettings, Shape
from skforest._kernels.common.tree import Tree
from skforest._kernels.forest.grow import grow
from skforest._kernels.forest.slots import Growth
from skforest._threads import thread_count

# What one row costs in one tree, in the steps that `thread_count` takes as work.
WORK_PER_ROW = 40
# Rows times trees that a thread learns in one call: more idle less, and hold more growth state.
ROWS_PER_GROUP = 5_000_000
# Rows that the usual weight is read from.
WEIGHT_ROWS = 100_000


@dataclass
class ForestGrower:
    trees: list[Tree]
    growths: list[Growth]
    seeds: np.ndarray  # uint64

    @classmethod
    def of(
        cls, trees: list[Tree], seeds: np.ndarray, settings: ForestSettings, shape: Shape
    ) -> Self:
        """Make trees ready to grow, be they new or fitted."""
        growths = [
            Growth(shape.n_values, shape.n_candidates, tree_columns(tree, seed, settings, shape))
            for tree, seed in zip(trees, seeds, strict=True)
        ]
        return cls(trees, growths, seeds)

    def learn(
        self, batch: Rows, rules: ForestRules, n_jobs: int | None, copy: WorkingCopy | None = None
    ) -> None:
        """`copy` is what `working_copy` gives for the batch. Pruned trees replace the old ones."""
        if not (n_trees := len(self.trees)):
            return
        n_threads = thread_count(n_jobs, len(batch.y) * n_trees * WORK_PER_ROW)
        is_pruned = rules.split_cost > 0 and not rules.is_block
        new = [i for i, tree in enumerate(self.trees) if is_pruned and tree.n_nodes == 1]
        grow(self.trees, self.growths, self.seeds, batch, copy, rules, n_threads)
        for i in new:
            n_targets = batch.y.shape[1]
            self.trees[i] = cut_back(self.trees[i], self.growths[i], rules.split_cost, n_targets)


def empty_trees(n_trees: int, n_values: int, smoothing: float) -> list[Tree]:
    trees = [Tree(n_values, weight=1 / n_trees) for _ in range(n_trees)]
    for tree in trees:
        tree.smoothing = smoothing
    return trees


def usual_weight(batch: Rows) -> float:
    """`smoothing` counts rows of the upper quartile's weight, which outliers do not sway."""
    weights = batch.weight[:: 1 + len(batch) // WEIGHT_ROWS]
    place = 3 * len(weights) // 4
    return float(np.partition(weights, place)[place])


def tree_columns(
    tree: Tree, seed: int, settings: ForestSettings, shape: Shape
) -> np.ndarray | None:
    """Those that the tree uses, and then random ones. Growth within them does not change them."""
    n_chosen = settings.columns_per_tree(shape.n_columns)
    if n_chosen == shape.n_columns:
        return None
    rank = np.random.default_rng(seed).permutation(shape.n_columns)
    used = tree.array("feature")[tree.array("left") != 0]
    rank[used] = -1
    return np.flatnonzero(rank <= np.partition(rank, n_chosen - 1)[n_chosen - 1]).astype(np.int32)


def tree_seeds(seed: int, n_trees: int) -> np.ndarray:
    """One stream for each tree. A tree's seed does not depend on how many follow it."""
    return np.random.SeedSequence(seed).generate_state(n_trees, np.uint64)


def tree_groups(indices: Sequence[int], n_rows: int, n_jobs: int | None) -> Iterator[list[int]]:
    """The trees in groups that take about a second, where one tree does."""
    size = thread_count(n_jobs) * max(1, ROWS_PER_GROUP // n_rows)
    return (list(indices[start : start + size]) for start in range(0, len(indices), size))
