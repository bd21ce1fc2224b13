from collections.abc import Mapping
from typing import Any

from skforest._data.rows import Rows

def best_split(
    rows: Rows, copy: tuple[object, ...], rules: Mapping[str, object], seed: int
) -> tuple[float, dict[str, Any]]: ...
