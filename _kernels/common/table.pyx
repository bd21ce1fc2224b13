"""The checked way in for a Table."""

from .arrays cimport Array, read_array


cdef int read_table(object table, TableView* rows) except -1:
    """Fill `rows` (OUT), which is valid while the table lives. Types and sizes are checked."""
    cdef Array values = read_array(table.values, "values", b"f", 0)
    cdef Array n_levels = read_array(table.n_levels, "n_levels", b"i", 4)
    cdef Array indices, indptr
    cdef bint fits
    rows.values, rows.wide = values.first, values.itemsize == 8
    rows.n_levels, rows.n_columns = <const int32_t*>n_levels.first, n_levels.size
    if table.indptr is None:
        rows.indices, rows.indptr, rows.n_rows = NULL, NULL, values.n_rows
        fits = values.size == rows.n_rows * rows.n_columns
    else:
        indices = read_array(table.indices, "indices", b"i", 4)
        indptr = read_array(table.indptr, "indptr", b"i", 8)
        rows.indices, rows.indptr = <const int32_t*>indices.first, <const int64_t*>indptr.first
        rows.n_rows = indptr.size - 1
        fits = rows.n_rows >= 0 and rows.indptr[rows.n_rows] <= min(values.size, indices.size)
    if not fits:
        raise ValueError("The sizes of a table's arrays do not agree.")
    return 0
