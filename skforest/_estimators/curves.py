"""A row's curve over time, as scikit-survival's metrics and plots take it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skforest._data.survival import Survival

# Makes curves of hazards. Both have a line for each row, and a column for each time.
Accumulate = Callable[[np.ndarray], np.ndarray]
# Curves are made for so many rows at a time, which keeps the work in the cache.
BLOCK_ROWS = 128


def survival(hazards: np.ndarray) -> np.ndarray:
    """Kaplan and Meier's product."""
    return np.cumprod(np.maximum(1 - hazards, 0), axis=1)


def cumulative_hazard(hazards: np.ndarray) -> np.ndarray:
    """Nelson and Aalen's sum."""
    return np.cumsum(hazards, axis=1)


class StepFunction:
    """A curve that is `y[i]` from the time `x[i]` until the next. Call it with times.

    It holds a few numbers, and works `y` out when asked.
    """

    __slots__ = ("_accumulate", "_ratios", "_task")

    def __init__(self, task: Survival, ratios: np.ndarray, accumulate: Accumulate) -> None:
        self._task, self._ratios, self._accumulate = task, ratios, accumulate

    @property
    def x(self) -> np.ndarray:
        return self._task.table.times.copy()

    @property
    def y(self) -> np.ndarray:
        return self._accumulate(self._task.hazards(self._ratios[None]))[0]

    def __call__(self, times: Any) -> Any:
        times = np.asarray(times, np.float64)
        if not (times >= 0).all():
            raise ValueError("A curve takes times that are not negative and not missing.")
        return self.y[self._task.table.times.searchsorted(times, "right") - 1]

    def __repr__(self) -> str:
        return f"StepFunction(x={self.x!r}, y={self.y!r})"


def curves(task: Survival, ratios: np.ndarray, accumulate: Accumulate, as_array: bool) -> Any:
    """For rows with these hazard ratios by interval: their values, or a `StepFunction` for each."""
    if not as_array:
        return np.fromiter((StepFunction(task, own, accumulate) for own in ratios), object)
    values = np.empty((len(ratios), len(task.table.times)))
    for first in range(0, len(ratios), BLOCK_ROWS):
        block = slice(first, first + BLOCK_ROWS)
        values[block] = accumulate(task.hazards(ratios[block]))
    return values
