"""A forest that learns from a stream.

Every row is counted by the trees in service, whose leaves split as they fill, and a drift corrects
them. The trees are regrown in turn from the store, each as a base and its corrections.

Once the store no longer stands for the stream, each in its turn
gives back the leaves that gain least instead, and spends them again on the rows that follow.
"""

import copy
import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from skforest._data.extent import Extent
from skforest._data.regions import Region
from skforest._data.retiming import Retiming
from skforest._data.rows import Rows
from skforest._data.tasks import MOST_MAGNIFIED, Task
from skforest._forest import pilot
from skforest._forest.corrections import Corrector
from skforest._forest.grower import (
    WORK_PER_ROW,
    ForestGrower,
    empty_trees,
    tree_groups,
    tree_seeds,
    usual_weight,
)
from skforest._forest.packing import working_copy
from skforest._forest.pruning import pruned
from skforest._forest.refinement import refiner
from skforest._forest.settings import ForestRules, ForestSettings, Shape
from skforest._forest.state import growth_state, load_growth
from skforest._kernels.common.tree import Tree
from skforest._kernels.forest.constraints import make_monotone
from skforest._kernels.forest.grow import grow
from skforest._kernels.forest.slots import LEAF, slot_dtype
from skforest._learner import NODE_BYTES, OUTPUT_BYTES, Part, Regrowth, Step, StreamView
from skforest._limits import MAX_CANDIDATES
from skforest._links import IDENTITY
from skforest._model.editing import rebuilt, widened
from skforest._model.ensemble import Ensemble
from skforest._model.state import load_trees, trees_state
from skforest._saved import checked, checked_array, checked_float, checked_int, require, saved_array
from skforest._threads import thread_count

# A block is this many rows times trees, within these bounds. `predict` waits while it is counted.
WALKS_PER_BLOCK, SMALLEST_BLOCK, LARGEST_BLOCK = 100_000, 200, 20_000
# Trees are regrown in pairs, which keeps two threads busy; the number must not depend on them.
# Where memory is short, at most PART_SHARE of them are held twice, as they are and regrown.
TREES_PER_STEP, PART_SHARE = 2, 1 / 16
# Reading and packing a small store costs as much as growing a pair of trees on it. So a stream that
# never forgets regrows up to so many trees together, within so many rows times trees.
SMALL_STEP_TREES, SMALL_STEP_WALKS = 10, 150_000
# Rows that a tree sees before a leaf may split on few. Longer gives better splits, but fewer.
WAIT = 100
# A leaf with too few rows is stale once its slot is this share of the stream old.
STALE_SHARE = 0.25
# The share of its budget of leaves that a pruned tree keeps.
KEPT_SHARE = 0.5
# Past the store a leaf splits on no fewer rows than this share of those that the stream has had
# for each leaf of the budget. Splits on fewer spend the budget on noise.
SPLIT_SHARE, MOST_SPLIT_ROWS = 0.75, 100
# The share of a tree's memory that is set aside for slots. More slots split leaves sooner.
SLOT_SHARE = 0.15
# `max_memory` is too low if a tree cannot have this many leaves.
FEWEST_LEAVES = 32
# The pilot is run on so many rows, and again whenever the stream has grown so many times, or
# forgetting has replaced as many rows.
PILOT_ROWS, PILOT_GROWTH = 100, 3
# A correction is spread over so many new rows for each tree and this share of the rows seen, up to
# a limit. More make the calls more even, and the answer later.
CORRECTION_ROWS, CORRECTION_SHARE, MOST_CORRECTION_ROWS = 4, 0.01, 1000
# A tree may hold copies of itself up to so many leaves for each row seen.
COPIED_LEAVES = 3
# For `half_life="auto"`. More and larger trees choose more surely, and cost time in every call.
PROBE = ForestSettings(
    4, max_leaf_nodes=4096, max_fertile_nodes=64, min_samples_split=8, smoothing=1.0, n_jobs=1
)


