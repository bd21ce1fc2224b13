"""Learn new rows in the leaves that a boosted model has, by a damped Newton step.

Every tree sees the same error, so the leaves' own steps add up to far too much. A line search
damps them: it weighs what the new rows gain against how far a sample of the old rows is moved.
"""

import numpy as np

from skforest._data.rows import Rows
from skforest._kernels.boosting.leaves import settle
from skforest._kernels.boosting.refresh import Refresher, reweigh
from skforest._losses.base import Loss
from skforest._model.ensemble import Ensemble
from skforest._threads import thread_count

# A step takes this share of the rows seen, within bounds. Smaller steps learn a little more.
STEP_SHARE = 1 / 50
FEWEST_ROWS, MOST_ROWS = 50, 2048
# Rows added to a leaf's weight, so that a small leaf does not follow each new row.
RIDGE_ROWS = 20
# The old rows are not fitted perfectly, so moving them costs less than it seems to.
BOLDNESS = 2.0
# The most of its own step that a leaf takes, in a model of many rounds.
LONGEST = 0.2


def refresh(
    model: Ensemble, loss: Loss, block: Rows, old: Rows, n_seen: float, n_jobs: int | None
) -> None:
    """`old` is weighted to stand for all that the model has learnt, which is `n_seen` rows."""
    rows = Rows.concatenate([old, block])
    leaves = model.apply(rows.table, thread_count(n_jobs, model.work(rows.table)))
    refresher = Refresher(model.trees, np.ascontiguousarray(leaves.T), model.n_outputs)
    size = int(min(max(FEWEST_ROWS, STEP_SHARE * n_seen), MOST_ROWS))
    for start in range(len(old), len(rows), size):
        new = np.arange(start, min(start + size, len(rows)), dtype=np.int32)
        _step(refresher, model, loss, rows, new, np.arange(len(old), dtype=np.int32))
    model.stamp += 1


def finish(model: Ensemble, factor: float, directions: np.ndarray | None) -> None:
    """Decay the weights by `factor`, and put the trees in order after their leaves have moved."""
    reweigh(model.trees, factor)
    for tree in model.trees if directions is not None else ():
        settle(tree, directions)


def _step(
    refresher: Refresher, model: Ensemble, loss: Loss, rows: Rows, new: np.ndarray, old: np.ndarray
) -> None:
    both, n = np.concatenate([new, old]), len(new)
    part, weight = rows.take(both), rows.weight[both, None]
    raw = np.tile(model.baseline, (len(both), 1))
    refresher.add_values(both, raw)
    g, h = loss.derivatives(part, raw)
    if loss.leaf_quantiles is not None:
        h *= loss.curvature(np.average(loss.values(part, raw), weights=weight[:, 0]))
    g, h = np.ascontiguousarray(g[:n] * weight[:n]), h * weight
    means = h.sum(axis=0) / weight.sum()
    ridge = weight[:n].mean() * (RIDGE_ROWS * means.sum() + (loss.task.classes is not None))
    refresher.weigh(new, rows.weight[new])

    moves = refresher.try_step(both, g, means, ridge)
    with np.errstate(all="ignore"):
        costs = (h * moves * moves).sum(axis=1)
        share = -(g * moves[:n]).sum() / (costs[:n].sum() + costs[n:].sum() / BOLDNESS)
        farthest = np.inf if loss.link == "identity" else 1 / np.abs(moves).max()
    if 0 < share < np.inf:
        share = min(share, farthest, max(LONGEST, model.n_outputs / len(model.trees)))
        refresher.step(new, share * g, means, ridge)
