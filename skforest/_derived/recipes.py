"""The kinds of derived column. A *recipe* computes one from a dense table of numbers and codes."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self
from zoneinfo import ZoneInfo

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._holdout import Fold
from skforest._limits import MAX_LEVELS
from skforest._saved import checked, checked_array, checked_choice, checked_int, require

DAY = 86_400
# The calendar parts, each with the seconds after which it repeats.
CYCLES = {
    "minute": 3600,
    "hour": DAY,
    "weekday": 7 * DAY,
    "day": 28 * DAY,
    "day_of_year": 365 * DAY,
}
OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
# A linear score clips this share of a column's values at either end, so that no outlier sways it.
CLIPPED_SHARE = 0.005
# Its penalty, in rows. A level with this many rows gets half of its effect.
RIDGE_ROWS = 10


@dataclass(frozen=True, eq=False)
class Recipe:
    """Its fields are builtins, and arrays that are None until `fitted`. They are saved as such."""

    columns: tuple[int, ...]  # that it reads
    learns: ClassVar[bool] = False  # whether `fitted` looks at the rows

    def fitted(self, rows: Rows) -> Self:
        return self

    def values(self, table: Table) -> np.ndarray:
        """Finite numbers, or NaN."""
        raise NotImplementedError

    def name(self, columns: Sequence[str], outputs: Sequence[str]) -> str:
        """From the names of X's columns and of y's. It has nothing that LightGBM would refuse."""
        raise NotImplementedError

    def cross_fitted(self, rows: Rows, folds: Sequence[Fold]) -> np.ndarray:
        """The values of each fold's held-out rows by its learnt ones. Other rows are missing."""
        if not self.learns:
            return self.values(rows.table)
        # Only the columns that it reads are copied for each fold.
        own, read = replace(self, columns=tuple(range(len(self.columns)))), list(self.columns)
        rows = replace(rows, table=Table(rows.table.values[:, read], rows.table.n_levels[read]))
        values = np.full(len(rows), np.nan)
        for learnt, held_out in folds:
            values[held_out] = own.fitted(rows.take(learnt)).values(rows.table.take(held_out))
        return values

    def state(self) -> dict[str, Any]:
        found = {f.name: getattr(self, f.name) for f in fields(self)}
        return found | {"recipe": type(self).__name__}

    @classmethod
    def _checked(cls, state: Any, n_levels: np.ndarray, n_outputs: int) -> list[Any]:
        """The saved fields after `columns`. `n_levels` has an entry for each of those."""
        raise NotImplementedError

    def _inputs(self, table: Table) -> list[np.ndarray]:
        return [table.values[:, column].astype(np.float64) for column in self.columns]


