"""Boosted trees that learn from a stream.

Every row refreshes the leaves. When a regrowth is due, a successor replaces the model. At reviews
in between, and past the store, rounds are added or replaced only if they win a trial. The trees of
`fit` stay, and the stream's come after them.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from skforest._boosting import anchors, defaults, refresh, successor, trial
from skforest._boosting.fitting import count_rounds, first_rounds
from skforest._boosting.settings import Settings, refuse_combinations
from skforest._boosting.successor import Successor
from skforest._boosting.trial import Trial
from skforest._data.extent import Extent
from skforest._data.rows import Rows
from skforest._losses.base import Loss
from skforest._model.ensemble import Ensemble
from skforest._saved import checked_float, checked_int, require
from skforest._stream.protocol import StreamView
from skforest._threads import thread_count

# A successor of this many rows times outputs is grown in steps, as the last share falls due.
STEPPED_FROM = 20_000
STEPPED_SHARE = 0.25
N_STEPS = 5
# The stream grows by this factor between reviews; by less if it is in the order of its target.
REVIEW_GROWTH, ORDERED_REVIEW_GROWTH = 1.1, 1.03
# The last rounds, as a share of the stream's, that a trial may replace when the stream strays.
TAIL_SHARE = 0.25
# It strays if this share of its newest rows, and so many, are novel in one column.
NOVEL_SHARE, NOVEL_ROWS = 0.05, 8
# Without a store, a stream of n rows may have the share 1 - √(PACE / (PACE + n)) of its rounds.
PACE = 1000
# Old rows that damp a refresh: four for each new one, within these bounds.
FEWEST_OLD, MOST_OLD = 32, 256


class BoostingLearner:
    _given: Settings

    def __init__(
        self, settings: Settings, loss: Loss, seed: int, model: Ensemble | None = None
    ) -> None:
        """`settings.monotonic_cst` has a direction for each column, and they are kept for good."""
        self.loss, self.seed = loss, seed
        self.model = model or Ensemble(np.zeros(loss.n_outputs), loss.link)
        require_boosted(self.model, loss)
        self.n_fit_rounds, self.fit_extent = count_rounds(self.model), self.model.extent
        self.fit_weight = float(model.trees[0].array("weight")[0]) if model and model.trees else 0.0
        self.successor: Successor | None = None
        self.grown_at = self.reviewed_at = 0  # the rows streamed by the last regrowth, and review
        self.age = 0.0  # to which the leaves' weights have decayed
        self._constraints = settings.monotonic_cst
        self.settings = settings

    @property
    def settings(self) -> Settings:
        return self._given

    @settings.setter
    def settings(self, settings: Settings) -> None:
        settings = replace(settings, monotonic_cst=self._constraints)
        refuse_combinations(settings, self.loss)
        if settings.n_estimators != "auto" and settings.n_estimators < self._n_own_rounds:
            raise ValueError(
                f"n_estimators is {settings.n_estimators}, but the stream has {self._n_own_rounds} "
                "rounds, and partial_fit cannot drop any. Set it back, or fit afresh."
            )
        if self.successor and replace(self._given, n_jobs=settings.n_jobs) != settings:
            self.successor = None
        self._given = settings

    @property
    def predicts_means(self) -> bool:
        return self.loss.leaf_quantiles is None

    @property
    def _n_own_rounds(self) -> int:
        return count_rounds(self.model) - self.n_fit_rounds

    def learn(self, block: Rows, stream: StreamView) -> None:
        if not self.model.trees:
            self._begin(block, stream)
        else:
            self._refresh(block, stream)
        if len(block) > stream.capacity:  # then the block is more to go by than the store
            self._review(lambda: block, stream)
            self._warn_if_starved(block, stream)

    def regrow(self, due: float, stream: StreamView, settle: Callable[[float], None]) -> None:
        if stream.fit_has_faded and due >= 1:
            self._regrow(1.0, stream, settle)
        elif self.n_fit_rounds and due >= 1:
            self._regrow_after_fit(stream, settle)
        elif not self.n_fit_rounds and (share := self._share_due(due, stream)):
            self._regrow(share, stream, settle)
        else:
            self._review(stream.replay, stream)

    def losses(self, block: Rows) -> np.ndarray:
        n_threads = thread_count(self._given.n_jobs, self.model.work(block.table))
        return self.loss.values(block, self.model.raw(block.table, n_threads))

    def _begin(self, block: Rows, stream: StreamView) -> None:
        """The first rows get a whole model if it will be regrown, and otherwise one round."""
        given = self._given
        if not stream.is_covered or not stream.capacity:
            given = replace(given, n_estimators=1, early_stopping=False)
        self._adopt(successor.advanced(None, 1, block, self.loss, given, self.seed).model)
        self.grown_at, self.age = stream.n_rows, stream.age

    def _refresh(self, block: Rows, stream: StreamView) -> None:
        old = stream.sample(min(max(FEWEST_OLD, 4 * len(block)), MOST_OLD))
        if old is None:
            weight = self.model.trees[0].array("weight")[0] - self._fit_weight_left(stream)
            old = block.take(slice(MOST_OLD))
            old = old.scaled(max(weight / old.weight.sum(), 1e-9))
        if self.n_fit_rounds:
            old = Rows.concatenate([self._placed_anchors(old, stream), old])
        n_seen = min(stream.n_fit_rows + stream.n_rows, 2 * stream.half_life)
        refresh.refresh(self.model, self.loss, block, old, n_seen, self._given.n_jobs)
        directions = np.array(self._constraints, np.int8) if self._given.is_monotonic else None
        refresh.finish(self.model, 2 ** (self.age - stream.age), directions)
        self.age = stream.age

    def _share_due(self, due: float, stream: StreamView) -> float:
        """The share that the successor should now have, or 0 if it needs no work."""
        is_last_chance = not stream.is_covered and self.grown_at < stream.capacity / REVIEW_GROWTH
        if due >= 1 or is_last_chance:
            return 1.0
        if (
            min(stream.n_rows, stream.capacity, stream.half_life) * self.loss.n_outputs
            < STEPPED_FROM
        ):
            return 0.0
        n_steps = max(0, int(N_STEPS * (1 - (1 - due) / STEPPED_SHARE)))
        n_done = round(N_STEPS * self.successor.share_done) if self.successor else 0
        return n_steps / N_STEPS if n_steps > n_done else 0.0

    def _regrow(self, share: float, stream: StreamView, settle: Callable[[float], None]) -> None:
        rows = stream.replay()
        grown = successor.advanced(self.successor, share, rows, self.loss, self._given, self.seed)
        with stream.changing():
            self.successor = grown if share < 1 else None
            if share == 1:
                self.n_fit_rounds, self.fit_extent, self.fit_weight = 0, None, 0.0
                self._adopt(grown.model)
                self.grown_at = self.reviewed_at = stream.n_rows
                self.age = stream.age
                settle(1)

    def _regrow_after_fit(self, stream: StreamView, settle: Callable[[float], None]) -> None:
        rows = stream.replay()
        if len(rows) >= trial.FEWEST_ROWS:
            self._try(self._trial(rows, stream), self.n_fit_rounds, stream, must_win=False)
        with stream.changing():
            self.grown_at = self.reviewed_at = stream.n_rows
            settle(1)

    def _review(self, replay: Callable[[], Rows], stream: StreamView) -> None:
        """Put more rounds on trial past the store, and other rounds if the stream has strayed."""
        growth = ORDERED_REVIEW_GROWTH if stream.is_ordered else REVIEW_GROWTH
        if stream.n_rows < max(growth * self.reviewed_at, self.reviewed_at + trial.FEWEST_ROWS):
            return
        rows = replay()
        if len(rows) < trial.FEWEST_ROWS:
            return
        n_rounds, n_own = count_rounds(self.model), self._n_own_rounds
        has_room = n_rounds < self._most_rounds(stream)
        has_strayed = self._has_strayed(rows, stream)
        if has_room and (has_strayed or not stream.is_covered):
            self._try(self._trial(rows, stream), n_rounds, stream)
        if has_strayed and n_own and count_rounds(self.model) >= self._most_rounds(stream):
            contest, n_kept = self._trial(rows, stream), n_rounds - math.ceil(TAIL_SHARE * n_own)
            if self._try(contest, n_kept, stream) and not stream.is_covered:
                self._try(contest, self.n_fit_rounds, stream)
        self.reviewed_at = stream.n_rows

    def _has_strayed(self, rows: Rows, stream: StreamView) -> bool:
        if stream.is_ordered or self.model.extent is None:
            return True
        newest = rows.table.take(slice(int(len(rows) / REVIEW_GROWTH), None))
        return self.model.extent.most_novel(newest) >= max(NOVEL_ROWS, NOVEL_SHARE * newest.n_rows)

    def _most_rounds(self, stream: StreamView) -> int:
        """With those of `fit`."""
        budget = defaults.most_rounds(self._given)
        if not stream.is_covered and stream.capacity < PACE:
            budget = math.ceil(budget * (1 - math.sqrt(PACE / (PACE + stream.n_rows))))
        return self.n_fit_rounds + max(budget, self._n_own_rounds)

    def _trial(self, rows: Rows, stream: StreamView) -> Trial:
        seed = int(self._rng(stream).integers(2**32))
        return Trial.on(rows, self.loss, self._given, seed)

    def _try(self, contest: Trial, n_kept: int, stream: StreamView, must_win: bool = True) -> bool:
        """Grow other rounds after the first `n_kept`, and adopt them if they do better."""
        held = None
        if self.n_fit_rounds:
            placed = self._placed_anchors(contest.learnt, stream)
            fitted = first_rounds(self.model, self.n_fit_rounds)
            held = anchors.labelled(placed, fitted, self.loss, self._given.n_jobs)
        rival = contest.extended(first_rounds(self.model, n_kept), self._most_rounds(stream), held)
        if not rival.trees or (must_win and contest.score(rival) >= contest.score(self.model)):
            return False
        with stream.changing():
            if n_kept > self.n_fit_rounds and rival.extent:
                rival.extent = rival.extent.joined(self.model.extent)
            self._adopt(rival)
        return True

    def _adopt(self, rival: Ensemble) -> None:
        model = self.model
        model.baseline, model.trees = rival.baseline, rival.trees
        model.extent = rival.extent and rival.extent.joined(self.fit_extent)
        model.stamp += 1

    def _placed_anchors(self, rows: Rows, stream: StreamView) -> Rows:
        weight = max(self._fit_weight_left(stream), 1e-9 * float(rows.weight.sum()))
        return anchors.placed(rows, self.fit_extent, weight, self._rng(stream))

    def _fit_weight_left(self, stream: StreamView) -> float:
        return self.fit_weight * 2**-stream.age

    def _rng(self, stream: StreamView) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream.n_rows])

    def _warn_if_starved(self, block: Rows, stream: StreamView) -> None:
        if stream.n_rows - len(block) < PACE <= stream.n_rows and not self.reviewed_at:
            warnings.warn(
                f"Boosting grows trees from the replay store or from one call's rows, and needs "
                f"{trial.FEWEST_ROWS} in either. Raise replay_size, or pass larger chunks.",
                UserWarning,
                stacklevel=2,
            )

    def state(self) -> dict[str, Any]:
        return {
            "n_fit_rounds": self.n_fit_rounds,
            "fit_extent": self.fit_extent and self.fit_extent.state(),
            "fit_weight": self.fit_weight,
            "successor": self.successor and self.successor.state(),
            "grown_at": self.grown_at,
            "reviewed_at": self.reviewed_at,
            "age": self.age,
        }

    @classmethod
    def restore(
        cls, state: Any, settings: Settings, loss: Loss, seed: int, model: Ensemble, n_columns: int
    ) -> Self:
        learner = cls(settings, loss, seed, model)
        learner.n_fit_rounds = checked_int(state, "n_fit_rounds", 0, count_rounds(model))
        learner.fit_extent = Extent.restore(state["fit_extent"], n_columns)
        learner.fit_weight = checked_float(state, "fit_weight", 0, 1e300)
        learner.grown_at = checked_int(state, "grown_at")
        learner.reviewed_at = checked_int(state, "reviewed_at")
        learner.age = checked_float(state, "age", 0, 2**63)
        if state["successor"] is not None:
            most_rounds = 2 * defaults.most_rounds(settings)
            learner.successor = Successor.restore(state["successor"], n_columns, most_rounds)
            require_boosted(learner.successor.model, loss)
        return learner


def require_boosted(model: Ensemble, loss: Loss) -> None:
    fits = (model.link, model.n_outputs) == (loss.link, loss.n_outputs)
    require(fits and all(tree.weight == 1 for tree in model.trees), "its trees are not its loss's")
