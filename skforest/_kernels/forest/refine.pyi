import numpy as np

from skforest._kernels.common.tree import Tree

def forest_means(trees: list[Tree], leaves: np.ndarray) -> np.ndarray: ...
def refine(
    trees: list[Tree],
    leaves: np.ndarray,
    errors: np.ndarray,
    bounds: np.ndarray,
    classifying: bool,
    n_threads: int,
) -> None: ...
