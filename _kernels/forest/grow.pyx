"""The one grower of forests, for `fit` and for streams alike.

For each tree it sends the rows in hand to their leaves, and splits every leaf that is *finished*:
one that has seen enough rows to trust its best candidate. The rows go on down into the children,
which may be finished in turn. Leaves that are not get a slot, to count later rows in.
"""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

from .candidates cimport (
    Pair, Sampler, close_candidates, open_candidates, sample_candidates, start_sampler
)
from .choose cimport choose, has_clear_lead, has_waited
from .count cimport CountBuffers, clear_statistics, free_buffers, count, allocate_buffers
from .leaves cimport TreeStatistics, inherit_statistics, value_to_sums, update_values
from .route cimport Order, partition, partition_by_sides, route
from .sample cimport RowSampler, bag, fetch_rows, is_pure, sample_rows
from .slots cimport SlotRequest, Growth, Pool, allocate, cover_nodes, release, slot_of
from .types cimport (
    BLOCK, COUNT, LANES, SAW_MISSING, STRIDE, WEIGHT, Batch, Rules, Sample, Slot, Split, Visit,
    candidate, lanes_for, read_batch, record_size, sample_of, set_candidate, slot_in,
)
from ..common.rng cimport keyed
from ..common.tree cimport CATEGORICAL, MISSING_LEFT, Nodes, Tree, add_level_set, reserve, split_leaf

import numpy as np

cdef enum:
    # A leaf this small is grown to the end while its rows are in cache, if leaves are plenty.
    CACHED_ROWS = 1024
    TINY_ROWS = 4  # in a leaf that gets `n_candidates_tiny`
    LARGE_FACTOR = 4  # times `split_after_samples`, in one that gets `n_candidates_large`
    ROWS_PER_LOOK = 1 << 20  # split between two looks at Ctrl-C

cdef extern from "Python.h":
    int PyErr_CheckSignals()  # declared without `except`, so that the error stays set


cdef struct Finished:  # a leaf whose split is chosen and whose rows are partitioned
    double gain
    Split split
    int32_t visit
    int32_t middle
    int32_t lane


cdef struct Job:  # one tree
    Nodes* nodes
    Pool* pool
    double* impurity
    const int32_t* columns
    Py_ssize_t n_columns
    double smoothing
    uint64_t seed


cdef struct Grower:  # one thread's state
    Batch batch
    Rules rules
    TreeStatistics stats
    Order order
    Sampler sampler
    RowSampler row_sampler
    CountBuffers buffers
    char* record  # the slot of a leaf that is scored on the rows in hand
    double* gain  # by lane
    double* bag_weight
    Visit* visits
    Finished* heap  # best first
    Finished* stack
    Py_ssize_t n_visits, n_heap, n_stack, n_heap_rows
    Py_ssize_t unlooked  # rows split since the last look at Ctrl-C
    bint* interrupted  # shared by the threads
    bint is_caller  # the thread that Python knows
    bint out_of_memory


cdef inline Sample in_hand(const Grower* g, const Visit* visit) noexcept nogil:
    return sample_of(g.order.rows + visit.start, visit.end - visit.start)


cdef inline Slot scratch(const Grower* g, Py_ssize_t n_candidates) noexcept nogil:
    return slot_in(g.record, g.rules.n_values, n_candidates)


cdef inline Py_ssize_t candidates_for(const Rules* rules, Py_ssize_t n_rows) noexcept nogil:
    if n_rows == 2:  # whatever parts them is as good as anything else that does
        return 1
    if n_rows <= TINY_ROWS:
        return rules.n_candidates_tiny
    if n_rows > LARGE_FACTOR * rules.split_after_samples:
        return rules.n_candidates_large
    return rules.n_candidates


cdef inline void take_candidate(
    Finished* leaf, const Slot* slot, Py_ssize_t lane, double gain
) noexcept nogil:
    """Take a candidate. If it met no missing value, they go the way most rows went."""
    leaf.split, leaf.lane, leaf.gain = candidate(slot, lane), lane, gain
    if not leaf.split.flags & SAW_MISSING:
        leaf.split.flags &= ~MISSING_LEFT
        leaf.split.flags |= MISSING_LEFT * (2 * slot.left[lane] > slot.total[COUNT])


