"""Scores and leaves of a list of trees: shares rows among threads and picks their kernel.

Every kernel adds weight * value to a row's score tree after tree, so all give the same bits.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.math cimport exp, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

from ..common.arrays cimport new_matrix, read_doubles
from ..common.cpu cimport prefetch
from ..common.table cimport TableView, read_table, stored
from ..common.tree cimport Tree
from ..common.views cimport first_2d
from .lookup cimport Lookup
from .sweep cimport SWEPT, Program, read_program, scratch_size, sweep
from .walk cimport (
    MAX_WALKS,
    NARROW_COLUMNS,
    NARROW_NODES,
    WIDE_COLUMNS,
    Member,
    add_for_one_row,
    pack,
    read_member,
    walk_packed,
    walk_trees,
    warm,
)

import numpy as np

LINKS = ("identity", "log", "logit", "softmax", "logit_each", "sorted")
cdef dict LINK_CODES = {name: code for code, name in enumerate(LINKS)}

cdef enum Link:
    IDENTITY, LOG, LOGIT, SOFTMAX, LOGIT_EACH, SORTED

cdef enum:
    STEPS_PER_NODE = 1  # a tree is packed once it has been walked for this long: packing's cost
    CACHED_NODES = 2048  # a larger tree leaves the cache between visits, so it is read ahead
    LARGE_BLOCK = 32768  # most rows that share one reading of a large tree, and are reread for each
    SPREAD_CELLS = 524288  # sparse rows are spread over this many cells, if a row needs no more
    SPREAD_COLUMNS = 4194304  # wider rows than this are searched instead
    SPREAD_PER_WALK = 256  # cells that can be cleared in the time that spreading saves a walk
    SCANNED_PER_TREE = 32  # columns that can be scanned for gaps in the time that saves a tree
    WALKS_PER_ROUND = 4000000  # of one thread between looks for Ctrl-C


cdef struct Prediction:
    TableView rows
    Member* members
    Py_ssize_t n_trees
    const Program* program  # a sweep, or NULL
    const double* baseline  # or NULL, to add to what `out` holds
    double* out
    Py_ssize_t n_outputs, stride
    Link link
    int32_t* leaves  # wanted in place of `out`, or NULL
    bint wide, categorical, spread  # the layout in use; any split on a set; sparse rows spread
    Py_ssize_t most_nodes


cdef inline void undo_link(Link link, double* row, Py_ssize_t n_outputs) noexcept nogil:
    """Raw scores to means or probabilities, in place. The logit link makes two of one."""
    cdef Py_ssize_t j, k
    cdef double top, total = 0, odds
    cdef bint positive
    if link == LOG:
        for k in range(n_outputs):
            row[k] = exp(row[k])
    elif link == LOGIT:
        positive, odds = row[0] > 0, exp(-fabs(row[0]))
        row[positive] = 1 / (1 + odds)
        row[1 - positive] = odds / (1 + odds)
    elif link == SOFTMAX:
        top = row[0]
        for k in range(1, n_outputs):
            top = max(top, row[k])
        for k in range(n_outputs):
            row[k] = exp(row[k] - top)
            total += row[k]
        for k in range(n_outputs):
            row[k] /= total
    elif link == LOGIT_EACH:
        for k in range(n_outputs):
            row[k] = 1 / (1 + exp(-row[k]))
    elif link == SORTED:  # by insertion, as the quantiles are few and seldom out of order
        for k in range(1, n_outputs):
            j = k
            while j and row[j - 1] > row[j]:
                row[j - 1], row[j] = row[j], row[j - 1]
                j -= 1


cdef bint has_gaps(const TableView* rows, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    cdef const double* doubles = <const double*>rows.values
    cdef const float* floats = <const float*>rows.values
    cdef Py_ssize_t at, first = start * rows.n_columns, end = first + n * rows.n_columns
    cdef int32_t narrow_gaps = 0
    cdef double wide_gaps = 0  # each of the width of its cells, so that the loops are vectorised
    if rows.indptr != NULL:
        first, end = rows.indptr[start], rows.indptr[start + n]
    if rows.wide:
        for at in range(first, end):
            wide_gaps = 1 if doubles[at] != doubles[at] else wide_gaps
    else:
        for at in range(first, end):
            narrow_gaps |= floats[at] != floats[at]
    return narrow_gaps or wide_gaps


cdef inline void add_values(
    const Member* member, const int32_t* leaves, Py_ssize_t n, Py_ssize_t n_values, double* out,
    Py_ssize_t stride,
) noexcept nogil:
    cdef const double* values = member.values
    cdef double weight = member.weight
    cdef Py_ssize_t i, k
    for i in range(n):
        for k in range(n_values):
            out[i * stride + k] += weight * values[leaves[i] * n_values + k]


cdef void deliver(
    const Prediction* job, Py_ssize_t first, Py_ssize_t n_trees, Py_ssize_t start, Py_ssize_t n,
    const int32_t* leaves,
) noexcept nogil:
    """Use leaves[tree][row] of some trees and rows: keep them, or add their values."""
    cdef Py_ssize_t tree, i, n_values
    cdef const Member* member
    cdef double* out
    if job.leaves != NULL:
        for tree in range(n_trees):
            for i in range(n):
                job.leaves[(start + i) * job.n_trees + first + tree] = leaves[tree * n + i]
        return
    for tree in range(n_trees if job.most_nodes > CACHED_NODES else 0):
        member = job.members + first + tree
        n_values = member.n_values
        for i in range(tree * n, tree * n + n):
            prefetch(member.values + leaves[i] * n_values)
            prefetch(member.values + leaves[i] * n_values + n_values - 1)
    for tree in range(n_trees):
        member = job.members + first + tree
        out = job.out + start * job.stride + member.first_output
        if member.n_values == 1:  # constants, for the compiler to unroll
            add_values(member, leaves + tree * n, n, 1, out, job.stride)
        elif member.n_values == 2:
            add_values(member, leaves + tree * n, n, 2, out, job.stride)
        else:
            add_values(member, leaves + tree * n, n, member.n_values, out, job.stride)


cdef inline bint is_packed(const Prediction* job, Py_ssize_t tree) noexcept nogil:
    return job.members[tree].roots[job.wide] != NULL


cdef void walk_block(
    const Prediction* job, const TableView* rows, Py_ssize_t offset, Py_ssize_t start, Py_ssize_t n,
    bint plain,
) noexcept nogil:
    """Take the job's n rows from `start`, which lie in `rows` from `offset`, down every tree."""
    cdef int32_t leaves[MAX_WALKS]
    cdef Py_ssize_t first = 0, n_trees, done, some, most_trees = MAX_WALKS // n
    cdef const Member* members
    cdef bint packed
    while first < job.n_trees:
        members, n_trees, packed = job.members + first, 1, is_packed(job, first)
        while n_trees < min(most_trees, job.n_trees - first):
            if is_packed(job, first + n_trees) != packed:
                break
            n_trees += 1
        packed = packed and rows.indptr == NULL
        if packed and CACHED_NODES < members.nodes.n_nodes < 32 * n:
            warm(members, job.wide)
        done = 0
        while done < n:
            some = min(<Py_ssize_t>MAX_WALKS, n - done)
            if packed:
                walk_packed(members, n_trees, rows, offset + done, some, job.wide, plain, leaves)
            else:
                walk_trees(members, n_trees, rows, offset + done, some, leaves)
            deliver(job, first, n_trees, start + done, some, leaves)
            done += some
        first += n_trees


