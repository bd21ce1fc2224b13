from collections.abc import Mapping

import numpy as np

from skforest._data.rows import Rows

def bagged_rows(
    seed: int, rules: Mapping[str, object], weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
def draw_candidates(
    record: np.ndarray, batch: Rows, rows: np.ndarray, rules: Mapping[str, object], seed: int
) -> tuple[np.ndarray, np.ndarray]: ...
