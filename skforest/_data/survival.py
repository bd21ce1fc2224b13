"""The task of times to an event, which many rows have not reached."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from skforest._data.concordance import concordance
from skforest._data.frames import as_array
from skforest._data.life_table import Clock, LifeTable
from skforest._data.metadata import read_weights, real_numbers, target_array
from skforest._data.retiming import Retiming
from skforest._data.rows import Rows
from skforest._data.tasks import Regression, Task
from skforest._saved import checked, checked_float

# The intervals of time in which a row has a hazard ratio of its own. More follow hazards that
# cross more closely, and cost time and memory in proportion.
N_INTERVALS = 5
# A stream reads its clock anew once an interval has, or expects, this many times the events that
# it had. Less follows later times more closely, and each time all the trees are due to be regrown.
CLOCK_GROWTH = 2.5
# A row that was never at risk counts as if this many events were expected of it, as a forest's
# rows need a weight.
LEAST_EXPOSURE = 1e-6
# In a forest's ratio for an interval, the ratio over all time counts for this share of the
# exposure. It decides only where next to none of a leaf's rows reached the interval.
PRIOR_EXPOSURE = 1e-3
# So many rows must lie on either side of a break in the times, or chance may have made it.
ROWS_IN_ORDER = 10
FIELDS = ("event", "time", "entry")


class Survival(Task):
    """The encoded y has the columns of FIELDS. A model's first output is the risk.

    The life table follows every row, and gives curves their shape. Learners know only the clock.
    """

    name = "survival"
    predicts_first_output = True
    counts_rows = True
    scored_metadata = ("sample_weight", "entry")
    # That of a count is its mean, which is minus the error of a row without the event.
    least_variance = 0.5, -0.5, 0

    def __init__(self, table: LifeTable, clock: Clock, outlasted: float = 0.0) -> None:
        super().__init__(1 + len(clock.cuts))  # as boosting has them
        self.n_targets, self.table, self.clock = len(FIELDS), table, clock
        self.outlasted = outlasted  # the last time of `fit`, while every later row has passed it

    @classmethod
    def learn(cls, y: Any) -> Self:
        """With an empty life table, which `after` fills."""
        return cls(LifeTable.empty(), Clock.of(LifeTable.empty(), N_INTERVALS))

    def after(self, rows: Rows) -> "Survival":
        event, time, entry = rows.y.T
        table = self.table + LifeTable.of(event, time, entry, rows.weight)
        return Survival(table, self.clock, self.outlasted if (time > self.outlasted).all() else 0.0)

    def for_trees(self, rows: Rows) -> Rows:
        """Rows that all outlast those of `fit` were picked for that, so they enter at its end.

        The trees no longer have the short lives to set against them, and would take their early
        time without an event for a drift to a hazard of 0. The life table has both, and counts it.
        """
        if not self.outlasted:
            return rows
        return replace(rows, y=np.maximum(rows.y, [0, 0, self.outlasted]))

    def merged(self, other: Any) -> "Survival":
        return Survival(self.table + other.table, self.clock)

    def for_fit(self) -> "Survival":
        if not self.table.events.any():
            raise ValueError(
                "y holds no event: all its rows are censored, or those with an event have no "
                "weight. The first column of y must be 1 or True where the event happened."
            )
        return Survival(self.table, self.renewed().clock, float(self.table.times[-1]))

    def renewed(self) -> "Survival":
        clock, (events, expected) = self.clock, self.clock.counts(self.table)
        limits = CLOCK_GROWTH * np.maximum(clock.events, clock.events.mean())
        if events.any() and (np.maximum(events, expected) >= limits).any():
            return Survival(self.table, Clock.of(self.table, len(clock.cuts)), self.outlasted)
        return self

    def retiming(self, before: Any) -> Retiming | None:
        if not before.table.events.any():
            return None
        return Retiming.between(before.clock, self.clock, before.table)

    def encode(self, y: Any) -> np.ndarray:
        return self.encode_with(y, {})

    def encode_with(self, y: Any, metadata: Mapping[str, Any]) -> np.ndarray:
        columns = _columns(y)
        if (entry := metadata.get("entry")) is not None:
            if len(columns) == len(FIELDS):
                raise ValueError("y has a third column, which is the entry, so leave entry= out.")
            columns.append(as_array(entry))
            if columns[2].shape != columns[0].shape:
                raise ValueError(f"entry.shape == {columns[2].shape}, expected {columns[0].shape}!")
        encoded = np.zeros((len(columns[0]), len(FIELDS)))
        for place, column in enumerate(columns):
            encoded[:, place] = real_numbers(column, FIELDS[place])
        _check(*encoded.T)
        return encoded

    def original(self, y: np.ndarray) -> np.ndarray:
        """As scikit-survival takes it, unless a row entered late."""
        types = (bool, float, float) if y[:, 2].any() else (bool, float)
        records = np.empty(len(y), list(zip(FIELDS, types, strict=False)))
        for name, column in zip(records.dtype.names or (), y.T, strict=False):
            records[name] = column
        return records

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0].copy()

    def score(self, y: Any, predicted: np.ndarray, sample_weight: Any = None) -> float:
        event, time, entry = self.encode(y).T
        if len(time) != len(predicted):
            raise ValueError(f"X has {len(predicted)} rows, but y has {len(time)}.")
        return concordance(event, time, entry, predicted, read_weights(sample_weight, len(time)))

    def out_of_bag_attributes(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        return {"oob_prediction_": self.decode(outputs)}

    def totals(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The events in each interval, and then those that are expected."""
        (event, time, entry), clock = y.T, self.clock
        start, end = clock.span(entry, time)
        before = [
            (weight * (end.clip(0, edge) - start.clip(0, edge))).sum() for edge in clock.edges
        ]
        events = np.bincount(clock.interval(time), weight * event, len(clock.cuts))
        return np.append(events, np.diff(before).clip(0))

    def deviations(self, y: np.ndarray, means: np.ndarray) -> np.ndarray:
        """The events seen less those expected."""
        start, end = self.clock.span(y[:, 2], y[:, 1])
        return y[:, :1] - (end - start)[:, None]

    def strata(self, y: np.ndarray) -> np.ndarray:
        """0 for a censored row, and otherwise 1 more than the interval of its event."""
        return np.where(y[:, 0] > 0, 1 + self.clock.interval(y[:, 1]), 0)

    def come_by_outcome(self, y: np.ndarray) -> bool:
        """Rows that come as they end have times that pass all earlier ones. No drift does that."""
        longest, shortest = np.maximum.accumulate(y[:, 1]), np.minimum.accumulate(y[::-1, 1])[::-1]
        return bool((longest[:-1] < shortest[1:])[ROWS_IN_ORDER:-ROWS_IN_ORDER].any())

    @cached_property
    def for_forest(self) -> "HazardRatios":
        return HazardRatios(1 + 2 * len(self.clock.cuts))

    def forest_rows(self, rows: Rows) -> Rows:
        event, time, entry = rows.y.T
        n_intervals, exposures = len(self.clock.cuts), self.clock.exposures(entry, time)
        y = np.column_stack([event, -exposures, exposures])
        y[np.arange(len(y)), 1 + self.clock.interval(time)] += event
        total = np.maximum(y[:, 1 + n_intervals :].sum(axis=1), LEAST_EXPOSURE)
        y /= total[:, None]
        return replace(rows, y=y, weight=rows.weight * total)

    def forest_losses(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Half the Poisson deviance, as boosting has it."""
        seen, expected = self._seen_and_expected(y, outputs)
        logs = np.log(np.maximum(expected, LEAST_EXPOSURE))
        return (expected - seen * (1 + logs)).sum(axis=1)

    def forest_errors(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Exposures have none, since how long rows are watched is no change in their hazards."""
        errors = np.subtract(*self._seen_and_expected(y, outputs))
        return np.column_stack([errors.sum(axis=1), errors, np.zeros_like(errors)])

    def _seen_and_expected(self, y: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, ...]:
        seen = self.strata(y)[:, None] == np.arange(1, self.n_values)
        return seen, self.clock.exposures(y[:, 2], y[:, 1]) * HazardRatios.by_interval(outputs)

    def hazards(self, ratios: np.ndarray) -> np.ndarray:
        """For each of the table's steps, from ratios by interval. Both have a line for each row."""
        interval, hazards = self._steps
        return ratios[:, interval] * hazards

    @cached_property
    def _steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Each one's interval, and its hazard at a ratio of 1: the table's, over its level."""
        interval = self.clock.interval(self.table.times)
        return interval, self.table.hazards / self.clock.levels(self.table)[interval]

    def attributes(self) -> dict[str, Any]:
        return {}

    def state(self) -> dict[str, Any]:
        parts = {"table": self.table.state(), "clock": self.clock.state()}
        return {"task": self.name, "outlasted": self.outlasted} | parts

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        table = LifeTable.restore(checked(state, "table", dict))
        clock = Clock.restore(checked(state, "clock", dict))
        return cls(table, clock, checked_float(state, "outlasted", 0))


class HazardRatios(Regression):
    """Survival as weighted means. A row weighs E, the events that the clock expects of it.

    Its targets are its events D over E, then D - E in each interval over E, and then E in each
    interval over E. So a leaf's first mean is its observed over its expected events, and the gain
    of a split in it is the log-rank statistic. The next ones find hazards that cross.
    """

    predicts_first_output = True

    def output_scales(self, y: np.ndarray) -> np.ndarray:
        """Splits do not follow the exposures, which differ with the censoring."""
        n_intervals = self.n_values // 2
        return np.repeat([1.0, 0.0], [1 + n_intervals, n_intervals])

    @staticmethod
    def by_interval(outputs: np.ndarray) -> np.ndarray:
        """The hazard ratios that a forest's outputs stand for."""
        excess, exposures = np.split(outputs[:, 1:], 2, axis=1)
        events = excess + exposures + PRIOR_EXPOSURE * outputs[:, :1]
        return events.clip(0) / (exposures.clip(0) + PRIOR_EXPOSURE)


def _columns(y: Any) -> list[np.ndarray]:
    """By position, and each in its own dtype."""
    frame = None if isinstance(y, np.ndarray) else nw.from_native(y, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        columns = [as_array(column.to_native()) for column in frame.iter_columns()]
    elif names := (values := target_array(y)).dtype.names:
        columns = [values[name] for name in names]
    else:
        columns = list(values.T) if values.ndim == 2 else [values]
    if len(columns) not in (2, 3) or columns[0].ndim != 1:
        raise ValueError(
            "y must be a structured array or a table with two columns, the event (0 or 1) and the "
            f"time, or with the entry as a third. It has {len(columns)}."
        )
    return columns


def _check(event: np.ndarray, time: np.ndarray, entry: np.ndarray) -> None:
    if len(others := event[(event != 0) & (event != 1)]):
        raise ValueError(
            "The first column of y is the event, which must be 0 or 1, but it holds "
            f"{others[0]:g}. The time comes second."
        )
    for name, column in {"time": time, "entry": entry}.items():
        if (least := column.min(initial=0)) < 0:
            raise ValueError(f"The {name} must not be negative, but a row has {least:g}.")
    if len(late := np.flatnonzero(entry > time)):
        raise ValueError(
            f"The entry must not come after the time, but row {late[0]} has the entry "
            f"{entry[late[0]]:g} and the time {time[late[0]]:g}."
        )