cdef void spread_rows(
    const TableView* rows, Py_ssize_t start, Py_ssize_t n, double* cells, bint wipe
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int64_t at
    for i in range(n):
        for at in range(rows.indptr[start + i], rows.indptr[start + i + 1]):
            cells[i * rows.n_columns + rows.indices[at]] = 0 if wipe else stored(rows, at)


cdef inline void start_rows(const Prediction* job, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, k
    for k in range(job.n_outputs if job.baseline != NULL else 0):
        for i in range(start, start + n):
            job.out[i * job.stride + k] = job.baseline[k]


cdef inline void finish_rows(const Prediction* job, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(start, start + n if job.link != IDENTITY else start):
        undo_link(job.link, job.out + i * job.stride, job.n_outputs)


cdef void run_block(
    const Prediction* job, Py_ssize_t start, Py_ssize_t n, void* scratch
) noexcept nogil:
    cdef const TableView* rows = &job.rows
    cdef TableView dense
    cdef bint scanned = rows.indptr != NULL or rows.n_columns <= SCANNED_PER_TREE * job.n_trees
    cdef bint gaps = not scanned or has_gaps(rows, start, n), plain = not (gaps or job.categorical)
    start_rows(job, start, n)
    if job.program != NULL:
        sweep(
            job.program, rows, start, n, gaps, job.out + start * job.stride, job.n_outputs,
            job.stride, <uint8_t*>scratch,
        )
    elif job.spread:
        dense = TableView(scratch, NULL, NULL, rows.n_levels, n, rows.n_columns, True)
        spread_rows(rows, start, n, <double*>scratch, False)
        walk_block(job, &dense, 0, start, n, plain)
        spread_rows(rows, start, n, <double*>scratch, True)
    else:
        walk_block(job, rows, start, start, n, plain)
    finish_rows(job, start, n)


cdef int enrol(Prediction* job, list trees) except -1:
    """Fill in the job's members, and choose the layout that serves them and its rows."""
    cdef const TableView* rows = &job.rows
    cdef Py_ssize_t i
    cdef Py_ssize_t most_nodes = 0, n_level_words = 0
    for i in range(job.n_trees):
        read_member(<Tree?>trees[i], job.members + i)
        most_nodes = max(most_nodes, job.members[i].nodes.n_nodes)
        n_level_words |= job.members[i].nodes.n_level_words
    job.most_nodes, job.categorical = most_nodes, n_level_words > 0
    job.spread = rows.indptr != NULL and rows.n_columns <= min(
        <Py_ssize_t>SPREAD_COLUMNS, SPREAD_PER_WALK * rows.n_rows * job.n_trees
    )
    job.wide = rows.wide or rows.indptr != NULL or rows.n_columns > NARROW_COLUMNS
    job.wide = job.wide or job.most_nodes > NARROW_NODES
    return 0


cdef inline bint is_due(const Prediction* job, Py_ssize_t tree) noexcept nogil:
    cdef const Member* member = job.members + tree
    cdef bint repaid = member.packed.unpacked_steps >= STEPS_PER_NODE * member.nodes.n_nodes
    return repaid and not is_packed(job, tree)


cdef void pack_due_trees(const Prediction* job, int n_threads) noexcept:
    """Pack each tree that this call, and those since the tree last changed, walk often enough."""
    cdef Py_ssize_t i, n_due = 0
    if job.rows.n_columns > WIDE_COLUMNS or (job.rows.indptr != NULL and not job.spread):
        return
    for i in range(job.n_trees):
        if not is_packed(job, i):
            job.members[i].packed.unpacked_steps += job.rows.n_rows * job.members[i].steps
            n_due += is_due(job, i)
    if n_due:
        for i in prange(job.n_trees, nogil=True, num_threads=n_threads, schedule="dynamic"):
            if is_due(job, i):
                pack(job.members[i].nodes, job.members[i].packed, job.wide)
                job.members[i].roots[job.wide] = job.members[i].packed.nodes[job.wide]


cdef Py_ssize_t rows_per_block(const Prediction* job, int n_threads) noexcept:
    cdef Py_ssize_t most, n_blocks, n_rows = job.rows.n_rows
    if job.program != NULL:  # in whole vectors
        return min(<Py_ssize_t>SWEPT, 32 * ((n_rows - 1) // (32 * n_threads) + 1))
    if job.spread:
        most = min(<Py_ssize_t>MAX_WALKS, max(<Py_ssize_t>1, SPREAD_CELLS // job.rows.n_columns))
    elif job.most_nodes > CACHED_NODES:
        most = min(<Py_ssize_t>LARGE_BLOCK, job.most_nodes)
    else:
        most = MAX_WALKS
    n_blocks = n_threads * ((n_rows - 1) // (most * n_threads) + 1)
    return (n_rows - 1) // n_blocks + 1


cdef int run_blocks(const Prediction* job, int n_threads) except -1:
    cdef Py_ssize_t n_rows = job.rows.n_rows, size = rows_per_block(job, n_threads)
    cdef Py_ssize_t block, first = 0, n_blocks = (n_rows - 1) // size + 1, last
    cdef Py_ssize_t per_round = n_threads * (WALKS_PER_ROUND // (size * job.n_trees + 1) + 1)
    cdef size_t room = size * job.rows.n_columns * sizeof(double) if job.spread else 0
    if job.program != NULL:
        room = scratch_size(job.program, job.n_outputs)
    n_threads = min(n_threads, n_blocks)
    cdef size_t n_bytes = n_threads * room + 1
    cdef char* scratch = <char*>(calloc(n_bytes, 1) if job.spread else malloc(n_bytes))
    if scratch == NULL:
        raise MemoryError
    try:
        if n_blocks == 1:  # starting a parallel region takes longer than a row does
            with nogil:
                run_block(job, 0, n_rows, scratch)
            return 0
        while first < n_blocks:
            PyErr_CheckSignals()
            last = min(first + per_round, n_blocks)
            for block in prange(first, last, nogil=True, num_threads=n_threads, schedule="dynamic"):
                run_block(
                    job, block * size, min(size, n_rows - block * size), scratch + threadid() * room
                )
            first = last
    finally:
        free(scratch)
    return 0


cdef int run(Prediction* job, list trees, object program, int n_threads) except -1:
    """Do a job whose rows and outputs are filled in."""
    cdef Program compiled
    if job.rows.n_rows == 0:
        return 0
    if isinstance(program, Lookup):
        start_rows(job, 0, job.rows.n_rows)
        (<Lookup>program).add_rows(&job.rows, job.out, job.n_outputs, job.stride)
        finish_rows(job, 0, job.rows.n_rows)
        return 0
    job.n_trees = len(trees)
    if program is not None:
        read_program(program, job.rows.wide, &compiled)
        job.program = &compiled
        return run_blocks(job, n_threads)
    job.members = <Member*>malloc((job.n_trees + 1) * sizeof(Member))
    if job.members == NULL:
        raise MemoryError
    try:
        enrol(job, trees)
        pack_due_trees(job, n_threads)
        return run_blocks(job, n_threads)
    finally:
        free(job.members)


cdef int run_one_row(const Prediction* job, list trees) except -1:
    """Do the job at once if it is one dense row and the trees are packed; return whether it was.

    `run` gives the same bits. This second path lists no members, which takes a quarter off the time
    of a service's request: 19 against 25 microseconds, as measured on 300 boosted trees.
    """
    cdef const TableView* row = &job.rows
    if row.n_rows != 1 or row.indptr != NULL:
        return 0
    cdef bint gaps = row.n_columns > SCANNED_PER_TREE * len(trees) or has_gaps(row, 0, 1)
    start_rows(job, 0, 1)
    if not add_for_one_row(trees, row, gaps, job.out):
        return 0
    finish_rows(job, 0, 1)
    return 1


cdef Prediction new_job(table) except *:
    cdef Prediction job
    memset(&job, 0, sizeof(Prediction))
    read_table(table, &job.rows)
    return job


def scores(list trees, program, table, baseline, str link, int n_threads):
    """link⁻¹(baseline + Σ weight * the value of the row's leaf), a row for each of the table's."""
    cdef Prediction job = new_job(table)
    job.link = <Link><int>LINK_CODES[link]
    job.n_outputs = len(baseline)
    job.baseline = read_doubles(baseline, "baseline", job.n_outputs)
    job.stride = job.n_outputs + (job.link == LOGIT)
    out = new_matrix(job.rows.n_rows, job.stride, &job.out)
    if program is not None or not run_one_row(&job, trees):
        run(&job, trees, program, n_threads)
    return out


def add_raw(list trees, program, table, double[:, ::1] raw, int n_threads):
    """raw[row] (IN, OUT) += Σ weight * the value of the row's leaf."""
    cdef Prediction job = new_job(table)
    job.out = first_2d(raw)
    job.n_outputs = job.stride = raw.shape[1]
    run(&job, trees, program, n_threads)


def find_leaves(list trees, table, int n_threads):
    """[row, tree] is the node where the row stops."""
    cdef Prediction job = new_job(table)
    cdef int32_t[:, ::1] leaves = np.empty((job.rows.n_rows, len(trees)), np.int32)
    job.leaves = first_2d(leaves)
    run(&job, trees, None, n_threads)
    return leaves.base


def inverse_link(raw, str link):
    """What `scores` gives for these raw scores."""
    cdef Link code = <Link><int>LINK_CODES[link]
    cdef Py_ssize_t i, n_outputs = raw.shape[1]
    result = np.empty((len(raw), n_outputs + (code == LOGIT)))
    result[:, :n_outputs] = raw
    cdef double[:, ::1] out = result
    with nogil:
        for i in range(out.shape[0]):
            undo_link(code, &out[i, 0], n_outputs)
    return result
