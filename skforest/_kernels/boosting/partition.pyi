import numpy as np

from skforest._kernels.data.binning import BinnedTable

class Partition:
    def __init__(self, table: BinnedTable, n_threads: int) -> None: ...
    def reset(
        self, held_out: np.ndarray | None, share: float, key: int, first_row: int
    ) -> None: ...
    def split(self, splits: np.ndarray, masks: np.ndarray) -> None: ...
    def add(self, nodes: np.ndarray, steps: np.ndarray, raw: np.ndarray, output: int) -> None: ...
    def weigh(self, nodes: np.ndarray, weight: np.ndarray | None) -> np.ndarray: ...
    def quantiles(
        self,
        nodes: np.ndarray,
        y: np.ndarray,
        raw: np.ndarray,
        weight: np.ndarray | None,
        shares: np.ndarray,
    ) -> np.ndarray: ...
