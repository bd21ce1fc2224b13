# The derivatives of the rows for one tree: exact, and as the integers that histograms add up.

from libc.stdint cimport int32_t, int64_t, uint64_t

from .losses cimport Objective
from .partition cimport Partition
from .sums cimport Layout

# Over the rows and the values: the largest |g|, the largest h, Σ |g|, Σ g² and Σ h. Of
# projections, Σ |g| alone is taken before projecting, so that it bounds the exact sums too.
ctypedef (double, double, double, double, double) Measures


cdef class Gradients:
    cdef Objective objective
    cdef Layout layout
    cdef Py_ssize_t n_rows, first_row
    cdef const double[::1] weight  # None if every row weighs 1
    cdef double[:, :, ::1] exact  # [output of the tree][g, h][row]
    cdef double[:, :, ::1] searched  # [value][g, h][row]: `exact` itself, or its projections
    cdef int32_t[::1] projection_of  # [output of the tree]; None without projections
    cdef double[::1] signs  # [output of the tree]
    cdef double[:, ::1] lanes  # [chunk]: its measures
    cdef int64_t[:, ::1] memory
    cdef int64_t* sums  # [row][row_width]
    cdef Py_ssize_t row_width
    cdef bint is_narrow

    cdef void draw_projections(self, uint64_t key) noexcept
    cdef void derive_block(
        self, Py_ssize_t output, bint anew, Py_ssize_t start, double* lanes
    ) noexcept nogil
    cdef Measures derive(self, Py_ssize_t output, bint anew, uint64_t key, int n_threads)
    cdef void add_cross_terms(self, Py_ssize_t start, Py_ssize_t n, double scale) noexcept nogil
    cdef void quantise_block(
        self, Py_ssize_t start, double g_scale, double h_scale, uint64_t key
    ) noexcept nogil
    cdef void quantise(
        self, double g_scale, double h_scale, bint is_narrow, uint64_t key, int n_threads
    ) noexcept
    cdef object leaf_sums(
        self, Partition partition, const int32_t[::1] leaves, double g_scale, double h_scale
    )
