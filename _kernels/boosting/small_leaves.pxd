from libc.stdint cimport int32_t, int64_t, uint8_t

from ..data.binning cimport BinnedTable
from .gradients cimport Gradients
from .partition cimport Partition
from .splitting cimport Span


cdef struct SmallLeaf:  # one thread's copy of a leaf's rows, and how far it has been read
    Py_ssize_t n_rows
    int32_t* rows
    uint8_t* bins  # [row][place]
    int64_t* sums  # [row], as the gradients have them
    const uint8_t* drawn  # [feature]; NULL for all
    Py_ssize_t feature  # the next to look at
    # Tallies are bins with the width of `sums`, and flags mark those that hold rows. Both are
    # all 0 outside the features that are counted and not yet read.
    int64_t* dense_tally  # [feature of a group][256]
    uint8_t* dense_flags  # [256]
    Py_ssize_t n_counted, n_read  # of the group
    int64_t* other_tally  # as a histogram, for the large and the listed features
    uint8_t* other_flags
    Py_ssize_t next_flag  # the first of those that is set
    int64_t* taken  # narrow bins on their way out


cdef class SmallLeaves:
    cdef Partition partition
    cdef Gradients gradients
    cdef BinnedTable table
    cdef Py_ssize_t capacity  # the most rows of a leaf
    cdef int64_t[:, ::1] memory  # [thread]: its SmallLeaf
    cdef int64_t[::1] starts  # of the arrays in that

    cdef int make_room(self, int n_threads) except -1
    cdef Py_ssize_t most_rows(self, double share, double bin_cost) noexcept
    cdef SmallLeaf open(
        self, Py_ssize_t node, const uint8_t* drawn, Py_ssize_t thread, int64_t* total
    ) noexcept nogil
    cdef void flag_others(self, const int32_t* rows, Py_ssize_t n, uint8_t* flags) noexcept nogil
    cdef void count_group(self, SmallLeaf* leaf, Py_ssize_t feature) noexcept nogil
    cdef Py_ssize_t list_dense(self, SmallLeaf* leaf, Span* span, int32_t* numbers) noexcept nogil
    cdef bint read_feature(
        self, SmallLeaf* leaf, Span* span, int32_t* numbers, int64_t* histogram
    ) noexcept nogil
