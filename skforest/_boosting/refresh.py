"""Learn new rows in the leaves that a boosted model has, by a damped Newton step.

Every tree sees the same error, so the leaves' own steps add up to far too much. A line search
damps them: it weighs what the new rows gain against how far a sample of the old rows is moved.
"""

from dataclasses import replace

import numpy as np

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._kernels.boosting.refresh import Refresher
from skforest._learner import joined, pieces
from skforest._losses.base import Loss
from skforest._model.ensemble import Ensemble
from skforest._threads import thread_count

# A step takes this share of the rows seen, within bounds. Smaller steps learn a little more.
STEP_SHARE = 1 / 50
FEWEST_ROWS, MOST_ROWS = 50, 2048
# Rows added to a leaf's weight, so that a small leaf does not follow each new row.
RIDGE_ROWS = 20
# The old rows are not fitted perfectly, so moving them costs this many times less than it seems
# to. More learns faster from a long or drifting stream, and follows more noise in a short one.
BOLDNESS = 5.0
# The most of its own step that a leaf takes, in a model of many rounds.
LONGEST = 0.2


def refreshed(
    model: Ensemble, loss: Loss, block: Rows, old: Rows, n_seen: float, n_jobs: int | None
) -> Refresher:
    """The new leaves, ready to commit. `old` is weighted to stand for `n_seen` learnt rows."""
    rows, n_old = joined([old, block]), len(old)
    leaves = model.apply(rows.table, thread_count(n_jobs, model.work(rows.table)))
    refresher = Refresher(model.trees, leaves, model.n_outputs, n_old)
    rows = replace(rows, table=Table(np.empty((len(rows), 0)), rows.table.n_levels))
    size = int(min(max(FEWEST_ROWS, STEP_SHARE * n_seen), MOST_ROWS))
    for piece in pieces(block, size, loss.task):
        start, end = n_old + piece.start, n_old + piece.stop
        both = rows.take(np.append(np.arange(start, end), np.arange(n_old)))
        _step(refresher, model, loss, both, start, end)
    return refresher


def decay(model: Ensemble, factor: float) -> None:
    """Multiply the weights of a model that is not in service."""
    no_leaves = np.zeros((0, len(model.trees)), np.int32)
    Refresher(model.trees, no_leaves, model.n_outputs, 0).commit(factor)


def _step(
    refresher: Refresher, model: Ensemble, loss: Loss, rows: Rows, start: int, end: int
) -> None:
    """`rows` are the refresher's from `start` to `end`, and then the old ones."""
    n, weight = end - start, rows.weight[:, None]
    raw = np.tile(model.baseline, (len(rows), 1))
    refresher.add_values(start, end, raw)
    g, h = loss.derivatives(rows, raw)
    if loss.leaf_quantiles is not None:
        h *= loss.curvature(np.average(loss.values(rows, raw), weights=rows.weight))
    g, h = np.ascontiguousarray(g[:n] * weight[:n]), h * weight
    means = h.sum(axis=0) / weight.sum()
    ridge = weight[:n].mean() * (RIDGE_ROWS * means.sum() + (loss.task.classes is not None))
    refresher.weigh(start, rows.weight[:n])
    h[n:] /= BOLDNESS

    moves = refresher.try_step(start, g, means, ridge)
    with np.errstate(all="ignore"):
        share = -(g * moves[:n]).sum() / (h * moves * moves).sum()
    if not 0 < share < np.inf:
        return
    longest = max(LONGEST, model.n_outputs / len(model.trees))
    share = min(share, longest, _farthest(loss, moves).min())

    # That share depends on the new targets: a rare class's rows get a longer step than its absence
    # does, which would inflate its chances. So a step in a direction that does not depend on them
    # takes each output's level to where it belongs. It is no longer than the step that it mends.
    even = np.ascontiguousarray(h[:n])
    shifts = refresher.try_step(start, even, means, ridge)
    slopes = (g * shifts[:n]).sum(axis=0) + share * (h * moves * shifts).sum(axis=0)
    with np.errstate(all="ignore"):
        levels = np.nan_to_num(-slopes / (h * shifts * shifts).sum(axis=0), posinf=0, neginf=0)
    reach = np.minimum(share, _farthest(loss, shifts))
    refresher.step(start, share * g + np.clip(levels, -reach, reach) * even, means, ridge)


def _farthest(loss: Loss, moves: np.ndarray) -> np.ndarray:
    """By output, the most of these moves to take. Behind a link, a raw score moves by at most 1."""
    with np.errstate(divide="ignore"):
        return (np.inf if loss.max_step == np.inf else 1) / np.abs(moves).max(axis=0)
