"""What "auto" means for `min_samples_split` and `smoothing`: a small forest tries each value.

Noisy tables want large, smoothed leaves and clean ones want single rows. A few trees are grown in
full on a sample, and scored on held-out rows as if each regularization had held them back.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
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
SAMPLE_SHARE, FEWEST_ROWS, MOST_ROWS = 0.25, 7500, 30_000
HELD_OUT_SHARE = 0.2
ENOUGH_HELD_OUT = 750  # rows; a smaller table gets several folds
N_TREES, FEWEST_TREES_PER_FOLD = 6, 4
# The choice is made for a forest of this size, so that `n_estimators` does not change a tree.
USUAL_TREES = 64
# Larger leaves must lead by so many standard errors. The whole table has more to learn than the
# sample, and leaves that are too large cost more than leaves that are too small.
LEAD = 0.5
# A lone wild target would make all else look like noise. So the pilot clips targets that lie more
# than so many spans outside the span of the others, which leaves out this share at either end.
WILD_SPANS, TAIL_SHARE = 10, 0.005


def choose(batch: Rows, settings: ForestSettings, task: Task, seed: int) -> Regularization:
    """The one that does best on held-out rows. It counts only where the settings say "auto"."""
    if "auto" not in (settings.min_samples_split, settings.smoothing):
        return DEFAULT
    rng, shape = np.random.default_rng(seed), settings.shape(batch, task)
    sample = _sample(batch, rng)
    has_counts = _holdout.weights_are_counts(sample, task.strata(sample.y))
    # The trees count observations, where the settings count rows of the usual weight.
    row_size = usual_weight(batch) if has_counts else 1.0
    ladder = np.array(LADDER, float)
    if settings.min_samples_split != "auto" or has_counts:
        ladder[:, 0] = 0  # the trees obey it already
    if settings.smoothing != "auto":
        ladder[:, 1] = settings.smoothing * row_size
    folds = list(_folds(batch, sample, settings.cv, task, has_counts, rng))
    if not folds:
        return DEFAULT
    if task.classes is None:
        bounds = _tame_bounds(sample.y)
        folds = [(_clipped(learnt, bounds), _clipped(held, bounds)) for learnt, held in folds]
    n_trees = max(FEWEST_TREES_PER_FOLD, N_TREES // len(folds))
    seeds = tree_seeds(seed + 1, n_trees * len(folds)).reshape(-1, n_trees)
    losses = np.concatenate(
        [
            _losses(*fold, ladder, settings, shape, own_seeds)
            for fold, own_seeds in zip(folds, seeds, strict=True)
        ]
    )
    excess = losses - losses[:, [losses.sum(axis=0).argmin()]]
    if not excess.any():
        return DEFAULT
    excess /= np.abs(excess).max()  # lest the squares overflow
    best = LADDER[np.argmax(excess.sum(axis=0) <= LEAD * excess.std(axis=0) * len(excess) ** 0.5)]
    return Regularization(2, best.smoothing / row_size) if has_counts else best


def parameters(batch: Rows, settings: ForestSettings, task: Task, seed: int) -> dict[str, Any]:
    """The values that the pilot gives to the settings that are "auto"."""
    return automatic(settings, choose(batch, settings, task, seed))


def resolve(settings: ForestSettings, regularization: Regularization) -> ForestSettings:
    """The settings with the regularization's values for those that are "auto"."""
    return replace(settings, **automatic(settings, regularization))


def automatic(settings: ForestSettings, regularization: Regularization) -> dict[str, Any]:
    return {k: v for k, v in regularization._asdict().items() if getattr(settings, k) == "auto"}


def _sample(batch: Rows, rng: np.random.Generator) -> Rows:
    """Runs of neighbours, so that rows that are alike stay as many together as they were."""
    size = min(max(FEWEST_ROWS, int(SAMPLE_SHARE * len(batch))), MOST_ROWS)
    if len(batch) <= size:
        return batch
    n_runs = math.isqrt(size)
    length, spacing = size // n_runs, len(batch) // n_runs
    starts = np.arange(n_runs) * spacing + rng.integers(spacing - length + 1, size=n_runs)
    rows = (starts[:, None] + np.arange(length)).ravel()
    if batch.group is not None:
        rows = np.sort(batch.group.argsort(kind="stable")[rows])
    return batch.take(rows)


def _tame_bounds(y: np.ndarray) -> np.ndarray:
    """The least and the greatest value of each target that is not wild."""
    n_tail = min(math.ceil(TAIL_SHARE * len(y)), (len(y) - 1) // 2)
    low, high = np.sort(y, axis=0)[[n_tail, -1 - n_tail]]
    reach = np.where(high > low, WILD_SPANS * (high - low), np.inf)
    return np.array([low - reach, high + reach])


def _clipped(rows: Rows, bounds: np.ndarray) -> Rows:
    return replace(rows, y=rows.y.clip(*bounds))


def _folds(
    batch: Rows, sample: Rows, cv: object, task: Task, has_counts: bool, rng: np.random.Generator
) -> Iterator[tuple[Rows, Rows]]:
    """Rows to learn and rows to score. Their weights are 1, unless they are counts."""
    is_free = isinstance(cv, str) and batch.group is None and batch.time is None
    if has_counts and is_free:  # part the observations of each row, not the rows
        held = rng.binomial(sample.weight.astype(np.int64), HELD_OUT_SHARE).astype(float)
        sides = [replace(sample, weight=w).take(w > 0) for w in (sample.weight - held, held)]
        if all(map(len, sides)):
            yield sides[0], sides[1]
        return
    rows = sample if isinstance(cv, str) else batch
    strata, seed = task.strata(rows.y), int(rng.integers(2**31))
    for fold in _holdout.folds(
        rows, seed, share=HELD_OUT_SHARE, enough=ENOUGH_HELD_OUT, strata=strata, cv=cv
    ):
        sides = [rows.take(side) for side in fold]
        if rows is not sample:
            sides = [_sample(side, rng) for side in sides]
        if not has_counts:
            sides = [replace(side, weight=np.ones(len(side))) for side in sides]
        yield sides[0], sides[1]


def _losses(
    learnt: Rows,
    held_out: Rows,
    ladder: np.ndarray,
    settings: ForestSettings,
    shape: Shape,
    seeds: np.ndarray,
) -> np.ndarray:
    """(held-out row, regularization): the squared error that a forest of the usual size makes."""
    rules = resolve(settings, LADDER[0]).rules(shape, len(learnt))
    rules = replace(rules, keep_rate=1.0, bootstrap=False, is_last=True)
    trees = empty_trees(len(seeds), shape.n_values, 0)
    copy = working_copy(learnt, shape, int(seeds[0]), settings.n_jobs)
    ForestGrower.of(trees, seeds, settings, shape).learn(learnt, rules, settings.n_jobs, copy)
    n_threads = thread_count(settings.n_jobs, len(held_out) * len(trees) * WORK_PER_ROW)
    error, variance = regularized_losses(trees, held_out, rules, ladder, n_threads)
    return held_out.weight[:, None] * (error + variance * (1 / USUAL_TREES - 1 / len(trees)))
