import numpy as np

from skforest._data.table import Table
from skforest._kernels.common.tree import Tree
from skforest._model.programs import Program

LINKS: tuple[str, ...]

def scores(
    trees: list[Tree],
    program: Program | None,
    table: Table,
    baseline: np.ndarray,
    link: str,
    n_threads: int,
) -> np.ndarray: ...
def add_raw(
    trees: list[Tree], program: Program | None, table: Table, raw: np.ndarray, n_threads: int
) -> None: ...
def find_leaves(trees: list[Tree], table: Table, n_threads: int) -> np.ndarray: ...
def inverse_link(raw: np.ndarray, link: str) -> np.ndarray: ...
