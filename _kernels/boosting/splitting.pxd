# The best split of one leaf, or the best that a layer of leaves can share.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

from ..data.binning cimport Features
from .newton cimport Leaf, Newton
from ..common.sorting cimport Point
from .sums cimport Layout, count_mask, count_place


cdef struct Search:
    Features features
    Newton newton
    const int8_t* directions  # [feature]: 1 or -1 if the model must rise or fall with it
    bint any_gain  # whether a split may have a negative gain
    Py_ssize_t few_levels  # up to so many, each level is tried against the rest
    int64_t min_level_rows  # levels with fewer in the leaf stay with the missing values
    double level_smoothing  # rows of the leaf's mean that are added to a level, to order it
    Py_ssize_t free_levels
    double dispersion  # Σ g² / Σ h: about what a cut gains from noise
    double level_cost  # dispersions taken from the rank for each level beyond those
    Py_ssize_t n_drawn_cuts  # of a numeric feature; 0 takes its best
    double sharp_lead  # dispersions by which the best cut must lead those, to be taken anyway


cdef struct Span:  # one feature's bins in the histogram of a leaf
    Py_ssize_t feature, start, n_bins
    Py_ssize_t zero  # the bin of a listed feature's zeros
    # NULL if all its bins are there. A small leaf leaves out most that are empty, but never the
    # first two or `zero`: then these are the numbers of the others, and last the number of all.
    const int32_t* numbers


cdef inline Span whole_span(const Features* features, Py_ssize_t feature) noexcept nogil:
    cdef Py_ssize_t start = features.offsets[feature]
    cdef Py_ssize_t n_bins = features.offsets[feature + 1] - start
    return Span(feature, start, n_bins, features.zeros[feature], NULL)


cdef inline Py_ssize_t last_not_above(
    const int32_t* numbers, Py_ssize_t n, Py_ssize_t limit
) noexcept nogil:
    cdef Py_ssize_t half, at = 0
    while n > 1:
        half = n >> 1
        at += half * (numbers[at + half] <= limit)
        n -= half
    return at


cdef struct Cut:
    double gain
    double rank  # what cuts are compared by; -inf if there is no cut
    int32_t feature
    int32_t last  # the last bin that goes left; of levels, the last place in their order
    bint missing_left


cdef struct Scratch:  # one thread's
    double* scores  # [cut], in one leaf
    double* gains  # [cut], summed over an oblivious layer
    double* work  # for newton.pyx
    int64_t* gathered  # a leaf's bins in `order`
    Point* levels  # and as many again, to sort in
    # Those levels once they are sorted. Each has its bin's number for a weight, and bin 0 stands
    # for the missing values and all the rare levels.
    const Point* order
    Py_ssize_t n_ordered


cdef inline bint may_split(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span
) noexcept nogil:
    """Unless the feature is listed, and its nonzeros are too few for one side, as most are."""
    cdef const Layout* layout = &search.newton.layout
    cdef Py_ssize_t i, b, width = layout.width
    cdef const int64_t* counts
    cdef int64_t total = 0
    if not search.features.listed[span.feature]:
        return True
    for i in range(n_leaves):
        counts = leaves[i].histogram + span.start * width + count_place(layout)
        total -= counts[span.zero * width]
        for b in range(span.n_bins):
            total += counts[b * width]
    return (total & count_mask(layout)) >= search.newton.limits.min_rows


cdef Py_ssize_t scratch_size(Py_ssize_t n_bins, Py_ssize_t width) noexcept nogil
cdef Scratch scratch_in(double* memory, Py_ssize_t n_bins, Py_ssize_t width) noexcept nogil
cdef void search_span(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span,
    Scratch* scratch, Cut* best,
) noexcept nogil
cdef bint mark_left(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span,
    const Cut* cut, Scratch* scratch, uint8_t* mask,
) noexcept nogil
cdef double try_mask(
    const Search* search, const Leaf* leaf, const Span* span, const uint8_t* mask,
    Py_ssize_t n_bins, Scratch* scratch, int64_t* left,
) noexcept nogil
