"""Harrell's concordance index, in n log n."""

import numpy as np

from skforest._kernels.common.pairs import outranked
from skforest._warnings import warn


def concordance(
    event: np.ndarray, time: np.ndarray, entry: np.ndarray, risk: np.ndarray, weight: np.ndarray
) -> float:
    """The share of pairs in which the row with the event has the higher risk, a tie counting half.

    An event is paired with each row that is then at risk and has no event then. A pair weighs the
    product of its rows' weights.
    """
    distinct, ranks = np.unique(risk, return_inverse=True)
    weight = weight / weight.max()
    events, late = np.flatnonzero(event), np.flatnonzero(entry > 0)
    # Backwards in time, a row joins at its time and leaves at its entry. At one moment the
    # censored rows join, those that enter leave, the events ask, and then they join too.
    censored = np.flatnonzero((event == 0) & ((entry < time) | (time == 0)))
    joins_last = events[(entry < time)[events]]
    late = late[(entry < time)[late]]
    rows = np.concatenate([censored, late, events, joins_last])
    moments = np.concatenate([time[censored], entry[late], time[events], time[joins_last]])
    sizes = len(censored), len(late), len(events), len(joins_last)
    order = np.argsort(-moments, kind="stable")
    joining, asking = (
        (np.repeat(signs, sizes) * weight[rows])[order] for signs in ([1, -1, 0, 1], [0, 0, 1, 0])
    )
    lower, every = outranked(ranks[rows[order]].astype(np.int64), joining, asking, len(distinct))
    if every <= 0:
        warn("The concordance is undefined, since no row outlasts another's event.")
        return np.nan
    return lower / every
