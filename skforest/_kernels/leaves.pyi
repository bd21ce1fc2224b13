import numpy as np

from skforest._kernels.tree import Tree

def settle(tree: Tree, directions: np.ndarray | None) -> None: ...
