"""Share out the search of a batch of leaves: subtract siblings, draw features, and find cuts."""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int8_t
from libc.string cimport memcpy, memset

from ..common.views cimport first
from ..data.binning cimport Features, read_bins
from .newton cimport solve
from .small_leaves cimport SmallLeaf
from .splitting cimport (
    mark_left, may_split, scratch_in, scratch_size, search_span, try_mask, whole_span,
)
from .sums cimport Layout, count_of, read_layout, subtract_sums

import numpy as np

cdef enum:
    SUMS_PER_THREAD = 1500  # in the batch's histograms, that repay waking a thread
    SUMS_PER_PART = 16384  # so that a part is searched while its subtraction is in cache
    TASKS_PER_THREAD = 6
    BATCH_BYTES = 1 << 24  # of the masks and the drawn features of a batch


cdef inline Cut no_cut() noexcept nogil:
    return Cut(-INFINITY, -INFINITY, 0, 0, False)


cdef void spread_mask(const Span* span, bint is_categorical, uint8_t* mask) noexcept nogil:
    """Turn the mask (IN, OUT) of a span that leaves bins out into that of all the feature's."""
    cdef Py_ssize_t i, start, stop
    cdef uint8_t goes_left, next_goes_left = 0
    for i in range(span.n_bins - 1, 0, -1):
        start, stop, goes_left = span.numbers[i], span.numbers[i + 1], mask[i]
        if stop > start + 1:  # empty bins, which go right unless they lie below the threshold
            memset(mask + start + 1, next_goes_left and not is_categorical, stop - start - 1)
        mask[start] = next_goes_left = goes_left


