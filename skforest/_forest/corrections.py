"""Correcting a grown tree for later rows that are unlike those it learnt.

If all rows have changed, the tree's values *move* by their errors. Otherwise a change of level
would reach only the few leaves that the later rows fall into. If a region has changed, its splits
are *grafted* above the root. Below them is a new subtree, or a moved copy if that predicts better.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from skforest._data.regions import Condition, Region
from skforest._data.rows import Rows
from skforest._data.tasks import Task
from skforest._forest.grower import ForestGrower, empty_trees, tree_columns
from skforest._forest.pruning import pruned
from skforest._forest.settings import ForestRules, ForestSettings, Shape
from skforest._kernels.common.tree import Tree
from skforest._kernels.forest.constraints import make_monotone
from skforest._kernels.forest.passes import shrink_downwards, sum_upwards
from skforest._kernels.forest.slots import Growth
from skforest._kernels.predict.scores import find_leaves
from skforest._learner import Part
from skforest._model.editing import fenced, parents, rebuilt

# A node's move leans on its parent's as on so many rows. Fewer follow the noise.
PRIOR_ROWS = 50
# A node moves less if the rows are rarer in it than those that the tree learnt, as they are in the
# past. Their density leans on the parent's as on so many rows.
DENSITY_ROWS = 2
# Before a graft, a tree is pruned to this share of its budget, so that the subtree can grow.
ROOM_SHARE = 7 / 8


@dataclass(frozen=True)
class Corrector:
    settings: ForestSettings
    task: Task
    shape: Shape
    rules: ForestRules
    most_copied: float  # the leaves that a tree may reach by holding a copy of itself
    most_rows: int  # whose errors it works out

    def corrected(self, grower: ForestGrower, part: Part) -> list[int]:
        """Replace the grower's trees. It returns the places of those with an empty subtree."""
        empty, step = [], math.ceil(len(part.rows) / self.most_rows)
        if part.errors is None and step > 1:
            part = part._replace(rows=part.rows.take(slice(None, None, step)))
        for i, (tree, seed) in enumerate(zip(grower.trees, grower.seeds, strict=True)):
            leaves, errors = find_leaves([tree], part.rows.table, 1)[:, 0], part.errors
            if errors is None:
                errors = self.task.dense(part.rows.y) - tree.array("value")[leaves]
            learnt = np.bincount(leaves, part.rows.weight, tree.n_nodes) * (part.errors is not None)
            first = len(leaves) - len(errors)
            leaves, weight = leaves[first:], part.rows.weight[first:]
            if not len(errors):
                continue
            if part.is_whole or _has_fence(tree, leaves, part.region):
                grower.trees[i] = self._moved(tree, leaves, errors, weight, learnt)
                continue
            allowed = tree_columns(tree, seed, self.settings, self.shape)
            is_allowed = allowed is None or all(c.column in allowed for c in part.region)
            if not is_allowed or tree.depth + len(part.region) > self.rules.max_depth:
                continue
            if len(part.region) * tree.n_leaves > max(tree.n_leaves, self.most_copied):
                continue
            n_copies = len(part.region) + 1
            can_copy = (
                n_copies < n_copies * tree.n_leaves <= min(self.most_copied, self.rules.max_leaves)
            )
            shifted = errors - np.average(errors, 0, weight) * can_copy
            if self._loss_afresh(part.rows, tree, seed) < _mean_square(shifted, weight):
                inner = None
                empty.append(i)
            elif can_copy:
                inner = self._moved(tree, leaves, errors, weight, learnt)
            else:
                continue
            grafted = self._grafted(tree, grower.growths[i], seed, part.region, inner)
            grower.trees[i], grower.growths[i] = grafted
        return empty

    def _moved(
        self,
        tree: Tree,
        leaves: np.ndarray,
        errors: np.ndarray,
        weight: np.ndarray,
        learnt: np.ndarray,
    ) -> Tree:
        """`learnt` is the weight of the changed rows that each leaf holds, which does not move."""
        left, value, shares = tree.array("left"), tree.array("value"), weight / weight.mean()
        above, weight = parents(left), tree.array("weight")[:, None]
        sum_upwards(left, weight)  # as only leaves count a stream's rows
        sums = np.column_stack([np.bincount(leaves, shares * e, len(left)) for e in (1, *errors.T)])
        sum_upwards(left, sums)
        counts, moves = sums[:, 0].astype(float), sums[:, 1:].astype(float, order="C")
        moves[0] /= counts[0] + PRIOR_ROWS
        shrink_downwards(left, counts, PRIOR_ROWS, moves)
        # The rows' density over that of the tree's own. Beside a split that all pass, it is 0.
        expected, density = counts[0] * weight[:, 0] / (weight[0] or 1), counts[:, None].copy()
        expected[(counts == 0) & (counts[above] == counts[0])] = np.inf
        density[0] = 1
        shrink_downwards(left, expected, DENSITY_ROWS, density)
        # Moves count for the share of the error that they explain. A small drift is as likely to
        # pass as to stay, and the old rows then say as much about the future as the new ones.
        if total := _mean_square(errors, shares):
            explained = min(1, _mean_square(moves[leaves], shares) / total)
            moves = moves * np.minimum(density, 1) * explained

        # Each node's own mean moves, within the range of the targets, and is smoothed again.
        low, high = (0, 1) if self.rules.bounds is None else self.rules.bounds
        sums = value * weight + tree.smoothing * (value - value[above])
        sums += moves * np.maximum(weight - learnt[:, None], 0)
        sums = sums.clip(low * weight, high * weight)
        if self.rules.classifying:
            sums *= weight / np.maximum(sums.sum(axis=1, keepdims=True), 1e-300)
        sum_upwards(left, sums)
        sums[0] = sums[0] / weight[0] if weight[0] else value[0]
        shrink_downwards(left, weight[:, 0], tree.smoothing, sums)
        make_monotone(
            tree := rebuilt(tree, value=sums.clip(low, high), weight=weight[:, 0]), self.rules
        )
        return tree

    def _loss_afresh(self, rows: Rows, like: Tree, seed: int) -> float:
        """Of a new tree that learns the earlier half of the rows, on the later half."""
        if len(rows) < 2:
            return np.inf
        learnt, held = rows.take(slice(len(rows) // 2)), rows.take(slice(len(rows) // 2, None))
        grower = self._grower(empty_trees(1, self.shape.n_values, like.smoothing)[0], seed)
        grower.learn(learnt, replace(self.rules, is_last=True), 1)
        predicted = grower.trees[0].array("value")[find_leaves(grower.trees, held.table, 1)[:, 0]]
        return _mean_square(self.task.dense(held.y) - predicted, held.weight)

    def _grower(self, tree: Tree, seed: int) -> ForestGrower:
        return ForestGrower.of([tree], np.array([seed], np.uint64), self.settings, self.shape)

    def _grafted(
        self, tree: Tree, growth: Growth, seed: int, region: Region, inner: Tree | None
    ) -> tuple[Tree, Growth]:
        """Its leaves lose their slots. Without `inner`, the region gets an empty leaf."""
        n_leaves = max(1, int(ROOM_SHARE * self.rules.max_leaves / len(region)) - 1)
        if inner is None and tree.n_leaves > n_leaves:
            before, growth = growth, self._grower(tree, seed).growths[0]
            tree = pruned(tree, before, n_leaves, self.rules.age, growth)
        leaves, slots, clock, swept, _ = growth.dump(tree.n_nodes)
        leaves["slot"] = 0
        outer = tree.arrays() | {"leaves": leaves}
        if inner is None:
            below = {name: np.zeros_like(array[:1]) for name, array in outer.items()}
            below |= {"value": outer["value"][:1], "levels": outer["levels"][:0]}
        else:
            below = outer | inner.arrays()
        arrays = fenced(region, below, outer)
        tree, weight = rebuilt(tree, **arrays), arrays["weight"][arrays["left"] == 0].sum()
        make_monotone(tree, self.rules)
        growth = self._grower(tree, seed).growths[0]
        growth.load(arrays["leaves"], slots[:0], clock, swept, weight)
        return tree, growth


def _has_fence(tree: Tree, leaves: np.ndarray, region: Region) -> bool:
    """Whether all these leaves lie below a split for each of the region's conditions."""
    left, feature, threshold = map(tree.array, ("left", "feature", "threshold"))
    sum_upwards(left, counts := np.bincount(leaves, minlength=len(left))[:, None].astype(float))
    splits = parents(left)[1:][counts[1:, 0] == len(leaves)]

    def is_for(split: int, condition: Condition) -> bool:
        if condition.levels is None:
            return bool(threshold[split] == condition.threshold)
        return tuple(tree.level_set(split)) == condition.levels

    return all(any(is_for(s, c) for s in splits[feature[splits] == c.column]) for c in region)


def _mean_square(errors: np.ndarray, weight: np.ndarray) -> float:
    return float(np.average(np.square(errors).sum(axis=1), weights=weight))
