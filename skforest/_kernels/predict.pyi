import numpy as np

from skforest._data.table import Table
from skforest._kernels.tree import Tree

def add_raw(trees: list[Tree], table: Table, raw: np.ndarray, n_threads: int) -> None: ...
def find_leaves(trees: list[Tree], table: Table, leaves: np.ndarray, n_threads: int) -> None: ...
