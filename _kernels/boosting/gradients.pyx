"""Take a loss's derivatives, and turn them into integers. Float sums run in fixed chunks of rows.

A *projection* is a sum of some outputs' gradients, each with a random sign, beside the sum of
their Hessians. Its score is that of a step which moves those outputs together. Deep in a tree few
outputs matter to a node, and most of them then have a projection to themselves.
"""

from cython.parallel cimport prange
from libc.stdint cimport uint32_t
from libc.string cimport memset

from ..common.blocks cimport parts
from ..common.cpu cimport simd_path
from ..common.rng cimport below, draw, keyed
from ..common.views cimport first_2d
from .losses cimport BLOCK
from .sums cimport add_sums, read_layout

import numpy as np

cdef extern from "boosting/gradients.h" nogil:
    int64_t skf_round(double x)
    void skf_wide(int path, const double*, const double*, int64_t, double, double, int, int64_t*)
    void skf_sum_by_label(
        int path, const double*, const double*, const int32_t*, int64_t, double, double, int64_t*,
        int64_t,
    )
    void skf_project(
        int path, const double*, const double*, int64_t, double, double*, double*, double*
    )
    void skf_measure(int path, const double*, const double*, const double*, int64_t, double*)

cdef extern from "boosting/narrow.h" nogil:
    void skf_narrow(
        int path, const double*, const double*, int64_t, double, double, int64_t, uint64_t,
        int64_t, int64_t*,
    )

cdef enum:
    MAX_FULL = 32  # outputs, with a full Hessian
    MAX_CHUNKS = 512  # whose measures one thread adds up
    ROWS_PER_NODE = 64  # from which four sets of totals repay their clearing
    LANES = 24  # four for each measure, and the rest of a cache line


def aligned_empty(shape):
    """An int64 array that starts on a cache line."""
    cdef Py_ssize_t length, size = 1
    for length in shape:
        size *= length
    cdef int64_t[::1] buffer = np.empty(size + 8, np.int64)
    cdef Py_ssize_t start = (-<size_t>&buffer[0] & 63) // 8
    return buffer.base[start:start + size].reshape(shape)


