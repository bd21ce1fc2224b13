"""The checked way in for a Table, in a fraction of the time that four memory views take."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport strchr


cdef struct Array:
    const void* first
    Py_ssize_t size, itemsize


cdef Array read_array(object array, str name, const char* formats, Py_ssize_t itemsize) except *:
    """Check a C-ordered array against `formats`, in the letters of the `struct` module.

    An `itemsize` of 0 allows any.
    """
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    cdef Array found = Array(view.buf, view.len // view.itemsize, view.itemsize)
    cdef const char* letter = view.format + (view.format[0] == b"=")  # "=" marks it as unaligned
    cdef bint fits = strchr(formats, letter[0]) != NULL and itemsize in (0, view.itemsize)
    PyBuffer_Release(&view)
    if not fits:
        raise TypeError(f"The array {name!r} cannot be of type {array.dtype}.")
    return found


cdef double* read_doubles(object array, str name, Py_ssize_t size) except? NULL:
    """For calls on one row, where even a memory view's cost counts. Valid while the array lives."""
    cdef Array found = read_array(array, name, "d", 8)
    if found.size != size:
        raise ValueError(f"The array {name!r} has {found.size} numbers, and not {size}.")
    return <double*>found.first


cdef int read_table(object table, TableView* rows) except -1:
    """Fill `rows` (OUT), which is valid while the table lives. Types and sizes are checked."""
    cdef Array values = read_array(table.values, "values", "fd", 0)
    cdef Array n_levels = read_array(table.n_levels, "n_levels", "il", 4)
    cdef Array indices, indptr
    cdef bint fits
    rows.values, rows.wide = values.first, values.itemsize == 8
    rows.n_levels, rows.n_columns = <const int32_t*>n_levels.first, n_levels.size
    if table.indptr is None:
        rows.indices, rows.indptr, rows.n_rows = NULL, NULL, len(table.values)
        fits = values.size == rows.n_rows * rows.n_columns
    else:
        indices = read_array(table.indices, "indices", "il", 4)
        indptr = read_array(table.indptr, "indptr", "lq", 8)
        rows.indices, rows.indptr = <const int32_t*>indices.first, <const int64_t*>indptr.first
        rows.n_rows = indptr.size - 1
        fits = rows.n_rows >= 0 and rows.indptr[rows.n_rows] <= min(values.size, indices.size)
    if not fits:
        raise ValueError("The sizes of a table's arrays do not agree.")
    return 0
