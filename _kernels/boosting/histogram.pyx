"""Sum the rows' integer gradients by bin. Integer sums are the same in any order.

A node's rows lie scattered, so they are copied a block at a time. The block is then counted for a
few features at a time, whose bins stay in the first cache. Meanwhile, in short turns, the next
block is copied, so that waiting for memory and adding overlap. Rows that are one word each need
so few passes that they are counted where they lie.
"""

from cython.parallel cimport prange
from libc.string cimport memcpy, memset

from ..common.blocks cimport parts
from ..common.cpu cimport prefetch, simd_path
from ..data.binning cimport BYTE, Features, is_dense
from .counting cimport (
    AHEAD, GROUP, MOST_WORDS, TALLY, Group, Pass, carry, count_dense, count_large_and_listed,
    count_total, count_words, gather_sums, widen,
)
from .sums cimport NARROW_ROWS, add_sums

import numpy as np

from .gradients import aligned_empty

cdef enum:
    PANEL = 32  # dense features that are copied at once
    BLOCK_SUMS = 32768  # the most integers in a block's sums, which stay in the second cache
    STRIDE = 64  # rows counted between two turns at copying
    ROWS_PER_CARRIED_BIN = 3  # from which narrow bins repay their carrying over
    ALONE_FROM = 30  # a thread's share of a node, over its histogram's cost, that repays merging
    STEPS_PER_THREAD = 8192  # additions that repay waking a thread


cdef inline Py_ssize_t in_lines(Py_ssize_t n_integers) noexcept nogil:
    """Rounded up to an odd number of cache lines, which spreads buffers over the cache's sets."""
    return 8 * (parts(n_integers, 8) | 1)


