"""Turn a table's values into bins."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from ..common.blocks cimport parts
from ..common.table cimport cell, read_table, stored
from ..common.views cimport element, first

import numpy as np

cdef enum:
    BLOCK = 128  # rows binned together, so that they stay in cache from feature to feature
    ABREAST = 8  # binary searches in flight


cdef int read_bins(object bins, Features* features) except -1:
    """Fill `features` (OUT), which is valid while the bins live."""
    features.n_features, features.n_bins = bins.n_features, bins.n_bins
    features.widest = np.diff(bins.offsets).max(initial=1)
    features.columns = first[int32_t](bins.columns)
    features.offsets = first[int64_t](bins.offsets)
    features.edges = first[double](bins.edges)
    features.categorical = first[uint8_t](bins.categorical)
    features.pooled = first[uint8_t](bins.pooled)
    features.listed = first[uint8_t](bins.listed)
    features.zeros = first[int32_t](bins.zeros)
    features.prior_rows = first[double](bins.prior_rows)
    features.level_starts = first[int64_t](bins.level_starts)
    features.level_bins = first[uint8_t](bins.level_bins)
    return 0


cdef inline void find_bins(
    const Features* features, Py_ssize_t feature, const double* x, Py_ssize_t* bins, int n
) noexcept nogil:
    """For each of `n` values, the first bin whose edge is not below it; 0 if it has none."""
    cdef const double* edges = features.edges + features.offsets[feature]
    cdef Py_ssize_t i, half, span = features.offsets[feature + 1] - features.offsets[feature] - 1
    for i in range(n):
        bins[i] = 1
    while span > 1:
        half = span >> 1
        for i in range(n):
            bins[i] += half * (edges[bins[i] + half - 1] < x[i])
        span -= half
    for i in range(n):
        bins[i] *= edges[bins[i]] == x[i] if features.categorical[feature] else x[i] == x[i]


cdef inline Py_ssize_t bin_of(
    const Features* features, Py_ssize_t feature, double x
) noexcept nogil:
    cdef Py_ssize_t found
    find_bins(features, feature, &x, &found, 1)
    return found


cdef inline uint8_t frequency_bin(
    const Features* features, Py_ssize_t feature, double code
) noexcept nogil:
    """Missing values and unknown levels go with the rarest."""
    if code < n_ranked_levels(features, feature):
        return features.level_bins[features.level_starts[feature] + <Py_ssize_t>code]
    return <uint8_t>(features.offsets[feature + 1] - features.offsets[feature] - 1)


def zero_bins(const double[::1] edges, const int64_t[::1] offsets, const uint8_t[::1] categorical):
    """The bin of the value 0 within each feature."""
    cdef Features features
    cdef Py_ssize_t feature
    features.edges, features.offsets = first(edges), first(offsets)
    features.categorical = first(categorical)
    cdef int32_t[::1] zeros = np.empty(categorical.shape[0], np.int32)
    for feature in range(zeros.shape[0]):
        zeros[feature] = bin_of(&features, feature, 0)
    return zeros.base


cdef element* kept(list owners, element[::1] array) except? NULL:
    """The first element of an array that `owners` then keeps alive."""
    owners.append(array)
    return first(array)


cdef class BinnedTable:
    """Made empty; then `fill` every row, and `list_by_feature`."""

    def __init__(self, bins, table, int n_threads):
        cdef TableView rows
        cdef Py_ssize_t row, n_rows = table.n_rows
        read_table(table, &rows)
        read_bins(bins, &self.features)
        dense = ~bins.listed
        feature_of = np.full(bins.n_columns, -1, np.int32)
        feature_of[bins.columns[:bins.n_plain]] = np.arange(bins.n_plain)
        self.owners = [bins]
        self.n_rows, self.n_dense = n_rows, dense.sum()
        self.feature_of = kept[int32_t](self.owners, feature_of)
        self.place = kept[int32_t](self.owners, np.cumsum(dense, dtype=np.int32) - 1)
        self.dense_features = kept[int32_t](self.owners, np.flatnonzero(dense).astype(np.int32))
        self.dense_offsets = kept[uint32_t](
            self.owners, bins.offsets[:bins.n_features][dense].astype(np.uint32)
        )
        self.dense_sizes = kept[int32_t](self.owners, np.diff(bins.offsets)[dense].astype(np.int32))
        self.row_bytes = 8 * parts(self.n_dense, 8)
        self.by_row = kept[uint8_t](self.owners, np.empty(n_rows * self.row_bytes + 96, np.uint8))
        self.by_row += -<size_t>self.by_row & 63
        self.by_feature = kept[uint8_t](self.owners, np.empty(n_rows * self.n_dense, np.uint8))
        if self.n_dense == bins.n_features:
            return
        self.row_starts = kept[int64_t](self.owners, np.zeros(n_rows + 1, np.int64))
        for row in prange(n_rows, nogil=True, schedule="static", num_threads=n_threads):
            self.row_starts[row + 1] = self.list_row(&rows, row, NULL)
        for row in range(n_rows):
            self.row_starts[row + 1] += self.row_starts[row]
        self.n_entries = self.row_starts[n_rows]
        self.row_bins = kept[uint32_t](self.owners, np.empty(self.n_entries + 8, np.uint32))

    cdef Py_ssize_t list_row(
        self, const TableView* rows, Py_ssize_t row, uint32_t* bins
    ) noexcept nogil:
        """Count a row's nonzeros in listed features, and write their `bins` (OUT, or NULL)."""
        cdef Py_ssize_t at, feature, n = 0
        cdef Py_ssize_t start = rows.indptr[row] if rows.indptr else row * rows.n_columns
        cdef Py_ssize_t last = rows.indptr[row + 1] if rows.indptr else start + rows.n_columns
        cdef double x
        for at in range(start, last):
            feature = self.feature_of[rows.indices[at] if rows.indptr else at - start]
            if feature < 0 or not self.features.listed[feature]:
                continue
            x = stored(rows, at)
            if x != 0:
                if bins:
                    bins[n] = self.features.offsets[feature] + bin_of(&self.features, feature, x)
                n += 1
        return n

    cdef void fill_block(
        self, const TableView* rows, Py_ssize_t start, Py_ssize_t n
    ) noexcept nogil:
        cdef const Features* features = &self.features
        cdef Py_ssize_t i, k, at, row, feature, place, n_dense = self.n_dense
        cdef Py_ssize_t found[ABREAST]
        cdef double x[BLOCK]
        cdef uint8_t bins[BLOCK]
        cdef uint8_t* by_feature = self.by_feature + start
        cdef uint8_t* by_row = self.by_row + start * self.row_bytes
        memset(x, 0, sizeof(x))
        for feature in range(features.n_features if n_dense and not rows.indptr else 0):
            if features.listed[feature] or n_ranked_levels(features, feature):
                continue
            for i in range(n):
                x[i] = stored(rows, (start + i) * rows.n_columns + features.columns[feature])
            for i in range(parts(n, ABREAST)):
                i *= ABREAST
                find_bins(features, feature, x + i, found, ABREAST)
                for k in range(ABREAST):
                    bins[i + k] = <uint8_t>found[k]
            place = self.place[feature]
            for i in range(n):
                by_feature[place * self.n_rows + i] = bins[i]
        for row in range(start, start + n):
            if self.row_starts:
                self.list_row(rows, row, self.row_bins + self.row_starts[row])
            if not (rows.indptr and n_dense):
                continue
            for at in range(rows.indptr[row], rows.indptr[row + 1]):
                feature = self.feature_of[rows.indices[at]]
                if feature >= 0 and not features.listed[feature]:
                    self.by_feature[self.place[feature] * self.n_rows + row] = <uint8_t>bin_of(
                        features, feature, stored(rows, at)
                    )
        feature = features.n_features - 1
        while feature >= 0 and n_ranked_levels(features, feature):
            for i in range(n):
                by_feature[self.place[feature] * self.n_rows + i] = frequency_bin(
                    features, feature, cell(rows, start + i, features.columns[feature])
                )
            feature -= 1
        for place in range(n_dense):
            for i in range(n):
                by_row[i * self.row_bytes + place] = by_feature[place * self.n_rows + i]

    def fill(self, table, Py_ssize_t start, Py_ssize_t last, int n_threads):
        """Bin rows `start` to `last`."""
        cdef TableView rows
        cdef Py_ssize_t feature, at
        read_table(table, &rows)
        for feature in range(self.features.n_features if rows.indptr else 0):
            if not self.features.listed[feature]:
                at = self.place[feature] * self.n_rows + start
                memset(self.by_feature + at, self.features.zeros[feature], last - start)
        for at in prange(
            start, last, BLOCK, nogil=True, schedule="static", num_threads=n_threads
        ):
            self.fill_block(&rows, at, min(<Py_ssize_t>BLOCK, last - at))

    def list_by_feature(self):
        """Transpose the entries of the listed features, by a counting sort."""
        if self.row_starts == NULL:
            return
        cdef const Features* features = &self.features
        cdef Py_ssize_t row, at, to, feature, n_features = features.n_features
        cdef const int32_t[::1] owner = np.repeat(
            np.arange(-1, n_features, dtype=np.int32), np.diff(self.owners[0].offsets, prepend=0)
        )
        cdef int64_t* starts = kept[int64_t](self.owners, np.zeros(n_features + 2, np.int64))
        self.feature_starts = starts
        self.feature_rows = kept[int32_t](self.owners, np.empty(self.n_entries, np.int32))
        self.feature_bins = kept[uint16_t](self.owners, np.empty(self.n_entries, np.uint16))
        with nogil:
            for at in range(self.n_entries):
                starts[owner[self.row_bins[at]] + 2] += 1
            for feature in range(n_features):
                starts[feature + 2] += starts[feature + 1]
            for row in range(self.n_rows):
                for at in range(self.row_starts[row], self.row_starts[row + 1]):
                    feature = owner[self.row_bins[at]]
                    to = starts[feature + 1]
                    starts[feature + 1] += 1
                    self.feature_rows[to] = <int32_t>row
                    self.feature_bins[to] = self.row_bins[at] - features.offsets[feature]
        self.spread_full_lists()

    cdef int spread_full_lists(self) except -1:
        """A feature that is listed for its many bins also gets a column, for quick partitions."""
        cdef Py_ssize_t feature, n_features = self.features.n_features
        self.columns = <uint16_t**>kept[uint64_t](self.owners, np.zeros(n_features, np.uint64))
        for feature in range(n_features):
            if 4 * (self.feature_starts[feature + 1] - self.feature_starts[feature]) > self.n_rows:
                self.columns[feature] = kept[uint16_t](self.owners, self.feature(feature))
        return 0

    def feature(self, Py_ssize_t feature):
        """Every row's bin within one feature."""
        if not 0 <= feature < self.features.n_features:
            raise IndexError(feature)
        cdef Py_ssize_t at
        bins = np.full(self.n_rows, self.features.zeros[feature], np.uint16)
        cdef uint16_t[::1] out = bins
        if self.features.listed[feature]:
            for at in range(self.feature_starts[feature], self.feature_starts[feature + 1]):
                out[self.feature_rows[at]] = self.feature_bins[at]
        else:
            for at in range(self.n_rows):
                out[at] = self.by_feature[self.place[feature] * self.n_rows + at]
        return bins
