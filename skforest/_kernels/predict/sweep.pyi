import numpy as np

from skforest._kernels.common.tree import Tree

def survey(trees: list[Tree]) -> np.ndarray: ...
def left_to_right(
    trees: list[Tree],
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
