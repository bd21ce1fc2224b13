import numpy as np

from skforest._data.rows import Rows
from skforest._kernels.common.tree import Tree

def regularized_losses(
    trees: list[Tree],
    rows: Rows,
    rules: object,
    ladder: np.ndarray,
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray]: ...
