"""Share out the search of a batch of leaves: subtract siblings, draw features, and find cuts."""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from ..data.binning cimport read_bins
from .newton cimport solve
from ..common.rng cimport below, draw
from .splitting cimport mark_left, scratch_in, scratch_size, search_features, try_mask
from .sums cimport read_layout, subtract_sums
from ..common.table cimport address

import numpy as np

cdef enum:
    SUMS_PER_THREAD = 1500  # in the batch's histograms, that repay waking a thread
    SUMS_PER_PART = 16384  # so that a part is searched while its subtraction is in cache
    TASKS_PER_THREAD = 3


cdef void draw_features(
    uint8_t* drawn, Py_ssize_t n, Py_ssize_t n_drawn, uint64_t state
) noexcept nogil:
    """Mark `n_drawn` of `n` at random, by Floyd's method."""
    cdef Py_ssize_t j, pick
    memset(drawn, 0, n)
    for j in range(n - n_drawn, n):
        pick = below(<uint32_t>draw(&state), j + 1)
        drawn[j if drawn[pick] else pick] = 1


cdef class SplitFinder:
    def __init__(self, bins, layout, rules, int n_threads):
        cdef Search* search = &self.search
        read_bins(bins, &search.features)
        search.newton.layout = read_layout(layout)
        search.newton.limits.min_rows = rules.min_rows
        search.newton.bounded = rules.bounded
        search.directions = <const int8_t*>address(rules.directions)
        search.n_drawn_cuts, search.sharp_lead = rules.n_drawn_cuts, rules.sharp_lead
        search.level_cost = rules.level_cost
        search.any_gain = rules.any_gain
        search.few_levels, search.free_levels = rules.few_levels, rules.free_levels
        search.min_level_rows, search.level_smoothing = rules.min_level_rows, rules.level_smoothing
        self.oblivious, self.n_drawn, self.n_threads = rules.oblivious, rules.n_drawn, n_threads
        self.widest = np.diff(bins.offsets).max(initial=1)
        self.scratch_step = scratch_size(self.widest, layout.width) + 16
        memory = np.empty(n_threads * self.scratch_step)
        self.memory = <double*>address(memory)
        self.owners = bins, rules, memory
        self.mask_array = np.empty(0, np.uint8)

    cdef Scratch scratch(self, Py_ssize_t thread) noexcept nogil:
        return scratch_in(
            self.memory + thread * self.scratch_step, self.widest, self.search.newton.layout.width
        )

    cdef Py_ssize_t feature_at(self, Py_ssize_t part, Py_ssize_t n_parts) noexcept nogil:
        """Where a part begins, when the features are cut into parts of equally many bins."""
        cdef Py_ssize_t middle, low = 0, high = self.search.features.n_features
        cdef Py_ssize_t wanted = self.search.features.n_bins * part // n_parts
        while low < high:
            middle = (low + high) // 2
            if self.search.features.offsets[middle] < wanted:
                low = middle + 1
            else:
                high = middle
        return low

    cdef void search_part(
        self, const Leaf* leaves, const Job* jobs, Py_ssize_t n, Py_ssize_t part,
        Py_ssize_t n_parts, const uint8_t* drawn, Cut* cuts, Py_ssize_t thread,
    ) noexcept nogil:
        """One part of the features, in siblings or an oblivious layer; `cuts` is [leaf][part]."""
        cdef const Search* search = &self.search
        cdef Py_ssize_t first = self.feature_at(part, n_parts)
        cdef Py_ssize_t last = self.feature_at(part + 1, n_parts)
        cdef Py_ssize_t i, width = search.newton.layout.width
        cdef Py_ssize_t start = search.features.offsets[first] * width
        cdef Py_ssize_t size = search.features.offsets[last] * width - start
        cdef Scratch scratch = self.scratch(thread)
        cdef Cut best
        for i in range(n):
            if jobs[i].derived:
                subtract_sums(leaves[i].histogram + start, leaves[i - 1].histogram + start, size)
        for i in range(1 if self.oblivious else n):
            best = Cut(-INFINITY, -INFINITY, 0, 0, False)
            if jobs[i].wanted or self.oblivious:
                search_features(
                    search, leaves + i, n if self.oblivious else 1, first, last,
                    drawn + i * search.features.n_features if drawn else NULL, &scratch, &best,
                )
            cuts[i * n_parts + part] = best

    cdef int find_cuts(self, Leaf* leaves, Job* jobs, Py_ssize_t n) except -1:
        """Finish the histograms, and fill in the leaves' scores and the jobs' results."""
        cdef Py_ssize_t i, task, part, size, n_features = self.search.features.n_features
        cdef Py_ssize_t width = self.search.newton.layout.width
        cdef Py_ssize_t n_sums = self.search.features.n_bins * width
        cdef Py_ssize_t n_searches = 1 if self.oblivious else n
        cdef int n_threads = self.n_threads if n * n_sums > SUMS_PER_THREAD * self.n_threads else 1
        cdef Py_ssize_t n_parts = max(
            1 + n_sums // SUMS_PER_PART,
            (n_threads > 1) * 2 * TASKS_PER_THREAD * n_threads // n_searches,
        )
        cdef Scratch scratch = self.scratch(0)
        cdef bint drawing = self.n_drawn < n_features
        buffer = np.empty(n_searches * (n_parts * sizeof(Cut) + drawing * n_features), np.uint8)
        cdef Cut* cuts = <Cut*>address(buffer)
        cdef uint8_t* drawn = <uint8_t*>(cuts + n_searches * n_parts) if drawing else NULL
        with nogil:
            for i in range(n):
                if jobs[i].derived:
                    subtract_sums(leaves[i].histogram, leaves[i - 1].histogram, width)
                leaves[i].score = solve(
                    &self.search.newton, leaves + i, leaves[i].histogram, scratch.work,
                    scratch.work + width,
                )
            for i in range(n_searches if drawing else 0):
                draw_features(drawn + i * n_features, n_features, self.n_drawn, leaves[i].key)
            for task in prange(n_searches * n_parts, schedule="dynamic", num_threads=n_threads):
                i, part = task // n_parts, task % n_parts
                if not jobs[i].derived:
                    size = n if self.oblivious else 1 + (i + 1 < n and jobs[i + 1].derived)
                    self.search_part(
                        leaves + i, jobs + i, size, part, n_parts,
                        drawn + i * n_features if drawing else NULL, cuts + i * n_parts, threadid(),
                    )
            for i in range(n_searches):
                jobs[i].cut = cuts[i * n_parts]
                for part in range(1, n_parts):
                    if cuts[i * n_parts + part].rank > jobs[i].cut.rank:
                        jobs[i].cut = cuts[i * n_parts + part]
        return self.describe_cuts(leaves, jobs, n)

    cdef int describe_cuts(self, const Leaf* leaves, Job* jobs, Py_ssize_t n) except -1:
        cdef Py_ssize_t i, feature, before = self.n_mask_bytes
        cdef const int64_t* offsets = self.search.features.offsets
        cdef Py_ssize_t n_searches = 1 if self.oblivious else n
        for i in range(n_searches):
            jobs[i].mask, feature = self.n_mask_bytes, jobs[i].cut.feature
            if jobs[i].cut.rank > -INFINITY:
                self.n_mask_bytes += offsets[feature + 1] - offsets[feature]
        if self.n_mask_bytes > self.mask_capacity:
            self.mask_array = np.resize(self.mask_array, 2 * self.n_mask_bytes)
            self.masks = <uint8_t*>address(self.mask_array)
            self.mask_capacity = len(self.mask_array)
        for i in prange(
            n_searches, nogil=True, schedule="dynamic", num_threads=self.n_threads,
            use_threads_if=n_searches > 1 and self.n_mask_bytes - before > 2 * SUMS_PER_THREAD,
        ):
            self.describe(leaves + i, jobs + i, n if self.oblivious else 1, threadid())
        return 0

    cdef void describe(
        self, const Leaf* leaves, Job* jobs, Py_ssize_t n, Py_ssize_t thread
    ) noexcept nogil:
        """Give the cut of the first job, with its mask and sums, to `n` leaves."""
        cdef Scratch scratch = self.scratch(thread)
        cdef Cut cut = jobs[0].cut
        cdef uint8_t* mask = self.masks + jobs[0].mask
        cdef Py_ssize_t i
        if cut.rank > -INFINITY:
            mark_left(&self.search, leaves, n, &cut, &scratch, mask)
        for i in range(n):
            jobs[i].cut, jobs[i].mask = cut, jobs[0].mask
            if cut.rank > -INFINITY:
                jobs[i].cut.gain = try_mask(
                    &self.search, leaves + i, cut.feature, mask, &scratch, jobs[i].left
                )
