"""Turn a loss's derivatives into integers. Float sums run in fixed blocks of rows."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from ..common.blocks cimport optional, parts
from ..common.cpu cimport vectorised
from ..common.table cimport address
from .losses cimport BLOCK, Objective
from .sums cimport Layout, read_layout

import numpy as np

cdef extern from "boosting/gradients.h" nogil:
    int64_t skf_round(double x)
    void skf_quantise_avx2(
        const double* g, const double* h, int64_t n, double g_scale, double h_scale, int bits,
        int64_t* pairs, double* peaks,
    )
    void skf_quantise_portable(
        const double* g, const double* h, int64_t n, double g_scale, double h_scale, int bits,
        int64_t* pairs, double* peaks,
    )

cdef enum:
    MAX_FULL = 32  # outputs, with a full Hessian


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double[4] sums = [0, 0, 0, 0]
    cdef Py_ssize_t i, k
    for i in range(0, n - 3, 4):
        for k in range(4):
            sums[k] += a[i + k] * b[i + k]
    for i in range(n & ~3, n):
        sums[0] += a[i] * b[i]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef void cross(
    Objective objective,
    Py_ssize_t first, Py_ssize_t n, const double* w, double scale, Py_ssize_t width,
    int64_t* sums,
) noexcept nogil:
    """The Hessians below the diagonal."""
    cdef double p[MAX_FULL][BLOCK]
    cdef Py_ssize_t i, j, k, at
    for k in range(objective.n_outputs):
        objective.cross_factors(k, first, n, p[k])
    for i in range(n):
        at = i * width + 2 * objective.n_outputs
        for k in range(objective.n_outputs):
            for j in range(k):
                sums[at] = skf_round(-w[i] * p[k][i] * p[j][i] * scale)
                at += 1


cdef void quantise_block(
    Objective objective,
    const Layout* layout, Py_ssize_t output, Py_ssize_t first, const double* weight,
    double g_scale, double h_scale, int64_t* sums, double* report,
) noexcept nogil:
    cdef double[BLOCK] g, h
    cdef int64_t[2 * BLOCK] buffer
    cdef Py_ssize_t i, k, width = layout.width
    cdef Py_ssize_t n = min(<Py_ssize_t>BLOCK, objective.n_rows - first)
    cdef const double* w = weight + first if weight else objective.ones
    cdef int64_t* pairs = sums if width == 2 else buffer
    for k in range(layout.n_values):
        objective.derive(output + k, first, n, w, g, h)
        if vectorised():
            skf_quantise_avx2(g, h, n, g_scale, h_scale, layout.count_bits, pairs, report)
        else:
            skf_quantise_portable(g, h, n, g_scale, h_scale, layout.count_bits, pairs, report)
        report[2] += dot(g, g, n)
        report[3] += dot(h, objective.ones, n)
        for i in range(n if width > 2 else 0):
            sums[i * width + 2 * k] = pairs[2 * i]
            sums[i * width + 2 * k + 1] = pairs[2 * i + 1]
    if layout.full:
        cross(objective, first, n, w, h_scale, width, sums)
    for i in range(0 if layout.count_bits else n):
        sums[i * width + width - 1] = 1


def quantise(
    Objective objective,
    layout, Py_ssize_t output, bint anew, weight, double g_scale, double h_scale, sums,
    int n_threads,
):
    """Write each row's scaled derivatives to `sums` (OUT), for the outputs from `output` on.

    Unless `anew`, the raw scores count as unchanged since the last call. Returns the largest
    |g|, the largest h, Σ g² and Σ h.
    """
    cdef Layout lanes = read_layout(layout)
    cdef const double* w = <const double*>optional(weight)
    cdef int64_t* out = <int64_t*>address(sums)
    cdef Py_ssize_t block, first, n_blocks = parts(objective.n_rows, BLOCK)
    cdef double g_peak = 0, h_peak = 0, squares = 0, hessians = 0
    reports = np.zeros((n_blocks, 4))
    cdef double* report = <double*>address(reports)
    if anew:
        objective.renew(n_threads)
    for block in prange(n_blocks, nogil=True, schedule="static", num_threads=n_threads):
        first = block * BLOCK
        if anew:
            objective.renew_block(first, min(<Py_ssize_t>BLOCK, objective.n_rows - first))
        quantise_block(
            objective, &lanes, output, first, w, g_scale, h_scale, out + first * lanes.width,
            report + 4 * block,
        )
    for block in range(n_blocks):
        g_peak, h_peak = max(g_peak, report[4 * block]), max(h_peak, report[4 * block + 1])
        squares += report[4 * block + 2]
        hessians += report[4 * block + 3]
    return g_peak, h_peak, squares, hessians
