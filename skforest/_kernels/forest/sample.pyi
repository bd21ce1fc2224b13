from collections.abc import Mapping

import numpy as np

from skforest._data.rows import Rows
from skforest._kernels.forest.packed import PackedRows

def bagged_rows(
    seed: int, rules: Mapping[str, object], weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
def sampled_rows(
    rows: Rows, size: int, seed: int, packed: PackedRows | None = None
) -> tuple[np.ndarray, np.ndarray]: ...
