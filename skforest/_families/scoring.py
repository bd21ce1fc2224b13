"""Early stopping by one of scikit-learn's scorers, which is called after every round."""

import math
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
from skforest._data import disk
from skforest._data.datasets import is_dataset
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._families.base import Fitting, Grown
from skforest._families.metrics import quick_metric
from skforest._families.training import LocalTraining
from skforest._model.ensemble import Ensemble
from skforest._warnings import warn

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
        return self._raw


class EstimatorScorer:
    """A `stopping.Scorer`. It shows a scorer an estimator that holds the model so far."""

    def __init__(self, training: LocalTraining, fitting: Fitting[Any], shard: LocalShard) -> None:
        self._training, self._fitting, self._shard = training, fitting, shard
        self._scoring = fitting.settings.scoring
        self._metric = quick_metric(self._scoring, training.task, shard.loss.n_outputs)
        self._scored: dict[bool, _Scored] = {}

    def __call__(self, model: Ensemble, held_out: bool) -> float:
        """Never NaN, which no later round could beat."""
        if not math.isnan(score := self._score(model, held_out)):
            return score
        if not model.trees:  # a constant has no correlation, for example
            return -math.inf
        rows = "held-out" if held_out else "training"
        if callable(self._scoring):
            raise ValueError(f"The function given as scoring returned NaN on the {rows} rows.")
        warn(
            f"scoring={self._scoring!r} is undefined on the {rows} rows, as when they lack a "
            "class, so the loss stands in for it. Raise validation_fraction, or pass X_val."
        )
        return loss_scorer(self._shard)(model, held_out)

    def _score(self, model: Ensemble, held_out: bool) -> float:
        scored = self._scored.get(held_out)
        if scored is None or scored.model is not model:
            numbers = self._shard.rows(held_out)
            numbers = numbers[:: 1 if held_out else 1 + len(numbers) // (TRAIN_ROWS + 1)]
            rows = self._shard.take(numbers)
            scored = self._scored[held_out] = _Scored(model, rows, lambda: self._given(numbers))
        rows, raw = scored.rows, scored.raw()
        if self._metric:
            return float(self._metric(rows.y[:, 0], model.link.inverse(raw), rows.weight))
        # A scorer that has a name only hands X back to the estimator, so any stand-in will do.
        X = scored.X if callable(self._scoring) else rows.y
        assert self._fitting.as_estimator is not None
        estimator = self._fitting.as_estimator(Grown(model, {"_known": (X, raw.copy)}))
        weights = {} if (rows.weight == 1).all() else {"sample_weight": rows.weight}
        y = self._training.task.original(rows.y)
        return float(check_scoring(estimator, self._scoring)(estimator, X, y, **weights))

    def _given(self, numbers: np.ndarray) -> Any:
        """The caller's own rows. The shard numbers those of X_val after those of X."""
        training, places = self._training, np.flatnonzero(self._training.kept)
        if training.given and numbers[0] < len(places):
            return _take(training.schema, training.given.X, places[numbers])
        return _take(training.schema, training.X_val, np.flatnonzero(training.kept_val))


def _take(schema: Schema, X: Any, rows: np.ndarray) -> Any:
    if is_dataset(X):
        return disk.take_rows(X, schema, rows)
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        return frame[rows].to_native()
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return X.tocsr()[rows] if sparse.issparse(X) else np.asanyarray(X)[rows]
