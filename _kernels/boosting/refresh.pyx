"""The steps of refreshing a boosted model's leaves with new rows.

The model is linear in its leaves' values. A leaf of weight W moves by -G / (W h + ridge), where G
sums the gradients of the new rows in it, and h is a mean Hessian for each output. The steps are
taken on copies of the leaves that the rows reach, and the trees change only in `commit`.
"""

from libc.float cimport DBL_MIN
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from ..common.tree cimport Nodes, Tree
from ..common.views cimport first, first_2d

import numpy as np


cdef struct Reached:  # the leaves of one tree that some row reaches
    Nodes* nodes
    int32_t* place  # [row]: its leaf, numbered among these
    int32_t* node  # [leaf]
    double* value  # [leaf][value]
    double* weight  # [leaf]
    Py_ssize_t n_leaves, first_output, n_values
    double factor  # the tree's weight


cdef class Refresher:
    """`leaves` is [row][tree]. The first `n_old` rows are old: they are moved, but not learnt.

    A step concerns the new rows from `start` to `end`. Arrays by row have a column for each
    output, and hold those rows first and then, where they are included, the old ones.
    """

    cdef Reached* reached
    cdef Py_ssize_t n_trees, n_outputs, n_old
    cdef double* moves  # [leaf][value], of one tree
    cdef tuple owners

    def __init__(
        self, list trees, const int32_t[:, ::1] leaves, Py_ssize_t n_outputs, Py_ssize_t n_old
    ):
        cdef Py_ssize_t t, n_rows = leaves.shape[0], n_leaves = 0, n_values = 0, most_nodes = 1
        cdef Tree tree
        self.n_trees, self.n_outputs, self.n_old = len(trees), n_outputs, n_old
        for tree in trees:
            n_leaves += min(n_rows, tree.nodes.n_nodes // 2 + 1)
            n_values += min(n_rows, tree.nodes.n_nodes // 2 + 1) * tree.nodes.n_values
            most_nodes = max(most_nodes, tree.nodes.n_nodes)
        cdef double[::1] records = np.empty(self.n_trees * sizeof(Reached) // 8 + 1)
        cdef int32_t[::1] numbers = np.empty(self.n_trees * n_rows + n_leaves, np.int32)
        cdef double[::1] copies = np.empty(n_leaves + n_values)
        cdef double[::1] moves = np.empty(min(n_rows, most_nodes) * n_outputs)
        cdef int32_t[::1] place_of = np.zeros(most_nodes, np.int32)
        cdef int32_t* number = first(numbers)
        cdef double* copy = first(copies)
        cdef Reached* r
        self.reached, self.moves = <Reached*>first(records), first(moves)
        self.owners = list(trees), records, numbers, copies, moves
        for t in range(self.n_trees):
            tree, r = trees[t], self.reached + t
            r.nodes, r.place, r.node = &tree.nodes, number, number + n_rows
            r.first_output, r.n_values, r.factor = tree.first_output, r.nodes.n_values, tree.weight
            number_leaves(r, first_2d(leaves) + t, n_rows, self.n_trees, first(place_of))
            r.value, r.weight = copy, copy + r.n_leaves * r.n_values
            copy_leaves(r)
            number, copy = r.node + r.n_leaves, r.weight + r.n_leaves

    def add_values(self, Py_ssize_t start, Py_ssize_t end, double[:, ::1] raw):
        """raw (IN, OUT; with the old rows) += Σ the value of the row's leaf."""
        cdef Py_ssize_t t
        with nogil:
            for t in range(self.n_trees):
                self.collect(self.reached + t, self.reached[t].value, start, end, first_2d(raw))

    def weigh(self, Py_ssize_t start, const double[::1] weight):
        """Add the rows' weights to their leaves."""
        cdef Py_ssize_t t, i
        with nogil:
            for t in range(self.n_trees):
                for i in range(weight.shape[0]):
                    self.reached[t].weight[self.reached[t].place[start + i]] += weight[i]

    def try_step(self, Py_ssize_t start, const double[:, ::1] g, const double[::1] h, double ridge):
        """How a step would move the raw scores, with those of the old rows."""
        cdef Py_ssize_t t, n = g.shape[0]
        cdef Reached* r
        moved = np.zeros((n + self.n_old, self.n_outputs))
        cdef double[:, ::1] out = moved
        with nogil:
            for t in range(self.n_trees):
                r = self.reached + t
                memset(self.moves, 0, r.n_leaves * r.n_values * sizeof(double))
                descend(r, self.moves, start, n, first_2d(g), self.n_outputs, first(h), ridge)
                self.collect(r, self.moves, start, start + n, first_2d(out))
        return moved

    def step(self, Py_ssize_t start, const double[:, ::1] g, const double[::1] h, double ridge):
        """Move the copies of the leaves."""
        cdef Py_ssize_t t
        cdef Reached* r
        with nogil:
            for t in range(self.n_trees):
                r = self.reached + t
                descend(r, r.value, start, g.shape[0], first_2d(g), self.n_outputs, first(h), ridge)

    def commit(self, double decay):
        """Write the leaves to the trees, and multiply all weights by `decay`. It cannot fail."""
        cdef Py_ssize_t t
        with nogil:
            for t in range(self.n_trees):
                write_leaves(self.reached + t)
                reweigh(self.reached[t].nodes, decay)

    cdef inline void collect(
        self, const Reached* r, const double* values, Py_ssize_t start, Py_ssize_t end, double* out
    ) noexcept nogil:
        add_rows(r, values, start, end - start, out, self.n_outputs)
        add_rows(r, values, 0, self.n_old, out + (end - start) * self.n_outputs, self.n_outputs)


cdef void number_leaves(
    Reached* r, const int32_t* leaves, Py_ssize_t n_rows, Py_ssize_t stride, int32_t* place_of
) noexcept nogil:
    """`place_of` is scratch, by node: 1 + the leaf's number, and all 0 before and after."""
    cdef Py_ssize_t i, n = 0
    cdef int32_t node
    for i in range(n_rows):
        node = leaves[i * stride]
        if not place_of[node]:
            r.node[n] = node
            n += 1
            place_of[node] = <int32_t>n
        r.place[i] = place_of[node] - 1
    for i in range(n):
        place_of[r.node[i]] = 0
    r.n_leaves = n


cdef void copy_leaves(Reached* r) noexcept nogil:
    cdef Py_ssize_t leaf, k, n = r.n_values
    for leaf in range(r.n_leaves):
        r.weight[leaf] = r.nodes.weight[r.node[leaf]]
        for k in range(n):
            r.value[leaf * n + k] = r.nodes.value[r.node[leaf] * n + k]


cdef void write_leaves(const Reached* r) noexcept nogil:
    cdef Py_ssize_t leaf, n = r.n_values
    for leaf in range(r.n_leaves):
        r.nodes.weight[r.node[leaf]] = r.weight[leaf]
        memcpy(r.nodes.value + r.node[leaf] * n, r.value + leaf * n, n * sizeof(double))
    r.nodes.stamp += 1


cdef void reweigh(Nodes* nodes, double decay) noexcept nogil:
    """Decay the leaves' weights, and make each inner node's the sum of its children's."""
    cdef Py_ssize_t node, left
    for node in range(nodes.n_nodes - 1, -1, -1):
        left = nodes.left[node]
        if left:
            nodes.weight[node] = nodes.weight[left] + nodes.weight[left + 1]
        else:
            nodes.weight[node] = max(nodes.weight[node] * decay, DBL_MIN)


cdef inline void add_rows(
    const Reached* r, const double* values, Py_ssize_t start, Py_ssize_t n, double* out,
    Py_ssize_t n_outputs,
) noexcept nogil:
    cdef Py_ssize_t i, k, n_values = r.n_values
    cdef const int32_t* place = r.place + start
    cdef double factor = r.factor
    out += r.first_output
    if n_values == 1:
        for i in range(n):
            out[i * n_outputs] += factor * values[place[i]]
        return
    for i in range(n):
        for k in range(n_values):
            out[i * n_outputs + k] += factor * values[place[i] * n_values + k]


cdef inline void descend(
    const Reached* r, double* values, Py_ssize_t start, Py_ssize_t n, const double* g,
    Py_ssize_t n_outputs, const double* h, double ridge,
) noexcept nogil:
    cdef Py_ssize_t i, k, leaf, n_values = r.n_values
    cdef const int32_t* place = r.place + start
    cdef double weight
    g += r.first_output
    h += r.first_output
    for i in range(n):
        leaf = place[i]
        weight = r.weight[leaf]
        if n_values == 1:
            values[leaf] -= g[i * n_outputs] / (weight * h[0] + ridge)
            continue
        for k in range(n_values):
            values[leaf * n_values + k] -= g[i * n_outputs + k] / (weight * h[k] + ridge)
