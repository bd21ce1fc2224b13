"""Path-dependent TreeSHAP, at a cost for each node that grows with the depth, not its square.

On the path to a leaf of value v, let z[j] be the share of the cover that follows column j's
splits, and o[j] be 1 if the row follows them all, else 0. With f[j](t) = z[j] + t (o[j] - z[j]),
the leaf gives column i the Shapley value

    v ∫ (o[i] - z[i]) / f[i](t) ∏ f[j](t) dt,  over t from 0 to 1.

The integrand is a polynomial, so a Gauss-Legendre rule takes it exactly. Products at the rule's
points go down the tree, and their sums over leaves come back up. An edge credits its column with
those sums, times its own (o - z) / f less that of the last edge above it on the same column.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from ..common.table cimport TableView, cell, read_table
from ..common.tree cimport Nodes, Tree, goes_left

import numpy as np

cdef enum:
    BLOCK = 32  # rows that go down a tree together, sharing each edge's divisions
    SCRATCH = 4194304  # doubles for each thread; a deeper tree takes fewer rows at a time
    WORK_PER_ROUND = 100000000  # steps of about a nanosecond between looks for Ctrl-C
    PADDING = 16  # keeps threads out of each other's cache lines


cdef struct Job:
    const Nodes* nodes
    const TableView* rows
    const double* covers
    const int32_t* places  # of the columns in `out`
    const double* points
    const double* weights  # of the points
    double weight  # of the tree
    Py_ssize_t n_points, first_value, n_values
    double* out  # [row][value][place]
    Py_ssize_t row_stride, n_places
    Py_ssize_t step_size  # doubles that one step of a path holds, for a full block


# A path from the root. Step 0 stands for no split at all: z and o are 1.
cdef struct Path:
    double* steps
    int32_t* last  # [place]: the latest step that split on that column
    Py_ssize_t start, n  # its rows


# A view of one step. Each array ends in a dimension of rows.
cdef struct Step:
    double* z
    double* o
    double* left  # 1 for the rows that go left from here
    double* credit
    double* product  # [point]
    double* total  # [value][point]: Σ leaf's value * leaf's product


cdef inline Step step_at(const Job* job, const Path* path, Py_ssize_t depth) noexcept nogil:
    cdef double* z = path.steps + depth * job.step_size
    cdef double* rest = z + 1
    cdef Py_ssize_t n = path.n
    return Step(z, rest, rest + n, rest + 2 * n, rest + 3 * n, rest + (3 + job.n_points) * n)


cdef void descend(
    const Job* job, const Path* path, Py_ssize_t depth, Py_ssize_t earlier, bint to_left,
    double share,
) noexcept nogil:
    """Fill in the step after `depth`, whose factor replaces that of the step `earlier`."""
    cdef Step parent = step_at(job, path, depth), child = step_at(job, path, depth + 1)
    cdef Step before = step_at(job, path, earlier)
    cdef Py_ssize_t q, i, n = path.n
    cdef double t, z_before = before.z[0], z = z_before * share, f_before, follows, strays
    child.z[0] = z
    for i in range(n):
        child.o[i] = before.o[i] * (parent.left[i] if to_left else 1 - parent.left[i])
    for q in range(job.n_points):
        t = job.points[q]
        f_before = z_before + t * (1 - z_before)
        follows, strays = (z + t * (1 - z)) / f_before, z * (1 - t) / f_before
        for i in range(n):  # a row that strayed before takes the factor `share`
            child.product[q * n + i] = parent.product[q * n + i] * (
                share + before.o[i] * (strays - share) + child.o[i] * (follows - strays)
            )


cdef void ascend(
    const Job* job, const Path* path, Py_ssize_t depth, Py_ssize_t earlier, Py_ssize_t place
) noexcept nogil:
    """Credit the edge below `depth` to its column, and pass its totals up."""
    cdef Step parent = step_at(job, path, depth), child = step_at(job, path, depth + 1)
    cdef Step before = step_at(job, path, earlier)
    cdef Py_ssize_t q, k, i, at, n = path.n
    cdef double t, z = child.z[0], z_before = before.z[0], credited, follows, strays
    cdef double* out = job.out + path.start * job.row_stride + place
    for k in range(job.n_values):
        memset(child.credit, 0, n * sizeof(double))
        for q in range(job.n_points):
            t, at = job.points[q], (k * job.n_points + q) * n
            credited = (1 - z_before) / (z_before + t * (1 - z_before))
            follows = job.weights[q] * ((1 - z) / (z + t * (1 - z)) - credited)
            strays = job.weights[q] * (-1 / (1 - t) - credited)
            for i in range(n):
                child.credit[i] += child.total[at + i] * (strays + child.o[i] * (follows - strays))
            for i in range(n):
                parent.total[at + i] += child.total[at + i]
        for i in range(n):
            out[i * job.row_stride + k * job.n_places] += (
                job.weight * before.o[i] * child.credit[i]
            )


cdef void arrive(
    const Job* job, const Path* path, Py_ssize_t node, Py_ssize_t depth
) noexcept nogil:
    """Start the totals of the step at `node` and, if it splits, note which way each row goes."""
    cdef const Nodes* nodes = job.nodes
    cdef Step step = step_at(job, path, depth)
    cdef Py_ssize_t k, i, size = job.n_points * path.n
    cdef double value
    if nodes.left[node]:
        memset(step.total, 0, job.n_values * size * sizeof(double))
        for i in range(path.n):
            value = cell(job.rows, path.start + i, nodes.feature[node])
            step.left[i] = goes_left(nodes, node, value) != 0
        return
    for k in range(job.n_values):
        value = nodes.value[node * nodes.n_values + job.first_value + k]
        for i in range(size):
            step.total[k * size + i] = value * step.product[i]


cdef inline double share_of(const double* covers, Py_ssize_t child, Py_ssize_t node) noexcept nogil:
    return covers[child] / covers[node] if covers[node] > 0 else 0.5


cdef void visit(const Job* job, Path* path, Py_ssize_t node, Py_ssize_t depth) noexcept nogil:
    cdef Py_ssize_t child, left = job.nodes.left[node], place, earlier
    arrive(job, path, node, depth)
    if not left:
        return
    place = job.places[job.nodes.feature[node]]
    earlier, path.last[place] = path.last[place], <int32_t>(depth + 1)
    for child in range(left, left + 2):
        descend(job, path, depth, earlier, child == left, share_of(job.covers, child, node))
        visit(job, path, child, depth + 1)
        ascend(job, path, depth, earlier, place)
    path.last[place] = <int32_t>earlier


cdef void explain_block(const Job* job, Path path) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(1 + (3 + job.n_points) * path.n):
        path.steps[i] = 1
    visit(job, &path, 0, 0)


cdef void fill_covers(const Nodes* nodes, double* cover) noexcept nogil:
    """A node's own weight will not do: in a stream it stops growing when the node splits."""
    cdef Py_ssize_t node, left
    for node in reversed(range(nodes.n_nodes)):
        left = nodes.left[node]
        cover[node] = cover[left] + cover[left + 1] if left else nodes.weight[node]


