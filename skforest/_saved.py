"""Checked reading of saved state, which every layer's loader shares.

A state is a dict of arrays and builtins. Kernels run without bounds checks on what is read from
it, so nothing in it is trusted: a fault is a ValueError that names the entry.
"""

import math
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

T = TypeVar("T")


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(f"The saved model is damaged: {fault}.")


def saved_array(array: Any, dtype: DTypeLike) -> np.ndarray:
    """A little-endian copy, to put in a state."""
    return np.array(array, np.dtype(dtype).newbyteorder("<"), order="C")


def shared_array(array: np.ndarray) -> np.ndarray:
    """Little-endian, but no copy where none is needed: for arrays that are never written to."""
    return array if np.little_endian else saved_array(array, array.dtype)


def checked(state: Any, key: str, kind: type[T] | tuple[type, ...]) -> T:
    """`state[key]`, which must be of this type."""
    require(isinstance(state, dict) and key in state, f"{key!r} is missing")
    require(isinstance(state[key], kind), f"{key!r} is a {type(state[key]).__name__}")
    return state[key]


def checked_choice(state: Any, key: str, choices: Collection[str]) -> str:
    value = checked(state, key, str)
    require(value in choices, f"{key!r} is {value!r}")
    return value


def checked_int(state: Any, key: str, low: int = 0, high: int = 2**63 - 1) -> int:
    """An integer from `low` to `high`, both included."""
    value = checked(state, key, int)
    require(low <= value <= high, f"{key!r} is {value}, outside {low} to {high}")
    return value


def checked_float(state: Any, key: str, low: float = -math.inf, high: float = math.inf) -> float:
    """A number from `low` to `high`, both included, and so never NaN."""
    value: float = checked(state, key, (int, float))
    require(low <= value <= high, f"{key!r} is {value}, outside {low} to {high}")
    return float(value)


def checked_array(
    state: Any,
    key: str,
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    low: float | None = None,
    high: float | None = None,
    *,
    finite: bool = False,
) -> np.ndarray:
    """A writable, C-ordered copy in this machine's byte order.

    None in `shape` allows any length. `low` and `high` are included; either refuses NaN.
    """
    array = checked(state, key, np.ndarray)
    require(np.can_cast(array.dtype, dtype, "equiv"), f"{key!r} holds {array.dtype}")
    fits = array.ndim == len(shape) and all(
        wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    require(fits, f"{key!r} has the shape {array.shape}")
    array = np.array(array, dtype, order="C")
    if array.size:
        require(low is None or array.min() >= low, f"{key!r} holds a value below {low}")
        require(high is None or array.max() <= high, f"{key!r} holds a value above {high}")
        require(not finite or np.isfinite(array).all(), f"{key!r} holds NaN or infinity")
    return array
