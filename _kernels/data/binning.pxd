# Bins and a binned table, as kernels see them. `skforest._data.bins.Bins` defines the terms.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from ..common.table cimport TableView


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


cdef int read_bins(object bins, Features* features) except -1


cdef class BinnedTable:
    cdef Features features
    cdef readonly Py_ssize_t n_rows
    cdef readonly Py_ssize_t n_entries
    # Features that are not listed take a byte a row. Histograms read them by row, and
    # partitions by feature.
    cdef readonly Py_ssize_t n_dense
    cdef int32_t* place  # [feature]: its position among the dense ones
    cdef int32_t* dense_features  # [place]
    cdef uint32_t* dense_offsets  # [place]: its first bin in a histogram
    cdef int32_t* dense_sizes  # [place]: its number of bins
    cdef Py_ssize_t row_bytes  # `n_dense`, rounded up to a multiple of 8
    cdef uint8_t* by_row  # [row][place], from the start of a cache line and with 32 spare bytes
    cdef uint8_t* by_feature  # [place][row]
    # All the listed features of a row make one bundle of entries. NULL if none is listed.
    cdef int64_t* row_starts
    cdef uint32_t* row_bins  # in a histogram; with 8 spare at the end
    cdef int64_t* feature_starts
    cdef int32_t* feature_rows
    cdef uint16_t* feature_bins  # within the feature
    cdef uint16_t** columns  # [feature]: its bins by row, or NULL if few rows have an entry
    cdef int32_t* feature_of  # [column]: its feature, or -1
    cdef list owners

    cdef Py_ssize_t list_row(
        self, const TableView* rows, Py_ssize_t row, uint32_t* bins
    ) noexcept nogil
    cdef int spread_full_lists(self) except -1
    cdef void fill_block(self, const TableView* rows, Py_ssize_t start, Py_ssize_t n) noexcept nogil
