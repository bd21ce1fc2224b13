"""The best constant, which a boosted model starts from."""

import numpy as np

from skforest._boosting.shard import Shard, Summary

MOST_STEPS = 60
# The search ends when its step is this share of the constant.
TOLERANCE = 1e-7


def best_baseline(shard: Shard, summary: Summary) -> np.ndarray:
    """In closed form where there is one. Otherwise, where the gradients sum to 0."""
    loss = shard.loss
    start = loss.best_constant(summary.means, summary.n_rows)
    if loss.leaf_quantiles is not None or (loss.has_closed_form and not summary.has_offsets):
        return start
    return _zero_of_gradient(shard, start)


def _zero_of_gradient(shard: Shard, start: np.ndarray) -> np.ndarray:
    """Newton's method, for each output. One whose gradient never turns keeps its start.

    A step may at most triple the distance from 0, lest it overflow an exponential. Once the zero
    is bracketed, a step that would leave the bracket halves it instead.
    """
    raw, low, high = start, np.full_like(start, -np.inf), np.full_like(start, np.inf)
    for _ in range(MOST_STEPS):
        gradient, hessian = shard.derivative_sums(raw)
        reach = np.maximum(1, 2 * np.abs(raw))
        step = -gradient / np.maximum(hessian, np.abs(gradient) / reach + 1e-300)
        is_settled = np.abs(step) <= TOLERANCE * np.abs(raw)
        if is_settled.all():
            break
        if shard.loss.has_cross_terms:  # the outputs move each other's zeros, so no bracket holds
            raw = raw + step / 2
            continue
        low, high = np.where(gradient < 0, raw, low), np.where(gradient > 0, raw, high)
        moved = raw + step
        is_inside = is_settled | ((low < moved) & (moved < high))
        raw = np.where(is_inside, moved, (np.nan_to_num(low) + np.nan_to_num(high)) / 2)
    return np.where(is_settled | np.isfinite(high - low), raw, start)
