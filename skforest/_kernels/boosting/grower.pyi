from typing import Any

import numpy as np

from skforest._kernels.boosting.tree_rows import TreeRows
from skforest._kernels.common.tree import Tree

class TreeGrower:
    def __init__(
        self, bins: Any, layout: Any, rules: Any, pool: np.ndarray, max_kept: int, max_threads: int
    ) -> None: ...
    def grow(
        self,
        rows: TreeRows,
        output: int,
        learning_rate: float,
        key: int,
        rounding_key: int,
        is_weighted: bool,
        weight_unit: float,
        n_threads: int,
    ) -> Tree: ...
