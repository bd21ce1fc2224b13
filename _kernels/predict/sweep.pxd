from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from ..common.table cimport TableView
from ..common.tree cimport Nodes


cdef extern from "predict/sweep.h" nogil:
    enum:
        SWEPT "SKF_SWEPT"
    ctypedef struct Split "skf_split":
        uint32_t test, gaps
        uint64_t marks
    ctypedef struct SetPart "skf_set_part":
        int32_t codes, slice, earlier
        uint8_t left[16]


cdef enum:  # the columns of the table of trees that `left_to_right` gives
    N_SPLITS, N_PARTS, FIRST_OUTPUT, N_VALUES


# The arrays of a `_model.sweep.Sweep`, which says what each holds.
cdef struct Program:
    const int64_t* trees
    const Split* splits
    const SetPart* parts
    const double* values
    const int64_t* binnings
    const void* edges
    const int64_t* pages
    Py_ssize_t n_trees, n_binnings, n_pages, n_slices, most_leaves


cdef int read_program(object program, bint wide, Program* out) except -1
cdef size_t scratch_size(const Program* program, Py_ssize_t n_outputs) noexcept nogil
cdef void sweep(
    const Program* program, const TableView* rows, Py_ssize_t start, Py_ssize_t n, bint missing,
    double* raw, Py_ssize_t n_outputs, Py_ssize_t stride, uint8_t* scratch,
) noexcept nogil
cdef void rank_nodes(const Nodes* nodes, int32_t* rank, int32_t* end) noexcept
