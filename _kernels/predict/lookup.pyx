"""Many small trees on a few rows: a row takes every distinct test once, and nodes look that up.

The outcomes are `turns`, a byte for each test: 1 for right, and 0 for left. A node is then one
word, test << 12 | hop, whose left child lies `hop` nodes on, and a step is the same for numbers,
levels and missing values. A leaf has hop 0, and in place of a test its rank from the left. The
first MOST_LEAVES turns are 0, so that a walk stays there.
"""

from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from ..common.blocks cimport parts
from ..common.cpu cimport prefetch, truncated
from ..common.table cimport stored
from ..common.tree cimport Tree
from .sweep cimport FIRST_OUTPUT, N_SPLITS, N_VALUES, rank_nodes

import numpy as np

cpdef enum:
    MOST_LEAVES = 2048  # in a tree, as a hop has 12 bits
    MOST_TESTS = 1048576  # with the leaves' ranks, in the other 20

cdef enum:
    HOP_BITS = 12
    HOP_MASK = 4095
    ABREAST = 32  # trees walked together: more hide more waiting, but all go as deep as the deepest

cdef enum:  # the columns of `numbers` and `sets`, which have a row for each group of tests
    COLUMN = 0
    SIZE = 1
    MISSING_TURN = 2  # of `numbers`
    N_LEVELS = 2  # of `sets`


cdef inline Py_ssize_t count_below(const double* rising, Py_ssize_t n, double x) noexcept nogil:
    cdef Py_ssize_t half, at = 0
    while n > 1:
        half = n >> 1
        at += half if rising[at + half] < x else 0
        n -= half
    return at + (rising[at] < x)


cdef class Lookup:
    """Trees as `_model.lookup.compile_lookup` lays them out."""

    def __init__(self, trees, nodes, values, numbers, thresholds, sets, turns_by_level):
        self.trees, self.nodes, self.values = trees, nodes, values
        self.numbers, self.thresholds = numbers, thresholds
        self.sets, self.turns_by_level = sets, turns_by_level
        self.n_tests = len(thresholds) + sets[:, SIZE].sum()

    cdef void test_row(self, const TableView* rows, Py_ssize_t row, uint8_t* turns) noexcept nogil:
        """Write the turn (OUT) that each test gives the row."""
        cdef Py_ssize_t group, size, n_right, n_levels, line, at = 0
        cdef double x
        for group in range(self.numbers.shape[0]):
            x = stored(rows, row * rows.n_columns + self.numbers[group, COLUMN])
            size = self.numbers[group, SIZE]
            if x != x:
                n_right = size * self.numbers[group, MISSING_TURN]
            else:
                n_right = count_below(&self.thresholds[at], size, x)
            memset(turns, 1, n_right)
            memset(turns + n_right, 0, size - n_right)
            turns, at = turns + size, at + size
        at = 0
        for group in range(self.sets.shape[0]):
            x = stored(rows, row * rows.n_columns + self.sets[group, COLUMN])
            size, n_levels = self.sets[group, SIZE], self.sets[group, N_LEVELS]
            line = n_levels + 1 if x != x else <Py_ssize_t>min(truncated(x), <uint64_t>n_levels)
            memcpy(turns, &self.turns_by_level[at + line * size], size)
            turns, at = turns + size, at + (n_levels + 2) * size

    cdef void add_trees(self, const uint8_t* turns, double* raw, bint is_scalar) noexcept nogil:
        """raw[output] (IN, OUT) += each tree's value. `is_scalar` promises one output."""
        cdef const uint32_t* at[ABREAST]
        cdef const uint32_t* root = &self.nodes[0]
        cdef const double* values = &self.values[0]
        cdef const double* leaf
        cdef const int64_t* tree
        cdef uint32_t node, hops, idle = 0
        cdef Py_ssize_t i, k, n, first = 0
        cdef double total = raw[0]
        while first < self.trees.shape[0]:
            n = min(<Py_ssize_t>ABREAST, self.trees.shape[0] - first)
            for i in range(n):
                at[i] = root
                root += 2 * self.trees[first + i, N_SPLITS] + 1
                prefetch(at[i] + 16)
            for i in range(n, ABREAST):
                at[i] = &idle
            hops = 1
            while hops & HOP_MASK:
                hops = 0
                for k in range(parts(n, 8)):
                    for i in range(8):
                        node = at[8 * k + i][0]
                        hops |= node
                        at[8 * k + i] += <uint32_t>((node & HOP_MASK) + turns[node >> HOP_BITS])
            for i in range(n):
                tree = &self.trees[first + i, 0]
                if is_scalar:  # in a register, as each addition waits for the last
                    total += values[at[i][0] >> HOP_BITS]
                else:
                    leaf = values + (at[i][0] >> HOP_BITS) * tree[N_VALUES]
                    for k in range(tree[N_VALUES]):
                        raw[tree[FIRST_OUTPUT] + k] += leaf[k]
                values += (tree[N_SPLITS] + 1) * tree[N_VALUES]
            first += n
        if is_scalar:
            raw[0] = total

    cdef int add_rows(
        self, const TableView* rows, double* raw, Py_ssize_t n_outputs, Py_ssize_t stride
    ) except -1:
        """Add the trees to raw[row * stride + output] (IN, OUT), for dense rows."""
        cdef uint8_t* turns = <uint8_t*>malloc(MOST_LEAVES + self.n_tests)
        cdef Py_ssize_t row
        if turns == NULL:
            raise MemoryError
        with nogil:
            memset(turns, 0, MOST_LEAVES)
            for row in range(rows.n_rows):
                self.test_row(rows, row, turns + MOST_LEAVES)
                self.add_trees(turns, raw + row * stride, n_outputs == 1)
        free(turns)
        return 0


def linked_nodes(list trees, const int64_t[::1] tests):
    """The nodes of a Lookup. `tests` has each split's, in the order of `sweep.listed`."""
    cdef uint32_t[::1] nodes = np.empty(2 * len(tests) + len(trees), np.uint32)
    cdef int32_t[2 * MOST_LEAVES] rank, end
    cdef Py_ssize_t node, left, test, root = 0, n_splits = 0
    cdef Tree tree
    for tree in trees:
        if tree.nodes.n_nodes >= 2 * MOST_LEAVES:
            raise ValueError("A tree has too many leaves to be looked up.")
        rank_nodes(&tree.nodes, rank, end)
        for node in range(tree.nodes.n_nodes):
            left = tree.nodes.left[node]
            if left:
                test = MOST_LEAVES + tests[n_splits]
                n_splits += 1
                nodes[root + node] = <uint32_t>(test << HOP_BITS | left - node)
            else:
                nodes[root + node] = <uint32_t>rank[node] << HOP_BITS
        root += tree.nodes.n_nodes
    return nodes.base
