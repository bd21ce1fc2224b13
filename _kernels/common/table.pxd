# A Table, as kernels see it.

from libc.stdint cimport int32_t, int64_t


cdef struct TableView:
    const void* values  # double if `wide`, else float
    const int32_t* indices
    const int64_t* indptr  # NULL for a dense table
    const int32_t* n_levels
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    bint wide


cdef int read_table(object table, TableView* rows) except -1


cdef inline double stored(const TableView* rows, Py_ssize_t at) noexcept nogil:
    if rows.wide:
        return (<const double*>rows.values)[at]
    return (<const float*>rows.values)[at]


cdef inline double cell(const TableView* rows, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef int64_t at, n, half
    if rows.indptr == NULL:
        return stored(rows, row * rows.n_columns + column)
    at = rows.indptr[row]
    n = rows.indptr[row + 1] - at
    if n == 0:
        return 0
    while n > 1:
        half = n >> 1
        at += half if rows.indices[at + half] <= column else 0
        n -= half
    return stored(rows, at) if rows.indices[at] == column else 0
