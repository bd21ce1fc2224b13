from libc.stdint cimport int32_t, int64_t, uint8_t

from ..data.binning cimport BinnedTable
from .gradients cimport Gradients
from .partition cimport Partition


cdef struct Block:  # a copy of some of a node's rows
    Py_ssize_t n_rows, n_copied
    bint is_run  # neighbouring rows are read where they are, if they have only one panel
    int32_t* rows
    uint8_t* bins  # [row]: its bins in the dense features of one panel
    int64_t* sums  # [row], as the gradients have them


cdef struct Workspace:  # one thread's
    Block block
    Block coming  # is copied while `block` is counted
    int64_t* widened  # [row of `block`]
    int64_t* tally  # narrow bins for the features being counted; all 0 between them


cdef class Histograms:
    cdef Partition partition
    cdef Gradients gradients
    cdef BinnedTable table
    cdef Py_ssize_t size  # of a histogram, in integers
    cdef Py_ssize_t block_rows  # the most in a block
    cdef Py_ssize_t min_tallied  # rows of a block, from which it is counted in narrow bins
    cdef Py_ssize_t row_cost, node_cost  # of a row, in additions; of clearing a node, in rows
    cdef Py_ssize_t step  # from one row to the next in the bins of a block
    cdef const uint8_t* drawn  # [feature]: the dense ones that are counted; NULL for all
    cdef int64_t[:, ::1] memory  # [thread]: its Workspace
    cdef int64_t[:, ::1] spare  # [thread - 1]: its part of a node that an earlier thread began
    cdef int64_t[::1] shared  # [thread]: that node's slot, or -1

    cdef double cost_of_row(self, double share) noexcept
    cdef Workspace workspace(self, Py_ssize_t thread) noexcept nogil
    cdef void begin(
        self, Block* block, Py_ssize_t node, Py_ssize_t row, Py_ssize_t last
    ) noexcept nogil
    cdef void copy(self, Block* block, Py_ssize_t n) noexcept nogil
    cdef void clear(self, int64_t* histogram) noexcept nogil
    cdef const uint8_t* panel(self, Block* block, Py_ssize_t start) noexcept nogil
    cdef void count_panel(
        self, Workspace* space, Py_ssize_t start, const int64_t* sums, bint tallies,
        int64_t* histogram,
    ) noexcept nogil
    cdef void count_in_place(self, Workspace* space, int64_t* histogram) noexcept nogil
    cdef void count_block(self, Workspace* space, int64_t* histogram) noexcept nogil
    cdef void count_share(
        self, Py_ssize_t thread, Py_ssize_t start, Py_ssize_t stop, const int32_t* nodes,
        const int32_t* slots, Py_ssize_t n, int64_t* out,
    ) noexcept nogil
    cdef void count(
        self, const int32_t* nodes, const int32_t* slots, Py_ssize_t n, int64_t* out
    ) noexcept nogil
    cdef void count_together(
        self, const int32_t* nodes, const int32_t* slots, Py_ssize_t n, int64_t* out
    ) noexcept nogil
