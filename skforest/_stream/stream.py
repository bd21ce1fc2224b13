"""The order of a stream's work: each block is watched, learnt and stored; then the trees are
corrected for any drift, and regrown.

An update is prepare, then commit. All that can fail or take long builds a new `State` aside, and
one short commit then changes the trees in service and swaps the state in.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np

from skforest._data.rows import Rows
from skforest._kernels.common.commit import commit
from skforest._learner import Learner, Regrowth, Step, finished, joined, pieces
from skforest._model.ensemble import Ensemble
from skforest._progress import Progress
from skforest._saved import checked, checked_int
from skforest._stream import watching
from skforest._stream.blocks import Block, recoded, with_own_cells
from skforest._stream.challenger import Challenger, Work
from skforest._stream.half_lives import HalfLifeSearch
from skforest._stream.history import LossHistory
from skforest._stream.present import check_times
from skforest._stream.schedule import Schedule
from skforest._stream.settings import StreamSettings
from skforest._stream.snapshot import Snapshot
from skforest._stream.store import ReplayStore
from skforest._stream.waiting import Waiting
from skforest._stream.watcher import (
    Scored,
    Watcher,
)
from skforest._warnings import warn

# Calls of fewer rows than this are learnt at once, but wait to be counted and stored together:
# until they are MOST_WAITING, or WAITING_SHARE of the stream's weight or of its store.
FEW_ROWS, MOST_WAITING, WAITING_SHARE = 32, 256, 1 / 8
# With an observer, the first rows are learnt so many at a time, for it to have errors to see.
FIRST_BLOCK = 256
# A challenger on trial needs so many rows. If the store has fewer than the block in hand, the
# challenger learns this share of the block, and is judged on the rest.
TRIAL_ROWS, LEARNT_SHARE = 20, 0.8
# A stream that could try no challenger in so many rows says so.
STARVED_AFTER = 1000

# It sees the model, each block before that is learnt, and `label_delay` in rows. It returns steps
# for the block's commit.
Observer = Callable[[Ensemble, Rows, int], Sequence[Step]]


@dataclass(frozen=True)
class State:
    learner: Learner
    snapshot: Snapshot
    history: LossHistory
    watcher: Watcher
    challenger: Challenger | None = None
    search: HalfLifeSearch | None = None

    @cached_property
    def most_waiting(self) -> float:
        most_stored = self.snapshot.settings.store_limits[0]
        most = FEW_ROWS if self.search else MOST_WAITING
        return min(most, WAITING_SHARE * min(self.snapshot.mass, most_stored))


class Stream:
    """One thread at a time may update it, while any may read `model` under its lock."""

    def __init__(self, state: State, waiting: Waiting, probe: Learner | None) -> None:
        self.model, self.probe = state.learner.model, probe
        self._now = state, waiting  # one object, so that a reader never counts a row twice
        self._work: Work | None = None
        self._progress: Progress | None = None

    @classmethod
    def begin(
        cls,
        learner: Learner,
        settings: StreamSettings,
        seed: int,
        probe: Learner | None = None,
        n_fit_rows: int = 0,
        class_totals: np.ndarray | None = None,
    ) -> "Stream":
        """`probe` is a small learner that has learnt nothing, for `half_life="auto"`."""
        if class_totals is None and learner.task.is_one_hot:
            class_totals = np.zeros(learner.task.n_values)
        store = ReplayStore(learner.task, np.zeros(0, np.int32))
        past = n_fit_rows, learner.row_bytes, Schedule(), store, class_totals
        state = State(
            learner, Snapshot(settings, seed, *past), LossHistory(), Watcher(learner.task)
        )
        return cls(state, Waiting(), probe).with_settings(learner, settings)

    def with_settings(self, learner: Learner, settings: StreamSettings) -> "Stream":
        """A stream that goes on from this one, which must then be given no more rows."""
        (state, waiting), half_life, search = self._now, settings.half_life, None
        schedule, challenger = state.snapshot.schedule, state.challenger
        if isinstance(half_life, str):
            assert self.probe is not None
            search = state.search or HalfLifeSearch.begin(self.probe)
            half_life = None if schedule.is_timed else schedule.half_life
        if isinstance(half_life, timedelta):
            schedule = schedule.with_half_life(half_life.total_seconds(), is_timed=True)
        else:
            schedule = schedule.with_half_life(half_life or math.inf)
        is_same = _apart_from_threads(learner.settings, settings) == _apart_from_threads(
            self.learner.settings, self.settings
        )
        if challenger and not is_same:
            challenger, schedule = None, replace(schedule, owed=1.0)
        snapshot = replace(state.snapshot, settings=settings, schedule=schedule)
        watcher = state.watcher if snapshot.has_store == state.snapshot.has_store else None
        state = State(
            learner, snapshot, state.history, watcher or Watcher(learner.task), challenger, search
        )
        return Stream(state, waiting, self.probe)

    def with_classes(self, learner: Learner, codes: np.ndarray, probe: Learner) -> "Stream":
        """For a learner with more classes. `codes` holds the new code of each present class."""
        (state, waiting), task = self._now, learner.task
        snapshot, totals = state.snapshot, np.zeros(task.n_values)
        totals[codes] = snapshot.class_totals
        store = snapshot.store.with_task(task, codes)
        if (waiting := waiting.merged()).n_rows:
            columns: Any = recoded(waiting.rows.columns(), codes, task.n_values)
            waiting = replace(waiting, rows=replace(waiting.rows, **columns))
        snapshot = replace(snapshot, store=store, class_totals=totals)
        return Stream(replace(state, snapshot=snapshot), waiting, probe).with_task(learner, probe)

    def with_task(self, learner: Learner, probe: Learner) -> "Stream":
        """For a learner whose outputs have another meaning, so that all its trees are due."""
        (state, waiting), task = self._now, learner.task
        snapshot = replace(
            state.snapshot,
            learner_bytes=learner.row_bytes,
            schedule=replace(state.snapshot.schedule, owed=1.0),
            store=replace(state.snapshot.store, task=task),
        )
        if (waiting := waiting.merged()).n_rows:
            waiting = replace(waiting, outputs=learner.outputs(learner.model, waiting.rows))
        search = state.search and HalfLifeSearch.begin(probe)
        state = State(learner, snapshot, state.history, Watcher(task), None, search)
        return Stream(state, waiting, probe)

    def with_columns(self, blank: Learner, n_levels: np.ndarray) -> "Stream":
        """For a table with more columns, and a learner for it that has learnt nothing.

        Earlier rows stay as they are, and get missing cells when they are read.
        """
        state, waiting = self._now
        learner = blank.restored(state.learner.state(), self.model, n_levels)
        search = state.search and state.search.with_columns(n_levels)
        snapshot, schedule = state.snapshot, state.snapshot.schedule
        snapshot = replace(
            snapshot,
            store=replace(snapshot.store, n_levels=n_levels),
            schedule=replace(schedule, owed=1.0) if state.challenger else schedule,
        )
        state = State(learner, snapshot, state.history, state.watcher, None, search)
        return Stream(state, waiting, self.probe)

    def level_counts(self, column: int, n_levels: int) -> np.ndarray:
        """The stored rows of each level. One that a drift names counts as having many."""
        state = self._now[0]
        counts = state.snapshot.store.level_counts(column, n_levels)
        for region in (*state.history.drift_regions, *(d.region for d in state.snapshot.drifts)):
            counts[[code for c in region if c.column == column for code in c.levels or ()]] = np.inf
        return counts

    def without_levels(self, column: int, codes: np.ndarray) -> "Stream":
        """A stream in whose stored rows these levels are missing, so that their codes are free."""
        state, waiting = self._now
        snapshot = replace(state.snapshot, store=state.snapshot.store.without_levels(column, codes))
        twin = Stream(replace(state, snapshot=snapshot), waiting, self.probe)
        twin._work, twin._progress, self._work = self._work, self._progress, None
        return twin

    @property
    def n_stored(self) -> int:
        return self._now[0].snapshot.store.n_rows

    @property
    def learner(self) -> Learner:
        return self._now[0].learner

    @property
    def settings(self) -> StreamSettings:
        return self._now[0].snapshot.settings

    @property
    def n_rows(self) -> int:
        state, waiting = self._now
        return state.snapshot.n_rows + waiting.n_rows

    @property
    def class_totals(self) -> np.ndarray | None:
        state, waiting = self._now
        if waiting.n_rows:
            return state.snapshot.counting(waiting.merged().rows).class_totals
        return state.snapshot.class_totals

    @property
    def half_life(self) -> float | timedelta:
        schedule = self._now[0].snapshot.schedule
        return timedelta(seconds=schedule.half_life) if schedule.is_timed else schedule.half_life

    @property
    def history(self) -> LossHistory:
        state, waiting = self._now
        if not (waiting := waiting.merged()).n_rows:
            return state.history
        n_before, rows = state.snapshot.n_fit_rows + state.snapshot.n_rows, waiting.rows
        losses = state.learner.losses(rows, waiting.outputs)
        return state.history.after(n_before, len(rows), losses, rows.weight)

    def check(self, rows: Rows) -> None:
        """Refuse a `max_memory` that is too low for these settings and for rows like these."""
        row_bytes = Block.of(rows, rows.weight).nbytes / len(rows)
        learner = self.learner
        needs = learner.least_tree_bytes(rows), row_bytes, learner.row_bytes
        self.settings.check_memory(rows.table.n_columns, *needs)

    def update(
        self, rows: Rows, first_steps: Sequence[Step] = (), observer: Observer | None = None
    ) -> None:
        """Learn the rows, a block at a time. `first_steps` are committed with the first block."""
        n_rows, (state, waiting) = len(rows.y), self._now
        settings = state.snapshot.settings
        if name := settings.timed_parameter:
            if rows.time is None:
                raise ValueError(f"{name} is a length of time, so partial_fit needs timestamps=.")
            if n_rows:
                check_times(rows.time, settings.half_life)
        if 0 < n_rows < FEW_ROWS and waiting.n_rows + n_rows < state.most_waiting:
            self._learn_waiting(rows, self._steps(rows, first_steps, observer))
            if settings.verbose:
                self._report(n_rows)
            return
        for block in self._blocks(rows, observer is None):
            if scored := self._learn(block, self._steps(block, first_steps, observer)):
                self._correct(scored)
            self._regrow_parts()
            first_steps = ()
            if settings.verbose:
                self._report(len(block))
        if first_steps:
            commit(self.model.lock, first_steps)

    def _steps(
        self, block: Rows, steps: Sequence[Step], observer: Observer | None
    ) -> Sequence[Step]:
        if observer is None:
            return steps
        return [*steps, *observer(self.model, block, self._now[0].snapshot.delay_rows)]

    def _report(self, n_rows: int) -> None:
        self._progress = self._progress or Progress(self.settings.verbose, None, "stream", "row")
        self._progress.advance(n_rows, loss=self.history.latest)

    def _blocks(self, rows: Rows, may_skip: bool) -> Iterator[Rows]:
        if self.learner.task.whole_groups and rows.group is not None:
            _, firsts, group = np.unique(rows.group, return_index=True, return_inverse=True)
            rows = rows.take(np.argsort(firsts[group], kind="stable"))
        start, n_rows = 0, len(rows)
        while start < n_rows:
            size = min(self.learner.block_rows, self.settings.scored_rows(self.model.n_outputs))
            if not may_skip:  # an observer learns from the errors of a model, so that needs rows
                size = min(size, max(FIRST_BLOCK, self._now[0].snapshot.n_fit_rows + self.n_rows))
            elif n_rows - start > size:
                size = max(size, self._skipped(rows, start))
            end = start + size
            while rows.group is not None and self.learner.task.whole_groups and end < n_rows:
                if rows.group[end] != rows.group[end - 1]:
                    break
                end += 1
            yield rows if end >= n_rows and not start else rows.take(slice(start, end))
            start = end

    def _skipped(self, rows: Rows, start: int) -> int:
        """How many rows can go straight to the store, as they make the whole model due."""
        state = self._now[0]
        snapshot, settings = state.snapshot, self.settings.less_columns(rows.table.n_columns)
        row_bytes = Block.of(rows, rows.weight).nbytes / len(rows)
        most = min(
            settings.store_limits[0], settings.working_rows(row_bytes, snapshot.learner_bytes)
        )
        size = int(min(len(rows) - start, most - snapshot.store.n_rows))
        if size <= snapshot.rows_between_regrowths:
            return 0
        if state.search and snapshot.n_rows + snapshot.n_fit_rows:  # the probes need small blocks
            return 0
        block = rows.take(slice(start, start + size))
        store = snapshot.store.with_rows(block, snapshot.n_rows)
        plan = state.learner.plan(replace(snapshot.counting(block), store=store))
        return size if plan and plan.is_challenger and not plan.is_on_trial else 0

    def _learn_waiting(self, block: Rows, steps: Sequence[Step]) -> None:
        """`_learn`, with all but the work of the trees in service left for a later block."""
        state, waiting = self._now
        learner, snapshot, block = state.learner, state.snapshot, with_own_cells(block)
        outputs = learner.outputs(self.model, block)
        now = state, Waiting(waiting.n_rows + len(outputs), block, outputs, waiting)
        learning = learner.learn(snapshot.weighted(block), snapshot)
        commit(self.model.lock, (*learning, (setattr, self, "_now", now), *steps))

    def _learn(self, block: Rows, steps: Sequence[Step]) -> Scored | None:
        """It returns the rows that were scored."""
        (state, waiting), work, self._work = self._now, self._work, None
        learner, before = state.learner, state.snapshot
        waiting = waiting.merged()
        rows = joined([waiting.rows, block]) if waiting.n_rows else block
        scored, history = watching.score(rows, waiting, learner, before, state.history)

        if search := state.search:
            is_judged = before.holds_fit and learner.predicts_targets and rows.offset is None
            search = search.scored(rows, self.model if is_judged else None, before)
            before = replace(
                before, schedule=before.schedule.with_half_life(search.half_life(before))
            )
        counted = before.counting(rows)
        stored, scored = counted.storing(rows), watching.timely(scored, counted)
        watcher, stored, history = watching.watch(scored, state.watcher, learner, stored, history)

        challenger, plan = state.challenger, learner.plan(stored)
        is_outdated = len(block) > max(learner.block_rows, before.mass / 2)
        if plan and plan.is_challenger and (challenger is None or is_outdated):
            challenger, work = self._challenger(plan, before, stored, rows), None
            stored = stored.paid(1) if challenger else stored
        elif challenger:
            challenger = challenger.after(counted.weighted(rows))
        work = challenger.advance(learner, work) if challenger else None

        if work and work.learner and challenger and challenger.is_due and not work.has_lost:
            learner, changes = work.learner, self._taking_over(work.learner)
            stored = stored.corrected(challenger.snapshot.n_rows)
        else:
            changes = learner.learn(counted.weighted(block), counted)
        if challenger and challenger.is_due:
            challenger = work = None
        state = State(learner, stored.thinned(), history, watcher, challenger, search)
        now = (setattr, self, "_now", (state, Waiting())), (setattr, self, "_work", work)
        commit(self.model.lock, (*changes, *now, *steps))
        for followed, changes in search.following(stored) if search else ():
            self._commit(changes, search=followed)
        return scored

    def _commit(self, changes: Sequence[Step], **parts: Any) -> None:
        """Make the changes, and replace these parts of the state."""
        state, waiting = self._now
        swap = setattr, self, "_now", (replace(state, **parts), waiting)
        commit(self.model.lock, (*changes, swap))

    def _correct(self, scored: Scored) -> None:
        """Answer the drifts that are due, in as much of the model as these rows pay for."""
        for drift in self._now[0].snapshot.drifts:
            state = self._now[0]
            snapshot, learner = state.snapshot, state.learner
            after = drift.corrected_to(snapshot.n_rows)
            if not (part := watching.part_due(drift, scored, state.watcher, snapshot)):
                if drift.reached:  # the watcher no longer holds its rows
                    self._commit((), snapshot=snapshot.replacing(drift, after))
                continue
            n_paying = learner.correction_rows(snapshot) if snapshot.has_store else 1
            reached = min(1.0, drift.reached + (snapshot.n_rows - scored.arrival[0]) / n_paying)
            if reached < 1:
                begun = drift.begun if drift.reached else snapshot.n_rows
                after = drift._replace(begun=begun, reached=float(reached))
            snapshot = snapshot.replacing(drift, after)
            for twin in learner.corrected(part, snapshot, drift.reached, reached):
                self._commit(self._taking_over(twin), learner=twin, snapshot=snapshot)
            self._commit((), snapshot=snapshot)

    def _challenger(
        self, plan: Regrowth, before: Snapshot, stored: Snapshot, rows: Rows
    ) -> Challenger | None:
        """A trial needs rows that the challenger has not learnt, so it begins before `rows`."""
        if not plan.is_on_trial:
            return Challenger.begin(plan, stored, self.model, len(rows))
        if before.store.n_rows < len(rows) and (n_learnt := int(LEARNT_SHARE * len(rows))):
            cut = pieces(rows, n_learnt, self.learner.task)[0].stop
            if cut < len(rows):
                learnt, rows = rows.take(slice(cut)), rows.take(slice(cut, None))
                before = before.counting(learnt).storing(learnt)
        if before.store.n_rows >= TRIAL_ROWS:
            return Challenger.begin(plan, before, self.model, len(rows)).after(
                stored.weighted(rows)
            )
        if self.n_rows < STARVED_AFTER <= stored.n_rows:
            warn(
                "Boosting grows trees from the replay store or from one call's rows, and needs "
                f"over {TRIAL_ROWS} in either. Raise replay_size, or pass larger chunks."
            )
        return None

    def _regrow_parts(self) -> None:
        """A forest pays what it owes a few trees at a time, each time with a commit of its own."""
        while True:
            state = self._now[0]
            plan = state.learner.plan(state.snapshot)
            if plan is None or plan.is_challenger:
                return
            paid = state.snapshot.paid(plan.share)
            if any(drift.reached for drift in paid.drifts):
                # A correction that is under way takes its place, or a tree might get that twice.
                return self._commit((), snapshot=paid)
            grown = finished(state.learner.regrow(plan.share, state.snapshot, None))
            self._commit(self._taking_over(grown), learner=grown, snapshot=paid)

    def _taking_over(self, grown: Learner) -> list[Step]:
        """The steps that put its trees into service."""
        new, model = grown.model, self.model
        parts = {name: getattr(new, name) for name in ("trees", "baseline", "extent")}
        steps = [(setattr, model, *part) for part in (parts | {"stamp": model.stamp + 1}).items()]
        return [*steps, (setattr, grown, "model", model)]

    def state(self) -> dict[str, Any]:
        """It shares the arrays that never change. No update may be under way."""
        state, waiting = self._now
        return waiting.state() | {
            "seed": state.snapshot.seed,
            "n_fit_rows": state.snapshot.n_fit_rows,
            "snapshot": state.snapshot.state(),
            "history": state.history.state(),
            "watcher": state.watcher.state(),
            "challenger": state.challenger and state.challenger.state(),
            "search": state.search and state.search.state(),
        }

    @classmethod
    def restore(
        cls,
        saved: Any,
        learner: Learner,
        settings: StreamSettings,
        n_levels: np.ndarray,
        probe: Learner | None = None,
    ) -> "Stream":
        seed, n_fit_rows = checked_int(saved, "seed"), checked_int(saved, "n_fit_rows")
        blank = cls.begin(learner, settings, seed, probe, n_fit_rows)._now[0]
        snapshot = replace(blank.snapshot, store=ReplayStore(learner.task, n_levels))
        snapshot = snapshot.restored(checked(saved, "snapshot", dict))
        challenger, search = None, blank.search
        if saved["challenger"] is not None:
            challenger = Challenger.restore(saved["challenger"], snapshot, learner.model)
        if search and saved["search"] is not None:
            search = search.restored(saved["search"], n_levels)
        waiting = Waiting.restore(saved, learner, n_levels)
        history = LossHistory.restore(saved["history"], n_levels)
        watched = n_levels if snapshot.has_store else n_levels[:0]
        watcher = blank.watcher.restored(saved["watcher"], watched, learner.model.n_outputs)
        return cls(State(learner, snapshot, history, watcher, challenger, search), waiting, probe)


def _apart_from_threads(*settings: Any) -> list[Any]:
    """What decides the model that a stream grows."""
    ignored = "n_jobs", "verbose", "cv"
    return [getattr(s, f.name) for s in settings for f in fields(s) if f.name not in ignored]
