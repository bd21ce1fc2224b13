from collections.abc import Mapping

import numpy as np

from skforest._data.table import Batch

def bagged_rows(
    seed: int, rules: Mapping[str, object], weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
def draw_candidates(
    record: np.ndarray, batch: Batch, rows: np.ndarray, rules: Mapping[str, object], seed: int
) -> tuple[np.ndarray, np.ndarray]: ...
