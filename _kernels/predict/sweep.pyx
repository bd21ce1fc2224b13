"""Small trees on many rows: every split is tested on 256 rows at once, as bits."""

from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from libc.math cimport log2
from libc.stdint cimport uintptr_t
from libc.string cimport memset

from ..common.cpu cimport simd_path, truncated
from ..common.table cimport stored
from ..common.tree cimport CATEGORICAL, Tree
from ..common.views cimport first_2d
from ..data.edges cimport count_edges_double, count_edges_float

import numpy as np

cdef extern from "predict/sweep.h" nogil:
    ctypedef struct Block "skf_block":
        Py_ssize_t n_rows
        bint missing
        uint8_t* planes
        uint8_t* slices
        uint8_t* marks

    void skf_test_edges(int path, const uint8_t*, int, uint8_t*)
    void skf_test_sets(int path, const SetPart*, Py_ssize_t, Block)
    void skf_add_tree(int path, const Split*, Py_ssize_t, const double*, Py_ssize_t, Block, double*)

cdef enum:
    EDGES = 16 + 256  # of one binning: the index, then the edges
    MISSING_PLACE = 8  # in a set's part, after the 8 bytes of its levels
    NO_PLACE = 128
    SLICE = 32  # bytes


cdef int read_program(object program, bint wide, Program* out) except -1:
    """Fill `out`, which is valid while the program lives."""
    cdef const int64_t[:, ::1] trees = program.trees, binnings = program.binnings
    cdef const int64_t[:, ::1] pages = program.pages
    cdef const Split[::1] splits = program.splits
    cdef const SetPart[::1] parts = program.parts
    cdef const double[::1] values = program.values
    cdef const double[:, ::1] edges = program.edges
    cdef const float[:, ::1] narrow_edges = program.narrow_edges
    out.trees, out.n_trees = first_2d(trees), len(trees)
    out.binnings, out.n_binnings = first_2d(binnings), len(binnings)
    out.pages, out.n_pages = first_2d(pages), len(pages)
    out.splits = &splits[0] if len(splits) else NULL
    out.parts = &parts[0] if len(parts) else NULL
    out.values = &values[0] if len(values) else NULL
    out.edges = <const void*>first_2d(edges) if wide else <const void*>first_2d(narrow_edges)
    out.n_slices, out.most_leaves = program.n_slices, program.most_leaves
    return 0


cdef size_t scratch_size(const Program* program, Py_ssize_t n_outputs) noexcept nogil:
    """In bytes: room to align, the sums, the planes of the pages, the slices and the marks."""
    cdef Py_ssize_t n_slices = program.n_slices + program.most_leaves + 8
    return SWEPT * (1 + 8 * n_outputs + 2 * program.n_pages) + SLICE * n_slices


cdef void bin_rows(
    const Program* program, const TableView* rows, Py_ssize_t start, Block block
) noexcept nogil:
    """The slices of all the binnings: an empty one, then each one's gaps, then their tests."""
    cdef Py_ssize_t b, i, first, width = rows.n_columns, n = block.n_rows
    cdef uint8_t* tests = block.slices + SLICE * (1 + program.n_binnings)
    cdef uint8_t* gaps
    cdef uint8_t[SWEPT] counts
    cdef int n_edges, path = simd_path()
    cdef double x
    memset(counts, 0, SWEPT)
    memset(block.slices, 0, tests - block.slices)
    for b in range(program.n_binnings):
        first, n_edges = start * width + program.binnings[2 * b], program.binnings[2 * b + 1]
        if rows.wide:
            count_edges_double(
                path, <const double*>rows.values + first, width, n,
                <const double*>program.edges + b * EDGES, n_edges, counts,
            )
        else:
            count_edges_float(
                path, <const float*>rows.values + first, width, n,
                <const float*>program.edges + b * EDGES, n_edges, counts,
            )
        skf_test_edges(path, counts, n_edges, tests)
        tests, gaps = tests + SLICE * n_edges, block.slices + SLICE * (1 + b)
        for i in range(n if block.missing else 0):
            x = stored(rows, first + i * width)
            gaps[i & 31] |= (x != x) << (i >> 5)


