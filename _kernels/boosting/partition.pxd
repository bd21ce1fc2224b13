# Which rows each node of the growing tree holds.
#
# The rows are cut into one *strip* for each thread, and a strip into two *lanes*: lane 2 s has the
# rows that the tree learns from, and lane 2 s + 1 those that only follow it. A node is one range
# of `rows` in each lane. A leaf's rows rise, and an inner node's are those of its children.

from libc.stdint cimport int32_t, uint8_t, uint64_t

from ..data.binning cimport BinnedTable


cdef struct Range:
    int32_t start, stop


cdef class Partition:
    cdef BinnedTable table
    cdef int n_strips
    cdef int32_t* rows
    cdef int32_t* spare
    cdef Range* ranges  # [node][lane]
    cdef Py_ssize_t capacity
    cdef object buffers

    cdef void draw_strip(
        self, Py_ssize_t strip, const uint8_t* held_out, double share, uint64_t key,
        Py_ssize_t first_row,
    ) noexcept nogil
    cdef void split_lane(
        self, Py_ssize_t lane, const int32_t* split, const uint8_t* masks
    ) noexcept nogil
    cdef Py_ssize_t size(self, Py_ssize_t node) noexcept nogil
