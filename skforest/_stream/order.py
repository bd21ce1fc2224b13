"""Telling whether a stream comes in the order of its target."""

import numpy as np

from skforest._data.rows import Rows

# A regressor's targets are compared in this many quantiles.
N_STRATA = 8
# How many times too common or too rare a stratum must be: seasons stay below, sorting does not.
RATIO = 4
# And by how many standard deviations, so that chance alone next to never does it.
DEVIATIONS = 5.5


def is_out_of_line(rows: Rows, cut: int, n_classes: int) -> bool:
    """Whether the targets from row `cut` on are far from a random sample of those before it."""
    strata = rows.y[:, 0]
    if not n_classes:
        edges = np.quantile(strata[:cut], np.arange(1, N_STRATA) / N_STRATA)
        strata = np.searchsorted(np.unique(edges), strata)
    size, shares = n_classes or N_STRATA, rows.weight[cut:] / rows.weight[cut:].sum()
    # Shares of weight, as numbers of recent rows; unequal weights are worth fewer rows.
    n_rows = 1 / np.square(shares).sum()
    found = np.bincount(strata[cut:].astype(np.intp), shares, size) * n_rows
    expected = np.bincount(strata[:cut].astype(np.intp), rows.weight[:cut], size)
    expected *= n_rows / expected.sum()
    # The root of a count has a standard deviation of a half.
    unlikely = 2 * np.abs(np.sqrt(found) - np.sqrt(expected)) > DEVIATIONS
    return bool((unlikely & ((found > RATIO * expected) | (expected > RATIO * found))).any())
