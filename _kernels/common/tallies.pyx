"""Sums over a stream's block. NumPy takes longer to start them than trees do to learn a row."""

from .table cimport address

import numpy as np

cdef object empty = np.empty


def squared_errors(outputs, y, bint classifying):
    """Each row's mean squared error, or its Brier score if `y` is a column of class codes."""
    cdef Py_ssize_t i, k, n_rows = len(y), n = outputs.shape[1]
    cdef const double* predicted = <const double*>address(outputs)
    cdef const double* wanted = <const double*>address(y)
    cdef double error, total
    errors = empty(n_rows)
    cdef double* out = <double*>address(errors)
    for i in range(n_rows):
        total = 0
        for k in range(n):
            error = predicted[i * n + k]
            error -= <double>(wanted[i] == k) if classifying else wanted[i * n + k]
            total += error * error
        out[i] = total if classifying else total / n
    return errors


def weighted_sum(const double[:] values, weight):
    """The sum of weight * value, and that of the weights."""
    cdef const double* weights = <const double*>address(weight)
    cdef double total = 0, total_weight = 0
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        total += weights[i] * values[i]
        total_weight += weights[i]
    return total, total_weight


def with_rows(class_totals, y, weight):
    """A copy of the totals, with each row's weight added to that of its class."""
    totals = class_totals.copy()
    cdef double* out = <double*>address(totals)
    cdef const double* codes = <const double*>address(y)
    cdef const double* weights = <const double*>address(weight)
    cdef Py_ssize_t i
    for i in range(len(y)):
        out[<Py_ssize_t>codes[i]] += weights[i]
    return totals
