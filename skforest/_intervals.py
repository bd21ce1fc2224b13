"""Prediction intervals: a shape that varies with the row, calibrated on rows not yet learnt.

A small forest learns the *spread*, the usual size of the model's error, from the row and the
prediction. An error divided by its spread is a *score*. An interval is the prediction plus the
spread times two quantiles of the scores, which is conformal prediction.

In a stream every row is predicted before it is learnt. Its error goes into a window, from which
the spread is learnt anew now and then, and each miss widens the intervals while each hit narrows
them, so that coverage holds under drift. Where labels come late, the errors are those of an
earlier copy of the model, since the user's predictions were made by one. A stream that may keep no
rows keeps its spread as it is, and renews only the scores.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from skforest import _holdout
from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._data.tasks import Regression
from skforest._forest.fit import fit_forest
from skforest._forest.settings import ForestSettings
from skforest._links import IDENTITY
from skforest._model.ensemble import Ensemble
from skforest._model.state import ensemble_state, load_ensemble
from skforest._saved import checked, checked_array, checked_float, checked_int, require, saved_array
from skforest._threads import thread_count

# `fit` holds out a fifth of the rows, and further fifths until it has this many errors. Each fifth
# costs a fit, and more errors give a better shape.
ENOUGH_ERRORS = 10_000
MOST_ERRORS = 50_000
# The errors are halved so many times, and each half gets such a forest. The spread is their mean.
HALVINGS = 2
SPREAD = ForestSettings(12, min_samples_leaf=5, min_samples_split=20, smoothing=5)
# The spread learns this share of the errors, the largest, as no larger than the others. So a wild
# target widens no other row's interval.
WILD_SHARE = 0.005
# This share of the mean error is added to every spread, so that none is 0.
LEAST_SPREAD = 0.05
# Quantiles that are kept of the scores. They bound how near to 1 the coverage can be.
MOST_SCORES = 4000
# A stream's window has at most so many rows and cells. It is learnt when it is this much new.
WINDOW_ROWS, WINDOW_CELLS, RENEWED_SHARE = 4000, 500_000, 1 / 3
# How far a miss widens the intervals, as a logarithm. More follows drift sooner, and chance too.
ADAPTATION = 0.01
# About how much coverage rises for that logarithm, which keeps a large chunk from overshooting.
RESPONSE = 1 / 3
MOST_WIDENING = 10.0
# A delay of fewer rows than this is not worth copying the model for, again and again.
LEAST_DELAY = 100
NO_LEVELS = np.zeros(0, np.int32)


def calibration_folds(rows: Rows, cv: Any, seed: int) -> list[_holdout.Fold]:
    folds = _holdout.folds(rows, seed, enough=ENOUGH_ERRORS, cv=cv)
    return [
        _holdout.Fold(learnt, rest[:: math.ceil(len(rest) * len(folds) / MOST_ERRORS)])
        for learnt, rest in folds
    ]


@dataclass(frozen=True)
class Intervals:
    """It never changes: an update gives a new one. Its errors are `Rows` made by `_errors`."""

    seed: int
    spread: Ensemble = field(default_factory=lambda: Ensemble(1.0, IDENTITY))
    n_columns: int = 0  # that the spread has learnt, of which the prediction is the last
    scores: np.ndarray | None = None  # rising, and each stands for an equal share of the weight
    widening: float = 0.0  # the logarithm of a factor on the spread
    window: tuple[Rows, ...] = ()  # the errors on a stream's newest rows, or their scores alone
    n_new: int = 0  # of them, since the spread was learnt
    earlier: Ensemble | None = None  # where labels come late: the model as it was
    age: int = 0  # of that copy, in rows

    @classmethod
    def calibrated(
        cls, trials: Iterable[tuple[Ensemble, Rows]], seed: int, n_jobs: int | None
    ) -> Self:
        """From the errors of models, each on rows that it has not learnt."""
        errors = [_errors(model, rows, n_jobs) for model, rows in trials]
        return cls(seed)._calibrated(Rows.concatenate(errors), n_jobs) if errors else cls(seed)

    def bounds(
        self, table: Table, predictions: np.ndarray, coverage: float, n_jobs: int | None
    ) -> np.ndarray:
        """(n_rows, 2), around `predictions` of shape (n_rows, 1)."""
        spread = self._spread_of(_beside(table, predictions), n_jobs)
        return predictions + spread * self._limits(coverage)

    def width(self, coverage: float) -> float:
        """Of the interval for a row of the mean spread."""
        roots = (tree.weight * tree.array("value")[0, 0] for tree in self.spread.trees)
        return float((self.spread.baseline[0] + sum(roots)) * np.ptp(self._limits(coverage)))

    def updated(
        self,
        model: Ensemble,
        rows: Rows,
        delay: int,
        coverage: float,
        n_jobs: int | None,
        keeps_rows: bool,
    ) -> Self:
        """With rows that `model` has not learnt, and that were predicted `delay` rows ago.

        A copy of the model is judged while its age is within half a delay of `delay`.
        """
        aged, judged = replace(self, earlier=None), model
        if delay >= LEAST_DELAY:
            is_too_old = self.earlier is None or self.age >= 3 * delay // 2
            judged, age = (model.copy(), 0) if is_too_old else (self.earlier or model, self.age)
            aged = replace(self, earlier=judged, age=age + len(rows))
            if not len(rows := rows.take(slice(max(0, delay // 2 - age), None))):
                return aged
        cells_per_row = rows.table.values.size / len(rows)
        size = max(100, min(WINDOW_ROWS, int(WINDOW_CELLS / (1 + cells_per_row))))
        errors = _errors(
            judged, rows if len(rows) <= size else rows.take(slice(-size, None)), n_jobs
        )
        return aged._with_errors(errors, size, coverage, n_jobs, keeps_rows)

    def _with_errors(
        self, errors: Rows, size: int, coverage: float, n_jobs: int | None, keeps_rows: bool
    ) -> Self:
        scores = errors.y / self._spread_of(errors.table, n_jobs)
        if not keeps_rows:
            errors = Rows(Table(np.zeros((len(errors), 0)), NO_LEVELS), scores, errors.weight)
        alike = [part for part in self.window if part.table.n_columns == errors.table.n_columns]
        updated = replace(
            self,
            widening=self._adapted(scores[:, 0], errors.weight, coverage),
            window=(*alike, errors),
            n_new=(self.n_new if alike else 0) + len(errors),
        )
        n_known = 0 if self.scores is None else len(self.scores)
        if updated.n_new < max(4, RENEWED_SHARE * min(n_known, size)):
            return updated
        window = Rows.concatenate(updated.window)
        window = window.take(np.arange(max(0, len(window) - size), len(window)))
        updated = replace(updated, window=(window,), n_new=0)
        if keeps_rows:
            return updated._calibrated(window, n_jobs)
        return replace(updated, scores=_even_quantiles(window.y[:, 0], window.weight))

    def without_rows(self) -> Self:
        return replace(self, window=(), n_new=0, earlier=None)

    def _spread_of(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """`table` is made by `_beside`. Columns that are newer than the spread are left out."""
        if self.spread.trees and table.n_columns > self.n_columns:
            kept = [*range(self.n_columns - 1), table.n_columns - 1]
            cells = table.to_csr()[:, kept].sorted_indices()
            table = Table.from_csr(cells, table.n_levels[kept])
        return self.spread.predict(table, thread_count(n_jobs, self.spread.work(table)))

    def _limits(self, coverage: float) -> np.ndarray:
        """The least and the greatest score to expect. Too few scores can promise no bound."""
        n_outside = 0 if self.scores is None else int((len(self.scores) + 1) * (1 - coverage) / 2)
        if not n_outside or self.scores is None:
            return np.array([-np.inf, np.inf])
        low, high = self.scores[n_outside - 1], self.scores[-n_outside]
        reach = math.exp(self.widening) * (high - low) / 2
        return (low + high) / 2 + np.array([-reach, reach])

    def _adapted(self, scores: np.ndarray, weight: np.ndarray, coverage: float) -> float:
        low, high = self._limits(coverage)
        if np.isinf(low):
            return self.widening
        excess = np.average((scores < low) | (scores > high), weights=weight) - (1 - coverage)
        step = excess / (1 / (ADAPTATION * len(scores)) + RESPONSE)
        return float(np.clip(self.widening + step, -MOST_WIDENING, MOST_WIDENING))

    def _calibrated(self, errors: Rows, n_jobs: int | None) -> Self:
        """Each error is scored by trees that have learnt neither it nor its group."""
        sizes = np.abs(errors.y)
        sizes = replace(errors, y=sizes.clip(max=_largest_usual(sizes[:, 0])))
        settings, trees = replace(SPREAD, n_jobs=n_jobs), []
        sums, counts = np.zeros(len(errors)), np.zeros(len(errors))
        for seed in range(self.seed, self.seed + HALVINGS):
            for learnt, rest in _holdout.folds(sizes, seed, share=0.5, enough=len(errors)):
                forest = fit_forest(sizes.take(learnt), settings, Regression(1), seed, None)
                table = sizes.table.take(rest)
                sums[rest] += forest.predict(table, thread_count(n_jobs, forest.work(table)))[:, 0]
                counts[rest] += 1
                trees += forest.trees
        mean = float(np.average(sizes.y[:, 0], weights=sizes.weight))
        spread = Ensemble.mean_of(trees) if trees else Ensemble(mean, IDENTITY)
        spread.baseline += (least := LEAST_SPREAD * mean + 1e-300)
        unseen = np.divide(sums, counts, np.full(len(sums), mean), where=counts > 0)
        scores = _even_quantiles(errors.y[:, 0] / (unseen + least), errors.weight)
        return replace(self, spread=spread, scores=scores, n_columns=errors.table.n_columns)

    def state(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "spread": ensemble_state(self.spread),
            "n_columns": self.n_columns,
            "scores": None if self.scores is None else saved_array(self.scores, np.float64),
            "widening": self.widening,
            "window": _rows_state(Rows.concatenate(self.window)) if self.window else None,
            "n_new": self.n_new,
            "earlier": self.earlier and ensemble_state(self.earlier),
            "age": self.age,
        }

    @classmethod
    def restore(cls, state: Any, n_levels: np.ndarray) -> Self:
        earlier = state["earlier"] and load_ensemble(checked(state, "earlier", dict), len(n_levels))
        require(not earlier or earlier.n_outputs == 1, "its earlier copy is amiss")
        n_columns, scores = checked_int(state, "n_columns", 0, len(n_levels) + 1), None
        spread = load_ensemble(checked(state, "spread", dict), n_columns)
        require((spread.link, spread.n_outputs) == (IDENTITY, 1), "its spread is amiss")
        if state["scores"] is not None:
            scores = checked_array(state, "scores", np.float64, (None,), finite=True)
        return cls(
            checked_int(state, "seed"),
            spread,
            n_columns,
            scores,
            checked_float(state, "widening", -MOST_WIDENING, MOST_WIDENING),
            () if state["window"] is None else (_restored_rows(state["window"], n_levels),),
            checked_int(state, "n_new"),
            earlier or None,
            checked_int(state, "age"),
        )


def _errors(model: Ensemble, rows: Rows, n_jobs: int | None) -> Rows:
    """Rows with the model's prediction as one more column, and its error as their target."""
    raw = model.raw(rows.table, thread_count(n_jobs, model.work(rows.table)))
    predictions = model.link.inverse(raw if rows.offset is None else raw + rows.offset)
    group = None if rows.group is None else rows.group.copy()
    return Rows(
        _beside(rows.table, predictions), rows.y - predictions, rows.weight.copy(), group=group
    )


