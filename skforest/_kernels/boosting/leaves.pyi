import numpy as np

from skforest._kernels.common.tree import Tree

def settle(tree: Tree, directions: np.ndarray | None) -> None: ...
