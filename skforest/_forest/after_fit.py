"""Making a tree that `fit` grew ready for later rows, although its own rows are gone.

Where the later rows are like the old ones, they *correct* the tree: its values move by their
errors. Otherwise a change of level would reach only the few leaves that they fall into.

Where they are novel, they are *fenced* off. The grower splits only between rows that it has seen,
so a new level or range of values would pour into the old leaves. But every old row lay within the
model's extent, and a split at its edge leaves all the old statistics on the inner side.
"""

import numpy as np

from skforest._data.extent import Edge, Extent
from skforest._data.rows import Rows
from skforest._data.tasks import Task
from skforest._forest.settings import ForestRules
from skforest._kernels.common.tree import Tree
from skforest._kernels.forest.passes import shrink_downwards, sum_upwards
from skforest._kernels.predict.scores import find_leaves
from skforest._model.editing import parents, rebuilt, split_at_edge

# A node's correction leans on its parent's as on so many rows. Fewer follow the noise.
PRIOR_ROWS = 50
# Corrections count in full once they explain this share of the error. A smaller drift is as likely
# to pass as to stay, and the old rows then say as much about the future as the new ones.
FULL_SHARE = 0.5
# A leaf is fenced if the novel rows' mean is this many standard errors from its value.
DEVIATIONS = 2


class LaterRows:
    """The stored rows, parted by the extent of the rows of `fit`."""

    def __init__(self, rows: Rows, extent: Extent | None, task: Task) -> None:
        self.task, self.novel, is_inside = task, [], np.ones(len(rows), bool)
        for edge, beyond in [] if extent is None else extent.edges_passed(rows):
            self.novel.append((edge, rows.take(beyond)))
            is_inside[beyond] = False
        self.inside = rows if is_inside.all() else rows.take(np.flatnonzero(is_inside))

    def prepared(self, tree: Tree, rules: ForestRules, columns: np.ndarray | None) -> Tree:
        """A copy of a tree that splits on `columns`. Fences take at most half its spare leaves."""
        most_leaves = (tree.n_leaves + rules.max_leaves) // 2
        tree = self._corrected(tree) if len(self.inside) else tree.copy()
        for edge, rows in self.novel:
            if columns is None or edge.column in columns:
                leaves = self._contradicted(tree, rows, rules)
                if len(leaves := leaves[: max(0, most_leaves - tree.n_leaves)]):
                    tree = _fenced(tree, leaves, edge)
        return tree

    def _corrected(self, tree: Tree) -> Tree:
        rows, left, value = self.inside, tree.array("left"), tree.array("value")
        leaves, y = find_leaves([tree], rows.table, 1)[:, 0], self.task.dense(rows.y)
        errors, shares = y - value[leaves], rows.weight / rows.weight.mean()
        counts = np.bincount(leaves, shares, len(left))[:, None]
        moves = np.column_stack([np.bincount(leaves, shares * e, len(left)) for e in errors.T])
        sum_upwards(left, counts)
        sum_upwards(left, moves)
        moves[0] /= counts[0] + PRIOR_ROWS
        shrink_downwards(left, counts[:, 0], PRIOR_ROWS, moves)
        if total := (shares[:, None] * np.square(errors)).sum():
            moves *= min(1, (shares[:, None] * np.square(moves[leaves])).sum() / total / FULL_SHARE)

        # Each node's own mean moves, within the range of the targets, and is smoothed again.
        weight, smoothing = tree.array("weight")[:, None], tree.smoothing
        sums = (value + moves) * weight + smoothing * (value - value[parents(left)])
        low, high = np.minimum(value.min(0), y.min(0)), np.maximum(value.max(0), y.max(0))
        sums = sums.clip(low * weight, high * weight)
        if self.task.is_one_hot:
            sums *= weight / np.maximum(sums.sum(axis=1, keepdims=True), 1e-300)
        sums[0] = sums[0] / weight[0] if weight[0] else value[0]
        shrink_downwards(left, weight[:, 0], smoothing, sums)
        return rebuilt(tree, value=sums)

    def _contradicted(self, tree: Tree, rows: Rows, rules: ForestRules) -> np.ndarray:
        """The old leaves that may be split and that these rows disagree with, the worst first."""
        leaves, places, counts = np.unique(
            find_leaves([tree], rows.table, 1)[:, 0], return_inverse=True, return_counts=True
        )
        means = np.zeros((len(leaves), tree.n_values))
        shares = rows.weight / np.bincount(places, rows.weight)[places]
        np.add.at(means, places, self.task.dense(rows.y) * shares[:, None])
        evidence = counts * np.square(means - tree.array("value")[leaves]).sum(axis=1)

        above, ancestors, depths = parents(tree.array("left")), leaves, np.zeros(len(leaves), int)
        while ancestors.any():
            depths, ancestors = depths + (ancestors > 0), above[ancestors]
        chosen = np.flatnonzero(
            (evidence > DEVIATIONS**2 * tree.impurity)
            & (tree.array("weight")[leaves] > 0)
            & (counts >= max(rules.min_samples_leaf, rules.min_samples_split // 2))
            & (depths < rules.max_depth)
        )
        return leaves[chosen[np.argsort(-evidence[chosen], kind="stable")]]


def _fenced(tree: Tree, leaves: np.ndarray, edge: Edge) -> Tree:
    arrays, inner, outer = split_at_edge(tree.arrays(), leaves, edge)
    value, weight = arrays["value"][leaves], arrays["weight"][leaves, None]
    parent_value = arrays["value"][parents(arrays["left"])[leaves]]
    arrays["weight"][inner], arrays["value"][outer] = weight[:, 0], value
    # The leaf's sums, smoothed towards the leaf in place of its parent.
    pull = tree.smoothing / (weight + tree.smoothing)
    arrays["value"][inner] = value + (value - parent_value) * pull
    return rebuilt(tree, **arrays)
