from collections.abc import Mapping

import numpy as np

from skforest._data.table import Batch, Table
from skforest._kernels.forest_slots import Growth
from skforest._kernels.tree import Tree

def grow(
    trees: list[Tree],
    growths: list[Growth],
    seeds: np.ndarray,
    batch: Batch,
    columns: Table | None,
    rules: Mapping[str, object],
    n_threads: int,
) -> None: ...
