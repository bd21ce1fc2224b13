"""A forest's loss on a block. NumPy takes longer to start on it than trees do to learn a row."""

import numpy as np

cdef object empty = np.empty


def squared_errors(const double[:, ::1] outputs, const double[:, ::1] y, bint is_one_hot):
    """Each row's mean squared error, or its Brier score if `y` is a column of class codes."""
    cdef Py_ssize_t i, k, n = outputs.shape[1]
    cdef double error, total
    errors = empty(y.shape[0])
    cdef double[::1] out = errors
    for i in range(y.shape[0]):
        total = 0
        for k in range(n):
            error = outputs[i, k] - (<double>(y[i, 0] == k) if is_one_hot else y[i, k])
            total += error * error
        out[i] = total if is_one_hot else total / n
    return errors
