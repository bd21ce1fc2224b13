# Searches a batch of leaves, on threads.

from libc.stdint cimport int32_t, int64_t, uint8_t

from .newton cimport Leaf
from .splitting cimport Cut, Scratch, Search


cdef struct Job:  # beside each Leaf of a batch
    int32_t node
    bint derived  # its histogram is still its parent's: take away that of the leaf before it
    bint wanted  # whether to search it
    Cut cut  # OUT; its gain is the leaf's own, or -inf if the leaf does not split
    Py_ssize_t mask  # OUT: where the cut's mask starts
    int64_t* left  # OUT: the sums of the left child


cdef class SplitFinder:
    cdef Search search
    cdef readonly bint oblivious
    cdef Py_ssize_t n_drawn, widest, scratch_step
    cdef int n_threads
    cdef double* memory
    cdef uint8_t* masks
    cdef Py_ssize_t n_mask_bytes, mask_capacity
    cdef object mask_array
    cdef tuple owners

    cdef Scratch scratch(self, Py_ssize_t thread) noexcept nogil
    cdef Py_ssize_t feature_at(self, Py_ssize_t part, Py_ssize_t n_parts) noexcept nogil
    cdef void search_part(
        self, const Leaf* leaves, const Job* jobs, Py_ssize_t n, Py_ssize_t part,
        Py_ssize_t n_parts, const uint8_t* drawn, Cut* cuts, Py_ssize_t thread,
    ) noexcept nogil
    cdef int find_cuts(self, Leaf* leaves, Job* jobs, Py_ssize_t n) except -1
    cdef int describe_cuts(self, const Leaf* leaves, Job* jobs, Py_ssize_t n) except -1
    cdef void describe(
        self, const Leaf* leaves, Job* jobs, Py_ssize_t n, Py_ssize_t thread
    ) noexcept nogil
