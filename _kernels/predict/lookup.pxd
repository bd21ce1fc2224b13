from libc.stdint cimport int64_t, uint8_t, uint32_t

from ..common.table cimport TableView


cdef class Lookup:
    cdef const int64_t[:, ::1] trees, numbers, sets
    cdef const uint32_t[::1] nodes
    cdef const double[::1] values, thresholds
    cdef const uint8_t[::1] turns_by_level
    cdef readonly Py_ssize_t n_tests

    cdef void test_row(self, const TableView* rows, Py_ssize_t row, uint8_t* turns) noexcept nogil
    cdef void add_trees(self, const uint8_t* turns, double* raw, bint is_scalar) noexcept nogil
    cdef int add_rows(
        self, const TableView* rows, double* raw, Py_ssize_t n_outputs, Py_ssize_t stride
    ) except -1
