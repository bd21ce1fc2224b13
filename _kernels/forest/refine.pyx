"""Refine: move the leaves that have just counted a row by the whole forest's error on it."""

from libc.stdint cimport int32_t

from ..common.table cimport TableView, read_table
from ..common.tree cimport Nodes, Tree, child_of


def forest_means(list trees, const int32_t[:, ::1] leaves, double[:, ::1] means):
    """means (IN, OUT) += the mean value of the leaves[row, tree]."""
    cdef Py_ssize_t row, i, k, n = means.shape[1]
    cdef double share = 1.0 / len(trees)
    cdef const double* values
    for i in range(len(trees)):
        values = (<Tree?>trees[i]).nodes.value
        with nogil:
            for row in range(leaves.shape[0]):
                for k in range(n):
                    means[row, k] += share * values[leaves[row, i] * n + k]


cdef class Refiner:
    """Adds errors[row] / the leaf's weight to the row's leaf in each tree, when it is called.

    `nodes` is [row][tree]: the leaf, or a node above it. `bounds` has three rows: low, high and
    margin. A value is left alone unless its distance from both low and high, times the leaf's
    weight, is above the margin plus what smoothing may have put there. Children that
    have just inherited a refined value can lie beyond low or high, and are brought back.
    """

    cdef list trees
    cdef object table
    cdef TableView rows
    cdef const int32_t[:, ::1] nodes
    cdef const double[:, ::1] errors, bounds
    cdef bint is_one_hot

    def __init__(self, list trees, table, nodes, errors, bounds, bint is_one_hot):
        read_table(table, &self.rows)
        self.trees, self.table, self.nodes = trees, table, nodes
        self.errors, self.bounds, self.is_one_hot = errors, bounds, is_one_hot

    def __call__(self):
        cdef Py_ssize_t i
        cdef Tree tree
        for i in range(len(self.trees)):
            tree = self.trees[i]
            with nogil:
                self.refine(i, &tree.nodes, tree.smoothing)

    cdef inline bint is_free(
        self, Py_ssize_t k, double value, double weight, double smoothing
    ) noexcept nogil:
        cdef double low = self.bounds[0, k], high = self.bounds[1, k]
        cdef double margin = self.bounds[2, k] + smoothing * (high - low)
        return min(value - low, high - value) * weight > margin

    cdef inline void clip(self, double* siblings, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(2 * n):
            siblings[i] = min(max(siblings[i], self.bounds[0, i % n]), self.bounds[1, i % n])

    cdef void refine(self, Py_ssize_t tree, Nodes* nodes, double smoothing) noexcept nogil:
        cdef Py_ssize_t row, k, leaf, n = nodes.n_values
        cdef double* value
        cdef double weight, excess, share
        for row in range(self.rows.n_rows):
            leaf = self.nodes[row, tree]
            while nodes.left[leaf]:
                if not self.is_one_hot:
                    self.clip(nodes.value + nodes.left[leaf] * n, n)
                leaf = child_of(nodes, leaf, &self.rows, row)
            value, weight, excess, share = nodes.value + leaf * n, nodes.weight[leaf], 0, 0
            for k in range(n if self.is_one_hot else 0):  # the free classes keep their joint share
                if self.is_free(k, value[k], weight, smoothing):
                    excess, share = excess + self.errors[row, k], share + value[k]
            excess = excess / share if share > 0 else 0
            for k in range(n):
                if self.is_free(k, value[k], weight, smoothing):
                    value[k] += (self.errors[row, k] - excess * value[k]) / weight
        nodes.stamp += 1
