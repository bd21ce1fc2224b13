"""The formulas of the losses: a class for each, with its derivatives g and h by the raw score r.

Each method takes a block of rows, so that its loops are vectorised. A loss is 0 at a perfect
prediction.
"""

from cython.parallel cimport prange
from libc.math cimport fabs, log, pow
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ..common.blocks cimport parts
from ..common.cpu cimport simd_path

import numpy as np

cdef extern from "boosting/floats.h" nogil:
    void skf_exp(int path, double* x, int64_t n)
    void skf_log(int path, double* x, int64_t n)
    void skf_binomial(int path, const double*, const double*, int64_t, double*, double*)
    void skf_softmax_terms(int path, const double*, const double*, int64_t, double*, double*)
    void skf_multinomial(
        int path, const double*, const double*, const double*, double, const double*, int64_t,
        double*, double*,
    )


cdef inline void exponentiate(
    const double* x, double factor, Py_ssize_t n, double* out
) noexcept nogil:
    """out (OUT, and may be x) = exp(factor * x)."""
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = factor * x[i]
    skf_exp(simd_path(), out, n)


cdef inline bint are_neighbours(const int32_t* rows, Py_ssize_t n) noexcept nogil:
    cdef int32_t i, apart = 0
    for i in range(<int32_t>n):
        apart |= rows[i] - i - rows[0]
    return not apart


