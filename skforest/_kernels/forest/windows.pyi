from typing import Any

from skforest._data.rows import Rows

def best_split(
    rows: Rows, copy: tuple[object, ...], rules: object, seed: int
) -> tuple[float, dict[str, Any]]: ...
