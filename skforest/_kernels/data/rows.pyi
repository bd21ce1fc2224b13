from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_Levels = list[tuple[dict[Any, int], int] | None]
_Convert = Callable[[int, Any], float | None]

def encode_columns(
    columns: Sequence[Any], n_rows: int, levels: _Levels, convert: _Convert
) -> np.ndarray | None: ...
def encode_records(
    records: list[dict[Any, Any]],
    positions: dict[Any, int],
    levels: _Levels,
    convert: _Convert,
    accepts: Callable[[dict[Any, Any], list[Any]], bool],
) -> np.ndarray | None: ...
def beyond_float32(values: np.ndarray, skipped: np.ndarray) -> list[int]: ...
