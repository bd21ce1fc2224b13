# A leaf's Newton step and score, from its integer sums and in their units.

from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t

from .sums cimport Layout


cdef extern from "boosting/cuts.h" nogil:
    ctypedef struct Limits "skf_limits":
        double l1, l2, min_hessian
        int64_t min_rows


cdef struct Leaf:
    int64_t* histogram  # its bin 0 is the total
    double lower, upper  # bounds on the step, which keep the tree monotonic
    double score  # as it is, unsplit
    uint64_t key  # of what is drawn for it


cdef struct Newton:
    Layout layout
    Limits limits
    double min_gain  # taken from every gain
    bint bounded


cdef inline double rounding_of(const Leaf* leaf) noexcept nogil:
    """A gain below this is rounding error."""
    return 1e-13 * fabs(leaf.score)


cdef inline double gain_of(const Newton* newton, const Leaf* leaf, double score) noexcept nogil:
    """Of children with this `score`."""
    return score - leaf.score - rounding_of(leaf) - newton.min_gain


# `work` has room for 5 width numbers and, for n bins, `scores` for n + 3.
cdef double solve(
    const Newton* newton, const Leaf* leaf, const int64_t* sums, double* step, double* work
) noexcept nogil
cdef void add_gains(
    const Newton* newton, const Leaf* leaf, const double* scores, Py_ssize_t n, double* sums
) noexcept nogil
cdef double score_cuts(
    const Newton* newton, const Leaf* leaf, int direction, const int64_t* bins, Py_ssize_t n,
    double* scores, double* work,
) noexcept nogil
