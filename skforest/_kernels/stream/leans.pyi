import numpy as np

FEWEST_ERRORS: int

def usual_errors(
    errors: np.ndarray,
    weight: np.ndarray,
    is_in: np.ndarray | None,
    run_rows: int,
    fewest_rows: int,
) -> np.ndarray: ...
def leans(
    errors: np.ndarray,
    weight: np.ndarray,
    is_in: np.ndarray | None,
    usual: np.ndarray,
    least: tuple[float, float, float],
    fewest: int,
    most: float,
) -> np.ndarray: ...
