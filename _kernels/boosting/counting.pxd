# The loops of histogram.h and narrow.h. Those that use vectors take `simd_path()` first.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from ..common.cpu cimport simd_path
from ..data.binning cimport BinnedTable


cdef extern from "boosting/histogram.h" nogil:
    ctypedef struct Group "skf_group":
        int64_t* histograms[4]
        int64_t places[4]
        int n_features
        const uint8_t* bytes
        int64_t step

    enum:
        AHEAD "SKF_AHEAD"
        MOST_WORDS "SKF_MOST_WORDS"
        TALLY "SKF_TALLY"

    ctypedef struct Pass "skf_pass":
        const uint8_t* bins
        int64_t row_bytes
        const int64_t* words
        const int32_t* rows
        int64_t n_rows
        const uint8_t* later_bins
        const int32_t* later_rows

    ctypedef struct Lists "skf_lists":
        const int64_t* starts
        const uint32_t* entries
        bint are_long

    ctypedef struct Large "skf_large":
        const uint16_t* bins
        const uint32_t* offsets
        int64_t n_features

    uint64_t eight_bytes "skf_eight_bytes"(const uint8_t* bytes)
    void count_words "skf_count_words"(int64_t*, int, const Pass*)
    void count_total "skf_count_total"(const int64_t*, int64_t, int64_t, int64_t*)
    void gather_sums "skf_gather"(const int64_t*, const int32_t*, int64_t, int64_t, int64_t*)
    void take_sums "skf_take"(int64_t*, const int32_t*, int64_t, int64_t, int64_t*)
    void count_dense "skf_count_dense"(int path, const Group*, const int64_t*, int64_t, int64_t)
    void skf_count_large(
        int path, int64_t*, const Large*, const int32_t*, const int64_t*, int64_t, int64_t
    )
    void skf_count_listed(
        int path, int64_t*, const Lists*, const int32_t*, const int64_t*, int64_t, int64_t
    )

cdef extern from "boosting/narrow.h" nogil:
    void widen "skf_widen"(int path, const int64_t* words, int64_t n, int bits, int64_t* pairs)
    void carry "skf_carry"(int path, int64_t* words, int64_t n, int bits, int64_t* pairs)

cdef enum:
    GROUP = 4  # the most features in a Group
    LONG = 12  # entries a row, from which lists are read row by row


cdef inline void count_large_and_listed(
    BinnedTable table, int64_t* histogram, const int32_t* rows, const int64_t* sums,
    Py_ssize_t width, Py_ssize_t n,
) noexcept nogil:
    cdef Large large = Large(table.large_by_row, table.offset_at + table.n_dense, table.n_large)
    cdef Lists lists = Lists(
        table.row_starts, table.row_bins, table.n_entries > LONG * table.n_rows
    )
    if table.n_large:
        skf_count_large(simd_path(), histogram, &large, rows, sums, width, n)
    if table.row_starts:
        skf_count_listed(simd_path(), histogram, &lists, rows, sums, width, n)
