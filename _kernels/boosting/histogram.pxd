from libc.stdint cimport int32_t, int64_t, uint8_t

from ..data.binning cimport BinnedTable
from .gradients cimport Gradients
from .partition cimport Partition


cdef struct Block:  # one thread's copy of some rows
    Py_ssize_t n_rows
    int32_t* rows  # and after them the next block's, which are fetched meanwhile
    Py_ssize_t n_fetched, n_known  # among `rows`
    int64_t* sums  # [row], as the gradients have them
    int64_t* widened  # [row]
    uint8_t* panels  # [panel][row][8 features]
    int64_t* tally  # narrow bins for the features being counted; all 0 between them


cdef class Histograms:
    cdef Partition partition
    cdef Gradients gradients
    cdef BinnedTable table
    cdef Py_ssize_t size  # of a histogram, in integers
    cdef Py_ssize_t block_rows, min_tallied
    cdef Py_ssize_t row_cost, node_cost  # of a row, in additions; of clearing a node, in rows
    cdef bint is_large
    cdef int64_t[:, ::1] memory  # [thread]: its Block
    cdef int64_t[:, ::1] spare  # [thread - 1]: its part of a node that an earlier thread began
    cdef int64_t[::1] shared  # [thread]: that node's slot, or -1

    cdef Block block(self, Py_ssize_t thread) noexcept nogil
    cdef void fetch(self, Block* block, Py_ssize_t n) noexcept nogil
    cdef void copy_panels(self, Block* block, Py_ssize_t place) noexcept nogil
    cdef void count_features(
        self, Block* block, Py_ssize_t place, const uint8_t* panel, const int64_t* sums,
        bint tallies, int64_t* histogram,
    ) noexcept nogil
    cdef void count_block(self, Block* block, int64_t* histogram) noexcept nogil
    cdef void count_share(
        self, Py_ssize_t thread, Py_ssize_t start, Py_ssize_t stop, const int32_t* nodes,
        const int32_t* slots, Py_ssize_t n, int64_t* out,
    ) noexcept nogil
    cdef void count(
        self, const int32_t* nodes, const int32_t* slots, Py_ssize_t n, int64_t* out
    ) noexcept nogil
