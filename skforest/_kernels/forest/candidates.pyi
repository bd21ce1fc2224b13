from collections.abc import Mapping

import numpy as np

from skforest._data.rows import Rows

def draw_candidates(
    record: np.ndarray, rows: Rows, rules: Mapping[str, object], seed: int
) -> None: ...
