"""The one rule for replacing a model: a challenger takes over unless it does worse.

A challenger is grown from a snapshot of the stream while the next rows arrive, and then catches
up on those. If the model in service has learnt rows that the snapshot lacks, the challenger is on
trial: the two, as they were at the snapshot, are scored on rows that came `label_delay` later.

The outcome depends on the snapshot and the later rows alone. So the work done so far is only a
cache: it is not saved, and after a load or an error the calls that are left do it again.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from skforest._data.rows import Rows
from skforest._kernels.common.commit import commit
from skforest._learner import Learner, Regrowth, joined, pieces
from skforest._model.ensemble import Ensemble
from skforest._model.state import ensemble_state, load_ensemble
from skforest._saved import checked, checked_int, require
from skforest._stream.blocks import Block
from skforest._stream.snapshot import Snapshot

# The work is spread over new rows that are this share of the stream, and at most half of those
# between two regrowths. More make the calls more even, and the challenger older when it takes over.
WINDOW_SHARE = 1 / 8
# A young stream's challenger has up to so many rows, since even a small fit takes its time.
YOUNG_WINDOW = 1500
# The share of the window by which the growing is done. The rest is for catching up.
GROWING_SHARE = 0.8
# The rows of a trial. More judge more surely, and delay the verdict.
FEWEST_JUDGED, MOST_JUDGED = 50, 2000
# Rows are caught up on at least so many at a time, since each time has a fixed cost.
CATCH_UP_ROWS = 400


@dataclass
class Work:
    """What has been done towards a challenger."""

    growing: Generator[int, None, Learner]
    n_pauses_left: int = 0  # until it has begun
    progress: float = 0.0  # the share of the window that it has been paced to
    learner: Learner | None = None  # once it is grown
    has_lost: bool | None = None  # once it is judged
    n_learnt: int = 0  # of the later blocks


@dataclass(frozen=True)
class Challenger:
    snapshot: Snapshot
    rival: Ensemble | None  # on trial: a copy of the model in service
    n_waited: int  # the later rows that it waits for
    n_skipped: int  # of those, the rows that come too soon to judge it
    later: tuple[Rows, ...] = field(default=())  # as a learner gets them

    @classmethod
    def begin(cls, plan: Regrowth, snapshot: Snapshot, model: Ensemble, n_rows: int) -> Self:
        """`n_rows` is the size of the block in hand, which a trial takes as its first rows."""
        most = min(snapshot.working_rows, snapshot.settings.store_limits[0]) / 4
        between = snapshot.rows_between_regrowths
        young = YOUNG_WINDOW * (snapshot.schedule.half_life == math.inf)
        usual = min(WINDOW_SHARE * snapshot.mass, between / 2)
        window = int(min(max(usual, min(between, young)), most))
        window *= plan.is_gradual and bool(model.trees)
        if not plan.is_on_trial:
            return cls(snapshot, None, max(0, window - n_rows), 0)
        n_skipped = int(min(snapshot.delay_rows, most))
        n_waited = max(window, n_rows, n_skipped + min(FEWEST_JUDGED, math.ceil(most)))
        return cls(snapshot, model.copy(), n_waited, n_skipped)

    @property
    def n_later(self) -> int:
        return sum(map(len, self.later))

    @property
    def is_due(self) -> bool:
        return self.n_later >= self.n_waited

    def after(self, rows: Rows) -> "Challenger":
        """Only the last of the later blocks is ever short."""
        is_short = bool(self.later) and len(self.later[-1]) < CATCH_UP_ROWS
        n_whole = len(self.later) - is_short
        return replace(self, later=(*self.later[:n_whole], joined([*self.later[n_whole:], rows])))

    def advance(self, learner: Learner, work: Work | None) -> Work:
        """Do the share of the work that the later rows have paid for; all of it, if it is due."""
        work = work or Work(learner.regrow(1.0, self.snapshot, self.rival))
        progress = 1.0 if self.is_due else self.n_later / self.n_waited
        if work.learner is None:
            self._grow(work, progress)
        if work.learner and work.has_lost is None and self.n_later >= self._judged.stop:
            work.has_lost = self._loses(work.learner)
        if work.learner and work.has_lost is False:
            n_left = len(self.later) - (not self.is_due) - work.n_learnt
            for _ in range(_share_of(n_left, work.progress, progress, 1.0)):
                self._learn(work.learner, self.later[work.n_learnt])
                work.n_learnt += 1
        work.progress = progress
        return work

    def _grow(self, work: Work, progress: float) -> None:
        n_done = 0
        try:
            if not work.n_pauses_left:  # getting ready is a call's work in itself
                work.n_pauses_left = max(1, next(work.growing))
            while progress >= GROWING_SHARE or n_done < _share_of(
                n_done + work.n_pauses_left, work.progress, progress, GROWING_SHARE
            ):
                work.n_pauses_left = max(1, next(work.growing))
                n_done += 1
        except StopIteration as end:
            work.learner = end.value

    @property
    def _judged(self) -> slice:
        """Among the later rows."""
        if self.rival is None:
            return slice(0, 0)
        return slice(self.n_skipped, min(self.n_waited, self.n_skipped + MOST_JUDGED))

    def _loses(self, learner: Learner) -> bool:
        if self.rival is None:
            return False
        rows = joined(self.later).take(self._judged)
        models = learner.model, self.rival
        own, others = (learner.losses(rows, learner.outputs(model, rows)) for model in models)
        return not ((own - others) * rows.weight).sum() <= 0

    def _learn(self, learner: Learner, rows: Rows) -> None:
        for piece in pieces(rows, learner.block_rows, learner.task):
            commit(learner.model.lock, learner.learn(rows.take(piece), self.snapshot))

    def state(self) -> dict[str, Any]:
        return {
            "snapshot": self.snapshot.state(),
            "rival": self.rival and ensemble_state(self.rival),
            "n_waited": self.n_waited,
            "n_skipped": self.n_skipped,
            "later": [
                Block.of(rows, np.arange(len(rows), dtype=np.int64)).state() for rows in self.later
            ],
        }

    @classmethod
    def restore(cls, state: Any, present: Snapshot, model: Ensemble) -> Self:
        snapshot, rival = present.restored(checked(state, "snapshot", dict)), None
        task, n_levels = snapshot.store.task, snapshot.store.n_levels
        require(snapshot.store.blocks, "a challenger has no rows")
        if state["rival"] is not None:
            rival = load_ensemble(state["rival"], len(n_levels))
            is_alike = (rival.link, rival.n_outputs) == (model.link, model.n_outputs)
            require(is_alike, "a challenger's rival is of another kind")
        blocks = (Block.restore(part, task, n_levels) for part in checked(state, "later", list))
        n_waited = checked_int(state, "n_waited", 1)
        n_skipped = checked_int(state, "n_skipped", 0, n_waited - 1)
        return cls(snapshot, rival, n_waited, n_skipped, tuple(b.read(n_levels) for b in blocks))


def _share_of(n_left: int, before: float, now: float, end: float) -> int:
    """How many of the pieces that are left to do now, so that all are done at `end`."""
    return n_left if now >= end else math.ceil(n_left * (now - before) / (end - before))
