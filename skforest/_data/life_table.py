"""The survival of all rows together: a life table, and the clock that is read from it.

A row is at risk after its entry and up to its time. An entry of 0 includes the time 0 itself.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from skforest._limits import MAX_MAGNITUDE
from skforest._saved import checked, checked_array, require, saved_array

# A table of more times than this is coarsened, to steps of about 1 / N_STEPS of the events or of
# the times. More follow Kaplan and Meier's curve more closely, and make every curve longer.
MOST_TIMES, N_STEPS = 1024, 256
# The straight pieces of a clock in each interval. More follow the pooled hazard, and its noise.
PIECES_PER_INTERVAL = 4


@dataclass(frozen=True)
class LifeTable:
    """Weighted counts for the time 0, and for each step from one of `times` to the next."""

    times: np.ndarray  # ascending from 0
    events: np.ndarray
    at_risk: np.ndarray  # the mean over the step

    @classmethod
    def empty(cls) -> Self:
        return cls(*np.zeros((3, 1)))

    @classmethod
    def of(cls, event: np.ndarray, time: np.ndarray, entry: np.ndarray, weight: np.ndarray) -> Self:
        is_late = entry > 0
        times, places = np.unique(np.concatenate([time, entry[is_late], [0]]), return_inverse=True)
        exits, entries = places[: len(time)], places[len(time) : -1]
        leaving = np.bincount(exits, weight, len(times))
        leaving -= np.bincount(entries, weight[is_late], len(times))
        at_risk = np.maximum(leaving[::-1].cumsum()[::-1], 0)  # rounding may leave less than none
        return cls(times, np.bincount(exits, weight * event, len(times)), at_risk)._coarsened()

    def __add__(self, other: "LifeTable") -> "LifeTable":
        times = np.union1d(self.times, other.times)
        events, at_risk = np.zeros((2, len(times)))
        for part in (self, other):
            events[times.searchsorted(part.times)] += part.events
            at_risk += np.append(part.at_risk, 0)[part.times.searchsorted(times)]
        return LifeTable(times, events, at_risk)._coarsened()

    def _coarsened(self) -> Self:
        """A time with many events always stays, or a long stream would push them ever later."""
        if len(self.times) <= MOST_TIMES:
            return self
        shares = self.events / (self.events.sum() or 1)
        steps = np.floor(N_STEPS * (shares + 0.25 / len(shares)).cumsum())
        is_kept = (np.diff(steps, prepend=-1) > 0) | (2 * N_STEPS * shares >= 1)
        is_kept[-1] = True
        return self.at(np.flatnonzero(is_kept))

    def at(self, places: np.ndarray) -> Self:
        """The table with only the times at these places, which include the first and the last."""
        starts, lengths = np.append(0, places[:-1] + 1), np.append(1, np.diff(self.times))
        at_risk = np.add.reduceat(self.at_risk * lengths, starts) / np.add.reduceat(lengths, starts)
        return type(self)(self.times[places], np.add.reduceat(self.events, starts), at_risk)

    @cached_property
    def hazards(self) -> np.ndarray:
        """The chance of the event in each step, for a row that is at risk."""
        at_risk = np.maximum(self.at_risk, self.events)
        return np.divide(self.events, at_risk, np.zeros(len(at_risk)), where=at_risk > 0)

    def quantiles(self, n_parts: int) -> np.ndarray:
        """The places of the times that cut the events into so many equal parts, ties apart."""
        below = self.events.cumsum()
        places = below.searchsorted(below[-1] * np.arange(1, n_parts) / n_parts)
        return places[below[places] < below[-1]]

    def state(self) -> dict[str, Any]:
        return {"counts": saved_array([self.times, self.events, self.at_risk], float)}

    @classmethod
    def restore(cls, state: Any) -> Self:
        return cls(*_restored(state, "counts", 3))


@dataclass(frozen=True)
class Clock:
    """Time, measured in the events that are expected of a usual row, and cut into intervals.

    It is the pooled cumulative hazard in straight pieces, the last of which goes on for ever. A
    model learns how many times faster than this a row's hazard runs in each interval. So few
    intervals will do, whatever the unit of time or the shape of the pooled hazard.
    """

    times: np.ndarray  # ascending from 0
    readings: np.ndarray  # at those times; the first is the hazard of the time 0
    cuts: np.ndarray  # each interval's last time; inf for the last, and for any that ties use up
    events: np.ndarray  # in each interval, when it was read

    @classmethod
    def of(cls, table: LifeTable, n_intervals: int) -> Self:
        cuts = np.full(n_intervals, np.inf)
        distinct = np.unique(table.times[table.quantiles(n_intervals)])
        cuts[: len(distinct)] = distinct
        inner = table.quantiles(n_intervals * PIECES_PER_INTERVAL)
        pieces = table.at(np.unique([0, *inner, len(table.times) - 1]))
        times, at_risk = pieces.times, np.where(pieces.at_risk > 0, pieces.at_risk, pieces.events)
        steps = pieces.events / np.where(at_risk > 0, at_risk, 1)
        if not steps[1:].any():  # there is no pace to go by, so any will do
            times, steps = np.array([0, times[-1] or 1]), np.array([steps[0], 1])
        events = np.bincount(cuts.searchsorted(table.times), table.events, n_intervals)
        return cls(times, steps.cumsum(), cuts, events)

    def read(self, time: np.ndarray) -> np.ndarray:
        times, readings = self.times, self.readings
        beyond = np.maximum(time - times[-1], 0) / (times[-1] - times[-2])
        return np.interp(time, times, readings) + beyond * (readings[-1] - readings[-2])

    @cached_property
    def edges(self) -> np.ndarray:
        """The readings at which the intervals begin and end."""
        edges = np.append(0, self.cuts)
        edges[1:][np.isfinite(self.cuts)] = self.read(self.cuts[np.isfinite(self.cuts)])
        return edges

    def interval(self, time: np.ndarray) -> np.ndarray:
        return self.cuts.searchsorted(time)

    def span(self, entry: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The readings between which rows are at risk."""
        return np.where(entry > 0, self.read(entry), 0), self.read(time)

    def exposures(self, entry: np.ndarray, time: np.ndarray) -> np.ndarray:
        """The events that are expected of each row in each interval, (n_rows, n_intervals)."""
        start, end = self.span(entry, time)
        return np.diff(self.edges.clip(start[:, None], end[:, None]))

    def counts(self, table: LifeTable) -> tuple[np.ndarray, np.ndarray]:
        """By interval, the events of a table's rows, and those that are expected of them."""
        interval, size = self.interval(table.times), len(self.cuts)
        expected = table.at_risk * np.diff(self.read(table.times), prepend=0)
        return np.bincount(interval, table.events, size), np.bincount(interval, expected, size)

    def levels(self, table: LifeTable) -> np.ndarray:
        """The events over those expected, in each interval and last in all; 1 where unknown."""
        events, expected = (np.append(part, part.sum()) for part in self.counts(table))
        return np.divide(
            events, expected, np.ones(len(events)), where=np.fmin(events, expected) > 0
        )

    def state(self) -> dict[str, Any]:
        return {
            "readings": saved_array([self.times, self.readings], float),
            "cuts": saved_array(self.cuts, float),
            "events": saved_array(self.events, float),
        }

    @classmethod
    def restore(cls, state: Any) -> Self:
        times, readings = _restored(state, "readings", 2)
        cuts = checked_array(state, "cuts", float, (checked(state, "cuts", np.ndarray).size,), 0)
        require(len(times) > 1 and (np.diff(readings) >= 0).all(), "the clock runs backwards")
        is_ordered = (cuts[1:] >= cuts[:-1]).all() and cuts[-1:].tolist() == [np.inf]
        require(is_ordered, "the intervals of time are out of order")
        events = checked_array(state, "events", float, cuts.shape, 0, finite=True)
        return cls(times, readings, cuts, events)


def _restored(state: Any, key: str, n_lines: int) -> np.ndarray:
    """A saved array whose first line is times."""
    shape = (n_lines, checked(state, key, np.ndarray).size // n_lines)
    lines = checked_array(state, key, float, shape, 0, finite=True)
    is_ordered = lines[0, :1].tolist() == [0] and (np.diff(lines[0]) > 0).all()
    require(is_ordered and lines[0, -1] <= MAX_MAGNITUDE, "the times are out of order")
    return lines
