"""The one grower of forests, for `fit` and for streams alike: it shares the work among threads.

`rounds.pyx` has the steps. Threads take whole trees, or the tasks of a tree if trees are few, and
it never matters which thread runs what. Threads that take whole trees never wait for each other.
Within a shared tree, listing its rows, the root's partition and turning sums into values stay
serial: a tenth of the work on 800,000 x 28, so that one tree can use about eight threads.
"""

from cython.parallel cimport prange, threadid
from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport calloc, free, malloc

from .count cimport allocate_buffers, free_buffers
from .finish cimport Worker, lay_out_worker
from .leaves cimport count_at_leaves
from .packed cimport read_copy
from .rounds cimport (
    Grower, TreeView, Task,
    begin_tree, end_tree, lay_out_grower, list_tasks, place_tasks, plan_task, write_plan,
)
from .slots cimport Growth, cover_nodes
from .types cimport Arena, Batch, Rules, lanes_for, read_batch, read_rules, read_scales
from ..common.tree cimport Tree

import numpy as np

cdef enum:
    SHARED_ROWS = 20_000  # from which a tree repays the waits of threads that share it
    ROWS_PER_LOOK = 1 << 20  # split between two looks at Ctrl-C
    ROWS_PER_TASK = 256  # that a task counts for there, beside its own

cdef extern from "Python.h":
    int PyErr_CheckSignals()  # declared without `except`, so that the error stays set


cdef struct Thread:
    Worker worker
    Grower grower  # of the tree that it has taken, or of one that the threads share
    Py_ssize_t unlooked  # rows split since the last look at Ctrl-C
    bint* interrupted  # shared by the threads
    bint is_caller  # the thread that Python knows
    char[64] padding  # so that two threads share no cache line


cdef void plan_unless_interrupted(Thread* thread, Grower* g, Task* task) noexcept nogil:
    thread.unlooked += ROWS_PER_TASK + task.leaf.end - task.leaf.start
    if thread.unlooked > ROWS_PER_LOOK and thread.is_caller and not thread.interrupted[0]:
        thread.unlooked = 0
        with gil:
            thread.interrupted[0] = PyErr_CheckSignals() < 0
    if not thread.interrupted[0]:
        plan_task(&thread.worker, g, task)


cdef void grow_alone(Thread* thread, const TreeView* tree, const Batch* batch) noexcept nogil:
    cdef Worker* w = &thread.worker
    cdef Grower* g = &thread.grower
    cdef Py_ssize_t i
    begin_tree(w, g, tree, batch)
    while not thread.interrupted[0] and list_tasks(g):
        for i in range(g.n_tasks):
            plan_unless_interrupted(thread, g, g.tasks + i)
        place_tasks(w, g)
        for i in range(g.n_tasks):
            write_plan(g, g.tasks + i)
    count_at_leaves(&g.stats, g.visits, 0, g.n_visits)
    end_tree(w, g)


