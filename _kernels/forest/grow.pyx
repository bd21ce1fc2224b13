"""The one grower of forests, for `fit` and for streams alike.

For each tree it sends the rows in hand to their leaves, and splits every leaf that is *finished*:
one that has seen enough rows to trust its best candidate. The rows go on down into the children,
which may be finished in turn. Leaves that are not get a slot, to count later rows in.

A tree grows in rounds. Its best finished leaves each become a *task*, which plans the splits below
the leaf; then the plans are written into the tree, in order. A task has its own random stream, so
it does not matter which thread runs it: threads take whole trees, or tasks if trees are few.
"""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

from .candidates cimport close_candidates, open_candidates, sample_candidates
from .count cimport allocate_buffers, count, free_buffers
from .finish cimport InHand, Worker, finish_fertile, finish_in_hand, lay_out_worker, start_worker
from .leaves cimport (
    TreeStatistics, count_at_leaves, inherit_statistics, update_values, value_to_sums
)
from .levels cimport add_levels_of
from .packed cimport read_copy
from .route cimport note_places, route
from .sample cimport bag, fetch_rows
from .slots cimport Growth, Pool, SlotRequest, allocate, cover_nodes, release, slot_of
from .types cimport (
    LEFT_ROWS, Arena, Batch, Finished, Rules, Sample, Slot, Visit,
    lanes_for, part, read_batch, read_scales, sample_of, slot_in,
)
from ..common.rng cimport keyed
from ..common.tree cimport (
    CATEGORICAL, MISSING_LEFT, Nodes, Tree, add_level_set, reserve, split_leaf
)

import numpy as np

cdef enum:
    # A leaf this small is grown to the end while its rows are in cache, if leaves are plenty.
    CACHED_ROWS = 1024
    # The most tasks and splits of a round. More keep more threads busy, and less in cache.
    MOST_TASKS = 1024
    MOST_PLANNED = 1 << 16
    # Where leaves are scarce, a round splits one in BEST_SHARE of the finished ones, and spends at
    # most one in ROOM_SHARE of the budget. Only the first 1 / FREE_SHARE of it goes to any leaf.
    BEST_SHARE = 4
    ROOM_SHARE = 16
    FREE_SHARE = 128
    SHARED_ROWS = 20_000  # from which a tree repays the waits of threads that share it
    ROWS_PER_LOOK = 1 << 20  # split between two looks at Ctrl-C

cdef extern from "Python.h":
    int PyErr_CheckSignals()  # declared without `except`, so that the error stays set


cdef struct Job:  # one tree
    Nodes* nodes
    Pool* pool
    double* impurity
    const int32_t* columns
    Py_ssize_t n_columns
    double smoothing
    uint64_t seed


cdef struct Task:
    Finished leaf
    Finished* plan  # the leaves below it that are finished; `visit` counts from its first child
    Py_ssize_t n_planned
    bint to_the_end  # or else only its children are planned, and they wait for their turn


cdef struct Grower:  # the state of a tree while it grows
    const Job* job
    InHand hand
    TreeStatistics stats
    uint64_t seed
    double* bag_weight
    Visit* visits
    Finished* heap  # best first
    Task* tasks
    Finished* plans
    Py_ssize_t n_visits, n_heap, n_heap_rows, n_tasks
    bint from_nothing
    bint out_of_memory


cdef struct Thread:
    Worker worker
    Grower grower  # of the tree that it has taken, or of one that the threads share
    Py_ssize_t unlooked  # rows split since the last look at Ctrl-C
    bint* interrupted  # shared by the threads
    bint is_caller  # the thread that Python knows
    char[64] padding  # so that two threads share no cache line


