from collections.abc import Mapping

import numpy as np

from skforest._data.rows import Rows

def count_rows(
    record: np.ndarray, rows: Rows, chosen: np.ndarray, rules: Mapping[str, object]
) -> None: ...
