from .types cimport Batch, Packed


cdef class PackedRows:
    cdef Packed view
    cdef readonly object cells, columns, low, high
    cdef list arrays  # the others that `view` points into


cdef int read_copy(object copy, Batch* batch) except -1
