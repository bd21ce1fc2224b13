"""Weighted quantile sketches of columns, and the bin edges that follow from them.

A column's sketch is a list of *points*, each a value with the weight of the rows at or just
below it. Zeros are never read one by one: their weight is what the other values leave over, so a
dense table and its sparse copy give the same points.
"""

from cython.parallel cimport prange, threadid
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from ..common.cpu cimport prefetch
from ..common.sorting cimport Point, key_of, sort_points, value_of
from ..common.views cimport first, first_2d

import numpy as np

cdef enum:
    AHEAD = 24  # entries between a prefetch and its use, as a dense column's lie far apart
    HEAVY = 4  # a value that spans this many bins shares its own with no other

cdef struct Column:
    const char* values
    const int32_t* rows  # NULL if the column is dense
    Py_ssize_t stride, n_entries
    bint wide

cdef struct Tally:
    Py_ssize_t n_points, n_nonzero, n_missing
    double weight  # of the entries that are not zero, the missing ones included


cdef inline double entry(const Column* column, Py_ssize_t at) noexcept nogil:
    if column.wide:
        return (<const double*>(column.values + at * column.stride))[0]
    return (<const float*>(column.values + at * column.stride))[0]


cdef inline bint counted(Tally* tally, double value, double weight) noexcept nogil:
    """Count an entry; return whether it makes a point."""
    if value == 0:
        return False
    tally.n_nonzero += 1
    tally.n_missing += value != value
    tally.weight += weight
    return value == value


cdef bint tally_distinct(
    const Column* column, const double* weight, Py_ssize_t capacity,
    Point* points, Point* hashed, Tally* tally,
) noexcept nogil:
    """One point for each distinct value; False if they are more than `capacity`."""
    cdef Py_ssize_t at, slot, bits = 2
    cdef double value, w
    cdef uint64_t key
    while (1LL << bits) < 4 * min(capacity, column.n_entries):
        bits += 1
    memset(hashed, 0, sizeof(Point) << bits)
    tally[0] = Tally(0, 0, 0, 0)
    for at in range(column.n_entries):
        prefetch(column.values + min(at + AHEAD, column.n_entries - 1) * column.stride)
        value = entry(column, at)
        w = 1 if weight == NULL else weight[column.rows[at] if column.rows else at]
        if not counted(tally, value, w):
            continue
        key = key_of(value)
        slot = ((key ^ key >> 32) * 0x9E3779B97F4A7C15ULL) >> (64 - bits)
        while hashed[slot].key != key:
            if hashed[slot].key:
                slot = (slot + 1) & ((1LL << bits) - 1)
            elif tally.n_points == capacity:
                return False
            else:
                hashed[slot].key = key
                points[tally.n_points].key = slot
                tally.n_points += 1
        hashed[slot].weight += w
    for at in range(tally.n_points):
        points[at] = hashed[points[at].key]
    return True


cdef void tally_sample(
    const Column* column, const int64_t* sample, const double* weight, Py_ssize_t n_sampled,
    Point* points, Tally* tally,
) noexcept nogil:
    """One point for each entry in the sampled rows, which rise."""
    cdef Py_ssize_t i, at = 0
    cdef double value
    tally[0] = Tally(0, 0, 0, 0)
    for i in range(n_sampled):
        if column.rows == NULL:
            at = sample[i]
            prefetch(column.values + sample[min(i + AHEAD, n_sampled - 1)] * column.stride)
        else:
            while at < column.n_entries - 1 and column.rows[at] < sample[i]:
                at += 1
            if column.rows[at] != sample[i]:
                continue
        value = entry(column, at)
        if counted(tally, value, weight[i]):
            points[tally.n_points] = Point(key_of(value), weight[i])
            tally.n_points += 1


