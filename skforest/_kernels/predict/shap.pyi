from collections.abc import Callable

import numpy as np

from skforest._data.table import Table
from skforest._kernels.common.tree import Tree

LANES: int

def split_columns(trees: list[Tree], n_columns: int) -> np.ndarray: ...
def covers(tree: Tree) -> np.ndarray: ...
def add_contributions(
    trees: list[Tree],
    table: Table,
    places: np.ndarray,
    first_output: int,
    quadrature: Callable[[int], tuple[np.ndarray, np.ndarray]],
    out: np.ndarray,
    base: np.ndarray,
    n_threads: int,
) -> None: ...
