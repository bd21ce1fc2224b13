import numpy as np

from skforest._data.rows import Rows

def count_rows(record: np.ndarray, rows: Rows, chosen: np.ndarray, rules: object) -> None: ...