@dataclass(frozen=True, eq=False)
class Calendar(Recipe):
    """A part of a datetime, by the clocks of its time zone. An hour has its fraction."""

    part: str
    zone: str  # as the first rows had it; "" for UTC

    def values(self, table: Table) -> np.ndarray:
        (seconds,) = self._inputs(table)
        is_known = np.abs(seconds) < 6e10  # Python's dates begin at the year 1
        seconds = np.where(is_known, seconds, 0)
        if self.zone:  # clocks change on a quarter of an hour
            quarters, quarter = np.unique(seconds // 900 * 900, return_inverse=True)
            zone, start = time_zone(self.zone), dt.datetime.fromtimestamp(0, dt.UTC)
            times = ((start + dt.timedelta(seconds=s)).astimezone(zone) for s in quarters.tolist())
            seconds += np.array([time.utcoffset() for time in times], "m8[s]").astype(int)[quarter]
        days = (seconds // DAY).astype(np.int64).astype("M8[D]")
        if self.part == "minute":
            part = seconds % 3600 // 60
        elif self.part == "hour":
            part = seconds % DAY / 3600
        elif self.part == "weekday":
            part = (seconds // DAY + 3) % 7  # Monday is 0, and 1970 began on a Thursday
        else:
            part = (days - days.astype("M8[M]" if self.part == "day" else "M8[Y]")).astype(int) + 1
        return np.where(is_known, part, np.nan)

    def name(self, columns: Sequence[str], outputs: Sequence[str]) -> str:
        return f"{self.part}({columns[self.columns[0]]})"

    @classmethod
    def _checked(cls, state: Any, n_levels: np.ndarray, n_outputs: int) -> list[Any]:
        require(len(n_levels) == 1, "a calendar part has several columns")
        time_zone(zone := checked(state, "zone", str))
        return [checked_choice(state, "part", CYCLES), zone]


def time_zone(name: str) -> dt.tzinfo:
    """From a name such as "Asia/Tokyo", "+09:00" or "UTC+09:00"."""
    if not (offset := name.removeprefix("UTC")):
        return dt.UTC
    return (offset[0] in "+-" and dt.datetime.strptime(offset, "%z").tzinfo) or ZoneInfo(name)


@dataclass(frozen=True, eq=False)
class Arithmetic(Recipe):
    """A sum, difference, product or ratio of two columns. Where it is not finite it is missing."""

    operator: str

    def values(self, table: Table) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = OPERATORS[self.operator](*self._inputs(table))
        values[np.isinf(values)] = np.nan
        return values

    def name(self, columns: Sequence[str], outputs: Sequence[str]) -> str:
        return f" {self.operator} ".join(columns[column] for column in self.columns)

    @classmethod
    def _checked(cls, state: Any, n_levels: np.ndarray, n_outputs: int) -> list[Any]:
        require(len(n_levels) == 2, "an operator lacks its two columns")
        return [checked_choice(state, "operator", OPERATORS)]


@dataclass(frozen=True, eq=False)
class LevelStatistic(Recipe):
    """The mean of one output, or the count, of the rows that share a level or a pair of levels.

    Missing is a level too. The levels of a numeric column are its `n_bins` bins of equal counts.
    """

    output: int | None  # None for the count
    n_bins: int = 0
    edges: Any = None  # of the bins, (n_columns, n_bins - 1)
    keys: Any = None  # of the levels or pairs that were seen, rising
    statistics: Any = None  # one for each key, and a last one for any other
    learns = True

    def fitted(self, rows: Rows) -> Self:
        edges = [quantiles(column, self.n_bins) for column in self._inputs(rows.table)]
        binned = replace(self, edges=np.array(edges))
        keys, level = np.unique(binned._keys(rows.table), return_inverse=True)
        if self.output is None:
            statistics = np.append(np.bincount(level, rows.weight), 0)
        else:
            statistics = _shrunk_means(level, rows.y[:, self.output], rows.weight)
        return replace(binned, keys=keys, statistics=statistics)

    def values(self, table: Table) -> np.ndarray:
        keys = self._keys(table)
        at = self.keys[:-1].searchsorted(keys)
        return self.statistics[np.where(self.keys[at] == keys, at, -1)]

    def _keys(self, table: Table) -> np.ndarray:
        keys = np.zeros(table.n_rows, np.int64)
        for column, edges, cells in zip(self.columns, self.edges, self._inputs(table), strict=True):
            level = cells if table.n_levels[column] else edges.searchsorted(cells)
            digit = np.where(np.isnan(cells), 0, level + 1).astype(np.int64)
            keys = keys * (MAX_LEVELS + 1) + digit
        return keys

    def name(self, columns: Sequence[str], outputs: Sequence[str]) -> str:
        statistic = "count" if self.output is None else f"mean_{outputs[self.output]}"
        bins = f" in {self.n_bins} bins" if self.n_bins else ""
        return f"{statistic}({' & '.join(columns[column] for column in self.columns)}{bins})"

    @classmethod
    def _checked(cls, state: Any, n_levels: np.ndarray, n_outputs: int) -> list[Any]:
        is_count = state["output"] is None
        output = None if is_count else checked_int(state, "output", 0, n_outputs - 1)
        n_bins = checked_int(state, "n_bins")
        edges = checked_array(state, "edges", np.float64, (len(n_levels), max(n_bins - 1, 0)))
        keys = checked_array(state, "keys", np.int64, (None,), 0)
        require(len(keys) and (np.diff(keys) > 0).all(), "its levels are out of order")
        statistics = checked_array(state, "statistics", np.float64, (len(keys) + 1,), finite=True)
        return [output, n_bins, edges, keys, statistics]


def quantiles(values: np.ndarray, n_bins: int) -> np.ndarray:
    """The edges between bins of about equal counts, from a sample of 40 rows for each."""
    if n_bins < 2:
        return np.zeros(0)
    known = values[~np.isnan(values)]
    known = np.sort(known[:: 1 + len(known) // (40 * n_bins)]) if len(known) else np.zeros(1)
    return known[np.arange(1, n_bins) * len(known) // n_bins]


def _shrunk_means(level: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Each level's mean, and last the mean of all, to which those of few rows are drawn.

    They are drawn as if by (variance within levels / variance between levels) more rows.
    """
    weight = weight / weight.mean()
    overall, n_rows = np.average(y, weights=weight), len(y)
    sizes, sums = np.bincount(level, weight), np.bincount(level, weight * (y - overall))
    total, explained = (weight * (y - overall) ** 2).sum(), (sums**2 / sizes).sum()
    within = (total - explained) / max(n_rows - len(sizes), 1)
    between = (explained - (len(sizes) - 1) * within) / max(n_rows - (sizes**2).sum() / n_rows, 1)
    prior_rows = max(1, within / max(between, 1e-3 * within)) if within > 0 else 1
    return overall + np.append(sums / (sizes + prior_rows), 0)


@dataclass(frozen=True, eq=False)
class Linear(Recipe):
    """The prediction of a ridge regression on numbers and levels: a slope across all the axes."""

    output: int
    # For each column, the least and greatest values that count, the centre and the scale.
    scaling: Any = None
    # One for each numeric column, or for each level and then missing; last is the intercept.
    coefficients: Any = None
    learns = True

    def fitted(self, rows: Rows) -> Self:
        scaling = []
        for cells in self._inputs(rows.table):
            known = cells[np.abs(cells) < 1e100]
            known = np.sort(known) if len(known) else np.zeros(1)
            n_clipped = int(CLIPPED_SHARE * len(known))
            known = known.clip(known[n_clipped], known[-1 - n_clipped])
            scaling.append([known[0], known[-1], known.mean(), known.std() or 1])
        scaled, y = replace(self, scaling=np.array(scaling)), rows.y[:, self.output]
        unit = y.std() or 1
        ridge = Ridge(RIDGE_ROWS, solver="sparse_cg", tol=1e-3)
        ridge.fit(scaled._terms(rows.table), (y - y[0]) / unit, rows.weight / rows.weight.mean())
        coefficients = np.append(unit * ridge.coef_, unit * ridge.intercept_ + y[0])
        return replace(scaled, coefficients=coefficients)

    def values(self, table: Table) -> np.ndarray:
        return self._terms(table) @ self.coefficients[:-1] + self.coefficients[-1]

    def _terms(self, table: Table) -> sparse.csr_array:
        """Standardised numbers with 0 for missing, and a dummy for each level."""
        cells, n_levels = table.values[:, self.columns], table.n_levels[list(self.columns)]
        low, high, centre, scale = self.scaling.T
        entries = np.where(n_levels, 1, np.nan_to_num((cells.clip(low, high) - centre) / scale))
        ends = np.cumsum(n_levels + 1)
        places = ends - 1 - np.where(np.isnan(cells) | (n_levels == 0), 0, n_levels - cells)
        starts = np.arange(0, cells.size + 1, cells.shape[1])
        shape = table.n_rows, ends[-1]
        return sparse.csr_array((entries.ravel(), places.astype(np.int64).ravel(), starts), shape)

    def name(self, columns: Sequence[str], outputs: Sequence[str]) -> str:
        return f"linear_{outputs[self.output]}"

    @classmethod
    def _checked(cls, state: Any, n_levels: np.ndarray, n_outputs: int) -> list[Any]:
        n_terms = int(n_levels.sum()) + len(n_levels) + 1
        return [
            checked_int(state, "output", 0, n_outputs - 1),
            checked_array(state, "scaling", np.float64, (len(n_levels), 4), finite=True),
            checked_array(state, "coefficients", np.float64, (n_terms,), finite=True),
        ]


_KINDS = {kind.__name__: kind for kind in Recipe.__subclasses__()}


def restore(state: Any, n_levels: np.ndarray, n_outputs: int) -> Recipe:
    """The inverse of `Recipe.state`, for a table with these `n_levels`."""
    kind = _KINDS[checked_choice(state, "recipe", _KINDS)]
    columns: tuple[int, ...] = checked(state, "columns", tuple)
    are_columns = all(type(column) is int and 0 <= column < len(n_levels) for column in columns)
    require(columns and are_columns, f"it derives from the columns {columns}")
    return kind(columns, *kind._checked(state, n_levels[list(columns)], n_outputs))