cdef void page_rows(
    const Program* program, const TableView* rows, Py_ssize_t start, Block block
) noexcept nogil:
    """Two planes for each page of 64 levels: the byte and the bit that stand for a row's level."""
    cdef Py_ssize_t page, i, first
    cdef uint8_t* places
    cdef uint64_t level
    cdef double x
    memset(block.planes, 0, 2 * SWEPT * program.n_pages if block.n_rows < SWEPT else 0)
    for page in range(program.n_pages):
        first = start * rows.n_columns + program.pages[2 * page]
        places = block.planes + 2 * page * SWEPT
        for i in range(block.n_rows):
            x = stored(rows, first + i * rows.n_columns)
            level = truncated(x) - 64 * <uint64_t>program.pages[2 * page + 1]
            places[i] = <uint8_t>(level >> 3 & 7 | NO_PLACE * (level > 63))
            places[i] = MISSING_PLACE if x != x else places[i]
            places[SWEPT + i] = <uint8_t>(1 << (level & 7))


cdef void sweep(
    const Program* program, const TableView* rows, Py_ssize_t start, Py_ssize_t n, bint missing,
    double* raw, Py_ssize_t n_outputs, Py_ssize_t stride, uint8_t* scratch,
) noexcept nogil:
    """Add the trees to raw[row * stride + output] (IN, OUT), for up to SWEPT dense rows."""
    cdef double* sums = <double*>(scratch + (-<uintptr_t>scratch & 63))
    cdef uint8_t* planes = <uint8_t*>(sums + n_outputs * SWEPT)
    cdef uint8_t* slices = planes + 2 * program.n_pages * SWEPT
    cdef Block block = Block(n, missing, planes, slices, slices + SLICE * program.n_slices)
    cdef const Split* splits = program.splits
    cdef const SetPart* parts = program.parts
    cdef const double* values = program.values
    cdef const int64_t* tree
    cdef int path = simd_path()
    cdef Py_ssize_t t, i, k

    bin_rows(program, rows, start, block)
    page_rows(program, rows, start, block)
    for k in range(n_outputs):
        for i in range(n + (-n & 7)):
            sums[k * SWEPT + i] = raw[i * stride + k] if i < n else 0
    for t in range(program.n_trees):
        tree = program.trees + 4 * t
        if tree[N_PARTS]:
            skf_test_sets(path, parts, tree[N_PARTS], block)
        skf_add_tree(
            path, splits, tree[N_SPLITS], values, tree[N_VALUES], block,
            sums + tree[FIRST_OUTPUT] * SWEPT,
        )
        splits, parts = splits + tree[N_SPLITS], parts + tree[N_PARTS]
        values += tree[N_VALUES] * (tree[N_SPLITS] + 1)
    for k in range(n_outputs):
        for i in range(n):
            raw[i * stride + k] = sums[k * SWEPT + i]


cdef class Survey:
    """The sizes of a list of trees, and the means to tell whether it has changed since."""

    cdef readonly list trees
    cdef readonly Py_ssize_t n_splits, n_sets, n_values, most_leaves  # `n_sets` is roughly right
    # Of one row, were the trees balanced; and those of them in trees with categorical splits.
    cdef readonly double steps, steps_among_sets
    cdef double[:, ::1] seen  # each tree's stamp and weight

    def __init__(self, list trees):
        cdef Py_ssize_t i, n_leaves
        cdef double steps
        cdef Tree tree
        self.trees, self.seen = trees[:], np.empty((len(trees), 2))
        for i, tree in enumerate(trees):
            self.seen[i, 0], self.seen[i, 1] = tree.nodes.stamp, tree.weight
            n_leaves, steps = tree.nodes.n_nodes // 2 + 1, log2(tree.nodes.n_nodes)
            self.n_splits += n_leaves - 1
            self.n_sets += tree.nodes.n_level_words // 3
            self.n_values += n_leaves * tree.nodes.n_values
            self.most_leaves = max(self.most_leaves, n_leaves)
            self.steps += steps
            self.steps_among_sets += steps if tree.nodes.n_level_words else 0

    def matches(self, list trees not None):
        cdef Py_ssize_t i
        cdef PyObject* tree  # borrowed, as counting references would write to every tree
        if len(trees) != len(self.trees):
            return False
        for i in range(len(trees)):
            tree = PyList_GET_ITEM(self.trees, i)
            if tree != PyList_GET_ITEM(trees, i):
                return False
            if (<Tree>tree).nodes.stamp != self.seen[i, 0]:
                return False
            if (<Tree>tree).weight != self.seen[i, 1]:
                return False
        return True


