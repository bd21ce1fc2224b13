# Which rows each node of the growing tree holds.
#
# The rows are cut into *strips*, which stay in a thread's cache, and a strip into two *lanes*: lane
# 2 s has the rows that the tree learns from, and lane 2 s + 1 those that only follow it. A node is
# one range of `rows` in each lane. A leaf's rows rise, and an inner node's are its children's.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ..data.binning cimport BinnedTable


cdef struct Range:
    int32_t start, stop

cdef struct Split:  # as a row of int32, where it crosses to Python
    int32_t node, left, feature
    int32_t mask  # where a byte for each of the feature's bins starts: 1 for left, 0 for right


cdef class Partition:
    cdef BinnedTable table
    cdef int n_threads
    cdef Py_ssize_t n_strips, strip_rows, n_nodes
    cdef int32_t[::1] rows
    cdef int32_t[::1] spare  # holds the labels, or else rows on their way right
    cdef bint is_labelled
    cdef uint8_t[::1] marks  # [row], for splits on listed features
    cdef int32_t[::1] range_memory
    cdef Range* ranges  # [node][lane]
    cdef uint8_t[::1] is_split  # [node]

    cdef int reserve(self, Py_ssize_t n_nodes) except -1
    cdef Py_ssize_t size(self, Py_ssize_t node) noexcept nogil
    cdef void copy_rows(
        self, Py_ssize_t node, Py_ssize_t skipped, Py_ssize_t n, int32_t* out
    ) noexcept nogil
    cdef void draw_strip(
        self, Py_ssize_t strip, const uint8_t* held_out, double share, uint64_t key,
        Py_ssize_t first_row,
    ) noexcept nogil
    cdef int reset(
        self, const uint8_t* held_out, double share, uint64_t key, Py_ssize_t first_row,
        int n_threads,
    ) except -1
    cdef void split_lane(
        self, Py_ssize_t lane, const Split* split, const uint8_t* masks, int32_t* right
    ) noexcept nogil
    cdef int split(self, const Split* splits, Py_ssize_t n, const uint8_t* masks) except -1
    cdef void label_strip(self, Py_ssize_t strip) noexcept nogil
    cdef const int32_t* labels(self) noexcept nogil
    cdef int add(
        self, const int32_t[::1] leaves, const double[:, ::1] steps, double[:, ::1] raw
    ) except -1
    cdef object weigh(self, const int32_t[::1] nodes, const int64_t[::1] weight)
