"""List the entries of sparse rows by column: a stable counting sort, on threads.

Each thread counts the columns of one strip of the rows. That tells every strip where its entries
go, so the threads can then move them without meeting, and the rows of each column rise.
"""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from ..common.views cimport first

import numpy as np

cdef enum:
    PADDING = 16  # counts between two strips', so that they share no cache line


cdef struct Entries:
    const int64_t* indptr  # NULL if each row has one entry
    const int32_t* indices
    const int32_t* column_of  # [index], or NULL
    const uint8_t* values
    Py_ssize_t value_bytes  # 0, 4 or 8


cdef inline int64_t start_of(const Entries* entries, Py_ssize_t row) noexcept nogil:
    return entries.indptr[row] if entries.indptr else row


cdef inline int32_t column_at(const Entries* entries, int64_t at) noexcept nogil:
    return entries.column_of[entries.indices[at]] if entries.column_of else entries.indices[at]


cdef void count_strip(
    Entries entries, Py_ssize_t start, Py_ssize_t stop, int64_t* counts
) noexcept nogil:
    cdef int64_t at
    for at in range(start_of(&entries, start), start_of(&entries, stop)):
        counts[column_at(&entries, at)] += 1


cdef void move_strip(
    Entries entries, Py_ssize_t start, Py_ssize_t stop, int64_t* places, int32_t* rows,
    uint8_t* values,
) noexcept nogil:
    """`places` (IN, OUT) is where the next entry of each column goes in `rows` and `values`."""
    cdef Py_ssize_t row, column
    cdef int64_t at, to
    for row in range(start, stop):
        for at in range(start_of(&entries, row), start_of(&entries, row + 1)):
            column = column_at(&entries, at)
            to = places[column]
            places[column], rows[to] = to + 1, row
            if entries.value_bytes == 4:
                memcpy(values + 4 * to, entries.values + 4 * at, 4)
            elif entries.value_bytes == 8:
                memcpy(values + 8 * to, entries.values + 8 * at, 8)


def transpose(
    values, const int32_t[::1] indices, const int64_t[::1] indptr, Py_ssize_t n_columns,
    int n_threads, const int32_t[::1] column_of=None,
):
    """The three arrays of CSC from those of CSR: the values, their rows, and the columns' starts.

    `values` have 4 or 8 bytes each, or are None. Without `indptr` each row has one entry.
    With `column_of`, an entry's column is `column_of[index]` and not the index itself.
    """
    cdef Py_ssize_t n_rows = len(indices) if indptr is None else len(indptr) - 1
    cdef Entries entries = Entries(first(indptr), first(indices), first(column_of), NULL, 0)
    cdef Py_ssize_t strip, column, n_entries = start_of(&entries, n_rows)
    # The strips' counts should not outnumber the entries.
    cdef Py_ssize_t n_strips = max(1, min(n_threads, n_entries // (n_columns + PADDING)))
    cdef int64_t[:, ::1] counts = np.zeros((n_strips, n_columns + PADDING), np.int64)
    cdef int64_t[::1] starts = np.empty(n_columns + 1, np.int64)
    cdef int32_t[::1] rows = np.empty(n_entries, np.int32)
    cdef uint8_t* moved_bytes = NULL
    cdef int64_t count, total = 0
    moved = None
    if values is not None:
        moved = np.empty(n_entries, values.dtype)
        entries.values, entries.value_bytes = first[uint8_t](values.view("u1")), values.itemsize
        moved_bytes = first[uint8_t](moved.view("u1"))
    with nogil:
        for strip in prange(n_strips, schedule="static", num_threads=n_threads):
            count_strip(
                entries, n_rows * strip // n_strips, n_rows * (strip + 1) // n_strips,
                &counts[strip, 0],
            )
        for column in range(n_columns):  # each count becomes the place where those entries begin
            starts[column] = total
            for strip in range(n_strips):
                count, counts[strip, column] = counts[strip, column], total
                total += count
        starts[n_columns] = total
        for strip in prange(n_strips, schedule="static", num_threads=n_threads):
            move_strip(
                entries, n_rows * strip // n_strips, n_rows * (strip + 1) // n_strips,
                &counts[strip, 0], first(rows), moved_bytes,
            )
    return moved, rows.base, starts.base
