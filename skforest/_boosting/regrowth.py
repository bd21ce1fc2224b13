"""Growing a stream's challenger from stored rows: a whole model, or rounds on top of others."""

import math
from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np

from skforest._boosting import defaults, fitting, pilot
from skforest._boosting.local import LocalShard
from skforest._boosting.settings import Settings
from skforest._data.extent import Edge, Extent, with_clocks_stopped
from skforest._data.rows import Rows
from skforest._kernels.common.tree import Tree
from skforest._learner import NODE_BYTES
from skforest._losses.base import Loss
from skforest._model.editing import rebuilt, split_at_edge
from skforest._model.ensemble import Ensemble
from skforest._threads import thread_count

# What a tree takes beside its nodes.
TREE_BYTES = 600
# Fewer rows than this get no rounds of their own.
FEWEST_ROWS = 20
# The share of the rows on which further rounds are counted. A small one sees only the near future.
HELD_OUT_SHARE = 0.25
# Rounds that correct a fitted model go at least this far (rounds times their rate), and are then
# scaled down. The few rounds that help at full size would learn only the coarsest errors.
CORRECTING_DISTANCE = 6.0
# A correction counts for this much more than its rows' share of all, since they are the newest.
RECENCY = 0.25


def tree_bytes(trees: list[Tree]) -> int:
    return sum(TREE_BYTES + tree.n_nodes * (NODE_BYTES + 8 * tree.n_values) for tree in trees)