cdef void grow_together(
    Thread* threads, int n_threads, const TreeView* views, Py_ssize_t n_trees, const Batch* batch
) noexcept nogil:
    """The steps of `grow_alone` for fewer trees than there are threads, which share all the tasks.

    Tree i has the grower of thread i.
    """
    cdef Py_ssize_t i, share, most_tasks
    cdef Grower* g
    for i in prange(n_trees, num_threads=n_threads, schedule="dynamic"):
        begin_tree(&threads[threadid()].worker, &threads[i].grower, views + i, batch)
    while not threads.interrupted[0]:
        for i in prange(n_trees, num_threads=n_threads, use_threads_if=n_trees > 1):
            list_tasks(&threads[i].grower)
        most_tasks = 0
        for i in range(n_trees):
            most_tasks = max(most_tasks, threads[i].grower.n_tasks)
        if most_tasks == 0:
            break
        for i in prange(most_tasks * n_trees, num_threads=n_threads, schedule="dynamic"):
            g = &threads[i % n_trees].grower
            if i // n_trees < g.n_tasks:
                plan_unless_interrupted(threads + threadid(), g, g.tasks + i // n_trees)
        for i in prange(n_trees, num_threads=n_threads, use_threads_if=n_trees > 1):
            place_tasks(&threads[threadid()].worker, &threads[i].grower)
        for i in prange(most_tasks * n_trees, num_threads=n_threads, schedule="guided"):
            g = &threads[i % n_trees].grower
            if i // n_trees < g.n_tasks:
                write_plan(g, g.tasks + i // n_trees)
    for i in prange(n_threads * n_trees, num_threads=n_threads, schedule="dynamic"):
        g, share = &threads[i % n_trees].grower, i // n_trees
        count_at_leaves(
            &g.stats, g.visits, g.n_visits * share // n_threads,
            g.n_visits * (share + 1) // n_threads,
        )
    for i in prange(n_trees, num_threads=n_threads, schedule="dynamic"):
        end_tree(&threads[threadid()].worker, &threads[i].grower)


cdef void grow_all(
    Thread* threads, int n_threads, const TreeView* views, Py_ssize_t n_trees, const Batch* batch
) noexcept nogil:
    cdef Py_ssize_t i, n_shared = n_trees % n_threads
    if 2 * n_shared > n_threads or batch.table.n_rows < SHARED_ROWS:
        n_shared = 0
    if n_threads == 1:  # starting a parallel region takes longer than a row does
        for i in range(n_trees):
            grow_alone(threads, views + i, batch)
    elif n_shared < n_trees:
        for i in prange(n_trees - n_shared, num_threads=n_threads, schedule="dynamic"):
            grow_alone(threads + threadid(), views + i, batch)
    if n_shared:
        grow_together(threads, n_threads, views + n_trees - n_shared, n_shared, batch)


cdef void lay_out(
    Thread* thread, Arena* arena, const Batch* batch, Py_ssize_t n_leaves
) noexcept nogil:
    lay_out_worker(&thread.worker, arena, batch, &thread.grower.hand.rules)
    lay_out_grower(&thread.grower, arena, batch, n_leaves)


cdef int raise_if(bint interrupted) except -1:
    """Pass on the error that a signal's handler has left set."""
    return -interrupted


def grow(
    list trees, list growths, const uint64_t[::1] seeds, rows, copy, given_rules, int n_threads
):
    """Teach `Rows` to each tree and its growth state (IN and OUT).

    `copy` is the rows' `WorkingCopy`, or None. `given_rules` is a `ForestRules`.

    After a MemoryError or Ctrl-C the trees are valid: either nothing has changed, or they have
    counted all the rows and may have grown less. A stream's block is part of a commit:
    it does not look for Ctrl-C, and it raises only if nothing has changed.
    """
    cdef Rules rules = read_rules(given_rules)
    cdef Py_ssize_t i, n_trees = len(trees), n_leaves = rules.max_leaves
    cdef Py_ssize_t n_lanes = lanes_for(rules.n_candidates_large)
    cdef Batch batch
    cdef Tree tree
    cdef Growth growth
    cdef Arena arena = Arena(NULL, 0)
    cdef uint8_t[::1] memory
    cdef bint interrupted = False
    read_batch(rows, &batch)
    read_copy(copy, &batch)
    read_scales(given_rules, &batch)
    if rules.directions != NULL and len(given_rules.directions) != batch.table.n_columns:
        raise ValueError("The rules need a direction for each of the table's columns.")
    cdef TreeView* views = <TreeView*>malloc(n_trees * sizeof(TreeView))
    cdef Thread* threads = <Thread*>calloc(n_threads, sizeof(Thread))
    try:
        if views == NULL or threads == NULL:
            raise MemoryError
        for i in range(n_trees):
            tree, growth = trees[i], growths[i]
            views[i] = TreeView(
                &tree.nodes, &growth.pool, &tree.impurity, growth.allowed,
                batch.table.n_columns if growth.allowed == NULL else len(growth.columns),
                tree.smoothing, seeds[i],
            )
            n_leaves = max(n_leaves, (tree.nodes.n_nodes + 1) // 2)
            if cover_nodes(&growth.pool, tree.nodes.n_nodes) < 0:
                raise MemoryError
        for i in range(n_threads):
            threads[i].grower.hand.rules = rules
            threads[i].interrupted = &interrupted
            threads[i].is_caller = i == 0 and not rules.is_block
            lay_out(threads + i, &arena, &batch, n_leaves)
            if allocate_buffers(&threads[i].worker.counts, rules.n_values, n_lanes) < 0:
                raise MemoryError
        memory = np.empty(arena.used, np.uint8)
        arena = Arena(&memory[0], 0)
        for i in range(n_threads):
            lay_out(threads + i, &arena, &batch, n_leaves)
        with nogil:
            grow_all(threads, n_threads, views, n_trees, &batch)
        raise_if(interrupted)
        for i in range(n_threads):
            if threads[i].grower.out_of_memory and not rules.is_block:
                raise MemoryError("There is no memory left for the trees to grow.")
    finally:
        for i in range(n_threads if threads != NULL else 0):
            free_buffers(&threads[i].worker.counts)
        free(threads)
        free(views)
