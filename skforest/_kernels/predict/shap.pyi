from collections.abc import Callable

import numpy as np

from skforest._data.table import Table
from skforest._kernels.common.tree import Tree

def covers(tree: Tree) -> np.ndarray: ...
def add_contributions(
    trees: list[Tree],
    table: Table,
    places: np.ndarray,
    first_output: int,
    quadrature: Callable[[int], np.ndarray],
    out: np.ndarray,
    base: np.ndarray,
    n_threads: int,
) -> None: ...
