"""Early stopping by one of scikit-learn's scorers, which is called after every round."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.metrics import check_scoring

from skforest._boosting.local import LocalShard
from skforest._boosting.stopping import loss_scorer
from skforest._data.datasets import is_dataset
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.tasks import Task
from skforest._estimators import disk
from skforest._estimators.base import Fitting
from skforest._estimators.fitted import Fitted
from skforest._model.ensemble import Ensemble

# The score on the learnt rows is taken on about this many of them.
TRAIN_ROWS = 10_000


@dataclass
class _Scored:
    """A growing model's raw scores on some rows, kept so that a round walks only its own trees."""

    model: Ensemble
    rows: Rows
    get_X: Callable[[], Any]
    n_added: int = 0

    @cached_property
    def X(self) -> Any:
        """As the caller passed them."""
        return self.get_X()

    @cached_property
    def _raw(self) -> np.ndarray:
        raw = np.tile(self.model.baseline, (len(self.rows), 1))
        return raw if self.rows.offset is None else raw + self.rows.offset

    def raw(self) -> np.ndarray:
        self.model.add_raw(self.rows.table, slice(self.n_added, None), self._raw, 1)
        self.n_added = len(self.model.trees)
        return self._raw.copy()


class EstimatorScorer:
    """A `stopping.Scorer`. It shows a scorer an estimator that holds the model so far."""

    def __init__(self, estimator: Any, fitting: Fitting, shard: LocalShard) -> None:
        scoring = fitting.settings.scoring
        self._scorer = check_scoring(estimator, scoring)
        self._metric = _quick_metric(scoring, fitting.task, shard.loss.n_outputs)
        self._twin = type(estimator)(**estimator.get_params(deep=False))
        self._fitting, self._shard = fitting, shard
        self._scored: dict[bool, _Scored] = {}

    def __call__(self, model: Ensemble, held_out: bool) -> float:
        """Never NaN, which no later round could beat."""
        if not math.isnan(score := self._score(model, held_out)):
            return score
        if not model.trees:  # a constant has no correlation, for example
            return -math.inf
        scoring, rows = self._fitting.settings.scoring, "held-out" if held_out else "training"
        if callable(scoring):
            raise ValueError(f"The function given as scoring returned NaN on the {rows} rows.")
        warnings.warn(
            f"scoring={scoring!r} is undefined on the {rows} rows, as when they lack a class, so "
            "the loss stands in for it. Raise validation_fraction, or pass X_val.",
            stacklevel=2,
        )
        return loss_scorer(self._shard)(model, held_out)

    def _score(self, model: Ensemble, held_out: bool) -> float:
        scored, fitting = self._scored.get(held_out), self._fitting
        if scored is None or scored.model is not model:
            numbers = self._shard.rows(held_out)
            numbers = numbers[:: 1 if held_out else 1 + len(numbers) // (TRAIN_ROWS + 1)]
            rows = self._shard.take(numbers)
            scored = self._scored[held_out] = _Scored(model, rows, lambda: self._given(numbers))
        rows = scored.rows
        if self._metric:
            return float(self._metric(rows.y[:, 0], model.link.inverse(scored.raw()), rows.weight))
        # A scorer that has a name only hands X back to the estimator, so any stand-in will do.
        X = scored.X if callable(fitting.settings.scoring) else rows.y
        fitted = Fitted(fitting.schema, fitting.task, model, self._twin.get_params(deep=False), 0)
        self._twin._assign(fitted, {"_known": (X, scored.raw())})
        weights = {} if (rows.weight == 1).all() else {"sample_weight": rows.weight}
        return float(self._scorer(self._twin, X, fitting.task.original(rows.y), **weights))

    def _given(self, numbers: np.ndarray) -> Any:
        """The caller's own rows. The shard numbers those of X_val after those of X."""
        fitting, places = self._fitting, np.flatnonzero(self._fitting.kept)
        if numbers[0] < len(places):
            return _take(fitting.schema, fitting.X, places[numbers])
        return _take(fitting.schema, fitting.X_val, np.flatnonzero(fitting.kept_val))


def _take(schema: Schema, X: Any, rows: np.ndarray) -> Any:
    if is_dataset(X):
        return disk.take_rows(X, schema, rows)
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        return frame[rows].to_native()
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return X.tocsr()[rows] if sparse.issparse(X) else np.asanyarray(X)[rows]


# scikit-learn checks a metric's input on every call, which takes several times as long as a round.
# So the usual metrics are computed here, from targets or class codes, outputs and weights.
Metric = Callable[[np.ndarray, np.ndarray, np.ndarray], Any]


def _roc_auc(y: np.ndarray, outputs: np.ndarray, weight: np.ndarray) -> float:
    """The chance that a positive row scores above a negative one, with a tie counting half."""
    order = outputs[:, 1].argsort()
    starts = np.flatnonzero(np.diff(outputs[order, 1], prepend=-1))
    positive = np.add.reduceat((weight * y)[order], starts)
    negative = np.add.reduceat((weight * (1 - y))[order], starts)
    pairs = positive.sum() * negative.sum()
    return (positive * (negative.cumsum() - negative / 2)).sum() / pairs if pairs else np.nan


def _log_likelihood(y: np.ndarray, outputs: np.ndarray, weight: np.ndarray) -> float:
    own = outputs[np.arange(len(y)), y.astype(np.intp)]
    return np.average(np.log(np.maximum(own, np.finfo(float).eps)), weights=weight)


def _mean_error(power: int, y: np.ndarray, outputs: np.ndarray, weight: np.ndarray) -> float:
    return np.average(np.abs(outputs[:, 0] - y) ** power, weights=weight)


def _r2(y: np.ndarray, outputs: np.ndarray, weight: np.ndarray) -> float:
    variance = np.average(np.square(y - np.average(y, weights=weight)), weights=weight)
    error = _mean_error(2, y, outputs, weight)
    return 1 - error / variance if variance else float(not error)


def _quick_metric(scoring: Any, task: Task, n_outputs: int) -> Metric | None:
    metrics: dict[Any, Metric] = {}
    if task.is_one_hot:
        metrics["accuracy"] = lambda y, p, weight: np.average(p.argmax(axis=1) == y, weights=weight)
        metrics["neg_log_loss"] = _log_likelihood
        if task.n_values == 2:
            metrics["roc_auc"] = _roc_auc
    elif n_outputs == 1:
        metrics["r2"] = _r2
        metrics["neg_mean_absolute_error"] = lambda *rows: -_mean_error(1, *rows)
        metrics["neg_mean_squared_error"] = lambda *rows: -_mean_error(2, *rows)
        metrics["neg_root_mean_squared_error"] = lambda *rows: -(_mean_error(2, *rows) ** 0.5)
    return metrics.get(scoring) if isinstance(scoring, str) else None
