"""What a forest can still learn once the rows outgrow its leaves.

Each tree is then too coarse, and the mean of many coarse trees lies too near the overall mean. So
a leaf counts, beside each row's target, the whole forest's error on the row (Tukey's "twicing").
"""

import numpy as np

from skforest._data.rows import Rows
from skforest._data.tasks import Task
from skforest._kernels.forest.refine import Refiner, forest_means
from skforest._model.ensemble import Ensemble
from skforest._threads import thread_count

# A value moves only while this many of the largest steps would leave it within the targets' range.
# So small leaves, rare classes and rare large targets keep their plain means, which are unbiased.
MARGIN = 4


def refiner(
    model: Ensemble,
    block: Rows,
    task: Task,
    bounds: np.ndarray,
    heaviest: float,
    n_jobs: int | None,
) -> Refiner:
    """Call it once the leaves have counted the block, so that no step overshoots.

    `bounds` is the range of all the targets so far, and `heaviest` their greatest weight.
    """
    leaves = model.apply(block.table, thread_count(n_jobs, model.work(block.table)))
    forest_means(model.trees, leaves, means := np.zeros((len(block), task.n_values)))
    errors = (task.dense(block.y) - means) * block.weight[:, None]
    bounds = np.vstack([bounds, MARGIN * heaviest * (bounds[1] - bounds[0])])
    return Refiner(model.trees, block.table, leaves, errors, bounds, task.is_one_hot)
