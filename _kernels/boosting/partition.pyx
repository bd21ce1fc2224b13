"""Send rows down the growing tree, without branches, and read or change them leaf by leaf."""

from cython.parallel cimport prange
from libc.stdint cimport uint16_t, uint32_t
from libc.string cimport memcpy, memset

from ..common.blocks cimport parts
from ..common.cpu cimport simd_path
from ..common.rng cimport keyed
from ..common.views cimport first

import numpy as np

cdef extern from "boosting/partition.h" nogil:
    void skf_list_set_bits()
    void skf_set_of(const uint8_t*, int64_t, uint8_t*)
    int64_t skf_part(int path, const uint8_t*, const uint8_t*, int32_t*, int64_t, int32_t*)

cdef enum:
    ROWS_PER_THREAD = 1024  # below this, waking the threads costs more than it saves
    STRIP_ROWS = 32768  # a strip's rows and labels stay in the second cache
    STRIPS_PER_THREAD = 32  # at most, as each costs every node two ranges
    SEARCH_ABOVE = 16  # entries a row, from which searching for each row beats marking them

skf_list_set_bits()


cdef Py_ssize_t split_large(
    const uint16_t* bins, const uint8_t* mask, int32_t* rows, Py_ssize_t n, int32_t* right
) noexcept nogil:
    """As partition.h does, for a large feature."""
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
    const int32_t* listed, const uint32_t* bins, Py_ssize_t n_listed, Py_ssize_t offset,
    Py_ssize_t zero, const uint8_t* mask, int32_t* rows, Py_ssize_t n, int32_t* right,
    uint8_t* marks,
) noexcept nogil:
    """As partition.h does, for a feature whose `listed` rows have `bins` and the rest `zero`.

    `bins` are numbered as in a histogram, where the feature's begin at `offset`. `marks` is a byte
    for each row, and is all 0 before and after.
    """
    cdef Py_ssize_t i, n_left = 0, at = lower_bound(listed, n_listed, rows[0])
    cdef Py_ssize_t end = lower_bound(listed, n_listed, rows[n - 1] + 1)
    cdef uint8_t absent = mask[zero]
    cdef uint8_t[32] left_marks
    cdef int32_t row
    if end - at > SEARCH_ABOVE * n:
        for i in range(n):
            row = rows[i]
            rows[n_left] = right[i - n_left] = row
            at += lower_bound(listed + at, end - at - 1, row)
            n_left += mask[bins[at] - offset] if listed[at] == row else absent
        return n_left
    for i in range(at, end):  # 1 for the rows that go the other way than the zeros
        marks[listed[i]] = mask[bins[i] - offset] ^ absent
    memset(left_marks, 0, sizeof(left_marks))
    left_marks[0] = 2 - absent
    n_left = skf_part(simd_path(), marks, left_marks, rows, n, right)
    for i in range(at, end):
        marks[listed[i]] = 0
    return n_left


