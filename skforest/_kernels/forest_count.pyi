from collections.abc import Mapping

import numpy as np

from skforest._data.table import Batch

def count_rows(
    record: np.ndarray, batch: Batch, rows: np.ndarray, rules: Mapping[str, object]
) -> None: ...
