"""The spread: how large a model's error tends to be, by the row and the prediction."""

import math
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
from skforest._saved import checked, checked_int, require
from skforest._threads import thread_count

# The errors are halved so many times, and each half gets such a forest. The spread is their mean.
HALVINGS = 2
FOREST = ForestSettings(12, min_samples_leaf=5, min_samples_split=20, smoothing=5)
# This share of the errors, the largest, are learnt as no larger than the others. So a wild target
# widens no other row's interval.
WILD_SHARE = 0.005
# This share of the mean error is added to every spread, so that none is 0.
LEAST_SPREAD = 0.05


@dataclass(frozen=True)
class Spread:
    """It reads tables that `beside` has made. Until it has learnt, it is 1 for every row."""

    model: Ensemble = field(default_factory=lambda: Ensemble(1.0, IDENTITY))
    n_columns: int = 0  # that it has learnt, of which the prediction is the last

    @classmethod
    def learn(
        cls, errors: Rows, n_newest: int, seed: int, n_jobs: int | None
    ) -> tuple[Self, np.ndarray]:
        """The spread, and each error's score by trees that learnt neither it nor its group.

        The newest errors say which sizes are wild, so those of a bad day that is over are too.
        """
        sizes = np.abs(errors.y)
        rows = replace(errors, y=sizes.clip(max=_largest_usual(sizes[-n_newest:, 0])))
        rows = _holdout.with_units(rows)
        settings, trees = replace(FOREST, n_jobs=n_jobs), []
        sums, counts = np.zeros(len(rows)), np.zeros(len(rows))
        for own_seed in range(seed, seed + HALVINGS):
            for learnt, rest in _holdout.folds(rows, own_seed, share=0.5, enough=len(rows)):
                forest = fit_forest(rows.take(learnt), settings, Regression(1), own_seed, None)
                sums[rest] += _predicted(forest, rows.table.take(rest), n_jobs)[:, 0]
                counts[rest] += 1
                trees += forest.trees
        mean = float(np.average(rows.y[:, 0], weights=rows.weight))
        model = Ensemble.mean_of(trees) if trees else Ensemble(mean, IDENTITY)
        model.baseline += (least := LEAST_SPREAD * mean + 1e-300)
        unseen = np.divide(sums, counts, np.full(len(sums), mean), where=counts > 0)
        return cls(model, rows.table.n_columns), errors.y[:, 0] / (unseen + least)

    def of(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """(n_rows, 1). Columns that a stream has gained since it was learnt are left out."""
        if self.model.trees and table.n_columns > self.n_columns:
            kept = [*range(self.n_columns - 1), table.n_columns - 1]
            table = Table.from_csr(table.to_csr()[:, kept].sorted_indices(), table.n_levels[kept])
        return _predicted(self.model, table, n_jobs)

    def scores(self, errors: Rows, n_jobs: int | None) -> np.ndarray:
        return (errors.y / self.of(errors.table, n_jobs))[:, 0]

    @property
    def mean(self) -> float:
        roots = (tree.weight * tree.array("value")[0, 0] for tree in self.model.trees)
        return float(self.model.baseline[0] + sum(roots))

    def state(self) -> dict[str, Any]:
        return {"model": ensemble_state(self.model), "n_columns": self.n_columns}

    @classmethod
    def restore(cls, state: Any, n_columns_of_model: int) -> Self:
        n_columns = checked_int(state, "n_columns", 0, n_columns_of_model + 1)
        model = load_ensemble(checked(state, "model", dict), n_columns)
        require((model.link, model.n_outputs) == (IDENTITY, 1), "its spread is amiss")
        return cls(model, n_columns)


def errors_of(model: Ensemble, rows: Rows, n_jobs: int | None) -> Rows:
    """Rows with the model's prediction as one more column, and its error as their target."""
    raw = model.raw(rows.table, thread_count(n_jobs, model.work(rows.table)))
    predictions = model.link.inverse(raw if rows.offset is None else raw + rows.offset)
    group = None if rows.group is None else rows.group.copy()
    table = beside(rows.table, predictions)
    return Rows(table, rows.y - predictions, rows.weight.copy(), group=group)


def beside(table: Table, predictions: np.ndarray) -> Table:
    n_levels = np.append(table.n_levels, np.int32(0))
    if table.is_sparse:
        return Table.from_csr(sparse.hstack([table.to_csr(), predictions], "csr"), n_levels)
    return Table(np.hstack([table.values, predictions]), n_levels)


def _predicted(model: Ensemble, table: Table, n_jobs: int | None) -> np.ndarray:
    return model.predict(table, thread_count(n_jobs, model.work(table)))


def _largest_usual(sizes: np.ndarray) -> float:
    """The size beyond which errors are wild. If all the others are 0, none is."""
    rank = max(0, len(sizes) - 1 - math.ceil(WILD_SHARE * len(sizes)))
    return float(np.partition(sizes, rank)[rank] or np.inf)
