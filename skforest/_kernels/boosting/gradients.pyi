from typing import Any

import numpy as np

KINDS: tuple[str, ...]

class Objective:
    def __init__(
        self, kind: str, quantile: float, factor: float, y: np.ndarray, raw: np.ndarray
    ) -> None: ...
    def quantise(
        self,
        layout: Any,
        output: int,
        anew: bool,
        weight: np.ndarray | None,
        g_scale: float,
        h_scale: float,
        sums: np.ndarray,
        n_threads: int,
    ) -> tuple[float, float, float, float]: ...
    def derivatives(self) -> np.ndarray: ...
    def losses(self, rows: np.ndarray, n_threads: int) -> np.ndarray: ...