cdef class Partition:
    def __init__(self, BinnedTable table):
        self.table = table
        self.rows, self.spare = np.empty((2, table.n_rows + 1), np.int32)
        self.marks = np.zeros(table.n_rows + 32 if table.row_starts else 0, np.uint8)
        self.range_memory, self.is_split = np.empty(0, np.int32), np.empty(0, np.uint8)

    cdef int reserve(self, Py_ssize_t n_nodes) except -1:
        if self.range_memory.shape[0] < 4 * self.n_strips * n_nodes:
            self.range_memory = np.resize(self.range_memory, 16 * self.n_strips * n_nodes)
            self.ranges = <Range*>first(self.range_memory)
        if self.is_split.shape[0] < n_nodes:
            self.is_split = np.resize(self.is_split, 4 * n_nodes)
        self.n_nodes, self.is_labelled = n_nodes, False
        return 0

    cdef Py_ssize_t size(self, Py_ssize_t node) noexcept nogil:
        """The number of rows that a node learns from."""
        cdef const Range* ranges = self.ranges + node * 2 * self.n_strips
        cdef Py_ssize_t strip, n = 0
        for strip in range(self.n_strips):
            n += ranges[2 * strip].stop - ranges[2 * strip].start
        return n

    cdef void copy_rows(
        self, Py_ssize_t node, Py_ssize_t skipped, Py_ssize_t n, int32_t* out
    ) noexcept nogil:
        """Write `n` of the rows that a node learns from to `out` (OUT), after skipping some."""
        cdef const Range* part = self.ranges + node * 2 * self.n_strips
        cdef Py_ssize_t taken
        while n:
            taken = min(part.stop - part.start - skipped, n)
            if taken > 0:
                memcpy(out, first(self.rows) + part.start + skipped, taken * sizeof(int32_t))
                out, n = out + taken, n - taken
            skipped = max(-taken, 0)
            part += 2

    cdef void draw_strip(
        self, Py_ssize_t strip, const uint8_t* held_out, double share, uint64_t key,
        Py_ssize_t first_row,
    ) noexcept nogil:
        cdef int32_t start = min(strip * self.strip_rows, self.table.n_rows)
        cdef int32_t stop = min(start + self.strip_rows, self.table.n_rows)
        cdef int32_t row, drawn, end = start
        cdef uint64_t limit = <uint64_t>(share * 4294967296.0)
        cdef int32_t* rows = first(self.rows)
        cdef int32_t* spare = first(self.spare) + start
        if held_out == NULL and share >= 1:
            end = stop
            for row in range(start, stop):
                rows[row] = row
        else:
            for row in range(start, stop):
                drawn = share >= 1 or keyed(key, first_row + row) >> 32 < limit
                if held_out:
                    drawn &= held_out[row] ^ 1
                rows[end] = spare[row - end] = row
                end += drawn
            memcpy(rows + end, spare, (stop - end) * sizeof(int32_t))
        self.ranges[2 * strip], self.ranges[2 * strip + 1] = Range(start, end), Range(end, stop)

    cdef int reset(
        self, const uint8_t* held_out, double share, uint64_t key, Py_ssize_t first_row,
        int n_threads,
    ) except -1:
        """Put all rows in the root. Each that is not held out is learnt with chance `share`."""
        cdef Py_ssize_t strip, each = 1 + self.table.n_rows // (n_threads * STRIP_ROWS)
        self.n_threads = n_threads
        self.n_strips = n_threads * min(each, <Py_ssize_t>STRIPS_PER_THREAD)
        self.strip_rows = parts(self.table.n_rows, self.n_strips)
        self.reserve(1)
        self.is_split[0] = False
        for strip in prange(self.n_strips, nogil=True, schedule="static", num_threads=n_threads):
            self.draw_strip(strip, held_out, share, key, first_row)
        return 0

    cdef void split_lane(
        self, Py_ssize_t lane, const Split* split, const uint8_t* masks, int32_t* right
    ) noexcept nogil:
        cdef Py_ssize_t n_lanes = 2 * self.n_strips, feature = split.feature, n_left = 0, at
        cdef Range whole = self.ranges[split.node * n_lanes + lane]
        cdef Py_ssize_t n = whole.stop - whole.start
        cdef int32_t* rows = first(self.rows) + whole.start
        cdef const uint8_t* mask = masks + split.mask
        cdef Py_ssize_t place = self.table.place[feature]
        cdef const uint8_t* bins
        cdef uint8_t[32] left_bins
        if n and self.table.features.listed[feature]:
            at = self.table.feature_starts[feature]
            n_left = split_listed(
                self.table.feature_rows + at, self.table.feature_bins + at,
                self.table.feature_starts[feature + 1] - at, self.table.features.offsets[feature],
                self.table.features.zeros[feature], mask, rows, n, right, &self.marks[0],
            )
        elif n and place >= self.table.n_dense:
            n_left = split_large(self.table.large_column(place), mask, rows, n, right)
        elif n:
            bins = self.table.by_feature + place * self.table.n_rows
            skf_set_of(mask, self.table.size_at[place], left_bins)
            n_left = skf_part(simd_path(), bins, left_bins, rows, n, right)
        if n_left < n:
            memcpy(rows + n_left, right, (n - n_left) * sizeof(int32_t))
        self.ranges[split.left * n_lanes + lane] = Range(whole.start, whole.start + n_left)
        self.ranges[(split.left + 1) * n_lanes + lane] = Range(whole.start + n_left, whole.stop)

    cdef int split(self, const Split* splits, Py_ssize_t n, const uint8_t* masks) except -1:
        """Apply `n` splits, whose children are the next nodes in order."""
        cdef Py_ssize_t i, lane, thread, n_rows = 0, each = 2 * self.n_strips // self.n_threads
        cdef int32_t* right
        self.reserve(splits[n - 1].left + 2)
        for i in range(n):
            n_rows += self.size(splits[i].node)
            self.is_split[splits[i].node] = True
            self.is_split[splits[i].left] = self.is_split[splits[i].left + 1] = False
        for thread in prange(
            self.n_threads, nogil=True, schedule="static", num_threads=self.n_threads,
            use_threads_if=n_rows > ROWS_PER_THREAD * self.n_threads,
        ):
            right = first(self.spare) + self.ranges[thread * each].start
            for lane in range(thread * each, (thread + 1) * each):
                for i in range(n):
                    self.split_lane(lane, splits + i, masks, right)
        return 0

    cdef void label_strip(self, Py_ssize_t strip) noexcept nogil:
        cdef const int32_t* rows = first(self.rows)
        cdef int32_t* labels = first(self.spare)
        cdef Py_ssize_t node, lane, at
        cdef int32_t label
        cdef Range part
        for node in range(self.n_nodes):
            for lane in range(0 if self.is_split[node] else 2):
                part = self.ranges[(node * self.n_strips + strip) * 2 + lane]
                label = node + lane * self.n_nodes
                for at in range(part.start, part.stop):
                    labels[rows[at]] = label

    cdef const int32_t* labels(self) noexcept nogil:
        """Each row's leaf, plus `n_nodes` if it only follows the tree. Valid until a split.

        With these, what is done to every leaf runs through the rows in their order in memory.
        """
        cdef Py_ssize_t strip
        if not self.is_labelled:
            for strip in prange(self.n_strips, schedule="static", num_threads=self.n_threads):
                self.label_strip(strip)
        self.is_labelled = True
        return first(self.spare)

    cdef int add(
        self, const int32_t[::1] leaves, const double[:, ::1] steps, double[:, ::1] raw
    ) except -1:
        """Add each leaf's `steps`, (leaves, values), to `raw` (IN, OUT), (values, rows)."""
        cdef Py_ssize_t i, k, strip, start, n_values = steps.shape[1]
        cdef double[:, ::1] by_label = np.zeros((n_values, 2 * self.n_nodes))
        cdef const int32_t* labels
        with nogil:
            for k in range(n_values):
                for i in range(leaves.shape[0]):
                    by_label[k, leaves[i]] = by_label[k, leaves[i] + self.n_nodes] = steps[i, k]
            labels = self.labels()
            for strip in prange(self.n_strips, schedule="static", num_threads=self.n_threads):
                start = strip * self.strip_rows
                for k in range(n_values if start < raw.shape[1] else 0):
                    add_steps(
                        &by_label[k, 0], labels + start,
                        min(self.strip_rows, raw.shape[1] - start), &raw[k, start],
                    )
        return 0

    cdef object weigh(self, const int32_t[::1] nodes, const int64_t[::1] weight):
        """The sum of `weight` (1 for None) over the rows that each node learns from."""
        cdef Py_ssize_t i, at, strip, n = nodes.shape[0]
        if weight is None:
            return np.array([self.size(nodes[i]) for i in range(n)], np.int64)
        cdef int64_t[:, ::1] totals = np.empty((self.n_strips, n), np.int64)
        cdef int64_t total
        cdef Range part
        for strip in prange(
            self.n_strips, nogil=True, schedule="static", num_threads=self.n_threads
        ):
            for i in range(n):
                part, total = self.ranges[(nodes[i] * self.n_strips + strip) * 2], 0
                for at in range(part.start, part.stop):
                    total = total + weight[self.rows[at]]
                totals[strip, i] = total
        return totals.base.sum(axis=0)


cdef inline void add_steps(
    const double* steps, const int32_t* labels, Py_ssize_t n, double* raw
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        raw[i] += steps[labels[i]]
