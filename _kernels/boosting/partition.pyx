"""Send rows down the growing tree, without branches, and read or change them leaf by leaf."""

from cython.parallel cimport prange
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

from ..common.blocks cimport optional
from ..common.rng cimport keyed, mix
from ..common.table cimport address

import numpy as np

cdef enum:
    ROWS_PER_THREAD = 1024  # below this, waking the threads costs more than it saves
    SEARCH_ABOVE = 16  # entries a row, from which searching for each row beats a merge
    LOOK_AHEAD = 64  # rows past the end that a prefetch may read

cdef struct Residual:
    double value
    int64_t weight


cdef Py_ssize_t split_dense(
    const uint8_t* bins, const uint8_t* mask, int32_t* rows, Py_ssize_t n, int32_t* right
) noexcept nogil:
    """Keep the rows that go left in place, and move the others to `right`; count the first."""
    cdef Py_ssize_t i, n_left = 0
    cdef int32_t row
    for i in range(n):
        row = rows[i]
        rows[n_left] = right[i - n_left] = row
        n_left += mask[bins[row]]
    return n_left


cdef inline Py_ssize_t lower_bound(const int32_t* rows, Py_ssize_t n, int32_t row) noexcept nogil:
    cdef Py_ssize_t half, at = 0
    while n > 1:
        half = n >> 1
        at += half * (rows[at + half - 1] < row)
        n -= half
    return at + 1 if n and rows[at] < row else at


cdef Py_ssize_t split_listed(
    const int32_t* listed, const uint16_t* bins, Py_ssize_t n_listed, Py_ssize_t zero,
    const uint8_t* mask, int32_t* rows, Py_ssize_t n, int32_t* right,
) noexcept nogil:
    """As `split_dense`, for a feature whose `listed` rows have `bins` and the rest bin `zero`."""
    cdef Py_ssize_t at = lower_bound(listed, n_listed, rows[0])
    cdef Py_ssize_t end = lower_bound(listed, n_listed, rows[n - 1] + 1)
    cdef Py_ssize_t i = 0, n_left = 0, reached, found, absent = mask[zero]
    cdef int32_t row, other
    cdef bint search = end - at > SEARCH_ABOVE * n
    while i < n and at < end:
        row = rows[i]
        if search:
            at += lower_bound(listed + at, end - at - 1, row)
        other = listed[at]
        reached, found = (row <= other) | search, row == other
        rows[n_left] = right[i - n_left] = row
        n_left += reached & (mask[bins[at]] if found else absent)
        i += reached
        at += other <= row
    for i in range(i, n):
        rows[n_left] = right[i - n_left] = rows[i]
        n_left += absent
    return n_left


cdef double weighted_quantile(
    Residual* items, Py_ssize_t n, double target
) noexcept nogil:
    """The least value with `target` weight at or below it; midway to the next if it has just that.

    Quickselect, in three parts so that ties cost nothing.
    """
    cdef Py_ssize_t i, low, high
    cdef int64_t below, equal, before = 0
    cdef double pivot, above = NAN
    cdef uint64_t state = n
    while True:
        state = mix(state + 1)
        pivot = items[state % <uint64_t>n].value
        i, low, high, below, equal = 0, 0, n, 0, 0
        while i < high:
            if items[i].value > pivot:
                high -= 1
                items[i], items[high] = items[high], items[i]
                continue
            if items[i].value < pivot:
                below += items[i].weight
                items[i], items[low] = items[low], items[i]
                low += 1
            else:
                equal += items[i].weight
            i += 1
        if low and before + below >= target:
            n, above = low, pivot
        elif high < n and before + below + equal < target:
            items, n, before = items + high, n - high, before + below + equal
        else:
            break
    if before + below + equal != target:
        return pivot
    for i in range(high, n):
        above = above if above <= items[i].value else items[i].value
    return pivot / 2 + above / 2 if above == above else pivot