class ForestLearner:
    """A `Learner`. After `fit`, a tree is regrown from its *base*: the tree as `fit` left it."""

    predicts_targets = True
    row_bytes = 96  # the grower's lists, and the cells that a packed row repeats

    def __init__(
        self, settings: ForestSettings, task: Task, seed: int, model: Ensemble | None = None
    ) -> None:
        if model is not None:
            require_forest(model, task.for_forest)
        self.task, self.seed = task, seed
        self.model = model or _blank(settings.n_estimators, task.for_forest)
        self.bases = None if model is None else [tree.copy() for tree in model.trees]
        self.fit_extent = None if model is None else model.extent
        self.n_fit_leaves = 0 if model is None else max(tree.n_leaves for tree in model.trees)
        self.seeds = tree_seeds(seed, len(self.model.trees))
        self.regularization = pilot.DEFAULT
        self.piloted = 0  # the rows that had been streamed when that was chosen
        self.next_tree = 0
        self.bounds = _bounds(task.for_forest, self.bases or [])  # the range of each output
        self.heaviest = 0.0  # the greatest weight of a row that has refined the leaves
        self.shape: Shape | None = None  # until the first rows give it
        self.grower: ForestGrower | None = None
        self.settings = self._accepted(settings)
        self._block_rules: tuple[StreamView, ForestRules] | None = None

    def _accepted(self, settings: ForestSettings) -> ForestSettings:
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
        return settings

    def _with(self, **changes: Any) -> Self:
        twin = copy.copy(self)
        vars(twin).update(changes, _block_rules=None)
        return twin

    def with_settings(self, settings: ForestSettings) -> Self:
        settings = replace(settings, directions=self.settings.directions)
        return self._with(settings=self._accepted(settings))

    def with_task(self, task: Task, codes: np.ndarray) -> Self:
        self.settings.check_task(task)
        return self._converted(task, lambda tree, _: widened(tree, codes, task.n_values))

    def retimed(self, task: Task, retiming: Retiming) -> Self:
        def convert(tree: Tree, has_levels: bool) -> Tree:
            return rebuilt(tree, value=retiming.of_forest(tree.array("value"), has_levels))

        return self._converted(task, convert)

    def _converted(self, task: Task, convert: Callable[[Tree, bool], Tree]) -> Self:
        """`convert` is told if the tree is in service. Leaves lose their slots, which are stale."""
        trees, n_values = (
            [convert(tree, True) for tree in self.model.trees],
            task.for_forest.n_values,
        )
        twin = self._with(
            task=task,
            model=Ensemble.mean_of(trees),
            bases=self.bases and [convert(tree, False) for tree in self.bases],
            bounds=_bounds(task.for_forest, trees),
        )
        if self.shape and self.grower:
            twin.shape = replace(self.shape, n_values=n_values)
            no_slots = np.zeros(0, slot_dtype(n_values, self.shape.n_candidates))
            twin.grower = ForestGrower.of(trees, self.seeds, self.settings, twin.shape)
            for tree, old, new in zip(trees, self.grower.growths, twin.grower.growths, strict=True):
                leaves, _, clock, swept, weight = old.dump(tree.n_nodes)
                leaves["slot"] = 0
                new.load(leaves, no_slots, clock, swept, weight)
        return twin

    @property
    def chosen(self) -> dict[str, Any]:
        is_from_fit = self.bases is not None and not self.piloted
        return {} if is_from_fit else pilot.automatic(self.settings, self.regularization)

    @property
    def block_rows(self) -> int:
        return min(max(SMALLEST_BLOCK, WALKS_PER_BLOCK // len(self.seeds)), LARGEST_BLOCK)

    @property
    def _leaf_bytes(self) -> int:
        """Two nodes, with their growth state."""
        return 2 * (NODE_BYTES + 8 * self.task.for_forest.n_values + LEAF.itemsize)

    def least_tree_bytes(self, rows: Rows) -> float:
        leaves = min(FEWEST_LEAVES, self.settings.leaves) * self._leaf_bytes
        return len(self.seeds) * (leaves + _slot_bytes(self._shape_for(rows)))

    def outputs(self, model: Ensemble, rows: Rows) -> np.ndarray:
        return model.predict(rows.table, thread_count(self.settings.n_jobs, model.work(rows.table)))

    def losses(self, rows: Rows, outputs: np.ndarray) -> np.ndarray:
        return self.task.forest_losses(rows.y, outputs)

    def errors(self, rows: Rows, outputs: np.ndarray) -> np.ndarray:
        return self.task.forest_errors(rows.y, outputs)

    def learn(self, block: Rows, stream: StreamView) -> list[Step]:
        model, grower, shape = self.model, self.grower, self.shape
        block = self.task.forest_rows(block)
        steps: list[Step] = []
        if grower is None or shape is None:
            shape = self._shape_for(block)
            grower = ForestGrower.of(model.trees, self.seeds, self.settings, shape)
            # The stream's rows are not tracked, so the model's extent no longer holds.
            steps = [(setattr, model, "extent", None), (setattr, self, "shape", shape)]
            steps.append((setattr, self, "grower", grower))
        if self._block_rules is None or self._block_rules[0] is not stream:
            self._block_rules = stream, self._rules_for_blocks(stream, shape)
        n_trees, rules = len(model.trees), self._block_rules[1]
        if (bounds := self._bounds_with(block)) is not self.bounds:
            rules = replace(rules, bounds=bounds)
            steps += [(setattr, self, "bounds", bounds), (setattr, self, "_block_rules", None)]
        if not (stream.can_regrow or self.settings.directions):  # refining would undo their order
            heaviest = max(self.heaviest, float(block.weight.max()))
            task, n_jobs = self.task.for_forest, self.settings.n_jobs
            refine = refiner(model, block, task, bounds, heaviest, n_jobs)
            steps += [(refine,), (setattr, self, "heaviest", heaviest)]
        n_threads = thread_count(self.settings.n_jobs, len(block.y) * n_trees * WORK_PER_ROW)
        growing = grow, grower.trees, grower.growths, grower.seeds, block, None, rules
        return [(*growing, min(n_trees, n_threads)), *steps]

    def _bounds_with(self, rows: Rows) -> np.ndarray:
        """The same array, if the targets are within it."""
        (low, high), y = self.bounds, rows.y
        if self.task.is_one_hot or not np.count_nonzero((y < low) | (y > high)):
            return self.bounds
        return np.array([np.minimum(low, y.min(axis=0)), np.maximum(high, y.max(axis=0))])

    def can_fence(self, region: Region) -> bool:
        directions, most = self.settings.directions or (), self.settings.max_depth
        if any(c.column < len(directions) and directions[c.column] for c in region):
            return False
        return not most or all(tree.depth + len(region) <= most for tree in self.model.trees)

    def correction_rows(self, stream: StreamView) -> float:
        n_rows = CORRECTION_ROWS * len(self.seeds) + CORRECTION_SHARE * stream.n_seen
        return min(n_rows, MOST_CORRECTION_ROWS)

    def corrected(self, part: Part, stream: StreamView, start: float, end: float) -> Iterator[Self]:
        """A few trees at a time, since those are held twice."""
        if not (self.grower and self.shape):
            return
        n_trees, twin = len(self.seeds), self
        corrector = self._corrector(stream, self.shape, len(part.rows))
        parts = self._as_learnt(part).within(self.fit_extent, self)
        due = range(n_trees)[math.ceil(start * n_trees) : math.ceil(end * n_trees)]
        size = max(TREES_PER_STEP, math.ceil(PART_SHARE * n_trees))
        for group in (list(due[first : first + size]) for first in range(0, len(due), size)):
            fresh = twin._some(group)
            for piece in parts:
                for i in corrector.corrected(fresh, piece):
                    one = ForestGrower([fresh.trees[i]], [fresh.growths[i]], fresh.seeds[[i]])
                    one.learn(piece.rows, corrector.rules, 1)
                    fresh.trees[i], fresh.growths[i] = one.trees[0], one.growths[0]
            yield (twin := twin._with_trees([(group, fresh)]))

    def _as_learnt(self, part: Part) -> Part:
        """Errors on other targets than the trees' own are left for the corrector to find."""
        rows = self.task.forest_rows(part.rows)
        return part if rows is part.rows else part._replace(rows=rows, errors=None)

    def _corrector(self, stream: StreamView, shape: Shape, n_rows: int) -> Corrector:
        rules, most_copied = self._rules(stream, shape, n_rows), COPIED_LEAVES * stream.n_seen
        most_rows = max(PILOT_ROWS, int(stream.scratch_bytes / OUTPUT_BYTES / shape.n_values))
        return Corrector(self.settings, self.task.for_forest, shape, rules, most_copied, most_rows)

    def _some(self, group: list[int]) -> ForestGrower:
        assert self.grower
        trees, growths = self.grower.trees, self.grower.growths
        return ForestGrower(
            [trees[i] for i in group], [growths[i] for i in group], self.seeds[group]
        )

    def _with_trees(self, groups: list[tuple[list[int], ForestGrower]]) -> Self:
        trees = list(self.model.trees)
        growths: list[Any] = list(self.grower.growths) if self.grower else [None] * len(trees)
        for group, fresh in groups:
            for i, tree, growth in zip(group, fresh.trees, fresh.growths, strict=True):
                tree.weight, trees[i], growths[i] = trees[i].weight, tree, growth
        grower = ForestGrower(trees, growths, self.seeds)
        return self._with(model=self.model.with_trees(trees), grower=grower)

    def plan(self, stream: StreamView) -> Regrowth | None:
        n_trees, is_blank = len(self.seeds), self.grower is None and self.bases is None
        if is_blank:
            return Regrowth(1, is_challenger=True) if stream.n_rows else None
        n_leaves = self.n_fit_leaves + min(self.settings.leaves, stream.mass)
        fits_twice = 2 * n_trees * n_leaves * self._leaf_bytes <= stream.tree_bytes
        if stream.owed >= 1 and stream.can_regrow and fits_twice:
            return Regrowth(1, is_challenger=True)
        step = TREES_PER_STEP
        if fits_twice and stream.can_regrow and not stream.may_forget:
            step *= max(1, int(min(SMALL_STEP_TREES, SMALL_STEP_WALKS / stream.mass) // step))
        step = min(step, n_trees)
        most = n_trees if fits_twice else max(step, PART_SHARE * n_trees)
        n_due = min(stream.owed * n_trees, most) // step * step
        return Regrowth(n_due / n_trees) if n_due and self.grower else None

    def regrow(
        self, share: float, stream: StreamView, rival: Ensemble | None
    ) -> Generator[int, None, Self]:
        n_trees = len(self.seeds)
        turn = [(self.next_tree + i) % n_trees for i in range(round(share * n_trees))]
        twin = self._with(next_tree=(turn[-1] + 1) % n_trees)
        is_regrown = stream.can_regrow or self.grower is None
        groups = list((twin._regrown if is_regrown else twin._pruned)(turn, stream))
        yield 0
        return twin._with_trees(groups)

    def _regrown(
        self, turn: list[int], stream: StreamView
    ) -> Generator[tuple[list[int], ForestGrower], None, None]:
        """Only for a learner that is not yet in service, as it changes this one."""
        (rows, drifted), settings = stream.replay(), self.settings
        rows, drifted = self.task.forest_rows(rows), list(map(self._as_learnt, drifted))
        shape = self.shape or self._shape_for(rows)
        shape = self.shape = replace(shape, scales=self.task.for_forest.output_scales(rows.y))
        n_between = (PILOT_GROWTH - 1) * min(self.piloted, stream.mass)
        is_due = len(rows) >= PILOT_ROWS and stream.n_rows >= self.piloted + n_between
        if is_due and stream.has_store:  # without one, the choice for a few rows would be for good
            # Without a delay a stream predicts its rows' neighbours, so it holds out single rows.
            is_near = not (stream.delay_rows or stream.n_fit_rows) and rows.group is None
            piloted = replace(rows, group=np.arange(len(rows))) if is_near else rows
            n_leaves = max(FEWEST_LEAVES, stream.scratch_bytes / pilot.N_TREES / self._leaf_bytes)
            small = replace(settings, cv="auto", max_leaf_nodes=int(min(settings.leaves, n_leaves)))
            self.regularization = pilot.choose(piloted, small, self.task.for_forest, self.seed)
            self.piloted = stream.n_rows
        if stream.fit_has_faded:
            self.bases = self.fit_extent = None
        for some in (rows, *(part.rows for part in drifted)):
            self.bounds = self._bounds_with(some)
        # What a tree is corrected for, if anything, and then learns.
        stages = []
        for number, part in enumerate([Part(rows), *drifted]):
            corrector = self._corrector(stream, shape, len(rows))
            for piece in part.within(self.fit_extent, self):
                working = working_copy(piece.rows, shape, int(self.seeds[turn[0]]), settings.n_jobs)
                stages.append(
                    (corrector, piece if number or self.bases else None, piece.rows, working)
                )
        smoothing = pilot.resolve(settings, self.regularization).smoothing * usual_weight(rows)
        for group in tree_groups(turn, len(rows), settings.n_jobs):
            trees = empty_trees(len(group), shape.n_values, smoothing)
            if self.bases:
                trees = [self.bases[i].copy() for i in group]
            fresh = ForestGrower.of(trees, self.seeds[group], settings, shape)
            for corrector, later, some, working in stages:
                if later:
                    corrector.corrected(fresh, later)
                fresh.learn(some, corrector.rules, settings.n_jobs, working)
            yield group, fresh

    def _pruned(
        self, turn: list[int], stream: StreamView
    ) -> Generator[tuple[list[int], ForestGrower], None, None]:
        assert self.grower and self.shape
        budget = self._limits(stream, self.shape)[0]
        n_leaves = self.n_fit_leaves + max(2, int(KEPT_SHARE * budget))
        for i in turn:
            tree, growth = self.grower.trees[i], self.grower.growths[i]
            if tree.n_leaves > n_leaves:
                fresh = ForestGrower.of([tree], self.seeds[[i]], self.settings, self.shape)
                fresh.trees = [pruned(tree, growth, n_leaves, stream.age, fresh.growths[0])]
                make_monotone(fresh.trees[0], self._rules(stream, self.shape, stream.n_rows))
                yield [i], fresh

    def _shape_for(self, rows: Rows) -> Shape:
        return self.settings.shape(rows, self.task.for_forest)

    def _tree_bytes(self, stream: StreamView) -> float:
        """What the stream may add to each tree, in leaves and slots."""
        n_bytes = stream.tree_bytes / len(self.seeds) / (1 + PART_SHARE)
        return max(n_bytes - 2 * self.n_fit_leaves * self._leaf_bytes, n_bytes / 4)

    def _limits(self, stream: StreamView, shape: Shape) -> tuple[int, int]:
        """The leaves that the stream may add to a tree, and its slots."""
        n_bytes, slot_bytes = self._tree_bytes(stream), _slot_bytes(shape)
        n_slots = min(
            self.settings.slots(slot_bytes), max(1, int(SLOT_SHARE * n_bytes / slot_bytes))
        )
        n_leaves = int((n_bytes - n_slots * slot_bytes) / self._leaf_bytes)
        return min(self.settings.leaves, max(FEWEST_LEAVES, n_leaves)), n_slots

    def _rules(self, stream: StreamView, shape: Shape, n_rows: int) -> ForestRules:
        rules = pilot.resolve(self.settings, self.regularization).rules(shape, n_rows)
        max_leaves = self.n_fit_leaves + self._limits(stream, shape)[0]
        bounds = None if self.task.is_one_hot else self.bounds
        return replace(rules, max_leaves=max_leaves, age=stream.age, bounds=bounds)

    def _rules_for_blocks(self, stream: StreamView, shape: Shape) -> ForestRules:
        rules = self._rules(stream, shape, stream.n_fit_rows + stream.n_rows)
        if not stream.can_regrow:
            n_rows = min(SPLIT_SHARE * stream.mass / rules.max_leaves, MOST_SPLIT_ROWS)
            rules = replace(rules, min_samples_split=max(rules.min_samples_split, int(n_rows)))
        stale_after = WAIT + int(STALE_SHARE * stream.n_rows)
        rules = rules.for_blocks(self._limits(stream, shape)[1], WAIT, stale_after)
        if stream.can_regrow:
            return rules
        # These splits are for good, and a leaf without a slot learns nothing towards one. So slots
        # may borrow the memory of the leaves that are still to come.
        slot_bytes = _slot_bytes(shape)
        return replace(
            rules,
            max_slots=self.settings.slots(slot_bytes),
            max_bytes=self._tree_bytes(stream) + self.n_fit_leaves * self._leaf_bytes,
            leaf_bytes=self._leaf_bytes,
            keeps_no_row=not stream.has_store,
        )

    def state(self) -> dict[str, Any]:
        scales = self.shape.scales if self.shape else None
        return {
            "roots": self.bases and trees_state(self.bases),
            "fit_extent": self.fit_extent and self.fit_extent.state(),
            "n_fit_leaves": self.n_fit_leaves,
            "min_samples_split": self.regularization.min_samples_split,
            "smoothing": float(self.regularization.smoothing),
            "piloted": self.piloted,
            "next_tree": self.next_tree,
            "bounds": saved_array(self.bounds, float),
            "heaviest": self.heaviest,
            "n_candidates": self.shape and self.shape.n_candidates,
            "scales": None if scales is None else saved_array(scales, float),
            "growth": self.grower and growth_state(self.grower),
        }

    def restored(self, state: Any, model: Ensemble, n_levels: np.ndarray) -> Self:
        task = self.task.for_forest
        n_values, n_trees, n_columns = task.n_values, len(self.seeds), len(n_levels)
        twin = self._with(
            model=model,
            fit_extent=Extent.restore(state["fit_extent"], n_columns),
            n_fit_leaves=checked_int(state, "n_fit_leaves", 0, 2**31),
            regularization=pilot.Regularization(
                checked_int(state, "min_samples_split", 2, 2**31),
                checked_float(state, "smoothing", 0, 2**31),
            ),
            piloted=checked_int(state, "piloted"),
            next_tree=checked_int(state, "next_tree", 0, n_trees - 1),
            heaviest=checked_float(state, "heaviest", 0),
        )
        if state["roots"] is not None:
            twin.bases = load_trees(checked(state, "roots", dict), n_columns, n_values)
        for trees in (model.trees, twin.bases or model.trees):
            require(len(trees) == n_trees, "the forest has the wrong number of trees")
            require_forest(model.with_trees(trees), task)
        if state["bounds"] is None:  # in earlier formats
            twin.bounds = _bounds(task, model.trees)
        else:
            twin.bounds = checked_array(state, "bounds", float, (2, n_values), -np.inf)
        if state["growth"] is not None:
            n_candidates = checked_int(state, "n_candidates", 1, MAX_CANDIDATES)
            scales = None
            if state.get("scales") is not None:
                size = (task.n_targets,)
                scales = checked_array(
                    state, "scales", float, size, 0, 2 * MOST_MAGNIFIED, finite=True
                )
                require(not self.task.is_one_hot, "classes have no scales")
            twin.shape = Shape(n_columns, n_values, self.task.is_one_hot, n_candidates, scales)
            twin.grower = ForestGrower.of(model.trees, self.seeds, self.settings, twin.shape)
            load_growth(state["growth"], twin.grower, twin.shape, n_levels)
        return twin


def require_forest(model: Ensemble, task: Task) -> None:
    """The grower writes a value for every output into each tree."""
    is_whole = model.is_averaged and model.n_outputs == task.n_values
    require(is_whole and model.link == IDENTITY, "its trees are not a forest's")


def _bounds(task: Task, trees: list[Tree]) -> np.ndarray:
    """The trees' values stand for the targets that they were grown on."""
    low, high = np.repeat(
        [[0.0], [1]] if task.is_one_hot else [[np.inf], [-np.inf]], task.n_values, 1
    )
    for values in (tree.array("value") for tree in trees if not task.is_one_hot):
        low, high = np.minimum(low, values.min(axis=0)), np.maximum(high, values.max(axis=0))
    return np.array([low, high])


def _blank(n_trees: int, task: Task) -> Ensemble:
    """Before any row, every class is as likely as the next."""
    value = np.full((1, task.n_values), task.is_one_hot / task.n_values)
    return Ensemble.mean_of(
        [rebuilt(tree, value=value) for tree in empty_trees(n_trees, task.n_values, 0)]
    )


def _slot_bytes(shape: Shape) -> int:
    return slot_dtype(shape.n_values, shape.n_candidates).itemsize
