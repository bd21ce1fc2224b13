# Bins and a binned table, as kernels see them. `skforest._data.bins.Bins` defines the terms.
#
# A feature is stored in one of three ways. A *listed* one has only its nonzeros. Any other has a
# bin for every row: in a byte if it is *dense*, and in two if it is *large*. Each is stored twice,
# since histograms read it by row and partitions by feature.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from ..common.table cimport TableView


cdef enum:
    BYTE = 256  # the most bins of a dense feature


cdef struct Features:
    Py_ssize_t n_features, n_bins
    Py_ssize_t widest  # the most bins of a feature
    const int32_t* columns
    const int64_t* offsets
    const double* edges
    const uint8_t* categorical
    const uint8_t* pooled
    const uint8_t* listed
    const int32_t* zeros
    const double* prior_rows
    const int64_t* level_starts
    const uint8_t* level_bins


cdef inline Py_ssize_t n_ranked_levels(const Features* features, Py_ssize_t feature) noexcept nogil:
    """0 unless this is a frequency feature."""
    return features.level_starts[feature + 1] - features.level_starts[feature]


cdef inline bint is_dense(const Features* features, Py_ssize_t feature) noexcept nogil:
    return not features.listed[feature] and (
        features.offsets[feature + 1] - features.offsets[feature] <= BYTE
    )


cdef int read_bins(object bins, Features* features) except -1


cdef class BinnedTable:
    cdef Features features
    cdef Py_ssize_t n_rows
    cdef list owners  # the arrays that the pointers are into
    cdef int32_t* feature_of  # [column]: its feature, or -1

    # The features that are not listed each have a *place*: first the dense, then the large.
    cdef Py_ssize_t n_dense, n_large
    cdef int32_t* place  # [feature]
    cdef int32_t* feature_at  # [place]
    cdef uint32_t* offset_at  # [place]: its first bin in a histogram
    cdef int32_t* size_at  # [place]: its number of bins
    cdef Py_ssize_t row_bytes  # `n_dense`, rounded up to a multiple of 8
    cdef uint8_t* by_row  # [row][place], from the start of a cache line and with 32 spare bytes
    cdef uint8_t* by_feature  # [place][row], with 32 spare bytes too
    cdef uint16_t* large_by_row  # [row][place - n_dense]
    cdef uint16_t* large_by_feature  # [place - n_dense][row]

    # [place]: where its part starts in `indexed_edges` or, if it is categorical, in `level_bins`.
    cdef int64_t* finder_at
    cdef double* indexed_edges  # of the dense features, as edges.h has them
    cdef uint16_t* level_bins  # by code, and then 0 for any later code

    # The entries of the listed features, as in CSR and in CSC. NULL if none is listed.
    cdef Py_ssize_t n_entries
    cdef tuple lists  # the arrays of the next two
    cdef int64_t* row_starts
    cdef uint32_t* row_bins  # as a histogram numbers them; with 8 spare at the end
    cdef int64_t* feature_starts
    cdef int32_t* feature_rows
    cdef uint32_t* feature_bins

    cdef int make_finders(self) except -1
    cdef Py_ssize_t list_row(
        self, const TableView* rows, Py_ssize_t row, uint32_t* bins
    ) noexcept nogil
    cdef void store(
        self, Py_ssize_t place, Py_ssize_t start, Py_ssize_t n, const uint16_t* bins
    ) noexcept nogil
    cdef void find_bins(
        self, Py_ssize_t place, const double* x, Py_ssize_t n, uint16_t* bins
    ) noexcept nogil
    cdef void fill_from_dense(
        self, const TableView* rows, Py_ssize_t start, Py_ssize_t n
    ) noexcept nogil
    cdef void fill_from_sparse(
        self, const TableView* rows, Py_ssize_t start, Py_ssize_t n
    ) noexcept nogil
    cdef void fill_block(self, const TableView* rows, Py_ssize_t start, Py_ssize_t n) noexcept nogil

    cdef inline uint16_t* large_column(self, Py_ssize_t place) noexcept nogil:
        return self.large_by_feature + (place - self.n_dense) * self.n_rows

    cdef inline bint is_all_dense(self) noexcept nogil:
        return self.n_dense == self.features.n_features
