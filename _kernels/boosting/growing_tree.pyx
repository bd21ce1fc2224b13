"""The steps by which a boosted tree grows. `grower.pyx` takes them in order."""

from libc.math cimport INFINITY
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from ..common.rng cimport keyed
from ..common.views cimport first_2d
from .newton cimport gain_of, solve
from .partition cimport Split
from .sums cimport Layout, add_sums, count_of, subtract_sums

import numpy as np


cdef int grow_buffer(void* buffer, size_t size) except -1:
    cdef void* moved = realloc((<void**>buffer)[0], size)
    if moved == NULL:
        raise MemoryError
    (<void**>buffer)[0] = moved
    return 0


cdef class GrowingTree:
    def __init__(self, SplitFinder finder, rules, Py_ssize_t n_outputs, pool, Py_ssize_t max_kept):
        """At most `max_kept` slots of `pool` hold a ripe leaf's histogram for its children."""
        self.finder, self.n_outputs = finder, n_outputs
        self.exact_newton.layout = Layout(n_outputs, 2 * n_outputs, 0, False)
        self.searched.newton, self.exact.newton = &finder.search.newton, &self.exact_newton
        self.width = finder.search.newton.layout.width
        self.max_depth, self.max_leaves = rules.max_depth, rules.max_leaves
        self.by_layer, self.step_scales = rules.by_layer, rules.step_scales
        self.max_step = rules.max_step
        self.pool, self.free_slots, self.max_kept = pool, np.empty(len(pool), np.int32), max_kept
        self.masks = np.empty(0, np.uint8)
        self.make_room(64)

    def __dealloc__(self):
        free(self.nodes)
        free(self.paths)
        free(self.sums)
        free(self.exact_sums)
        free(self.values)
        free(self.ripe)
        free(self.jobs)
        free(self.leaves)

    cdef int make_room(self, Py_ssize_t n) except -1:
        grow_buffer(&self.nodes, n * sizeof(Node))
        grow_buffer(&self.paths, n * sizeof(Path))
        grow_buffer(&self.sums, 2 * n * self.width * sizeof(int64_t))
        grow_buffer(&self.exact_sums, 2 * n * self.n_outputs * sizeof(int64_t))
        grow_buffer(&self.values, 2 * n * self.n_outputs * sizeof(double))
        grow_buffer(&self.ripe, n * sizeof(int32_t))
        grow_buffer(&self.jobs, n * sizeof(LeafSearch))
        grow_buffer(&self.leaves, n * sizeof(Leaf))
        self.listed_nodes, self.listed_slots = np.empty((2, n), np.int32)
        self.splits, self.steps = np.empty((n // 2, 4), np.int32), np.empty((n, self.n_outputs))
        self.capacity = n
        return 0

    cdef void plant(self, uint64_t key, Py_ssize_t n_rows, Py_ssize_t small_rows) noexcept:
        """Begin a tree, whose draws `key` decides. Leaves up to `small_rows` are small."""
        cdef Py_ssize_t i
        self.key, self.small_rows, self.n_nodes, self.first_new = key, small_rows, 1, 0
        self.n_ripe = self.n_jobs = self.n_begun = self.n_done = self.n_kept = 0
        self.n_mask_bytes, self.n_free = 0, self.pool.shape[0]
        for i in range(self.n_free):
            self.free_slots[i] = self.n_free - 1 - i
        memset(self.nodes, 0, sizeof(Node))
        memset(self.values, 0, 2 * self.n_outputs * sizeof(double))
        self.nodes.slot, self.nodes.lower, self.nodes.upper = -1, -INFINITY, INFINITY
        self.nodes.count, self.paths[0] = n_rows, Path(0, 0)
        self.wait(0, False, True)

    cdef void wait(self, Py_ssize_t node, bint derived, bint wanted) noexcept:
        """Add a waiting leaf; `LeafSearch` explains the flags."""
        cdef LeafSearch* job = self.jobs + self.n_jobs
        job.node, job.derived, job.wanted = node, derived, wanted
        job.is_small = not derived and self.nodes[node].count <= self.small_rows
        if derived:  # the sibling that is taken away needs a histogram
            (job - 1).is_small = False
        self.n_jobs += 1

    cdef void release(self, Node* node) noexcept:
        if node.slot >= 0:
            self.free_slots[self.n_free] = node.slot
            self.n_free += 1
            node.slot = -1

    cdef Py_ssize_t next_batch(self) noexcept:
        """Begin as many waiting leaves as there is room for; list and count those to be counted."""
        cdef Py_ssize_t n = 0, end = min(self.n_jobs, self.n_done + self.finder.max_batch)
        cdef const LeafSearch* job
        while self.n_begun < self.n_jobs:
            job = self.jobs + self.n_begun
            if job.derived:
                self.n_kept -= 1
            elif self.n_begun >= end or not (job.is_small or self.n_free):
                break
            elif not job.is_small:
                self.n_free -= 1
                self.nodes[job.node].slot = self.listed_slots[n] = self.free_slots[self.n_free]
                self.listed_nodes[n] = job.node
                n += 1
            self.n_begun += 1
        return n

    cdef Leaf leaf_of(self, Py_ssize_t node, const Units* units) noexcept:
        cdef const Node* own = self.nodes + node
        cdef double applied = self.applied(node)[0]
        cdef int64_t* histogram = NULL
        if own.slot >= 0:
            histogram = &self.pool[own.slot, 0, 0]
        return Leaf(
            histogram, (own.lower - applied) / units.step, (own.upper - applied) / units.step, 0,
            keyed(self.key, node),
        )

    cdef double take_step(self, Py_ssize_t node, const Units* units, const int64_t* sums) noexcept:
        """Set a node's value from its `sums`, and return its score."""
        cdef Leaf leaf = self.leaf_of(node, units)
        cdef const Node* own = self.nodes + node
        cdef double* value = self.value(node)
        cdef double score = solve(units.newton, &leaf, sums, value, self.finder.scratch(0).work)
        cdef Py_ssize_t k
        for k in range(self.n_outputs):
            value[k] *= self.step_scales[k]
            value[k] = min(max(value[k] * units.step, -self.max_step), self.max_step)
            value[k] = min(max(value[k] + self.applied(node)[k], own.lower), own.upper)
        return score

    cdef void take_sums(self, Py_ssize_t node) noexcept:
        """Set a node's count from the sums that were searched; its value too, unless projected."""
        cdef const Layout* layout = &self.searched.newton.layout
        self.nodes[node].count = count_of(layout, self.sums_of(node))
        if layout.n_values == self.n_outputs:
            self.take_step(node, &self.searched, self.sums_of(node))

    cdef int keep_mask(self, Node* node, const uint8_t* mask) except -1:
        cdef const int64_t* offsets = self.finder.search.features.offsets + node.cut.feature
        node.mask = self.n_mask_bytes
        self.n_mask_bytes += offsets[1] - offsets[0]
        if self.n_mask_bytes > self.masks.shape[0]:
            self.masks = np.resize(self.masks, 2 * self.n_mask_bytes)
        memcpy(&self.masks[node.mask], mask, self.n_mask_bytes - node.mask)
        return 0

    cdef int search(self, SmallLeaves small, int n_threads) except -1:
        """Find the splits of the batch, now that its histograms are in their slots."""
        cdef LeafSearch* jobs = self.jobs + self.n_done
        cdef Py_ssize_t i, n = self.n_begun - self.n_done
        cdef Node* node
        cdef const Node* previous = NULL
        cdef bint has_use
        for i in range(n):
            self.leaves[i] = self.leaf_of(jobs[i].node, &self.searched)
            jobs[i].sums = self.sums_of(jobs[i].node)
        self.finder.find_cuts(self.leaves, jobs, n, self.paths, small, n_threads)
        for i in range(n):
            node = self.nodes + jobs[i].node
            if jobs[i].node == 0:
                self.take_sums(0)
            if jobs[i].cut.gain > -INFINITY:
                node.cut = jobs[i].cut
                node.cut.gain *= self.searched.gain
                if self.finder.oblivious and previous:
                    node.mask = previous.mask
                else:
                    self.keep_mask(node, jobs[i].mask)
                previous, self.ripe[self.n_ripe] = node, jobs[i].node
                self.n_ripe += 1
                has_use = node.slot >= 0 and node.depth + 1 < self.max_depth
                if has_use and self.n_kept < self.max_kept:
                    self.n_kept += 1
                    continue
            self.release(node)
        self.n_done = self.n_begun
        if self.n_done == self.n_jobs:
            self.n_jobs = self.n_begun = self.n_done = 0
        return 0

    cdef Py_ssize_t choose(self) noexcept:
        """Move the leaves to split now to the end of the ripe ones, and count them."""
        cdef Py_ssize_t i, j, best, room = self.max_leaves - (self.n_nodes + 1) // 2
        cdef Py_ssize_t n = min(self.n_ripe, room, self.n_ripe if self.by_layer else 1)
        if n == self.n_ripe:
            return n
        if self.finder.oblivious:
            return 0
        for i in range(self.n_ripe - 1, self.n_ripe - 1 - n, -1):
            best = 0
            for j in range(1, i + 1):
                if self.nodes[self.ripe[j]].cut.gain > self.nodes[self.ripe[best]].cut.gain:
                    best = j
            self.ripe[i], self.ripe[best] = self.ripe[best], self.ripe[i]
        return n

    cdef void make_children(self, Py_ssize_t parent) noexcept:
        cdef Node* own = self.nodes + parent
        cdef Py_ssize_t child, left = self.n_nodes
        cdef int direction = self.finder.search.directions[own.cut.feature]
        cdef double middle
        own.left = left
        self.n_nodes += 2
        memcpy(self.sums_of(left), self.sums_of(parent) + self.width, self.width * 8)
        memcpy(self.sums_of(left + 1), self.sums_of(parent), self.width * 8)
        subtract_sums(self.sums_of(left + 1), self.sums_of(left), self.width)
        for child in range(left, left + 2):
            self.nodes[child], self.paths[child] = own[0], Path(parent, own.cut.feature)
            self.nodes[child].depth += 1
            self.nodes[child].left, self.nodes[child].slot = 0, -1
            memcpy(self.applied(child), self.applied(parent), self.n_outputs * sizeof(double))
            self.take_sums(child)
        if direction and self.searched.newton.bounded:
            middle = (self.value(left)[0] + self.value(left + 1)[0]) / 2
            self.nodes[left + (direction < 0)].upper = middle
            self.nodes[left + (direction > 0)].lower = middle

    cdef void await_children(self, Node* parent, bint growing) noexcept:
        """Count the smaller child, and take it from the parent for the larger, if that pays."""
        cdef Py_ssize_t smaller = parent.left, larger = parent.left + 1
        cdef int64_t enough = 2 * self.searched.newton.limits.min_rows
        if self.nodes[smaller].count > self.nodes[larger].count:
            smaller, larger = larger, smaller
        growing &= parent.depth + 1 < self.max_depth and self.nodes[larger].count >= enough
        if not growing or self.nodes[larger].count <= self.small_rows or self.counts_afresh:
            self.n_kept -= parent.slot >= 0
            self.release(parent)
        if not growing:
            return
        if parent.slot >= 0 or self.finder.oblivious or self.nodes[smaller].count >= enough:
            self.wait(smaller, False, self.nodes[smaller].count >= enough)
        self.wait(larger, parent.slot >= 0, True)
        self.nodes[larger].slot, parent.slot = parent.slot, -1

    cdef Py_ssize_t split(self) except -1:
        """Split the best ripe leaf, or a layer. Lists the splits in `splits`, and counts them."""
        cdef Py_ssize_t i, n = self.choose()
        cdef Node* node
        if n == 0:
            return 0
        if self.n_nodes + 2 * n > self.capacity:
            self.make_room(2 * (self.n_nodes + 2 * n))
        self.first_new = self.n_nodes
        self.n_ripe -= n
        cdef const int32_t* chosen = self.ripe + self.n_ripe
        cdef bint growing = (self.n_nodes + 1) // 2 + n < self.max_leaves
        cdef Split* splits = <Split*>first_2d(self.splits)
        for i in range(n):
            node = self.nodes + chosen[i]
            self.make_children(chosen[i])
            self.await_children(node, growing)
            splits[i] = Split(chosen[i], node.left, node.cut.feature, node.mask)
        return n

    cdef const uint8_t[::1] masks_of_splits(self, Py_ssize_t n):
        """The stretch of `masks` that the `n` splits need, from which their starts then count."""
        cdef const int64_t* offsets = self.finder.search.features.offsets
        cdef Split* splits = <Split*>first_2d(self.splits)
        cdef Py_ssize_t i, feature, start = self.n_mask_bytes, stop = 0
        for i in range(n):
            feature, start = splits[i].feature, min(start, splits[i].mask)
            stop = max(stop, splits[i].mask + offsets[feature + 1] - offsets[feature])
        for i in range(n):
            splits[i].mask -= start
        return self.masks[start:stop]

    cdef int32_t[::1] leaves_from(self, Py_ssize_t start, bint after_pruning):
        """The leaves from node `start` on: those that pruning leaves, or those that hold rows."""
        cdef Py_ssize_t i, n = 0
        for i in range(start, self.n_nodes):
            self.listed_nodes[n] = i
            if after_pruning:
                n += self.is_leaf(i) and not self.nodes[i].cut_away
            else:
                n += not self.nodes[i].left
        return self.listed_nodes[:n]

    cdef void take_exact_sums(
        self, const int32_t[::1] leaves, const int64_t[:, ::1] sums, bint upwards
    ) noexcept:
        """Set the values of the newest `leaves`, and the gains of their parents, from their sums.

        If they are all the leaves, go on `upwards` to every node.
        """
        cdef Py_ssize_t i, left, parent, width = 2 * self.n_outputs
        cdef int64_t* total
        cdef double* unused = &self.steps[0, 0]
        cdef double score
        cdef Leaf leaf
        for i in range(leaves.shape[0]):
            memcpy(self.exact_sums + leaves[i] * width, &sums[i, 0], width * sizeof(int64_t))
        for left in range(self.n_nodes - 2, 0 if upwards else max(self.first_new - 1, 0), -2):
            parent = self.paths[left].parent
            total = self.exact_sums + parent * width
            memcpy(total, self.exact_sums + left * width, width * sizeof(int64_t))
            add_sums(total, self.exact_sums + (left + 1) * width, width)
            leaf = self.leaf_of(parent, &self.exact)
            leaf.score = solve(self.exact.newton, &leaf, total, unused, NULL)
            score = self.take_step(left, &self.exact, self.exact_sums + left * width)
            score += self.take_step(left + 1, &self.exact, self.exact_sums + (left + 1) * width)
            self.nodes[parent].cut.gain = self.exact.gain * gain_of(self.exact.newton, &leaf, score)
        if upwards or self.n_nodes == 1:
            self.take_step(0, &self.exact, self.exact_sums)

    cdef double[:, ::1] apply(self, const int32_t[::1] leaves):
        """The steps that bring the raw scores of the leaves' rows up to date."""
        cdef Py_ssize_t i, k, kept
        cdef double* applied
        for i in range(leaves.shape[0]):
            applied, kept = self.applied(leaves[i]), leaves[i]
            while self.nodes[kept].cut_away:
                kept = self.paths[kept].parent
            for k in range(self.n_outputs):
                self.steps[i, k] = self.value(kept)[k] - applied[k]
                applied[k] = self.value(kept)[k]
        return self.steps[:leaves.shape[0]]

    cdef void prune(self) noexcept:
        """Undo, from the bottom up, each split that gains nothing with all that is kept below it.

        An oblivious tree loses whole layers only.
        """
        cdef Py_ssize_t i, depth = self.nodes[self.n_nodes - 1].depth - 1
        cdef double worth
        cdef Node* node
        for i in range(-1 if self.finder.oblivious else self.n_nodes - 1, -1, -1):
            node, worth = self.nodes + i, 0
            if node.left:
                worth = self.nodes[node.left].worth + self.nodes[node.left + 1].worth
                worth += node.cut.gain
            node.worth, node.pruned = max(worth, 0), worth <= 0
        for depth in range(depth if self.finder.oblivious else -1, -1, -1):
            worth = 0
            for i in range(self.n_nodes):
                if self.nodes[i].left and self.nodes[i].depth == depth:
                    worth += self.nodes[i].cut.gain
            if worth > 0:
                break
            for i in range(self.n_nodes):
                self.nodes[i].pruned |= self.nodes[i].depth == depth
        for i in range(1, self.n_nodes):
            node = self.nodes + self.paths[i].parent
            self.nodes[i].cut_away = node.pruned or node.cut_away
