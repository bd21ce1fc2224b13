import numpy as np

from skforest._data.table import Table

class PackedRows:
    def __init__(
        self,
        table: Table,
        columns: np.ndarray,
        identifiers: np.ndarray,
        by_class: np.ndarray | None,
        unit: np.ndarray,
        n_threads: int,
    ) -> None: ...
    @property
    def cells(self) -> np.ndarray: ...
    @property
    def columns(self) -> np.ndarray: ...
    @property
    def low(self) -> np.ndarray: ...
    @property
    def high(self) -> np.ndarray: ...
