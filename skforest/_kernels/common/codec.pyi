import numpy as np

from skforest._kernels.common.tree import Tree

ARRAYS: dict[str, type[np.generic]]

def encode(trees: list[Tree]) -> tuple[dict[str, np.ndarray], np.ndarray]: ...
def decode(
    arrays: dict[str, np.ndarray], sizes: np.ndarray, smoothing: np.ndarray, max_levels: int
) -> tuple[list[Tree] | None, str | None]: ...
