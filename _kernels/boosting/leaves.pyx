"""Put a boosted tree in order after the values of its leaves were set one by one."""

from libc.math cimport INFINITY
from libc.stdint cimport int8_t

from ..common.tree cimport Nodes, Tree
from ..common.views cimport first

import numpy as np


cdef void average_upwards(Nodes* nodes) noexcept nogil:
    cdef Py_ssize_t node, left, k, n = nodes.n_values
    cdef double total, share
    for node in range(nodes.n_nodes - 1, -1, -1):
        left = nodes.left[node]
        if left:
            total = nodes.weight[left] + nodes.weight[left + 1]
            share = nodes.weight[left] / total if total > 0 else 0.5
            for k in range(n):
                nodes.value[node * n + k] = share * nodes.value[left * n + k]
                nodes.value[node * n + k] += (1 - share) * nodes.value[(left + 1) * n + k]


cdef void clip_downwards(
    Nodes* nodes, const int8_t* directions, double* lower, double* upper
) noexcept nogil:
    """Each constrained split parts the values below it at the middle of its children's."""
    cdef Py_ssize_t node, left, child
    cdef double middle
    cdef int direction
    lower[0], upper[0] = -INFINITY, INFINITY
    for node in range(nodes.n_nodes):
        left = nodes.left[node]
        nodes.value[node] = min(max(nodes.value[node], lower[node]), upper[node])
        if not left:
            continue
        for child in range(left, left + 2):
            lower[child], upper[child] = lower[node], upper[node]
        direction = directions[nodes.feature[node]]
        if direction:
            middle = (nodes.value[left] + nodes.value[left + 1]) / 2
            if direction * (nodes.value[left + 1] - nodes.value[left]) < 0:
                middle = nodes.value[node]
            middle = min(max(middle, lower[node]), upper[node])
            upper[left + (direction < 0)] = lower[left + (direction > 0)] = middle


def settle(Tree tree, const int8_t[::1] directions):
    """Give inner nodes the weighted mean of their children, and make the tree monotonic.

    `directions` is None, or int8 with 1, -1 or 0 for each column if the tree has one output.
    """
    cdef double[:, ::1] bounds
    average_upwards(&tree.nodes)
    if directions is not None:
        bounds = np.empty((2, tree.nodes.n_nodes))
        clip_downwards(&tree.nodes, first(directions), &bounds[0, 0], &bounds[1, 0])
    tree.nodes.stamp += 1
