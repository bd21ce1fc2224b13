"""The losses of boosting, and their derivatives by the raw score r.

    squared_error  (r - y)² / 2                     g = r - y           h = 1
    pinball        q (y - r)⁺ + (1 - q) (r - y)⁺    g = [y < r] - q     h = 1, for want of any
    poisson        exp(r) - y r                     g = exp(r) - y      h = exp(r)
    gamma          r + y exp(-r)                    g = 1 - y exp(-r)   h = y exp(-r)
    binomial       log(1 + exp(r)) - y r            g = p - y           h = p (1 - p)
    multinomial    log Σ exp(r) - r[y]              g = p - [y = k]     h = diag(p) - p pᵀ

A row whose class is past the last has no gradient. Reported losses are 0 at a perfect prediction.
Float sums run in fixed blocks of rows.
"""

from cython.parallel cimport prange
from libc.math cimport fabs, log
from libc.stdint cimport int32_t, int64_t

from ..common.blocks cimport optional, parts
from ..common.cpu cimport vectorised
from .sums cimport Layout, read_layout
from ..common.table cimport address

import numpy as np

cdef extern from "boosting/gradients.h" nogil:
    int64_t skf_round(double x)
    void skf_exp_avx2(double* x, int64_t n)
    void skf_exp_portable(double* x, int64_t n)
    void skf_quantise_avx2(
        const double* g, const double* h, int64_t n, double g_scale, double h_scale, int bits,
        int64_t* pairs, double* peaks,
    )
    void skf_quantise_portable(
        const double* g, const double* h, int64_t n, double g_scale, double h_scale, int bits,
        int64_t* pairs, double* peaks,
    )

cdef enum:
    BLOCK = 256
    MAX_FULL = 32  # outputs, with a full Hessian

cdef enum Kind:
    SQUARED_ERROR, PINBALL, POISSON, GAMMA, BINOMIAL, MULTINOMIAL

KINDS = ("squared_error", "pinball", "poisson", "gamma", "binomial", "multinomial")