cdef Py_ssize_t condense(
    Point* points, Point* spare, Py_ssize_t n, Py_ssize_t capacity, double* values, double* weights
) noexcept nogil:
    """Sort, join equal values, and write at most `capacity` points; return how many.

    Neighbours are joined until they span a step, but a value that spans as much stands alone.
    """
    cdef Py_ssize_t i, n_distinct = 0, n_kept = 0
    cdef double weight = 0, held = 0, step
    cdef Point* ordered = sort_points(points, spare, n)
    cdef double* spans = <double*>(spare if ordered == points else points)
    for i in range(n):
        if n_distinct and ordered[n_distinct - 1].key == ordered[i].key:
            ordered[n_distinct - 1].weight += ordered[i].weight
        else:
            ordered[n_distinct] = ordered[i]
            n_distinct += 1
    if n_distinct <= capacity:
        for i in range(n_distinct):
            values[i], weights[i] = value_of(ordered[i].key), ordered[i].weight
        return n_distinct
    for i in range(n_distinct):
        spans[i] = ordered[i].weight
    stretch_tails(spans, n_distinct)
    step = light_share(spans, n_distinct, (capacity - 1) // 2)
    for i in range(n_distinct):
        held += spans[i]
        weight += ordered[i].weight
        if i + 1 == n_distinct or (n_kept + 1 < capacity and max(held, spans[i + 1]) >= step):
            values[n_kept], weights[n_kept] = value_of(ordered[i].key), weight
            n_kept += 1
            held = weight = 0
    return n_kept


cdef void stretch_tails(double* weights, Py_ssize_t n) noexcept nogil:
    """Turn weights into spans, which add up to 1, on the scale q + √q - √(1 - q) of quantiles.

    Its steps are a quarter wider than even ones in the middle, and far finer at the ends, where
    values lie far apart and so do their targets.
    """
    cdef Py_ssize_t i
    cdef double q, place, before = -1, below = 0, total = 0
    for i in range(n):
        total += weights[i]
    for i in range(n):
        below += weights[i]
        q = below / total
        place = q + sqrt(q) - sqrt(1 - q)
        weights[i], before = (place - before) / 3, place


cdef double light_share(const double* spans, Py_ssize_t n, Py_ssize_t n_parts) noexcept nogil:
    """The span of one of `n_parts` equal parts, once each wider point has a part to itself."""
    cdef Py_ssize_t i, n_heavy, before = -1
    cdef double light, share = 1.0 / n_parts
    while True:
        n_heavy, light = 0, 0
        for i in range(n):
            if spans[i] >= share:
                n_heavy += 1
            else:
                light += spans[i]
        if n_heavy <= before or n_heavy >= n_parts:
            return share
        before, share = n_heavy, light / (n_parts - n_heavy)


def summarise(
    values, const int32_t[::1] rows, const int64_t[::1] indptr, const double[::1] weight,
    const int64_t[::1] sample, const double[::1] sample_weight, const int32_t[::1] n_levels,
    Py_ssize_t n_rows, Py_ssize_t capacity, const int64_t[::1] starts, out,
    Py_ssize_t first_column, Py_ssize_t last_column, int n_threads,
):
    """Sketch some columns of a C-ordered matrix of floats, or of a CSC one if it has `indptr`.

    A numeric column with more than `capacity` values is read in the rows of `sample` alone. Levels
    are all counted, without weights. `out` (OUT) is the values and the weights, where column c
    may fill starts[c]:starts[c + 1], and each column's number of points, nonzeros and NaNs.
    """
    cdef Py_ssize_t c, n, room, size = values.itemsize, n_sampled = sample.shape[0]
    cdef const char* cells = (
        <char*>first[double](values.reshape(-1)) if size == 8
        else <char*>first[float](values.reshape(-1))
    )
    cdef Column whole = Column(cells, first(rows), size, n_rows, size == 8)
    cdef const int64_t* ends = first(indptr)
    cdef const double* w = first(weight)
    cdef const int64_t* picks = first(sample)
    cdef const double* pick_weights = first(sample_weight)
    cdef double* out_values = first[double](out[0])
    cdef double* out_weights = first[double](out[1])
    cdef int64_t* counts = first_2d[int64_t](out[2])
    cdef double total = n_rows if weight is None else np.sum(weight), whole_weight
    cdef double sampled_total = np.sum(sample_weight)
    cdef Py_ssize_t most = max(min(n_rows, max(capacity, np.max(n_levels))), n_sampled) + 1
    cdef double[:, ::1] buffers = np.empty((n_threads, 18 * most))
    cdef Point* points
    cdef const double* weights
    cdef Column column
    cdef Tally tally
    if indptr is None:
        whole.stride = size * n_levels.shape[0]
    for c in prange(
        first_column, last_column, nogil=True, schedule="guided", num_threads=n_threads
    ):
        points = <Point*>&buffers[threadid(), 0]
        column = column_of(whole, ends, c, size)
        tally = Tally(0, 0, 0, 0)
        room = n_levels[c] if n_levels[c] else capacity
        n, whole_weight = n_rows, n_rows if n_levels[c] else total
        weights = w
        if n_levels[c]:
            weights = NULL
        if not tally_distinct(&column, weights, room, points, points + most, &tally):
            tally_sample(&column, picks, pick_weights, n_sampled, points, &tally)
            n, whole_weight = n_sampled, sampled_total
        if tally.n_nonzero < n:
            points[tally.n_points] = Point(key_of(0), max(whole_weight - tally.weight, 0))
        counts[3 * c] = condense(
            points, points + most, tally.n_points + (tally.n_nonzero < n),
            starts[c + 1] - starts[c], out_values + starts[c], out_weights + starts[c],
        )
        counts[3 * c + 1] = tally.n_nonzero * n_rows // n
        counts[3 * c + 2] = tally.n_missing * n_rows // n


cdef inline Column column_of(
    Column column, const int64_t* indptr, Py_ssize_t c, Py_ssize_t size
) noexcept nogil:
    column.values += size * (indptr[c] if indptr else c)
    if indptr:
        column.rows += indptr[c]
        column.n_entries = indptr[c + 1] - indptr[c]
    return column


def merge(
    double[::1] values, double[::1] weights, const int64_t[::1] starts,
    const int64_t[::1] capacities,
):
    """Condense each column's points in place, to its capacity; return how many each has left."""
    cdef double* value = first(values)
    cdef double* weight = first(weights)
    cdef Py_ssize_t c, i, n, most = np.diff(starts).max(), n_columns = capacities.shape[0]
    cdef double[::1] buffer = np.empty(4 * most + 2)
    cdef int64_t[::1] size = np.empty(n_columns, np.int64)
    cdef Point* points = <Point*>first(buffer)
    with nogil:
        for c in range(n_columns):
            n = starts[c + 1] - starts[c]
            for i in range(n):
                points[i] = Point(key_of(value[starts[c] + i]), weight[starts[c] + i])
            size[c] = condense(
                points, points + most, n, capacities[c], value + starts[c], weight + starts[c]
            )
    return size.base


cdef inline double between(double low, double high) noexcept nogil:
    """A threshold near the middle, with low <= threshold < high."""
    cdef double middle = max(low, -DBL_MAX) / 2 + min(high, DBL_MAX) / 2
    return middle if low <= middle < high else low


cdef Py_ssize_t numeric_edges(
    const double* values, double* spans, Py_ssize_t n, Py_ssize_t max_bins, double* edges
) noexcept nogil:
    """Upper edges of bins of equal span. A heavy value, or each of few, has a bin to itself.

    `spans` (IN, OUT) comes as the weights.
    """
    cdef Py_ssize_t i, n_edges = 0
    cdef double held = 0, share = 0, left = 0
    cdef bint is_full
    if n > max_bins:
        stretch_tails(spans, n)
        share = light_share(spans, n, max_bins)
        for i in range(n):
            left += min(spans[i], share)
    for i in range(n - 1):
        # Each bin aims at an equal part of what is left, or the last would get all the slack.
        held += min(spans[i], share)
        is_full = (held + min(spans[i + 1], share) / 2) * (max_bins - n_edges) >= left
        if n_edges + 1 < max_bins and (is_full or max(spans[i], spans[i + 1]) >= HEAVY * share):
            edges[n_edges] = between(values[i], values[i + 1])
            n_edges += 1
            left, held = left - held, 0
    edges[n_edges] = INFINITY
    return n_edges + 1


def choose_edges(
    const double[::1] values, const double[::1] weights, const int64_t[::1] starts,
    const int32_t[::1] columns, const uint8_t[::1] categorical, Py_ssize_t max_bins,
):
    """The edges of the bins of `columns`, run together after one spare, and where each starts.

    A column's first bin is for missing values. A level's edge is its code.
    """
    cdef const double* value = first(values)
    cdef double[::1] spans = np.array(weights)
    cdef double* weight = first(spans)
    cdef Py_ssize_t j, n, at, n_columns = columns.shape[0]
    edges, offsets = np.empty(len(values) + 2 * n_columns + 1), np.ones(n_columns + 1, np.int64)
    cdef double* edge = first[double](edges)
    cdef int64_t[::1] offset = offsets
    edge[0] = NAN
    with nogil:
        for j in range(n_columns):
            at = starts[columns[j]]
            n = starts[columns[j] + 1] - at
            edge[offset[j]] = NAN
            if categorical[j]:
                memcpy(edge + offset[j] + 1, value + at, n * sizeof(double))
            else:
                n = numeric_edges(value + at, weight + at, n, max_bins, edge + offset[j] + 1)
            offset[j + 1] = offset[j] + 1 + n
    return edges[:offset[n_columns]].copy(), offsets
