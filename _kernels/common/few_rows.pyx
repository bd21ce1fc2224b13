"""Small steps of an update, on which NumPy or Python would spend more than trees do on a row."""

from .arrays cimport Array, new_matrix, new_vector, read_array, read_doubles


def squared_errors(outputs, y, bint is_one_hot):
    """Each row's mean squared error, or its Brier score if `y` is a column of class codes."""
    cdef Array shape = read_array(outputs, "outputs", b"f", 8)
    cdef Py_ssize_t i, k, n = shape.n_columns
    cdef const double* predicted = <const double*>shape.first
    cdef const double* truth = read_doubles(y, "y", shape.n_rows if is_one_hot else shape.size)
    cdef double error, total
    cdef double* out
    errors = new_vector(shape.n_rows, &out)
    for i in range(shape.n_rows):
        total = 0
        for k in range(n):
            error = <double>(truth[i] == k) if is_one_hot else truth[i * n + k]
            error -= predicted[i * n + k]
            total += error * error
        out[i] = total if is_one_hot else total / n
    return errors


def looked_up(list keys, dict numbers):
    """A float64 column with the number of each key. Raises KeyError for one that has none."""
    cdef Py_ssize_t i
    cdef double* out
    column = new_matrix(len(keys), 1, &out)
    for i in range(len(keys)):
        out[i] = numbers[keys[i]]
    return column


def ones(Py_ssize_t size):
    cdef Py_ssize_t i
    cdef double* out
    vector = new_vector(size, &out)
    for i in range(size):
        out[i] = 1
    return vector


def has_attributes(owner, dict attributes):
    """Whether each of these attributes of `owner` is that very object."""
    for name, value in attributes.items():
        if getattr(owner, name) is not value:
            return False
    return True
