# The best split of one leaf, or the best that a layer of leaves can share.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

from ..data.binning cimport Features
from .newton cimport Leaf, Newton
from ..common.sorting cimport Point


cdef struct Search:
    Features features
    Newton newton
    const int8_t* directions  # [feature]: 1 or -1 if the model must rise or fall with it
    double min_gain  # taken from every gain
    bint any_gain  # whether a split may have a negative gain
    Py_ssize_t few_levels  # up to so many, each level is tried against the rest
    int64_t min_level_rows  # levels with fewer in the leaf stay with the missing values
    double level_smoothing  # rows of the leaf's mean that are added to a level, to order it
    Py_ssize_t free_levels
    double dispersion  # Σ g² / Σ h: about what a cut gains from noise
    double level_cost  # dispersions taken from the rank for each level beyond those
    Py_ssize_t n_drawn_cuts  # of a numeric feature; 0 takes its best
    double sharp_lead  # dispersions by which the best cut must lead those, to be taken anyway


cdef struct Cut:
    double gain
    double rank  # what cuts are compared by; -inf if there is no cut
    int32_t feature
    int32_t last  # the last bin that goes left; of levels, the last place in their order
    bint missing_left


cdef struct Scratch:  # one thread's
    double* scores
    double* gains
    double* work
    int64_t* gathered
    Point* levels
    uint8_t* rare


cdef Py_ssize_t scratch_size(Py_ssize_t n_bins, Py_ssize_t width) noexcept nogil
cdef Scratch scratch_in(double* memory, Py_ssize_t n_bins, Py_ssize_t width) noexcept nogil
cdef void search_features(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, Py_ssize_t first,
    Py_ssize_t last, const uint8_t* drawn, Scratch* scratch, Cut* best,
) noexcept nogil
cdef void mark_left(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Cut* cut,
    Scratch* scratch, uint8_t* mask,
) noexcept nogil
cdef double try_mask(
    const Search* search, const Leaf* leaf, Py_ssize_t feature, const uint8_t* mask,
    Scratch* scratch, int64_t* left,
) noexcept nogil
