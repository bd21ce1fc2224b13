"""What a forest can still learn once the rows outgrow its leaves.

Each tree is then too coarse, and the mean of many coarse trees lies too near the overall mean. So
a leaf counts, beside each row's target, the whole forest's error on the row (Tukey's "twicing").
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skforest._data.rows import Rows
from skforest._data.tasks import Task
from skforest._kernels.forest.refine import Refiner, forest_means
from skforest._limits import MAX_MAGNITUDE
from skforest._model.ensemble import Ensemble
from skforest._saved import checked_array, checked_float, saved_array
from skforest._threads import thread_count

# A value moves only while this many of the largest steps would leave it within the targets' range.
# So small leaves, rare classes and rare large targets keep their plain means, which are unbiased.
MARGIN = 4


@dataclass(frozen=True)
class Refinement:
    """It knows the range of the targets that it has met, and their heaviest weight."""

    low: np.ndarray
    high: np.ndarray
    heaviest: float = 0.0

    @classmethod
    def begin(cls, n_values: int) -> Self:
        return cls(np.full(n_values, MAX_MAGNITUDE), np.full(n_values, -MAX_MAGNITUDE))

    def prepare(
        self, model: Ensemble, block: Rows, task: Task, n_jobs: int | None
    ) -> tuple["Refinement", Refiner]:
        """Call the refiner once the leaves have counted the block, so that no step overshoots."""
        leaves = model.apply(block.table, thread_count(n_jobs, model.work(block.table)))
        y, means = task.dense(block.y), np.zeros((len(block), task.n_values))
        forest_means(model.trees, leaves, means)
        low, high = np.minimum(self.low, y.min(axis=0)), np.maximum(self.high, y.max(axis=0))
        for tree in () if self.heaviest else model.trees:  # they stand for the rows of before
            values = tree.array("value")
            low, high = np.minimum(low, values.min(axis=0)), np.maximum(high, values.max(axis=0))
        heaviest, errors = max(self.heaviest, float(block.weight.max())), y - means
        bounds = np.array([low, high, MARGIN * heaviest * (high - low)])
        errors *= block.weight[:, None]
        refiner = Refiner(model.trees, block.table, leaves, errors, bounds, task.is_one_hot)
        return Refinement(low, high, heaviest), refiner

    def state(self) -> dict[str, Any]:
        return {"range": saved_array([self.low, self.high], float), "heaviest": self.heaviest}

    @classmethod
    def restore(cls, state: Any, n_values: int) -> Self:
        ends = checked_array(state, "range", float, (2, n_values), -MAX_MAGNITUDE, MAX_MAGNITUDE)
        return cls(ends[0], ends[1], checked_float(state, "heaviest", 0))
