"""Path-dependent TreeSHAP, at a cost for each node that grows with the depth, not its square.

On the path to a leaf of value v, let z[j] be the share of the cover that follows column j's
splits, and o[j] be 1 if the row follows them all, else 0. Column j has the factor
f[j](t) = z[j] + t (o[j] - z[j]), and the slope g[j] = (o[j] - z[j]) / f[j]. The leaf gives

    column i the Shapley value        v ∫ g[i] ∏ f dt,
    the pair i, j the interaction     v ∫ g[i] g[j] ∏ f dt / 2,    over t from 0 to 1.

The integrands are polynomials, so a Gauss-Legendre rule takes them exactly. Products at the rule's
points go down the tree, and their totals over leaves come back up. An edge credits its column with
its total, times the change that it makes to the column's slope. The same times the slope of each
other column above it goes to that pair.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from ..common.blocks cimport parts
from ..common.table cimport TableView, cell, read_table
from ..common.tree cimport Nodes, Tree, goes_left
from ..common.views cimport first

import numpy as np


cdef extern from "predict/points.h" nogil:
    ctypedef struct Points:
        pass
    Points constant "skf_constant" (double x) noexcept
    Points plus "skf_plus" (Points a, Points b) noexcept
    Points minus "skf_minus" (Points a, Points b) noexcept
    Points times "skf_times" (Points a, Points b) noexcept
    Points over "skf_over" (Points a, Points b) noexcept
    double dot "skf_dot" (Points a, Points b) noexcept

cpdef enum:
    LANES = 4  # points of a rule that one pass over a tree takes; a longer rule takes more passes

cdef enum:
    BLOCK = 32  # rows that go through a tree while it is in the cache
    WORK_PER_ROUND = 20000000  # nodes times values, for a thread between looks for Ctrl-C
    CELLS_PER_ROUND = 1 << 18  # of the result, likewise, since a round holds them twice
    PADDING = 16  # keeps threads out of each other's cache lines


# What every row needs of one tree.
cdef struct Explained:
    const Nodes* nodes
    const double* shares  # [node]: of its parent's cover
    const double* values  # from the first that is explained
    double weight
    Py_ssize_t first_output, n_values  # among those that are explained
    Py_ssize_t n_passes


# An edge on the path from the root. The first step stands for no edge at all: z and o are 1.
cdef struct Step:
    Points product, slope
    Points inverse  # 1 / f, if o is 1
    double z
    int32_t o, place


# One row's pass over one tree.
cdef struct Pass:
    const Nodes* nodes
    const double* shares
    const double* values
    Py_ssize_t n_values
    const TableView* rows
    Py_ssize_t row
    const int32_t* places  # of the columns in `out`
    Points t, weights  # of the rule; the weights are times the tree's
    Points strayed  # the slope where o is 0
    Step* steps  # [depth]
    Points* totals  # [depth][value]: Σ leaf's value * leaf's product
    int32_t* last  # [place]: the depth of the latest step that changed the column's factor
    double* out  # [value][place], or [value][place][place] for interactions
    Py_ssize_t n_places


# Which of these a kernel is compiled for says what it explains.
cdef struct OneValue:
    char unused

cdef struct Values:
    char unused

cdef struct Pairs:
    char unused

ctypedef fused Mode:
    OneValue
    Values
    Pairs


cdef void credit_pairs(
    const Pass* p, Py_ssize_t depth, Py_ssize_t i, Py_ssize_t k, Points credit
) noexcept nogil:
    """A pair's interaction is taken from both its columns' own, so that the sums stay."""
    cdef Py_ssize_t above, j, n = p.n_places
    cdef double* out = p.out + k * n * n
    cdef double part
    out[i * n + i] += dot(credit, constant(1))
    for above in range(1, depth):
        j = p.steps[above].place
        if p.last[j] == above:
            part = dot(credit, p.steps[above].slope) / 2
            out[i * n + j] += part
            out[j * n + i] += part
            out[i * n + i] -= part
            out[j * n + j] -= part


cdef inline void ascend(
    const Pass* p, Py_ssize_t node, Py_ssize_t depth, bint is_leaf, Py_ssize_t place,
    Points change, bint is_first, Mode* mode,
) noexcept nogil:
    """Add a child's totals to its parent's, and credit its edge unless `place` is -1."""
    cdef Py_ssize_t k, n_values = 1 if Mode is OneValue else p.n_values
    cdef Points* above = p.totals + (depth - 1) * n_values
    cdef const double* values = p.values + node * p.nodes.n_values
    cdef Points total, product = p.steps[depth].product
    for k in range(n_values):
        total = times(product, constant(values[k])) if is_leaf else above[n_values + k]
        above[k] = total if is_first else plus(above[k], total)
        if place < 0:
            continue
        if Mode is Pairs:
            credit_pairs(p, depth, place, k, times(change, total))
        else:
            p.out[k * p.n_places + place] += dot(change, total)


cdef void visit(const Pass* p, Py_ssize_t node, Py_ssize_t depth, Mode* mode) noexcept nogil:
    """Credit the edges below a split, and leave its totals at `depth`."""
    cdef const Nodes* nodes = p.nodes
    cdef Py_ssize_t child, left = nodes.left[node], column = nodes.feature[node]
    cdef int32_t place = p.places[column], earlier = p.last[place]
    cdef const Step* before = p.steps + earlier
    cdef const Step* here = p.steps + depth
    cdef Step* below = p.steps + depth + 1
    cdef Points factor, change, others
    cdef double z
    cdef bint is_leaf
    if not before.o:  # both children only scale the factor, and leave the slope as it is
        for child in range(left, left + 2):
            below.product = times(here.product, constant(p.shares[child]))
            is_leaf = not nodes.left[child]
            if not is_leaf:
                visit(p, child, depth + 1, mode)
            ascend(p, child, depth + 1, is_leaf, -1, constant(0), child == left, mode)
        return

    cdef Py_ssize_t is_left = goes_left(nodes, node, cell(p.rows, p.row, column)) != 0
    below.place, p.last[place] = place, <int32_t>(depth + 1)
    others = times(here.product, before.inverse)  # the other columns' factors

    child = left + 1 - is_left  # that the row follows
    z, is_leaf = before.z * p.shares[child], not nodes.left[child]
    factor = plus(constant(z), times(p.t, constant(1 - z)))
    below.product, below.inverse = times(others, factor), over(constant(1), factor)
    below.slope, below.z, below.o = times(below.inverse, constant(1 - z)), z, 1
    if not is_leaf:
        visit(p, child, depth + 1, mode)
    change = times(p.weights, minus(below.slope, before.slope))
    ascend(p, child, depth + 1, is_leaf, place, change, True, mode)

    child = left + is_left
    z, is_leaf = before.z * p.shares[child], not nodes.left[child]
    factor = times(constant(z), minus(constant(1), p.t))
    below.product, below.slope, below.o = times(others, factor), p.strayed, 0
    if not is_leaf:
        visit(p, child, depth + 1, mode)
    change = times(p.weights, minus(p.strayed, before.slope))
    ascend(p, child, depth + 1, is_leaf, place, change, False, mode)
    p.last[place] = earlier


cdef struct Explanation:
    TableView rows
    const Explained* trees
    Py_ssize_t n_trees
    const Points* rules  # [pass][points or weights]: the rule of one pass, of two, ...
    const int32_t* places
    double* out
    Py_ssize_t n_outputs, n_places
    bint has_pairs


cdef void explain_block(
    const Explanation* whole, Py_ssize_t half, Py_ssize_t start, Py_ssize_t end, double* out,
    Step* steps, Points* totals, int32_t* last,
) noexcept nogil:
    """Add the parts of the first or the second `half` of the trees to these rows' `out`.

    `last` has a zero for each place, and is left so.
    """
    cdef Py_ssize_t i, number, row, n = whole.n_places
    cdef Py_ssize_t size = n * n if whole.has_pairs else n
    cdef const Explained* tree
    cdef const Points* rule
    cdef Pass p
    p.rows, p.places, p.n_places = &whole.rows, whole.places, n
    p.steps, p.totals, p.last = steps, totals, last
    steps.product, steps.slope, steps.inverse = constant(1), constant(0), constant(1)
    steps.z, steps.o = 1, 1
    for i in range(whole.n_trees * half // 2, whole.n_trees * (half + 1) // 2):
        tree = whole.trees + i
        p.nodes, p.shares, p.values = tree.nodes, tree.shares, tree.values
        p.n_values, rule = tree.n_values, whole.rules + tree.n_passes * (tree.n_passes - 1)
        for number in range(tree.n_passes):
            p.t, p.weights = rule[2 * number], times(rule[2 * number + 1], constant(tree.weight))
            p.strayed = over(constant(1), minus(p.t, constant(1)))
            for row in range(start, end):
                p.row = row
                p.out = out + ((row - start) * whole.n_outputs + tree.first_output) * size
                if whole.has_pairs:
                    visit(&p, 0, 0, <Pairs*>NULL)
                elif tree.n_values == 1:
                    visit(&p, 0, 0, <OneValue*>NULL)
                else:
                    visit(&p, 0, 0, <Values*>NULL)


cdef int explain_rows(
    const Explanation* whole, Py_ssize_t depth, Py_ssize_t work, int n_threads
) except -1:
    """`depth` is that of the deepest tree, and `work` what a row costs.

    The two halves of the trees are always summed apart, so that two threads can share one row and
    give the bits that a batch does.
    """
    cdef Py_ssize_t task, start, stop, i, done = 0, n_rows = whole.rows.n_rows
    cdef Py_ssize_t n = whole.n_places, width = whole.n_outputs * (n * n if whole.has_pairs else n)
    cdef Py_ssize_t per_thread = min(WORK_PER_ROUND // work, CELLS_PER_ROUND // width) + 1
    cdef Py_ssize_t size = min(<Py_ssize_t>BLOCK, per_thread, (n_rows - 1) // n_threads + 1)
    cdef Py_ssize_t per_round = min(n_rows, n_threads * (per_thread // size) * size)
    cdef double[::1] second = np.zeros(per_round * width)
    cdef uint8_t[:, ::1] steps = np.zeros((n_threads, (depth + 2) * sizeof(Step)), np.uint8)
    cdef double[:, ::1] totals = np.empty((n_threads, depth * whole.n_outputs * LANES + PADDING))
    cdef int32_t[:, ::1] last = np.zeros((n_threads, whole.n_places + PADDING), np.int32)
    while done < n_rows:
        PyErr_CheckSignals()
        stop = min(n_rows, done + per_round)
        for task in prange(
            2 * parts(stop - done, size), nogil=True, num_threads=n_threads, schedule="dynamic"
        ):
            start = done + task // 2 * size
            explain_block(
                whole, task % 2, start, min(start + size, stop),
                &second[(start - done) * width] if task % 2 else whole.out + start * width,
                <Step*>&steps[threadid(), 0], <Points*>&totals[threadid(), 0], &last[threadid(), 0],
            )
        for i in range((stop - done) * width):
            whole.out[done * width + i] += second[i]
            second[i] = 0
        done = stop
    return 0


cdef Py_ssize_t fill_covers(const Nodes* nodes, double* cover, int32_t* splits) noexcept nogil:
    """Also list the `splits` in order, and return their number: a list spares later branches.

    A node's own weight will not do: in a stream it stops growing when the node splits.
    """
    cdef Py_ssize_t node, i, left, n_splits = 0
    for node in range(nodes.n_nodes):
        splits[n_splits] = <int32_t>node
        n_splits += nodes.left[node] != 0
    memcpy(cover, nodes.weight, nodes.n_nodes * sizeof(double))
    for i in reversed(range(n_splits)):
        left = nodes.left[splits[i]]
        cover[splits[i]] = cover[left] + cover[left + 1]
    return n_splits


def covers(Tree tree):
    """For each node, the weight of the leaves below it."""
    cdef double[::1] cover = np.empty(tree.nodes.n_nodes)
    cdef int32_t[::1] splits = np.empty(tree.nodes.n_nodes, np.int32)
    fill_covers(&tree.nodes, &cover[0], &splits[0])
    return cover.base


cdef Py_ssize_t prepare(
    const Explained* tree, double* shares, double* mean, double* reach, int32_t* depths
) noexcept nogil:
    """Fill in `shares`, add the tree's mean value to `mean`, and return its depth.

    `reach` is scratch for each node, and `depths` for twice as many.
    """
    cdef const Nodes* nodes = tree.nodes
    cdef int32_t* splits = depths + nodes.n_nodes
    cdef Py_ssize_t i, node, left, k
    cdef int32_t depth = 0
    cdef double cover, total
    reach[0], depths[0] = tree.weight, 0
    for i in range(fill_covers(nodes, shares, splits)):
        node = splits[i]
        left = nodes.left[node]
        cover = shares[left] + shares[left + 1]
        for k in range(left, left + 2):
            shares[k] = shares[k] / cover if cover > 0 else 0.5
            reach[k], depths[k] = reach[node] * shares[k], depths[node] + 1
        reach[node], depth = 0, max(depth, depths[left])  # only leaves count for the mean
    for k in range(tree.n_values):
        total = 0
        for node in range(nodes.n_nodes):
            total += reach[node] * tree.values[node * nodes.n_values + k]
        mean[k] += total
    return depth


def add_contributions(
    list trees, table, const int32_t[::1] places, Py_ssize_t first_output, quadrature, out,
    double[::1] base, int n_threads,
):
    """Explain the outputs from `first_output` on.

    out[row, k, places[column]] (IN, OUT) gains the column's part, and base[k] the trees' mean.
    If `out` has a second axis of places, the parts are split into interactions.
    `quadrature(n)` gives the passes that 0 to n factors need, and the rules of so many passes.
    """
    cdef Explanation whole
    cdef Tree tree
    cdef Py_ssize_t i, k, start, stop, n_nodes = 0, most_nodes = 1, deepest = 0, work = 0
    cdef double[::1] flat = out.reshape(-1)
    read_table(table, &whole.rows)
    whole.places, whole.out, whole.has_pairs = &places[0], first(flat), out.ndim == 4
    whole.n_outputs, whole.n_places, whole.n_trees = out.shape[1], out.shape[2], 0
    for tree in trees:
        n_nodes, most_nodes = n_nodes + tree.nodes.n_nodes, max(most_nodes, tree.nodes.n_nodes)
    cdef double[::1] shares = np.empty(n_nodes)
    cdef double[:, ::1] reach = np.empty((n_threads, most_nodes + PADDING))
    cdef double[:, ::1] means = np.zeros((len(trees), whole.n_outputs))
    cdef int32_t[:, ::1] scratch = np.empty((n_threads, 2 * most_nodes + PADDING), np.int32)
    cdef double[::1] records = np.empty(len(trees) * sizeof(Explained) // 8 + 1)
    cdef Explained* explained = <Explained*>first(records)
    cdef Explained* entry
    n_nodes = 0
    for tree in trees:
        start = max(first_output, tree.first_output)
        stop = min(first_output + whole.n_outputs, tree.first_output + tree.nodes.n_values)
        if start >= stop:
            continue
        entry = explained + whole.n_trees
        entry[0] = Explained(
            &tree.nodes, &shares[n_nodes], tree.nodes.value + start - tree.first_output,
            tree.weight, start - first_output, stop - start, 0,
        )
        n_nodes += tree.nodes.n_nodes
        whole.n_trees += 1
    for i in prange(whole.n_trees, nogil=True, num_threads=n_threads, schedule="static"):
        explained[i].n_passes = prepare(  # for now, its depth
            explained + i, <double*>explained[i].shares, &means[i, explained[i].first_output],
            &reach[threadid(), 0], &scratch[threadid(), 0],
        )
    for i in range(whole.n_trees):
        deepest = max(deepest, explained[i].n_passes)
        for k in range(whole.n_outputs):
            base[k] += means[i, k]
    if not (deepest and whole.rows.n_rows):
        return
    cdef const int32_t[::1] n_passes
    cdef const double[::1] rules
    n_passes, rules = quadrature(min(deepest, whole.n_places - 1))
    for i in range(whole.n_trees):
        entry = explained + i
        entry.n_passes = n_passes[min(entry.n_passes, whole.n_places - 1)]
        work += entry.n_passes * entry.nodes.n_nodes * entry.n_values
    whole.trees, whole.rules = explained, <const Points*>&rules[0]
    explain_rows(&whole, deepest, work, n_threads)


def split_columns(list trees, Py_ssize_t n_columns):
    """The columns that any of the trees splits on, in rising order."""
    cdef uint8_t[::1] is_split = np.zeros(n_columns, np.uint8)
    cdef Tree tree
    cdef Py_ssize_t node
    for tree in trees:
        for node in range(tree.nodes.n_nodes):
            is_split[tree.nodes.feature[node]] |= tree.nodes.left[node] != 0
    return np.flatnonzero(is_split)
