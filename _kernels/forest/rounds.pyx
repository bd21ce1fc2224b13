"""The steps by which one tree of a forest grows. `grow.pyx` takes them in order.

The rows in hand go to their leaves, and every leaf is split that is *finished*: one that has seen
enough rows to trust its best candidate. The rows go on down into the children, which may be
finished in turn. Leaves that are not get a slot, to count later rows in.

This happens in rounds of four steps, of which threads can share the second and the last:

1. `list_tasks` makes a *task* of each of the best finished leaves.
2. `plan_task` chooses splits below one, from a random stream of its own. The tree is not touched.
3. `place_tasks` splits the tasks' leaves in order, and sets nodes aside for their plans.
4. `write_plan` fills those in.
"""

from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memset

from .candidates cimport close_at_once, close_candidates, open_candidates, sample_candidates
from .constraints cimport clip_branch, clip_tree, needs_tree_weight
from .count cimport count
from .finish cimport finish_fertile, finish_in_hand, start_worker
from .heap cimport pop, push
from .leaves cimport earlier_weight, inherit_statistics, update_values, value_to_sums
from .levels cimport add_levels_of
from .route cimport note_places, route
from .sample cimport bag, balance_classes, fetch_rows, total_weight
from .slots cimport SlotRequest, allocate, cover_nodes, release, release_beyond, slot_of
from .types cimport LEFT_ROWS, Rules, Sample, Slot, part, sample_of
from ..common.cpu cimport prefetch
from ..common.rng cimport keyed
from ..common.tree cimport CATEGORICAL, MISSING_LEFT, add_level_set, reserve, split_leaf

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
    AHEAD = 2  # leaves between a prefetch and its use
    FETCHED_BYTES = 2048  # of a slot


cdef void lay_out_grower(
    Grower* g, Arena* arena, const Batch* batch, Py_ssize_t n_leaves
) noexcept nogil:
    """Give a grower its buffers, for trees that will have at most `n_leaves`."""
    cdef Py_ssize_t n = batch.table.n_rows, n_reached = min(n, n_leaves)
    g.bag_weight = <double*>part(arena, g.hand.rules.bootstrap * n * sizeof(double))
    g.class_factors = <double*>part(arena, 2 * g.hand.rules.n_values * sizeof(double))
    # A leaf with rows in hand splits once on its slot, and after that only between those rows.
    g.visits = <Visit*>part(arena, (n_reached + 2 * min(2 * n, n_leaves)) * sizeof(Visit))
    g.finished.leaves = <Finished*>part(arena, (n_reached + 1) * sizeof(Finished))
    g.tasks = <Task*>part(arena, min(n, <Py_ssize_t>MOST_TASKS) * sizeof(Task))
    g.plans = <Finished*>part(arena, min(n, <Py_ssize_t>MOST_PLANNED) * sizeof(Finished))
    g.hand.order.rows = <int32_t*>part(arena, n * sizeof(int32_t))
    g.hand.order.spare = <int32_t*>part(arena, 4 * n * sizeof(int32_t))
    if batch.columns.values != NULL:
        g.hand.order.place = <int32_t*>part(arena, n * sizeof(int32_t))


