"""Early stopping by one of scikit-learn's scorers, which want an estimator to call."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from skforest._boosting.local import LocalShard
from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._estimators.base import Fitter, Fitting
from skforest._estimators.fitted import Fitted
from skforest._model.ensemble import ALL_TREES, Ensemble

# The training score is only reported, so it is taken on about this many rows.
TRAIN_ROWS = 10_000


class _Remembering(Ensemble):
    """A growing model that keeps its raw scores on one batch, so that a round walks one tree."""

    def __init__(self, model: Ensemble, batch: Rows) -> None:
        super().__init__(model.baseline, model.link, model.trees)
        self.source, self.batch = model, batch
        self._raw, self._n_added = np.tile(model.baseline, (len(batch), 1)), 0

    def raw(self, table: Table, n_threads: int, trees: slice = ALL_TREES) -> np.ndarray:
        if table is not self.batch.table or trees != ALL_TREES:
            return super().raw(table, n_threads, trees)
        self.add_raw(table, slice(self._n_added, None), self._raw, n_threads)
        self._n_added = len(self.trees)
        return self._raw.copy()


class EstimatorScorer:
    """A `stopping.Scorer`. The X that it shows a scorer is numbers, with levels as their codes."""

    def __init__(self, estimator: Fitter, fitting: Fitting, shard: LocalShard) -> None:
        self._scorer = check_scoring(estimator, fitting.settings.scoring)
        self._twin: Any = type(estimator)(**estimator.get_params(deep=False))
        self._fitting, self._shard = fitting, shard
        self._models: dict[bool, _Remembering] = {}

    def __call__(self, model: Ensemble, held_out: bool) -> float:
        known = self._models.get(held_out)
        if known is None or known.source is not model:
            rows = self._shard.rows(held_out)
            step = 1 if held_out else 1 + len(rows) // (TRAIN_ROWS + 1)
            known = self._models[held_out] = _Remembering(model, self._shard.take(rows[::step]))
        batch, task = known.batch, self._fitting.task
        table = batch.table
        X = table.to_csr() if table.is_sparse else table.values

        def evaluate(rows: Any, method: Callable[[Ensemble, Table, int], Any]) -> Any:
            return method(known, table if rows is X else _table_like(table, rows), 1)

        self._twin._assign(Fitted(self._fitting.schema, task, known, {}, 0), {})
        self._twin._evaluate = evaluate
        y = task.original(batch.y)
        weights = {} if (batch.weight == 1).all() else {"sample_weight": batch.weight}
        return float(self._scorer(self._twin, X, y, **weights))


def _table_like(table: Table, X: Any) -> Table:
    shape = np.shape(X)
    if len(shape) != 2 or shape[1] != table.n_columns:
        raise ValueError(
            f"A scorer must predict from {table.n_columns} columns. Got shape {shape}."
        )
    if hasattr(X, "tocsr"):
        return Table.from_csr(X.tocsr().astype(float).sorted_indices(), table.n_levels)
    return Table(np.ascontiguousarray(X, float), table.n_levels)
