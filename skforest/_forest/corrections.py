"""Correcting a grown tree for later rows that are unlike those it learnt.

If all rows have changed, the tree's values *move* by their errors. Otherwise a change of level
would reach only the few leaves that the later rows fall into. If a region has changed, its splits
are *grafted* above the root. Below them is a new subtree, or a moved copy if that predicts better.
Where a condition tells all the later rows from the earlier, as time does, it is grafted with a
moved copy, so that the tree stays right for the earlier ones.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skforest._data.regions import Condition, Region
from skforest._data.rows import Rows
from skforest._data.tasks import Task
from skforest._forest.cost_complexity import keeping_splits
from skforest._forest.grower import ForestGrower, empty_trees, tree_columns
from skforest._forest.pruning import pruned
from skforest._forest.settings import ForestRules, ForestSettings, Shape
from skforest._kernels.common.tree import Tree
from skforest._kernels.forest.constraints import make_monotone
from skforest._kernels.forest.moves import moved_values
from skforest._kernels.forest.passes import shrink_downwards, sum_upwards
from skforest._kernels.forest.slots import Growth
from skforest._kernels.predict.scores import find_leaves
from skforest._learner import Part
from skforest._model.editing import fenced, parents, rebuilt

# A node's move leans on its parent's as on so many rows. Fewer follow the noise.
PRIOR_ROWS = 50
# Before a graft, a tree is pruned to this share of its budget, so that the subtree can grow.
ROOM_SHARE = 7 / 8


class _Seen(NamedTuple):
    """Where a tree puts the changed rows whose errors are known."""

    leaves: np.ndarray
    errors: np.ndarray
    weight: np.ndarray
    counts: np.ndarray  # of these rows, by node
    learnt: np.ndarray  # by leaf, the weight of changed rows that it holds, which does not move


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
        region = part.region
        for i, (tree, seed) in enumerate(zip(grower.trees, grower.seeds, strict=True)):
            if not len((seen := self._seen_by(tree, part)).errors):
                continue
            is_fenced = not region or _has_fence(tree, seen.counts, region)
            can_graft = not is_fenced and self._can_graft(tree, seed, region)
            n_copied = (len(region) + 1) * tree.n_leaves
            can_copy = tree.n_leaves > 1 and n_copied <= min(
                self.most_copied, self.rules.max_leaves
            )
            graft = partial(self._grafted, tree, grower.growths[i], seed, region)
            if is_fenced or (part.is_whole and not (can_graft and can_copy)):
                grower.trees[i] = self._moved(tree, region, seen)
            elif not can_graft:
                continue
            elif not part.is_whole and self._is_better_afresh(
                part.rows, tree, seed, seen, can_copy
            ):
                grower.trees[i], grower.growths[i] = graft(None, seen)
                empty.append(i)
            elif can_copy:
                grower.trees[i], grower.growths[i] = graft(self._moved(tree, region, seen), seen)
        return empty

    def _seen_by(self, tree: Tree, part: Part) -> _Seen:
        leaves, errors = find_leaves([tree], part.rows.table, 1)[:, 0], part.errors
        if errors is None:
            errors = self.task.dense(part.rows.y) - tree.array("value")[leaves]
        learnt = np.bincount(leaves, part.rows.weight, tree.n_nodes) * (part.errors is not None)
        first = len(leaves) - len(errors)
        counts = np.bincount(leaves[first:], minlength=tree.n_nodes)[:, None].astype(float)
        sum_upwards(tree.array("left"), counts)
        return _Seen(leaves[first:], errors, part.rows.weight[first:], counts[:, 0], learnt)

    def _can_graft(self, tree: Tree, seed: int, region: Region) -> bool:
        allowed = tree_columns(tree, seed, self.settings, self.shape)
        return (
            (allowed is None or all(condition.column in allowed for condition in region))
            and tree.depth + len(region) <= self.rules.max_depth
            and len(region) * tree.n_leaves <= max(tree.n_leaves, self.most_copied)
        )

    def _moved(self, tree: Tree, region: Region, seen: _Seen) -> Tree:
        """Nodes that no row of the region can reach stay as they are."""
        movable = np.maximum(tree.array("weight") - seen.learnt, 0)
        if region:
            movable *= _reached(tree, region, seen.counts)
        bounds = self.rules.bounds
        if bounds is None:
            bounds = np.repeat([[0.0], [1]], tree.n_values, axis=1)
        errors, shares = np.ascontiguousarray(seen.errors), seen.weight / seen.weight.mean()
        value, weight = moved_values(
            tree, seen.leaves, errors, shares, movable, bounds, PRIOR_ROWS, self.rules.classifying
        )
        make_monotone(tree := rebuilt(tree, value=value, weight=weight), self.rules)
        return tree

    def _is_better_afresh(
        self, rows: Rows, tree: Tree, seed: int, seen: _Seen, can_move: bool
    ) -> bool:
        """Whether a new tree that learns the earlier half of the rows does better on the rest."""
        if len(rows) < 2:
            return False
        learnt, held = rows.take(slice(len(rows) // 2)), rows.take(slice(len(rows) // 2, None))
        grower = self._grower(empty_trees(1, self.shape.n_values, tree.smoothing)[0], seed)
        grower.learn(learnt, replace(self.rules, is_last=True), 1)
        predicted = grower.trees[0].array("value")[find_leaves(grower.trees, held.table, 1)[:, 0]]
        shifted = seen.errors - np.average(seen.errors, 0, seen.weight) * can_move
        afresh = _mean_square(self.task.dense(held.y) - predicted, held.weight)
        return afresh < _mean_square(shifted, seen.weight)

    def _grower(self, tree: Tree, seed: int) -> ForestGrower:
        return ForestGrower.of([tree], np.array([seed], np.uint64), self.settings, self.shape)

    def _grafted(
        self, tree: Tree, growth: Growth, seed: int, region: Region, inner: Tree | None, seen: _Seen
    ) -> tuple[Tree, Growth]:
        """Its leaves lose their slots. Without `inner`, the region gets an empty leaf."""
        n_leaves = max(1, int(ROOM_SHARE * self.rules.max_leaves / len(region)) - 1)
        if inner is None and tree.n_leaves > n_leaves:
            before, growth = growth, self._grower(tree, seed).growths[0]
            tree = pruned(tree, before, n_leaves, self.rules.age, growth)
        leaves, slots, clock, swept, _ = growth.dump(tree.n_nodes)
        leaves["slot"] = 0
        # NumPy copies records field by field, and plain bytes many times as fast.
        outer = tree.arrays() | {"leaves": leaves.view(f"V{leaves.itemsize}")}
        if inner is None:
            below = {name: np.zeros_like(array[:1]) for name, array in outer.items()}
            below |= {"value": outer["value"][:1], "levels": outer["levels"][:0]}
        else:
            is_split = (outer["left"] > 0) & _reached(tree, region, seen.counts)
            below = keeping_splits(outer | inner.arrays(), is_split)[0]
        arrays = fenced(region, below, outer)
        tree, weight = rebuilt(tree, **arrays), arrays["weight"][arrays["left"] == 0].sum()
        make_monotone(tree, self.rules)
        growth = self._grower(tree, seed).growths[0]
        growth.load(arrays["leaves"].view(leaves.dtype), slots[:0], clock, swept, weight)
        return tree, growth


def _reached(tree: Tree, region: Region, counts: np.ndarray) -> np.ndarray:
    """A mask of the nodes that the region's rows can reach. `counts` are those of some."""
    left, feature, threshold = map(tree.array, ("left", "feature", "threshold"))
    is_cut_off = np.zeros(len(left), bool)
    for condition in region:
        splits = np.flatnonzero((left > 0) & (feature == condition.column))
        if condition.levels is not None:
            is_cut_off[left[splits] + (counts[left[splits]] > 0)] |= counts[splits] == counts[0]
        elif condition.is_above:
            is_cut_off[left[splits]] |= threshold[splits] <= condition.threshold
        else:
            is_cut_off[left[splits] + 1] |= threshold[splits] >= condition.threshold
    reached = np.eye(len(left), 1)
    shrink_downwards(left, np.where(is_cut_off & (counts == 0), np.inf, 0), 1, reached)
    return reached[:, 0] > 0


def _has_fence(tree: Tree, counts: np.ndarray, region: Region) -> bool:
    """Whether all the rows counted lie below a split for each of the region's conditions."""
    left, feature, threshold = map(tree.array, ("left", "feature", "threshold"))
    splits = parents(left)[1:][counts[1:] == counts[0]]

    def is_for(split: int, condition: Condition) -> bool:
        if condition.levels is None:
            return bool(threshold[split] == condition.threshold)
        return tuple(tree.level_set(split)) == condition.levels

    return all(any(is_for(s, c) for s in splits[feature[splits] == c.column]) for c in region)


def _mean_square(errors: np.ndarray, weight: np.ndarray) -> float:
    return float(np.average(np.square(errors).sum(axis=1), weights=weight))
