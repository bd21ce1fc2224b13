"""Pointers into a Table, taken without the microseconds that memory views cost."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer


cdef const void* address(object array) except? NULL:
    """The first element of a C-ordered array, valid while the array lives."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef const void* first = view.buf
    PyBuffer_Release(&view)
    return first


cdef int read_table(object table, TableView* rows) except -1:
    """Fill `rows` (OUT), which is valid while the table lives."""
    values, indptr, n_levels = table.values, table.indptr, table.n_levels
    rows.values = address(values)
    rows.wide = values.itemsize == 8
    rows.n_levels = <const int32_t*>address(n_levels)
    rows.n_columns = len(n_levels)
    if indptr is None:
        rows.indices, rows.indptr, rows.n_rows = NULL, NULL, len(values)
    else:
        rows.indices = <const int32_t*>address(table.indices)
        rows.indptr = <const int64_t*>address(indptr)
        rows.n_rows = len(indptr) - 1
    return 0
