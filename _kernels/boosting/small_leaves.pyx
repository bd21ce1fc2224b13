"""The bins of a leaf with few rows, a feature at a time and without the empty ones.

Clearing, subtracting and scanning a whole histogram would cost such a leaf more than its rows do.
So it is counted afresh, in the features that it has drawn, and only the bins it uses are touched.
"""

from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ..common.blocks cimport parts
from ..common.cpu cimport prefetch, simd_path, trailing_zeros
from ..data.binning cimport BYTE, Features, is_dense
from .counting cimport (
    GROUP, Group, count_dense, count_large_and_listed, count_total, eight_bytes, gather_sums,
    take_sums, widen,
)
from .splitting cimport last_not_above, whole_span
from .sums cimport NARROW_ROWS

import numpy as np

cdef enum:
    COPIED_BYTES = 1 << 18  # of a leaf's rows, which must stay in the second cache
    AHEAD = 16  # rows between a prefetch and its use
    FULL_FROM = 3  # rows a bin, from which too few bins are empty to look for them


cdef inline Py_ssize_t list_flags(uint8_t* flags, Py_ssize_t n, int32_t* numbers) noexcept nogil:
    """Write the places of those of `n` flags that are set to `numbers` (OUT), and clear them."""
    cdef Py_ssize_t k, start = 0, found = 0
    cdef uint64_t bits
    while start < n:
        bits = 0
        for k in range(min(parts(n - start, 8), 8)):  # the product collects a bit from each byte
            bits |= (eight_bytes(flags + start + 8 * k) * 0x0102040810204080ULL >> 56) << 8 * k
        if n - start < 64:
            bits &= (1ULL << (n - start)) - 1
        while bits:
            numbers[found] = start + trailing_zeros(bits)
            flags[numbers[found]] = 0
            found += 1
            bits &= bits - 1
        start += 64
    return found


cdef inline Py_ssize_t next_flag(const uint8_t* flags, Py_ssize_t at) noexcept nogil:
    """The first that is set from `at` on. There must be one."""
    while not eight_bytes(flags + at):
        at += 8
    return at + trailing_zeros(eight_bytes(flags + at)) // 8


