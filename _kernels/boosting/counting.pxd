# The loops of histogram.h and narrow.h, each behind a choice between its twins.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from ..common.cpu cimport vectorised
from ..data.binning cimport BinnedTable


cdef extern from "boosting/histogram.h" nogil:
    ctypedef struct Group "skf_group":
        int64_t* histograms[4]
        int64_t places[4]
        int n_features
        const uint8_t* bytes
        int64_t step

    ctypedef struct Lists "skf_lists":
        const int64_t* starts
        const uint32_t* entries
        bint are_long

    uint64_t eight_bytes "skf_eight_bytes"(const uint8_t* bytes)
    void count_eight "skf_count_eight"(
        int64_t*, int, const uint8_t*, int64_t, const int64_t*, int64_t
    )
    void count_total "skf_count_total"(const int64_t*, int64_t, int64_t, int64_t*)
    void gather_sums "skf_gather"(const int64_t*, const int32_t*, int64_t, int64_t, int64_t*)
    void take_sums "skf_take"(int64_t*, const int32_t*, int64_t, int64_t, int64_t*)
    void skf_count_dense_avx2(const Group*, const int64_t*, int64_t, int64_t)
    void skf_count_dense_portable(const Group*, const int64_t*, int64_t, int64_t)
    void skf_count_listed_avx2(
        int64_t*, const Lists*, const int32_t*, const int64_t*, int64_t, int64_t
    )
    void skf_count_listed_portable(
        int64_t*, const Lists*, const int32_t*, const int64_t*, int64_t, int64_t
    )

cdef extern from "boosting/narrow.h" nogil:
    void skf_widen_avx2(const int64_t*, int64_t, int, int64_t*)
    void skf_widen_portable(const int64_t*, int64_t, int, int64_t*)
    void skf_carry_avx2(int64_t*, int64_t, int, int64_t*)
    void skf_carry_portable(int64_t*, int64_t, int, int64_t*)

cdef enum:
    GROUP = 4  # the most features in a Group
    LONG = 12  # entries a row, from which lists are read row by row
    BYTE = 256  # the most bins of a dense feature


cdef inline void count_dense(
    const Group* group, const int64_t* sums, Py_ssize_t width, Py_ssize_t n
) noexcept nogil:
    if vectorised():
        skf_count_dense_avx2(group, sums, width, n)
    else:
        skf_count_dense_portable(group, sums, width, n)


cdef inline void count_listed(
    BinnedTable table, int64_t* histogram, const int32_t* rows, const int64_t* sums,
    Py_ssize_t width, Py_ssize_t n,
) noexcept nogil:
    cdef Lists lists = Lists(
        table.row_starts, table.row_bins, table.n_entries > LONG * table.n_rows
    )
    if vectorised():
        skf_count_listed_avx2(histogram, &lists, rows, sums, width, n)
    else:
        skf_count_listed_portable(histogram, &lists, rows, sums, width, n)


cdef inline void widen(
    const int64_t* words, Py_ssize_t n, int count_bits, int64_t* pairs
) noexcept nogil:
    if vectorised():
        skf_widen_avx2(words, n, count_bits, pairs)
    else:
        skf_widen_portable(words, n, count_bits, pairs)


cdef inline void carry(int64_t* words, Py_ssize_t n, int count_bits, int64_t* pairs) noexcept nogil:
    if vectorised():
        skf_carry_avx2(words, n, count_bits, pairs)
    else:
        skf_carry_portable(words, n, count_bits, pairs)
