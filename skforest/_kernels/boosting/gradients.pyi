from typing import Any

import numpy as np

from skforest._kernels.boosting.losses import Objective

def quantise(
    objective: Objective,
    layout: Any,
    output: int,
    anew: bool,
    weight: np.ndarray | None,
    g_scale: float,
    h_scale: float,
    sums: np.ndarray,
    n_threads: int,
) -> tuple[float, float, float, float]: ...
