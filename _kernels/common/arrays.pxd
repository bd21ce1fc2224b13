cdef struct Array:
    void* first
    Py_ssize_t size, itemsize
    Py_ssize_t n_rows, n_columns  # a vector has one column


cdef Array read_array(object array, str name, char kind, Py_ssize_t itemsize) except *
cdef double* read_doubles(object array, str name, Py_ssize_t size) except? NULL
cdef object new_vector(Py_ssize_t size, double** first)
cdef object new_matrix(Py_ssize_t n_rows, Py_ssize_t n_columns, double** first)
