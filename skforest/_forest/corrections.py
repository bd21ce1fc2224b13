"""Correcting a grown tree for later rows that are unlike those it learnt.

If all rows have changed, the tree's values *move* by their errors. Otherwise a change of level
would reach only the few leaves that the later rows fall into. If a region has changed, its splits
are *grafted* above the root. Below them is a new subtree, or a moved copy if that predicts better.
Where a condition tells all the later rows from the earlier, as time does, it is grafted with a
moved copy, so that the tree stays right for the earlier ones.
"""

import enum
import math
from dataclasses import dataclass, replace

import numpy as np

from skforest._data.regions import Condition, Region
from skforest._data.tasks import Task
from skforest._forest.cost_complexity import keeping_splits
from skforest._forest.grower import WORK_PER_ROW, ForestGrower, empty_trees, tree_columns
from skforest._forest.pruning import pruned
from skforest._forest.settings import ForestRules, ForestSettings, Shape
from skforest._kernels.common.tree import Tree
from skforest._kernels.forest.constraints import make_monotone
from skforest._kernels.forest.moves import moved_trees
from skforest._kernels.forest.passes import shrink_downwards, sum_upwards
from skforest._kernels.forest.slots import Growth
from skforest._kernels.predict.scores import find_leaves
from skforest._learner import Part
from skforest._model.editing import fenced, parents, rebuilt
from skforest._threads import thread_count

# A node's move leans on its parent's as on so many rows. Fewer follow the noise.
PRIOR_ROWS = 50
# Before a graft, a tree is pruned to this share of its budget, so that the subtree can grow.
ROOM_SHARE = 7 / 8
# Threads share so many trees. Each takes memory for a leaf of every row.
TREES_AT_ONCE = 4
# What moving one node costs, in the steps that `thread_count` takes as work.
WORK_PER_NODE = 10


