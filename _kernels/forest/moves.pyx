"""Move grown trees' values by their errors on later rows. Threads take whole trees."""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from ..common.tree cimport Nodes, Tree
from ..common.views cimport first

import numpy as np


cdef struct Lesson:  # what all the trees are moved by
    Py_ssize_t n_rows, n_trees
    const int32_t* leaves  # [row][tree]
    const double* weight
    Py_ssize_t first  # the first row that has a line of `errors`
    const double* errors
    bint are_targets  # so that each tree has errors of its own, and has not learnt the rows
    double unit  # of weight, that counts as a row
    const double* bounds
    double prior_rows
    bint classifying

cdef struct Move:  # of one tree
    const Nodes* old
    Nodes* new  # a copy, whose values hold the moves, then sums, and last the values
    double smoothing
    const uint8_t* reached  # [node], or NULL for all

cdef struct Scratch:
    double* counts  # [node]
    int32_t* splits  # rising
    int32_t* leaves
    int32_t* parents  # [node]
    Py_ssize_t n_splits, n_leaves


cdef void list_nodes(const Nodes* nodes, Scratch* scratch) noexcept nogil:
    """The passes go through these lists, where telling leaves from splits would be mispredicted."""
    cdef int32_t node, i, n_splits = 0
    for node in range(<int32_t>nodes.n_nodes):
        scratch.splits[n_splits] = scratch.leaves[node - n_splits] = node
        n_splits += nodes.left[node] != 0
    scratch.n_splits, scratch.n_leaves = n_splits, nodes.n_nodes - n_splits
    scratch.parents[0] = 0
    for i in range(n_splits):
        node = scratch.splits[i]
        scratch.parents[nodes.left[node]] = scratch.parents[nodes.left[node] + 1] = node


