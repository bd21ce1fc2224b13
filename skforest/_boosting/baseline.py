"""The best constant, which a boosted model starts from."""

import numpy as np

from skforest._boosting.shard import Shard, Summary
from skforest._links import SOFTMAX
from skforest._losses.constant import zero_of_gradient


def best_baseline(shard: Shard, summary: Summary) -> np.ndarray:
    """In closed form where there is one. Otherwise, where the gradients sum to 0."""
    loss = shard.loss
    start = loss.best_constant(summary.means, summary.n_rows)
    if loss.leaf_quantiles is not None or (loss.has_closed_form and not summary.has_offsets):
        return start
    return zero_of_gradient(shard.derivative_sums, start, is_coupled=loss.link == SOFTMAX)
