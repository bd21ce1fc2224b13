"""What "auto" means for `min_samples_split` and `smoothing`: a small forest tries each value.

Noisy tables want large, smoothed leaves and clean ones want single rows. A few trees are grown in
full on a sample, and scored on held-out rows as if each regularization had held them back.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skforest import _holdout
from skforest._data.rows import Rows
from skforest._data.tasks import Task
from skforest._forest.grower import (
    WORK_PER_ROW,
    ForestGrower,
    empty_trees,
    tree_seeds,
    usual_weight,
)
from skforest._forest.packing import working_copy
from skforest._forest.settings import ForestSettings, Shape
from skforest._kernels.forest.pilot import regularized_losses
from skforest._threads import thread_count


class Regularization(NamedTuple):
    min_samples_split: int
    smoothing: float


# The last few are for rows that come in groups, of which a leaf should hold many.
SPLITS = (2, 4, 10, 20, 40, 80, 160, 320, 640, 1280)
SMOOTHINGS = (0.05, 0.4, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 40.0, 80.0)
LADDER = list(map(Regularization, SPLITS, SMOOTHINGS))
DEFAULT = Regularization(2, 0.3)  # for rows too few or too alike to tell
# More rows and trees choose more surely, and cost time that a small fit notices.
SAMPLE_SHARE, SMALLEST_SAMPLE, MOST_ROWS = 0.25, 7500, 30_000
HELD_OUT_SHARE = 0.2
ENOUGH_HELD_OUT = 750  # rows; a smaller table gets several folds
N_TREES, FEWEST_TREES_PER_FOLD = 6, 4
# The choice is made for a forest of this size, so that `n_estimators` does not change a tree.
USUAL_TREES = 64
# Larger leaves must lead by so many standard errors. The whole table has more to learn than the
# sample, and leaves that are too large cost more than leaves that are too small.
LEAD = 0.5


def choose(batch: Rows, settings: ForestSettings, task: Task, seed: int) -> Regularization:
    """The one that does best on held-out rows. It counts only where the settings say "auto"."""
    if "auto" not in (settings.min_samples_split, settings.smoothing):
        return DEFAULT
    held_counts = _holdout.held_counts(batch, HELD_OUT_SHARE, seed, settings.cv)
    folds = _folds(batch, held_counts, settings.cv, task, seed)
    if not folds:
        return DEFAULT
    # The ladder counts rows or, in a frequency table, observations. The trees count weight.
    shape, row_weight = settings.shape(batch, task), usual_weight(batch)
    ladder = np.array(LADDER) * ([batch.weight.mean(), row_weight] if held_counts is None else 1)
    ladder[0, 0] = 0
    if settings.min_samples_split != "auto" or held_counts is not None:
        ladder[:, 0] = 0  # the trees obey it already
    if settings.smoothing != "auto":
        ladder[:, 1] = settings.smoothing * row_weight
    n_trees = max(FEWEST_TREES_PER_FOLD, N_TREES // len(folds))
    seeds = tree_seeds(seed + 1, n_trees * len(folds)).reshape(-1, n_trees)
    # Its trees learn no more rows than the real ones, or its leaves might be too large for those.
    most_rows = settings.keep_rate(len(batch)) * len(batch)
    losses = np.concatenate(
        [
            _losses(*fold, most_rows, ladder, settings, shape, own_seeds)
            for fold, own_seeds in zip(folds, seeds, strict=True)
        ]
    )
    excess = losses - losses[:, [losses.sum(axis=0).argmin()]]
    if not excess.any():
        return DEFAULT
    excess /= np.abs(excess).max()  # lest the squares overflow
    excess[excess.argmax(axis=0), np.arange(len(LADDER))] = 0  # no one row decides against a rung
    best = LADDER[np.argmax(excess.sum(axis=0) <= LEAD * excess.std(axis=0) * len(excess) ** 0.5)]
    return best if held_counts is None else Regularization(2, best.smoothing / row_weight)


def parameters(batch: Rows, settings: ForestSettings, task: Task, seed: int) -> dict[str, Any]:
    """The values that the pilot gives to the settings that are "auto"."""
    return automatic(settings, choose(batch, settings, task, seed))


def resolve(settings: ForestSettings, regularization: Regularization) -> ForestSettings:
    """The settings with the regularization's values for those that are "auto"."""
    return replace(settings, **automatic(settings, regularization))


def automatic(settings: ForestSettings, regularization: Regularization) -> dict[str, Any]:
    return {k: v for k, v in regularization._asdict().items() if getattr(settings, k) == "auto"}


def _folds(
    batch: Rows, held_counts: np.ndarray | None, cv: object, task: Task, seed: int
) -> list[tuple[Rows, Rows]]:
    """Rows to learn and rows to score, from a sample of the batch."""
    size = min(max(SMALLEST_SAMPLE, int(SAMPLE_SHARE * len(batch))), MOST_ROWS)
    if task.classes is None:
        batch = _holdout.tamed(batch)
    if held_counts is not None:
        weights = batch.weight - held_counts, held_counts
        learnt, held_out = (replace(batch, weight=weight).take(weight > 0) for weight in weights)
        return [(learnt, held_out)]
    if not isinstance(cv, str):
        given = _holdout.folds(batch, seed, strata=task.strata(batch.y), cv=cv)
        drawn = partial(_holdout.sample, size=size, seed=seed)
        return [(drawn(batch.take(a)), drawn(batch.take(b))) for a, b in given]
    if len(batch) < _holdout.FEWEST_ROWS:
        return []
    rows = _holdout.sample(batch, size, seed)
    strata = task.strata(rows.y)
    folds = _holdout.folds(rows, seed, share=HELD_OUT_SHARE, enough=ENOUGH_HELD_OUT, strata=strata)
    return [(rows.take(learnt), rows.take(held_out)) for learnt, held_out in folds]


def _losses(
    learnt: Rows,
    held_out: Rows,
    most_rows: float,
    ladder: np.ndarray,
    settings: ForestSettings,
    shape: Shape,
    seeds: np.ndarray,
) -> np.ndarray:
    """(held-out row, regularization): the squared error that a forest of the usual size makes."""
    rules = resolve(settings, LADDER[0]).rules(shape, len(learnt))
    keep_rate = min(1.0, most_rows / len(learnt))
    rules = replace(rules, keep_rate=keep_rate, bootstrap=False, is_last=True)
    trees = empty_trees(len(seeds), shape.n_values, 0)
    copy = working_copy(learnt, shape, int(seeds[0]), settings.n_jobs)
    ForestGrower.of(trees, seeds, settings, shape).learn(learnt, rules, settings.n_jobs, copy)
    n_threads = thread_count(settings.n_jobs, len(held_out) * len(trees) * WORK_PER_ROW)
    error, variance = regularized_losses(trees, held_out, rules, ladder, n_threads)
    return held_out.weight[:, None] * (error + variance * (1 / USUAL_TREES - 1 / len(trees)))