cdef Py_ssize_t try_missing_both_ways(
    Grower* g, Slot* slot, Split split, Sample sample, double least
) noexcept nogil:
    cdef Py_ssize_t lane
    slot[0] = scratch(g, 2)
    for lane in range(LANES):
        set_candidate(slot, lane, split)
    slot.flags[1] ^= MISSING_LEFT
    clear_statistics(slot, &g.rules)
    count(slot, &g.batch, sample, &g.rules, &g.buffers)
    return choose(slot, &g.rules, least, g.gain)


cdef bint finish_on_sample(
    Grower* g, const Visit* visit, Sample sample, Finished* leaf
) noexcept nogil:
    """Choose among fresh candidates, scored on some or all of the rows in hand."""
    cdef Py_ssize_t best, n_left, n = visit.end - visit.start
    cdef Slot slot = scratch(g, candidates_for(&g.rules, n))
    cdef double least = <double>g.rules.min_samples_leaf * sample.n / n
    if not sample_candidates(&g.sampler, &slot, &g.batch, sample, &g.rules):
        return False
    clear_statistics(&slot, &g.rules)
    count(&slot, &g.batch, sample, &g.rules, &g.buffers)
    best = choose(&slot, &g.rules, least, g.gain)
    if best < 0:
        return False
    if not has_waited(&g.rules, n, g.stats.pool.clock):
        if not has_clear_lead(&slot, &g.rules, g.gain, best):
            return False
    if slot.flags[best] & SAW_MISSING:
        best = try_missing_both_ways(g, &slot, candidate(&slot, best), sample, least)
    take_candidate(leaf, &slot, best, g.gain[best])
    if sample.rows == g.order.rows + visit.start and n <= min(
        <Py_ssize_t>BLOCK, g.rules.split_after_samples
    ):
        n_left = partition_by_sides(
            &g.order, visit, g.buffers.sides + best // LANES * STRIDE, best % LANES
        )
    else:
        n_left = partition(&g.order, visit, &g.batch, &leaf.split)
        leaf.gain *= n / (sample.n if g.batch.unweighted == 0 else slot.total[WEIGHT])
    leaf.middle = visit.start + n_left
    return min(n_left, n - n_left) >= g.rules.min_samples_leaf


cdef bint finish_in_hand(Grower* g, const Visit* visit, Finished* leaf) noexcept nogil:
    """Whether a leaf without a slot can be split on its rows in hand alone."""
    cdef Sample sample, rows = in_hand(g, visit)
    if rows.n < g.rules.min_samples_split or is_pure(&g.batch, rows):
        return False
    if rows.n > g.rules.split_after_samples:
        sample = sample_rows(&g.row_sampler, &g.batch, rows, g.rules.split_after_samples)
        if finish_on_sample(g, visit, sample, leaf):
            return True
    return finish_on_sample(g, visit, rows, leaf)


cdef bint finish_fertile(Grower* g, const Visit* visit, Finished* leaf) noexcept nogil:
    """Whether a leaf can be split on what its slot has counted and its rows in hand."""
    cdef Pool* pool = g.stats.pool
    cdef Slot kept = slot_of(pool, visit.node), slot = scratch(g, g.rules.n_candidates)
    cdef Sample rows = in_hand(g, visit)
    cdef double n = kept.total[COUNT] + rows.n
    cdef Py_ssize_t best
    if n < g.rules.min_samples_split:
        return False
    # On a copy: the rows in hand go on down, and the children inherit the others.
    memcpy(g.record, kept.opened, pool.record_size)
    count(&slot, &g.batch, rows, &g.rules, &g.buffers)
    best = choose(&slot, &g.rules, g.rules.min_samples_leaf, g.gain)
    if best < 0 or g.gain[best] <= 1e-12 * pool.leaves[visit.node].impurity:
        if n < max(g.rules.split_after_samples, 4 * g.rules.min_samples_leaf):
            return False
        release(pool, visit.node)  # its candidates are of no use
        return finish_in_hand(g, visit, leaf)
    if not (has_waited(&g.rules, n, kept.opened[0]) or has_clear_lead(&slot, &g.rules, g.gain, best)):
        return False
    take_candidate(leaf, &slot, best, g.gain[best])
    leaf.middle = visit.start + partition(&g.order, visit, &g.batch, &leaf.split)
    return True