cdef class Objective:
    """A loss on some rows. A subclass gives `derive` and `add_losses`.

    `y` has a line for each output, or one line that all the outputs share.
    """

    def __init__(self, const double[:, ::1] y, const double[:, ::1] raw):
        self.y, self.raw = y, raw
        self.n_outputs, self.n_rows = raw.shape[0], raw.shape[1]
        for i in range(BLOCK):
            self.ones[i] = 1

    cdef const double* targets(self, Py_ssize_t output) noexcept nogil:
        return &self.y[output if self.y.shape[0] > 1 else 0, 0]

    def renew(self, int n_threads):
        """Do what needs all the rows at once. Called once the raw scores have changed."""

    cdef void renew_block(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        """Do what the outputs of a row share. Called after `renew`, and before `derive`."""

    cdef void derive(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, const double* w, double* g, double* h
    ) noexcept nogil:
        """g and h (OUT) for output `k` of `n` rows from `first` on, times their weights `w`."""

    cdef void cross_factors(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, double* p
    ) noexcept nogil:
        """p (OUT) for output `k`, where the Hessian of outputs j and k is -p_j p_k."""
        cdef Py_ssize_t i
        for i in range(n):
            p[i] = 0

    cdef void add_losses(
        self, Py_ssize_t k, const double* y, double* r, Py_ssize_t n, double* loss
    ) noexcept nogil:
        """Add the loss of output `k` to `loss` (IN, OUT). `r` may be overwritten."""

    cdef void evaluate(self, const int32_t* rows, Py_ssize_t n, double* loss) noexcept nogil:
        """The loss (OUT) of each of `rows`: the mean over its outputs."""
        cdef double[BLOCK] r, y
        cdef const double* targets
        cdef Py_ssize_t i, k
        cdef bint is_run = are_neighbours(rows, n)
        for i in range(n):
            loss[i] = 0
        for k in range(self.n_outputs):
            targets = self.targets(k)
            if is_run:
                memcpy(r, &self.raw[k, rows[0]], n * sizeof(double))
            for i in range(0 if is_run else n):
                r[i], y[i] = self.raw[k, rows[i]], targets[rows[i]]
            self.add_losses(k, targets + rows[0] if is_run else y, r, n, loss)
        for i in range(n if self.n_outputs > 1 else 0):
            loss[i] /= self.n_outputs

    def losses(self, const int32_t[::1] rows, int n_threads):
        """The unweighted loss of each of `rows`."""
        cdef Py_ssize_t first, n = rows.shape[0]
        losses = np.empty(n)
        cdef double[::1] loss = losses
        for first in prange(0, n, BLOCK, nogil=True, schedule="static", num_threads=n_threads):
            self.evaluate(&rows[first], min(<Py_ssize_t>BLOCK, n - first), &loss[first])
        return losses

    def derivatives(self):
        """Unweighted gradients and diagonal Hessians, (2, n_outputs, n_rows)."""
        derivatives = np.empty((2, self.n_outputs, self.n_rows))
        cdef double[:, :, ::1] out = derivatives
        cdef Py_ssize_t block, k, n, first
        self.renew(1)
        with nogil:
            for block in range(parts(self.n_rows, BLOCK)):
                first = block * BLOCK
                n = min(<Py_ssize_t>BLOCK, self.n_rows - first)
                self.renew_block(first, n)
                for k in range(self.n_outputs):
                    self.derive(k, first, n, self.ones, &out[0, k, first], &out[1, k, first])
        return derivatives


cdef class Tabulated(Objective):
    """For a loss that is no formula of one row. Its `renew` fills `gradients` and `hessians`."""

    def __init__(self, y, raw):
        super().__init__(y, raw)
        self.gradients, self.hessians = np.zeros((2, self.n_outputs, self.n_rows))

    cdef void derive(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, const double* w, double* g, double* h
    ) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(n):
            g[i], h[i] = w[i] * self.gradients[k, first + i], w[i] * self.hessians[k, first + i]


cdef class Balanced(Objective):
    """Another loss, with each output's gradient, Hessian and value multiplied by a factor."""

    cdef Objective inner
    cdef const double[:, ::1] factors  # [output]: those three

    def __init__(self, Objective inner, const double[:, ::1] factors):
        super().__init__(inner.y, inner.raw)
        self.inner, self.factors = inner, factors

    def renew(self, int n_threads):
        self.inner.renew(n_threads)

    cdef void derive(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, const double* w, double* g, double* h
    ) noexcept nogil:
        cdef double g_factor = self.factors[k, 0], h_factor = self.factors[k, 1]
        cdef Py_ssize_t i
        self.inner.derive(k, first, n, w, g, h)
        for i in range(n):
            g[i], h[i] = g_factor * g[i], h_factor * h[i]

    cdef void add_losses(
        self, Py_ssize_t k, const double* y, double* r, Py_ssize_t n, double* loss
    ) noexcept nogil:
        cdef double[BLOCK] own
        cdef Py_ssize_t i
        for i in range(n):
            own[i] = 0
        self.inner.add_losses(k, y, r, n, own)
        for i in range(n):
            loss[i] += self.factors[k, 2] * own[i]


cdef class SquaredError(Objective):
    """(r - y)² / 2, with g = r - y and h = 1."""

    cdef void derive(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, const double* w, double* g, double* h
    ) noexcept nogil:
        cdef const double* r = &self.raw[k, first]
        cdef const double* y = self.targets(k) + first
        cdef Py_ssize_t i
        for i in range(n):
            g[i], h[i] = w[i] * (r[i] - y[i]), w[i]

    cdef void add_losses(
        self, Py_ssize_t k, const double* y, double* r, Py_ssize_t n, double* loss
    ) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(n):
            loss[i] += (r[i] - y[i]) * (r[i] - y[i]) / 2


cdef class Huber(Objective):
    """Squared error up to |r - y| = δ, and linear beyond, with g = r - y clipped to ±δ.

    The true Hessian is 0 beyond δ, where Newton's step has no bound. So h = δ / |r - y|, as in
    iteratively reweighted least squares. No error counts as less than its output's `floors`, which
    are at least δ, and which their owner may change between rounds.
    """

    cdef const double[::1] deltas, floors  # [output]

    def __init__(self, y, raw, const double[::1] deltas, const double[::1] floors):
        super().__init__(y, raw)
        self.deltas, self.floors = deltas, floors

    cdef void derive(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, const double* w, double* g, double* h
    ) noexcept nogil:
        cdef const double* r = &self.raw[k, first]
        cdef const double* y = self.targets(k) + first
        cdef double delta = self.deltas[k], floor = self.floors[k]
        cdef Py_ssize_t i
        for i in range(n):
            g[i] = w[i] * min(max(r[i] - y[i], -delta), delta)
            h[i] = w[i] * (delta / max(fabs(r[i] - y[i]), floor))

    cdef void add_losses(
        self, Py_ssize_t k, const double* y, double* r, Py_ssize_t n, double* loss
    ) noexcept nogil:
        cdef double clipped
        cdef Py_ssize_t i
        for i in range(n):
            clipped = min(fabs(r[i] - y[i]), self.deltas[k])
            loss[i] += clipped * (fabs(r[i] - y[i]) - clipped / 2)


cdef class Pinball(Objective):
    """`factor` times q (y - r)⁺ + (1 - q) (r - y)⁺, with h = 1 for want of any.

    g is 1 - q above the target and -q below it. At a tie it is 0, so that where most targets
    equal the prediction, the others still stand out from them.
    """

    cdef const double[::1] quantiles  # [output]
    cdef double factor

    def __init__(self, y, raw, const double[::1] quantiles, double factor):
        super().__init__(y, raw)
        self.quantiles, self.factor = quantiles, factor

    cdef void derive(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, const double* w, double* g, double* h
    ) noexcept nogil:
        cdef const double* r = &self.raw[k, first]
        cdef const double* y = self.targets(k) + first
        cdef double above = self.factor * (1 - self.quantiles[k])
        cdef double below = self.factor * -self.quantiles[k]
        cdef Py_ssize_t i
        for i in range(n):
            g[i] = w[i] * ((above if r[i] > y[i] else 0.0) + (below if r[i] < y[i] else 0.0))
            h[i] = w[i]

    cdef void add_losses(
        self, Py_ssize_t k, const double* y, double* r, Py_ssize_t n, double* loss
    ) noexcept nogil:
        cdef double q = self.quantiles[k]
        cdef Py_ssize_t i
        for i in range(n):
            loss[i] += self.factor * max(q * (y[i] - r[i]), (1 - q) * (r[i] - y[i]))


cdef class Poisson(Objective):
    """Half the deviance, y log(y / m) - y + m, where m = exp(r). g = m - y and h = m."""

    cdef void derive(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, const double* w, double* g, double* h
    ) noexcept nogil:
        cdef const double* y = self.targets(k) + first
        cdef Py_ssize_t i
        exponentiate(&self.raw[k, first], 1, n, h)
        for i in range(n):
            g[i], h[i] = w[i] * (h[i] - y[i]), w[i] * h[i]

    cdef void add_losses(
        self, Py_ssize_t k, const double* y, double* r, Py_ssize_t n, double* loss
    ) noexcept nogil:
        cdef Py_ssize_t i
        exponentiate(r, -1, n, r)
        for i in range(n):
            loss[i] += (y[i] * log(y[i] * r[i]) if y[i] * r[i] > 0 else 0) - y[i] + 1 / r[i]


cdef class Gamma(Objective):
    """Half the deviance, u - 1 - log(u), where u = y exp(-r). g = 1 - u and h = u."""

    cdef void derive(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, const double* w, double* g, double* h
    ) noexcept nogil:
        cdef const double* y = self.targets(k) + first
        cdef Py_ssize_t i
        exponentiate(&self.raw[k, first], -1, n, h)
        for i in range(n):
            g[i], h[i] = w[i] * (1 - y[i] * h[i]), w[i] * y[i] * h[i]

    cdef void add_losses(
        self, Py_ssize_t k, const double* y, double* r, Py_ssize_t n, double* loss
    ) noexcept nogil:
        cdef Py_ssize_t i
        exponentiate(r, -1, n, r)
        for i in range(n):
            loss[i] += y[i] * r[i] - 1 - log(y[i] * r[i])


cdef class Tweedie(Objective):
    """Half the deviance for a power p between 1 and 2. With a = 2 - p and b = 1 - p it is

    y^a / (a b) + exp(a r) / a - y exp(b r) / b, so g = exp(a r) - y exp(b r), and
    h = a exp(a r) - b y exp(b r).
    """

    cdef double a, b

    def __init__(self, y, raw, double power):
        super().__init__(y, raw)
        self.a, self.b = 2 - power, 1 - power

    cdef void derive(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, const double* w, double* g, double* h
    ) noexcept nogil:
        cdef const double* y = self.targets(k) + first
        cdef double a = self.a, b = self.b
        cdef Py_ssize_t i
        exponentiate(&self.raw[k, first], a, n, g)
        exponentiate(&self.raw[k, first], b, n, h)
        for i in range(n):
            g[i], h[i] = w[i] * (g[i] - y[i] * h[i]), w[i] * (a * g[i] - b * y[i] * h[i])

    cdef void add_losses(
        self, Py_ssize_t k, const double* y, double* r, Py_ssize_t n, double* loss
    ) noexcept nogil:
        cdef double[BLOCK] rising
        cdef Py_ssize_t i
        exponentiate(r, self.a, n, rising)
        exponentiate(r, self.b, n, r)
        for i in range(n):
            loss[i] += rising[i] / self.a
            if y[i] > 0:
                loss[i] += (pow(y[i], self.a) / self.a - y[i] * r[i]) / self.b


cdef class Binomial(Objective):
    """log(1 + exp(r)) - y r. With p = 1 / (1 + exp(-r)), g = p - y and h = p (1 - p)."""

    cdef void derive(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, const double* w, double* g, double* h
    ) noexcept nogil:
        cdef const double* y = self.targets(k) + first
        exponentiate(&self.raw[k, first], -1, n, h)
        skf_binomial(simd_path(), y, w, n, g, h)

    cdef void add_losses(
        self, Py_ssize_t k, const double* y, double* r, Py_ssize_t n, double* loss
    ) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(n):
            r[i] *= 1 - 2 * y[i]
        exponentiate(r, 1, n, r)
        for i in range(n):
            r[i] += 1
        skf_log(simd_path(), r, n)
        for i in range(n):
            loss[i] += r[i]


cdef class Multinomial(Objective):
    """log Σ exp(r) - r[y]. With p = softmax(r), g = p - [y = k] and h = diag(p) - p pᵀ."""

    cdef double[:, ::1] terms  # [output][row]: exp(r - the row's largest r)
    cdef double[::1] share  # 1 / Σ terms

    def __init__(self, y, raw):
        super().__init__(y, raw)
        self.terms = None  # until derivatives are asked for

    def renew(self, int n_threads):
        if self.terms is None:
            self.terms, self.share = np.empty((self.n_outputs, self.n_rows)), np.empty(self.n_rows)

    cdef void renew_block(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        cdef double[BLOCK] peak, total
        cdef const double* r
        cdef Py_ssize_t i, k
        for i in range(n):
            peak[i], total[i] = self.raw[0, first + i], 0
        for k in range(1, self.n_outputs):
            r = &self.raw[k, first]
            for i in range(n):
                peak[i] = max(peak[i], r[i])
        for k in range(self.n_outputs):
            r = &self.raw[k, first]
            skf_softmax_terms(simd_path(), r, peak, n, &self.terms[k, first], total)
        for i in range(n):
            self.share[first + i] = 1 / total[i]

    cdef void cross_factors(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, double* p
    ) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(n):
            p[i] = self.terms[k, first + i] * self.share[first + i]

    cdef void derive(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, const double* w, double* g, double* h
    ) noexcept nogil:
        cdef const double* y = &self.y[0, first]
        cdef const double* terms = &self.terms[k, first]
        skf_multinomial(simd_path(), terms, &self.share[first], y, k, w, n, g, h)

    cdef void evaluate(self, const int32_t* rows, Py_ssize_t n, double* loss) noexcept nogil:
        cdef double[BLOCK] own, gathered, terms
        cdef const double* r
        cdef Py_ssize_t i, k
        cdef bint is_run = are_neighbours(rows, n)
        for i in range(n):
            own[i], loss[i] = self.raw[<Py_ssize_t>self.y[0, rows[i]], rows[i]], 0
        for k in range(self.n_outputs):
            r = &self.raw[k, 0]
            for i in range(0 if is_run else n):
                gathered[i] = r[rows[i]]
            r = r + rows[0] if is_run else &gathered[0]
            skf_softmax_terms(simd_path(), r, own, n, terms, loss)
        skf_log(simd_path(), loss, n)


cdef class Hazard(Objective):
    """Half the Poisson deviance of an event at a hazard that is constant in each interval of time.

    The lines of `y` are the start and the end of a row's time at risk, and the interval of its
    event, or -1. Interval k runs from `edges` k to k + 1, and its log hazard is r[0] + r[k + 1].
    With m the hazard times the row's time in the interval, and d its events there, g = m - d and
    h = m. Those of output 0 are their sums. The others' h are multiplied by `stiffness`.
    """

    cdef const double[::1] edges
    cdef double stiffness

    def __init__(self, y, raw, const double[::1] edges, double stiffness):
        super().__init__(y, raw)
        self.edges, self.stiffness = edges, stiffness

    cdef inline double exposure(self, Py_ssize_t k, Py_ssize_t row) noexcept nogil:
        return max(min(self.y[1, row], self.edges[k + 1]) - max(self.y[0, row], self.edges[k]), 0)

    cdef void expect(self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, double* m) noexcept nogil:
        """m (OUT) for interval `k` of `n` rows from `first` on."""
        cdef const double* shared = &self.raw[0, first]
        cdef const double* own = &self.raw[k + 1, first]
        cdef const double* start = &self.y[0, first]
        cdef const double* end = &self.y[1, first]
        cdef double low = self.edges[k], high = self.edges[k + 1]
        cdef Py_ssize_t i
        for i in range(n):
            m[i] = shared[i] + own[i]
        skf_exp(simd_path(), m, n)
        for i in range(n):
            m[i] *= max(min(end[i], high) - max(start[i], low), 0)

    cdef void derive(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, const double* w, double* g, double* h
    ) noexcept nogil:
        cdef const double* event = &self.y[2, first]
        cdef double stiffness = self.stiffness, own = k - 1
        cdef Py_ssize_t i, interval
        if k:
            self.expect(k - 1, first, n, h)
            for i in range(n):
                g[i] = w[i] * (h[i] - (1.0 if event[i] == own else 0.0))
                h[i] *= w[i] * stiffness
            return
        self.expect(0, first, n, h)
        for interval in range(1, self.n_outputs - 1):
            self.expect(interval, first, n, g)
            for i in range(n):
                h[i] += g[i]
        for i in range(n):
            g[i], h[i] = w[i] * (h[i] - (1.0 if event[i] >= 0 else 0.0)), w[i] * h[i]

    cdef void evaluate(self, const int32_t* rows, Py_ssize_t n, double* loss) noexcept nogil:
        cdef double[BLOCK] hazard
        cdef double m
        cdef Py_ssize_t i, k
        for i in range(n):
            loss[i] = 0
        for k in range(self.n_outputs - 1):
            for i in range(n):
                hazard[i] = self.raw[0, rows[i]] + self.raw[k + 1, rows[i]]
            skf_exp(simd_path(), hazard, n)
            for i in range(n):
                m = self.exposure(k, rows[i])
                loss[i] += m * hazard[i]
                if self.y[2, rows[i]] == k:  # an event with no time at risk has no deviance of 0
                    loss[i] -= 1 + log(hazard[i] * (m if m > 0 else 1))
