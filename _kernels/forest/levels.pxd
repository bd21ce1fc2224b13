from libc.stdint cimport int32_t, uint8_t, uint64_t

from .route cimport Order
from .types cimport Arena, Batch, Rules, Sample, Slot, Split
from ..common.table cimport TableView
from ..common.tree cimport Nodes


cdef struct Tally:  # of one level's rows in a leaf
    double weight, sum
    double count


cdef struct LevelBuffers:
    int32_t* columns  # those of the tree that have many levels
    Py_ssize_t n_columns
    Tally* tallies  # [1 + level], after that of missing values; all 0 between uses
    int32_t* present  # the tallies that are in use
    Py_ssize_t n_present
    double shrinkage, cut  # of the candidate last scored
    Py_ssize_t n_high  # the rows whose level is above the cut
    const TableView* table  # that has its column: the batch's own, or the levels of its dummies
    int32_t feature
    uint64_t* blocks  # room for a set of levels; all 0 between uses


cdef void lay_out_levels(LevelBuffers* buffers, Arena* arena, const Batch* batch) noexcept nogil
cdef void list_columns(
    LevelBuffers* buffers, const Batch* batch, const int32_t* allowed, Py_ssize_t n_allowed
) noexcept nogil
cdef void count_split(
    Slot* slot, const Batch* batch, Sample rows, const Rules* rules, const Split* split
) noexcept nogil
cdef void count_partition(
    Slot* slot, const Batch* batch, Sample rows, const Rules* rules, Py_ssize_t n_left
) noexcept nogil
cdef bint count_by_level(
    LevelBuffers* buffers, Slot* slot, const Batch* batch, Sample rows, Sample half,
    const Rules* rules, uint64_t* state,
) noexcept nogil
cdef double count_by_dummy(
    LevelBuffers* buffers, Slot* slot, const Batch* batch, Sample rows, const Rules* rules,
    Py_ssize_t code, uint64_t* state,
) noexcept nogil
cdef Py_ssize_t partition_by_level(
    const LevelBuffers* buffers, Order* order, Py_ssize_t start, Py_ssize_t end,
    Py_ssize_t least, uint8_t* flags,
) noexcept nogil
cdef Py_ssize_t add_levels_of(
    LevelBuffers* buffers, Nodes* nodes, const Batch* batch, Sample rows, int32_t feature
) noexcept nogil
