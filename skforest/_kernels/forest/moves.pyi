import numpy as np

from skforest._kernels.common.tree import Tree

def moved_trees(
    trees: list[Tree],
    reached: list[np.ndarray | None],
    leaves: np.ndarray,
    weight: np.ndarray,
    errors: np.ndarray,
    are_targets: bool,
    bounds: np.ndarray,
    prior_rows: float,
    classifying: bool,
    n_threads: int,
) -> list[Tree]: ...
