"""Turn a table's values into bins."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

from ..common.blocks cimport parts
from ..common.cpu cimport simd_path
from ..common.table cimport cell, read_table, stored
from ..common.views cimport element, first
from .edges cimport count_edges_double

import numpy as np

from .transposition import transpose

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


cdef inline void search_bins(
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
    search_bins(features, feature, &x, &found, 1)
    return found


cdef inline Py_ssize_t n_codes(const Features* features, Py_ssize_t feature) noexcept nogil:
    """Up to the highest level that has a bin in a categorical feature."""
    cdef Py_ssize_t last = features.offsets[feature + 1] - 1
    return <Py_ssize_t>features.edges[last] + 1 if last > features.offsets[feature] else 0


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
        sizes = np.diff(bins.offsets).astype(np.int32)
        dense = np.flatnonzero(~bins.listed & (sizes <= BYTE))
        large = np.flatnonzero(~bins.listed & (sizes > BYTE))
        placed = np.concatenate([dense, large]).astype(np.int32)
        place = np.full(bins.n_features, -1, np.int32)
        place[placed] = np.arange(len(placed))
        feature_of = np.full(bins.n_columns, -1, np.int32)
        feature_of[bins.columns[:bins.n_plain]] = np.arange(bins.n_plain)
        self.owners = [bins]
        self.n_rows, self.n_dense, self.n_large = n_rows, len(dense), len(large)
        self.feature_of = kept[int32_t](self.owners, feature_of)
        self.place = kept[int32_t](self.owners, place)
        self.feature_at = kept[int32_t](self.owners, placed)
        self.offset_at = kept[uint32_t](self.owners, bins.offsets[placed].astype(np.uint32))
        self.size_at = kept[int32_t](self.owners, sizes[placed])
        self.row_bytes = 8 * parts(self.n_dense, 8)
        self.by_row = kept[uint8_t](self.owners, np.empty(n_rows * self.row_bytes + 96, np.uint8))
        self.by_row += -<size_t>self.by_row & 63
        self.by_feature = kept[uint8_t](self.owners, np.empty(n_rows * len(dense) + 32, np.uint8))
        self.large_by_row = kept[uint16_t](self.owners, np.empty(n_rows * len(large), np.uint16))
        self.large_by_feature = kept[uint16_t](
            self.owners, np.empty(n_rows * len(large), np.uint16)
        )
        if not table.is_sparse:
            self.make_finders()
        if len(placed) == bins.n_features:
            return
        row_starts = np.zeros(n_rows + 1, np.int64)
        self.row_starts = first[int64_t](row_starts)
        for row in prange(n_rows, nogil=True, schedule="static", num_threads=n_threads):
            self.row_starts[row + 1] = self.list_row(&rows, row, NULL)
        for row in range(n_rows):
            self.row_starts[row + 1] += self.row_starts[row]
        self.n_entries = self.row_starts[n_rows]
        row_bins = np.empty(self.n_entries + 8, np.uint32)
        self.row_bins, self.lists = first[uint32_t](row_bins), (row_starts, row_bins)

    cdef int make_finders(self) except -1:
        """The tables that `find_bins` reads."""
        cdef const Features* features = &self.features
        cdef Py_ssize_t i, at, place, feature, n_edges = 0, n_levels = 0
        cdef const double* edges
        self.finder_at = kept[int64_t](self.owners, np.zeros(self.n_dense + self.n_large, np.int64))
        for place in range(self.n_dense + self.n_large):
            if features.categorical[self.feature_at[place]]:
                self.finder_at[place] = n_levels
                n_levels += n_codes(features, self.feature_at[place]) + 1
            elif place < self.n_dense:
                self.finder_at[place] = n_edges
                n_edges += 16 + 16 * parts(self.size_at[place], 16)
        self.indexed_edges = kept[double](self.owners, np.full(n_edges, np.inf))
        self.level_bins = kept[uint16_t](self.owners, np.zeros(n_levels, np.uint16))
        for place in range(self.n_dense + self.n_large):
            feature, at = self.feature_at[place], self.finder_at[place]
            edges = features.edges + features.offsets[feature] + 1
            for i in range(self.size_at[place] - 1):
                if features.categorical[feature]:
                    self.level_bins[at + <Py_ssize_t>edges[i]] = i + 1
                elif place < self.n_dense:
                    self.indexed_edges[at + 16 + i] = edges[i]
                    if i % 16 == 15:
                        self.indexed_edges[at + i // 16] = edges[i]
        return 0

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

    cdef void store(
        self, Py_ssize_t place, Py_ssize_t start, Py_ssize_t n, const uint16_t* bins
    ) noexcept nogil:
        """Write the bins of `n` rows from `start` on, in the copy that is by feature."""
        cdef uint8_t* column
        cdef Py_ssize_t i
        if place >= self.n_dense:
            memcpy(self.large_column(place) + start, bins, n * sizeof(uint16_t))
            return
        column = self.by_feature + place * self.n_rows + start
        for i in range(n):
            column[i] = <uint8_t>bins[i]

    cdef void find_bins(
        self, Py_ssize_t place, const double* x, Py_ssize_t n, uint16_t* bins
    ) noexcept nogil:
        """The `bins` (OUT) of `n` values. Both arrays are a whole block long."""
        cdef const Features* features = &self.features
        cdef Py_ssize_t i, k, feature = self.feature_at[place], at = self.finder_at[place]
        cdef Py_ssize_t found[ABREAST]
        cdef uint8_t counts[BLOCK]
        cdef double beyond
        if features.categorical[feature]:
            beyond = n_codes(features, feature)
            for i in range(n):
                bins[i] = self.level_bins[at + <Py_ssize_t>(x[i] if x[i] < beyond else beyond)]
        elif place < self.n_dense:
            count_edges_double(
                simd_path(), x, 1, n, self.indexed_edges + at, self.size_at[place] - 2, counts
            )
            for i in range(n):
                bins[i] = counts[i] + (x[i] == x[i])
        else:
            for i in range(parts(n, ABREAST)):
                search_bins(features, feature, x + i * ABREAST, found, ABREAST)
                for k in range(ABREAST):
                    bins[i * ABREAST + k] = <uint16_t>found[k]

    cdef void fill_from_dense(
        self, const TableView* rows, Py_ssize_t start, Py_ssize_t n
    ) noexcept nogil:
        cdef const Features* features = &self.features
        cdef Py_ssize_t i, feature, place
        cdef double x[BLOCK]
        cdef uint16_t bins[BLOCK]
        memset(x, 0, sizeof(x))
        for place in range(self.n_dense + self.n_large):
            feature = self.feature_at[place]
            if n_ranked_levels(features, feature):
                continue
            for i in range(n):
                x[i] = stored(rows, (start + i) * rows.n_columns + features.columns[feature])
            self.find_bins(place, x, n, bins)
            self.store(place, start, n, bins)

    cdef void fill_from_sparse(
        self, const TableView* rows, Py_ssize_t start, Py_ssize_t n
    ) noexcept nogil:
        cdef Py_ssize_t i, at, row, feature, place
        cdef uint16_t bins[BLOCK]
        for place in range(self.n_dense + self.n_large):
            for i in range(n):
                bins[i] = self.features.zeros[self.feature_at[place]]
            self.store(place, start, n, bins)
        for row in range(start, start + n):
            for at in range(rows.indptr[row], rows.indptr[row + 1]):
                feature = self.feature_of[rows.indices[at]]
                if feature >= 0 and not self.features.listed[feature]:
                    bins[0] = bin_of(&self.features, feature, stored(rows, at))
                    self.store(self.place[feature], row, 1, bins)

    cdef void fill_block(
        self, const TableView* rows, Py_ssize_t start, Py_ssize_t n
    ) noexcept nogil:
        cdef const Features* features = &self.features
        cdef Py_ssize_t i, row, place, feature = features.n_features - 1
        cdef Py_ssize_t n_rows = self.n_rows, row_bytes = self.row_bytes, n_large = self.n_large
        cdef uint8_t* by_feature = self.by_feature + start
        cdef uint8_t* by_row = self.by_row + start * row_bytes
        cdef uint16_t* large_by_row = self.large_by_row + start * n_large
        cdef uint16_t* large_by_feature = self.large_by_feature + start
        if rows.indptr == NULL:
            self.fill_from_dense(rows, start, n)
        elif self.n_dense + n_large:
            self.fill_from_sparse(rows, start, n)
        while feature >= 0 and n_ranked_levels(features, feature):  # they are the last, and dense
            for i in range(n):
                by_feature[self.place[feature] * n_rows + i] = frequency_bin(
                    features, feature, cell(rows, start + i, features.columns[feature])
                )
            feature -= 1
        for place in range(self.n_dense):
            for i in range(n):
                by_row[i * row_bytes + place] = by_feature[place * n_rows + i]
        for place in range(n_large):
            for i in range(n):
                large_by_row[i * n_large + place] = large_by_feature[place * n_rows + i]
        for row in range(start, start + n if self.row_starts else start):
            self.list_row(rows, row, self.row_bins + self.row_starts[row])

    def fill(self, table, Py_ssize_t start, Py_ssize_t last, int n_threads):
        """Bin rows `start` to `last`."""
        cdef TableView rows
        cdef Py_ssize_t at
        read_table(table, &rows)
        for at in prange(start, last, BLOCK, nogil=True, schedule="static", num_threads=n_threads):
            self.fill_block(&rows, at, min(<Py_ssize_t>BLOCK, last - at))

    def list_by_feature(self, int n_threads):
        if self.row_starts == NULL:
            return
        cdef Py_ssize_t n_features = self.features.n_features
        feature_of_bin = np.repeat(
            np.arange(-1, n_features, dtype=np.int32), np.diff(self.owners[0].offsets, prepend=0)
        )
        row_starts, row_bins = self.lists
        bins, rows, starts = transpose(
            row_bins, row_bins.view(np.int32), row_starts, n_features, n_threads, feature_of_bin
        )
        self.feature_starts = kept[int64_t](self.owners, starts)
        self.feature_rows = kept[int32_t](self.owners, rows)
        self.feature_bins = kept[uint32_t](self.owners, bins)

    def feature(self, Py_ssize_t feature):
        """Every row's bin within one feature."""
        if not 0 <= feature < self.features.n_features:
            raise IndexError(feature)
        cdef Py_ssize_t at, place = self.place[feature]
        bins = np.full(self.n_rows, self.features.zeros[feature], np.uint16)
        cdef uint16_t[::1] out = bins
        if self.features.listed[feature]:
            for at in range(self.feature_starts[feature], self.feature_starts[feature + 1]):
                out[self.feature_rows[at]] = self.feature_bins[at] - self.features.offsets[feature]
        elif place < self.n_dense:
            for at in range(self.n_rows):
                out[at] = self.by_feature[place * self.n_rows + at]
        else:
            memcpy(first(out), self.large_column(place), self.n_rows * sizeof(uint16_t))
        return bins
