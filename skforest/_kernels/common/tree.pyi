from collections.abc import Mapping
from typing import Any

import numpy as np

FIELDS: dict[str, type[np.generic]]

MISSING_LEFT: int
CATEGORICAL: int

class Tree:
    weight: float
    first_output: int
    smoothing: float
    impurity: float
    layout: Any
    def __init__(self, n_values: int, first_output: int = 0, weight: float = 1) -> None: ...
    @property
    def n_nodes(self) -> int: ...
    @property
    def n_leaves(self) -> int: ...
    @property
    def n_values(self) -> int: ...
    @property
    def depth(self) -> int: ...
    def array(self, name: str) -> np.ndarray: ...
    def arrays(self) -> dict[str, np.ndarray]: ...
    def level_set(self, node: int) -> np.ndarray: ...
    def copy(self) -> Tree: ...

def tree_from_arrays(
    arrays: Mapping[str, np.ndarray],
    first_output: int = 0,
    weight: float = 1.0,
    smoothing: float = 0.0,
    impurity: float = 0.0,
) -> Tree: ...