cdef inline Py_ssize_t block_size(Py_ssize_t n_rows, Py_ssize_t width) noexcept nogil:
    return in_lines(n_rows + AHEAD) + in_lines((n_rows + 1) * PANEL // 8) + in_lines(n_rows * width)


cdef inline Block block_in(int64_t* memory, Py_ssize_t n_rows) noexcept nogil:
    cdef int64_t* bins = memory + in_lines(n_rows + AHEAD)
    cdef int64_t* sums = bins + in_lines((n_rows + 1) * PANEL // 8)
    return Block(0, 0, False, <int32_t*>memory, <uint8_t*>bins, sums)


cdef inline void copy_rows(
    const Block* block, Py_ssize_t stop, const uint8_t* bins, Py_ssize_t row_bytes,
    Py_ssize_t step, Py_ssize_t n_bytes, const int64_t* sums, Py_ssize_t width,
) noexcept nogil:
    """`n_bytes`, at least a step, and `width` are constants where it matters."""
    cdef Block own = block[0]
    cdef Py_ssize_t i
    for i in range(own.n_copied, stop):
        prefetch(bins + own.rows[i + AHEAD] * row_bytes)
        prefetch(sums + own.rows[i + AHEAD] * width)
        memcpy(own.bins + i * step, bins + own.rows[i] * row_bytes, n_bytes)
        memcpy(own.sums + i * width, sums + own.rows[i] * width, width * sizeof(int64_t))


cdef class Histograms:
    """Counts the rows of a partition's nodes. The bin of a listed feature's zeros is not filled."""

    def __init__(self, Partition partition, Gradients gradients, int n_threads):
        cdef BinnedTable table = partition.table
        cdef Py_ssize_t place, n_dense_bins = 0, width = gradients.layout.width
        cdef Py_ssize_t tally_size = max(MOST_WORDS * TALLY, BYTE * GROUP * width // 2)
        self.partition, self.gradients, self.table = partition, gradients, table
        self.size = table.features.n_bins * width
        self.block_rows = max(1, min(<Py_ssize_t>NARROW_ROWS, BLOCK_SUMS // width, table.n_rows))
        for place in range(table.n_dense):
            n_dense_bins += table.size_at[place]
        self.min_tallied = ROWS_PER_CARRIED_BIN * n_dense_bins // max(table.n_dense, 1)
        self.row_cost = 2 + table.n_dense + table.n_large + table.n_entries // max(table.n_rows, 1)
        self.node_cost = 1 + table.features.n_bins // (2 * self.row_cost)
        self.step = min(table.row_bytes, <Py_ssize_t>PANEL)
        self.memory = aligned_empty((
            n_threads,
            2 * block_size(self.block_rows, width) + in_lines(self.block_rows * width)
            + (tally_size if self.min_tallied <= self.block_rows else 0),
        ))
        self.memory.base[:] = 0
        self.spare = aligned_empty((n_threads - 1, self.size))
        self.shared = np.empty(n_threads, np.int64)

    cdef double cost_of_row(self, double share) noexcept:
        """In additions, if only a `share` of the dense features is drawn."""
        return self.row_cost - (1 - share) * self.table.n_dense

    cdef Workspace workspace(self, Py_ssize_t thread) noexcept nogil:
        cdef Py_ssize_t width = self.gradients.layout.width
        cdef Py_ssize_t size = block_size(self.block_rows, width)
        cdef int64_t* memory = &self.memory[thread, 0]
        cdef Workspace space
        space.block = block_in(memory, self.block_rows)
        space.coming = block_in(memory + size, self.block_rows)
        space.widened = memory + 2 * size
        space.tally = space.widened + in_lines(self.block_rows * width)
        return space

    cdef void begin(
        self, Block* block, Py_ssize_t node, Py_ssize_t row, Py_ssize_t last
    ) noexcept nogil:
        """List the first of the equal blocks that a node's rows from `row` to `last` make."""
        cdef Py_ssize_t n = parts(last - row, max(parts(last - row, self.block_rows), 1))
        self.partition.copy_rows(node, row, n, block.rows)
        memset(block.rows + n, 0, AHEAD * sizeof(int32_t))
        block.is_run = (
            n and block.rows[n - 1] - block.rows[0] == n - 1 and self.step == self.table.row_bytes
        )
        block.n_rows, block.n_copied = n, n * block.is_run

    cdef void copy(self, Block* block, Py_ssize_t n) noexcept nogil:
        """The sums and the first panel of up to `n` more rows."""
        cdef Py_ssize_t row_bytes = self.table.row_bytes, width = self.gradients.row_width
        cdef Py_ssize_t stop = min(block.n_copied + n, block.n_rows)
        cdef const uint8_t* bins = self.table.by_row
        cdef const int64_t* sums = self.gradients.sums
        if width == 1 and self.step <= PANEL // 2:
            copy_rows(block, stop, bins, row_bytes, self.step, PANEL // 2, sums, 1)
        elif width == 1:
            copy_rows(block, stop, bins, row_bytes, self.step, PANEL, sums, 1)
        elif width == 2:
            copy_rows(block, stop, bins, row_bytes, self.step, PANEL, sums, 2)
        elif width == 4:
            copy_rows(block, stop, bins, row_bytes, self.step, PANEL, sums, 4)
        elif width == 8:
            copy_rows(block, stop, bins, row_bytes, self.step, PANEL, sums, 8)
        else:
            copy_rows(block, stop, bins, row_bytes, self.step, PANEL, sums, width)
        block.n_copied = stop

    cdef void clear(self, int64_t* histogram) noexcept nogil:
        """Set the bins that will be counted to 0."""
        cdef const Features* features = &self.table.features
        cdef Py_ssize_t f, width = self.gradients.layout.width
        memset(histogram, 0, (width if self.drawn else self.size) * sizeof(int64_t))
        for f in range(features.n_features if self.drawn else 0):
            if self.drawn[f] or not is_dense(features, f):
                memset(
                    histogram + features.offsets[f] * width, 0,
                    (features.offsets[f + 1] - features.offsets[f]) * width * sizeof(int64_t),
                )

    cdef const uint8_t* panel(self, Block* block, Py_ssize_t start) noexcept nogil:
        """The rows' bins in the dense features from `start` on."""
        cdef Py_ssize_t i, row_bytes = self.table.row_bytes
        cdef const uint8_t* bins = self.table.by_row + start
        cdef Block own = block[0]
        if own.is_run:
            return bins + own.rows[0] * row_bytes
        for i in range(own.n_rows if start else 0):
            prefetch(bins + own.rows[i + AHEAD] * row_bytes + PANEL - 1)
            memcpy(own.bins + i * PANEL, bins + own.rows[i] * row_bytes, PANEL)
        return own.bins

    cdef void count_panel(
        self, Workspace* space, Py_ssize_t start, const int64_t* sums, bint tallies,
        int64_t* histogram,
    ) noexcept nogil:
        """Count the block in the panel of features from `start` on.

        If it `tallies`, the rows are added up in narrow bins, which are then carried over.
        """
        cdef const uint8_t* bins = self.panel(&space.block, start)
        cdef Py_ssize_t wide = self.gradients.layout.width, width = wide >> tallies
        cdef Py_ssize_t i, k, n, n_rows, n_places = 0, done = 0
        cdef Py_ssize_t[PANEL] places
        cdef Group group
        for i in range(start, min(start + PANEL, self.table.n_dense)):
            places[n_places] = i
            if not self.drawn or self.drawn[self.table.feature_at[i]]:
                n_places += 1
        group.step = self.step
        while done < n_places:
            n = group.n_features = min(<Py_ssize_t>GROUP, n_places - done)
            for k in range(n):
                group.places[k] = places[done + k] - start
                group.histograms[k] = (
                    space.tally + k * BYTE * width if tallies
                    else histogram + self.table.offset_at[places[done + k]] * wide
                )
            i = 0
            while i < space.block.n_rows:
                n_rows = space.block.n_rows - i
                if space.coming.n_copied < space.coming.n_rows:
                    n_rows = min(n_rows, <Py_ssize_t>STRIDE)
                    self.copy(&space.coming, parts(STRIDE * n, n_places))
                group.bytes = bins + i * group.step
                count_dense(simd_path(), &group, sums + i * width, width, n_rows)
                i += n_rows
            for k in range(n if tallies else 0):
                carry(
                    simd_path(), space.tally + k * BYTE * width,
                    self.table.size_at[places[done + k]] * width,
                    self.gradients.layout.count_bits,
                    histogram + self.table.offset_at[places[done + k]] * wide,
                )
            done += n

    cdef void count_in_place(self, Workspace* space, int64_t* histogram) noexcept nogil:
        """Count a block of rows that are one word each in all the dense features, uncopied."""
        cdef Py_ssize_t i, k, n, start, n_dense = self.table.n_dense
        cdef Py_ssize_t n_passes = parts(n_dense, MOST_WORDS)
        cdef int bits = self.gradients.layout.count_bits
        cdef int64_t total
        cdef Pass rows = Pass(
            NULL, self.table.row_bytes, self.gradients.sums, space.block.rows, space.block.n_rows,
            NULL, NULL,
        )
        for i in range(n_passes):
            start = n_dense * i // n_passes
            n = n_dense * (i + 1) // n_passes - start
            rows.bins = self.table.by_row + start
            if i + 1 == n_passes > 1 and space.coming.n_rows:
                rows.later_bins, rows.later_rows = self.table.by_row, space.coming.rows
            count_words(space.tally, n, &rows)
            if i == 0:  # any feature's bins add up to the total
                total = 0
                count_total(space.tally, 1, self.table.size_at[0], &total)
                carry(simd_path(), &total, 1, bits, histogram)
            for k in range(n):
                carry(
                    simd_path(), space.tally + k * TALLY, self.table.size_at[start + k], bits,
                    histogram + 2 * self.table.offset_at[start + k],
                )

    cdef void count_block(self, Workspace* space, int64_t* histogram) noexcept nogil:
        cdef Block* block = &space.block
        cdef Py_ssize_t panel, n = block.n_rows, wide = self.gradients.layout.width
        cdef Py_ssize_t width = self.gradients.row_width
        cdef int bits = self.gradients.layout.count_bits
        cdef bint tallies = self.gradients.is_narrow and n >= self.min_tallied
        cdef const int64_t* sums = block.sums
        cdef const int64_t* widened = space.widened
        if tallies and width == 1 and self.table.n_dense and not self.drawn:
            self.count_in_place(space, histogram)
            if not self.table.is_all_dense():
                gather_sums(self.gradients.sums, block.rows, n, 1, block.sums)
                widen(simd_path(), block.sums, n, bits, space.widened)
                count_large_and_listed(self.table, histogram, block.rows, widened, wide, n)
            return
        self.copy(block, n)
        if block.is_run:
            sums = self.gradients.sums + block.rows[0] * width
        if not self.gradients.is_narrow:
            widened = sums
        elif not (tallies and self.table.is_all_dense()):
            widen(simd_path(), sums, n * width, bits, space.widened)
        if tallies:
            count_total(sums, width, n, space.tally)
            carry(simd_path(), space.tally, width, bits, histogram)
        else:
            count_total(widened, wide, n, histogram)
        for panel in range(parts(self.table.n_dense, PANEL)):
            self.count_panel(space, panel * PANEL, sums if tallies else widened, tallies, histogram)
        count_large_and_listed(self.table, histogram, block.rows, widened, wide, n)

    cdef void count_share(
        self, Py_ssize_t thread, Py_ssize_t start, Py_ssize_t stop, const int32_t* nodes,
        const int32_t* slots, Py_ssize_t n, int64_t* out,
    ) noexcept nogil:
        """Do steps `start` to `stop` of the work: each node's clearing, and then its rows."""
        cdef Py_ssize_t i, row, last, n_rows, at = 0
        cdef int64_t* histogram
        cdef Workspace space = self.workspace(thread)
        self.shared[thread] = -1
        for i in range(n):
            n_rows = self.partition.size(nodes[i])
            if max(at, start) < min(at + self.node_cost + n_rows, stop):
                histogram = out + slots[i] * self.size
                if at < start:
                    histogram, self.shared[thread] = &self.spare[thread - 1, 0], slots[i]
                    memset(histogram, 0, self.size * sizeof(int64_t))
                else:
                    self.clear(histogram)
                row = max(start - at - self.node_cost, 0)
                last = min(stop - at - self.node_cost, n_rows)
                self.begin(&space.coming, nodes[i], row, max(row, last))
                while space.coming.n_rows:
                    space.block, space.coming = space.coming, space.block
                    row += space.block.n_rows
                    self.begin(&space.coming, nodes[i], row, last)
                    self.count_block(&space, histogram)
            at += self.node_cost + n_rows

    cdef void count(
        self, const int32_t* nodes, const int32_t* slots, Py_ssize_t n, int64_t* out
    ) noexcept nogil:
        """Write the histogram of each of `nodes` to its slot of `out`, (slots, bins, width).

        Threads share a large node by itself. Each then counts about the rows that it has derived
        and partitioned, which are in its own cache, and not those of another core.
        """
        cdef Py_ssize_t i, done = 0
        cdef Py_ssize_t large = ALONE_FROM * self.node_cost * self.partition.n_threads
        for i in range(n if self.partition.n_threads > 1 else 0):
            if self.partition.size(nodes[i]) >= large:
                self.count_together(nodes + done, slots + done, i - done, out)
                self.count_together(nodes + i, slots + i, 1, out)
                done = i + 1
        self.count_together(nodes + done, slots + done, n - done, out)

    cdef void count_together(
        self, const int32_t* nodes, const int32_t* slots, Py_ssize_t n, int64_t* out
    ) noexcept nogil:
        """Give each thread an equal stretch of the nodes' rows."""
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
