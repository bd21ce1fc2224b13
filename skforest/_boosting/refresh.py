"""Learn new rows in the leaves that a boosted model has, by a damped Newton step.

Every tree sees the same error, so the leaves' own steps add up to far too much. A line search
damps them: it weighs what the new rows gain against how far a sample of the old rows is moved.
The search is made on the steps before. A length that depended on a step's own targets would be
greater for a rare class than against it, and so inflate its chances.
"""

from dataclasses import replace
from typing import NamedTuple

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
STEP_ROWS = 50, 2048
# The half-life of the line search's sums, as a share of the rows seen. Longer is steadier.
SEARCH_SHARE = 1 / 8
# Rows added to a leaf's weight, so that a small leaf does not follow each new row.
RIDGE_ROWS = 20
# The old rows are not fitted perfectly, so moving them costs this many times less than it seems
# to. More learns faster from a long or drifting stream, and follows more noise in a short one.
BOLDNESS = 5.0
# The most of its own step that a leaf takes, in a model of many rounds.
LONGEST = 0.2


class LineSearch(NamedTuple):
    """Fading sums over earlier steps. A share s of those would have gained s gain - s² cost / 2."""

    gain: float = 0.0
    cost: float = 0.0


def refreshed(
    model: Ensemble,
    loss: Loss,
    block: Rows,
    old: Rows,
    n_seen: float,
    search: LineSearch,
    n_jobs: int | None,
) -> tuple[Refresher, LineSearch]:
    """The new leaves, ready to commit. `old` is weighted to stand for `n_seen` learnt rows."""
    rows, n_old = joined([old, block]), len(old)
    leaves = model.apply(rows.table, thread_count(n_jobs, model.work(rows.table)))
    refresher = Refresher(model.trees, leaves, model.n_outputs, n_old)
    rows = replace(rows, table=Table(np.empty((len(rows), 0)), rows.table.n_levels))
    size = int(np.clip(STEP_SHARE * n_seen, *STEP_ROWS))
    for piece in pieces(block, size, loss.task):
        start, end = n_old + piece.start, n_old + piece.stop
        both = rows.take(np.append(np.arange(start, end), np.arange(n_old)))
        own = _step(refresher, model, loss, both, start, end, search)
        left = 2 ** -((end - start) / (SEARCH_SHARE * n_seen + 1))
        search = LineSearch(left * search.gain + own.gain, left * search.cost + own.cost)
    return refresher, search


def decay(model: Ensemble, factor: float) -> None:
    """Multiply the weights of a model that is not in service."""
    no_leaves = np.zeros((0, len(model.trees)), np.int32)
    Refresher(model.trees, no_leaves, model.n_outputs, 0).commit(factor)


def _step(
    refresher: Refresher,
    model: Ensemble,
    loss: Loss,
    rows: Rows,
    start: int,
    end: int,
    earlier: LineSearch,
) -> LineSearch:
    """`rows` are the refresher's from `start` to `end`, and then the old ones."""
    n, weight = end - start, rows.weight[:, None]
    raw = np.tile(model.baseline, (len(rows), 1))
    refresher.add_values(start, end, raw)
    g, h = loss.derivatives(rows, raw)
    if loss.leaf_quantiles is not None:
        h *= loss.curvature(np.average(loss.values(rows, raw), weights=rows.weight))
    g, h = np.ascontiguousarray(g[:n] * weight[:n]), h * weight
    means = h.sum(axis=0) / weight.sum()
    ridge = weight[:n].mean() * (RIDGE_ROWS * means.sum() + loss.least_ridge(rows))
    refresher.weigh(start, rows.weight[:n])

    moves = refresher.try_step(start, g, means, ridge)
    with np.errstate(all="ignore"):
        gain, costs = -(g * moves[:n]).sum(), (h * moves * moves).sum(axis=1)
        best = gain / (costs[:n].sum() + costs[n:].sum() / BOLDNESS)
        if not (gain > 0 and 0 < best < np.inf):
            return LineSearch()
        # Behind a link the loss is far from quadratic once a raw score has moved by 1.
        farthest = (np.inf if loss.max_step == np.inf else 1) / np.abs(moves).max()
        best = min(best, farthest, max(LONGEST, model.n_outputs / len(model.trees)))
        share = earlier.gain / earlier.cost if earlier.cost else best
        share = min(share, gain / costs[:n].sum(), 2 * farthest)  # lest it overshoot
    refresher.step(start, share * g, means, ridge)
    return LineSearch(float(gain), float(gain / best))
