"""Intervals from the errors of a fit's replicas, and from those of a stream as it goes on.

In a stream every row is predicted before it is learnt. Its score counts at once, and its error goes
into a window, from which the spread is learnt anew now and then. Where labels come late, the errors
and the misses are those of an earlier copy, since the user's intervals were made by one.
Rows that the model has learnt before are passed over.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from skforest import _holdout
from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._intervals.scores import Scores, n_newest
from skforest._intervals.seen import SeenRows
from skforest._intervals.spread import Spread, beside, errors_of
from skforest._model.ensemble import Ensemble
from skforest._model.state import ensemble_state, load_ensemble
from skforest._saved import checked, checked_array, checked_int, require, saved_array

# `fit` holds out a fifth of the rows, and further fifths until it has this many errors. Each fifth
# costs a fit, and more errors give a better shape.
ENOUGH_ERRORS = 10_000
MOST_ERRORS = 50_000
# A stream's window has as many rows as its memory allows, within these bounds. It is learnt when it
# is this much new.
FEWEST_WINDOW_ROWS, MOST_WINDOW_ROWS, RENEWED_SHARE = 100, 4000, 1 / 3
# While it is learnt, a row takes so many bytes for each cell, as it is held four times, and so many
# for its part in the old, the new and the earlier spread.
CELL_BYTES, SPREAD_BYTES = 32, 700
# The hashes of the learnt rows get this share of the memory. More tell more rows for sure.
SEEN_SHARE = 1 / 16
# Errors that are so many times too small are those of learnt rows, and say nothing of new ones.
MOST_STRETCH = 1000
# A delay of fewer rows than this is not worth copying the model for, again and again.
LEAST_DELAY = 100


def calibration_folds(rows: Rows, cv: Any, seed: int) -> Iterator[tuple[Rows, Rows]]:
    """Rows to learn, and rows to err on. Those know their units, which the spread keeps whole."""
    rows = _holdout.with_units(rows)
    folds = _holdout.folds(rows, seed, enough=ENOUGH_ERRORS, cv=cv)
    for learnt, held_out in folds:
        step = math.ceil(len(held_out) * len(folds) / MOST_ERRORS)
        yield rows.take(learnt), rows.take(held_out[::step])


@dataclass(frozen=True)
class Earlier:
    """What made the user's intervals for the rows whose labels come now."""

    model: Ensemble
    spread: Spread
    scores: Scores
    age: int  # in rows

    def state(self) -> dict[str, Any]:
        parts = {"spread": self.spread.state(), "scores": self.scores.state()}
        return parts | {"model": ensemble_state(self.model), "age": self.age}

    @classmethod
    def restore(cls, state: Any, n_columns: int) -> Self:
        model = load_ensemble(checked(state, "model", dict), n_columns)
        require(model.n_outputs == 1, "its earlier copy is amiss")
        spread, scores = Spread.restore(state["spread"], n_columns), Scores.restore(state["scores"])
        return cls(model, spread, scores, checked_int(state, "age"))