cdef void rank_nodes(const Nodes* nodes, int32_t* rank, int32_t* end) noexcept:
    """For each node (OUT): the rank of its first leaf, and that of the leaf after its last."""
    cdef Py_ssize_t node, left
    for node in reversed(range(nodes.n_nodes)):  # `end` holds the counts of leaves at first
        left = nodes.left[node]
        end[node] = end[left] + end[left + 1] if left else 1
    rank[0] = 0
    for node in range(nodes.n_nodes):
        left = nodes.left[node]
        end[node] += rank[node]
        if left:
            rank[left], rank[left + 1] = rank[node], rank[node] + end[left]


cdef Py_ssize_t count_blocks(const Nodes* nodes) noexcept:
    cdef Py_ssize_t node, n = 0
    for node in range(nodes.n_nodes if nodes.n_level_words else 0):
        if nodes.left[node] and nodes.flags[node] & CATEGORICAL:
            n += max(<Py_ssize_t>nodes.levels[<Py_ssize_t>nodes.threshold[node]], 1)
    return n


def listed(list trees, bint by_leaf=False):
    """The trees' contents, tree after tree: splits in their own order, and leaves from the left.

    `trees`: as in a Sweep. `splits`: feature, flags, and marks as sweep.h has them. `values`: as in
    a Sweep, or `by_leaf` with each leaf's outputs together.
    `blocks`, at least one for each categorical split: the split, the block's number, its bits.
    """
    cdef Tree tree
    cdef const Nodes* nodes
    cdef Py_ssize_t n_splits = 0, n_values = 0, n_blocks = 0, most_nodes = 1
    for tree in trees:
        n_splits += tree.nodes.n_nodes // 2
        n_values += (tree.nodes.n_nodes // 2 + 1) * tree.nodes.n_values
        n_blocks += count_blocks(&tree.nodes)
        most_nodes = max(most_nodes, tree.nodes.n_nodes)
    cdef int64_t[:, ::1] sizes = np.zeros((len(trees), 4), np.int64)
    cdef int64_t[:, ::1] splits = np.empty((3, n_splits), np.int64)
    cdef double[::1] thresholds = np.empty(n_splits), values = np.empty(n_values)
    cdef int64_t[:, ::1] blocks = np.zeros((n_blocks, 3), np.int64)
    cdef int32_t[::1] rank = np.empty(most_nodes, np.int32), end = np.empty(most_nodes, np.int32)
    cdef Py_ssize_t t, node, at, k, n_leaves
    cdef const uint64_t* level_set
    n_splits = n_values = n_blocks = 0
    for t, tree in enumerate(trees):
        nodes = &tree.nodes
        n_leaves = nodes.n_nodes // 2 + 1
        rank_nodes(nodes, &rank[0], &end[0])
        for node in range(nodes.n_nodes):
            if not nodes.left[node]:
                for k in range(nodes.n_values):
                    at = rank[node] * nodes.n_values + k if by_leaf else k * n_leaves + rank[node]
                    values[n_values + at] = tree.weight * nodes.value[node * nodes.n_values + k]
                continue
            at, n_splits = n_splits, n_splits + 1
            splits[0, at], splits[1, at] = nodes.feature[node], nodes.flags[node]
            splits[2, at] = 4 * (
                rank[nodes.left[node] + 1] | <int64_t>rank[node] << 16 | <int64_t>end[node] << 32
            )
            thresholds[at] = nodes.threshold[node]
            if nodes.flags[node] & CATEGORICAL:
                level_set = nodes.levels + <Py_ssize_t>nodes.threshold[node]
                for k in range(max(<Py_ssize_t>level_set[0], 1)):
                    blocks[n_blocks, 0] = at
                    if level_set[0]:
                        blocks[n_blocks, 1] = level_set[1 + 2 * k]
                        blocks[n_blocks, 2] = level_set[2 + 2 * k]
                    n_blocks += 1
                    sizes[t, N_PARTS] += 1
        sizes[t, N_SPLITS], sizes[t, N_VALUES] = n_leaves - 1, nodes.n_values
        sizes[t, FIRST_OUTPUT] = tree.first_output
        n_values += n_leaves * nodes.n_values
    return sizes.base, splits.base, thresholds.base, values.base, blocks.base
