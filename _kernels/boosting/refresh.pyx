"""The steps of refreshing a boosted model's leaves with new rows.

The model is linear in its leaves' values. A leaf of weight W moves by -G / (W h + ridge), where G
sums the gradients of the new rows in it, and h is a mean Hessian for each output.
"""

from libc.float cimport DBL_MIN
from libc.stdint cimport int32_t
from libc.string cimport memset

from ..common.table cimport address
from ..common.tree cimport Nodes, Tree

import numpy as np


cdef struct Visit:  # of some rows to one tree
    Nodes* nodes
    const int32_t* leaves
    Py_ssize_t first_output, n_values


cdef class Refresher:
    """`leaves` is int32, [tree][row]. Arrays by row are C-ordered float64, (rows, outputs)."""

    cdef Visit* visits
    cdef Py_ssize_t n_trees, n_outputs
    cdef double* moves  # [node][value], of one tree; 0 between uses
    cdef tuple owners

    def __init__(self, list trees, leaves, Py_ssize_t n_outputs):
        cdef Py_ssize_t t, most = 0, n_rows = leaves.shape[1]
        cdef const int32_t* first = <const int32_t*>address(leaves)
        cdef Tree tree
        self.n_trees, self.n_outputs = len(trees), n_outputs
        visits = np.empty(len(trees) * sizeof(Visit), np.uint8)
        self.visits = <Visit*>address(visits)
        for t in range(self.n_trees):
            tree = <Tree?>trees[t]
            self.visits[t] = Visit(
                &tree.nodes, first + t * n_rows, tree.first_output, tree.nodes.n_values
            )
            most = max(most, tree.nodes.n_nodes * tree.nodes.n_values)
        moves = np.zeros(most)
        self.moves = <double*>address(moves)
        self.owners = list(trees), leaves, visits, moves

    def add_values(self, rows, raw):
        """raw[i] (IN, OUT) += Σ the value of the leaf of rows[i], which is int32."""
        cdef const int32_t* row = <const int32_t*>address(rows)
        cdef double* out = <double*>address(raw)
        cdef Py_ssize_t t, n = len(rows)
        with nogil:
            for t in range(self.n_trees):
                collect(self.visits[t], self.visits[t].nodes.value, row, n, out, self.n_outputs)

    def weigh(self, rows, weight):
        """Add the rows' weights to their leaves."""
        cdef const int32_t* row = <const int32_t*>address(rows)
        cdef const double* w = <const double*>address(weight)
        cdef Py_ssize_t t, i, n = len(rows)
        with nogil:
            for t in range(self.n_trees):
                for i in range(n):
                    self.visits[t].nodes.weight[self.visits[t].leaves[row[i]]] += w[i]

    def try_step(self, rows, gradients, hessians, double ridge):
        """How the raw scores of `rows` would move. The first of them have `gradients`."""
        cdef const int32_t* row = <const int32_t*>address(rows)
        cdef const double* g = <const double*>address(gradients)
        cdef const double* h = <const double*>address(hessians)
        cdef Py_ssize_t t, i, n = len(rows), n_new = len(gradients)
        moved = np.zeros((n, self.n_outputs))
        cdef double* out = <double*>address(moved)
        cdef Visit visit
        with nogil:
            for t in range(self.n_trees):
                visit = self.visits[t]
                descend(visit, self.moves, row, n_new, g, self.n_outputs, h, ridge)
                collect(visit, self.moves, row, n, out, self.n_outputs)
                if visit.nodes.n_nodes < 8 * n_new:
                    memset(self.moves, 0, visit.nodes.n_nodes * visit.n_values * sizeof(double))
                    continue
                for i in range(n_new):
                    memset(
                        self.moves + visit.leaves[row[i]] * visit.n_values, 0,
                        visit.n_values * sizeof(double),
                    )
        return moved

    def step(self, rows, gradients, hessians, double ridge):
        """Move the leaves."""
        cdef const int32_t* row = <const int32_t*>address(rows)
        cdef const double* g = <const double*>address(gradients)
        cdef const double* h = <const double*>address(hessians)
        cdef Py_ssize_t t, n = len(gradients)
        with nogil:
            for t in range(self.n_trees):
                descend(
                    self.visits[t], self.visits[t].nodes.value, row, n, g, self.n_outputs, h, ridge
                )
                self.visits[t].nodes.stamp += 1


cdef inline void collect(
    Visit visit, const double* values, const int32_t* rows, Py_ssize_t n, double* out,
    Py_ssize_t n_outputs,
) noexcept nogil:
    cdef Py_ssize_t i, k
    out += visit.first_output
    if visit.n_values == 1:
        for i in range(n):
            out[i * n_outputs] += values[visit.leaves[rows[i]]]
        return
    for i in range(n):
        for k in range(visit.n_values):
            out[i * n_outputs + k] += values[visit.leaves[rows[i]] * visit.n_values + k]


cdef inline void descend(
    Visit visit, double* values, const int32_t* rows, Py_ssize_t n, const double* g,
    Py_ssize_t n_outputs, const double* h, double ridge,
) noexcept nogil:
    cdef Py_ssize_t i, k, leaf
    cdef double weight
    g += visit.first_output
    h += visit.first_output
    for i in range(n):
        leaf = visit.leaves[rows[i]]
        weight = visit.nodes.weight[leaf]
        if visit.n_values == 1:
            values[leaf] -= g[i * n_outputs] / (weight * h[0] + ridge)
            continue
        for k in range(visit.n_values):
            values[leaf * visit.n_values + k] -= g[i * n_outputs + k] / (weight * h[k] + ridge)


def reweigh(list trees, double factor):
    """Multiply the leaves' weights by `factor`, and make each inner node's its children's sum."""
    cdef Py_ssize_t node, left
    cdef Nodes* nodes
    for tree in trees:
        nodes = &(<Tree?>tree).nodes
        for node in range(nodes.n_nodes - 1, -1, -1):
            left = nodes.left[node]
            if left:
                nodes.weight[node] = nodes.weight[left] + nodes.weight[left + 1]
            else:
                nodes.weight[node] = max(nodes.weight[node] * factor, DBL_MIN)
