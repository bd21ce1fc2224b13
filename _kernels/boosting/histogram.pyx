"""Sum the rows' integer gradients by bin. Integer sums are the same in any order.

A node's rows lie scattered, so they are copied a block at a time. The block is then counted for a
few features at a time, whose bins stay in the first cache.
"""

from cython.parallel cimport prange
from libc.string cimport memcpy, memset

from ..common.blocks cimport parts
from ..common.cpu cimport prefetch
from .counting cimport (
    BYTE, GROUP, Group, carry, count_dense, count_listed, count_panel, count_total, gather_sums,
    widen,
)
from .sums cimport NARROW_ROWS, add_sums

import numpy as np

from .gradients import aligned_empty

cdef enum:
    PANEL = 8  # features
    PANELS = 4  # copied at once
    BLOCK_SUMS = 32768  # the most integers in a block's sums, which stay in the second cache
    AHEAD = 24  # rows between a prefetch and its use
    STRIDE = 16  # rows counted between two turns at fetching
    CACHED_BYTES = 1 << 20  # a table this small needs no fetching
    ROWS_PER_CARRIED_BIN = 3  # from which narrow bins repay their carrying over
    STEPS_PER_THREAD = 8192  # additions that repay waking a thread


cdef inline Py_ssize_t in_lines(Py_ssize_t n_integers) noexcept nogil:
    """Rounded up to an odd number of cache lines, which spreads buffers over the cache's sets."""
    return 8 * (parts(n_integers, 8) | 1)


