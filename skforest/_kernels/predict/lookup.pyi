import numpy as np

from skforest._kernels.common.tree import Tree

MOST_LEAVES: int
MOST_TESTS: int

class Lookup:
    n_tests: int
    def __init__(
        self,
        trees: np.ndarray,
        nodes: np.ndarray,
        values: np.ndarray,
        numbers: np.ndarray,
        thresholds: np.ndarray,
        sets: np.ndarray,
        turns_by_level: np.ndarray,
    ) -> None: ...

def linked_nodes(trees: list[Tree], tests: np.ndarray) -> np.ndarray: ...
