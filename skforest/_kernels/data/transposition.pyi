from typing import Any

import numpy as np

def transpose(
    values: np.ndarray | None,
    indices: np.ndarray | None,
    indptr: np.ndarray | None,
    n_columns: int,
    n_threads: int,
    column_of: np.ndarray | None = None,
) -> tuple[Any, np.ndarray, np.ndarray]: ...
