import numpy as np

from skforest._data.rows import Rows

def draw_candidates(record: np.ndarray, rows: Rows, rules: object, seed: int) -> None: ...