cdef class Histograms:
    """Counts the rows of a partition's nodes. The bin of a listed feature's zeros is not filled."""

    def __init__(self, Partition partition, Gradients gradients, int n_threads):
        cdef BinnedTable table = partition.table
        cdef Py_ssize_t place, n_dense_bins = 0, width = gradients.layout.width
        self.partition, self.gradients, self.table = partition, gradients, table
        self.size = table.features.n_bins * width
        self.block_rows = max(1, min(<Py_ssize_t>NARROW_ROWS, BLOCK_SUMS // width, table.n_rows))
        for place in range(table.n_dense):
            n_dense_bins += table.dense_sizes[place]
        self.min_tallied = ROWS_PER_CARRIED_BIN * n_dense_bins // max(table.n_dense, 1)
        self.row_cost = 2 + table.n_dense + table.n_entries // max(table.n_rows, 1)
        self.node_cost = 1 + table.features.n_bins // (2 * self.row_cost)
        self.is_large = table.n_rows * (table.row_bytes + 4 * width) > CACHED_BYTES
        self.memory = aligned_empty((
            n_threads,
            (1 + PANELS) * in_lines(self.block_rows) + 2 * in_lines(self.block_rows * width)
            + (BYTE * max(PANEL, GROUP * width // 2) if self.min_tallied <= self.block_rows else 0),
        ))
        self.memory.base[:] = 0
        self.spare = aligned_empty((n_threads - 1, self.size))
        self.shared = np.empty(n_threads, np.int64)

    cdef Block block(self, Py_ssize_t thread) noexcept nogil:
        cdef Py_ssize_t line = in_lines(self.block_rows)
        cdef Py_ssize_t sums = in_lines(self.block_rows * self.gradients.layout.width)
        cdef int64_t* memory = &self.memory[thread, 0]
        return Block(
            n_rows=0,
            rows=<int32_t*>memory,
            n_fetched=0,
            n_known=0,
            sums=memory + line,
            widened=memory + line + sums,
            panels=<uint8_t*>(memory + line + 2 * sums),
            tally=memory + (1 + PANELS) * line + 2 * sums,
        )

    cdef void fetch(self, Block* block, Py_ssize_t n) noexcept nogil:
        """Ask memory for `n` more rows of the next block, so that it works while we count."""
        cdef Py_ssize_t i, row_bytes = self.table.row_bytes
        cdef Py_ssize_t stop = min(block.n_fetched + n, block.n_known)
        for i in range(block.n_fetched, stop):
            prefetch(self.table.by_row + block.rows[i] * row_bytes)
            prefetch(self.gradients.sums + block.rows[i] * self.gradients.row_width)
        block.n_fetched = stop

    cdef void copy_panels(self, Block* block, Py_ssize_t place) noexcept nogil:
        """The rows' bins in the dense features from `place` on, as far as the panels go."""
        cdef Py_ssize_t row_bytes = self.table.row_bytes, line = 8 * in_lines(self.block_rows)
        cdef const uint8_t* bins = self.table.by_row + place
        if row_bytes - place >= 4 * PANEL:
            copy_bins(block, bins, row_bytes, 4, line)
        elif row_bytes - place == 3 * PANEL:
            copy_bins(block, bins, row_bytes, 3, line)
        elif row_bytes - place == 2 * PANEL:
            copy_bins(block, bins, row_bytes, 2, line)
        else:
            copy_bins(block, bins, row_bytes, 1, line)

    cdef void count_features(
        self, Block* block, Py_ssize_t place, const uint8_t* panel, const int64_t* sums,
        bint tallies, int64_t* histogram,
    ) noexcept nogil:
        """One panel's features, from `place` on; by way of narrow bins if it `tallies`."""
        cdef Py_ssize_t n_features = min(<Py_ssize_t>PANEL, self.table.n_dense - place)
        cdef Py_ssize_t wide = self.gradients.layout.width, width = wide >> tallies
        cdef Py_ssize_t at_once = PANEL if width == 1 else GROUP
        cdef Py_ssize_t n_fetched = parts(STRIDE, parts(self.table.n_dense, at_once))
        cdef Py_ssize_t i, k, n, n_rows, done = 0
        cdef Group group
        while done < n_features:
            n = min(at_once, n_features - done)
            group.n_features, group.step = n, PANEL
            for k in range(n if width > 1 else 0):
                group.places[k] = done + k
                group.histograms[k] = (
                    block.tally + k * BYTE * width if tallies
                    else histogram + self.table.dense_offsets[place + done + k] * wide
                )
            i = 0
            while i < block.n_rows:
                n_rows = block.n_rows - i
                if block.n_fetched < block.n_known:
                    n_rows = min(n_rows, <Py_ssize_t>STRIDE)
                    self.fetch(block, n_fetched)
                group.bytes = panel + i * PANEL
                if width == 1:
                    count_panel(block.tally, n, group.bytes, sums + i, n_rows)
                else:
                    count_dense(&group, sums + i * width, width, n_rows)
                i += n_rows
            for k in range(n if tallies else 0):
                carry(
                    block.tally + k * BYTE * width,
                    self.table.dense_sizes[place + done + k] * width,
                    self.gradients.layout.count_bits,
                    histogram + self.table.dense_offsets[place + done + k] * wide,
                )
            done += n

    cdef void count_block(self, Block* block, int64_t* histogram) noexcept nogil:
        cdef Py_ssize_t panel, n = block.n_rows, wide = self.gradients.layout.width
        cdef Py_ssize_t width = self.gradients.row_width, line = 8 * in_lines(self.block_rows)
        cdef int bits = self.gradients.layout.count_bits
        cdef bint tallies = self.gradients.is_narrow and n >= self.min_tallied
        cdef const int64_t* sums = block.sums
        cdef const int64_t* widened = block.widened
        if block.rows[n - 1] - block.rows[0] == n - 1:
            sums = self.gradients.sums + block.rows[0] * width
        else:
            gather_sums(self.gradients.sums, block.rows, n, width, block.sums)
        if not self.gradients.is_narrow:
            widened = sums
        elif self.table.row_starts or not tallies:
            widen(sums, n * width, bits, block.widened)
        if tallies:
            count_total(sums, width, n, block.tally)
            carry(block.tally, width, bits, histogram)
        else:
            count_total(widened, wide, n, histogram)
        for panel in range(self.table.row_bytes // PANEL):
            if panel % PANELS == 0:
                self.copy_panels(block, panel * PANEL)
            self.count_features(
                block, panel * PANEL, block.panels + panel % PANELS * line,
                sums if tallies else widened, tallies, histogram,
            )
        if self.table.row_starts:
            count_listed(self.table, histogram, block.rows, widened, wide, n)

    cdef void count_share(
        self, Py_ssize_t thread, Py_ssize_t start, Py_ssize_t stop, const int32_t* nodes,
        const int32_t* slots, Py_ssize_t n, int64_t* out,
    ) noexcept nogil:
        """Do steps `start` to `stop` of the work: each node's clearing, and then its rows."""
        cdef Py_ssize_t i, row, last, n_rows, at = 0
        cdef int64_t* histogram
        cdef Block block = self.block(thread)
        self.shared[thread] = -1
        for i in range(n):
            n_rows = self.partition.size(nodes[i])
            if max(at, start) < min(at + self.node_cost + n_rows, stop):
                histogram = out + slots[i] * self.size
                if at < start:
                    histogram, self.shared[thread] = &self.spare[thread - 1, 0], slots[i]
                memset(histogram, 0, self.size * sizeof(int64_t))
                row = max(start - at - self.node_cost, 0)
                last = min(stop - at - self.node_cost, n_rows)
                while row < last:
                    block.n_rows = parts(last - row, parts(last - row, self.block_rows))
                    block.n_fetched = block.n_known = block.n_rows
                    if self.is_large:
                        block.n_known = min(2 * block.n_rows, last - row)
                    self.partition.copy_rows(nodes[i], row, block.n_known, block.rows)
                    self.count_block(&block, histogram)
                    row += block.n_rows
            at += self.node_cost + n_rows

    cdef void count(
        self, const int32_t* nodes, const int32_t* slots, Py_ssize_t n, int64_t* out
    ) noexcept nogil:
        """Write the histogram of each of `nodes` to its slot of `out`, (slots, bins, width)."""
        cdef Py_ssize_t i, thread, start, stop, work = 0
        cdef int n_threads = self.partition.n_threads
        for i in range(n):
            work += self.node_cost + self.partition.size(nodes[i])
        n_threads = min(
            n_threads, work * self.row_cost * self.gradients.layout.width // (2 * STEPS_PER_THREAD)
        )
        if n_threads <= 1:
            self.count_share(0, 0, work, nodes, slots, n, out)
            return
        # The team keeps its size even if some are idle, as OpenMP ends the threads it leaves out.
        for thread in prange(n_threads, schedule="static", num_threads=self.partition.n_threads):
            self.count_share(
                thread, work * thread // n_threads, work * (thread + 1) // n_threads,
                nodes, slots, n, out,
            )
        for thread in prange(n_threads, schedule="static", num_threads=self.partition.n_threads):
            start, stop = self.size * thread // n_threads, self.size * (thread + 1) // n_threads
            for i in range(1, n_threads if start < stop else 0):
                if self.shared[i] >= 0:
                    add_sums(
                        out + self.shared[i] * self.size + start, &self.spare[i - 1, start],
                        stop - start,
                    )


cdef inline void copy_bins(
    const Block* block, const uint8_t* bins, Py_ssize_t row_bytes, int n_panels, Py_ssize_t line
) noexcept nogil:
    cdef const int32_t* rows = block.rows
    cdef uint8_t* panels = block.panels
    cdef Py_ssize_t i, k, n = block.n_rows
    cdef const uint8_t* row
    for i in range(n):
        if i + AHEAD < n:
            prefetch(bins + rows[i + AHEAD] * row_bytes + n_panels * PANEL - 1)
        row = bins + rows[i] * row_bytes
        for k in range(n_panels):
            memcpy(panels + k * line + i * PANEL, row + k * PANEL, PANEL)
