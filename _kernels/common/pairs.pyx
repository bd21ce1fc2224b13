"""Weighted counts of pairs of rows, in n log n, for the concordance index."""

from libc.stdint cimport int64_t

import numpy as np


cdef inline double weight_below(const double* sums, Py_ssize_t rank) noexcept nogil:
    cdef double total = 0
    while rank:
        total += sums[rank]
        rank &= rank - 1
    return total


def outranked(
    const int64_t[::1] ranks, const double[::1] joining, const double[::1] asking,
    Py_ssize_t n_ranks,
):
    """Σ asking[i] joining[j] over all j < i: where ranks[j] < ranks[i], a tie counting half, and
    in all. Ranks are below `n_ranks`. The weights that have joined are in a Fenwick tree.
    """
    cdef double[::1] sums = np.zeros(n_ranks + 1)
    cdef double lower = 0, every = 0, joined = 0
    cdef Py_ssize_t i, place
    with nogil:
        for i in range(ranks.shape[0]):
            place = ranks[i] + 1
            if asking[i]:
                lower += asking[i] * weight_below(&sums[0], place - 1) / 2
                lower += asking[i] * weight_below(&sums[0], place) / 2
                every += asking[i] * joined
            joined += joining[i]
            while joining[i] and place <= n_ranks:
                sums[place] += joining[i]
                place += place & -place
    return lower, every
