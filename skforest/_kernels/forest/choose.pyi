from collections.abc import Mapping

import numpy as np

def choose_split(
    record: np.ndarray,
    rules: Mapping[str, object],
    gain: np.ndarray,
    scales: np.ndarray | None = None,
) -> tuple[int, bool]: ...
