"""The search for derived columns that help on held-out rows.

A quick model's errors on rows that it has not learnt are what trees miss. Each candidate is tested
against those errors, which is cheap. Those that pass are then tried together in a new quick model,
and kept if it does better. Ranking candidates by the trees' gain would repeat what those know, and
without the trial a cross-fitted mean can hint at a row's fold, and so at its target.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from skforest import _holdout
from skforest._boosting import fitting
from skforest._boosting.local import LocalShard
from skforest._boosting.settings import Settings
from skforest._data.classification import Labels
from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._data.tasks import Regression, Task
from skforest._derived import candidates
from skforest._derived.recipes import Linear, Recipe, quantiles
from skforest._derived.screening import screened
from skforest._holdout import Fold
from skforest._kernels.common.tree import Tree
from skforest._losses.choice import loss_for

# Of more rows than this, a sample is searched.
MOST_ROWS = 100_000
# Folds for cross-fitting. More give values nearer to `transform`'s, but hint more at the targets.
N_FOLDS = 5
# The share of rows in each fold that judges. Folds are added until so many rows are held out.
JUDGED_SHARE, ENOUGH_JUDGED = 1 / 3, 40_000
QUICK = Settings(n_estimators=200, learning_rate=0.2, early_stopping=True, n_iter_no_change=12)
# A trial must lower the loss by this many standard errors.
MARGIN = 1


def cross_fitting_folds(rows: Rows, seed: int) -> list[Fold]:
    """With time stamps a row's values come from earlier rows, and else from the other folds."""
    if rows.time is None or rows.time.min() == rows.time.max():
        return _holdout.folds(rows, seed, share=1 / N_FOLDS, enough=len(rows))
    period = quantiles(rows.time, 2 * N_FOLDS).searchsorted(rows.time, "right")
    later = np.unique(period)[1:]
    return [Fold(np.flatnonzero(period < p), np.flatnonzero(period == p)) for p in later]


def search(
    rows: Rows,
    kinds: np.ndarray,
    zones: Mapping[int, str],
    excluded: Collection[int],
    seed: int,
    n_jobs: int | None,
) -> list[Recipe]:
    """The recipes to keep, not yet fitted. None of them reads an `excluded` column.

    `rows.y` is numbers, and `kinds` are the schema's.
    """
    rows = _holdout.sample(rows, MOST_ROWS, seed)
    folds = _holdout.folds(rows, seed, share=JUDGED_SHARE, enough=ENOUGH_JUDGED)
    if len(rows) < _holdout.FEWEST_ROWS or not folds:
        return []
    judge, table, n_outputs = _Judge(rows, folds, seed, n_jobs), rows.table, rows.y.shape[1]
    # These are not screened: among the rows learnt, the time itself stands in for them.
    parts = candidates.calendar_parts(table, kinds, zones)
    best = judge.better(judge.trial([]), [p for p in parts if p.columns[0] not in excluded])
    columns, pairs = candidates.interactions(best.trees, table.n_columns, excluded)
    # Each kind has a trial of its own, so that one that harms does not sink one that helps.
    for found in (
        candidates.arithmetic(table, kinds, columns, pairs),
        candidates.of_levels(table, n_outputs, columns, pairs),
        candidates.of_bins(table, kinds, n_outputs, pairs),
    ):
        values = ((recipe, judge.held_out_values(recipe)) for recipe in found)
        best = judge.better(best, screened(values, best.predictions, best.errors))
    if len(columns) > 1:
        best = judge.better(best, [Linear(tuple(columns), output) for output in range(n_outputs)])
    return best.recipes


@dataclass(frozen=True)
class _Trial:
    """Quick models with some derived columns, and how they did on the held-out rows."""

    recipes: list[Recipe]
    trees: list[Tree]
    predictions: np.ndarray  # (n_held_out, n_outputs)
    errors: np.ndarray  # the same shape, times the rows' weights
    losses: np.ndarray


class _Judge:
    """Treats each fold as a user would: `fit_transform` on its learnt rows, then `transform`."""

    def __init__(self, rows: Rows, folds: list[Fold], seed: int, n_jobs: int | None) -> None:
        rows, n_outputs = replace(rows, weight=rows.weight / rows.weight.mean()), rows.y.shape[1]
        if np.isin(rows.y, (0, 1)).all():
            self._task: Task = Labels(n_outputs)
            self._settings = replace(QUICK, n_jobs=n_jobs, loss="log_loss")
        else:
            self._task, self._settings = Regression(n_outputs), replace(QUICK, n_jobs=n_jobs)
            spread = rows.y.std(axis=0)
            rows.y = (rows.y - rows.y.mean(axis=0)) / np.where(spread, spread, 1)
        self._rows, self._folds, self._seed = rows, folds, seed
        self._held_out = np.concatenate([fold.held_out for fold in folds])
        self._sides = [(rows.take(learnt), rows.take(held_out)) for learnt, held_out in folds]
        self._inner = [cross_fitting_folds(learnt, seed) for learnt, _ in self._sides]
        self._columns: dict[tuple[Recipe, int], tuple[np.ndarray, np.ndarray]] = {}

    def held_out_values(self, recipe: Recipe) -> np.ndarray:
        return recipe.cross_fitted(self._rows, self._folds)[self._held_out]

    def better(self, best: _Trial, added: list[Recipe]) -> _Trial:
        """The trial with these columns too if it is clearly better, or else `best`."""
        if not added:
            return best
        trial = self.trial(best.recipes + added)
        gains = best.losses - trial.losses
        return trial if gains.mean() > MARGIN * gains.std() / np.sqrt(len(gains)) else best

    def trial(self, recipes: list[Recipe]) -> _Trial:
        settings, trees, outputs = self._settings, [], []
        for fold, sides in enumerate(self._sides):
            added = [self._column(recipe, fold) for recipe in recipes]
            learnt, held = (_widened(rows, [c[at] for c in added]) for at, rows in enumerate(sides))
            loss = loss_for(self._task, settings).resolved(learnt)
            shard = LocalShard(learnt, loss, settings.n_jobs, validation=held)
            model = fitting.fit(shard, settings, self._seed).model
            trees += model.trees
            outputs.append(model.predict(held.table, 1)[:, -self._task.n_values :])
        predictions = np.concatenate(outputs)
        misses = self._rows.y[self._held_out] - predictions
        errors = misses * self._rows.weight[self._held_out, None]
        return _Trial(recipes, trees, predictions, errors, (errors * misses).sum(axis=1))

    def _column(self, recipe: Recipe, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """For the fold's learnt rows, and for its held-out ones."""
        if (recipe, fold) not in self._columns:
            learnt, held = self._sides[fold]
            self._columns[recipe, fold] = (
                recipe.cross_fitted(learnt, self._inner[fold]),
                recipe.fitted(learnt).values(held.table),
            )
        return self._columns[recipe, fold]


def _widened(rows: Rows, columns: Sequence[np.ndarray]) -> Rows:
    values = np.ascontiguousarray(np.column_stack([rows.table.values, *columns]))
    return replace(rows, table=Table(values, np.pad(rows.table.n_levels, (0, len(columns)))))
