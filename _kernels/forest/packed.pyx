"""A working copy of a dense table, in which one load reads the cells of eight candidates.

Each row holds the chosen columns as float32, one in each *place*, and then its first seven cells
again: so eight places from any start are a *window* of neighbours. A float64 is rounded up, which
keeps it on its own side of every float32 threshold.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from .types cimport LANES
from ..common.table cimport TableView, read_table
from ..common.views cimport first, first_2d

import numpy as np

ctypedef fused real:
    float
    double

cdef enum:
    PARTS_PER_THREAD = 4  # more even out threads of unequal speed


cdef inline float rounded_up(real x) noexcept nogil:
    cdef float near = <float>x
    cdef int32_t bits
    if real is double:
        memcpy(&bits, &near, 4)
        bits += (near < x) * (1 if bits >= 0 else -1)
        memcpy(&near, &bits, 4)
    return near


cdef void pack_rows(
    const real* values, Py_ssize_t n_columns, Py_ssize_t start, Py_ssize_t end, const Packed* view,
    real* ranges,
) noexcept nogil:
    """Pack some rows. `ranges` (OUT) gets each column's least and greatest value, and its gaps."""
    cdef Py_ssize_t row, j, stride = view.stride
    cdef const int32_t* column = view.column
    cdef const real* x
    cdef float* cells
    cdef real* low = ranges
    cdef real* high = low + n_columns
    cdef real* gap = high + n_columns
    for j in range(n_columns):
        low[j], high[j], gap[j] = INFINITY, -INFINITY, 0
    for row in range(start, end):
        x, cells = values + row * n_columns, <float*>view.cells + row * stride
        for j in range(n_columns):
            low[j] = x[j] if x[j] < low[j] else low[j]
            high[j] = x[j] if x[j] > high[j] else high[j]
            gap[j] = gap[j] if x[j] == x[j] else 1
        for j in range(stride):
            cells[j] = rounded_up(x[column[j]])


cdef class PackedRows:
    """The `columns` (int32, at least one) of a dense table, in that order.

    A categorical one must have at most 32 levels. `by_class` and `unit` are as in `Packed`.
    `low` and `high` are the range of each of the table's columns, NaN for an empty one.
    """

    def __init__(self, table, columns, const int32_t[::1] by_class, const double[::1] unit, int n_threads):
        cdef TableView rows
        read_table(table, &rows)
        cdef Py_ssize_t n_places = len(columns), stride = n_places + LANES - 1
        cdef Py_ssize_t i, start, end, n_parts = PARTS_PER_THREAD * n_threads
        cdef int32_t[::1] column = np.resize(columns, stride)
        places = np.full(rows.n_columns, -1, np.int32)
        places[columns] = np.arange(n_places)
        cdef int32_t[::1] place = places, rest = np.flatnonzero(places < 0).astype(np.int32)
        cdef uint32_t[::1] is_level = (table.n_levels[column] > 0) * np.uint32(2**32 - 1)
        cdef float[:, ::1] cells = np.empty((rows.n_rows, stride), np.float32)
        self.view = Packed(
            first_2d(cells), stride, n_places, first(column), first(place), first(rest),
            len(rest), first(is_level), NULL, False, first(by_class), first(unit),
        )
        # The padding keeps two threads off one cache line.
        ranges = np.empty((n_parts, 3 * rows.n_columns + 32), table.values.dtype)
        cdef uint8_t[:, ::1] memory = ranges.view(np.uint8)
        for i in prange(n_parts, nogil=True, num_threads=n_threads, schedule="dynamic"):
            start, end = i * rows.n_rows // n_parts, (i + 1) * rows.n_rows // n_parts
            if rows.wide:
                pack_rows(
                    <double*>rows.values, rows.n_columns, start, end, &self.view,
                    <double*>&memory[i, 0],
                )
            else:
                pack_rows(
                    <float*>rows.values, rows.n_columns, start, end, &self.view,
                    <float*>&memory[i, 0],
                )
        lows, highs, gaps = np.split(ranges[:, :3 * rows.n_columns], 3, axis=1)
        low, high = lows.min(axis=0), highs.max(axis=0)
        self.low, self.high = np.where(low <= high, [low, high], np.nan)
        cdef uint8_t[::1] has_gaps = gaps.any(axis=0)[column].view(np.uint8)
        self.view.has_gaps = first(has_gaps)
        self.view.is_plain = not (np.any(has_gaps) or np.any(is_level))
        self.cells, self.columns = np.asarray(cells), columns
        self.arrays = [column, place, rest, is_level, has_gaps, by_class, unit]


cdef int read_copy(object copy, Batch* batch) except -1:
    """Add to `batch` (IN and OUT) its PackedRows, its transposed sparse table, or None."""
    if isinstance(copy, PackedRows):
        if len(copy.cells) != batch.table.n_rows or len(copy.low) != batch.table.n_columns:
            raise ValueError("The packed rows are not those of the table.")
        batch.packed = &(<PackedRows>copy).view
    elif copy is not None:
        read_table(copy, &batch.columns)
    return 0