cdef void push(Grower* g, const Finished* leaf) noexcept nogil:
    cdef Py_ssize_t at = g.n_heap
    while at and g.heap[(at - 1) // 2].gain < leaf.gain:
        g.heap[at] = g.heap[(at - 1) // 2]
        at = (at - 1) // 2
    g.heap[at] = leaf[0]
    g.n_heap += 1
    g.n_heap_rows += in_hand(g, g.visits + leaf.visit).n


cdef Finished pop(Grower* g) noexcept nogil:
    cdef Finished best = g.heap[0]
    cdef Py_ssize_t at = 0, child = 1
    g.n_heap -= 1
    g.n_heap_rows -= in_hand(g, g.visits + best.visit).n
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
    return g.rules.max_leaves - (g.stats.nodes.n_nodes + 1) // 2


cdef void consider(Grower* g, Py_ssize_t index, bint depth_first) noexcept nogil:
    """Queue a visited leaf for growth if it is finished."""
    cdef const Visit* visit = g.visits + index
    cdef Finished leaf
    if visit.start == visit.end or visit.depth >= g.rules.max_depth or room(g) <= 0:
        return
    leaf.visit = index
    if g.stats.pool.leaves[visit.node].slot:
        if not finish_fertile(g, visit, &leaf):
            return
    elif not finish_in_hand(g, visit, &leaf):
        return
    if depth_first:
        g.stack[g.n_stack] = leaf
        g.n_stack += 1
    else:
        push(g, &leaf)


cdef int split(Grower* g, Finished leaf, bint depth_first) noexcept nogil:
    """Give a finished leaf its children, and consider them; -1 if memory runs out."""
    cdef Nodes* nodes = g.stats.nodes
    cdef const Visit* visit = g.visits + leaf.visit
    cdef double threshold = leaf.split.threshold
    cdef uint64_t[2] block
    cdef Py_ssize_t child, first = g.n_visits
    if cover_nodes(g.stats.pool, nodes.n_nodes + 2) < 0:
        return -1
    if leaf.split.flags & CATEGORICAL:
        block[0], block[1] = <int64_t>threshold >> 6, leaf.split.bits
        child = g.batch.table.n_levels[leaf.split.feature] - <int64_t>threshold
        if child < 64:  # levels still to come go right
            block[1] &= (<uint64_t>1 << child) - 1
        threshold = add_level_set(nodes, block, 1)
        if threshold < 0:
            return -1
    child = split_leaf(
        nodes, visit.node, leaf.split.feature, threshold,
        leaf.split.flags & (MISSING_LEFT | CATEGORICAL), 0,
    )
    if child < 0:
        return -1
    inherit_statistics(&g.stats, visit, leaf.middle, leaf.lane)
    if g.stats.pool.leaves[visit.node].slot:
        release(g.stats.pool, visit.node)
    g.visits[first] = Visit(child, visit.node, visit.depth + 1, visit.start, leaf.middle)
    g.visits[first + 1] = Visit(child + 1, visit.node, visit.depth + 1, leaf.middle, visit.end)
    g.n_visits += 2
    consider(g, first + 1, depth_first)
    consider(g, first, depth_first)
    return 0


cdef bint is_interrupted(Grower* g, Py_ssize_t n_rows) noexcept nogil:
    g.unlooked += n_rows
    if g.unlooked > ROWS_PER_LOOK and g.is_caller and not g.interrupted[0]:
        g.unlooked = 0
        with gil:
            g.interrupted[0] = PyErr_CheckSignals() < 0
    return g.interrupted[0]


cdef int grow_finished(Grower* g) noexcept nogil:
    """Split finished leaves, the best first, until there are none or the budget is spent."""
    cdef Finished leaf
    cdef Py_ssize_t n
    cdef bint depth_first
    while (g.n_stack or g.n_heap) and room(g) > 0:
        if g.n_stack:
            g.n_stack -= 1
            leaf, depth_first = g.stack[g.n_stack], True
        else:
            leaf = pop(g)
            n = in_hand(g, g.visits + leaf.visit).n
            if is_interrupted(g, n + 256):
                break
            depth_first = n <= CACHED_ROWS and room(g) >= n + g.n_heap_rows // 2 + g.n_heap
            if n <= 2 * g.rules.split_after_samples:  # it has waited, so its rows left the cache
                fetch_rows(&g.batch, in_hand(g, g.visits + leaf.visit))
        if split(g, leaf, depth_first) < 0:
            return -1
    return 0


cdef int count_fertile(Grower* g) noexcept nogil:
    """Count the rows in hand in their leaves' slots, and allocate slots to the waiting leaves."""
    cdef Pool* pool = g.stats.pool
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
            count(&slot, &g.batch, in_hand(g, visit), &g.rules, &g.buffers)
        elif pool.leaves[visit.node].impurity > 0 and visit.depth < g.rules.max_depth:
            requests[n_requests] = SlotRequest(pool.leaves[visit.node].impurity, visit)
            n_requests += 1
    n_requests = allocate(pool, requests, n_requests, &g.rules)
    for i in range(n_requests):
        slot, rows = slot_of(pool, requests[i].visit.node), in_hand(g, requests[i].visit)
        if not sample_candidates(&g.sampler, &slot, &g.batch, rows, &g.rules):
            open_candidates(&g.sampler, &slot, &g.batch, rows.rows[0], &g.rules)
        count(&slot, &g.batch, rows, &g.rules, &g.buffers)
    return min(n_requests, 0)


cdef Py_ssize_t take_rows(Grower* g, const Job* job, const Batch* batch) noexcept nogil:
    """Point the grower at a tree, and list the tree's share of the rows."""
    cdef Py_ssize_t i, n = batch.table.n_rows
    cdef uint64_t seed = job.seed + job.pool.clock
    g.batch = batch[0]
    g.rules.clock = job.pool.clock + n
    g.stats = TreeStatistics(
        job.nodes, job.pool, &g.batch, &g.rules, g.order.rows, job.smoothing,
        job.impurity[0] * job.pool.weight,
    )
    g.n_visits = g.n_heap = g.n_stack = g.n_heap_rows = 0
    g.sampler.allowed, g.sampler.n_allowed = job.columns, job.n_columns
    start_sampler(&g.sampler, keyed(~seed, 0), batch)
    n = bag(seed, &g.rules, batch.weight, n, g.order.rows, g.bag_weight)
    if g.rules.bootstrap:
        g.batch.weight, g.batch.unweighted = g.bag_weight, False
    if n:
        g.n_visits = route(job.nodes, job.pool.leaves, &batch.table, &g.order, n, g.visits)
    if g.order.place != NULL:
        memset(g.order.place, -1, batch.table.n_rows * sizeof(int32_t))
        for i in range(n):
            g.order.place[g.order.rows[i]] = i
    return n


cdef void release_all(Pool* pool) noexcept nogil:
    """A tree that has spent its leaves has no use for slots."""
    while pool.n_slots:
        release(pool, slot_in(pool.records, pool.n_values, pool.n_candidates).leaf[0])


cdef void grow_tree(Grower* g, const Job* job, const Batch* batch) noexcept nogil:
    """If memory runs out, the tree stops growing but still counts every row."""
    cdef Py_ssize_t i, n = take_rows(g, job, batch)
    cdef bint from_nothing = job.nodes.n_nodes == 1 and g.rules.max_slots == 0
    cdef Slot slot
    if from_nothing:  # pages cost nothing until they are used, and this saves moving them
        reserve(job.nodes, 2 * min(n, g.rules.max_leaves) + 1)
    for i in range(g.n_visits):
        value_to_sums(&g.stats, g.visits + i)
        if job.pool.leaves[g.visits[i].node].slot:
            slot = slot_of(job.pool, g.visits[i].node)
            close_candidates(&g.sampler, &slot, &g.batch, in_hand(g, g.visits + i), &g.rules)
        consider(g, i, False)
    g.out_of_memory |= grow_finished(g) < 0
    update_values(&g.stats, g.visits, g.n_visits)
    if room(g) <= 0:
        release_all(job.pool)
    elif g.rules.max_slots or job.pool.n_slots:
        g.out_of_memory |= count_fertile(g) < 0
    if from_nothing:
        reserve(job.nodes, job.nodes.n_nodes)
    if job.pool.weight > 0:
        job.impurity[0] = min(g.stats.impurity / job.pool.weight, 1e308) if (
            g.stats.impurity > 0
        ) else 0
    job.pool.clock = g.rules.clock


cdef struct Arena:  # hands out the parts of one block of memory
    uint8_t* memory  # NULL while the parts are only being measured
    size_t used


cdef void* part(Arena* arena, size_t size) noexcept nogil:
    cdef void* start = arena.memory + arena.used if arena.memory != NULL else NULL
    arena.used += (size + 127) // 128 * 128  # so that two threads share no cache line
    return start


cdef void lay_out(Grower* g, Arena* arena, const Batch* batch, Py_ssize_t n_leaves) noexcept nogil:
    """Give a grower its buffers, for trees that will have at most `n_leaves`."""
    cdef Py_ssize_t n = batch.table.n_rows, n_lanes = lanes_for(g.rules.n_candidates_large)
    cdef Py_ssize_t n_reached = min(n, n_leaves)
    g.record = <char*>part(arena, record_size(g.rules.n_values, n_lanes))
    g.gain = <double*>part(arena, n_lanes * sizeof(double))
    g.bag_weight = <double*>part(arena, g.rules.bootstrap * n * sizeof(double))
    # A leaf with rows in hand splits once on its slot, and after that only between those rows.
    g.visits = <Visit*>part(arena, (n_reached + 2 * min(2 * n, n_leaves)) * sizeof(Visit))
    g.heap = <Finished*>part(arena, (n_reached + 1) * sizeof(Finished))
    g.stack = <Finished*>part(arena, min(n, <Py_ssize_t>CACHED_ROWS) * sizeof(Finished))
    g.order.rows = <int32_t*>part(arena, n * sizeof(int32_t))
    g.order.spare = <int32_t*>part(arena, 4 * n * sizeof(int32_t))
    g.row_sampler.state = &g.sampler.state
    g.row_sampler.rows = <int32_t*>part(arena, n * sizeof(int32_t))
    g.row_sampler.weight = <double*>part(arena, n * sizeof(double))
    g.sampler.shuffled = <int32_t*>part(arena, batch.table.n_columns * sizeof(int32_t))
    g.sampler.pairs = <Pair*>part(arena, n_lanes * sizeof(Pair))
    if batch.table.indptr != NULL and batch.columns.values != NULL:
        g.order.place = <int32_t*>part(arena, n * sizeof(int32_t))


cdef int raise_if(bint interrupted) except -1:
    """Pass on the error that a signal's handler has left set."""
    return -interrupted


def grow(
    list trees, list growths, const uint64_t[::1] seeds, rows, columns, Rules rules, int n_threads
):
    """Teach `Rows` to each tree and its growth state (IN and OUT), on threads across the trees.

    `columns` is the transposed table, which speeds up the partitioning of many rows, or None.
    After a MemoryError or Ctrl-C the trees are valid: either nothing has changed, or they have
    counted all the rows and may have grown less. A stream's block, for which leaves wait, is
    part of a commit: it does not look for Ctrl-C, and it raises only if nothing has changed.
    """
    cdef Py_ssize_t i, n_trees = len(trees), n_leaves = rules.max_leaves
    cdef Py_ssize_t n_lanes = lanes_for(rules.n_candidates_large)
    cdef Batch batch
    cdef Tree tree
    cdef Growth growth
    cdef Arena arena = Arena(NULL, 0)
    cdef uint8_t[::1] memory
    cdef bint interrupted = False, is_commit = rules.wait > 0
    read_batch(rows, columns, &batch)
    cdef Job* jobs = <Job*>malloc(n_trees * sizeof(Job))
    cdef Grower* growers = <Grower*>calloc(n_threads, sizeof(Grower))
    try:
        if jobs == NULL or growers == NULL:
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
            growers[i].rules = rules
            growers[i].interrupted, growers[i].is_caller = &interrupted, i == 0 and not is_commit
            lay_out(growers + i, &arena, &batch, n_leaves)
            if allocate_buffers(&growers[i].buffers, rules.n_values, n_lanes) < 0:
                raise MemoryError
        memory = np.empty(arena.used, np.uint8)
        arena = Arena(&memory[0], 0)
        for i in range(n_threads):
            lay_out(growers + i, &arena, &batch, n_leaves)
        if n_threads == 1:  # starting a parallel region takes longer than a row does
            with nogil:
                for i in range(n_trees):
                    grow_tree(growers, jobs + i, &batch)
        else:
            for i in prange(n_trees, nogil=True, num_threads=n_threads, schedule="dynamic"):
                grow_tree(growers + threadid(), jobs + i, &batch)
        raise_if(interrupted)
        for i in range(n_threads):
            if growers[i].out_of_memory and not is_commit:
                raise MemoryError("There is no memory left for the trees to grow.")
    finally:
        for i in range(n_threads if growers != NULL else 0):
            free_buffers(&growers[i].buffers)
        free(growers)
        free(jobs)
