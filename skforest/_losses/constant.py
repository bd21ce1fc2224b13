"""The search for the constant at which a loss is least."""

from collections.abc import Callable

import numpy as np

MOST_STEPS = 80
# The search ends at a step of this share of the farthest that it has been, or of a few roundings.
TOLERANCE, ROUNDING = 1e-7, 1e-14


def zero_of_gradient(
    derivative_sums: Callable[[np.ndarray], np.ndarray], start: np.ndarray, is_coupled: bool = False
) -> np.ndarray:
    """Newton's method, for each output. One whose gradient never turns keeps its start.

    The Hessian may be made up, so a step that fails to halve the gradient is followed by one twice
    as bold or, once the zero is bracketed, by halving the bracket. A step may at most triple the
    distance from 0, lest it overflow an exponential. Outputs that are coupled, as by a softmax,
    move each other's zeros, so no bracket holds and they take half steps.
    """
    raw, boldness, before = start, np.ones_like(start), np.full_like(start, np.inf)
    low, high, farthest = -before, before, np.zeros_like(start)
    for _ in range(MOST_STEPS):
        gradient, hessian = derivative_sums(raw)
        is_slow, before = (2 * np.abs(gradient) > before) & (not is_coupled), np.abs(gradient)
        boldness = np.where(is_slow, 2 * boldness, boldness)
        reach = np.maximum(1, 2 * np.abs(raw))
        step = -gradient / np.maximum(hessian / boldness, np.abs(gradient) / reach + 1e-300)
        if is_coupled:
            step /= 2
        else:
            low, high = np.where(gradient < 0, raw, low), np.where(gradient > 0, raw, high)
            is_lost = is_slow | (raw + step < low) | (high < raw + step)
            middle = np.nan_to_num(low) / 2 + np.nan_to_num(high) / 2
            step = np.where(is_lost & np.isfinite(high - low), middle - raw, step)
        farthest = np.maximum(farthest, np.abs(raw - start))
        is_settled = np.abs(step) <= TOLERANCE * farthest + ROUNDING * np.abs(raw)
        if is_settled.all():
            break
        raw = np.where(is_settled, raw, raw + step)
    return np.where(is_settled | is_coupled | np.isfinite(high - low), raw, start)