cdef inline void sum_upwards(
    const int32_t* left, const Scratch* scratch, double* weight, double* sums, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i, k, node, child
    for i in range(scratch.n_splits - 1, -1, -1):
        node = scratch.splits[i]
        child = left[node]
        weight[node] = weight[child] + weight[child + 1]
        for k in range(n):
            sums[node * n + k] = sums[child * n + k] + sums[(child + 1) * n + k]


cdef inline void shrink_downwards(
    const Nodes* nodes, const Scratch* scratch, const double* weight, double prior
) noexcept nogil:
    """As in passes.pyx, on the tree's values."""
    cdef Py_ssize_t k, node, n = nodes.n_values
    cdef double own, inherited
    for node in range(1, nodes.n_nodes):
        own = 1 / (weight[node] + prior) if weight[node] + prior > 0 else 0
        inherited = prior * own if own else 1
        for k in range(n):
            nodes.value[node * n + k] = (
                own * nodes.value[node * n + k]
                + inherited * nodes.value[scratch.parents[node] * n + k]
            )


cdef double find_moves(
    const Lesson* lesson, Py_ssize_t tree, Move move, const Scratch* scratch
) noexcept nogil:
    """Each node's mean error, shrunk towards its parent's, and the root's towards 0.

    Returns the factor for them all: the share of the squared error that they explain. A small drift
    is as likely to pass as to stay, and the old rows then say as much about the future as the new.
    """
    cdef Py_ssize_t i, k, leaf, n = move.old.n_values
    cdef double* moves = move.new.value
    cdef double share, error, total = 0, explained = 0
    memset(moves, 0, move.old.n_nodes * n * sizeof(double))
    memset(scratch.counts, 0, move.old.n_nodes * sizeof(double))
    for i in range(lesson.first, lesson.n_rows):
        leaf, share = lesson.leaves[i * lesson.n_trees + tree], lesson.weight[i] / lesson.unit
        scratch.counts[leaf] += share
        for k in range(n):
            error = lesson.errors[(i - lesson.first) * n + k]
            error -= move.old.value[leaf * n + k] if lesson.are_targets else 0
            moves[leaf * n + k] += share * error
            total += share * error * error
    sum_upwards(move.old.left, scratch, scratch.counts, moves, n)
    for k in range(n):
        moves[k] /= scratch.counts[0] + lesson.prior_rows
    shrink_downwards(move.new, scratch, scratch.counts, lesson.prior_rows)
    for i in range(scratch.n_leaves):
        leaf, share = scratch.leaves[i], 0
        for k in range(n):
            share += moves[leaf * n + k] * moves[leaf * n + k]
        explained += scratch.counts[leaf] * share
    return explained / total if explained < total else 1


cdef void move_tree(
    const Lesson* lesson, Py_ssize_t tree, Move move, Scratch scratch
) noexcept nogil:
    cdef Py_ssize_t i, k, leaf, n = move.old.n_values
    cdef const double* low = lesson.bounds
    cdef const double* high = low + n
    cdef const double* value
    cdef const double* above
    cdef double* sums = move.new.value
    cdef double* weight = move.new.weight
    cdef double* learnt = scratch.counts
    cdef double own, total, moving, factor
    list_nodes(move.old, &scratch)
    factor = find_moves(lesson, tree, move, &scratch)
    memset(learnt, 0, move.old.n_nodes * sizeof(double))
    for i in range(0 if lesson.are_targets else lesson.n_rows):
        learnt[lesson.leaves[i * lesson.n_trees + tree]] += lesson.weight[i]
    for i in range(scratch.n_leaves):
        leaf, total = scratch.leaves[i], 0
        value, above = move.old.value + leaf * n, move.old.value + scratch.parents[leaf] * n
        moving = factor * max(weight[leaf] - learnt[leaf], 0.0)
        moving *= move.reached[leaf] if move.reached else 1
        for k in range(n):
            own = value[k] * weight[leaf] + sums[leaf * n + k] * moving
            own += move.smoothing * (value[k] - above[k])
            sums[leaf * n + k] = min(max(own, low[k] * weight[leaf]), high[k] * weight[leaf])
            total += sums[leaf * n + k]
        total = weight[leaf] / max(total, 1e-300)
        for k in range(n if lesson.classifying and total < 1e290 else 0):
            sums[leaf * n + k] *= total
    sum_upwards(move.old.left, &scratch, weight, sums, n)  # as only leaves count a stream's rows
    for k in range(n):
        sums[k] = sums[k] / weight[0] if weight[0] else move.old.value[k]
    shrink_downwards(move.new, &scratch, weight, move.smoothing)
    for i in range(move.old.n_nodes):
        for k in range(n):
            sums[i * n + k] = min(max(sums[i * n + k], low[k]), high[k])


def moved_trees(
    list trees, list reached, const int32_t[:, ::1] leaves, const double[::1] weight,
    const double[:, ::1] errors, bint are_targets, const double[:, ::1] bounds, double prior_rows,
    bint classifying, int n_threads,
):
    """Copies of the trees, moved by rows of this `weight` that fall into `leaves`, (rows, trees).

    The trees have learnt the rows, whose own weight does not move, and had these `errors` on the
    last of them. Or they have not, and those `are_targets`. Only the leaves in a tree's mask in
    `reached` move, unless it is None. A leaf's own mean stays within `bounds`, (2, n_values), and
    is then smoothed again.
    """
    cdef Py_ssize_t i, n_trees = len(trees), n_rows = weight.shape[0], most = 1
    cdef Py_ssize_t start = n_rows - errors.shape[0]
    if not (0 <= start < n_rows == leaves.shape[0] and 0 < n_trees == leaves.shape[1]):
        raise ValueError("Trees are moved by some rows, each with a leaf in every tree.")
    cdef Lesson lesson = Lesson(
        n_rows, n_trees, &leaves[0, 0], &weight[0], start, &errors[0, 0], are_targets, 0,
        &bounds[0, 0], prior_rows, classifying,
    )
    for i in range(start, n_rows):
        lesson.unit += weight[i] / (n_rows - start)
    cdef uint8_t[::1] memory = np.empty(n_trees * sizeof(Move), np.uint8)
    cdef Move* moves = <Move*>&memory[0]
    cdef const uint8_t[::1] mask
    cdef Tree tree, copy
    copies = [tree.copy() for tree in trees]
    for i in range(n_trees):
        tree, copy, mask = trees[i], copies[i], reached[i]
        moves[i] = Move(&tree.nodes, &copy.nodes, tree.smoothing, first(mask))
        most = max(most, tree.nodes.n_nodes)
    cdef double[:, ::1] counts = np.empty((n_threads, most))
    cdef int32_t[:, :, ::1] lists = np.empty((n_threads, 3, most), np.int32)
    for i in prange(n_trees, nogil=True, num_threads=n_threads, schedule="dynamic"):
        move_tree(&lesson, i, moves[i], Scratch(
            &counts[threadid(), 0], &lists[threadid(), 0, 0], &lists[threadid(), 1, 0],
            &lists[threadid(), 2, 0], 0, 0,
        ))
    return copies
