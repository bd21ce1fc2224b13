"""The side of a threshold on which some values lean most. With n rows that sum to S it scores S²/n.

Missing cells count as the highest. Few columns hold a good cut, so a column is sorted only if a
coarse histogram leaves room for one.
"""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..common.sorting cimport Point, key_of, sort_points, value_of
from ..common.table cimport TableView, cell, read_table

import numpy as np

cdef enum:
    BUCKETS = 128  # of equal width


cdef struct Bucket:
    double above_zero, below_zero  # sums of the values
    Py_ssize_t n_rows

cdef struct Values:
    const double* values
    Py_ssize_t n_rows, fewest  # the fewest rows on a side that scores
    double total

cdef struct Cut:
    double score
    Py_ssize_t column
    double low, high  # the cells on either side of it; `high` is NaN if only those remain
    bint is_above, has_missing


cdef inline bint may_exceed(double a, double b, Py_ssize_t n_rows, double score) noexcept nogil:
    """For a side of at least `n_rows`, whose sum lies between a and b."""
    return max(a * a, b * b) > score * n_rows


cdef bint may_beat(const double* cells, Values rows, double score) noexcept nogil:
    cdef Bucket[BUCKETS + 1] buckets  # the last is for missing cells
    cdef Bucket* bucket
    cdef Py_ssize_t i, n_left = 0
    cdef double place, most, least, left = 0, low = INFINITY, high = -INFINITY
    cdef bint found = False
    for i in range(rows.n_rows):
        low, high = cells[i] if cells[i] < low else low, cells[i] if cells[i] > high else high
    cdef double scale = (BUCKETS - 1) / (high - low)
    if not 0 < scale < INFINITY:
        return True
    memset(buckets, 0, sizeof(buckets))
    for i in range(rows.n_rows):
        place = (cells[i] - low) * scale
        bucket = buckets + <Py_ssize_t>(place if place < BUCKETS else <double>BUCKETS)
        bucket.above_zero += (rows.values[i] + abs(rows.values[i])) / 2
        bucket.below_zero += (rows.values[i] - abs(rows.values[i])) / 2
        bucket.n_rows += 1
    for i in range(BUCKETS):
        most, least = left + buckets[i].above_zero, left + buckets[i].below_zero
        found |= may_exceed(most, least, max(n_left, rows.fewest), score)
        left, n_left = most + buckets[i].below_zero, n_left + buckets[i].n_rows
        found |= may_exceed(
            rows.total - most, rows.total - least, max(rows.n_rows - n_left, rows.fewest), score
        )
    return found


cdef void improve(
    Cut* best, Py_ssize_t column, const double* cells, Values rows, Point* points
) noexcept nogil:
    """`points` has room for twice the rows."""
    cdef Py_ssize_t i, n_side, n = 0
    cdef double side, left = 0
    cdef int is_above
    for i in range(rows.n_rows):
        points[n] = Point(key_of(cells[i]), rows.values[i])
        n += cells[i] == cells[i]
    points = sort_points(points, points + rows.n_rows, n)
    for i in range(min(n, rows.n_rows - 1)):
        left += points[i].weight
        for is_above in range(2):
            side = rows.total - left if is_above else left
            n_side = rows.n_rows - 1 - i if is_above else i + 1
            if side * side <= best.score * n_side or n_side < rows.fewest:
                continue
            if side * side / n_side > best.score and (
                i + 1 == n or points[i].key != points[i + 1].key
            ):
                best[0] = Cut(
                    side * side / n_side, column, value_of(points[i].key),
                    value_of(points[i + 1].key) if i + 1 < n else NAN, is_above, n < rows.n_rows,
                )


def best_cut(
    table, const int64_t[::1] columns, const double[::1] values, Py_ssize_t fewest, double to_beat
):
    """The first of the best cuts in these numeric columns as a dict, or None if none beats that."""
    cdef TableView view
    read_table(table, &view)
    if not 0 < view.n_rows == values.shape[0]:
        raise ValueError("A table and its values need the same rows, and some.")
    cdef Values rows = Values(&values[0], view.n_rows, fewest, 0)
    cdef double[::1] memory = np.empty(5 * view.n_rows)
    cdef double* cells = &memory[0]
    cdef Cut best = Cut(to_beat, -1, 0, 0, False, False)
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(view.n_rows):
            rows.total += values[i]
        for j in range(columns.shape[0]):
            for i in range(view.n_rows):
                cells[i] = cell(&view, i, columns[j])
            if may_beat(cells, rows, best.score):
                improve(&best, columns[j], cells, rows, <Point*>(cells + view.n_rows))
    return None if best.column < 0 else <dict>best
