"""Growing boosted trees in a stream: a whole model, or rounds on top of others."""

import math
from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np

from skforest._boosting import defaults, fitting, pilot
from skforest._boosting.local import LocalShard
from skforest._boosting.settings import Settings
from skforest._boosting.shard import Summary
from skforest._boosting.sums import n_searched
from skforest._data.extent import with_clocks_stopped
from skforest._data.regions import Region
from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._kernels.common.tree import Tree
from skforest._learner import NODE_BYTES, Part
from skforest._losses.base import Loss
from skforest._model.editing import fenced, rebuilt
from skforest._model.ensemble import Ensemble
from skforest._threads import thread_count

# What a tree takes beside its nodes.
TREE_BYTES = 600
# A round takes as long as this many more rows would, however few it has.
ROUND_ROWS = 1000
# Fewer rows than this get no rounds of their own.
FEWEST_FOR_ROUNDS = 10
# The share of the rows on which further rounds are counted. A small one sees only the near future.
HELD_OUT_SHARE = 0.25
# Rounds that correct a fitted model go at least this far (rounds times their rate), and are then
# scaled down. The few rounds that help at full size would learn only the coarsest errors.
CORRECTING_DISTANCE = 6.0
# A correction counts for this much more than its rows' share of all, since they are the newest.
RECENCY = 0.25
# A call waits for the first answer to a drift, and a small region needs no more. So those get this
# rate, and rounds that go at most this far (rounds times their rate). A region is small up to here.
QUICK_RATE, QUICK_DISTANCE, SMALL_REGION = 0.3, 18, 2000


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
    later: tuple[Rows, ...] = ()  # rows that get rounds next, for which the pace leaves time

    def whole(self, rows: Rows) -> Generator[int, None, fitting.Boosted]:
        """As `fit` would grow it, except that early stopping withholds no row for good."""
        most_rounds = defaults.most_rounds(self.settings)
        return self._fit(rows, None, most_rounds, is_counted=defaults.stops_early(self.settings))

    def on_top(
        self, kept: Ensemble, rows: Rows, most_rounds: int
    ) -> Generator[int, None, list[Tree]]:
        """As many further rounds as help held-out rows."""
        if most_rounds <= 0 or len(rows) < FEWEST_FOR_ROUNDS:
            return []
        return (yield from self._after(kept, rows, most_rounds, 0)).model.trees

    def correction(
        self, kept: Ensemble, part: Part, most_rounds: int, rows_share: float | None
    ) -> Generator[int, None, list[Tree]]:
        """Rounds that learn what `kept` gets wrong on these rows, and leave other regions alone.

        For the whole table they count for the rows' share of all, and for the share of the loss
        that they remove. A small drift is as likely to pass as to stay, and the old rows then say
        as much about the future as the new ones. It is None for the first answer to a drift.
        """
        if most_rounds <= 0 or len(part.rows) < FEWEST_FOR_ROUNDS:
            return []
        regrower, distance = self, CORRECTING_DISTANCE * part.is_whole
        if rows_share is None or (not part.is_whole and len(part.rows) < SMALL_REGION):
            given = self.settings.learning_rate
            settings = replace(
                self.settings, learning_rate=QUICK_RATE if given == "auto" else given
            )
            regrower, distance = replace(self, settings=settings), 0
            most_rounds = min(most_rounds, math.ceil(QUICK_DISTANCE / settings.learning_rate))
        boosted = yield from regrower._after(
            kept, _seen_from_afar(part.rows), most_rounds, distance
        )
        losses, scale = -boosted.validation_scores, RECENCY + (rows_share or 0)
        if len(losses) and 0 < losses[0] < math.inf:
            scale += 1 - np.nanmin(losses) / losses[0]
        scale = min(scale, 1) if part.is_whole else 1
        trees = boosted.model.trees
        values = self.loss.confined([scale * tree.array("value") for tree in trees], part.rows)
        return [_within(part.region, *pair) for pair in zip(trees, values, strict=True)]

    def _after(
        self, kept: Ensemble, rows: Rows, most_rounds: int, least_distance: float
    ) -> Generator[int, None, fitting.Boosted]:
        raw = kept.raw(rows.table, thread_count(self.settings.n_jobs, kept.work(rows.table)))
        rows = replace(rows, offset=raw if rows.offset is None else raw + rows.offset)
        nothing = Ensemble(np.zeros(kept.n_outputs), kept.link)
        return self._fit(rows, nothing, most_rounds, True, least_distance)

    def _within_histograms(self, given: Settings, summary: Summary, table: Table) -> Settings:
        """An oblivious tree holds the histograms of a whole layer, and any other at least two."""
        usual = defaults.resolve(given, self.loss, summary)
        n_bins = min(table.n_columns * usual.max_bins, 2 * table.values.size)
        size = 16 * n_bins * n_searched(usual.multiclass_strategy, self.loss.n_outputs)
        n_slots = given.histogram_bytes / max(1, size)
        if given.tree_shape == "auto" and n_slots < 2 ** (usual.max_depth or 0):
            given = replace(given, tree_shape="regular")
        elif given.tree_shape in ("oblivious", "mixed") and given.max_depth == "auto":
            depth = 1 + int(math.log2(max(2, n_slots)))
            given = replace(given, max_depth=depth) if depth < 2 + (usual.max_depth or 0) else given
        if given.max_bins == "auto" and n_slots < 2:
            given = replace(given, max_bins=max(8, int(usual.max_bins * n_slots / 2)))
        return given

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
        given = self._within_histograms(given, shard.summary(), rows.table)
        if is_counted and given.n_estimators != "auto":
            rate = defaults.resolve(given, self.loss, shard.summary()).learning_rate
            given = replace(given, learning_rate=rate)
        if is_counted:
            given = replace(given, n_estimators="auto", early_stopping="auto")
        if warm or isinstance(given.validation_fraction, int):
            given = replace(given, validation_fraction=HELD_OUT_SHARE)
        rounds = fitting.fit_in_rounds(
            shard, given, self.seed, warm, None, least_distance, wants_scores=False
        )
        n_bytes, n_later = 0, sum(len(some) + ROUND_ROWS for some in self.later)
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
            yield n_left + round(self.usual_rounds * n_later / (len(rows) + ROUND_ROWS))


def _seen_from_afar(rows: Rows) -> Rows:
    """The rows, such that rounds grown on them hold for a while and not just for the next rows.

    The latest are held out to count the rounds, and a clock stops half way.
    """
    time = np.arange(len(rows), dtype=float) if rows.time is None else rows.time
    return replace(rows, table=with_clocks_stopped(rows.table, 0.5), time=time)


def _within(region: Region, tree: Tree, values: np.ndarray) -> Tree:
    """A tree that is this one with these values in the region, and 0 elsewhere."""
    inner = tree.arrays() | {"value": values}
    outer = Tree(tree.n_values).arrays() | {"weight": inner["weight"][:1]}
    return rebuilt(tree, **fenced(region, inner, outer))
