import numpy as np

def choose_split(
    record: np.ndarray,
    rules: object,
    gain: np.ndarray,
    clock: int = 0,
) -> tuple[int, bool]: ...
