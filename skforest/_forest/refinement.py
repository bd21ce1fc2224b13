"""What a forest can still learn once its trees have spent their leaves.

Each tree is then too coarse, and the mean of many coarse trees lies too near the overall mean. So
a leaf counts, beside each row's target, the whole forest's error on the row (Tukey's "twicing").
"""

from typing import Any, Self

import numpy as np

from skforest._data.rows import Rows
from skforest._kernels.forest.refine import forest_means, refine
from skforest._limits import MAX_MAGNITUDE
from skforest._model.ensemble import Ensemble
from skforest._saved import checked_array, checked_float, saved_array
from skforest._threads import thread_count

# A value moves only while this many of the largest steps would leave it within the targets' range.
# So small leaves, rare classes and rare large targets keep their plain means, which are unbiased.
MARGIN = 8


class Refinement:
    """It knows the range of the targets that it has met, and their heaviest weight."""

    def __init__(self, n_classes: int, n_values: int) -> None:
        self.n_classes = n_classes
        self.low = np.full(n_values, 0.0 if n_classes else MAX_MAGNITUDE)
        self.high = np.full(n_values, 1.0 if n_classes else -MAX_MAGNITUDE)
        self.heaviest = 0.0

    def learn(self, model: Ensemble, block: Rows, n_jobs: int | None) -> None:
        """The leaves must have counted the block already, so that no step overshoots."""
        n_threads = thread_count(n_jobs, model.work(block.table))
        leaves = model.apply(block.table, n_threads)
        errors = -forest_means(model.trees, leaves)
        if self.n_classes:
            errors[np.arange(len(block)), block.codes] += 1
        else:
            errors += block.y
            self.low = np.minimum(self.low, block.y.min(axis=0))
            self.high = np.maximum(self.high, block.y.max(axis=0))
        self.heaviest = max(self.heaviest, float(block.weight.max()))
        # The forest may predict outside the range met, from the rows of before.
        steps = np.maximum(self.high - self.low, np.abs(errors).max(axis=0)) * self.heaviest
        bounds = np.array([self.low, self.high, MARGIN * steps])
        errors *= block.weight[:, None]
        refine(model.trees, leaves, errors, bounds, self.n_classes > 0, n_threads)

    def state(self) -> dict[str, Any]:
        return {
            "range": saved_array(np.array([self.low, self.high]), float),
            "heaviest": self.heaviest,
        }

    @classmethod
    def restore(cls, state: Any, n_classes: int, n_values: int) -> Self:
        refinement = cls(n_classes, n_values)
        limits = (0, 1) if n_classes else (-MAX_MAGNITUDE, MAX_MAGNITUDE)
        refinement.low, refinement.high = checked_array(
            state, "range", float, (2, n_values), *limits
        )
        refinement.heaviest = checked_float(state, "heaviest", 0)
        return refinement