cdef class Partition:
    def __init__(self, BinnedTable table, int n_threads):
        self.table, self.n_strips = table, n_threads
        self.buffers = np.zeros((2, table.n_rows + LOOK_AHEAD), np.int32)
        self.rows = <int32_t*>address(self.buffers)
        self.spare = self.rows + table.n_rows + LOOK_AHEAD
        self.reserve(64)

    def __dealloc__(self):
        free(self.ranges)

    def reserve(self, Py_ssize_t n_nodes):
        cdef void* moved = realloc(self.ranges, n_nodes * 2 * self.n_strips * sizeof(Range))
        if moved == NULL:
            raise MemoryError
        self.ranges, self.capacity = <Range*>moved, n_nodes

    cdef Py_ssize_t size(self, Py_ssize_t node) noexcept nogil:
        """The number of rows that a node learns from."""
        cdef const Range* ranges = self.ranges + node * 2 * self.n_strips
        cdef Py_ssize_t strip, n = 0
        for strip in range(self.n_strips):
            n += ranges[2 * strip].stop - ranges[2 * strip].start
        return n

    cdef void draw_strip(
        self, Py_ssize_t strip, const uint8_t* held_out, double share, uint64_t key,
        Py_ssize_t first_row,
    ) noexcept nogil:
        cdef Py_ssize_t start = self.table.n_rows * strip // self.n_strips
        cdef Py_ssize_t stop = self.table.n_rows * (strip + 1) // self.n_strips
        cdef Py_ssize_t row, drawn, end = start
        cdef uint64_t limit = <uint64_t>(share * 4294967296.0)
        cdef int32_t* rows = self.rows
        cdef int32_t* spare = self.spare + start
        if held_out == NULL and share >= 1:
            end = stop
            for row in range(start, stop):
                rows[row] = <int32_t>row
        else:
            for row in range(start, stop):
                drawn = keyed(key, first_row + row) >> 32 < limit
                if held_out:
                    drawn &= held_out[row] ^ 1
                rows[end] = spare[row - end] = <int32_t>row
                end += drawn
            memcpy(rows + end, spare, (stop - end) * sizeof(int32_t))
        self.ranges[2 * strip], self.ranges[2 * strip + 1] = Range(start, end), Range(end, stop)

    def reset(self, held_out, double share, uint64_t key, Py_ssize_t first_row):
        """Put all rows in the root. Each that is not held out is learnt with chance `share`."""
        cdef const uint8_t* held = <const uint8_t*>optional(held_out)
        cdef Py_ssize_t strip
        for strip in prange(self.n_strips, nogil=True, num_threads=self.n_strips):
            self.draw_strip(strip, held, share, key, first_row)

    cdef void split_lane(
        self, Py_ssize_t lane, const int32_t* split, const uint8_t* masks
    ) noexcept nogil:
        cdef Py_ssize_t n_lanes = 2 * self.n_strips, feature = split[2], n_left = 0, at
        cdef Range whole = self.ranges[split[0] * n_lanes + lane]
        cdef Py_ssize_t n = whole.stop - whole.start
        cdef int32_t* rows = self.rows + whole.start
        cdef int32_t* right = self.spare + self.ranges[lane & ~1].start
        if n and self.table.features.listed[feature]:
            at = self.table.feature_starts[feature]
            n_left = split_listed(
                self.table.feature_rows + at, self.table.feature_bins + at,
                self.table.feature_starts[feature + 1] - at, self.table.features.zeros[feature],
                masks + split[3], rows, n, right,
            )
        elif n:
            at = self.table.place[feature] * self.table.n_rows
            n_left = split_dense(self.table.by_feature + at, masks + split[3], rows, n, right)
        memcpy(rows + n_left, right, (n - n_left) * sizeof(int32_t))
        self.ranges[split[1] * n_lanes + lane] = Range(whole.start, whole.start + n_left)
        self.ranges[(split[1] + 1) * n_lanes + lane] = Range(whole.start + n_left, whole.stop)

    def split(self, splits, masks):
        """Apply int32 rows of (node, left child, feature, start in `masks`), the children rising.

        From that start, `masks` has a byte for each of the feature's bins: 1 for left, 0 for right.
        """
        cdef const int32_t* split = <const int32_t*>address(splits)
        cdef const uint8_t* mask = <const uint8_t*>address(masks)
        cdef Py_ssize_t i, strip, n_rows = 0, n = len(splits)
        if split[4 * n - 3] + 2 > self.capacity:
            self.reserve(2 * (split[4 * n - 3] + 2))
        for i in range(n):
            n_rows += self.size(split[4 * i])
        for strip in prange(
            self.n_strips, nogil=True, schedule="static", num_threads=self.n_strips,
            use_threads_if=n_rows > ROWS_PER_THREAD * self.n_strips,
        ):
            for i in range(n):
                self.split_lane(2 * strip, split + 4 * i, mask)
                self.split_lane(2 * strip + 1, split + 4 * i, mask)

    def add(self, nodes, steps, raw, Py_ssize_t output):
        """Add each node's row of `steps` to its rows' scores, from row `output` of `raw` on."""
        cdef const int32_t* node = <const int32_t*>address(nodes)
        cdef const double* step = <const double*>address(steps)
        cdef double* scores = <double*>address(raw) + output * self.table.n_rows
        cdef Py_ssize_t i, k, lane, strip, n = len(nodes), n_values = steps.shape[1]
        for strip in prange(self.n_strips, nogil=True, num_threads=self.n_strips):
            for k in range(n_values):
                for i in range(n):
                    for lane in range(2 * strip, 2 * strip + 2):
                        add_step(
                            self.rows, self.ranges[node[i] * 2 * self.n_strips + lane],
                            step[i * n_values + k], scores + k * self.table.n_rows,
                        )

    def weigh(self, nodes, weight):
        """The sum of the integer `weight` (1 for None) over the rows each node learns from."""
        cdef const int32_t* node = <const int32_t*>address(nodes)
        cdef Py_ssize_t i, at, strip, n = len(nodes)
        if weight is None:
            return np.array([self.size(node[i]) for i in range(n)], np.int64)
        cdef const int64_t* w = <const int64_t*>address(weight)
        cdef Range part
        totals = np.zeros((self.n_strips, n), np.int64)
        cdef int64_t* total = <int64_t*>address(totals)
        cdef int64_t held
        for strip in prange(self.n_strips, nogil=True, num_threads=self.n_strips):
            for i in range(n):
                part, held = self.ranges[(node[i] * self.n_strips + strip) * 2], 0
                for at in range(part.start, part.stop):
                    held = held + w[self.rows[at]]
                total[strip * n + i] = held
        return totals.sum(axis=0)

    def quantiles(self, nodes, y, raw, weight, shares):
        """Quantiles of y - raw in the rows that disjoint nodes learn from, (nodes, shares).

        `weight` is integer, or None. A node without rows gets NaN.
        """
        cdef const int32_t* node = <const int32_t*>address(nodes)
        cdef const double* target = <const double*>address(y)
        cdef const double* score = <const double*>address(raw)
        cdef const int64_t* w = <const int64_t*>optional(weight)
        cdef const double* share = <const double*>address(shares)
        cdef Py_ssize_t i, k, at, row, size, strip, n = len(nodes), n_shares = len(shares)
        cdef int64_t total
        cdef Range part
        starts = np.cumsum([0, *[self.size(node[i]) for i in range(n)]], dtype=np.int64)
        residuals, quantiles = np.empty((starts[n], 2)), np.empty((n, n_shares))
        cdef const int64_t* start = <const int64_t*>address(starts)
        cdef Residual* all_items = <Residual*>address(residuals)
        cdef Residual* items
        cdef double* out = <double*>address(quantiles)
        for i in prange(n, nogil=True, schedule="dynamic", num_threads=self.n_strips):
            items, size, total = all_items + start[i], 0, 0
            for strip in range(self.n_strips):
                part = self.ranges[(node[i] * self.n_strips + strip) * 2]
                for at in range(part.start, part.stop):
                    row = self.rows[at]
                    items[size] = Residual(target[row] - score[row], w[row] if w else 1)
                    total = total + items[size].weight
                    size = size + 1
            for k in range(n_shares):
                out[i * n_shares + k] = (
                    weighted_quantile(items, size, share[k] * total) if size else NAN
                )
        return quantiles


cdef inline void add_step(const int32_t* rows, Range part, double step, double* raw) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(part.start, part.stop):
        raw[rows[at]] += step