cdef class Gradients:
    """`first_row` numbers the rows among those of all shards, which keys their rounding."""

    def __init__(self, Objective objective, layout, weight, Py_ssize_t first_row):
        self.objective, self.layout, self.weight = objective, read_layout(layout), weight
        self.n_rows, self.first_row = objective.n_rows, first_row
        self.exact = self.searched = np.empty((layout.n_outputs, 2, self.n_rows))
        self.projection_of = None
        if layout.n_values < layout.n_outputs:
            self.searched = np.empty((layout.n_values, 2, self.n_rows))
            self.projection_of = np.empty(layout.n_outputs, np.int32)
            self.signs = np.empty(layout.n_outputs)
        self.lanes = np.empty((min(parts(self.n_rows, BLOCK), <Py_ssize_t>MAX_CHUNKS), LANES))
        self.memory = aligned_empty((self.n_rows, layout.width))
        self.sums = first_2d(self.memory)

    cdef void draw_projections(self, uint64_t key) noexcept:
        """Deal the outputs out evenly, in a random order."""
        cdef Py_ssize_t k, other
        for k in range(self.exact.shape[0]):
            other = below(<uint32_t>draw(&key), k + 1)
            self.projection_of[k] = self.projection_of[other]
            self.projection_of[other] = k % self.layout.n_values
            self.signs[k] = 1 if draw(&key) >> 63 else -1

    cdef void derive_block(
        self, Py_ssize_t output, bint anew, Py_ssize_t start, double* lanes
    ) noexcept nogil:
        cdef Py_ssize_t k, n = min(<Py_ssize_t>BLOCK, self.n_rows - start)
        cdef bint projects = self.projection_of is not None
        cdef const double* w = self.objective.ones
        cdef double[BLOCK] sizes
        cdef double* g
        cdef double* to
        if self.weight is not None:
            w = &self.weight[start]
        if anew:
            self.objective.renew_block(start, n)
        for k in range(2 * self.layout.n_values if projects else 0):
            memset(&self.searched[k >> 1, k & 1, start], 0, n * sizeof(double))
        if projects:
            memset(sizes, 0, sizeof(sizes))
        for k in range(self.exact.shape[0]):
            g = &self.exact[k, 0, start]
            self.objective.derive(output + k, start, n, w, g, g + self.n_rows)
            if not projects:
                continue
            to = &self.searched[self.projection_of[k], 0, start]
            skf_project(
                simd_path(), g, g + self.n_rows, n, self.signs[k], to, to + self.n_rows, sizes
            )
        for k in range(self.layout.n_values):
            g = &self.searched[k, 0, start]
            to = &sizes[0] if projects else g
            skf_measure(simd_path(), g, g + self.n_rows, to, n, lanes)
            if projects and k == 0:  # they are counted once
                memset(sizes, 0, sizeof(sizes))

    cdef Measures derive(self, Py_ssize_t output, bint anew, uint64_t key, int n_threads):
        """Take the derivatives of the outputs from `output` on; `key` draws the projections.

        Unless `anew`, the raw scores count as unchanged since the last call.
        """
        cdef Py_ssize_t chunk, block, lane, n_chunks = self.lanes.shape[0]
        cdef Py_ssize_t n_blocks = parts(self.n_rows, BLOCK)
        cdef double g_peak = 0, h_peak = 0, sizes = 0, squares = 0, hessians = 0
        cdef double* lanes
        if anew:
            self.objective.renew(n_threads)
        if self.projection_of is not None:
            self.draw_projections(key)
        for chunk in prange(n_chunks, nogil=True, schedule="static", num_threads=n_threads):
            memset(&self.lanes[chunk, 0], 0, LANES * sizeof(double))
            for block in range(n_blocks * chunk // n_chunks, n_blocks * (chunk + 1) // n_chunks):
                self.derive_block(output, anew, block * BLOCK, &self.lanes[chunk, 0])
        for chunk in range(n_chunks):
            for lane in range(4):
                lanes = &self.lanes[chunk, lane]
                g_peak, h_peak = max(g_peak, lanes[0]), max(h_peak, lanes[4])
                sizes += lanes[8]
                squares += lanes[12]
                hessians += lanes[16]
        return g_peak, h_peak, sizes, squares, hessians

    cdef void add_cross_terms(self, Py_ssize_t start, Py_ssize_t n, double scale) noexcept nogil:
        """The Hessians below the diagonal."""
        cdef double p[MAX_FULL][BLOCK]
        cdef Py_ssize_t i, j, k, at, n_values = self.layout.n_values
        cdef double w
        for k in range(n_values):
            self.objective.cross_factors(k, start, n, p[k])
        for i in range(n):
            at = (start + i) * self.row_width + 2 * n_values
            w = 1 if self.weight is None else self.weight[start + i]
            for k in range(n_values):
                for j in range(k):
                    self.sums[at] = skf_round(-w * p[k][i] * p[j][i] * scale)
                    at += 1

    cdef void quantise_block(
        self, Py_ssize_t start, double g_scale, double h_scale, uint64_t key
    ) noexcept nogil:
        cdef Py_ssize_t i, k, width = self.row_width, each = 1 if self.is_narrow else 2
        cdef Py_ssize_t n = min(<Py_ssize_t>BLOCK, self.n_rows - start)
        cdef Py_ssize_t row = self.first_row + start
        cdef int bits = self.layout.count_bits
        cdef int64_t[2 * BLOCK] buffer
        cdef int64_t* sums = self.sums + start * width
        cdef int64_t* made = sums if width == each else buffer
        cdef const double* g
        cdef const double* h
        if width > each * self.layout.n_values:
            memset(sums, 0, n * width * sizeof(int64_t))
        for k in range(self.layout.n_values):
            g, h = &self.searched[k, 0, start], &self.searched[k, 1, start]
            if not self.is_narrow:
                skf_wide(simd_path(), g, h, n, g_scale, h_scale, bits, made)
                for i in range(n if made != sums else 0):
                    sums[i * width + 2 * k] = made[2 * i]
                    sums[i * width + 2 * k + 1] = made[2 * i + 1]
                continue
            skf_narrow(simd_path(), g, h, n, g_scale, h_scale, bits > 0, keyed(key, k), row, made)
            for i in range(n if made != sums else 0):
                sums[i * width + k] = made[i]
        if self.layout.full:
            self.add_cross_terms(start, n, h_scale)
        for i in range(0 if bits else n):
            sums[i * width + width - 1] = 1

    cdef void quantise(
        self, double g_scale, double h_scale, bint is_narrow, uint64_t key, int n_threads
    ) noexcept:
        """Fill `sums` with the derivatives times these scales. `key` rounds narrow ones."""
        cdef Py_ssize_t start
        self.is_narrow, self.row_width = is_narrow, self.layout.width >> is_narrow
        for start in prange(
            0, self.n_rows, BLOCK, nogil=True, schedule="static", num_threads=n_threads
        ):
            self.quantise_block(start, g_scale, h_scale, key)

    cdef object leaf_sums(
        self, Partition partition, const int32_t[::1] leaves, double g_scale, double h_scale
    ):
        """Σ g and Σ h for each output, times these scales, over the rows that leaves learn from."""
        cdef Py_ssize_t i, j, k, thread, start, n = leaves.shape[0], n_outputs = self.exact.shape[0]
        cdef int n_threads = partition.n_threads
        cdef Py_ssize_t size = 4 * partition.n_nodes + 8
        cdef Py_ssize_t n_sets = 4 if self.n_rows > ROWS_PER_NODE * partition.n_nodes else 1
        cdef int64_t[:, :, ::1] sums = np.zeros((n_threads, n, 2 * n_outputs), np.int64)
        cdef int64_t[:, :, ::1] totals = np.empty((n_threads, n_sets, size), np.int64)
        cdef const int32_t* labels
        with nogil:
            labels = partition.labels()
            for thread in prange(n_threads, schedule="static", num_threads=n_threads):
                start = self.n_rows * thread // n_threads
                for k in range(n_outputs if self.n_rows else 0):
                    memset(&totals[thread, 0, 0], 0, n_sets * size * sizeof(int64_t))
                    skf_sum_by_label(
                        simd_path(), &self.exact[k, 0, start], &self.exact[k, 1, start],
                        labels + start, self.n_rows * (thread + 1) // n_threads - start, g_scale,
                        h_scale, &totals[thread, 0, 0], size * (n_sets > 1),
                    )
                    for j in range(n_sets):
                        for i in range(n):
                            add_sums(&sums[thread, i, 2 * k], &totals[thread, j, 2 * leaves[i]], 2)
            for thread in range(1, n_threads if n else 0):
                add_sums(&sums[0, 0, 0], &sums[thread, 0, 0], 2 * n * n_outputs)
        return sums.base[0]
