"""Telling whether a stream is sorted, by its target or by a column, as a file often is."""

import math

import numpy as np

from skforest._data.extent import CLOCK_CORRELATION, CLOCK_ROWS, order_correlations
from skforest._stream.store import ReplayStore

# The order is checked each time the stream has grown by this factor, from so many rows on.
CHECK_GROWTH, FIRST_CHECK = 1.0625, 200
# A clock shows in the whole store, and so is looked for only once in so many checks.
CLOCK_CHECKS = 4
# Targets are sorted if they step down, or up, this many times less often than shuffled ones would.
RARER = 20
# So many rows, and columns of y, are looked at.
SURVEYED_TARGETS, CHECKED_TARGETS = 4000, 3


def n_checks(n_rows: int) -> int:
    """How often the order of so long a stream has been checked."""
    return int(math.log(max(n_rows / FIRST_CHECK, 1), CHECK_GROWTH))


def has_clock(store: ReplayStore) -> bool:
    """Whether some column of dense rows rises or falls with their order."""
    if any("indptr" in block.arrays for block in store.blocks):
        return False
    correlations = order_correlations(store.surveyed_rows(CLOCK_ROWS).table)
    return bool((np.abs(correlations) > CLOCK_CORRELATION).any())


def is_sorted(store: ReplayStore) -> bool:
    """By one of its targets. Runs of one class count as sorted, in whatever order they come."""
    y = store.survey("y", SURVEYED_TARGETS)
    return any(map(_is_sorted, y.T[:CHECKED_TARGETS])) or store.task.come_by_outcome(y)


def _is_sorted(y: np.ndarray) -> bool:
    n_down, n_up = int(np.count_nonzero(y[1:] < y[:-1])), int(np.count_nonzero(y[1:] > y[:-1]))
    n_steps = max(1, min(n_down, n_up))
    if RARER * n_steps >= len(y) / 2:  # no shuffled targets take more
        return False
    counts = np.unique(y, return_counts=True)[1]
    return bool(RARER * n_steps < (len(y) - np.square(counts).sum() / len(y)) / 2)
