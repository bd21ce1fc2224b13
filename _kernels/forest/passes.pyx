"""Passes up and down one tree's arrays. `left` is 0 in a leaf, and children follow their parent."""

from libc.stdint cimport int32_t, uint8_t


def sum_upwards(const int32_t[::1] left, double[:, ::1] sums):
    """Make each inner node's sums (IN, OUT) those of its children together."""
    cdef Py_ssize_t node, k
    with nogil:
        for node in range(left.shape[0] - 1, -1, -1):
            for k in range(sums.shape[1] if left[node] else 0):
                sums[node, k] = sums[left[node], k] + sums[left[node] + 1, k]


def shrink_downwards(
    const int32_t[::1] left, const double[::1] weight, double prior, double[:, ::1] sums
):
    """Turn sums (IN, OUT) into (sums + prior * the parent's result) / (weight + prior).

    The root's are left as they are, and a node with no weight at all gets its parent's result.
    """
    cdef Py_ssize_t node, child, k
    with nogil:
        for node in range(left.shape[0]):
            for child in range(left[node], left[node] + 2 if left[node] else 0):
                for k in range(sums.shape[1]):
                    if weight[child] + prior > 0:
                        sums[child, k] += prior * sums[node, k]
                        sums[child, k] /= weight[child] + prior
                    else:
                        sums[child, k] = sums[node, k]


def worthwhile_splits(
    const int32_t[::1] left, const double[::1] gain, double cost, double[::1] worth,
    uint8_t[::1] is_kept,
):
    """Cost-complexity pruning: mark (OUT) the splits that remain if each one costs `cost`.

    A split's worth (OUT) is its gain less the cost, plus the worth of its children, or else 0.
    Returns how many remain.
    """
    cdef Py_ssize_t node, child, n_kept = 0
    with nogil:
        for node in range(left.shape[0] - 1, -1, -1):
            child = left[node]
            worth[node] = 0
            if child:
                worth[node] = max(gain[node] - cost + worth[child] + worth[child + 1], 0.0)
        is_kept[0] = worth[0] > 0
        for node in range(left.shape[0]):
            n_kept += is_kept[node]
            for child in range(left[node], left[node] + 2 if left[node] else 0):
                is_kept[child] = is_kept[node] and worth[child] > 0
    return n_kept
