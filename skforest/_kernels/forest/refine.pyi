import numpy as np

from skforest._data.table import Table
from skforest._kernels.common.tree import Tree

def forest_means(trees: list[Tree], leaves: np.ndarray, means: np.ndarray) -> None: ...

class Refiner:
    def __init__(
        self,
        trees: list[Tree],
        table: Table,
        nodes: np.ndarray,
        errors: np.ndarray,
        bounds: np.ndarray,
        is_one_hot: bool,
    ) -> None: ...
    def __call__(self) -> None: ...
