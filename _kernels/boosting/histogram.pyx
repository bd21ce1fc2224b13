"""Sum the rows' integer gradients by bin. Integer sums are the same in any order."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ..data.binning cimport BinnedTable
from ..common.blocks cimport parts
from ..common.cpu cimport prefetch, vectorised
from .partition cimport Partition, Range
from .sums cimport add_sums
from ..common.table cimport address

import numpy as np

cdef extern from "boosting/histogram.h" nogil:
    ctypedef long long Pair "skf_pair"
    void skf_spread_avx2(int64_t*, const uint32_t*, int64_t, const int64_t*, int64_t)
    void skf_spread_portable(int64_t*, const uint32_t*, int64_t, const int64_t*, int64_t)

cdef enum:
    AHEAD = 24  # rows between a prefetch and its use
    BLOCK = 2048  # rows gathered, and then counted for a few features at a time
    PANEL = BLOCK + 8  # a block's words for 8 features; the excess spreads panels over the cache
    PANELS = 4
    CACHED_BINS = 1536  # a histogram this small stays in the first cache without blocks
    MIN_BLOCK = 384  # rows that repay loading each feature's bins into that cache
    CHUNK = 256  # dense features spread at once
    STEPS_PER_THREAD = 8192  # additions that repay waking a thread


cdef inline void add_rows(
    Pair* histogram, const uint32_t* offsets, const uint8_t* bins, Py_ssize_t n_dense,
    const Pair* sums, const int32_t* rows, Py_ssize_t n,
) noexcept nogil:
    """Row by row, through all the dense features."""
    cdef Py_ssize_t i, j, k
    cdef const uint8_t* row
    cdef Pair pair, total = histogram[0]
    for i in range(n):
        prefetch(bins + rows[i + AHEAD] * n_dense)
        prefetch(sums + rows[i + AHEAD])
        row, pair = bins + rows[i] * n_dense, sums[rows[i]]
        total += pair
        for j in range(0, n_dense - 3, 4):
            for k in range(4):
                histogram[<Py_ssize_t>offsets[j + k] + row[j + k]] += pair
        for j in range(n_dense & ~3, n_dense):
            histogram[<Py_ssize_t>offsets[j] + row[j]] += pair
    histogram[0] = total


cdef inline void add_features(
    Pair* histogram, const uint32_t* offsets, Py_ssize_t n_features, const uint8_t* bins,
    Py_ssize_t row_step, Py_ssize_t feature_step, const Pair* sums, Py_ssize_t n,
) noexcept nogil:
    """Consecutive rows, for so few features that their bins stay in the first cache."""
    cdef Pair* starts[4]
    cdef Py_ssize_t i, k
    cdef Pair pair
    for k in range(n_features):
        starts[k] = histogram + offsets[k]
    for i in range(n):
        pair = sums[i]
        for k in range(n_features):
            starts[k][bins[i * row_step + k * feature_step]] += pair


cdef inline void add_group(
    Pair* histogram, const uint32_t* offsets, Py_ssize_t n_features, const uint8_t* bins,
    Py_ssize_t row_step, Py_ssize_t feature_step, const Pair* sums, Py_ssize_t n,
) noexcept nogil:
    """`add_features` for up to four, with their number known to the compiler."""
    if n_features >= 4:
        add_features(histogram, offsets, 4, bins, row_step, feature_step, sums, n)
    elif n_features == 3:
        add_features(histogram, offsets, 3, bins, row_step, feature_step, sums, n)
    elif n_features == 2:
        add_features(histogram, offsets, 2, bins, row_step, feature_step, sums, n)
    else:
        add_features(histogram, offsets, 1, bins, row_step, feature_step, sums, n)


cdef void add_block(
    BinnedTable table, Pair* histogram, const Pair* sums, const int32_t* rows, Py_ssize_t n
) noexcept nogil:
    """At most BLOCK rows. Scattered ones are first gathered, with their bins in panels."""
    cdef Pair[BLOCK] gathered
    cdef uint64_t[PANELS * PANEL] panels
    cdef Py_ssize_t i, j, k, first, n_dense = table.n_dense
    cdef const uint8_t* bins
    cdef Pair total = histogram[0]
    if rows[n - 1] - rows[0] == n - 1:
        sums += rows[0]
        for i in range(n):
            total += sums[i]
        for j in range(0, n_dense, 4):
            bins = table.by_feature + j * table.n_rows + rows[0]
            add_group(
                histogram, table.dense_offsets + j, n_dense - j, bins, 1, table.n_rows, sums, n
            )
        histogram[0] = total
        return
    for first in range(parts(n_dense, 8 * PANELS)):
        first *= 8 * PANELS
        bins = table.by_row + first
        for i in range(n):
            prefetch(bins + rows[i + AHEAD] * n_dense)
            prefetch(bins + rows[i + AHEAD] * n_dense + 8 * PANELS - 1)
            for k in range(PANELS):
                memcpy(&panels[k * PANEL + i], bins + rows[i] * n_dense + 8 * k, 8)
            if first == 0:
                prefetch(sums + rows[i + AHEAD])
                gathered[i] = sums[rows[i]]
                total += gathered[i]
        for j in range(0, min(<Py_ssize_t>(8 * PANELS), n_dense - first), 4):
            add_group(
                histogram, table.dense_offsets + first + j, n_dense - first - j,
                <const uint8_t*>&panels[(j >> 3) * PANEL] + (j & 7), 8, 1, gathered, n,
            )
    histogram[0] = total


cdef void add_listed(
    BinnedTable table, Pair* histogram, const Pair* sums, const int32_t* rows, Py_ssize_t n
) noexcept nogil:
    cdef const int64_t* starts = table.row_starts
    cdef const uint32_t* bins = table.row_bins
    cdef Py_ssize_t i, at
    cdef Pair pair
    for i in range(n):
        prefetch(starts + rows[i + AHEAD])
        prefetch(bins + starts[rows[i + AHEAD // 4]])
        pair = sums[rows[i]]
        for at in range(starts[rows[i]], starts[rows[i] + 1]):
            histogram[bins[at]] += pair


cdef inline void spread(
    int64_t* histogram, const uint32_t* bins, Py_ssize_t n, const int64_t* sums, Py_ssize_t width,
    bint avx2,
) noexcept nogil:
    if avx2:
        skf_spread_avx2(histogram, bins, n, sums, width)
    else:
        skf_spread_portable(histogram, bins, n, sums, width)


cdef void add_vectors(
    BinnedTable table, int64_t* histogram, const int64_t* all_sums, Py_ssize_t width,
    const int32_t* rows, Py_ssize_t n,
) noexcept nogil:
    """Sums of any width."""
    cdef uint32_t[CHUNK + 1] bins
    cdef Py_ssize_t i, j, at, size, first, row, n_dense = table.n_dense
    cdef const int64_t* sums
    cdef const uint8_t* dense
    cdef bint avx2 = vectorised()
    bins[0] = 0
    for i in range(n):
        row = rows[i]
        sums, dense = all_sums + row * width, table.by_row + row * n_dense
        prefetch(table.by_row + rows[i + 4] * n_dense)
        for j in range(0, width, 8):
            prefetch(all_sums + rows[i + 4] * width + j)
        for first in range(parts(max(n_dense, 1), CHUNK)):
            first *= CHUNK
            size = min(<Py_ssize_t>CHUNK, n_dense - first)
            for j in range(size):
                bins[1 + j] = table.dense_offsets[first + j] + dense[first + j]
            spread(histogram, &bins[first > 0], size + (first == 0), sums, width, avx2)
        if table.row_starts:
            at = table.row_starts[row]
            size = table.row_starts[row + 1] - at
            spread(histogram, table.row_bins + at, size, sums, width, avx2)


cdef class Histograms:
    """Counts the rows of a partition's nodes. The bin of a listed feature's zeros is not filled."""

    cdef Partition partition
    cdef BinnedTable table
    cdef const int64_t* sums
    cdef Py_ssize_t width, size
    cdef Py_ssize_t row_cost, node_cost  # in additions: of a row, and of clearing a histogram
    cdef bint blocked
    cdef int64_t* spare  # [thread]: its part of a node that an earlier thread began
    cdef int64_t* shared  # [thread]: that node's slot, or -1
    cdef tuple owners

    def __init__(self, Partition partition, sums):
        cdef BinnedTable table = partition.table
        cdef Py_ssize_t feature, n_dense_bins = 0
        cdef const int64_t* offsets = table.features.offsets
        self.partition, self.table = partition, table
        self.sums, self.width = <const int64_t*>address(sums), sums.shape[1]
        self.size = table.features.n_bins * self.width
        self.row_cost = 2 + table.n_dense + table.n_entries // max(table.n_rows, 1)
        self.node_cost = 1 + table.features.n_bins // (2 * self.row_cost)
        for feature in range(table.features.n_features):
            if not table.features.listed[feature]:
                n_dense_bins += offsets[feature + 1] - offsets[feature]
        self.blocked = n_dense_bins > CACHED_BINS
        spare = aligned_empty((partition.n_strips, self.size))
        shared = np.empty(partition.n_strips, np.int64)
        self.spare, self.shared = <int64_t*>address(spare), <int64_t*>address(shared)
        self.owners = sums, spare, shared

    cdef void add_range(self, int64_t* histogram, const int32_t* rows, Py_ssize_t n) noexcept nogil:
        cdef const Pair* sums = <const Pair*>self.sums
        cdef Py_ssize_t first
        if self.width > 2:
            add_vectors(self.table, histogram, self.sums, self.width, rows, n)
            return
        if self.blocked and n >= MIN_BLOCK:
            for first in range(parts(n, BLOCK)):
                first *= BLOCK
                add_block(
                    self.table, <Pair*>histogram, sums, rows + first,
                    min(<Py_ssize_t>BLOCK, n - first),
                )
        else:
            add_rows(
                <Pair*>histogram, self.table.dense_offsets, self.table.by_row, self.table.n_dense,
                sums, rows, n,
            )
        if self.table.row_starts:
            add_listed(self.table, <Pair*>histogram, sums, rows, n)

    cdef void add_share(
        self, Py_ssize_t thread, Py_ssize_t first, Py_ssize_t last, const int32_t* nodes,
        const int32_t* slots, Py_ssize_t n, int64_t* out,
    ) noexcept nogil:
        """Do steps `first` to `last` of the work: each node's clearing, and then its rows."""
        cdef Py_ssize_t i, strip, start, stop, at = 0, n_strips = self.partition.n_strips
        cdef int64_t* histogram
        cdef Range part
        self.shared[thread] = -1
        for i in range(n):
            if at >= last:
                break
            stop = at + self.node_cost + self.partition.size(nodes[i])
            if stop <= first:
                at = stop
                continue
            histogram = out + slots[i] * self.size
            if at < first:
                histogram, self.shared[thread] = self.spare + thread * self.size, slots[i]
            memset(histogram, 0, self.size * sizeof(int64_t))
            at += self.node_cost
            for strip in range(n_strips):
                part = self.partition.ranges[(nodes[i] * n_strips + strip) * 2]
                start = part.start + max(first - at, 0)
                stop = min(<Py_ssize_t>part.stop, part.start + last - at)
                if start < stop:
                    self.add_range(histogram, self.partition.rows + start, stop - start)
                at += part.stop - part.start

    def count(self, nodes, out, slots):
        """Write the histogram of each of `nodes` to its slot of `out`, (slots, bins, width)."""
        cdef const int32_t* node = <const int32_t*>address(nodes)
        cdef const int32_t* slot = <const int32_t*>address(slots)
        cdef int64_t* pool = <int64_t*>address(out)
        cdef Py_ssize_t i, thread, start, stop, work = 0, n = len(nodes)
        cdef int n_threads = self.partition.n_strips
        for i in range(n):
            work += self.node_cost + self.partition.size(node[i])
        if work * self.row_cost * self.width < 2 * STEPS_PER_THREAD * n_threads:
            n_threads = 1
        for thread in prange(n_threads, nogil=True, schedule="static", num_threads=n_threads):
            self.add_share(
                thread, work * thread // n_threads, work * (thread + 1) // n_threads,
                node, slot, n, pool,
            )
        if n_threads == 1:
            return
        for thread in prange(n_threads, nogil=True, schedule="static", num_threads=n_threads):
            start, stop = self.size * thread // n_threads, self.size * (thread + 1) // n_threads
            for i in range(1, n_threads):
                if self.shared[i] >= 0:
                    add_sums(
                        pool + self.shared[i] * self.size + start,
                        self.spare + i * self.size + start, stop - start,
                    )


def aligned_empty(shape):
    """An int64 array that starts on a cache line."""
    cdef Py_ssize_t size = np.prod(shape)
    buffer = np.empty(size + 8, np.int64)
    cdef Py_ssize_t start = (-<size_t>address(buffer) & 63) // 8
    return buffer[start:start + size].reshape(shape)
