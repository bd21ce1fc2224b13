from collections.abc import Mapping

import numpy as np

from skforest._data.table import Batch
from skforest._kernels.tree import Tree

def restrained_losses(
    trees: list[Tree],
    batch: Batch,
    rules: Mapping[str, object],
    restraints: np.ndarray,
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray]: ...
