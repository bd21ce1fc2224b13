"""A working copy of a dense table, in which one load reads the cells of eight candidates.

Each row holds the chosen columns as float32, one in each *place*, and then its first seven cells
again: so eight places from any start are a *window* of neighbours. A float64 is rounded up, which
keeps it on its own side of every float32 threshold.

The partition of a large leaf needs one cell of many rows. For that there are *keys*: each column
scaled to 16 bits, side by side. Only a row with the threshold's own key needs its cell.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from .types cimport IDENTIFIER, LANES
from ..common.arrays cimport read_doubles
from ..common.table cimport TableView, read_table
from ..common.views cimport first, first_2d

import numpy as np

ctypedef fused real:
    float
    double

cdef enum:
    PARTS_PER_THREAD = 4  # more even out threads of unequal speed
    KEYS_FROM = 8192  # rows; fewer stay in cache as they are
    KEY_ROWS = 256  # that are turned into columns at a time


cdef inline float rounded_up(real x) noexcept nogil:
    cdef float near = <float>x
    cdef int32_t bits
    if real is double:
        memcpy(&bits, &near, 4)
        bits += (near < x) * (1 if bits >= 0 else -1)
        memcpy(&near, &bits, 4)
    return near


cdef void pack_rows(
    const real* values, Py_ssize_t n_columns, Py_ssize_t start, Py_ssize_t end,
    const PackedView* view, real* ranges,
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


cdef void fill_keys(const PackedView* view, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t row, place, stop, stride = view.stride
    cdef const float* column
    cdef uint16_t* keys
    cdef float origin, scale
    while start < end:
        stop = min(end, start + <Py_ssize_t>KEY_ROWS)
        for place in range(view.n_places):
            column, keys = view.cells + place, <uint16_t*>view.keys + place * view.n_rows
            origin, scale = view.key_origin[place], view.key_scale[place]
            for row in range(start, stop):
                keys[row] = scaled_key(column[row * stride], origin, scale)
        start = stop


cdef class PackedRows:
    """The `columns` (int32, at least one) of a dense table, in that order.

    A categorical one must have at most 32 levels. `identifiers` are other columns, which leaves
    pass over. `by_class` and `unit` are as in `PackedView`.
    `low` and `high` are the range of each of the table's columns, NaN for an empty one.
    """

    def __init__(
        self, table, columns, identifiers, const int32_t[::1] by_class, const double[::1] unit,
        int n_threads,
    ):
        cdef TableView rows
        read_table(table, &rows)
        cdef Py_ssize_t n_places = len(columns), stride = n_places + LANES - 1
        cdef Py_ssize_t i, start, end, n_parts = PARTS_PER_THREAD * n_threads
        cdef int32_t[::1] column = np.resize(columns, stride)
        places = np.full(rows.n_columns, -1, np.int32)
        places[columns], places[identifiers] = np.arange(n_places), IDENTIFIER
        cdef int32_t[::1] place = places, rest = np.flatnonzero(places == -1).astype(np.int32)
        cdef uint32_t[::1] is_level = (table.n_levels[column] > 0) * np.uint32(2**32 - 1)
        cdef float[:, ::1] cells = np.empty((rows.n_rows, stride), np.float32)
        self.view = PackedView(
            first_2d(cells), rows.n_rows, stride, n_places, NULL, NULL, NULL, first(column),
            first(place), first(rest), len(rest), first(is_level), NULL, False,
            first(by_class), first(unit),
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
        if rows.n_rows >= KEYS_FROM:
            self.add_keys(n_threads)

    cdef int add_keys(self, int n_threads) except -1:
        cdef PackedView* view = &self.view
        ends = np.array([self.low, self.high], float)[:, self.columns]
        low, high = np.nan_to_num(ends).clip(-1e30, 1e30)
        cdef float[::1] origin = low.astype(np.float32)
        cdef float[::1] scale = (65534 / np.maximum(high - low, 1e-30)).astype(np.float32)
        cdef uint16_t[:, ::1] keys = np.empty((view.n_places, view.n_rows), np.uint16)
        cdef Py_ssize_t i, n_parts = PARTS_PER_THREAD * n_threads
        self.arrays += [origin, scale, keys]
        view.keys, view.key_origin, view.key_scale = first_2d(keys), first(origin), first(scale)
        for i in prange(n_parts, nogil=True, num_threads=n_threads, schedule="dynamic"):
            fill_keys(view, i * view.n_rows // n_parts, (i + 1) * view.n_rows // n_parts)
        return 0


cdef int read_copy(object copy, Batch* batch) except -1:
    """Add to `batch` (IN and OUT) the parts of a `WorkingCopy`, which must outlive it, if any."""
    if copy is None:
        return 0
    cdef PackedRows packed = copy.packed
    cdef const int32_t[::1] firsts
    if packed is not None:
        if len(packed.cells) != batch.table.n_rows or len(packed.low) != batch.table.n_columns:
            raise ValueError("The packed rows are not those of the table.")
        batch.packed = &packed.view
    if copy.transposed is not None:
        read_table(copy.transposed, &batch.columns)
    if copy.dummies is not None:
        read_table(copy.dummies.levels, &batch.dummy_levels)
        firsts = copy.dummies.firsts
        batch.first_dummy = first(firsts)
        batch.unset = read_doubles(copy.dummies.unset, "unset", batch.table.n_columns)
    return 0