cdef class SplitFinder:
    def __init__(self, bins, layout, rules, int n_threads):
        cdef Search* search = &self.search
        read_bins(bins, &search.features)
        search.newton.layout = read_layout(layout)
        search.newton.limits.min_rows = rules.min_rows
        search.newton.bounded = rules.bounded
        search.directions = first[int8_t](rules.directions)
        search.n_drawn_cuts, search.sharp_lead = rules.n_drawn_cuts, rules.sharp_lead
        search.level_cost = rules.level_cost
        search.any_gain = rules.any_gain
        search.few_levels, search.free_levels = rules.few_levels, rules.free_levels
        search.min_level_rows, search.level_smoothing = rules.min_level_rows, rules.level_smoothing
        self.owners = bins, rules
        self.oblivious, self.draws = rules.oblivious, FeatureDraws(bins.n_features, rules)
        cdef Py_ssize_t widest = search.features.widest, width = layout.width
        self.max_batch = rules.max_leaves if self.oblivious else 2 + BATCH_BYTES // (
            widest + bins.n_features
        )
        self.scratch_memory = np.empty((n_threads, scratch_size(widest, width) + 16))
        self.small_histograms = np.empty((n_threads, 2, (1 + widest) * width + 8), np.int64)
        self.small_numbers = np.empty((n_threads, 2, widest + 16), np.int32)
        self.draw_memory = np.empty((n_threads, bins.n_features * 5 // 4 + 32), np.int32)
        self.batch_memory = np.empty(0, np.uint8)

    cdef Scratch scratch(self, Py_ssize_t thread) noexcept nogil:
        return scratch_in(
            &self.scratch_memory[thread, 0], self.search.features.widest,
            self.search.newton.layout.width,
        )

    cdef const uint8_t* drawn_by(self, const Path* paths, Py_ssize_t node, uint64_t key) noexcept:
        """The features that a leaf will draw, or NULL for all. Valid until the next search."""
        cdef int32_t* work = &self.draw_memory[0, 0]
        return self.draws.draw(
            paths, node, key, <uint8_t*>(work + self.search.features.n_features), work
        )

    cdef Py_ssize_t feature_at(self, Py_ssize_t part) noexcept nogil:
        """Where a part begins, when the features are cut into parts of equally many bins."""
        cdef Py_ssize_t middle, low = 0, high = self.search.features.n_features
        cdef Py_ssize_t wanted = self.search.features.n_bins * part // self.n_parts
        while low < high:
            middle = (low + high) // 2
            if self.search.features.offsets[middle] < wanted:
                low = middle + 1
            else:
                high = middle
        return low

    cdef void score(self, Leaf* leaf, LeafSearch* job, Scratch* scratch) noexcept nogil:
        """Take note of a leaf's total, and of its score without a split."""
        cdef Py_ssize_t width = self.search.newton.layout.width
        memcpy(job.sums, leaf.histogram, width * sizeof(int64_t))
        leaf.score = solve(&self.search.newton, leaf, job.sums, scratch.work, scratch.work + width)
        if not count_of(&self.search.newton.layout, job.sums):  # the subsample is empty
            job.wanted = False

    cdef void search_part(
        self, const Leaf* leaves, const LeafSearch* jobs, Py_ssize_t n, Py_ssize_t part, Cut* cuts,
        Py_ssize_t thread,
    ) noexcept nogil:
        """One part of the features, in siblings or an oblivious layer; `cuts` is [leaf][part]."""
        cdef const Search* search = &self.search
        cdef Py_ssize_t low = self.feature_at(part), high = self.feature_at(part + 1)
        cdef Py_ssize_t i, feature, width = search.newton.layout.width
        cdef Py_ssize_t start = search.features.offsets[low] * width
        cdef Py_ssize_t size = search.features.offsets[high] * width - start
        cdef Scratch scratch = self.scratch(thread)
        cdef Py_ssize_t n_leaves = n if self.oblivious else 1
        cdef Span span
        cdef Cut best
        for i in range(n):
            if jobs[i].derived:
                subtract_sums(leaves[i].histogram + start, leaves[i - 1].histogram + start, size)
        for i in range(1 if self.oblivious else n):
            best = no_cut()
            for feature in range(low, high if jobs[i].wanted or n_leaves > 1 else 0):
                if jobs[i].drawn and not jobs[i].drawn[feature]:
                    continue
                span = whole_span(&search.features, feature)
                if may_split(search, leaves + i, n_leaves, &span):
                    search_span(search, leaves + i, n_leaves, &span, &scratch, &best)
            cuts[i * self.n_parts + part] = best

    cdef void search_small(
        self, SmallLeaves small, Leaf* leaf, LeafSearch* job, const Path* paths, uint8_t* mask,
        Py_ssize_t thread,
    ) noexcept nogil:
        """All of the job of a small leaf. The bins of its best feature are kept as it goes on."""
        cdef const Search* search = &self.search
        cdef Py_ssize_t free = 0, n_features = search.features.n_features
        cdef int32_t* work = &self.draw_memory[thread, 0]
        cdef Scratch scratch = self.scratch(thread)
        cdef Span span, best_span
        cdef double rank
        job.drawn = self.draws.draw(paths, job.node, leaf.key, <uint8_t*>(work + n_features), work)
        leaf.histogram = &self.small_histograms[thread, 0, 0]
        cdef SmallLeaf rows = small.open(job.node, job.drawn, thread, leaf.histogram)
        self.score(leaf, job, &scratch)
        memcpy(&self.small_histograms[thread, 1, 0], job.sums, search.newton.layout.width * 8)
        job.cut = no_cut()
        while small.read_feature(
            &rows, &span, &self.small_numbers[thread, free, 0], leaf.histogram
        ):
            rank = job.cut.rank
            if job.wanted and may_split(search, leaf, 1, &span):
                search_span(search, leaf, 1, &span, &scratch, &job.cut)
            if job.cut.rank > rank:
                best_span, free = span, 1 - free
                leaf.histogram = &self.small_histograms[thread, free, 0]
        if job.cut.rank > -INFINITY:
            leaf.histogram = &self.small_histograms[thread, 1 - free, 0]
            self.describe(leaf, job, 1, &best_span, mask, &scratch)
            spread_mask(&best_span, search.features.categorical[best_span.feature], mask)
            if not search.features.categorical[best_span.feature]:
                job.cut.last = best_span.numbers[job.cut.last]

    cdef void describe(
        self, const Leaf* leaves, LeafSearch* jobs, Py_ssize_t n, const Span* span, uint8_t* mask,
        Scratch* scratch,
    ) noexcept nogil:
        """Give the cut of the first job, with its `mask` (OUT) and sums, to `n` leaves."""
        cdef Py_ssize_t i, width = self.search.newton.layout.width
        cdef Cut cut = jobs[0].cut
        cdef const Layout* layout = &self.search.newton.layout
        cdef bint is_free = mark_left(&self.search, leaves, n, span, &cut, scratch, mask)
        cdef bint is_set = self.search.features.categorical[cut.feature]
        cdef int64_t lead = 0  # of the left side, in rows
        for i in range(n):
            jobs[i].cut, jobs[i].mask = cut, mask
            jobs[i].cut.gain = try_mask(
                &self.search, leaves + i, span, mask, span.n_bins if is_set else cut.last + 1,
                scratch, jobs[i].sums + width,
            )
            lead += 2 * count_of(layout, jobs[i].sums + width) - count_of(layout, jobs[i].sums)
        if is_free:  # missing values go with most of the rows
            mask[0] = lead > 0

    cdef void conclude(
        self, const Leaf* leaves, LeafSearch* jobs, Py_ssize_t n, Py_ssize_t i, Py_ssize_t thread
    ) noexcept nogil:
        """Choose the best of the parts' cuts for job `i`, which stands for `n` leaves."""
        cdef const Cut* cuts = self.cuts + i * self.n_parts
        cdef Scratch scratch = self.scratch(thread)
        cdef Py_ssize_t part
        for part in range(self.n_parts):
            if cuts[part].rank > jobs[i].cut.rank:
                jobs[i].cut = cuts[part]
        if jobs[i].cut.rank == -INFINITY:
            return
        cdef Span span = whole_span(&self.search.features, jobs[i].cut.feature)
        self.describe(
            leaves + i, jobs + i, n, &span, self.masks + i * self.search.features.widest, &scratch
        )

    cdef int find_cuts(
        self, Leaf* leaves, LeafSearch* jobs, Py_ssize_t n, const Path* paths, SmallLeaves small,
        int n_threads,
    ) except -1:
        """Finish the histograms, and fill in the leaves' scores and the jobs' results."""
        cdef const Features* features = &self.search.features
        cdef Py_ssize_t i, task, part, size, n_large = 0, n_tasks = 0, n_concluded = 0
        cdef Py_ssize_t width = self.search.newton.layout.width, n_sums = features.n_bins * width
        cdef Py_ssize_t n_searches = 1 if self.oblivious else n
        cdef bint is_shared = n_threads > 1 and n * n_sums > SUMS_PER_THREAD * n_threads
        for i in range(n_searches):
            n_large += not (jobs[i].is_small or jobs[i].derived)
        self.n_parts = max(
            1 + n_sums // SUMS_PER_PART, is_shared * TASKS_PER_THREAD * n_threads // max(n_large, 1)
        )
        cdef Py_ssize_t n_cuts = n_searches * self.n_parts
        size = n_cuts * (sizeof(Cut) + sizeof(Task)) + n_searches * (
            features.widest + features.n_features
        )
        if self.batch_memory.shape[0] < size:
            self.batch_memory = np.empty(2 * size, np.uint8)
        self.cuts = <Cut*>first(self.batch_memory)
        cdef Task* tasks = <Task*>(self.cuts + n_cuts)
        self.masks = <uint8_t*>(tasks + n_cuts)
        cdef uint8_t* drawn = self.masks + n_searches * features.widest
        cdef Scratch scratch = self.scratch(0)
        with nogil:
            for i in range(n):
                jobs[i].cut = no_cut()
                if jobs[i].is_small:
                    continue
                if jobs[i].derived:
                    subtract_sums(leaves[i].histogram, leaves[i - 1].histogram, width)
                self.score(leaves + i, jobs + i, &scratch)
                if i < n_searches:
                    jobs[i].drawn = self.draws.draw(
                        paths, jobs[i].node, leaves[i].key, drawn + i * features.n_features,
                        &self.draw_memory[0, 0],
                    )
                    n_concluded += 1
            for i in range(n_searches):
                size = 1 if jobs[i].is_small else 0 if jobs[i].derived else self.n_parts
                for part in range(size):
                    tasks[n_tasks] = Task(i, part)
                    n_tasks += 1
            for task in prange(
                n_tasks, schedule="dynamic", num_threads=n_threads,
                use_threads_if=is_shared and n_tasks > 1,
            ):
                i = tasks[task].job
                if jobs[i].is_small:
                    self.search_small(
                        small, leaves + i, jobs + i, paths, self.masks + i * features.widest,
                        threadid(),
                    )
                else:
                    size = n if self.oblivious else 1 + (i + 1 < n and jobs[i + 1].derived)
                    self.search_part(
                        leaves + i, jobs + i, size, tasks[task].part,
                        self.cuts + i * self.n_parts, threadid(),
                    )
            for i in prange(
                n_searches, schedule="dynamic", num_threads=n_threads,
                use_threads_if=n_concluded > 1 and (
                    n_concluded * features.widest * width > 4 * SUMS_PER_THREAD
                ),
            ):
                if not jobs[i].is_small:
                    self.conclude(leaves, jobs, n if self.oblivious else 1, i, threadid())
        return 0
