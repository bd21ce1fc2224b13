import numpy as np

LEAF: np.dtype[np.void]

def slot_dtype(n_values: int, n_candidates: int) -> np.dtype[np.void]: ...

class Growth:
    def __init__(
        self, n_values: int, n_candidates: int, columns: np.ndarray | None = None
    ) -> None: ...
    def dump(self, n_nodes: int) -> tuple[np.ndarray, np.ndarray, int, int, float]: ...
    def load(
        self, leaves: np.ndarray, slots: np.ndarray, clock: int, swept: int, weight: float
    ) -> None: ...
