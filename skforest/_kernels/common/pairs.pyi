import numpy as np

def outranked(
    ranks: np.ndarray, joining: np.ndarray, asking: np.ndarray, n_ranks: int
) -> tuple[float, float]: ...
