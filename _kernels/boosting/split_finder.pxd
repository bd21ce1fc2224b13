# Searches a batch of leaves, on threads.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .feature_draws cimport FeatureDraws, Path
from .newton cimport Leaf
from .small_leaves cimport SmallLeaves
from .splitting cimport Cut, Scratch, Search, Span


cdef struct LeafSearch:  # beside each Leaf of a batch
    int32_t node
    bint is_small  # it has no histogram, and is counted as it is searched
    bint derived  # its histogram is still its parent's: take away that of the leaf before it
    bint wanted  # whether to search it
    const uint8_t* drawn  # the features that it may split on; NULL for all
    Cut cut  # OUT; its gain is the leaf's own, or -inf if the leaf does not split
    const uint8_t* mask  # OUT: 1 for each bin of the feature that goes left
    int64_t* sums  # OUT: its own, and then its left child's


cdef struct Task:  # one thread's piece of a batch
    int32_t job, part


cdef class SplitFinder:
    cdef Search search
    cdef FeatureDraws draws
    cdef bint oblivious
    cdef Py_ssize_t max_batch
    cdef double[:, ::1] scratch_memory  # [thread]
    cdef int64_t[:, :, ::1] small_histograms  # [thread][the best feature so far, and the next]
    cdef int32_t[:, :, ::1] small_numbers  # of their bins
    cdef int32_t[:, ::1] draw_memory  # [thread]
    cdef uint8_t[::1] batch_memory
    cdef uint8_t* masks  # in that: [job][widest]
    cdef Cut* cuts  # [job][part]
    cdef Py_ssize_t n_parts
    cdef object owners

    cdef Scratch scratch(self, Py_ssize_t thread) noexcept nogil
    cdef const uint8_t* drawn_by(self, const Path* paths, Py_ssize_t node, uint64_t key) noexcept
    cdef Py_ssize_t feature_at(self, Py_ssize_t part) noexcept nogil
    cdef void score(self, Leaf* leaf, LeafSearch* job, Scratch* scratch) noexcept nogil
    cdef void search_part(
        self, const Leaf* leaves, const LeafSearch* jobs, Py_ssize_t n, Py_ssize_t part, Cut* cuts,
        Py_ssize_t thread,
    ) noexcept nogil
    cdef void search_small(
        self, SmallLeaves small, Leaf* leaf, LeafSearch* job, const Path* paths, uint8_t* mask,
        Py_ssize_t thread,
    ) noexcept nogil
    cdef void describe(
        self, const Leaf* leaves, LeafSearch* jobs, Py_ssize_t n, const Span* span, uint8_t* mask,
        Scratch* scratch,
    ) noexcept nogil
    cdef void conclude(
        self, const Leaf* leaves, LeafSearch* jobs, Py_ssize_t n, Py_ssize_t i, Py_ssize_t thread
    ) noexcept nogil
    cdef int find_cuts(
        self, Leaf* leaves, LeafSearch* jobs, Py_ssize_t n, const Path* paths, SmallLeaves small,
        int n_threads,
    ) except -1
