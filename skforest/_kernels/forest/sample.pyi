import numpy as np

from skforest._data.rows import Rows

def bagged_rows(
    seed: int, keep_rate: float, bootstrap: bool, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
def sampled_rows(
    rows: Rows, size: int, seed: int, copy: tuple[object, ...] | None = None
) -> tuple[np.ndarray, np.ndarray]: ...