@dataclass(frozen=True)
class Intervals:
    """It never changes: an update gives a new one. Its errors are `Rows` made by `errors_of`."""

    seed: int
    spread: Spread = field(default_factory=Spread)
    scores: Scores = field(default_factory=Scores)
    n_learnt: int = 0  # the errors that the spread was learnt from
    window: tuple[Rows, ...] = ()  # the errors on a stream's newest rows
    n_new: int = 0  # of them, since the spread was learnt
    earlier: Earlier | None = None  # only where labels come late
    seen: SeenRows = field(default_factory=SeenRows)

    @classmethod
    def calibrated(
        cls, trials: Iterable[tuple[Ensemble, Rows]], seen: SeenRows, seed: int, n_jobs: int | None
    ) -> Self:
        """From the errors of models, each on rows that it has not learnt."""
        if not (parts := [errors_of(model, rows, n_jobs) for model, rows in trials]):
            return cls(seed, seen=seen)
        errors = Rows.concatenate(parts)
        spread, scores = Spread.learn(errors, len(errors), seed, n_jobs)
        return cls(seed, spread, Scores.summing_up(scores, errors.weight), len(errors), seen=seen)

    def bounds(
        self, table: Table, predictions: np.ndarray, coverage: float, n_jobs: int | None
    ) -> np.ndarray:
        """(n_rows, 2), around `predictions` of shape (n_rows, 1)."""
        spread = self.spread.of(beside(table, predictions), n_jobs)
        return predictions + spread * self.scores.limits(coverage)

    def no_narrower_than(self, other: Self, coverage: Any) -> Self:
        """These, stretched about their own middle, since the other's may be for another model."""
        own, least = self._width(coverage), other._width(coverage)
        if own >= least:
            return self
        if not own * MOST_STRETCH > least:
            return other
        middle = self.scores.limits(coverage).mean()
        values = middle + (self.scores.values - middle) * (least / own)
        return replace(self, scores=replace(self.scores, values=values))

    def _width(self, coverage: float) -> float:
        """Of the interval for a row of the mean spread."""
        return self.spread.mean * float(np.ptp(self.scores.limits(coverage)))

    def updated(
        self,
        model: Ensemble,
        rows: Rows,
        delay: int,
        coverage: float,
        n_jobs: int | None,
        n_bytes: int,
        keeps_rows: bool,
    ) -> Self:
        """With rows that `model` is about to learn, and that were predicted `delay` rows ago.

        The earlier copy is judged while its age is within half a delay of `delay`. If no rows
        may be kept, the spread stays as it is and only the scores follow the stream.
        """
        seen, is_scored = self.seen.after(rows, int(SEEN_SHARE * n_bytes))
        aged = replace(self, earlier=None, seen=seen)
        used = Earlier(model, self.spread, self.scores, 0)
        if delay >= LEAST_DELAY:
            is_young = self.earlier and self.earlier.age < 3 * delay // 2
            used = self.earlier if self.earlier and is_young else replace(used, model=model.copy())
            aged = replace(aged, earlier=replace(used, age=used.age + len(rows)))
            is_scored[: max(0, delay // 2 - used.age)] = False
        if not is_scored.any():
            return aged if keeps_rows else replace(aged, window=(), n_new=0)
        rows = rows if is_scored.all() else rows.take(is_scored)
        size = _window_size(rows, int((1 - SEEN_SHARE) * n_bytes), coverage)
        errors = errors_of(used.model, _newest(rows, size), n_jobs)
        values = self.spread.scores(errors, n_jobs)
        values_then = values if used.spread is self.spread else used.spread.scores(errors, n_jobs)
        scores = self.scores.after(values, errors.weight, coverage)
        if (misses := used.scores.misses(values_then, coverage)) is not None:
            scores = scores.widened(misses, errors.weight, coverage, delay)
        scored = replace(aged, scores=scores)
        if not keeps_rows:
            return replace(scored, window=(), n_new=0)
        return scored._keeping(errors, size, coverage, n_jobs)

    def _keeping(self, errors: Rows, size: int, coverage: float, n_jobs: int | None) -> Self:
        """With these errors in a window of `size`. One of fewer columns is dropped."""
        if self.window and self.window[0].table.n_columns != errors.table.n_columns:
            return replace(self, window=(), n_new=0)._keeping(errors, size, coverage, n_jobs)
        parts, n_new = (*self.window, errors), self.n_new + len(errors)
        if n_new < max(4, RENEWED_SHARE * min(self.n_learnt, size)):
            return replace(self, window=parts, n_new=n_new)
        window = _newest(Rows.concatenate(parts), size)
        spread, values = Spread.learn(window, n_newest(coverage), self.seed, n_jobs)
        scores = self.scores.renewed(values, window.weight, coverage)
        learnt = replace(self, spread=spread, scores=scores, n_learnt=len(window))
        return replace(learnt, window=(window,), n_new=0)

    def without_rows(self) -> Self:
        return replace(self, window=(), n_new=0, earlier=None)

    def state(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "spread": self.spread.state(),
            "scores": self.scores.state(),
            "n_learnt": self.n_learnt,
            "window": _rows_state(Rows.concatenate(self.window)) if self.window else None,
            "n_new": self.n_new,
            "earlier": self.earlier and self.earlier.state(),
            "seen": self.seen.state(),
        }

    @classmethod
    def restore(cls, state: Any, n_levels: np.ndarray) -> Self:
        return cls(
            checked_int(state, "seed"),
            Spread.restore(state["spread"], len(n_levels)),
            Scores.restore(state["scores"]),
            checked_int(state, "n_learnt"),
            () if state["window"] is None else (_restored_rows(state["window"], n_levels),),
            checked_int(state, "n_new"),
            None if state["earlier"] is None else Earlier.restore(state["earlier"], len(n_levels)),
            SeenRows.restore(state["seen"]),
        )


def _window_size(rows: Rows, n_bytes: int, coverage: float) -> int:
    """Its scores replace all others, so it is never too short to have two beyond each bound."""
    row_bytes = CELL_BYTES * (1 + rows.table.values.size / len(rows)) + SPREAD_BYTES
    size = max(n_bytes / row_bytes, FEWEST_WINDOW_ROWS, 4 / (1 - coverage))
    return min(math.ceil(size), MOST_WINDOW_ROWS)


def _newest(rows: Rows, size: int) -> Rows:
    return rows if len(rows) <= size else rows.take(np.arange(len(rows) - size, len(rows)))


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
    n_columns = checked_int(state, "n_columns", 1, len(n_levels) + 1)
    n_levels = np.append(n_levels[: n_columns - 1], np.int32(0))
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
