from collections.abc import Mapping
from typing import Any

from skforest._data.rows import Rows
from skforest._kernels.forest.packed import PackedRows

def best_split(
    rows: Rows, packed: PackedRows, rules: Mapping[str, object], seed: int
) -> tuple[float, dict[str, Any]]: ...