class _Action(enum.Enum):
    MOVE = enum.auto()
    GRAFT_COPY = enum.auto()
    GRAFT_EMPTY = enum.auto()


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
        if part.errors is None and (step := math.ceil(len(part.rows) / self.most_rows)) > 1:
            part = part._replace(rows=part.rows.take(slice(None, None, step)))
        if not len(part.rows if part.errors is None else part.errors):
            return []
        places = range(len(grower.trees))
        groups = (places[first : first + TREES_AT_ONCE] for first in places[::TREES_AT_ONCE])
        return [place for group in groups for place in self._correct(grower, group, part)]

    def _correct(self, grower: ForestGrower, places: range, part: Part) -> list[int]:
        trees, seeds = [grower.trees[place] for place in places], grower.seeds[places]
        n_threads = thread_count(self.settings.n_jobs, len(part.rows) * len(trees) * WORK_PER_ROW)
        leaves = find_leaves(trees, part.rows.table, n_threads)
        plans = (self._plan(*each, part) for each in zip(trees, seeds, leaves.T, strict=True))
        actions, reached = zip(*plans, strict=True)
        moving = [i for i, a in enumerate(actions) if a in (_Action.MOVE, _Action.GRAFT_COPY)]
        some = [trees[i] for i in moving], [reached[i] for i in moving], leaves.take(moving, 1)
        moved = dict(zip(moving, self._moved(*some, part) if moving else (), strict=True))
        for i, place in enumerate(places):
            if actions[i] is _Action.MOVE:
                grower.trees[place] = moved[i]
            elif actions[i]:
                grower.trees[place], grower.growths[place] = self._grafted(
                    trees[i], grower.growths[place], seeds[i], part.region, moved.get(i), reached[i]
                )
        return [place for i, place in enumerate(places) if actions[i] is _Action.GRAFT_EMPTY]

    def _plan(
        self, tree: Tree, seed: int, leaves: np.ndarray, part: Part
    ) -> tuple[_Action | None, np.ndarray | None]:
        """What to do to a tree, if anything; and a mask of the nodes that a region can reach."""
        if not (region := part.region):
            return _Action.MOVE, None
        known = leaves if part.errors is None else leaves[len(leaves) - len(part.errors) :]
        counts = np.bincount(known, minlength=tree.n_nodes).astype(float)
        sum_upwards(tree.array("left"), counts[:, None])
        reached = _reached(tree, region, counts)
        if _has_fence(tree, counts, region):
            return _Action.MOVE, reached
        can_graft, n_copied = self._can_graft(tree, seed, region), (len(region) + 1) * tree.n_leaves
        can_copy = tree.n_leaves > 1 and n_copied <= min(self.most_copied, self.rules.max_leaves)
        if part.is_whole:
            return _Action.GRAFT_COPY if can_graft and can_copy else _Action.MOVE, reached
        if can_graft and self._is_better_afresh(part, tree, seed, known, can_copy):
            return _Action.GRAFT_EMPTY, reached
        return _Action.GRAFT_COPY if can_graft and can_copy else None, reached

    def _can_graft(self, tree: Tree, seed: int, region: Region) -> bool:
        allowed = tree_columns(tree, seed, self.settings, self.shape)
        return (
            (allowed is None or all(condition.column in allowed for condition in region))
            and tree.depth + len(region) <= self.rules.max_depth
            and len(region) * tree.n_leaves <= max(tree.n_leaves, self.most_copied)
        )

    def _moved(
        self, trees: list[Tree], reached: list[np.ndarray | None], leaves: np.ndarray, part: Part
    ) -> list[Tree]:
        """Copies. Nodes that no row of the region can reach stay as they are."""
        rules, rows, n_nodes = self.rules, part.rows, sum(tree.n_nodes for tree in trees)
        bounds = rules.bounds
        if bounds is None:
            bounds = np.repeat([[0.0], [1]], rules.n_values, axis=1)
        errors = self.task.dense(rows.y) if part.errors is None else part.errors
        lesson = leaves, rows.weight, np.ascontiguousarray(errors), part.errors is None
        n_threads = min(len(trees), thread_count(self.settings.n_jobs, n_nodes * WORK_PER_NODE))
        moved = moved_trees(
            trees, reached, *lesson, bounds, PRIOR_ROWS, rules.classifying, n_threads
        )
        for tree in moved:
            make_monotone(tree, rules)
        return moved

    def _is_better_afresh(
        self, part: Part, tree: Tree, seed: int, leaves: np.ndarray, can_move: bool
    ) -> bool:
        """Whether a new tree that learns the earlier half of the rows does better on the rest.

        `leaves` are those of the last rows, whose errors are known.
        """
        rows, errors = part.rows, part.errors
        if len(rows) < 2:
            return False
        learnt, held = rows.take(slice(len(rows) // 2)), rows.take(slice(len(rows) // 2, None))
        grower = self._grower(empty_trees(1, self.shape.n_values, tree.smoothing)[0], seed)
        grower.learn(learnt, replace(self.rules, is_last=True), 1)
        predicted = grower.trees[0].array("value")[find_leaves(grower.trees, held.table, 1)[:, 0]]
        if errors is None:
            errors = self.task.dense(rows.y) - tree.array("value")[leaves]
        weight = rows.weight[len(rows) - len(errors) :]
        shifted = errors - np.average(errors, 0, weight) * can_move
        afresh = _mean_square(self.task.dense(held.y) - predicted, held.weight)
        return afresh < _mean_square(shifted, weight)

    def _grower(self, tree: Tree, seed: int) -> ForestGrower:
        return ForestGrower.of([tree], np.array([seed], np.uint64), self.settings, self.shape)

    def _grafted(
        self,
        tree: Tree,
        growth: Growth,
        seed: int,
        region: Region,
        inner: Tree | None,
        reached: np.ndarray,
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
            below = keeping_splits(outer | inner.arrays(), (outer["left"] > 0) & reached)[0]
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
