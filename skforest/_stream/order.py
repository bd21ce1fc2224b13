"""Telling whether a stream is sorted, by its target or by a column, as a file often is."""

import math

import numpy as np

from skforest._data.extent import CLOCK_ROWS, clocks
from skforest._data.table import Table
from skforest._stream.store import ReplayStore

# The newest rows, as a share of the stream, that are compared with the rest.
RECENT_SHARE = 1 / 16
# Fewer rows than this are not checked.
FIRST_CHECK = 200
# A clock shows in the whole store, and so is looked for only once in so many checks.
CLOCK_CHECKS = 4
# Targets that are numbers are compared in this many quantiles.
N_STRATA = 8
# How many times too common, or too rare, a stratum must be: seasons stay below, sorting does not.
RATIO = 5
# And by how many standard deviations, so that chance alone next to never does it.
DEVIATIONS = 5.5


def n_checks(n_rows: int) -> int:
    """How often the order of so long a stream has been checked."""
    return int(math.log(max(n_rows / FIRST_CHECK, 1), 1 + RECENT_SHARE))


def has_clock(store: ReplayStore) -> bool:
    """Whether some column of dense rows rises with their order."""
    if any("indptr" in block.arrays for block in store.blocks):
        return False
    return len(clocks(Table(store.survey("values", CLOCK_ROWS), store.n_levels))) > 0


def is_sorted(store: ReplayStore, n_rows: int, n_new: int) -> bool:
    """Whether the newest rows' targets are far from a random sample of those before them."""
    y, weight, arrival = (store.survey(name) for name in ("y", "weight", "arrival"))
    cut = int(np.searchsorted(arrival[:-1], n_rows - max(n_new, RECENT_SHARE * n_rows)))
    if not cut:
        return False
    if (strata := store.task.strata(y)) is None:
        edges = np.quantile(y[:cut, 0], np.arange(1, N_STRATA) / N_STRATA)
        strata = np.searchsorted(np.unique(edges), y[:, 0])
    size, shares = strata.max() + 1, weight[cut:] / weight[cut:].sum()
    found = np.bincount(strata[cut:], shares, size)
    expected = np.bincount(strata[:cut], weight[:cut] / weight[:cut].sum(), size)
    # The root of a count has a standard deviation of a half. Unequal weights count as fewer rows.
    n_recent = min(1 / np.square(shares).sum(), cut)
    is_unlikely = 2 * np.abs(np.sqrt(found) - np.sqrt(expected)) * n_recent**0.5 > DEVIATIONS
    is_extreme = (found > RATIO * expected) | (expected > RATIO * found)
    return bool((is_unlikely & is_extreme & (np.abs(found - expected) > 1 / RATIO)).any())
