"""A boosted tree while it grows: its nodes, their sums, and the slots of their histograms.

A leaf is *waiting* until its histogram is searched, and *ripe* if that found a split. Its value
is what it should add to the raw scores of its rows; what has been added so far is *applied*.
"""

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from ..data.binning cimport Features, n_ranked_levels
from ..common.blocks cimport optional
from .newton cimport Leaf, Newton, solve
from ..common.rng cimport keyed
from .split_finder cimport Job, SplitFinder
from .splitting cimport Cut
from .sums cimport count_of, subtract_sums
from ..common.table cimport address
from ..common.tree cimport CATEGORICAL, MISSING_LEFT, Nodes, Tree, add_level_set, reserve, split_leaf

import numpy as np


cdef struct Node:
    int32_t parent, left, depth
    int32_t slot  # of its histogram, or -1
    int32_t number  # in the finished tree; of a node that is cut away, the leaf's that replaces it
    bint pruned, cut_away
    int64_t count
    double lower, upper  # bounds on its value
    double worth  # the gain of its split, and of those below that are kept
    Cut cut
    Py_ssize_t mask


cdef int grow_buffer(void* buffer, size_t size) except -1:
    cdef void* moved = realloc((<void**>buffer)[0], size)
    if moved == NULL:
        raise MemoryError
    (<void**>buffer)[0] = moved
    return 0