cdef inline Sample in_hand(const Grower* g, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    return sample_of(g.hand.order.rows + start, end - start)


cdef inline Py_ssize_t room(const Grower* g) noexcept nogil:
    """How many more leaves the tree may have."""
    return g.hand.rules.max_leaves - (g.stats.nodes.n_nodes + 1) // 2


cdef Py_ssize_t take_rows(Grower* g, const TreeView* tree, const Batch* batch) noexcept nogil:
    """Point the grower at a tree, and list the tree's share of the rows."""
    cdef InHand* hand = &g.hand
    cdef Py_ssize_t n = batch.table.n_rows
    cdef uint64_t seed = tree.seed + tree.pool.clock
    cdef const int32_t* by_class = NULL
    hand.batch, hand.columns, hand.n_columns = batch[0], tree.columns, tree.n_columns
    hand.clock, hand.rules.clock = tree.pool.clock, tree.pool.clock + n
    g.tree, g.seed = tree, keyed(~seed, 0)
    g.stats = TreeStatistics(
        tree.nodes, tree.pool, &hand.batch, &hand.rules, hand.order.rows, tree.smoothing,
        tree.impurity[0] * tree.pool.weight,
    )
    g.n_visits = g.n_tasks = g.finished.n_leaves = g.finished.n_rows = 0
    if batch.packed != NULL:
        by_class = batch.packed.by_class
    n = bag(seed, &hand.rules, batch.weight, by_class, n, hand.order.rows, g.bag_weight)
    if hand.rules.bootstrap:
        hand.batch.weight, hand.batch.unweighted = g.bag_weight, False
        if hand.rules.balances_classes and not hand.rules.is_block:  # which has too few rows
            balance_classes(batch, &hand.rules, g.bag_weight, g.class_factors)
    if n:
        g.n_visits = route(tree.nodes, tree.pool.leaves, &batch.table, &hand.order, n, g.visits)
    if hand.order.place != NULL:
        memset(hand.order.place, -1, batch.table.n_rows * sizeof(int32_t))
    note_places(&hand.order, 0, n)
    g.n_reached = g.n_visits
    return n


cdef void set_minimums(Grower* g, Py_ssize_t n_rows) noexcept nogil:
    """The least weight of a leaf and the least gain of a split, for the tree's weight by now."""
    cdef const Rules* rules = &g.hand.rules
    cdef double weight = 0
    if needs_tree_weight(rules):
        weight = earlier_weight(&g.stats) + total_weight(&g.hand.batch, in_hand(g, 0, n_rows))
    g.hand.min_weight, g.hand.min_gain = rules.min_weight_share * weight, rules.min_gain * weight
    if rules.is_block or g.stats.nodes.n_nodes > 1:  # only a new tree is pruned afterwards
        g.hand.min_gain = max(g.hand.min_gain, rules.split_cost * weight)


cdef inline void fetch_leaf(const TreeView* tree, const Visit* visit) noexcept nogil:
    """Start to read a leaf's statistics into the cache. A block's leaves lie scattered."""
    cdef const Nodes* nodes = tree.nodes
    cdef Py_ssize_t at, place = tree.pool.leaves[visit.node].slot
    prefetch(nodes.weight + visit.node)
    prefetch(nodes.value + visit.node * nodes.n_values)
    prefetch(nodes.value + max(visit.parent, 0) * nodes.n_values)
    for at in range(0, min(tree.pool.record_size, <Py_ssize_t>FETCHED_BYTES) if place else 0, 64):
        prefetch(tree.pool.records + (place - 1) * tree.pool.record_size + at)


cdef void begin_tree(Worker* w, Grower* g, const TreeView* tree, const Batch* batch) noexcept nogil:
    """Send the rows to their leaves, and find those that are finished."""
    cdef const Rules* rules = &g.hand.rules
    cdef Py_ssize_t i, n = take_rows(g, tree, batch)
    cdef const Visit* visit
    cdef Finished leaf
    cdef Slot slot
    cdef bint has_slot, is_finished
    set_minimums(g, n)
    g.from_nothing = tree.nodes.n_nodes == 1 and rules.max_slots == 0
    if g.from_nothing:  # pages cost nothing until they are used, and this saves moving them
        reserve(tree.nodes, 2 * min(n, rules.max_leaves) + 1)
    start_worker(w, &g.hand, keyed(g.seed, 0))
    for i in range(g.n_visits):
        visit = g.visits + i
        if i + AHEAD < g.n_visits:
            fetch_leaf(tree, visit + AHEAD)
        value_to_sums(&g.stats, visit)
        has_slot = tree.pool.leaves[visit.node].slot
        if has_slot:
            slot = slot_of(tree.pool, visit.node)
            close_candidates(
                &w.sampler, &slot, &g.hand.batch, in_hand(g, visit.start, visit.end), rules
            )
        leaf.visit, leaf.depth, leaf.start, leaf.end = i, visit.depth, visit.start, visit.end
        if visit.depth >= rules.max_depth or room(g) <= 0:
            continue
        if has_slot:
            is_finished = finish_fertile(w, tree.pool, visit.node, &leaf)
        else:
            is_finished = finish_in_hand(w, &leaf)
        if is_finished:
            push(&g.finished, &leaf)


cdef inline Py_ssize_t expected_splits(const Heap* finished) noexcept nogil:
    """A generous guess at how many it takes to grow all the finished leaves to the end."""
    return finished.n_leaves + finished.n_rows // 2


cdef Py_ssize_t list_tasks(Grower* g) noexcept nogil:
    """Take the best finished leaves from the heap for one round, and return how many."""
    cdef Heap* finished = &g.finished
    cdef Task* task
    cdef Py_ssize_t n, n_planned = 0, spare = room(g), wanted = min(finished.n_leaves, spare)
    cdef bint is_plenty = spare >= expected_splits(finished), to_the_end
    if not is_plenty and g.hand.rules.max_leaves - spare > g.hand.rules.max_leaves // FREE_SHARE:
        wanted = min(wanted, 1 + min(finished.n_leaves // BEST_SHARE, spare // ROOM_SHARE))
    g.n_tasks = 0
    while g.n_tasks < min(wanted, <Py_ssize_t>MOST_TASKS) and spare > 0 and not g.out_of_memory:
        n = finished.leaves[0].end - finished.leaves[0].start
        to_the_end = n <= CACHED_ROWS and spare >= n + expected_splits(finished)
        if n_planned + CACHED_ROWS > MOST_PLANNED:
            break
        if n <= CACHED_ROWS and is_plenty and g.n_tasks and not to_the_end:
            break  # the next round will have the leaves that this one does not use
        task = g.tasks + g.n_tasks
        task.leaf, task.plan = pop(finished), g.plans + n_planned
        task.n_planned, task.to_the_end = 0, to_the_end
        g.n_tasks += 1
        n_planned += n if to_the_end else min(n, 2)
        spare -= n if to_the_end else 1
    return g.n_tasks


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


cdef void plan_task(Worker* w, Grower* g, Task* task) noexcept nogil:
    cdef const Finished* leaf = &task.leaf
    cdef Py_ssize_t i, n_before, n_waiting = 0, n = leaf.end - leaf.start
    cdef int32_t[CACHED_ROWS] waiting
    if room(g) == 1:  # its own split will be the last
        return
    start_worker(w, &g.hand, keyed(g.seed, 1 + leaf.visit))
    if n <= 2 * g.hand.rules.split_after_samples or task.to_the_end:  # its rows left the cache
        fetch_rows(&g.hand.batch, in_hand(g, leaf.start, leaf.end))
    i = -1
    while True:  # depth first; the children of plan[i] will be the visits from 2 * (i + 1)
        n_before = task.n_planned
        plan_children(w, task, leaf, 2 * (i + 1))
        waiting[n_waiting], waiting[n_waiting + 1] = task.n_planned - 1, n_before
        n_waiting += task.n_planned - n_before
        if n_waiting == 0 or not task.to_the_end:
            return
        n_waiting -= 1
        i = waiting[n_waiting]
        leaf = task.plan + i


cdef int keep_levels(Worker* w, Grower* g, Finished* leaf) noexcept nogil:
    """Store the set of a categorical split in the tree, and make its place the leaf's threshold.

    Returns -1 if memory runs out.
    """
    cdef const Batch* batch = &g.hand.batch
    cdef int64_t first = <int64_t>leaf.split.threshold
    cdef int64_t n_known = batch.table.n_levels[leaf.split.feature] - first
    cdef uint64_t[2] block = [first >> 6, leaf.split.bits]
    if leaf.split.flags & LEFT_ROWS:
        leaf.split.threshold = add_levels_of(
            &w.levels, g.stats.nodes, batch, in_hand(g, leaf.start, leaf.middle), leaf.split.feature
        )
    else:
        if n_known < 64:  # levels still to come go right
            block[1] &= (<uint64_t>1 << n_known) - 1
        leaf.split.threshold = add_level_set(g.stats.nodes, block, 1)
    return -(leaf.split.threshold < 0)


cdef inline void split(
    Grower* g, Nodes* nodes, const Finished* leaf, const Visit* visit, Visit* children
) noexcept nogil:
    """Give a finished leaf the next two nodes, which must fit, and fill in their visits (OUT)."""
    cdef Py_ssize_t child = split_leaf(
        nodes, visit.node, leaf.split.feature, leaf.split.threshold,
        leaf.split.flags & (MISSING_LEFT | CATEGORICAL), 0,
    )
    inherit_statistics(&g.stats, visit, leaf.middle, leaf.lane)
    children[0] = Visit(child, visit.node, leaf.depth + 1, leaf.start, leaf.middle)
    children[1] = Visit(child + 1, visit.node, leaf.depth + 1, leaf.middle, leaf.end)


cdef int place_task(Worker* w, Grower* g, Task* task) noexcept nogil:
    """Split a task's leaf, and queue its plan or make room for it; -1 if memory runs out."""
    cdef Nodes* nodes = g.stats.nodes
    cdef const Visit* visit = g.visits + task.leaf.visit
    cdef Py_ssize_t i, n_splits = 1 + task.to_the_end * task.n_planned
    cdef Py_ssize_t n_nodes = nodes.n_nodes + 2 * n_splits
    cdef Finished* leaf
    if n_nodes > nodes.capacity and reserve(nodes, n_nodes + n_nodes // 2 + 16) < 0:
        return -1
    if cover_nodes(g.stats.pool, n_nodes) < 0:
        return -1
    for i in range(n_splits):
        leaf = task.plan + (i - 1) if i else &task.leaf
        if leaf.split.flags & CATEGORICAL and keep_levels(w, g, leaf) < 0:
            return -1
    task.first_visit = g.n_visits
    split(g, nodes, &task.leaf, visit, g.visits + task.first_visit)
    if g.stats.pool.leaves[visit.node].slot:
        release(g.stats.pool, visit.node)
    nodes.n_nodes = n_nodes
    g.n_visits += 2 * n_splits
    if not task.to_the_end:
        for i in range(task.n_planned):
            task.plan[i].visit += task.first_visit
            push(&g.finished, task.plan + i)
    return 0


cdef void place_tasks(Worker* w, Grower* g) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(g.n_tasks):
        if place_task(w, g, g.tasks + i) < 0:
            g.n_tasks, g.out_of_memory = i, True  # the others are dropped
            return


cdef void write_plan(Grower* g, const Task* task) noexcept nogil:
    """Make the splits below a task's leaf. This touches only the nodes set aside for them."""
    cdef Visit* visits = g.visits + task.first_visit
    cdef Nodes own = g.stats.nodes[0]  # the same arrays, but ending where the task's nodes begin
    cdef Py_ssize_t i
    own.n_nodes = visits[1].node + 1
    for i in range(task.n_planned if task.to_the_end else 0):
        split(g, &own, task.plan + i, visits + task.plan[i].visit, visits + 2 * (i + 1))


cdef int count_fertile(Worker* w, Grower* g) noexcept nogil:
    """Count the rows in hand in their leaves' slots, and allocate slots to the waiting leaves."""
    cdef Pool* pool = g.stats.pool
    cdef const Batch* batch = &g.hand.batch
    cdef const Rules* rules = &g.hand.rules
    cdef SlotRequest* requests = <SlotRequest*>g.finished.leaves  # which have had their use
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
    n_requests = allocate(pool, requests, n_requests, (g.stats.nodes.n_nodes + 1) // 2, rules)
    for i in range(n_requests):
        visit = requests[i].visit
        slot, rows = slot_of(pool, visit.node), in_hand(g, visit.start, visit.end)
        if not sample_candidates(&w.sampler, &slot, batch, rows, rules):
            open_candidates(&w.sampler, &slot, batch, rows.rows[0], rules)
            if rules.keeps_no_row:
                close_at_once(&w.sampler, &slot, batch, rows.rows[0], g.stats.nodes, pool)
        count(&slot, batch, rows, rules, &w.counts)
    return min(n_requests, 0)


cdef void keep_monotone(Grower* g) noexcept nogil:
    """A block has changed only the branches that its rows reached."""
    cdef const InHand* hand = &g.hand
    cdef Py_ssize_t i, row
    if not hand.rules.is_block:
        clip_tree(g.stats.nodes, &hand.rules)
        return
    for i in range(g.n_reached):
        row = hand.order.rows[g.visits[i].start]
        clip_branch(g.stats.nodes, &hand.rules, g.visits[i].node, &hand.batch.table, row)


cdef void end_tree(Worker* w, Grower* g) noexcept nogil:
    """Once the leaves have counted their rows, set the values, and prepare for later rows."""
    cdef const TreeView* tree = g.tree
    update_values(&g.stats, g.visits, g.n_visits)
    if g.hand.rules.directions != NULL:
        keep_monotone(g)
    if room(g) <= 0:  # a tree that has spent its leaves has no use for slots
        release_beyond(tree.pool, 0)
    elif g.hand.rules.max_slots or tree.pool.n_slots:
        g.out_of_memory |= count_fertile(w, g) < 0
    if g.from_nothing:
        reserve(tree.nodes, tree.nodes.n_nodes)
    if tree.pool.weight > 0:
        tree.impurity[0] = min(g.stats.impurity / tree.pool.weight, 1e308) if (
            g.stats.impurity > 0
        ) else 0
    tree.pool.clock = g.hand.rules.clock
    if g.hand.rules.is_last and tree.pool.n_slots == 0:  # the next tree can have the memory
        free(tree.pool.leaves)
        tree.pool.leaves, tree.pool.n_leaves = NULL, 0