cdef inline void exponentiate(double* x, Py_ssize_t n) noexcept nogil:
    if vectorised():
        skf_exp_avx2(x, n)
    else:
        skf_exp_portable(x, n)


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double[4] sums = [0, 0, 0, 0]
    cdef Py_ssize_t i, k
    for i in range(0, n - 3, 4):
        for k in range(4):
            sums[k] += a[i + k] * b[i + k]
    for i in range(n & ~3, n):
        sums[0] += a[i] * b[i]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef class Objective:
    """A loss on some rows. `y` and `raw` are C-ordered, an output a row; `raw` may change.

    `factor` multiplies the pinball loss: twice that of the median is the absolute error.
    """

    cdef Kind kind
    cdef double quantile, factor
    cdef Py_ssize_t n_rows, n_outputs
    cdef const double* y
    cdef const double* raw
    cdef double* peak  # multinomial: each row's largest raw score
    cdef double* share  # multinomial: 1 / Σ exp(raw - peak)
    cdef double[BLOCK] ones
    cdef tuple owners

    def __init__(self, str kind, double quantile, double factor, y, raw):
        self.kind, self.quantile, self.factor = KINDS.index(kind), quantile, factor
        self.n_outputs, self.n_rows = raw.shape
        norms = np.empty((2, self.n_rows if self.kind == MULTINOMIAL else 0))
        self.owners = y, raw, norms
        self.y, self.raw = <const double*>address(y), <const double*>address(raw)
        self.peak = <double*>address(norms)
        self.share = self.peak + <Py_ssize_t>norms.shape[1]
        for i in range(BLOCK):
            self.ones[i] = 1

    cdef void normalise(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        cdef double[BLOCK] peak, total, terms
        cdef const double* raw
        cdef Py_ssize_t i, k
        for i in range(n):
            peak[i], total[i] = self.raw[first + i], 0
        for k in range(1, self.n_outputs):
            raw = self.raw + k * self.n_rows + first
            for i in range(n):
                peak[i] = max(peak[i], raw[i])
        for k in range(self.n_outputs):
            raw = self.raw + k * self.n_rows + first
            for i in range(n):
                terms[i] = raw[i] - peak[i]
            exponentiate(terms, n)
            for i in range(n):
                total[i] += terms[i]
        for i in range(n):
            self.peak[first + i], self.share[first + i] = peak[i], 1 / total[i]

    cdef void softmax(self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, double* p) noexcept nogil:
        cdef const double* raw = self.raw + k * self.n_rows + first
        cdef const double* peak = self.peak + first
        cdef const double* share = self.share + first
        cdef Py_ssize_t i
        for i in range(n):
            p[i] = raw[i] - peak[i]
        exponentiate(p, n)
        for i in range(n):
            p[i] *= share[i]

    cdef void derive(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, const double* w, double* g, double* h
    ) noexcept nogil:
        """Weighted derivatives for output `k`, in a block of rows."""
        cdef const double* raw = self.raw + k * self.n_rows + first
        cdef const double* y = self.y + (0 if self.kind == MULTINOMIAL else k * self.n_rows) + first
        cdef double p, label = k, end = self.n_outputs, quantile = self.quantile
        cdef Py_ssize_t i
        if self.kind == SQUARED_ERROR:
            for i in range(n):
                g[i], h[i] = w[i] * (raw[i] - y[i]), w[i]
        elif self.kind == PINBALL:
            for i in range(n):
                g[i], h[i] = w[i] * ((1.0 if y[i] < raw[i] else 0.0) - quantile), w[i]
                g[i] *= self.factor
        elif self.kind == MULTINOMIAL:
            self.softmax(k, first, n, h)
            for i in range(n):
                p = h[i]
                h[i] = w[i] * fabs(p - p * p)
                g[i] = w[i] * (p - (1.0 if y[i] == label else 0.0)) * (1.0 if y[i] < end else 0.0)
        else:
            p = 1 if self.kind == POISSON else -1
            for i in range(n):
                h[i] = p * raw[i]
            exponentiate(h, n)
            if self.kind == POISSON:
                for i in range(n):
                    g[i], h[i] = w[i] * (h[i] - y[i]), w[i] * h[i]
            elif self.kind == GAMMA:
                for i in range(n):
                    g[i], h[i] = w[i] * (1 - y[i] * h[i]), w[i] * y[i] * h[i]
            else:
                for i in range(n):
                    p = 1 / (1 + h[i])
                    g[i], h[i] = w[i] * (p - y[i]), w[i] * (p * h[i] * p)

    cdef void cross(
        self, Py_ssize_t first, Py_ssize_t n, const double* w, double scale, Py_ssize_t width,
        int64_t* sums,
    ) noexcept nogil:
        """The multinomial's Hessians below the diagonal."""
        cdef double p[MAX_FULL][BLOCK]
        cdef Py_ssize_t i, j, k, at
        for k in range(self.n_outputs):
            self.softmax(k, first, n, p[k])
        for i in range(n):
            at = i * width + 2 * self.n_outputs
            for k in range(self.n_outputs):
                for j in range(k):
                    sums[at] = skf_round(-w[i] * p[k][i] * p[j][i] * scale)
                    at += 1

    cdef void quantise_block(
        self, const Layout* layout, Py_ssize_t output, Py_ssize_t first, const double* weight,
        double g_scale, double h_scale, int64_t* sums, double* report,
    ) noexcept nogil:
        cdef double[BLOCK] g, h
        cdef int64_t[2 * BLOCK] buffer
        cdef Py_ssize_t i, k, width = layout.width, n = min(<Py_ssize_t>BLOCK, self.n_rows - first)
        cdef const double* w = weight + first if weight else self.ones
        cdef int64_t* pairs = sums if width == 2 else buffer
        for k in range(layout.n_values):
            self.derive(output + k, first, n, w, g, h)
            if vectorised():
                skf_quantise_avx2(g, h, n, g_scale, h_scale, layout.count_bits, pairs, report)
            else:
                skf_quantise_portable(g, h, n, g_scale, h_scale, layout.count_bits, pairs, report)
            report[2] += dot(g, g, n)
            report[3] += dot(h, self.ones, n)
            for i in range(n if width > 2 else 0):
                sums[i * width + 2 * k] = pairs[2 * i]
                sums[i * width + 2 * k + 1] = pairs[2 * i + 1]
        if layout.full:
            self.cross(first, n, w, h_scale, width, sums)
        for i in range(0 if layout.count_bits else n):
            sums[i * width + width - 1] = 1

    def quantise(
        self, layout, Py_ssize_t output, bint anew, weight, double g_scale, double h_scale, sums,
        int n_threads,
    ):
        """Write each row's scaled derivatives to `sums` (OUT), for the outputs from `output` on.

        Unless `anew`, the softmax keeps the denominators of the call before. Returns the largest
        |g|, the largest h, Σ g² and Σ h.
        """
        cdef Layout lanes = read_layout(layout)
        cdef const double* w = <const double*>optional(weight)
        cdef int64_t* out = <int64_t*>address(sums)
        cdef Py_ssize_t block, first, n_blocks = parts(self.n_rows, BLOCK)
        cdef double g_peak = 0, h_peak = 0, squares = 0, hessians = 0
        reports = np.zeros((n_blocks, 4))
        cdef double* report = <double*>address(reports)
        for block in prange(n_blocks, nogil=True, schedule="static", num_threads=n_threads):
            first = block * BLOCK
            if anew and self.kind == MULTINOMIAL:
                self.normalise(first, min(<Py_ssize_t>BLOCK, self.n_rows - first))
            self.quantise_block(
                &lanes, output, first, w, g_scale, h_scale, out + first * lanes.width,
                report + 4 * block,
            )
        for block in range(n_blocks):
            g_peak, h_peak = max(g_peak, report[4 * block]), max(h_peak, report[4 * block + 1])
            squares += report[4 * block + 2]
            hessians += report[4 * block + 3]
        return g_peak, h_peak, squares, hessians

    def derivatives(self):
        """Unweighted gradients and diagonal Hessians, as floats, (2, n_outputs, n_rows)."""
        derivatives = np.empty((2, self.n_outputs, self.n_rows))
        cdef double* g = <double*>address(derivatives)
        cdef double* h = g + self.n_outputs * self.n_rows
        cdef Py_ssize_t k, n, at, first
        with nogil:
            for first in range(parts(self.n_rows, BLOCK)):
                first *= BLOCK
                n = min(<Py_ssize_t>BLOCK, self.n_rows - first)
                if self.kind == MULTINOMIAL:
                    self.normalise(first, n)
                for k in range(self.n_outputs):
                    at = k * self.n_rows + first
                    self.derive(k, first, n, self.ones, g + at, h + at)
        return derivatives

    cdef void evaluate(self, const int32_t* rows, Py_ssize_t n, double* loss) noexcept nogil:
        cdef double[BLOCK] r, y, terms
        cdef Py_ssize_t i, k
        cdef double q = self.quantile
        if self.kind == MULTINOMIAL:
            for i in range(n):
                r[i], y[i] = self.raw[<Py_ssize_t>self.y[rows[i]] * self.n_rows + rows[i]], 0
            for k in range(self.n_outputs):
                for i in range(n):
                    terms[i] = self.raw[k * self.n_rows + rows[i]] - r[i]
                exponentiate(terms, n)
                for i in range(n):
                    y[i] += terms[i]
            for i in range(n):
                loss[i] = log(y[i])
            return
        for i in range(n):
            loss[i] = 0
        for k in range(self.n_outputs):
            for i in range(n):
                r[i], y[i] = self.raw[k * self.n_rows + rows[i]], self.y[k * self.n_rows + rows[i]]
            if self.kind == SQUARED_ERROR:
                for i in range(n):
                    loss[i] += (r[i] - y[i]) * (r[i] - y[i]) / 2
            elif self.kind == PINBALL:
                for i in range(n):
                    loss[i] += self.factor * max(q * (y[i] - r[i]), (1 - q) * (r[i] - y[i]))
            elif self.kind == BINOMIAL:
                for i in range(n):
                    terms[i] = r[i] * (1 - 2 * y[i])
                exponentiate(terms, n)
                for i in range(n):
                    loss[i] += log(1 + terms[i])
            else:
                for i in range(n):
                    terms[i] = -r[i]
                exponentiate(terms, n)
                for i in range(n):
                    loss[i] += deviance(self.kind, y[i], y[i] * terms[i], 1 / terms[i])
        for i in range(n if self.n_outputs > 1 else 0):
            loss[i] /= self.n_outputs

    def losses(self, rows, int n_threads):
        """The unweighted loss of each of `rows` (int32); of several targets, their mean."""
        cdef const int32_t* row = <const int32_t*>address(rows)
        cdef Py_ssize_t first, n = len(rows)
        losses = np.empty(n)
        cdef double* loss = <double*>address(losses)
        for first in prange(0, n, BLOCK, nogil=True, schedule="static", num_threads=n_threads):
            self.evaluate(row + first, min(<Py_ssize_t>BLOCK, n - first), loss + first)
        return losses


cdef inline double deviance(Kind kind, double y, double ratio, double mean) noexcept nogil:
    """Half the deviance of a count or an amount `y`, where ratio = y / mean."""
    if kind == GAMMA:
        return ratio - 1 - log(ratio)
    return (y * log(ratio) if ratio > 0 else 0) - y + mean
