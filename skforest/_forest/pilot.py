"""What "auto" means for `min_samples_split` and `smoothing`: a small forest tries each value.

Noisy tables want large, smoothed leaves and clean ones want single rows. A few trees are grown
in full on a sample, and scored on other rows as if they had been held back by each regularization.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skforest._data.rows import Rows
from skforest._forest.grower import WORK_PER_ROW, ForestGrower, empty_trees, tree_seeds
from skforest._forest.settings import ForestSettings, Shape
from skforest._kernels.forest.pilot import restrained_losses
from skforest._threads import thread_count


class Regularization(NamedTuple):
    min_samples_split: int
    smoothing: float


LADDER = [
    Regularization(*pair) for pair in [(2, 0.05), (4, 0.4), (10, 1), (20, 2), (40, 3), (80, 5)]
]
DEFAULT = Regularization(2, 0.3)  # for rows too few or too alike to tell
FEWEST_ROWS = 500
# More rows and trees choose more surely, and cost time that a small fit notices.
MOST_ROWS = 7500
HELD_OUT_SHARE = 0.2
N_TREES = 6
# The choice is made for a forest of this size, so that `n_estimators` does not change a tree.
USUAL_TREES = 64


def choose(batch: Rows, settings: ForestSettings, shape: Shape, seed: int) -> Regularization:
    if len(batch) < FEWEST_ROWS or "auto" not in (settings.min_samples_split, settings.smoothing):
        return DEFAULT
    rows = np.random.default_rng(seed).choice(len(batch), min(len(batch), MOST_ROWS), replace=False)
    n_held_out = int(HELD_OUT_SHARE * len(rows))
    held_out, learnt = (_unweighted(batch, part) for part in np.split(rows, [n_held_out]))
    rules = resolve(settings, LADDER[0]).rules(shape, len(learnt))
    rules.update({"keep_rate": 1.0, "bootstrap": False})
    trees = empty_trees(N_TREES, shape.n_values, 0)
    ForestGrower.of(trees, tree_seeds(seed + 1, N_TREES), settings, shape).learn(
        learnt, rules, settings.n_jobs
    )
    ladder = np.array(LADDER, float)
    if settings.min_samples_split != "auto":
        ladder[:, 0] = 0  # the trees obey it already
    if settings.smoothing != "auto":
        ladder[:, 1] = settings.smoothing
    n_threads = thread_count(settings.n_jobs, n_held_out * N_TREES * WORK_PER_ROW)
    error, variance = restrained_losses(trees, held_out, rules, ladder, n_threads)
    losses = error + variance * (1 / USUAL_TREES - 1 / N_TREES)
    return LADDER[losses.argmin()] if np.ptp(held_out.y, axis=0).any() else DEFAULT


def resolve(settings: ForestSettings, regularization: Regularization) -> ForestSettings:
    """The settings with the regularization's values for those that are "auto"."""
    values = regularization._asdict()
    return replace(settings, **{k: v for k, v in values.items() if getattr(settings, k) == "auto"})


def _unweighted(batch: Rows, rows: np.ndarray) -> Rows:
    return replace(batch.take(np.sort(rows)), weight=np.ones(len(rows)))
