"""The one loss by which models of either family can be compared."""

import numpy as np

from skforest._data.rows import Rows
from skforest._kernels.common import tallies
from skforest._model.ensemble import Ensemble
from skforest._threads import thread_count


def squared_errors(model: Ensemble, block: Rows, n_classes: int, n_jobs: int | None) -> np.ndarray:
    """Each row's squared error, which for a classifier is its Brier score."""
    outputs = model.predict(block.table, thread_count(n_jobs, model.work(block.table)))
    return tallies.squared_errors(outputs, block.y, n_classes > 0)
