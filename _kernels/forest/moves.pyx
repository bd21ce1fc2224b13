"""Move a grown tree's values by its errors on later rows."""

from libc.stdint cimport int32_t

from ..common.tree cimport Nodes, Tree

import numpy as np

from .passes import shrink_downwards, sum_upwards


cdef double[:, ::1] find_moves(
    const int32_t[::1] left, const int32_t[:] leaves, const double[:, ::1] errors,
    const double[::1] shares, double prior_rows,
):
    """Each node's mean error, shrunk towards its parent's, and the root's towards 0.

    All are then scaled by the share of the squared error that they explain. A small drift is as
    likely to pass as to stay, and the old rows then say as much about the future as the new ones.
    """
    cdef Py_ssize_t i, k, n_nodes = left.shape[0], n_values = errors.shape[1]
    cdef double[:, ::1] moves = np.zeros((n_nodes, n_values)), counts = np.zeros((n_nodes, 1))
    cdef double total = 0, explained = 0
    for i in range(leaves.shape[0]):
        counts[leaves[i], 0] += shares[i]
        for k in range(n_values):
            moves[leaves[i], k] += shares[i] * errors[i, k]
            total += shares[i] * errors[i, k] * errors[i, k]
    sum_upwards(left, counts)
    sum_upwards(left, moves)
    for k in range(n_values):
        moves[0, k] /= counts[0, 0] + prior_rows
    shrink_downwards(left, counts.base.ravel(), prior_rows, moves)
    for i in range(leaves.shape[0]):
        for k in range(n_values):
            explained += shares[i] * moves[leaves[i], k] * moves[leaves[i], k]
    if explained < total:
        np.multiply(moves.base, explained / total, out=moves.base)
    return moves


def moved_values(
    Tree tree, const int32_t[:] leaves, const double[:, ::1] errors, const double[::1] shares,
    const double[::1] movable, const double[:, ::1] bounds, double prior_rows, bint classifying,
):
    """The values and weights of all nodes, once the rows in `leaves` have moved them.

    A row counts as `shares` rows. `movable` is the weight in each leaf that moves. A leaf's own
    mean stays within `bounds`, (2, n_values), and is then smoothed again.
    """
    cdef const Nodes* nodes = &tree.nodes
    cdef const int32_t[::1] left = tree.array("left")
    cdef Py_ssize_t node, leaf, k, n_values = nodes.n_values
    cdef double[:, ::1] sums = find_moves(left, leaves, errors, shares, prior_rows)
    cdef double[:, ::1] weight = tree.array("weight")[:, None]
    cdef double smoothing = tree.smoothing, own, total, value
    for node in range(nodes.n_nodes):
        # A leaf is reached from its parent, and a root that is a leaf is its own.
        for leaf in range(left[node], left[node] + 2 if left[node] else nodes.n_nodes == 1):
            if left[leaf]:
                continue
            total = 0
            for k in range(n_values):
                value = nodes.value[leaf * n_values + k]
                own = value * weight[leaf, 0] + sums[leaf, k] * movable[leaf]
                own += smoothing * (value - nodes.value[node * n_values + k])
                own = max(own, bounds[0, k] * weight[leaf, 0])
                sums[leaf, k] = min(own, bounds[1, k] * weight[leaf, 0])
                total += sums[leaf, k]
            for k in range(n_values if classifying else 0):
                sums[leaf, k] *= weight[leaf, 0] / max(total, 1e-300)
    sum_upwards(left, weight)  # as only leaves count a stream's rows
    sum_upwards(left, sums)
    for k in range(n_values):
        sums[0, k] = sums[0, k] / weight[0, 0] if weight[0, 0] else nodes.value[k]
    shrink_downwards(left, weight.base.ravel(), smoothing, sums)
    for node in range(nodes.n_nodes):
        for k in range(n_values):
            sums[node, k] = min(max(sums[node, k], bounds[0, k]), bounds[1, k])
    return sums.base, weight.base.ravel()