@dataclass(frozen=True)
class Regrower:
    """Its methods pause after each round, and yield an estimate of the rounds to come."""

    settings: Settings
    loss: Loss
    seed: int
    most_bytes: float  # of the trees that it grows
    usual_rounds: int  # a guess at their number, which only paces the work

    def whole(self, rows: Rows) -> Generator[int, None, fitting.Boosted]:
        """As `fit` would grow it, except that early stopping withholds no row for good."""
        most_rounds = defaults.most_rounds(self.settings)
        return self._fit(rows, None, most_rounds, is_counted=self.settings.early_stopping is True)

    def on_top(
        self,
        kept: Ensemble,
        rows: Rows,
        most_rounds: int,
        fit_extent: Extent | None,
        rows_share: float | None,
    ) -> Generator[int, None, Ensemble]:
        """`kept`, whose trees it takes, with as many further rounds as help held-out rows.

        The rows of `fit` are gone, and cannot object to what these rounds do to them. So rows
        beyond their extent get rounds of their own, which leave all other rows alone. The rounds
        for the others are scaled down if `kept` has learnt none of `rows`: then `rows_share` is
        their share of its rows and these together.
        """
        model = kept.with_trees(kept.trees)
        parts = self._parts(rows, fit_extent)
        for number, (edge, part) in enumerate(parts):
            n_threads = thread_count(self.settings.n_jobs, model.work(part.table))
            raw = model.raw(part.table, n_threads)
            part = replace(part, offset=raw if part.offset is None else raw + part.offset)
            nothing = Ensemble(np.zeros(model.n_outputs), model.link)
            share = len(part) / sum(len(other) for _, other in parts[number:])
            n_rounds = math.ceil(share * most_rounds)
            if fit_extent is not None:
                part = _seen_from_afar(part)
            if n_rounds <= 0:
                continue
            if edge or rows_share is None:
                new = (yield from self._fit(part, nothing, n_rounds, is_counted=True)).model.trees
            else:
                new = yield from self._correction(part, nothing, n_rounds, rows_share)
            model.trees += [_beyond(edge, tree) if edge else tree for tree in new]
            most_rounds -= sum(tree.first_output == 0 for tree in new)
        model.extent = Extent.bounding(rows.table).joined(kept.extent) if kept.extent else None
        return model

    def _correction(
        self, rows: Rows, nothing: Ensemble, most_rounds: int, rows_share: float
    ) -> Generator[int, None, list[Tree]]:
        """Trees that count for their rows' share, and for the share of the loss that they remove.

        A small drift is as likely to pass as to stay, and the old rows then say as much about the
        future as the new ones. After a large one they say little.
        """
        boosted = yield from self._fit(rows, nothing, most_rounds, True, CORRECTING_DISTANCE)
        losses, scale = -boosted.validation_scores, RECENCY + rows_share
        if len(losses) and 0 < losses[0] < math.inf:
            scale += 1 - np.nanmin(losses) / losses[0]
        scale = min(scale, 1)
        return [rebuilt(tree, value=scale * tree.array("value")) for tree in boosted.model.trees]

    def _parts(self, rows: Rows, extent: Extent | None) -> list[tuple[Edge | None, Rows]]:
        """A split at an edge must not break a constraint."""
        settings, is_inside = self.settings, np.ones(len(rows), bool)
        is_free = not (settings.interaction_cst or self.loss.task.whole_groups)
        parts: list[tuple[Edge | None, Rows]] = []
        for edge, beyond in extent.edges_passed(rows) if extent and is_free else ():
            is_monotonic = settings.is_monotonic and settings.monotonic_cst[edge.column]
            if len(beyond) >= FEWEST_ROWS and not is_monotonic:
                parts.append((edge, rows.take(beyond)))
                is_inside[beyond] = False
        if is_inside.sum() >= FEWEST_ROWS:
            parts.insert(0, (None, rows.take(np.flatnonzero(is_inside)) if parts else rows))
        return parts

    def _fit(
        self,
        rows: Rows,
        warm: Ensemble | None,
        most_rounds: int,
        is_counted: bool,
        least_distance: float = 0.0,
    ) -> Generator[int, None, fitting.Boosted]:
        """With `is_counted`, a pilot finds the number of rounds, even if that was given."""
        given = replace(self.settings, verbose=0, cv="auto")
        shard = LocalShard(rows, self.loss, given.n_jobs)
        if given.warmup_fraction == "auto":  # the memory may run out while the steps are short
            given = replace(given, warmup_fraction=0.0)
        if is_counted and given.n_estimators != "auto":
            rate = defaults.resolve(given, self.loss, shard.summary()).learning_rate
            given = replace(given, learning_rate=rate)
        if is_counted:
            given = replace(given, n_estimators="auto", early_stopping="auto")
        if warm or isinstance(given.validation_fraction, int):
            given = replace(given, validation_fraction=HELD_OUT_SHARE)
        rounds = fitting.fit_in_rounds(
            shard, given, self.seed, warm, None, defaults.MOST_ROUNDS, least_distance
        )
        n_bytes = 0
        while True:
            try:
                latest = next(rounds)
            except StopIteration as end:
                return end.value
            trees = latest.model.trees
            newest = tree_bytes(trees[-(len(trees) // latest.number) :])
            n_bytes = newest + n_bytes * (latest.number > 1)
            latest.is_last = latest.number >= most_rounds or n_bytes >= self.most_bytes
            n_left = latest.n_left
            if latest.is_pilot:  # it reckons with the longest pilot and the largest model
                n_left = max(0, n_left - pilot.FINAL_ROUNDS) // 2 + self.usual_rounds
            yield n_left


def _seen_from_afar(rows: Rows) -> Rows:
    """The rows, such that rounds grown on them hold for a while and not just for the next rows.

    The latest are held out to count the rounds, and a clock stops half way.
    """
    time = np.arange(len(rows), dtype=float) if rows.time is None else rows.time
    return replace(rows, table=with_clocks_stopped(rows.table, 0.5), time=time)


def _beyond(edge: Edge, tree: Tree) -> Tree:
    """A tree that is this one beyond the edge, and 0 within it."""
    arrays = tree.arrays()
    root = {name: array if name == "levels" else array[:1].copy() for name, array in arrays.items()}
    root["gain"][0] = 0
    grown, inner, outer = split_at_edge(root, np.zeros(1, np.intp), edge)
    arrays["left"] = np.where(arrays["left"], arrays["left"] + 2, 0)
    for name in grown.keys() - {"levels"}:
        grown[name][outer] = arrays[name][0]
        grown[name] = np.concatenate([grown[name], arrays[name][1:]])
    grown["weight"][inner] = arrays["weight"][0]
    grown["weight"][0], grown["value"][0] = 2 * arrays["weight"][0], arrays["value"][0] / 2
    return rebuilt(tree, **grown)