cdef class SmallLeaves:
    def __init__(self, Partition partition, Gradients gradients):
        cdef BinnedTable table = partition.table
        cdef Py_ssize_t width = gradients.layout.width
        cdef Py_ssize_t n_other_bins = 0 if table.is_all_dense() else table.features.n_bins
        self.partition, self.gradients, self.table = partition, gradients, table
        self.capacity = min(
            <Py_ssize_t>NARROW_ROWS, COPIED_BYTES // (table.row_bytes + 4 * width), table.n_rows
        )
        n_bytes = [  # of the arrays of a SmallLeaf, in its order
            4 * self.capacity, self.capacity * table.row_bytes + 32,
            8 * self.capacity * width, 8 * GROUP * BYTE * width, BYTE, 8 * n_other_bins * width,
            n_other_bins + 16, 4 * table.features.widest * width + 8 * width,
        ]
        self.starts = np.cumsum([0, *[8 * parts(n, 64) for n in n_bytes]], dtype=np.int64)
        self.memory = np.empty((0, self.starts[len(n_bytes)] + 8), np.int64)

    cdef int make_room(self, int n_threads) except -1:
        """For the threads that search, which may be more than those that count."""
        if self.memory.shape[0] < n_threads:
            self.memory = np.zeros((n_threads, self.memory.shape[1]), np.int64)
        return 0

    cdef Py_ssize_t most_rows(self, double share, double bin_cost) noexcept:
        """Up to which a leaf that draws a `share` of the features is better off as a small one.

        `bin_cost` is what a bin of a whole histogram costs, in additions of a row to a bin.
        """
        cdef double n_entries = <double>self.table.n_entries / max(self.table.n_rows, 1)
        n_entries += self.table.n_large
        cdef double in_histogram = 1 + self.table.n_dense + n_entries
        cdef double afresh = 1 + 1.5 * share * self.table.n_dense + 3 * n_entries
        # With histograms only the smaller sibling is counted, which has about a third of the rows.
        cdef double excess = max(afresh - in_histogram / 3, in_histogram / 6)
        return <Py_ssize_t>min(bin_cost * self.table.features.n_bins / excess, self.capacity)

    cdef SmallLeaf open(
        self, Py_ssize_t node, const uint8_t* drawn, Py_ssize_t thread, int64_t* total
    ) noexcept nogil:
        """Copy a leaf's rows, and sum them in `total` (OUT). All its features must then be read."""
        cdef Py_ssize_t i, n = self.partition.size(node), width = self.gradients.row_width
        cdef Py_ssize_t row_bytes = self.table.row_bytes, n_bins = self.table.features.n_bins
        cdef const uint8_t* by_row = self.table.by_row
        cdef int64_t* memory = &self.memory[thread, 0]
        memory += (-<size_t>memory & 63) // 8
        cdef int32_t* rows = <int32_t*>memory
        cdef uint8_t* bins = <uint8_t*>(memory + self.starts[1])
        cdef uint8_t* flags = <uint8_t*>(memory + self.starts[6])
        cdef SmallLeaf leaf = SmallLeaf(
            n_rows=n, rows=rows, bins=bins, sums=memory + self.starts[2], drawn=drawn, feature=0,
            dense_tally=memory + self.starts[3], dense_flags=<uint8_t*>(memory + self.starts[4]),
            n_counted=0, n_read=0, other_tally=memory + self.starts[5], other_flags=flags,
            next_flag=n_bins, taken=memory + self.starts[7],
        )
        self.partition.copy_rows(node, 0, n, rows)
        gather_sums(self.gradients.sums, rows, n, width, leaf.sums)
        for i in range(n):
            if i + AHEAD < n:
                prefetch(by_row + rows[i + AHEAD] * row_bytes)
            if row_bytes <= 32:  # the table and the copy both have bytes to spare
                memcpy(bins + i * row_bytes, by_row + rows[i] * row_bytes, 32)
            else:
                memcpy(bins + i * row_bytes, by_row + rows[i] * row_bytes, row_bytes)
        memset(leaf.taken, 0, width * sizeof(int64_t))
        count_total(leaf.sums, width, n, leaf.taken)
        if self.gradients.is_narrow:
            widen(simd_path(), leaf.taken, width, self.gradients.layout.count_bits, total)
        else:
            memcpy(total, leaf.taken, width * sizeof(int64_t))
        if not self.table.is_all_dense():
            count_large_and_listed(self.table, leaf.other_tally, rows, leaf.sums, width, n)
            self.flag_others(rows, n, flags)
            flags[n_bins] = 1
            leaf.next_flag = next_flag(flags, 0)
        return leaf

    cdef void flag_others(self, const int32_t* rows, Py_ssize_t n, uint8_t* flags) noexcept nogil:
        """Set the `flags` (IN, OUT) of the rows' bins in the large and the listed features."""
        cdef Py_ssize_t i, at, n_large = self.table.n_large
        cdef const uint16_t* large = self.table.large_by_row
        cdef const uint32_t* offsets = self.table.offset_at + self.table.n_dense
        cdef const int64_t* starts = self.table.row_starts
        cdef const uint32_t* entries = self.table.row_bins
        for i in range(n):
            for at in range(n_large):
                flags[offsets[at] + large[rows[i] * n_large + at]] = 1
            if starts:
                for at in range(starts[rows[i]], starts[rows[i] + 1]):
                    flags[entries[at]] = 1

    cdef void count_group(self, SmallLeaf* leaf, Py_ssize_t feature) noexcept nogil:
        """Count the next few dense features that are drawn, from `feature` on."""
        cdef Py_ssize_t n = 0, width = self.gradients.row_width, place = self.table.place[feature]
        cdef Group group
        while n < GROUP and place < self.table.n_dense:
            if not leaf.drawn or leaf.drawn[self.table.feature_at[place]]:
                group.histograms[n] = leaf.dense_tally + n * BYTE * width
                group.places[n] = place
                n += 1
            place += 1
        group.n_features, group.bytes, group.step = n, leaf.bins, self.table.row_bytes
        count_dense(simd_path(), &group, leaf.sums, width, leaf.n_rows)
        leaf.n_counted, leaf.n_read = n, 0

    cdef Py_ssize_t list_dense(self, SmallLeaf* leaf, Span* span, int32_t* numbers) noexcept nogil:
        """Write the bins that a dense feature's span must have to `numbers` (OUT); count them."""
        cdef Py_ssize_t i, row_bytes = self.table.row_bytes
        cdef const uint8_t* bins = leaf.bins + self.table.place[span.feature]
        cdef uint8_t* flags = leaf.dense_flags
        if leaf.n_rows >= FULL_FROM * span.n_bins:
            for i in range(span.n_bins):
                numbers[i] = i
            return span.n_bins
        flags[0] = flags[1] = 1
        for i in range(leaf.n_rows):
            flags[bins[i * row_bytes]] = 1
        return list_flags(flags, span.n_bins, numbers)

    cdef bint read_feature(
        self, SmallLeaf* leaf, Span* span, int32_t* numbers, int64_t* histogram
    ) noexcept nogil:
        """Write the next feature's bins to `histogram`, after its total; False if none is left.

        `span` and its `numbers` are OUT. Features that are not drawn, or all 0, are passed over.
        """
        cdef const Features* features = &self.table.features
        cdef Py_ssize_t n, feature, width = self.gradients.row_width
        cdef int64_t* bins = histogram + self.gradients.layout.width
        cdef int64_t* tally
        cdef uint8_t* flags
        cdef bint is_drawn
        for feature in range(leaf.feature, features.n_features):
            if features.listed[feature] and leaf.next_flag >= features.offsets[feature + 1]:
                continue
            is_drawn = not leaf.drawn or leaf.drawn[feature]
            span[0] = whole_span(features, feature)
            if not is_dense(features, feature):
                flags = leaf.other_flags + span.start
                tally = leaf.other_tally + span.start * width
                flags[0] = flags[1] = flags[span.zero] = 1
                n = list_flags(flags, span.n_bins, numbers)
                leaf.next_flag = next_flag(leaf.other_flags, span.start + span.n_bins)
                span.zero = last_not_above(numbers, n, span.zero)
            elif is_drawn:
                if leaf.n_read == leaf.n_counted:
                    self.count_group(leaf, feature)
                tally = leaf.dense_tally + leaf.n_read * BYTE * width
                leaf.n_read += 1
                n = self.list_dense(leaf, span, numbers)
            else:
                continue
            take_sums(tally, numbers, n, width, leaf.taken if self.gradients.is_narrow else bins)
            if not is_drawn:
                continue
            if self.gradients.is_narrow:
                widen(simd_path(), leaf.taken, n * width, self.gradients.layout.count_bits, bins)
            numbers[n] = span.n_bins
            span.start, span.n_bins, span.numbers = 1, n, numbers
            leaf.feature = feature + 1
            return True
        return False
