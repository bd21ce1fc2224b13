"""Prediction intervals: a shape that varies with the row, calibrated on rows not yet learnt.

A small forest learns the *spread*, the usual size of the model's error, from the row and the
prediction. An error divided by its spread is a *score*. An interval is the prediction plus the
spread times two quantiles of the scores, which is conformal prediction.

In a stream every row is predicted before it is learnt. Its error goes into a window, from which
the spread is learnt anew now and then, and each miss widens the intervals while each hit narrows
them, so that coverage holds under drift. Where labels come late, the errors are those of an
earlier copy of the model, since the user's predictions were made by one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from skforest import _holdout
from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._data.tasks import Regression
from skforest._forest.fit import fit_forest, out_of_bag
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
# Half the rows are left out of each tree, so that every error gets a spread that has not seen it.
SPREAD = ForestSettings(48, max_samples=0.5, min_samples_leaf=5, min_samples_split=20, smoothing=5)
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


@dataclass(frozen=True)
class Intervals:
    """It never changes: an update gives a new one. Its errors are `Rows` made by `_errors`."""

    seed: int
    spread: Ensemble | None = None
    scores: np.ndarray | None = None  # rising, and each stands for an equal share of the weight
    widening: float = 0.0  # the logarithm of a factor on the spread
    window: tuple[Rows, ...] = ()  # the errors on a stream's newest rows
    n_new: int = 0  # of them, since the spread was learnt
    earlier: Ensemble | None = None  # where labels come late: the model as it was
    age: int = 0  # of that copy, in rows

    @classmethod
    def cross_validated(
        cls, rows: Rows, fit: Callable[[Rows], Ensemble], cv: Any, seed: int, n_jobs: int | None
    ) -> Self:
        """For a model of all the rows, from the errors of those that `fit` makes of most."""
        folds = _holdout.folds(rows, seed + 1, enough=ENOUGH_ERRORS, cv=cv)
        errors = []
        for learnt, held_out in folds:
            step = math.ceil(len(held_out) * len(folds) / MOST_ERRORS)
            errors.append(_errors(fit(rows.take(learnt)), rows.take(held_out[::step]), n_jobs))
        return cls(seed)._calibrated(Rows.concatenate(errors), n_jobs) if errors else cls(seed)

    @classmethod
    def held_out(cls, model: Ensemble, rows: Rows, seed: int, n_jobs: int | None) -> Self:
        """From the errors of one model on rows that it has not learnt."""
        return cls(seed)._calibrated(_errors(model, rows, n_jobs), n_jobs)

    def bounds(
        self, table: Table, predictions: np.ndarray, coverage: float, n_jobs: int | None
    ) -> np.ndarray:
        """(n_rows, 2), around `predictions` of shape (n_rows, 1)."""
        return predictions + self._margins(_beside(table, predictions), coverage, n_jobs)

    def updated(
        self, model: Ensemble, rows: Rows, delay: int, coverage: float, n_jobs: int | None
    ) -> Self:
        """With rows that `model` has not learnt, and that were predicted `delay` rows ago.

        A copy of the model is judged while its age is within half a delay of `delay`.
        """
        if delay < LEAST_DELAY:
            return replace(self, earlier=None)._with_errors(model, rows, coverage, n_jobs)
        earlier, age = self.earlier, self.age
        if earlier is None or age >= 3 * delay // 2:
            earlier, age = model.copy(), 0
        aged = replace(self, earlier=earlier, age=age + len(rows))
        n_too_soon = max(0, delay // 2 - age)
        if n_too_soon >= len(rows):
            return aged
        return aged._with_errors(earlier, rows.take(slice(n_too_soon, None)), coverage, n_jobs)

    def _with_errors(
        self, model: Ensemble, rows: Rows, coverage: float, n_jobs: int | None
    ) -> Self:
        cells_per_row = rows.table.values.size / len(rows)
        size = max(100, min(WINDOW_ROWS, int(WINDOW_CELLS / (1 + cells_per_row))))
        latest = rows if len(rows) <= size else rows.take(slice(-size, None))
        errors = _errors(model, latest, n_jobs)
        updated = replace(
            self,
            widening=self._adapted(errors, coverage, n_jobs),
            window=(*self.window, errors),
            n_new=self.n_new + len(errors),
        )
        n_known = 0 if self.scores is None else len(self.scores)
        if updated.n_new < max(4, RENEWED_SHARE * min(n_known, size)):
            return updated
        window = Rows.concatenate(updated.window)
        window = window.take(np.arange(max(0, len(window) - size), len(window)))
        return replace(updated._calibrated(window, n_jobs), window=(window,), n_new=0)

    def without_rows(self) -> Self:
        return replace(self, window=(), n_new=0, earlier=None)

    def _margins(self, table: Table, coverage: float, n_jobs: int | None) -> np.ndarray:
        """The least and the greatest error to expect. Too few scores can promise no bound."""
        n_outside = 0 if self.scores is None else int((len(self.scores) + 1) * (1 - coverage) / 2)
        if not n_outside or self.spread is None or self.scores is None:
            return np.tile([-np.inf, np.inf], (table.n_rows, 1))
        spread = self.spread.predict(table, thread_count(n_jobs, self.spread.work(table)))
        low, high = self.scores[n_outside - 1], self.scores[-n_outside]
        reach = math.exp(self.widening) * (high - low) / 2
        return spread * ((low + high) / 2 + np.array([-reach, reach]))

    def _adapted(self, errors: Rows, coverage: float, n_jobs: int | None) -> float:
        low, high = self._margins(errors.table, coverage, n_jobs).T
        if np.isinf(low[0]):
            return self.widening
        is_miss = (errors.y[:, 0] < low) | (errors.y[:, 0] > high)
        excess = np.average(is_miss, weights=errors.weight) - (1 - coverage)
        step = excess / (1 / (ADAPTATION * len(errors)) + RESPONSE)
        return float(np.clip(self.widening + step, -MOST_WIDENING, MOST_WIDENING))

    def _calibrated(self, errors: Rows, n_jobs: int | None) -> Self:
        sizes, settings = replace(errors, y=np.abs(errors.y)), replace(SPREAD, n_jobs=n_jobs)
        spread = fit_forest(sizes, settings, Regression(1), self.seed, None)
        unseen = out_of_bag(spread, sizes, settings, Regression(1), self.seed)[:, 0]
        mean = np.average(sizes.y[:, 0], weights=sizes.weight)
        spread.baseline += LEAST_SPREAD * mean + 1e-300
        scores = errors.y[:, 0] / (np.nan_to_num(unseen, nan=mean) + spread.baseline)
        return replace(self, spread=spread, scores=_even_quantiles(scores, errors.weight))

    def state(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "spread": self.spread and ensemble_state(self.spread),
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
        n_levels, spread, scores = _beside_levels(n_levels), None, None
        if state["spread"] is not None:
            spread = load_ensemble(checked(state, "spread", dict), len(n_levels))
            scores = checked_array(state, "scores", np.float64, (None,), finite=True)
            require((spread.link, spread.n_outputs) == (IDENTITY, 1), "its spread is amiss")
        return cls(
            checked_int(state, "seed"),
            spread,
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
    return Rows(_beside(rows.table, predictions), rows.y - predictions, rows.weight.copy())


def _beside(table: Table, column: np.ndarray) -> Table:
    n_levels = _beside_levels(table.n_levels)
    if table.is_sparse:
        return Table.from_csr(sparse.hstack([table.to_csr(), column], "csr"), n_levels)
    return Table(np.hstack([table.values, column]), n_levels)


def _beside_levels(n_levels: np.ndarray) -> np.ndarray:
    return np.append(n_levels, np.int32(0))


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
    }


def _restored_rows(state: Any, n_levels: np.ndarray) -> Rows:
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
    if checked(state, "is_sparse", bool):
        return Rows(Table.from_csr(matrix, n_levels), y, weight)
    return Rows(Table(matrix.toarray(), n_levels), y, weight)
