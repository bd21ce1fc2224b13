"""Grow one boosted tree, from its gradients to its values, without returning to Python.

Derive, quantise, then count, search and split a layer at a time, and last set the values. Threads
share each step of a layer. Rows are reached only through `TreeRows`, so they may be on a cluster.

Narrow sums (narrow.h) take a third less time to count, but their rows are rounded at random.
So they only choose the splits: values and gains come from exact sums by leaf, and a split whose
exact gain is nothing is pruned.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, frexp, isfinite, ldexp
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from ..common.rng cimport keyed
from ..common.tree cimport Tree
from .growing_tree cimport GrowingTree, Units
from .harvest cimport harvest
from .split_finder cimport SplitFinder
from .sums cimport NARROW_G_BITS, NARROW_H_BITS
from .tree_rows cimport TreeRows

from time import perf_counter, thread_time

from .leaves import settle

cdef enum:
    SUM_BITS = 50  # kernels turn floats into integers, and sums back, through the mantissa

# The share of a layer's rows that lie in the smaller of two siblings; and what clearing and
# subtracting a bin costs, in additions of a row to a bin.
cdef double SMALLER_SHARE = 0.3, SUBTRACTED_BIN = 0.7
# On crowded cores each of a tree's many barriers can cost a turn of the scheduler. So a tree is
# finished by one thread if it has so few cells that this is quick, has taken so many seconds, and
# the calling thread has had its core for less than this share of them.
# `Team` in _threads.py acts only between trees, which is too late for a short fit: 30 rounds on
# 20,000 x 20, with two threads on two shared cores, take 0.58 s with it alone and 0.19 s with both.
cdef double FEW_CELLS = 1e7, STALLED_SECONDS = 0.008, STALLED_SHARE = 0.6


cdef double scale_for(double size, int bits) noexcept:
    """The largest power of 2 that keeps `size` within 2^bits."""
    cdef int exponent = 0
    cdef double mantissa = frexp(max(size, 1e-250), &exponent) if size else 0
    return ldexp(1, bits - exponent + (mantissa == 0.5))


cdef class TreeGrower:
    """Holds what all the trees of a fit share. `Rules` and `Layout` explain their attributes."""

    cdef GrowingTree tree
    cdef TreeRows rows
    cdef Py_ssize_t output, n_rows
    cdef int n_threads, max_threads, n_derived
    cdef uint64_t rounding_key
    cdef bint is_layerwise, is_coarse
    cdef double l1, l2, min_hessian, min_gain, min_narrow_units, bin_cost
    cdef double drawn_share  # of the features, by each leaf
    cdef double g_scale, h_scale  # of the exact sums
    cdef double began, began_in_thread
    cdef const double[::1] leaf_quantiles
    cdef object column_directions

    def __init__(self, bins, layout, rules, pool, Py_ssize_t max_kept, int max_threads):
        finder = SplitFinder(bins, layout, rules, max_threads)
        self.tree = GrowingTree(finder, rules, layout.n_outputs, pool, max_kept)
        self.max_threads, self.n_rows, self.bin_cost = max_threads, rules.n_rows, rules.bin_cost
        self.is_layerwise, self.is_coarse = rules.is_layerwise, layout.is_coarse
        self.drawn_share = <double>rules.n_drawn / max(bins.n_features, 1)
        self.min_narrow_units = layout.min_narrow_units
        self.l1, self.l2 = rules.l1, rules.l2
        self.min_hessian, self.min_gain = rules.min_hessian, rules.min_gain
        self.leaf_quantiles, self.column_directions = rules.leaf_quantiles, rules.column_directions

    def grow(
        self, TreeRows rows, Py_ssize_t output, double learning_rate, uint64_t key,
        uint64_t rounding_key, bint is_weighted, double weight_unit, int n_threads,
    ):
        """A tree for the outputs from `output` on, which is added to the rows' raw scores.

        `key` draws the features and cuts, and `rounding_key` rounds narrow gradients.
        A node weighs `weight_unit` times its rows or, if they are weighted, times `rows.weigh`.
        Raises FloatingPointError if a gradient or a value is not finite.
        """
        cdef GrowingTree tree = self.tree
        cdef Py_ssize_t n_splits
        cdef int32_t[::1] leaves
        self.rows, self.output, self.n_threads = rows, output, min(n_threads, self.max_threads)
        tree.learning_rate, self.rounding_key = learning_rate, rounding_key
        self.plant(key)
        self.make_gradients(anew=output == 0 or self.is_layerwise)
        self.search()
        if self.is_layerwise:
            self.set_values()
        while (n_splits := self.split()):
            rows.split(tree.splits[:n_splits], tree.masks_of_splits(n_splits))
            if self.is_layerwise:
                self.set_values()
            if self.is_layerwise and tree.n_jobs:
                leaves = tree.leaves_from(tree.first_new, False)
                rows.add(leaves, tree.apply(leaves), output)
                self.make_gradients(anew=True)
            self.search()
        if not self.is_layerwise and self.is_coarse:
            self.sum_exactly(0)
        if tree.finder.search.any_gain or self.is_coarse:  # a split may have been worth nothing
            tree.prune()
        if not self.is_layerwise and self.leaf_quantiles is not None:
            self.take_quantiles(0)
        leaves = tree.leaves_from(0, True)
        cdef const int64_t[::1] weights = rows.weigh(leaves) if is_weighted else None
        cdef Tree grown = harvest(tree, leaves, weights, weight_unit, output)
        self.finish(grown)
        leaves = tree.leaves_from(0, False)
        rows.add(leaves, tree.apply(leaves), output)
        return grown

    cdef int plant(self, uint64_t key) except -1:
        """Begin a tree, and decide which of its leaves are counted in which way."""
        cdef Py_ssize_t n_rows = self.n_rows, small_rows = -1
        if self.rows.small is not None and not self.tree.finder.oblivious:
            self.rows.small.make_room(self.n_threads)
            n_rows = self.rows.small.partition.size(0)
            small_rows = self.rows.small.most_rows(self.drawn_share, self.bin_cost)
            if self.n_threads > 1:  # a small leaf is one thread's work, so it must not be much
                small_rows = min(small_rows, n_rows // (2 * self.n_threads))
        self.tree.counts_afresh = self.pays_to_count_afresh(2)
        self.tree.plant(key, n_rows, small_rows)
        self.n_derived = 0
        if self.n_threads > 1:
            self.began, self.began_in_thread = perf_counter(), thread_time()
        return 0

    cdef bint pays_to_count_afresh(self, Py_ssize_t n_leaves) noexcept:
        """Whether to count all of an oblivious layer in the features that it has drawn.

        The other way is to count the smaller siblings in all features, and subtract them.
        """
        if self.rows.counter is None or not self.tree.finder.oblivious:
            return False
        cdef double afresh = self.rows.counter.cost_of_row(self.drawn_share)
        cdef double smaller = SMALLER_SHARE * self.rows.counter.cost_of_row(1)
        cdef double n_bins = n_leaves * self.tree.finder.search.features.n_bins
        return self.n_rows * (afresh - smaller) < SUBTRACTED_BIN * n_bins * (
            self.drawn_share < 1
        )

    cdef Py_ssize_t split(self) except -1:
        self.tree.counts_afresh |= self.pays_to_count_afresh(2 * self.tree.n_ripe)
        return self.tree.split()

    cdef int heed_stalls(self) except -1:
        """Go on with one thread if the tree is small and its threads are kept waiting."""
        if self.n_threads == 1 or self.rows.counter is None:
            return 0
        cdef double seconds = perf_counter() - self.began
        if (
            seconds > STALLED_SECONDS and self.n_rows * self.rows.counter.row_cost < FEW_CELLS
            and thread_time() - self.began_in_thread < STALLED_SHARE * seconds
        ):
            self.n_threads = self.rows.counter.partition.n_threads = 1
        return 0

    cdef void set_units(self, Units* units, double g_scale, double h_scale) noexcept:
        """Express the rules (OUT) in integer sums that are g and h times these scales."""
        units.step = self.tree.learning_rate * (h_scale / g_scale)
        units.gain = h_scale / g_scale / g_scale
        units.newton.limits.l1, units.newton.limits.l2 = self.l1 * g_scale, self.l2 * h_scale
        units.newton.limits.min_hessian = self.min_hessian * h_scale
        units.newton.min_gain = self.min_gain * g_scale * (g_scale / h_scale)

    cdef int make_gradients(self, bint anew) except -1:
        """Take the derivatives, and make integers of them: narrow ones, if fine enough."""
        cdef GrowingTree tree = self.tree
        cdef uint64_t key = keyed(~tree.key, self.n_derived)
        cdef double g_peak, h_peak, sizes, squares, hessians
        self.n_derived += 1
        g_peak, h_peak, sizes, squares, hessians = self.rows.gradients(self.output, anew, key)
        if not isfinite(sizes + hessians):
            raise FloatingPointError
        self.g_scale, self.h_scale = scale_for(sizes, SUM_BITS), scale_for(hessians, SUM_BITS)
        self.set_units(&tree.exact, self.g_scale, self.h_scale)

        cdef double g_scale = scale_for(g_peak, NARROW_G_BITS)
        cdef int h_bits = min(<int>SUM_BITS, 62 - tree.searched.newton.layout.count_bits)
        cdef double h_scale = min(scale_for(h_peak, NARROW_H_BITS), scale_for(hessians, h_bits))
        cdef double n_terms = self.n_rows * tree.searched.newton.layout.n_values
        cdef bint is_narrow = (
            min(sizes * g_scale, hessians * h_scale) >= self.min_narrow_units * n_terms
        )
        if not is_narrow:
            g_scale, h_scale = self.g_scale, scale_for(hessians, h_bits)
        self.rows.quantise(g_scale, h_scale, is_narrow, keyed(self.rounding_key, self.n_derived))
        self.set_units(&tree.searched, g_scale, h_scale)
        tree.finder.search.dispersion = 0
        if hessians and squares < INFINITY:
            tree.finder.search.dispersion = squares / hessians * g_scale * (g_scale / h_scale)
        return 0

    cdef int search(self) except -1:
        """Count and search all the waiting leaves, a batch at a time."""
        cdef GrowingTree tree = self.tree
        cdef Py_ssize_t n, node
        while tree.n_jobs:
            PyErr_CheckSignals()
            self.heed_stalls()
            n = tree.next_batch()
            if tree.counts_afresh:
                node = tree.listed_nodes[0]
                self.rows.counter.drawn = tree.finder.drawn_by(
                    tree.paths, node, tree.leaf_of(node, &tree.searched).key
                )
            if n:
                self.rows.histograms(tree.listed_nodes[:n], tree.pool, tree.listed_slots[:n])
            self.heed_stalls()
            tree.search(self.rows.small, self.n_threads)
        return 0

    cdef int set_values(self) except -1:
        """Of the newest leaves, where the sums that were searched will not do."""
        if self.is_coarse:
            self.sum_exactly(self.tree.first_new)
        if self.leaf_quantiles is not None:
            self.take_quantiles(self.tree.first_new)
        return 0

    cdef int sum_exactly(self, Py_ssize_t start) except -1:
        cdef int32_t[::1] leaves = self.tree.leaves_from(start, False)
        cdef const int64_t[:, ::1] sums = self.rows.leaf_sums(leaves, self.g_scale, self.h_scale)
        self.tree.take_exact_sums(leaves, sums, start == 0)
        return 0

    cdef int take_quantiles(self, Py_ssize_t start) except -1:
        """Give the leaves from `start` on the quantile of their residuals, if they have rows."""
        cdef GrowingTree tree = self.tree
        cdef int32_t[::1] leaves = tree.leaves_from(start, True)
        cdef const double[:, :] found
        cdef Py_ssize_t i, k, output
        cdef double step
        for k in range(tree.n_outputs):
            output = self.output + k
            found = self.rows.quantiles(leaves, output, self.leaf_quantiles[output:output + 1])
            for i in range(leaves.shape[0]):
                if found[i, 0] == found[i, 0]:
                    step = min(max(tree.learning_rate * found[i, 0], -tree.max_step), tree.max_step)
                    tree.value(leaves[i])[k] = tree.applied(leaves[i])[k] + step
        return 0

    cdef int finish(self, Tree grown) except -1:
        """Put quantiles in order, in both forms of the tree, and check the values."""
        cdef GrowingTree tree = self.tree
        cdef Py_ssize_t i, n = tree.n_outputs
        if self.leaf_quantiles is not None:
            settle(grown, self.column_directions)
            for i in range(tree.n_nodes):
                if not tree.nodes[i].cut_away:
                    memcpy(tree.value(i), grown.nodes.value + tree.nodes[i].number * n, n * 8)
        for i in range(grown.nodes.n_nodes * n):
            if not isfinite(grown.nodes.value[i]):
                raise FloatingPointError
        return 0
