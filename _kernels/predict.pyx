"""Raw scores and leaves of a list of trees."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc

from .cpu cimport prefetch
from .table cimport Rows, address, cell, read_table
from .tree cimport CATEGORICAL, Nodes, Tree, goes_left

cdef enum:
    LANES = 256


cdef struct Member:
    const Nodes* nodes
    double weight
    Py_ssize_t first_output


cdef void walk(
    const Member* members, Py_ssize_t n_trees, const Rows* rows, Py_ssize_t start, Py_ssize_t n,
    int32_t* at,
) noexcept nogil:
    cdef int32_t active[LANES]
    cdef Py_ssize_t i, lane, n_active = 0, n_next, tree, left, node, child
    cdef const Nodes* nodes
    cdef double x
    for tree in range(n_trees):
        for i in range(n):
            at[tree * n + i] = 0
            active[n_active] = <int32_t>(tree << 16 | i)
            n_active += members[tree].nodes.left[0] != 0
    while n_active:
        n_next = 0
        for i in range(n_active):
            tree = active[i] >> 16
            lane = tree * n + (active[i] & 0xFFFF)
            nodes = members[tree].nodes
            node = at[lane]
            left = nodes.left[node]
            x = cell(rows, start + (active[i] & 0xFFFF), nodes.feature[node])
            if x != x or nodes.flags[node] & CATEGORICAL:
                child = left + 1 - goes_left(nodes, node, x)
            else:
                child = left + (x > nodes.threshold[node])
            prefetch(nodes.feature + child)
            prefetch(nodes.threshold + child)
            at[lane] = <int32_t>child
            active[n_next] = active[i]
            n_next += nodes.left[child] != 0
        n_active = n_next


cdef void run_block(
    const Member* members, Py_ssize_t n_trees, const Rows* rows, Py_ssize_t start, double* raw,
    Py_ssize_t n_outputs, int32_t* leaves,
) noexcept nogil:
    cdef int32_t at[LANES]
    cdef Py_ssize_t n = min(<Py_ssize_t>LANES, rows.n_rows - start), step = LANES // n
    cdef Py_ssize_t first = 0, tree, i, k, n_values
    cdef const Member* member
    cdef const double* value
    cdef double* out
    while first < n_trees:
        walk(members + first, min(step, n_trees - first), rows, start, n, at)
        for tree in range(min(step, n_trees - first)):
            member = members + first + tree
            n_values = member.nodes.n_values
            for i in range(n):
                if leaves != NULL:
                    leaves[(start + i) * n_trees + first + tree] = at[tree * n + i]
                    continue
                value = member.nodes.value + at[tree * n + i] * n_values
                out = raw + (start + i) * n_outputs + member.first_output
                for k in range(n_values):
                    out[k] += member.weight * value[k]
        first += step


cdef int run(
    list trees, table, double* raw, Py_ssize_t n_outputs, int32_t* leaves, int n_threads
) except -1:
    cdef Rows rows
    cdef Tree tree
    cdef Py_ssize_t i, n_trees = len(trees), n_blocks
    read_table(table, &rows)
    cdef Member* members = <Member*>malloc((n_trees + 1) * sizeof(Member))
    if members == NULL:
        raise MemoryError
    for i in range(n_trees):
        tree = trees[i]
        members[i] = Member(&tree.nodes, tree.weight, tree.first_output)
    n_blocks = (rows.n_rows + LANES - 1) // LANES
    for i in prange(n_blocks, nogil=True, num_threads=n_threads, schedule="static"):
        run_block(members, n_trees, &rows, i * LANES, raw, n_outputs, leaves)
    free(members)
    return 0


def add_raw(list trees, table, raw, int n_threads):
    """raw[row] (IN, OUT) += weight * value of the row's leaf, tree after tree."""
    run(trees, table, <double*>address(raw), raw.shape[1], NULL, n_threads)


def find_leaves(list trees, table, leaves, int n_threads):
    """leaves[row, tree] (OUT) = the node where the row stops."""
    run(trees, table, NULL, 0, <int32_t*>address(leaves), n_threads)
