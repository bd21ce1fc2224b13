"""The clock."""

import time
from collections.abc import Callable
from typing import Any


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result of one call, and its seconds."""
    start = time.perf_counter()
    result = call(*arguments)
    return result, time.perf_counter() - start


def fastest(budget: float, call: Callable[..., Any], *arguments: Any) -> float:
    """The seconds of the quickest call, of as many as begin within `budget` seconds."""
    end = time.perf_counter() + budget
    best = timed(call, *arguments)[1]
    while time.perf_counter() < end:
        best = min(best, timed(call, *arguments)[1])
    return best
