import numpy as np

from skforest._kernels.common.tree import Tree

def moved_values(
    tree: Tree,
    leaves: np.ndarray,
    errors: np.ndarray,
    shares: np.ndarray,
    movable: np.ndarray,
    bounds: np.ndarray,
    prior_rows: float,
    classifying: bool,
) -> tuple[np.ndarray, np.ndarray]: ...
