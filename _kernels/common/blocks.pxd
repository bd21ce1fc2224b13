from .table cimport address


cdef inline const void* optional(object array) except? NULL:
    """The address of an array, or NULL for None."""
    if array is None:
        return NULL
    return address(array)


cdef inline Py_ssize_t parts(Py_ssize_t n, Py_ssize_t size) noexcept nogil:
    """The blocks of `size` that `n` things need. Cython's `range` takes no named step."""
    return (n + size - 1) // size
