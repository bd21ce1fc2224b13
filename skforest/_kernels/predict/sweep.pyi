import numpy as np

from skforest._kernels.common.tree import Tree

class Survey:
    trees: list[Tree]
    n_splits: int
    n_sets: int
    n_values: int
    most_leaves: int
    steps: float
    steps_among_sets: float
    def __init__(self, trees: list[Tree]) -> None: ...
    def matches(self, trees: list[Tree]) -> bool: ...

def listed(
    trees: list[Tree], by_leaf: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
