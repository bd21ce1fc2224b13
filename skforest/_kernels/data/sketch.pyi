import numpy as np

def summarise(
    values: np.ndarray,
    rows: np.ndarray | None,
    indptr: np.ndarray | None,
    weight: np.ndarray | None,
    sample: np.ndarray,
    sample_weight: np.ndarray,
    n_levels: np.ndarray,
    n_rows: int,
    capacity: int,
    starts: np.ndarray,
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
    first_column: int,
    last_column: int,
    n_threads: int,
) -> None: ...
def merge(
    values: np.ndarray, weights: np.ndarray, starts: np.ndarray, capacities: np.ndarray
) -> np.ndarray: ...
def choose_edges(
    values: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    categorical: np.ndarray,
    max_bins: int,
) -> tuple[np.ndarray, np.ndarray]: ...
