"""A stream at one moment: its counts and its store."""

import math
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np

from skforest._data.extent import with_clocks_stopped
from skforest._data.regions import inside
from skforest._data.rows import Rows
from skforest._data.tasks import balanced_weights
from skforest._learner import Learner, Part
from skforest._saved import checked, checked_array, saved_array
from skforest._stream import order
from skforest._stream.drifts import Drift, fence, with_drift
from skforest._stream.schedule import GROWTH, Schedule
from skforest._stream.settings import StreamSettings
from skforest._stream.store import ReplayStore
from skforest._stream.watcher import WINDOW, Alarm

# A row has faded below this share of its weight, and `fit` below this share of the stream's.
FADED_SHARE = 0.1
# The share of the rows of `fit` that the schedule counts, so that a few new rows regrow nothing.
HEAD_START = 0.02
# Trees tell no row of the last so many label delays from a later one by its time stamp.
CLOCK_DELAYS = 8
# Keys that keep the random draws of one moment apart.
REPLAY, SAMPLE, THINNING = range(3)


@dataclass(frozen=True)
class Snapshot:
    """The `StreamView` that learners get. That protocol describes the properties."""

    settings: StreamSettings
    seed: int
    n_fit_rows: int
    learner_bytes: int  # the learner's `row_bytes`
    schedule: Schedule
    store: ReplayStore
    class_totals: np.ndarray | None  # with those of `fit`, and before class weights
    drifts: tuple[Drift, ...] = ()

    @property
    def n_rows(self) -> int:
        return self.schedule.n_rows

    @property
    def mass(self) -> float:
        return self.schedule.mass

    @property
    def n_seen(self) -> float:
        return self.n_fit_rows * 2**-self.age + self.mass

    @property
    def age(self) -> float:
        return self.schedule.age

    @property
    def owed(self) -> float:
        return self.schedule.owed

    @property
    def n_regrowths(self) -> int:
        return self.schedule.n_regrowths

    @property
    def may_forget(self) -> bool:
        return self.settings.half_life is not None

    @property
    def rows_between_regrowths(self) -> float:
        return (self.schedule.growth(self.settings.growth) - 1) * self.mass

    @property
    def has_store(self) -> bool:
        return self.settings.replay_size != 0

    @property
    def budget(self) -> StreamSettings:
        """The settings to read shares of the memory from."""
        return self.settings.less_columns(len(self.store.n_levels))

    @property
    def tree_bytes(self) -> float:
        return self.budget.tree_bytes

    @property
    def scratch_bytes(self) -> float:
        return self.budget.scratch_bytes

    @cached_property
    def working_rows(self) -> float:
        return self.budget.working_rows(self.store.row_bytes, self.learner_bytes)

    @cached_property
    def can_regrow(self) -> bool:
        """The margin of `GROWTH` lets the last regrowth come once the store is full."""
        is_covered = self.mass < GROWTH * min(self.store.n_rows, self.working_rows)
        is_ordered = self.schedule.is_sorted or self.schedule.has_clock
        return is_covered or (self.has_store and is_ordered)

    @property
    def fit_has_faded(self) -> bool:
        return self.age > 1 and self.n_fit_rows * 2**-self.age < FADED_SHARE * self.mass

    @property
    def holds_fit(self) -> bool:
        return self.n_fit_rows > 0 and not self.fit_has_faded

    @property
    def delay_rows(self) -> int:
        delay = self.settings.label_delay
        if not isinstance(delay, timedelta):
            return delay
        first = self.store.first_after(self.schedule.now - delay.total_seconds())
        return 0 if first is None else self.n_rows - first

    def replay(self) -> tuple[Rows, list[Part]]:
        rows, arrival = self.store.replay(self.schedule, self.working_rows, self._rng(REPLAY))
        owner = np.full(len(rows) if self.drifts else 0, -1)
        for number, drift in enumerate(self.drifts):
            owner[(arrival >= drift.start) & inside(drift.region, rows.table)] = number
        if delay := self.delay_rows:
            share = min(0.5, CLOCK_DELAYS * delay / self.mass)
            rows = replace(rows, table=with_clocks_stopped(rows.table, share))
        rows = self.with_class_weights(rows)
        if not (owner < 0).any():
            return rows, []
        parts = [
            Part(rows.take(owner == number), drift.region, drift.is_whole)
            for number, drift in enumerate(self.drifts)
            if number in owner
        ]
        return rows.take(owner < 0), parts

    def alarmed(self, alarm: Alarm, since: Rows | None, learner: Learner) -> "Snapshot":
        """With a drift to correct. `since` holds rows from its start on, if any are kept.

        A file that is sorted by its target has not changed, and its latest rows would mislead.
        """
        if self.schedule.half_life == math.inf and order.is_sorted(self.store):
            return replace(self, schedule=replace(self.schedule, is_sorted=True), drifts=())
        region, is_whole = alarm.region, not alarm.region
        if since and (old := self.store.between(0, alarm.start)).blocks:
            fenced = fence(old.surveyed_rows(WINDOW), since)
            is_whole = is_whole and all(condition.levels is None for condition in fenced)
            if is_whole or learner.can_fence(fenced + region):
                region = fenced + region
        if not learner.can_fence(region):
            region, is_whole = (), True
        # After `fit`, all the later rows correct the base anyway, but a region's must do so apart.
        mass = self.mass if is_whole else self.n_seen
        mass -= self.schedule.mass_of(self.n_rows - alarm.start)
        drift = Drift(region, is_whole, alarm.start, alarm.start, max(0.0, mass), self.age)
        return replace(self, drifts=with_drift(self.drifts, drift))

    def corrected(self, n_rows: int) -> "Snapshot":
        """With every drift corrected on the rows before this arrival."""
        return replace(self, drifts=tuple(drift.corrected_to(n_rows) for drift in self.drifts))

    def replacing(self, old: Drift, new: Drift) -> "Snapshot":
        return replace(self, drifts=tuple(new if drift == old else drift for drift in self.drifts))

    def sample(self, size: int) -> Rows | None:
        if not self.store.blocks:
            return None
        return self.with_class_weights(self.store.sample(self.schedule, size, self._rng(SAMPLE)))

    def weighted(self, rows: Rows) -> Rows:
        """The newest rows, as a learner is to get them."""
        schedule, n_rows = self.schedule, len(rows.y)
        if schedule.is_timed and rows.time is not None:
            rows = rows.scaled(schedule.left(rows.time))
        elif n_rows > 1 and schedule.half_life < math.inf:
            rows = rows.scaled(schedule.left(np.arange(self.n_rows - n_rows, self.n_rows)))
        return self.with_class_weights(rows)

    def with_class_weights(self, rows: Rows) -> Rows:
        given = self.settings.class_weight
        if given is None or self.class_totals is None:
            return rows
        if given == "balanced":
            weights = balanced_weights(self.class_totals)
        else:  # a class that is set to 0 in mid-stream has stored rows, which must weigh something
            weights = np.maximum(given, 1e-30 * np.max(given))
        return rows.scaled(weights[self.store.task.strata(rows.y)])

    def counting(self, rows: Rows) -> "Snapshot":
        """With more rows counted, but not yet stored."""
        totals = self.class_totals
        if totals is not None:
            totals = totals + self.store.task.totals(rows.y, rows.weight)
        schedule = self.schedule.after(
            len(rows),
            rows.time,
            self.settings.time_span,
            HEAD_START * self.n_fit_rows,
            self.settings.growth,
        )
        return replace(self, schedule=schedule, class_totals=totals)

    def storing(self, rows: Rows) -> "Snapshot":
        """With the rows that were counted last in a store that may now be too large."""
        schedule, first = self.schedule, self.n_rows - len(rows)
        if self.settings.timed_parameter and rows.time is not None:  # the future would never fade
            rows = replace(rows, time=np.minimum(rows.time, schedule.now))
        store = self.store.with_rows(rows, first)
        if schedule.half_life < math.inf:
            schedule = replace(schedule, is_sorted=False, has_clock=False)
        elif (n_checks := order.n_checks(self.n_rows)) > (n_before := order.n_checks(first)):
            schedule = replace(schedule, is_sorted=order.is_sorted(store))
            if not n_before or n_checks // order.CLOCK_CHECKS > n_before // order.CLOCK_CHECKS:
                schedule = replace(schedule, has_clock=order.has_clock(store))
        drifts = tuple(
            drift.after(rows)
            for drift in self.drifts
            if not (schedule.is_sorted or drift.is_absorbed(self.mass, self.age))
        )
        store = store.tidied(self.budget.store_bytes)
        return replace(self, schedule=schedule, store=store, drifts=drifts)

    def thinned(self) -> "Snapshot":
        """With the store within its limits."""
        schedule, store = self.schedule, self.store
        if self.settings.half_life == "auto":  # the next half-life may be longer
            schedule = replace(schedule, half_life=max(schedule.half_life, store.n_rows / 2))
        store, (most_rows, most_bytes) = store.within_reach(schedule), self.budget.store_limits
        if store.n_rows > most_rows or store.nbytes > most_bytes:
            store = store.thinned(most_rows, most_bytes, schedule, self._rng(THINNING))
        return self if store is self.store else replace(self, store=store)

    def paid(self, share: float) -> "Snapshot":
        return replace(self, schedule=self.schedule.paid(share))

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.n_rows, purpose])

    def state(self) -> dict[str, Any]:
        totals = self.class_totals
        return {
            "schedule": self.schedule.state(),
            "store": self.store.state(),
            "class_totals": None if totals is None else saved_array(totals, float),
            "drifts": [drift.state() for drift in self.drifts],
        }

    def restored(self, state: Any) -> "Snapshot":
        """Another moment of the same stream, from its saved state."""
        schedule = Schedule.restore(checked(state, "schedule", dict))
        task, n_levels, totals = self.store.task, self.store.n_levels, None
        store = ReplayStore.restore(checked(state, "store", dict), task, n_levels, schedule.n_rows)
        if task.is_one_hot:
            totals = checked_array(state, "class_totals", float, (task.n_values,), 0, finite=True)
        drifts = tuple(
            Drift.restore(d, n_levels, schedule.age) for d in checked(state, "drifts", list)
        )
        return replace(self, schedule=schedule, store=store, class_totals=totals, drifts=drifts)
