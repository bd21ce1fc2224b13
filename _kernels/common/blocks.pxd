cdef inline Py_ssize_t parts(Py_ssize_t n, Py_ssize_t size) noexcept nogil:
    """The blocks of `size` that `n` things need. Cython's `range` takes no named step."""
    return (n + size - 1) // size