cdef class GrowingTree:
    cdef SplitFinder finder
    cdef Newton* newton
    cdef Py_ssize_t width, n_values, max_depth, max_leaves
    cdef bint by_layer
    cdef double learning_rate, max_step, step_unit, gain_unit
    cdef const double[::1] step_scales  # [value]
    cdef uint64_t key

    cdef Node* nodes
    cdef int64_t* sums  # [node]: its own, and then its left child's
    cdef double* values  # [node]: its value, and then what is applied
    cdef int32_t* ripe
    cdef Job* jobs  # the waiting leaves; the batch is from `n_done` to `n_begun`
    cdef Leaf* leaves
    cdef Py_ssize_t n_nodes, capacity, n_ripe, n_jobs, n_begun, n_done, first_new

    cdef int64_t* pool
    cdef int32_t* free_slots
    cdef Py_ssize_t n_slots, n_free, n_kept, max_kept, slot_size
    cdef tuple owners

    def __init__(self, SplitFinder finder, rules, pool, Py_ssize_t max_kept):
        """At most `max_kept` slots of `pool` hold a ripe leaf's histogram for its children."""
        self.finder, self.newton = finder, &finder.search.newton
        self.width, self.n_values = self.newton.layout.width, self.newton.layout.n_values
        self.max_depth, self.max_leaves = rules.max_depth, rules.max_leaves
        self.by_layer = rules.by_layer
        self.learning_rate, self.max_step = rules.learning_rate, rules.max_step
        self.step_scales = rules.step_scales
        free_slots = np.empty(len(pool), np.int32)
        self.pool, self.free_slots = <int64_t*>address(pool), <int32_t*>address(free_slots)
        self.n_slots, self.max_kept, self.slot_size = len(pool), max_kept, pool[0].size
        self.owners = pool, free_slots
        self.make_room(64)

    def __dealloc__(self):
        free(self.nodes)
        free(self.sums)
        free(self.values)
        free(self.ripe)
        free(self.jobs)
        free(self.leaves)

    cdef int make_room(self, Py_ssize_t n) except -1:
        grow_buffer(&self.nodes, n * sizeof(Node))
        grow_buffer(&self.sums, 2 * n * self.width * sizeof(int64_t))
        grow_buffer(&self.values, 2 * n * self.n_values * sizeof(double))
        grow_buffer(&self.ripe, n * sizeof(int32_t))
        grow_buffer(&self.jobs, n * sizeof(Job))
        grow_buffer(&self.leaves, n * sizeof(Leaf))
        self.capacity = n
        return 0

    cdef inline int64_t* sums_of(self, Py_ssize_t node) noexcept:
        return self.sums + 2 * node * self.width

    cdef inline double* value(self, Py_ssize_t node) noexcept:
        return self.values + 2 * node * self.n_values

    cdef inline double* applied(self, Py_ssize_t node) noexcept:
        return self.value(node) + self.n_values

    def plant(self, uint64_t key):
        """Begin a tree, whose features are drawn with `key`."""
        cdef Py_ssize_t i
        self.key, self.n_nodes, self.first_new = key, 1, 0
        self.n_ripe = self.n_jobs = self.n_begun = self.n_done = self.n_kept = 0
        self.finder.n_mask_bytes = 0
        self.n_free = self.n_slots
        for i in range(self.n_slots):
            self.free_slots[i] = self.n_slots - 1 - i
        memset(self.nodes, 0, sizeof(Node))
        memset(self.values, 0, 2 * self.n_values * sizeof(double))
        self.nodes.slot, self.nodes.lower, self.nodes.upper = -1, -INFINITY, INFINITY
        self.wait(0, False, True)

    def rescale(
        self, double g_scale, double h_scale, double l1, double l2, double min_hessian,
        double min_gain, double dispersion,
    ):
        """Take the scales that gradients were multiplied by, and the limits in plain units."""
        self.step_unit = self.learning_rate * (h_scale / g_scale)
        self.gain_unit = h_scale / g_scale / g_scale
        self.newton.limits.l1, self.newton.limits.l2 = l1 * g_scale, l2 * h_scale
        self.newton.limits.min_hessian = min_hessian * h_scale
        self.finder.search.min_gain = min_gain * g_scale * (g_scale / h_scale)
        self.finder.search.dispersion = dispersion * g_scale * (g_scale / h_scale)

    cdef void wait(self, Py_ssize_t node, bint derived, bint wanted) noexcept:
        cdef Job* job = self.jobs + self.n_jobs
        job.node, job.derived, job.wanted = node, derived, wanted
        self.n_jobs += 1

    cdef void release(self, Node* node) noexcept:
        if node.slot >= 0:
            self.free_slots[self.n_free] = node.slot
            self.n_free += 1
            node.slot = -1

    def next_batch(self):
        """As many waiting leaves to count as there are free slots, and those slots; or None."""
        cdef Py_ssize_t n = 0
        cdef Node* node
        if self.n_done == self.n_jobs:
            self.n_jobs = self.n_begun = self.n_done = 0
            return None
        batch = np.empty((2, self.n_jobs - self.n_done), np.int32)
        cdef int32_t* nodes = <int32_t*>address(batch)
        cdef int32_t* slots = nodes + self.n_jobs - self.n_done
        while self.n_begun < self.n_jobs and (self.n_free or self.jobs[self.n_begun].derived):
            node = self.nodes + self.jobs[self.n_begun].node
            if self.jobs[self.n_begun].derived:
                self.n_kept -= 1
            else:
                self.n_free -= 1
                node.slot = slots[n] = self.free_slots[self.n_free]
                nodes[n] = self.jobs[self.n_begun].node
                n += 1
            self.n_begun += 1
        return batch[0, :n], batch[1, :n]

    cdef Leaf leaf_of(self, Py_ssize_t node) noexcept:
        cdef const Node* own = self.nodes + node
        cdef double applied = self.applied(node)[0]
        return Leaf(
            self.pool + own.slot * self.slot_size,
            (own.lower - applied) / self.step_unit, (own.upper - applied) / self.step_unit, 0,
            keyed(self.key, node),
        )

    cdef void take_step(self, Py_ssize_t node) noexcept:
        """Set a node's count and value from its sums."""
        cdef Leaf leaf = self.leaf_of(node)
        cdef Node* own = self.nodes + node
        cdef double* value = self.value(node)
        cdef Py_ssize_t k
        own.count = count_of(&self.newton.layout, self.sums_of(node))
        solve(self.newton, &leaf, self.sums_of(node), value, self.finder.scratch(0).work)
        for k in range(self.n_values):
            value[k] *= self.step_scales[k]
            value[k] = min(max(value[k] * self.step_unit, -self.max_step), self.max_step)
            value[k] = min(max(value[k] + self.applied(node)[k], own.lower), own.upper)

    def search(self):
        """Find the splits of the batch, now that its histograms are in their slots."""
        cdef Job* jobs = self.jobs + self.n_done
        cdef Py_ssize_t i, n = self.n_begun - self.n_done
        cdef Node* node
        for i in range(n):
            self.leaves[i] = self.leaf_of(jobs[i].node)
            jobs[i].left = self.sums_of(jobs[i].node) + self.width
        if count_of(&self.newton.layout, self.leaves[0].histogram):
            self.finder.find_cuts(self.leaves, jobs, n)
        else:  # the subsample is empty
            jobs[0].cut.gain = -INFINITY
        self.n_done = self.n_begun
        for i in range(n):
            node = self.nodes + jobs[i].node
            memcpy(self.sums_of(jobs[i].node), self.leaves[i].histogram, self.width * 8)
            if jobs[i].node == 0:
                self.take_step(0)
            if jobs[i].cut.gain > -INFINITY:
                node.cut, node.mask = jobs[i].cut, jobs[i].mask
                node.cut.gain *= self.gain_unit
                self.ripe[self.n_ripe] = jobs[i].node
                self.n_ripe += 1
                if node.depth + 1 < self.max_depth and self.n_kept < self.max_kept:
                    self.n_kept += 1
                    continue
            self.release(node)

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
            self.nodes[child] = own[0]
            self.nodes[child].parent, self.nodes[child].depth = parent, own.depth + 1
            self.nodes[child].left, self.nodes[child].slot = 0, -1
            memcpy(self.applied(child), self.applied(parent), self.n_values * sizeof(double))
            self.take_step(child)
        if direction and self.newton.bounded:
            middle = (self.value(left)[0] + self.value(left + 1)[0]) / 2
            self.nodes[left + (direction < 0)].upper = middle
            self.nodes[left + (direction > 0)].lower = middle

    cdef void await_children(self, Node* parent, bint growing) noexcept:
        """Count the smaller child, and take it from the parent for the larger, if that is kept."""
        cdef Py_ssize_t smaller = parent.left, larger = parent.left + 1
        cdef int64_t enough = 2 * self.newton.limits.min_rows
        if self.nodes[smaller].count > self.nodes[larger].count:
            smaller, larger = larger, smaller
        if not growing or parent.depth + 1 == self.max_depth or self.nodes[larger].count < enough:
            self.n_kept -= parent.slot >= 0
            self.release(parent)
            return
        if parent.slot >= 0 or self.nodes[smaller].count >= enough:
            self.wait(smaller, False, self.nodes[smaller].count >= enough)
        self.wait(larger, parent.slot >= 0, True)
        self.nodes[larger].slot, parent.slot = parent.slot, -1

    def split(self):
        """Split the best ripe leaf, or a layer. Returns what `Partition.split` takes, or None."""
        cdef Py_ssize_t i, size, start = 0, n = self.choose()
        cdef const int64_t* offsets = self.finder.search.features.offsets
        cdef Node* node
        if n == 0:
            return None
        if self.n_nodes + 2 * n > self.capacity:
            self.make_room(2 * (self.n_nodes + 2 * n))
        self.first_new = self.n_nodes
        self.n_ripe -= n
        cdef const int32_t* chosen = self.ripe + self.n_ripe
        cdef bint growing = (self.n_nodes + 1) // 2 + n < self.max_leaves
        splits = np.empty((n, 4), np.int32)
        cdef int32_t* split = <int32_t*>address(splits)
        for i in range(n):
            node = self.nodes + chosen[i]
            self.make_children(chosen[i])
            self.await_children(node, growing)
            split[4 * i], split[4 * i + 1] = chosen[i], node.left
            split[4 * i + 2], split[4 * i + 3] = node.cut.feature, start
            start += offsets[node.cut.feature + 1] - offsets[node.cut.feature]
        masks = np.empty(start, np.uint8)
        cdef uint8_t* mask = <uint8_t*>address(masks)
        for i in range(n):
            size = (split[4 * i + 7] if i + 1 < n else start) - split[4 * i + 3]
            memcpy(mask + split[4 * i + 3], self.finder.masks + self.nodes[chosen[i]].mask, size)
        return splits, masks

    @property
    def is_growing(self):
        return self.n_jobs > 0

    def newest(self):
        """The leaves that the last `split` made; before any, the root."""
        return np.arange(self.first_new, self.n_nodes, dtype=np.int32)

    def set_steps(self, nodes, steps, Py_ssize_t k):
        """Replace Newton's steps for value `k` of some leaves, unless by NaN."""
        cdef const int32_t* node = <const int32_t*>address(nodes)
        cdef const double* step = <const double*>address(steps)
        cdef Py_ssize_t i
        for i in range(len(nodes)):
            if step[i] == step[i]:
                self.value(node[i])[k] = self.applied(node[i])[k] + self.learning_rate * step[i]

    def apply_newest(self):
        """The newest leaves, and the steps that bring their rows' raw scores up to date."""
        cdef Py_ssize_t i, k, n = self.n_nodes - self.first_new
        steps = np.empty((n, self.n_values))
        cdef double* step = <double*>address(steps)
        cdef double* value
        for i in range(n):
            value = self.value(self.first_new + i)
            for k in range(self.n_values):
                step[i * self.n_values + k] = value[k] - value[self.n_values + k]
                value[self.n_values + k] = value[k]
        return self.newest(), steps

    def prune(self):
        """Undo, from the bottom up, each split that gains nothing with all that is kept below it.

        An oblivious tree loses whole layers only.
        """
        cdef Py_ssize_t i, depth = self.nodes[self.n_nodes - 1].depth - 1
        cdef double worth = 0
        cdef Node* node
        if not self.finder.oblivious:
            for i in range(self.n_nodes - 1, -1, -1):
                node = self.nodes + i
                worth = 0
                if node.left:
                    worth = self.nodes[node.left].worth + self.nodes[node.left + 1].worth
                    worth += node.cut.gain
                node.worth, node.pruned = max(worth, 0), worth <= 0
            return
        for depth in range(depth, -1, -1):
            for i in range(self.n_nodes):
                if self.nodes[i].left and self.nodes[i].depth == depth:
                    worth += self.nodes[i].cut.gain
            if worth > 0:
                return
            worth = 0
            for i in range(self.n_nodes):
                self.nodes[i].pruned |= self.nodes[i].depth == depth

    cdef inline bint is_leaf(self, Py_ssize_t node) noexcept:
        return self.nodes[node].pruned or not self.nodes[node].left

    def final_leaves(self):
        """The leaves that pruning has left."""
        cdef Py_ssize_t i, n = 0
        cdef const Node* parent
        leaves = np.empty(self.n_nodes, np.int32)
        cdef int32_t* leaf = <int32_t*>address(leaves)
        for i in range(self.n_nodes):
            parent = self.nodes + self.nodes[i].parent
            self.nodes[i].cut_away = i and (parent.pruned or parent.cut_away)
            leaf[n] = i
            n += self.is_leaf(i) and not self.nodes[i].cut_away
        return leaves[:n]

    cdef double level_set(self, Nodes* tree, const Node* node) except -1:
        cdef const Features* features = &self.finder.search.features
        cdef const uint8_t* mask = self.finder.masks + node.mask
        cdef Py_ssize_t b, start, n = 0, first = features.offsets[node.cut.feature]
        cdef uint64_t* blocks = <uint64_t*>self.finder.scratch(0).levels
        cdef uint64_t code
        for b in range(1, features.offsets[node.cut.feature + 1] - first):
            if mask[b]:
                code = <uint64_t>features.edges[first + b]
                if n == 0 or blocks[2 * n - 2] != code >> 6:
                    blocks[2 * n], blocks[2 * n + 1] = code >> 6, 0
                    n += 1
                blocks[2 * n - 1] |= 1ULL << (code & 63)
        start = add_level_set(tree, blocks, n)
        if start < 0:
            raise MemoryError
        return start

    cdef Py_ssize_t frequent_set(self, Nodes* tree, const Node* node) except -1:
        """A cut in a frequency feature is stored as the set of the levels that are so frequent."""
        cdef const Features* features = &self.finder.search.features
        cdef const uint8_t* bins = features.level_bins + features.level_starts[node.cut.feature]
        cdef Py_ssize_t code, start, n = 0, n_levels = n_ranked_levels(features, node.cut.feature)
        cdef uint64_t* blocks = NULL
        cdef uint64_t bits
        grow_buffer(&blocks, 16 * (n_levels // 64 + 1))
        for start in range(0, n_levels, 64):
            bits = 0
            for code in range(start, min(start + 64, n_levels)):
                bits |= <uint64_t>(bins[code] <= node.cut.last) << (code - start)
            blocks[2 * n], blocks[2 * n + 1] = start >> 6, bits
            n += bits != 0
        start = add_level_set(tree, blocks, n)
        free(blocks)
        if start < 0:
            raise MemoryError
        return start

    cdef Py_ssize_t copy_split(self, Nodes* tree, const Node* node) except -1:
        cdef const Features* features = &self.finder.search.features
        cdef Py_ssize_t feature = node.cut.feature
        cdef uint8_t flags = MISSING_LEFT * self.finder.masks[node.mask]
        cdef double threshold = features.edges[features.offsets[feature] + node.cut.last]
        if features.categorical[feature]:
            threshold, flags = self.level_set(tree, node), flags | CATEGORICAL
        elif n_ranked_levels(features, feature):
            threshold, flags = self.frequent_set(tree, node), CATEGORICAL
        return split_leaf(
            tree, node.number, features.columns[feature], threshold, flags,
            min(max(node.cut.gain, -FLT_MAX), FLT_MAX),
        )

    def harvest(self, leaves, weights, double weight_unit, Py_ssize_t first_output):
        """The tree of `final_leaves`, which weigh `weight_unit` times `weights`, or their rows."""
        cdef Tree tree = Tree(self.n_values, first_output)
        cdef Nodes* out = &tree.nodes
        cdef const int32_t* leaf = <const int32_t*>address(leaves)
        cdef const int64_t* weight = <const int64_t*>optional(weights)
        cdef Py_ssize_t i, left
        cdef Node* node
        if reserve(out, 2 * len(leaves) - 1) < 0:
            raise MemoryError
        for i in range(self.n_nodes):
            node = self.nodes + i
            if node.cut_away:
                node.number = self.nodes[node.parent].number
                continue
            memcpy(out.value + node.number * self.n_values, self.value(i), self.n_values * 8)
            if not self.is_leaf(i):
                left = self.copy_split(out, node)
                self.nodes[node.left].number, self.nodes[node.left + 1].number = left, left + 1
        for i in range(len(leaves)):
            node = self.nodes + leaf[i]
            out.weight[node.number] = weight_unit * (weight[i] if weight else node.count)
        for i in range(out.n_nodes - 1, -1, -1):
            if out.left[i]:
                out.weight[i] = out.weight[out.left[i]] + out.weight[out.left[i] + 1]
        return tree

    def corrections(self, Tree tree):
        """The leaves before pruning, and the steps that bring their rows to the harvested tree."""
        cdef Py_ssize_t i, k, n = 0, n_leaves = (self.n_nodes + 1) // 2
        leaves, steps = np.empty(n_leaves, np.int32), np.empty((n_leaves, self.n_values))
        cdef int32_t* leaf = <int32_t*>address(leaves)
        cdef double* step = <double*>address(steps)
        cdef const double* value
        for i in range(self.n_nodes):
            if not self.nodes[i].left:
                leaf[n], value = i, tree.nodes.value + self.nodes[i].number * self.n_values
                for k in range(self.n_values):
                    step[n * self.n_values + k] = value[k] - self.applied(i)[k]
                n += 1
        return leaves, steps
