from typing import Any

import numpy as np

from skforest._data.table import Table

def best_cut(
    table: Table, columns: np.ndarray, values: np.ndarray, fewest: int, to_beat: float
) -> dict[str, Any] | None: ...
