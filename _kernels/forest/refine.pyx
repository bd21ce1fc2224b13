"""Refine: move the leaves that have just counted a row by the whole forest's error on it."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t

from ..common.table cimport address
from ..common.tree cimport Nodes, Tree

import numpy as np


cdef struct Errors:
    const int32_t* leaves  # [row][tree]
    const double* errors  # [row][value], times the row's weight
    const double* low  # [value]
    const double* high
    const double* margin
    Py_ssize_t n_rows, n_trees
    bint classifying


cdef inline bint is_free(const Errors* e, Py_ssize_t k, double value, double weight) noexcept nogil:
    return min(value - e.low[k], e.high[k] - value) * weight > e.margin[k]


cdef void refine_tree(const Errors* e, Py_ssize_t tree, Nodes* nodes) noexcept nogil:
    cdef Py_ssize_t row, k, leaf, n = nodes.n_values
    cdef const double* error
    cdef double* value
    cdef double weight, excess, share
    for row in range(e.n_rows):
        leaf, error = e.leaves[row * e.n_trees + tree], e.errors + row * n
        value, weight, excess, share = nodes.value + leaf * n, nodes.weight[leaf], 0, 0
        for k in range(n if e.classifying else 0):  # the free classes keep their joint share
            if is_free(e, k, value[k], weight):
                excess, share = excess + error[k], share + value[k]
        excess = excess / share if share > 0 else 0
        for k in range(n):
            if is_free(e, k, value[k], weight):
                value[k] += (error[k] - excess * value[k]) / weight
    nodes.stamp += 1


def forest_means(list trees, leaves):
    """The mean value of the leaves[row, tree]."""
    cdef Py_ssize_t row, i, k, n_rows = len(leaves), n_trees = len(trees), n = trees[0].n_values
    cdef const int32_t* leaf = <const int32_t*>address(leaves)
    cdef const double* values
    means = np.zeros((n_rows, n))
    cdef double* out = <double*>address(means)
    for i in range(n_trees):
        values = (<Tree?>trees[i]).nodes.value
        with nogil:
            for row in range(n_rows):
                for k in range(n):
                    out[row * n + k] += values[leaf[row * n_trees + i] * n + k]
    return means / n_trees


def refine(list trees, leaves, errors, bounds, bint classifying, int n_threads):
    """Row after row, add errors[row] / the leaf's weight to the leaves[row, tree] (IN, OUT).

    `bounds` has three rows: low, high and margin. A value is left alone unless its distance from
    both low and high, times the leaf's weight, is above the margin.
    """
    cdef Py_ssize_t i, n_trees = len(trees), n_values = errors.shape[1]
    cdef const double* low = <const double*>address(bounds)
    cdef Errors e = Errors(
        <const int32_t*>address(leaves), <const double*>address(errors), low, low + n_values,
        low + 2 * n_values, len(leaves), n_trees, classifying,
    )
    pointers = np.zeros(n_trees, np.uintp)
    cdef Nodes** nodes = <Nodes**>address(pointers)
    for i in range(n_trees):
        nodes[i] = &(<Tree?>trees[i]).nodes
    for i in prange(n_trees, nogil=True, num_threads=n_threads, schedule="dynamic"):
        refine_tree(&e, i, nodes[i])
