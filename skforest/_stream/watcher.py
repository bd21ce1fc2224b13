"""The watcher: it finds a region in which the newest errors lean one way, and confirms it later.

The errors are those that the model made before it learnt each row. They *lean* if their mean is
further from 0 than it usually is in that region, and by more than it usually wanders. Their
summed squares are watched as one more output, for a change whose errors cancel out.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from skforest._data.regions import Region, inside, region_state, restored_region
from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._data.tasks import Task
from skforest._kernels.stream import leans as kernel
from skforest._kernels.stream.leans import FEWEST_ERRORS
from skforest._learner import joined
from skforest._saved import checked, checked_array, checked_int, require, saved_array
from skforest._stream.blocks import Block, with_own_cells
from skforest._stream.search import leaning_region

# It looks after every LOOK_ROWS, at the newest WINDOW rows. A suspect has as many to be confirmed
# on. The older of the RECENT_ROWS tell what is usual. More notice less, and later.
LOOK_ROWS, WINDOW, RECENT_ROWS = 100, 500, 4000
# In standard errors: the lean of the whole window that starts a search for a region, the lean
# that makes a suspect, and the one that confirms it. Higher ones give later and fewer alarms.
HINT, SUSPICION, PROOF = 2.0, 3.0, 4.5
# What is usual is unknown with fewer rows, and goes by those since the last alarm from so many on.
FEWEST_USUAL, SETTLED_ROWS = 75, 1500
MOST_SUSPECTS = 8


class Scored(NamedTuple):
    rows: Rows
    errors: np.ndarray  # float64 and C-ordered, (n_rows, n_outputs)
    arrival: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Scored":
        return Scored(self.rows.take(rows), self.errors[rows], self.arrival[rows])

    def since(self, arrival: int) -> "Scored":
        return self.take(slice(np.searchsorted(self.arrival, arrival), None))


class Suspect(NamedTuple):
    region: Region
    output: int
    sign: int  # of its lean
    start: int  # the arrival from which rows can confirm it
    usual: np.ndarray  # as `_usual` gives


class Alarm(NamedTuple):
    region: Region
    start: int  # the arrival at which the lean began
    end: int  # the rows that had come when it was confirmed
    goes_on: bool  # whether it is just the lean of all rows that has lasted since the last alarm


@dataclass(frozen=True)
class Watcher:
    """It never changes."""

    task: Task
    parts: tuple[Scored, ...] = ()  # the recent rows
    n_unlooked: int = 0
    suspects: tuple[Suspect, ...] = ()
    last_alarm: int = 0
    usual: np.ndarray | None = None  # for the whole table
    n_fresh: int = 0  # the rows that may still come before that is worked out again

    @property
    def recent(self) -> Scored:
        return self.parts[0] if len(self.parts) == 1 else _joined(self.parts)

    def after(self, new: Scored, most_rows: int, delay: int) -> tuple[Self, list[Alarm]]:
        """It keeps up to `most_rows`. A suspect is confirmed on rows that come `delay` later."""
        parts, n_unlooked = (*self.parts, new), self.n_unlooked + len(new.arrival)
        with np.errstate(all="ignore"):
            if n_unlooked >= LOOK_ROWS and not self._is_quiet(parts, n_unlooked):
                return self._looked(_joined(parts), n_unlooked, most_rows, delay)
        parts = *self.parts, new._replace(rows=with_own_cells(new.rows))
        n_looked = n_unlooked * (n_unlooked >= LOOK_ROWS)
        n_unlooked, n_fresh = n_unlooked - n_looked, self.n_fresh - n_looked
        return replace(self, parts=parts, n_unlooked=n_unlooked, n_fresh=n_fresh), []

    def _is_quiet(self, parts: tuple[Scored, ...], n_unlooked: int) -> bool:
        """Whether a look would find nothing, as most do. It is told without joining the rows."""
        if self.suspects or self.usual is None or n_unlooked > min(self.n_fresh, WINDOW):
            return False
        first, n_rows = len(parts), 0
        while first and n_rows < WINDOW:
            first -= 1
            n_rows += len(parts[first].arrival)
        errors = np.concatenate([part.errors[-WINDOW:] for part in parts[first:]])[-WINDOW:]
        weight = np.concatenate([part.rows.weight[-WINDOW:] for part in parts[first:]])[-WINDOW:]
        return bool(np.abs(self._leans(errors, weight, None, self.usual)).max() < HINT)

    def _looked(
        self, seen: Scored, n_new: int, most_rows: int, delay: int
    ) -> tuple[Self, list[Alarm]]:
        """A large call gets a few looks, so that its later rows can confirm what others suggest."""
        n_rows, step = len(seen.arrival), min(max(LOOK_ROWS, n_new // 3), WINDOW - LOOK_ROWS)
        ends = range(n_rows - step * (n_new // step - 1), n_rows + 1, step)
        watcher, alarms = replace(self, n_unlooked=0, n_fresh=self.n_fresh - n_new), []
        if is_stale := watcher.usual is None or watcher.n_fresh <= 0:
            n_old = max(0, ends[0] - WINDOW)
            usual = _usual(seen, None, self._settled(seen, n_old))
            watcher = replace(watcher, usual=usual, n_fresh=min(n_old, most_rows) // 4)
        for end in ends:
            known = seen.take(slice(max(0, end - most_rows), end))
            if alarm := watcher._confirmed(known):
                watcher = replace(watcher, suspects=(), last_alarm=alarm.end, n_fresh=0)
                alarms.append(alarm)
            else:
                # Now and then it searches without a hint, for a region too small to give one.
                hint = 0 if is_stale and end == n_rows else HINT
                watcher = replace(watcher, suspects=watcher._suspects(known, delay, hint))
        kept = known if 2 * n_rows < 3 * most_rows else _joined((known,))  # a view holds them all
        return replace(watcher, parts=(kept,)), alarms

    def _suspects(self, seen: Scored, delay: int, hint: float) -> tuple[Suspect, ...]:
        """Those that still have time, and any that the newest rows add."""
        n_rows, now = len(seen.arrival), int(seen.arrival[-1]) + 1
        first = max(0, n_rows - WINDOW)
        suspects = tuple(s for s in self.suspects if s.start > seen.arrival[first])
        first = max(first, int(np.searchsorted(seen.arrival, self.last_alarm)))
        if len(suspects) == MOST_SUSPECTS or n_rows - first < LOOK_ROWS:
            return suspects
        errors, weight = seen.errors[first:], seen.rows.weight[first:]
        assert self.usual is not None
        leans = self._leans(errors, weight, None, self.usual)
        if (furthest := np.abs(leans).max()) < hint:
            return suspects
        found = self._region(seen.take(slice(first, None)), leans)
        for region in ([found] if found else []) + ([()] if furthest > HINT else []):
            is_in = inside(region, seen.rows.table)
            usual = _usual(seen, is_in, self._settled(seen, first))
            leans = self._leans(errors, weight, is_in[first:], usual, 1)
            if np.abs(leans).max() > SUSPICION:
                output = int(np.abs(leans).argmax())
                sign = int(np.sign(leans[output]))
                return *suspects, Suspect(region, output, sign, now + delay, usual)
        return suspects

    def _settled(self, seen: Scored, end: int) -> slice:
        """The rows before `end` that tell what is usual.

        A drift that has gone unnoticed must not yet count, and nor must the errors of the last
        alarm once there are enough rows since, or they would hide the next change.
        """
        end -= min(WINDOW, end // 4)
        start = int(np.searchsorted(seen.arrival, self.last_alarm + WINDOW))
        return slice(start if self.last_alarm and end - start >= SETTLED_ROWS else 0, end)

    def _region(self, seen: Scored, leans: np.ndarray) -> Region:
        """For the output that leans most."""
        errors = seen.errors[:, np.abs(leans[:-1]).argmax()]
        return leaning_region(seen.rows.table, errors * seen.rows.weight)

    def _confirmed(self, seen: Scored) -> Alarm | None:
        for suspect in self.suspects:
            later = seen.since(suspect.start)
            is_in = inside(suspect.region, later.rows.table)
            leans = self._leans(later.errors, later.rows.weight, is_in, suspect.usual)
            if suspect.sign * leans[suspect.output] > PROOF:
                return self._alarm(seen, suspect)
        return None

    def _alarm(self, seen: Scored, suspect: Suspect) -> Alarm:
        """The lean's start, and its region as all the rows since then show it."""
        errors, weight, table = seen.errors, seen.rows.weight, seen.rows.table
        rows = np.flatnonzero(inside(suspect.region, table) & (seen.arrival >= self.last_alarm))
        outputs = np.column_stack([errors[rows], np.square(errors[rows]).sum(axis=1)])
        excess = (outputs[:, suspect.output] - suspect.usual[0, suspect.output]) * weight[rows]
        leans = suspect.sign * excess[::-1].cumsum() / np.sqrt(np.arange(1, len(rows) + 1))
        first = rows[-FEWEST_ERRORS - leans[FEWEST_ERRORS - 1 :].argmax()]

        def leans_of(is_in: np.ndarray) -> np.ndarray:
            usual = _usual(seen, is_in, self._settled(seen, first))
            return self._leans(errors[first:], weight[first:], is_in[first:], usual)

        since = seen.take(slice(first, None))
        region = self._region(since, leans_of(inside(suspect.region, table))) or suspect.region
        is_in = inside(region, table)
        if is_in[first:].mean() > 0.5 or np.abs(leans_of(~is_in)).max() > SUSPICION:
            region = ()
        start, end = int(seen.arrival[first]), int(seen.arrival[-1]) + 1
        goes_on = not region and 0 < self.last_alarm > start - WINDOW // 2
        return Alarm(region, start, end, goes_on)

    def _leans(
        self,
        errors: np.ndarray,
        weight: np.ndarray,
        is_in: np.ndarray | None,
        usual: np.ndarray,
        fewest: int = FEWEST_ERRORS,
    ) -> np.ndarray:
        """By output, how many standard errors the mean lies beyond the usual one, with its sign."""
        least = self.task.least_variance
        return kernel.leans(errors, weight, is_in, usual, least, fewest, 2 * PROOF)

    def state(self) -> dict[str, Any]:
        seen = self.recent if self.parts else None
        return {
            "rows": seen and Block.of(seen.rows, seen.arrival).state(),
            "errors": seen and saved_array(seen.errors, float),
            "n_unlooked": self.n_unlooked,
            "suspects": [
                s._asdict()
                | {"region": region_state(s.region), "usual": saved_array(s.usual, float)}
                for s in self.suspects
            ],
            "last_alarm": self.last_alarm,
            "usual": None if self.usual is None else saved_array(self.usual, float),
            "n_fresh": self.n_fresh,
        }

    def restored(self, state: Any, n_levels: np.ndarray, n_outputs: int) -> Self:
        """`n_levels` is that of the table that it watches."""
        if state["rows"] is None:
            return self
        last_alarm, usual = checked_int(state, "last_alarm"), None
        if state["usual"] is not None:
            usual = checked_array(state, "usual", float, (4, n_outputs + 1))
        block = Block.restore(state["rows"], self.task, n_levels)
        errors = checked_array(state, "errors", float, (block.n_rows, n_outputs))
        suspects = tuple(
            Suspect(
                restored_region(checked(saved, "region", list), n_levels),
                checked_int(saved, "output", 0, n_outputs),
                checked_int(saved, "sign", -1, 1),
                checked_int(saved, "start", last_alarm),
                checked_array(saved, "usual", float, (4, n_outputs + 1)),
            )
            for saved in checked(state, "suspects", list)
        )
        require(len(suspects) <= MOST_SUSPECTS, "the watcher has too many suspects")
        seen = Scored(block.read(n_levels), errors, block.column("arrival"))
        n_unlooked = checked_int(state, "n_unlooked", 0, min(block.n_rows, LOOK_ROWS))
        n_fresh = checked_int(state, "n_fresh", -(2**62))
        return type(self)(self.task, (seen,), n_unlooked, suspects, last_alarm, usual, n_fresh)


def without_rows(scored: Scored) -> Scored:
    """Just the errors and their weights, with which only the whole table can be watched."""
    rows = scored.rows
    table = Table(np.empty((len(rows), 0)), np.zeros(0, np.int32))
    return scored._replace(rows=Rows(table, np.zeros_like(rows.y), rows.weight))


def _joined(parts: tuple[Scored, ...]) -> Scored:
    rows, errors, arrival = zip(*parts, strict=True)
    return Scored(joined(rows), np.concatenate(errors), np.concatenate(arrival))


def _usual(seen: Scored, is_in: np.ndarray | None, settled: slice) -> np.ndarray:
    """By output, what `usual_errors` says of a region's `settled` rows."""
    is_in = None if is_in is None else is_in[settled]
    rows = seen.errors[settled], seen.rows.weight[settled], is_in
    return kernel.usual_errors(*rows, WINDOW // 2, FEWEST_USUAL)
