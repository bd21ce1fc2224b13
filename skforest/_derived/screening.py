"""Which of many candidates explain a model's errors on held-out rows better than chance would.

Both tests see only a candidate's ranks, as a tree does. Both divide a sum of errors by the root of
their squares, so that a few huge errors cannot pass for a pattern.
"""

from collections.abc import Iterable
from operator import itemgetter

import numpy as np
from scipy.special import ndtri

from skforest._derived.recipes import Recipe, quantiles

# The chance that any useless candidate passes a test, and the most candidates that may pass.
FALSE_ALARMS, MOST_PASSED = 0.1, 16
# Values are ranked in this many bins, with one more for missing...
N_RANKS = 128
# ...and rows whose predictions lie in the same run of so many ranks are alike.
RANKS_ALIKE = 4
# The test by ranges takes 16 of them from this many rows on, and 8 below.
ROWS_FOR_FINE_RANGES = 2000
TINY = 1e-300

# A test's result: how many standard deviations from chance it is, and the errors that it explains.
Finding = tuple[float, np.ndarray]


def screened(
    candidates: Iterable[tuple[Recipe, np.ndarray]], predictions: np.ndarray, errors: np.ndarray
) -> list[Recipe]:
    """Of candidates with their values, the best first. What one explains counts less for the next.

    `predictions` and `errors` have a column for each output.
    """
    alike = [(_ranks(column) // RANKS_ALIKE).astype(np.intp) for column in predictions.T]
    left: list[np.ndarray] = [
        _centred(column, bins) for column, bins in zip(errors.T, alike, strict=True)
    ]
    tests: list[tuple[Recipe, np.ndarray, int]] = []
    for recipe, values in candidates:
        ranks, own = _ranks(values), getattr(recipe, "output", None)
        if own is None:
            tests += [(recipe, ranks, output) for output in range(len(left))]
        # A mean that falls as the errors rise only shows where the model overfitted.
        elif (ranks * left[own]).sum() > 0:
            tests.append((recipe, ranks, own))

    def finding(ranks: np.ndarray, output: int) -> Finding:
        found = _by_ranges(ranks, left[output]), _by_trend(ranks, left[output], alike[output])
        return max(found, key=itemgetter(0))

    enough = -ndtri(FALSE_ALARMS / max(len(tests), 1))
    passed: list[Recipe] = []
    while len(passed) < MOST_PASSED:
        scored = [(finding(*test[1:])[0], test) for test in tests if test[0] not in passed]
        tests = [test for score, test in sorted(scored, key=lambda s: -s[0]) if score > enough]
        if not tests:
            break
        del tests[4 * MOST_PASSED :]
        recipe, ranks, output = tests[0]
        left[output] -= finding(ranks, output)[1] / 2
        passed.append(recipe)
    return passed


def _by_ranges(ranks: np.ndarray, errors: np.ndarray) -> Finding:
    """Whether the errors lean one way in some ranges of the candidate."""
    n_ranges = 16 if len(ranks) >= ROWS_FOR_FINE_RANGES else 8
    bins = (ranks // (N_RANKS // n_ranges)).astype(np.intp)
    sums, squares = np.bincount(bins, errors), np.bincount(bins, errors**2)
    n_free = max(int(np.count_nonzero(squares)) - 1, 1)
    chi_squared = (sums**2 / (squares + TINY)).sum()
    variance = 2 / (9 * n_free)  # of its cube root, which is about normal (Wilson and Hilferty)
    score = (np.cbrt(chi_squared / n_free) - 1 + variance) / np.sqrt(variance)
    return score, (sums / np.maximum(np.bincount(bins), 1))[bins]


def _by_trend(ranks: np.ndarray, errors: np.ndarray, alike: np.ndarray) -> Finding:
    """Whether, among rows that are predicted alike, the errors rise or fall with the candidate."""
    trend = _centred(np.where(ranks < N_RANKS, ranks, N_RANKS / 2), alike)
    terms = trend * errors
    total = terms.sum()
    return abs(total) / np.sqrt((terms**2).sum() + TINY), trend * total / ((trend**2).sum() + TINY)


def _ranks(values: np.ndarray) -> np.ndarray:
    ranks = quantiles(values, N_RANKS).searchsorted(values).astype(np.uint8)
    ranks[np.isnan(values)] = N_RANKS
    return ranks


def _centred(values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Less the mean of each bin."""
    return values - (np.bincount(bins, values) / np.maximum(np.bincount(bins), 1))[bins]
