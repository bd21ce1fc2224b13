"""With T = sign(G) max(|G| - l1, 0), a leaf's step is -T / (H + l2) and its score T² / (H + l2).

Scores add over outputs. With a full Hessian they are -(H + l2 I)⁻¹ G and Gᵀ (H + l2 I)⁻¹ G.
"""

from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from ..common.cpu cimport simd_path
from .sums cimport add_sums, count_of, hessian_of, subtract_sums


cdef extern from "boosting/cuts.h" nogil:
    void skf_add_gains(int path, const double*, int64_t, double, double, double, double*)
    double skf_cuts(
        int path, const int64_t*, int64_t, const int64_t*, int64_t, int64_t, int, const Limits*,
        int64_t*, double*,
    )

# The softmax's Hessian is singular; this share of its trace is the least ridge that it gets.
cdef double MIN_RIDGE = 1e-9


cdef inline double trace(const Layout* layout, const int64_t* sums) noexcept nogil:
    cdef Py_ssize_t k
    cdef double total = 0
    for k in range(layout.n_values):
        total += hessian_of(layout, sums, k)
    return total


cdef double solve_full(
    const Newton* newton, const int64_t* sums, double* step, double* factor
) noexcept nogil:
    """By Cholesky's factor L, whose rows are run together: the score is |L⁻¹ G|²."""
    cdef Py_ssize_t i, j, k, n = newton.layout.n_values
    cdef const int64_t* cross = sums + 2 * n
    cdef double ridge = max(newton.limits.l2, MIN_RIDGE * (1 + trace(&newton.layout, sums)))
    cdef double x, score = 0
    cdef double* row
    cdef const double* above
    for i in range(n):
        row = factor + i * (i + 1) // 2
        for j in range(i + 1):
            above = factor + j * (j + 1) // 2
            x = cross[j] if j < i else hessian_of(&newton.layout, sums, i) + ridge
            for k in range(j):
                x -= row[k] * above[k]
            row[j] = x / above[j] if j < i else sqrt(max(x, ridge))
        cross += i
        x = -<double>sums[2 * i]
        for k in range(i):
            x -= row[k] * step[k]
        step[i] = x / row[i]
        score += step[i] * step[i]
    for i in range(n - 1, -1, -1):
        row = factor + i * (i + 1) // 2
        step[i] /= row[i]
        for k in range(i):
            step[k] -= row[k] * step[i]
    return score


cdef double solve(
    const Newton* newton, const Leaf* leaf, const int64_t* sums, double* step, double* work
) noexcept nogil:
    """Write the `step` (OUT) for `sums`, held within the leaf's bounds, and return its score."""
    cdef Py_ssize_t k
    cdef double g, h, score = 0
    if newton.layout.full:
        return solve_full(newton, sums, step, work)
    for k in range(newton.layout.n_values):
        g = <double>sums[2 * k]
        g = copysign(max(fabs(g) - newton.limits.l1, 0), g)
        h = hessian_of(&newton.layout, sums, k) + newton.limits.l2
        step[k] = min(max(-g / h, leaf.lower), leaf.upper) if h > 0 else 0
        score -= step[k] * (2 * g + h * step[k])
    return score


cdef double score_any_cuts(
    const Newton* newton, const Leaf* leaf, int direction, const int64_t* bins, Py_ssize_t n,
    double* scores, double* work,
) noexcept nogil:
    cdef const Layout* layout = &newton.layout
    cdef const Limits* limits = &newton.limits
    cdef Py_ssize_t i, width = layout.width
    cdef int64_t* left = <int64_t*>work
    cdef int64_t* right = left + width
    cdef double* steps = work + 2 * width
    cdef double latest = -INFINITY, best = -INFINITY
    memset(left, 0, width * sizeof(int64_t))
    memcpy(right, leaf.histogram, width * sizeof(int64_t))
    for i in range(n):
        if count_of(layout, bins + i * width):
            add_sums(left, bins + i * width, width)
            subtract_sums(right, bins + i * width, width)
            latest = -INFINITY
            if (
                min(count_of(layout, left), count_of(layout, right)) >= limits.min_rows
                and min(trace(layout, left), trace(layout, right)) >= limits.min_hessian
            ):
                latest = solve(newton, leaf, left, steps, steps + 2 * width)
                latest += solve(newton, leaf, right, steps + width, steps + 2 * width)
                if direction * (steps[width] - steps[0]) < 0:
                    latest = -INFINITY
            best = max(best, latest)
        scores[i] = latest
    return best


cdef void add_gains(
    const Newton* newton, const Leaf* leaf, const double* scores, Py_ssize_t n, double* sums
) noexcept nogil:
    """Add the gains of the `n` cuts that a leaf allows to a layer's `sums` (IN, OUT)."""
    skf_add_gains(simd_path(), scores, n, leaf.score, rounding_of(leaf), newton.min_gain, sums)


cdef double score_cuts(
    const Newton* newton, const Leaf* leaf, int direction, const int64_t* bins, Py_ssize_t n,
    double* scores, double* work,
) noexcept nogil:
    """scores[i] (OUT) is for sending bins 0 to i left, or -inf if that is not allowed.

    With a `direction` of 1 or -1, the steps must rise or fall from left to right. Returns the best.
    """
    cdef const Layout* layout = &newton.layout
    cdef int bits = layout.count_bits
    cdef const int64_t* total = leaf.histogram
    cdef int64_t* left = <int64_t*>work
    if newton.bounded or direction or not bits:
        return score_any_cuts(newton, leaf, direction, bins, n, scores, work)
    return skf_cuts(
        simd_path(), bins, n, total, layout.n_values, layout.width, bits, &newton.limits, left,
        scores,
    )