def covers(Tree tree):
    """For each node, the weight of the leaves below it."""
    cdef double[::1] cover = np.empty(tree.nodes.n_nodes)
    fill_covers(&tree.nodes, &cover[0])
    return cover.base


cdef Py_ssize_t add_mean(const Job* job, Py_ssize_t node, double reach, double* mean) noexcept:
    """Add `reach` times the mean value under a node to `mean`, and return the depth below it."""
    cdef const Nodes* nodes = job.nodes
    cdef Py_ssize_t k, child, left = nodes.left[node], depth = 0, below
    if not left:
        for k in range(job.n_values):
            mean[k] += reach * nodes.value[node * nodes.n_values + job.first_value + k]
        return 0
    for child in range(left, left + 2):
        below = add_mean(job, child, reach * share_of(job.covers, child, node), mean)
        depth = max(depth, below + 1)
    return depth


cdef int explain_rows(Job* job, Py_ssize_t depth, int32_t* last, int n_threads) except -1:
    """`last` has n_places zeros for each thread, and is left so."""
    cdef Py_ssize_t n_rows = job.rows.n_rows, per_row = 3 + job.n_points * (1 + job.n_values)
    cdef Py_ssize_t size = min(<Py_ssize_t>BLOCK, SCRATCH // ((depth + 1) * per_row) + 1)
    size = min(size, (n_rows - 1) // n_threads + 1)
    job.step_size = 1 + size * per_row
    cdef Py_ssize_t room = (depth + 1) * job.step_size, start, first = 0, stop
    cdef Py_ssize_t n_blocks = WORK_PER_ROUND // (job.nodes.n_nodes * job.step_size) + 1
    cdef double* steps = <double*>malloc(n_threads * room * sizeof(double))
    if steps == NULL:
        raise MemoryError
    try:
        while first < n_rows:
            PyErr_CheckSignals()
            stop = min(n_rows, first + n_threads * n_blocks * size)
            for start in prange(first, stop, size, nogil=True, num_threads=n_threads):
                explain_block(job, Path(
                    steps + threadid() * room, last + threadid() * (job.n_places + PADDING),
                    start, min(size, n_rows - start),
                ))
            first = stop
    finally:
        free(steps)
    return 0


def add_contributions(
    list trees, table, const int32_t[::1] places, Py_ssize_t first_output, quadrature,
    double[:, :, ::1] out, double[::1] base, int n_threads,
):
    """Explain the outputs from `first_output` on.

    out[row, k, places[column]] (IN, OUT) gains the column's part, and base[k] the trees' mean.
    `quadrature(n)` gives points and weights, as two rows, for a product of n factors.
    """
    cdef TableView rows
    cdef Job job
    cdef Tree tree
    cdef const double[:, ::1] rule
    cdef Py_ssize_t first, stop, depth, most_nodes = max([t.n_nodes for t in trees], default=1)
    cdef double[::1] cover = np.empty(most_nodes)
    cdef int32_t[::1] last = np.zeros(n_threads * (out.shape[2] + PADDING), np.int32)
    read_table(table, &rows)
    job.rows, job.covers, job.places = &rows, &cover[0], &places[0]
    job.n_places, job.row_stride = out.shape[2], out.shape[1] * out.shape[2]
    for tree in trees:
        first = max(first_output, tree.first_output)
        stop = min(first_output + out.shape[1], tree.first_output + tree.nodes.n_values)
        if first >= stop:
            continue
        job.nodes, job.weight = &tree.nodes, tree.weight
        job.first_value, job.n_values = first - tree.first_output, stop - first
        fill_covers(job.nodes, &cover[0])
        depth = add_mean(&job, 0, tree.weight, &base[first - first_output])
        rule = quadrature(min(depth, job.n_places - 1))
        job.points, job.weights, job.n_points = &rule[0, 0], &rule[1, 0], rule.shape[1]
        job.out = &out[0, first - first_output, 0]
        explain_rows(&job, depth, &last[0], n_threads)