def _beside(table: Table, column: np.ndarray) -> Table:
    n_levels = _beside_levels(table.n_levels)
    if table.is_sparse:
        return Table.from_csr(sparse.hstack([table.to_csr(), column], "csr"), n_levels)
    return Table(np.hstack([table.values, column]), n_levels)


def _beside_levels(n_levels: np.ndarray) -> np.ndarray:
    return np.append(n_levels, np.int32(0))


def _largest_usual(sizes: np.ndarray) -> float:
    """The size beyond which they are wild. If all the others are 0, none is."""
    rank = max(0, len(sizes) - 1 - math.ceil(WILD_SHARE * len(sizes)))
    return float(np.partition(sizes, rank)[rank] or np.inf)


def _even_quantiles(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The sorted values, if they are few and weigh alike. Uneven weights are worth fewer."""
    order, shares = values.argsort(), weight / weight.sum()
    n = min(MOST_SCORES, round(1 / np.square(shares).sum()))
    return values[order[np.searchsorted(shares[order].cumsum()[:-1], (np.arange(n) + 0.5) / n)]]


def _rows_state(rows: Rows) -> dict[str, Any]:
    matrix = rows.table.to_csr()
    return {
        "y": saved_array(rows.y, np.float64),
        "weight": saved_array(rows.weight, np.float64),
        "values": saved_array(matrix.data, np.float64),
        "indices": saved_array(matrix.indices, np.int32),
        "indptr": saved_array(matrix.indptr, np.int64),
        "is_sparse": rows.table.is_sparse,
        "n_columns": rows.table.n_columns,
        "group": None if rows.group is None else saved_array(rows.group, np.int64),
    }


def _restored_rows(state: Any, n_levels: np.ndarray) -> Rows:
    n_levels = _first_levels(n_levels, checked_int(state, "n_columns", 0, len(n_levels) + 1))
    y = checked_array(state, "y", np.float64, (None, 1), finite=True)
    weight = checked_array(state, "weight", np.float64, (len(y),), 1e-320, finite=True)
    values = checked_array(state, "values", np.float64, (None,))
    indices = checked_array(state, "indices", np.int32, values.shape, 0, len(n_levels) - 1)
    indptr = checked_array(state, "indptr", np.int64, (len(y) + 1,), 0, len(values))
    matrix = sparse.csr_array((values, indices, indptr), (len(y), len(n_levels)))
    matrix.check_format(full_check=True)
    limits = n_levels[indices]
    is_unknown = (limits > 0) & ((values < 0) | (values >= limits))
    require(matrix.has_canonical_format and not is_unknown.any(), "a row of its window is amiss")
    group = None if state["group"] is None else checked_array(state, "group", np.int64, (len(y),))
    if checked(state, "is_sparse", bool):
        return Rows(Table.from_csr(matrix, n_levels), y, weight, group=group)
    return Rows(Table(matrix.toarray(), n_levels), y, weight, group=group)


def _first_levels(n_levels: np.ndarray, n_columns: int) -> np.ndarray:
    """For a table that `_beside` made when the model had fewer columns, or for one of none."""
    return _beside_levels(n_levels[: n_columns - 1]) if n_columns else NO_LEVELS


def intervals_from_format_2(state: Any, n_columns: int) -> Any:
    """They had all the model's columns, no groups, and no spread before the first errors."""
    if state is None:
        return None
    columns = {"n_columns": n_columns + 1}
    window = state["window"] and state["window"] | columns | {"group": None}
    spread = state["spread"] or ensemble_state(Intervals(0).spread)
    return state | columns | {"window": window, "spread": spread}
