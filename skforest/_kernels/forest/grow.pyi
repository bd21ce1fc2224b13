import numpy as np

from skforest._data.rows import Rows
from skforest._kernels.common.tree import Tree
from skforest._kernels.forest.slots import Growth

def grow(
    trees: list[Tree],
    growths: list[Growth],
    seeds: np.ndarray,
    rows: Rows,
    copy: tuple[object, ...] | None,
    rules: object,
    n_threads: int,
) -> None: ...
