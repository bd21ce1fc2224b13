"""A forest that learns from a stream."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from skforest._data.extent import Extent
from skforest._data.rows import Rows
from skforest._forest import pilot
from skforest._forest.fences import Fence, fenced, plan_fences
from skforest._forest.fit import averaged
from skforest._forest.grower import (
    ForestGrower,
    empty_trees,
    smoothing_weight,
    transposed,
    tree_columns,
    tree_groups,
    tree_seeds,
)
from skforest._forest.refinement import Refinement
from skforest._forest.settings import ForestSettings, Rules, Shape
from skforest._forest.state import growth_state, load_growth
from skforest._kernels.common.tree import Tree
from skforest._kernels.forest.slots import slot_dtype
from skforest._limits import MAX_CANDIDATES
from skforest._model.ensemble import Ensemble
from skforest._model.state import load_trees, trees_state
from skforest._saved import checked, checked_float, checked_int, require
from skforest._stream.errors import squared_errors
from skforest._stream.protocol import StreamView

# Trees are regrown in pairs, which keeps two threads busy; the number must not depend on them.
TREES_PER_STEP = 2
# Rows that a tree sees before a leaf may split on few. Longer gives better splits, but fewer.
WAIT = 100
# A leaf with too few rows is stale once its slot is this share of the stream old.
STALE_SHARE = 0.25
# Trees that will not be regrown get this share of their leaves at once. The rest is kept for
# what later rows bring, and comes in as the stream grows to PACE_SPAN times the store.
FIRST_SHARE = 0.75
PACE_SPAN = 16
# The pilot is run again whenever the stream has grown this many times.
PILOT_GROWTH = 3


class ForestLearner:
    """After `fit`, a tree is regrown from its `root`: the tree as `fit` left it."""

    predicts_means = True

    def __init__(
        self,
        settings: ForestSettings,
        n_classes: int,
        n_values: int,
        seed: int,
        model: Ensemble | None = None,
    ) -> None:
        if model is not None:
            require_forest(model)
        self.n_classes, self.seed = n_classes, seed
        self.model = model or averaged(empty_trees(settings.n_estimators, n_values, 0))
        self.roots = None if model is None else [tree.copy() for tree in model.trees]
        self.fit_extent = None if model is None else model.extent
        self.n_fit_leaves = 0 if model is None else max(tree.n_leaves for tree in model.trees)
        self.seeds = tree_seeds(seed, len(self.model.trees))
        self.regularization, self.piloted = (
            pilot.DEFAULT,
            0,
        )  # and the rows streamed when it was chosen
        self.next_tree = 0
        self.refinement = Refinement(n_classes, n_values)
        self.grower: ForestGrower | None = None  # until the first rows give the shape
        self.settings = settings

    @property
    def settings(self) -> ForestSettings:
        return self._given

    @settings.setter
    def settings(self, settings: ForestSettings) -> None:
        if isinstance(settings.max_samples, int):
            raise ValueError(
                f"max_samples={settings.max_samples} is a number of rows, which has no meaning "
                "in partial_fit. Give a share of the rows, as a float."
            )
        if settings.n_estimators != len(self.seeds):
            raise ValueError(
                f"n_estimators is {settings.n_estimators}, but the forest has {len(self.seeds)} "
                "trees, and partial_fit cannot change that. Set it back, or fit afresh."
            )
        self._given, self._resolved = settings, pilot.resolve(settings, self.regularization)
        self._standing: Rules | None = None  # what the settings alone make of the rules

    def learn(self, block: Rows, stream: StreamView) -> None:
        grower = self.grower or self._begin(block, stream)
        n_rows = stream.n_rows
        rules = self._rules(stream, stream.n_fit_rows + n_rows)
        rules["wait"], rules["stale_after"] = WAIT, WAIT + int(STALE_SHARE * n_rows)
        if self._has_room(self.n_fit_leaves + self._given.leaves):
            rules["max_slots"] = self._given.slots(self._slot_bytes)
        if stream.capacity and (turn := self._turn(stream.due)):  # they are about to be replaced
            grower = grower.without(turn)
        self.model.stamp += 1
        grower.learn(block, rules, self._given.n_jobs)
        if not (self._has_room(rules["max_leaves"]) or stream.will_regrow):
            self.refinement.learn(self.model, block, self._given.n_jobs)

    def regrow(self, due: float, stream: StreamView, settle: Callable[[float], None]) -> None:
        if not (turn := self._turn(due)):
            return
        n_trees, n_jobs, rows = len(self.seeds), self._given.n_jobs, stream.replay()
        grower = self.grower or self._begin(rows, stream)
        self._run_pilot(rows, stream)
        if stream.fit_has_faded:
            self.roots = self.fit_extent = None
        rules, columns = self._rules(stream, len(rows)), transposed(rows.table)
        smoothing = smoothing_weight(self._resolved, rows)
        fences = plan_fences(rows, self.fit_extent)
        for group in tree_groups(turn, len(rows), n_jobs):
            if self.roots:
                trees = [self._fenced(self.roots[i], i, fences, rules) for i in group]
            else:
                trees = empty_trees(len(group), self.shape.n_values, smoothing)
            fresh = ForestGrower.of(trees, self.seeds[group], self._given, self.shape)
            fresh.learn(rows, rules, n_jobs, columns)
            with stream.changing():
                for i, tree, growth in zip(group, trees, fresh.growths, strict=True):
                    tree.weight = self.model.trees[i].weight
                    self.model.trees[i], grower.growths[i] = tree, growth
                self.model.stamp += 1
                self.next_tree = (group[-1] + 1) % n_trees
                settle(len(group) / n_trees)

    def losses(self, block: Rows) -> np.ndarray:
        return squared_errors(self.model, block, self.n_classes, self._given.n_jobs)

    def _has_room(self, n_leaves: int) -> bool:
        """Whether any tree has fewer leaves than this."""
        trees = self.model.trees
        return trees[0].n_leaves < n_leaves or any(tree.n_leaves < n_leaves for tree in trees)

    def _turn(self, due: float) -> list[int]:
        """The trees to regrow next."""
        n_trees = len(self.seeds)
        n_due = n_trees if due >= 1 else int(due * n_trees) // TREES_PER_STEP * TREES_PER_STEP
        return [(self.next_tree + i) % n_trees for i in range(n_due)] if n_due else []

    def _begin(self, rows: Rows, stream: StreamView) -> ForestGrower:
        self._take_shape(self._given.shape(rows, self.n_classes))
        if not stream.n_fit_rows:
            if stream.capacity:  # or else the choice for these few rows would stand for good
                self._run_pilot(rows, stream)
            for tree in self.model.trees:
                tree.smoothing = smoothing_weight(self._resolved, rows)
        if fences := plan_fences(rows, self.fit_extent):
            rules, trees = self._rules(stream, stream.n_fit_rows + stream.n_rows), self.model.trees
            trees[:] = [self._fenced(tree, i, fences, rules) for i, tree in enumerate(trees)]
        self.grower = ForestGrower.of(self.model.trees, self.seeds, self._given, self.shape)
        self.model.extent = None  # the stream's rows are not tracked
        return self.grower

    def _fenced(self, root: Tree, index: int, fences: list[Fence], rules: Rules) -> Tree:
        columns = tree_columns(root, self.seeds[index], self._given, self.shape)
        return fenced(root, fences, rules, columns)

    def _take_shape(self, shape: Shape) -> None:
        self.shape, self._standing = shape, None
        self._slot_bytes = slot_dtype(shape.n_values, shape.n_candidates).itemsize

    def _run_pilot(self, rows: Rows, stream: StreamView) -> None:
        if len(rows.y) >= pilot.FEWEST_ROWS and stream.n_rows >= PILOT_GROWTH * self.piloted:
            self.regularization = pilot.choose(rows, self._given, self.shape, self.seed)
            self.piloted, self.settings = stream.n_rows, self._given

    def _rules(self, stream: StreamView, n_rows: int) -> Rules:
        if self._standing is None or self._resolved.has_shares:
            self._standing = self._resolved.rules(self.shape, n_rows)
        rules = self._standing.copy()
        budget = rules["max_leaves"]
        if not stream.will_regrow:
            overflow = max(1, stream.n_rows / max(stream.capacity, budget))
            share = FIRST_SHARE + (1 - FIRST_SHARE) * math.log(overflow, PACE_SPAN)
            budget = min(budget, math.ceil(budget * share))
        rules["max_leaves"], rules["age"] = self.n_fit_leaves + budget, stream.age
        return rules

    def state(self) -> dict[str, Any]:
        return {
            "roots": self.roots and trees_state(self.roots),
            "fit_extent": self.fit_extent and self.fit_extent.state(),
            "n_fit_leaves": self.n_fit_leaves,
            "min_samples_split": self.regularization.min_samples_split,
            "smoothing": float(self.regularization.smoothing),
            "piloted": self.piloted,
            "next_tree": self.next_tree,
            "refinement": self.refinement.state(),
            "n_candidates": self.grower and self.shape.n_candidates,
            "growth": self.grower and growth_state(self.grower),
        }

    @classmethod
    def restore(
        cls,
        state: Any,
        settings: ForestSettings,
        n_classes: int,
        seed: int,
        model: Ensemble,
        n_levels: np.ndarray,
    ) -> Self:
        n_values, n_trees = model.n_outputs, len(model.trees)
        require(n_trees == settings.n_estimators, "the forest has the wrong number of trees")
        learner = cls(settings, n_classes, n_values, seed)
        learner.model = model
        if state["roots"] is not None:
            learner.roots = load_trees(checked(state, "roots", dict), len(n_levels), n_values)
            require(len(learner.roots) == n_trees, "the forest has the wrong number of roots")
        require_forest(Ensemble(model.baseline, model.link, model.trees + (learner.roots or [])))
        learner.fit_extent = Extent.restore(state["fit_extent"], len(n_levels))
        learner.n_fit_leaves = checked_int(state, "n_fit_leaves", 0, 2**31)
        learner.regularization = pilot.Regularization(
            checked_int(state, "min_samples_split", 2, 2**31),
            checked_float(state, "smoothing", 0, 2**31),
        )
        learner.piloted, learner.settings = checked_int(state, "piloted"), settings
        learner.next_tree = checked_int(state, "next_tree", 0, n_trees - 1)
        learner.refinement = Refinement.restore(state["refinement"], n_classes, n_values)
        if state["growth"] is not None:
            n_candidates = checked_int(state, "n_candidates", 1, MAX_CANDIDATES)
            learner._take_shape(Shape(len(n_levels), n_classes, n_values, n_candidates))
            learner.grower = ForestGrower.of(model.trees, learner.seeds, settings, learner.shape)
            load_growth(state["growth"], learner.grower, learner.shape, n_levels)
        return learner


def require_forest(model: Ensemble) -> None:
    """The grower writes a value for every output into each tree."""
    is_whole = all(tree.n_values == model.n_outputs for tree in model.trees)
    require(model.trees and is_whole and model.link == "identity", "its trees are not a forest's")
