"""Quantiles of the residuals in a node, for the losses whose leaves take no Newton step."""

from cython.parallel cimport prange
from libc.math cimport NAN
from libc.stdint cimport uint64_t

from ..common.rng cimport mix
from ..common.views cimport first, first_2d
from .partition cimport Range

import numpy as np


cdef struct Residual:
    double value
    int64_t weight


cdef double weighted_quantile(Residual* items, Py_ssize_t n, double target) noexcept nogil:
    """The least value with `target` weight at or below it; midway to the next if it has just that.

    Quickselect, in three parts so that ties cost nothing.
    """
    cdef Py_ssize_t i, low, high
    cdef int64_t below, equal, before = 0
    cdef double pivot, above = NAN
    cdef uint64_t state = n
    while True:
        state = mix(state + 1)
        pivot = items[state % <uint64_t>n].value
        i, low, high, below, equal = 0, 0, n, 0, 0
        while i < high:
            if items[i].value > pivot:
                high -= 1
                items[i], items[high] = items[high], items[i]
                continue
            if items[i].value < pivot:
                below += items[i].weight
                items[i], items[low] = items[low], items[i]
                low += 1
            else:
                equal += items[i].weight
            i += 1
        if low and before + below >= target:
            n, above = low, pivot
        elif high < n and before + below + equal < target:
            items, n, before = items + high, n - high, before + below + equal
        else:
            break
    if before + below + equal != target:
        return pivot
    for i in range(high, n):
        above = above if above <= items[i].value else items[i].value
    return pivot / 2 + above / 2 if above == above else pivot


cdef object residual_quantiles(
    Partition partition, const int32_t[::1] nodes, const double[::1] y, const double[::1] raw,
    const int64_t[::1] weight, const double[::1] shares,
):
    """Quantiles of y - raw in the rows that disjoint nodes learn from, (nodes, shares).

    `weight` may be None. A node without rows gets NaN.
    """
    cdef Py_ssize_t i, k, at, row, size, strip, n = nodes.shape[0]
    cdef int64_t[::1] starts = np.zeros(n + 1, np.int64)
    for i in range(n):
        starts[i + 1] = starts[i] + partition.size(nodes[i])
    cdef double[:, ::1] residuals = np.empty((starts[n], 2))
    cdef double[:, ::1] quantiles = np.empty((n, shares.shape[0]))
    cdef const int64_t* w = first(weight)
    cdef Residual* items
    cdef Range part
    cdef int64_t total
    for i in prange(n, nogil=True, schedule="dynamic", num_threads=partition.n_threads):
        items, size, total = <Residual*>first_2d(residuals) + starts[i], 0, 0
        for strip in range(partition.n_strips):
            part = partition.ranges[(nodes[i] * partition.n_strips + strip) * 2]
            for at in range(part.start, part.stop):
                row = partition.rows[at]
                items[size] = Residual(y[row] - raw[row], w[row] if w else 1)
                total = total + items[size].weight
                size = size + 1
        for k in range(shares.shape[0]):
            quantiles[i, k] = weighted_quantile(items, size, shares[k] * total) if size else NAN
    return quantiles.base