cdef inline Sample in_hand(const Grower* g, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    return sample_of(g.hand.order.rows + start, end - start)


cdef void push(Grower* g, const Finished* leaf) noexcept nogil:
    cdef Py_ssize_t at = g.n_heap
    while at and g.heap[(at - 1) // 2].gain < leaf.gain:
        g.heap[at] = g.heap[(at - 1) // 2]
        at = (at - 1) // 2
    g.heap[at] = leaf[0]
    g.n_heap += 1
    g.n_heap_rows += leaf.end - leaf.start


cdef Finished pop(Grower* g) noexcept nogil:
    cdef Finished best = g.heap[0]
    cdef Py_ssize_t at = 0, child = 1
    g.n_heap -= 1
    g.n_heap_rows -= best.end - best.start
    while child < g.n_heap:
        child += g.heap[child + 1].gain > g.heap[child].gain
        if g.heap[child].gain <= g.heap[g.n_heap].gain:
            break
        g.heap[at] = g.heap[child]
        at, child = child, 2 * child + 1
    g.heap[at] = g.heap[g.n_heap]
    return best


cdef inline Py_ssize_t room(const Grower* g) noexcept nogil:
    """How many more leaves the tree may have."""
    return g.hand.rules.max_leaves - (g.stats.nodes.n_nodes + 1) // 2


cdef void list_tasks(Grower* g) noexcept nogil:
    """Take the best finished leaves from the heap, for one round."""
    cdef Py_ssize_t n, n_planned = 0, spare = room(g), wanted = min(g.n_heap, spare)
    cdef bint is_plenty = spare >= g.n_heap_rows // 2 + g.n_heap, to_the_end
    if not is_plenty and g.hand.rules.max_leaves - spare > g.hand.rules.max_leaves // FREE_SHARE:
        wanted = min(wanted, 1 + min(g.n_heap // BEST_SHARE, spare // ROOM_SHARE))
    g.n_tasks = 0
    while g.n_tasks < min(wanted, <Py_ssize_t>MOST_TASKS) and spare > 0 and not g.out_of_memory:
        n = g.heap[0].end - g.heap[0].start
        to_the_end = n <= CACHED_ROWS and spare >= n + g.n_heap_rows // 2 + g.n_heap
        if n_planned + CACHED_ROWS > MOST_PLANNED:
            break
        if n <= CACHED_ROWS and is_plenty and g.n_tasks and not to_the_end:
            break  # the next round will have the leaves that this one does not use
        g.tasks[g.n_tasks] = Task(pop(g), g.plans + n_planned, 0, to_the_end)
        g.n_tasks += 1
        n_planned += n if to_the_end else min(n, 2)
        spare -= n if to_the_end else 1


cdef inline void plan_children(
    Worker* w, Task* task, const Finished* parent, int32_t first_visit
) noexcept nogil:
    cdef int32_t[3] edges = [parent.start, parent.middle, parent.end]
    cdef int32_t side, depth = parent.depth + 1
    cdef Finished child
    for side in range(2 if depth < w.hand.rules.max_depth else 0):
        child.start, child.end = edges[side], edges[side + 1]
        child.visit, child.depth = first_visit + side, depth
        if child.end - child.start >= w.hand.rules.min_samples_split and finish_in_hand(w, &child):
            task.plan[task.n_planned] = child
            task.n_planned += 1


cdef void run_task(Thread* thread, Grower* g, Task* task) noexcept nogil:
    cdef const Finished* leaf = &task.leaf
    cdef Py_ssize_t i, n_before, n_waiting = 0, n = leaf.end - leaf.start
    cdef int32_t[CACHED_ROWS] waiting
    if is_interrupted(thread, n + 256) or room(g) == 1:
        return
    start_worker(&thread.worker, &g.hand, keyed(g.seed, 1 + leaf.visit))
    if n <= 2 * g.hand.rules.split_after_samples or task.to_the_end:  # its rows left the cache
        fetch_rows(&g.hand.batch, in_hand(g, leaf.start, leaf.end))
    i = -1
    while True:  # depth first; the children of plan[i] will be the visits from 2 * (i + 1)
        n_before = task.n_planned
        plan_children(&thread.worker, task, leaf, 2 * (i + 1))
        waiting[n_waiting], waiting[n_waiting + 1] = task.n_planned - 1, n_before
        n_waiting += task.n_planned - n_before
        if n_waiting == 0 or not task.to_the_end:
            return
        n_waiting -= 1
        i = waiting[n_waiting]
        leaf = task.plan + i


cdef bint is_interrupted(Thread* thread, Py_ssize_t n_rows) noexcept nogil:
    thread.unlooked += n_rows
    if thread.unlooked > ROWS_PER_LOOK and thread.is_caller and not thread.interrupted[0]:
        thread.unlooked = 0
        with gil:
            thread.interrupted[0] = PyErr_CheckSignals() < 0
    return thread.interrupted[0]


cdef Py_ssize_t add_levels(Worker* w, Grower* g, const Finished* leaf) noexcept nogil:
    """Keep the set of a categorical split in the tree, as `add_level_set` does."""
    cdef const Batch* batch = &g.hand.batch
    cdef int64_t first = <int64_t>leaf.split.threshold
    cdef int64_t n_known = batch.table.n_levels[leaf.split.feature] - first
    cdef uint64_t[2] block = [first >> 6, leaf.split.bits]
    if leaf.split.flags & LEFT_ROWS:
        return add_levels_of(
            &w.levels, g.stats.nodes, batch, in_hand(g, leaf.start, leaf.middle), leaf.split.feature
        )
    if n_known < 64:  # levels still to come go right
        block[1] &= (<uint64_t>1 << n_known) - 1
    return add_level_set(g.stats.nodes, block, 1)


cdef inline int split(Worker* w, Grower* g, const Finished* leaf) noexcept nogil:
    """Give a finished leaf its children, and visit them; -1 if memory runs out."""
    cdef const Visit* visit = g.visits + leaf.visit
    cdef double threshold = leaf.split.threshold
    cdef Py_ssize_t child
    if leaf.split.flags & CATEGORICAL:
        threshold = add_levels(w, g, leaf)
        if threshold < 0:
            return -1
    child = split_leaf(
        g.stats.nodes, visit.node, leaf.split.feature, threshold,
        leaf.split.flags & (MISSING_LEFT | CATEGORICAL), 0,
    )
    if child < 0:
        return -1
    inherit_statistics(&g.stats, visit, leaf.middle, leaf.lane)
    if g.stats.pool.leaves[visit.node].slot:
        release(g.stats.pool, visit.node)
    g.visits[g.n_visits] = Visit(child, visit.node, leaf.depth + 1, leaf.start, leaf.middle)
    g.visits[g.n_visits + 1] = Visit(child + 1, visit.node, leaf.depth + 1, leaf.middle, leaf.end)
    g.n_visits += 2
    return 0


cdef int write_task(Worker* w, Grower* g, Task* task) noexcept nogil:
    """Split a task's leaf, and split or queue those that it has planned; -1 if memory runs out."""
    cdef Py_ssize_t i, first_visit = g.n_visits
    if cover_nodes(g.stats.pool, g.stats.nodes.n_nodes + 2 + 2 * task.n_planned) < 0:
        return -1
    if split(w, g, &task.leaf) < 0:
        return -1
    for i in range(task.n_planned):
        task.plan[i].visit += first_visit
        if not task.to_the_end:
            push(g, task.plan + i)
        elif split(w, g, task.plan + i) < 0:
            return -1
    return 0


cdef void next_round(Thread* thread, Grower* g) noexcept nogil:
    """Write the plans of a round into the tree, and list the tasks of the next; none at the end."""
    cdef Py_ssize_t i
    for i in range(g.n_tasks):
        g.out_of_memory = g.out_of_memory or write_task(&thread.worker, g, g.tasks + i) < 0
    g.n_tasks = 0
    if not thread.interrupted[0]:
        list_tasks(g)


cdef int count_fertile(Worker* w, Grower* g) noexcept nogil:
    """Count the rows in hand in their leaves' slots, and allocate slots to the waiting leaves."""
    cdef Pool* pool = g.stats.pool
    cdef const Batch* batch = &g.hand.batch
    cdef const Rules* rules = &g.hand.rules
    cdef SlotRequest* requests = <SlotRequest*>g.heap
    cdef Py_ssize_t i, n_requests = 0
    cdef Visit* visit
    cdef Sample rows
    cdef Slot slot
    for i in range(g.n_visits):
        visit = g.visits + i
        if g.stats.nodes.left[visit.node] or visit.start == visit.end:
            continue
        if pool.leaves[visit.node].slot:
            slot = slot_of(pool, visit.node)
            count(&slot, batch, in_hand(g, visit.start, visit.end), rules, &w.counts)
        elif pool.leaves[visit.node].impurity > 0 and visit.depth < rules.max_depth:
            requests[n_requests] = SlotRequest(pool.leaves[visit.node].impurity, visit)
            n_requests += 1
    start_worker(w, &g.hand, keyed(~g.seed, 0))
    n_requests = allocate(pool, requests, n_requests, rules)
    for i in range(n_requests):
        visit = requests[i].visit
        slot, rows = slot_of(pool, visit.node), in_hand(g, visit.start, visit.end)
        if not sample_candidates(&w.sampler, &slot, batch, rows, rules):
            open_candidates(&w.sampler, &slot, batch, rows.rows[0], rules)
        count(&slot, batch, rows, rules, &w.counts)
    return min(n_requests, 0)


cdef Py_ssize_t take_rows(Grower* g, const Job* job, const Batch* batch) noexcept nogil:
    """Point the grower at a tree, and list the tree's share of the rows."""
    cdef InHand* hand = &g.hand
    cdef Py_ssize_t n = batch.table.n_rows
    cdef uint64_t seed = job.seed + job.pool.clock
    hand.batch, hand.columns, hand.n_columns = batch[0], job.columns, job.n_columns
    hand.clock, hand.rules.clock = job.pool.clock, job.pool.clock + n
    g.job, g.seed = job, keyed(~seed, 0)
    g.stats = TreeStatistics(
        job.nodes, job.pool, &hand.batch, &hand.rules, hand.order.rows, job.smoothing,
        job.impurity[0] * job.pool.weight,
    )
    g.n_visits = g.n_heap = g.n_heap_rows = g.n_tasks = 0
    n = bag(
        seed, &hand.rules, batch.weight, NULL if batch.packed == NULL else batch.packed.by_class, n,
        hand.order.rows, g.bag_weight,
    )
    if hand.rules.bootstrap:
        hand.batch.weight, hand.batch.unweighted = g.bag_weight, False
    if n:
        g.n_visits = route(job.nodes, job.pool.leaves, &batch.table, &hand.order, n, g.visits)
    if hand.order.place != NULL:
        memset(hand.order.place, -1, batch.table.n_rows * sizeof(int32_t))
    note_places(&hand.order, 0, n)
    return n


cdef void begin_tree(Thread* thread, Grower* g, const Job* job, const Batch* batch) noexcept nogil:
    """Send the rows to their leaves, and list the first tasks."""
    cdef Worker* w = &thread.worker
    cdef const Rules* rules = &g.hand.rules
    cdef Py_ssize_t i, n = take_rows(g, job, batch)
    cdef const Visit* visit
    cdef Finished leaf
    cdef Slot slot
    cdef bint has_slot
    g.from_nothing = job.nodes.n_nodes == 1 and rules.max_slots == 0
    if g.from_nothing:  # pages cost nothing until they are used, and this saves moving them
        reserve(job.nodes, 2 * min(n, rules.max_leaves) + 1)
    start_worker(w, &g.hand, keyed(g.seed, 0))
    for i in range(g.n_visits):
        visit = g.visits + i
        value_to_sums(&g.stats, visit)
        has_slot = job.pool.leaves[visit.node].slot
        if has_slot:
            slot = slot_of(job.pool, visit.node)
            close_candidates(
                &w.sampler, &slot, &g.hand.batch, in_hand(g, visit.start, visit.end), rules
            )
        leaf.visit, leaf.depth, leaf.start, leaf.end = i, visit.depth, visit.start, visit.end
        if visit.depth >= rules.max_depth or room(g) <= 0:
            continue
        if finish_fertile(w, job.pool, visit.node, &leaf) if has_slot else finish_in_hand(w, &leaf):
            push(g, &leaf)
    next_round(thread, g)


cdef void release_all(Pool* pool) noexcept nogil:
    """A tree that has spent its leaves has no use for slots."""
    while pool.n_slots:
        release(pool, slot_in(pool.records, pool.n_values, pool.n_candidates).leaf[0])


cdef void end_tree(Thread* thread, Grower* g) noexcept nogil:
    """If memory has run out, the tree has stopped growing but still counts every row."""
    cdef const Job* job = g.job
    update_values(&g.stats, g.visits, g.n_visits)
    if room(g) <= 0:
        release_all(job.pool)
    elif g.hand.rules.max_slots or job.pool.n_slots:
        g.out_of_memory |= count_fertile(&thread.worker, g) < 0
    if g.from_nothing:
        reserve(job.nodes, job.nodes.n_nodes)
    if job.pool.weight > 0:
        job.impurity[0] = min(g.stats.impurity / job.pool.weight, 1e308) if (
            g.stats.impurity > 0
        ) else 0
    job.pool.clock = g.hand.rules.clock
    if g.hand.rules.is_last and job.pool.n_slots == 0:  # the next tree can have the memory
        free(job.pool.leaves)
        job.pool.leaves, job.pool.n_leaves = NULL, 0


cdef void grow_alone(Thread* thread, const Job* job, const Batch* batch) noexcept nogil:
    cdef Grower* g = &thread.grower
    cdef Py_ssize_t i
    begin_tree(thread, g, job, batch)
    while g.n_tasks:
        for i in range(g.n_tasks):
            run_task(thread, g, g.tasks + i)
        next_round(thread, g)
    count_at_leaves(&g.stats, g.visits, 0, g.n_visits)
    end_tree(thread, g)


cdef void grow_together(
    Thread* threads, int n_threads, const Job* jobs, Py_ssize_t n_trees, const Batch* batch
) noexcept nogil:
    """Grow fewer trees than there are threads, which share each round's tasks of all the trees."""
    cdef Py_ssize_t i, share, most_tasks
    cdef Grower* g
    for i in prange(n_trees, num_threads=n_threads, schedule="dynamic"):
        begin_tree(threads + threadid(), &threads[i].grower, jobs + i, batch)
    while True:
        most_tasks = 0
        for i in range(n_trees):
            most_tasks = max(most_tasks, threads[i].grower.n_tasks)
        if most_tasks == 0:
            break
        for i in prange(most_tasks * n_trees, num_threads=n_threads, schedule="dynamic"):
            g = &threads[i % n_trees].grower
            if i // n_trees < g.n_tasks:
                run_task(threads + threadid(), g, g.tasks + i // n_trees)
        for i in prange(n_trees, num_threads=n_threads, schedule="dynamic"):
            next_round(threads + threadid(), &threads[i].grower)
    for i in prange(n_threads * n_trees, num_threads=n_threads, schedule="dynamic"):
        g, share = &threads[i % n_trees].grower, i // n_trees
        count_at_leaves(
            &g.stats, g.visits, g.n_visits * share // n_threads,
            g.n_visits * (share + 1) // n_threads,
        )
    for i in prange(n_trees, num_threads=n_threads, schedule="dynamic"):
        end_tree(threads + threadid(), &threads[i].grower)


cdef void grow_all(
    Thread* threads, int n_threads, const Job* jobs, Py_ssize_t n_trees, const Batch* batch
) noexcept nogil:
    cdef Py_ssize_t i, n_shared = n_trees % n_threads
    if 2 * n_shared > n_threads or batch.table.n_rows < SHARED_ROWS:
        n_shared = 0
    if n_threads == 1:  # starting a parallel region takes longer than a row does
        for i in range(n_trees):
            grow_alone(threads, jobs + i, batch)
    elif n_shared < n_trees:
        for i in prange(n_trees - n_shared, num_threads=n_threads, schedule="dynamic"):
            grow_alone(threads + threadid(), jobs + i, batch)
    if n_shared:
        grow_together(threads, n_threads, jobs + n_trees - n_shared, n_shared, batch)


cdef void lay_out(
    Thread* thread, Arena* arena, const Batch* batch, Py_ssize_t n_leaves
) noexcept nogil:
    """Give a thread its buffers, for trees that will have at most `n_leaves`."""
    cdef Grower* g = &thread.grower
    cdef Py_ssize_t n = batch.table.n_rows, n_reached = min(n, n_leaves)
    lay_out_worker(&thread.worker, arena, batch, &g.hand.rules)
    g.bag_weight = <double*>part(arena, g.hand.rules.bootstrap * n * sizeof(double))
    # A leaf with rows in hand splits once on its slot, and after that only between those rows.
    g.visits = <Visit*>part(arena, (n_reached + 2 * min(2 * n, n_leaves)) * sizeof(Visit))
    g.heap = <Finished*>part(arena, (n_reached + 1) * sizeof(Finished))
    g.tasks = <Task*>part(arena, min(n, <Py_ssize_t>MOST_TASKS) * sizeof(Task))
    g.plans = <Finished*>part(arena, min(n, <Py_ssize_t>MOST_PLANNED) * sizeof(Finished))
    g.hand.order.rows = <int32_t*>part(arena, n * sizeof(int32_t))
    g.hand.order.spare = <int32_t*>part(arena, 4 * n * sizeof(int32_t))
    if batch.columns.values != NULL:
        g.hand.order.place = <int32_t*>part(arena, n * sizeof(int32_t))


cdef int raise_if(bint interrupted) except -1:
    """Pass on the error that a signal's handler has left set."""
    return -interrupted


def grow(
    list trees, list growths, const uint64_t[::1] seeds, rows, copy, given_rules, int n_threads
):
    """Teach `Rows` to each tree and its growth state (IN and OUT).

    `copy` is the rows' `WorkingCopy`, or None. `given_rules` has the fields of `Rules`, and the
    `scales` of the outputs or None.
    After a MemoryError or Ctrl-C the trees are valid: either nothing has changed, or they have
    counted all the rows and may have grown less. A stream's block, for which leaves wait, is
    part of a commit: it does not look for Ctrl-C, and it raises only if nothing has changed.
    """
    cdef Rules rules = given_rules
    cdef Py_ssize_t i, n_trees = len(trees), n_leaves = rules.max_leaves
    cdef Py_ssize_t n_lanes = lanes_for(rules.n_candidates_large)
    cdef Batch batch
    cdef Tree tree
    cdef Growth growth
    cdef Arena arena = Arena(NULL, 0)
    cdef uint8_t[::1] memory
    cdef bint interrupted = False, is_commit = rules.wait > 0
    read_batch(rows, &batch)
    read_copy(copy, &batch)
    read_scales(given_rules, &batch)
    cdef Job* jobs = <Job*>malloc(n_trees * sizeof(Job))
    cdef Thread* threads = <Thread*>calloc(n_threads, sizeof(Thread))
    try:
        if jobs == NULL or threads == NULL:
            raise MemoryError
        for i in range(n_trees):
            tree, growth = trees[i], growths[i]
            jobs[i] = Job(
                &tree.nodes, &growth.pool, &tree.impurity, growth.allowed,
                batch.table.n_columns if growth.allowed == NULL else len(growth.columns),
                tree.smoothing, seeds[i],
            )
            n_leaves = max(n_leaves, (tree.nodes.n_nodes + 1) // 2)
            if cover_nodes(&growth.pool, tree.nodes.n_nodes) < 0:
                raise MemoryError
        for i in range(n_threads):
            threads[i].grower.hand.rules = rules
            threads[i].interrupted, threads[i].is_caller = &interrupted, i == 0 and not is_commit
            lay_out(threads + i, &arena, &batch, n_leaves)
            if allocate_buffers(&threads[i].worker.counts, rules.n_values, n_lanes) < 0:
                raise MemoryError
        memory = np.empty(arena.used, np.uint8)
        arena = Arena(&memory[0], 0)
        for i in range(n_threads):
            lay_out(threads + i, &arena, &batch, n_leaves)
        with nogil:
            grow_all(threads, n_threads, jobs, n_trees, &batch)
        raise_if(interrupted)
        for i in range(n_threads):
            if threads[i].grower.out_of_memory and not is_commit:
                raise MemoryError("There is no memory left for the trees to grow.")
    finally:
        for i in range(n_threads if threads != NULL else 0):
            free_buffers(&threads[i].worker.counts)
        free(threads)
        free(jobs)
