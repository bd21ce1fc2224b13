"""The shard of rows in this process."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skforest import _holdout
from skforest._boosting import levels
from skforest._boosting.defaults import USUAL_FOLDS
from skforest._boosting.shard import StaleStampError, Summary
from skforest._boosting.sums import Layout
from skforest._data import repeats
from skforest._data.bins import Bins
from skforest._data.rows import Rows
from skforest._data.sketch import Sketch
from skforest._data.table import Table
from skforest._kernels.boosting.tree_rows import LocalRows
from skforest._losses.base import Loss
from skforest._model.ensemble import Ensemble
from skforest._threads import thread_count, uncrowded

# A row's share of one layer, beside its cells, in the steps that `thread_count` takes as work.
WORK_PER_ROW = 2


class _Wild(NamedTuple):
    """What a shard's wild targets do, as `_holdout.tamed` finds them."""

    pull: float  # as `Summary` has it
    most_loss: float  # the largest that a constant has on a tame row


class LocalShard:
    """A `Shard`. `first_row` numbers its rows among all shards', and `validation` is held out."""

    def __init__(
        self,
        batch: Rows,
        loss: Loss,
        n_jobs: int | None,
        first_row: int = 0,
        validation: Rows | None = None,
    ) -> None:
        self.loss, self.stamp = loss, -1
        self._n_jobs, self._first_row, self._given = n_jobs, first_row, batch
        self._batch = batch if validation is None else Rows.concatenate([batch, validation])
        work = batch.table.values.size + WORK_PER_ROW * len(batch) * loss.n_outputs
        self._n_threads = thread_count(n_jobs, work)
        self._y = np.ascontiguousarray(self._batch.y.T)
        self._is_weighted = bool((self._batch.weight != 1).any())
        self._folds: list[_holdout.Fold] = []
        self._held_counts: np.ndarray | None = None
        if validation is None:
            self._hold(None)
        else:
            self._hold(_holdout.Fold(*np.split(np.arange(len(self._batch)), [len(batch)])))

    def _hold(self, fold: _holdout.Fold | None) -> None:
        """Set `_held_out`, the mask of the rows that trees do not learn, and the rows' weights."""
        self._fold, self._held_out = fold, None
        self._weight = self._batch.weight if self._is_weighted else None
        if fold is not None:  # held-out rows must not sway even the scale of the gradients
            self._held_out = np.ones(len(self._batch), bool)
            self._held_out[fold.learnt] = False
            self._weight = np.where(self._held_out, 0.0, self._batch.weight)
            if self._held_counts is not None:
                self._weight = self._batch.weight - self._held_counts
        self._parts: dict[bool, tuple[np.ndarray, np.ndarray]] = {}

    def rows(self, held_out: bool) -> np.ndarray:
        """The numbers of the held-out rows, or of the learnt ones."""
        if self._fold is None:
            return np.arange(0 if held_out else len(self._batch), dtype=np.int32)
        return (self._fold.held_out if held_out else self._fold.learnt).astype(np.int32)

    def take(self, rows: np.ndarray) -> Rows:
        return self._batch.take(rows)

    def summary(self) -> Summary:
        learnt = slice(None) if self._held_out is None else ~self._held_out
        y = self._batch.y[learnt]
        weight = (self._batch.weight if self._weight is None else self._weight)[learnt]
        return Summary(
            n_rows=len(weight),
            n_observations=float(weight.sum()) if self._has_counts else len(weight),
            n_folds=len(self._folds),
            n_held_out=0 if self._fold is None else len(self._fold.held_out),
            n_columns=self._batch.table.n_columns,
            weight=float(weight.sum()),
            min_weight=float(weight.min(initial=np.inf)),
            max_weight=float(weight.max(initial=0)),
            totals=self.loss.task.totals(y, weight),
            has_offsets=self._batch.offset is not None,
            copies_per_row=self._copies_per_row,
            wild_pull=self._wild.pull,
        )

    def derivative_sums(self, baseline: np.ndarray) -> np.ndarray:
        raw = np.broadcast_to(baseline, (len(self._batch), len(baseline)))
        weight = 1.0 if self._weight is None else self._weight[:, None]
        return np.sum(np.multiply(self.loss.derivatives(self._batch, raw), weight), axis=1)

    def sketch(self, max_bins: int) -> Sketch:
        weight = self._given.weight if self._is_weighted else None
        return Sketch.of(self._given.table, weight, max_bins, self._n_jobs)

    def level_sums(self, column: int, n_levels: int, means: np.ndarray) -> np.ndarray:
        rows, y = self._given, self.loss.task.deviations(self._tame_y, means)
        counts = rows.weight if self._has_counts else None
        return levels.level_sums(rows.table, column, n_levels, y, counts)

    def bin(self, bins: Bins) -> None:
        self._binned = bins.apply(self._batch.table, self._n_jobs)

    def drop_values(self) -> None:
        """Keep the rows as bins alone. Then only a model without trees can `start`."""
        self.summary()  # which keeps what it has measured of the values
        table = Table(np.empty((len(self._batch), 0)), self._batch.table.n_levels)
        self._batch = replace(self._batch, table=table, y=self._y.T)
        self._given = replace(self._batch, y=self._given.y)

    @property
    def _strata(self) -> np.ndarray | None:
        return self.loss.task.strata(self._given.y)

    @cached_property
    def _tame_y(self) -> np.ndarray:
        return _holdout.tamed(self._given).y if self._strata is None else self._given.y

    @cached_property
    def _wild(self) -> _Wild:
        rows, tame = self._given, replace(self._given, y=self._tame_y)
        if tame.y is rows.y:
            return _Wild(0.0, np.inf)
        means = self.loss.task.totals(tame.y, rows.weight) / rows.weight.sum()
        raw = np.tile(self.loss.best_constant(means, len(rows)), (len(rows), 1))
        wild, usual = (self.loss.derivatives(each, raw)[0] for each in (rows, tame))
        pull = np.abs(np.average(wild - usual, axis=0, weights=rows.weight))
        pull /= np.maximum(usual.std(axis=0), 1e-300)
        losses = self.loss.values(rows, raw)[(tame.y == rows.y).all(axis=1)]
        return _Wild(float(pull.max()), float(losses.max()) if len(losses) else np.inf)

    @cached_property
    def _copies_per_row(self) -> float:
        first = repeats.copies_in_levels(self._given) if len(self._given) else None
        return 1.0 if first is None else len(first) / len(np.unique(first))

    @cached_property
    def _has_counts(self) -> bool:
        return repeats.weights_are_counts(self._given)

    def make_folds(self, share: float, enough: int, cv: Any, seed: int) -> None:
        rows, seed = self._given, seed + self._first_row
        self._held_counts = held = _holdout.held_counts(rows, share, seed, cv)
        if held is not None:
            self._folds = [_holdout.Fold(np.flatnonzero(held < rows.weight), np.flatnonzero(held))]
            return
        self._folds = _holdout.folds(
            rows,
            seed,
            share=share,
            enough=enough,
            usual_folds=USUAL_FOLDS,
            strata=self._strata,
            cv=cv,
            whole_groups=self.loss.task.whole_groups,
        )

    def hold_out(self, fold: int | None, is_pilot: bool) -> None:
        # On a cluster, a small shard may have fewer folds than the others.
        self._hold(self._folds[fold] if fold is not None and fold < len(self._folds) else None)
        y = self._tame_y if is_pilot else self._given.y
        self._batch, self._y = replace(self._given, y=y), np.ascontiguousarray(y.T)

    def start(self, model: Ensemble, layout: Layout, weight_unit: float) -> None:
        table = self._batch.table
        if model.trees:
            raw = model.raw(table, thread_count(self._n_jobs, model.work(table)))
            self._raw = np.ascontiguousarray(raw.T)
        else:
            self._raw = model.baseline[:, None].repeat(table.n_rows, axis=1)
        if self._batch.offset is not None:
            self._raw += self._batch.offset.T
        objective = self.loss.objective(self._batch, self._raw)
        self._objective = self.loss.balanced(objective, layout.n_outputs)
        units: np.ndarray | int = round(1 / weight_unit)
        if self._is_weighted and self._weight is not None:
            units = np.ceil(self._weight / weight_unit).astype(np.int64)
        vars(self).pop("tree_rows", None)  # or two sets of buffers would be held at once
        self.tree_rows = LocalRows(
            self._binned, self._objective, self._y, self._raw, self._weight, units, layout,
            self._first_row, self._n_threads,
        )  # fmt: skip
        self.stamp = model.stamp

    def _check(self, stamp: int) -> None:
        if stamp != self.stamp:
            raise StaleStampError(f"A call for stamp {stamp} reached a shard at {self.stamp}.")

    def plant(self, stamp: int, share: float, key: int) -> LocalRows:
        self._check(stamp)
        self.stamp += 1
        self.tree_rows.plant(self._held_out, share, key, uncrowded(self._n_threads))
        return self.tree_rows

    def losses(self, stamp: int, held_out: bool) -> tuple[float, float]:
        self._check(stamp)
        if held_out not in self._parts:
            rows = self.rows(held_out)
            weights = self._held_counts if held_out else self._weight
            self._parts[held_out] = rows, (self._batch.weight if weights is None else weights)[rows]
        rows, weight = self._parts[held_out]
        losses = self._objective.losses(rows, uncrowded(self._n_threads) if len(rows) > 1000 else 1)
        if held_out and self._folds:  # a wild row, or one that shares its leaf, must not decide
            losses = np.minimum(losses, self._wild.most_loss)
        if not self._is_weighted:
            return float(losses.sum()), len(rows)
        return float((losses * weight).sum()), float(weight.sum())
