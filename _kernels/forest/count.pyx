"""Count: add rows to a slot's totals, and to the left of each candidate that they satisfy."""

from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

from ..common.cpu cimport simd_path
from .types cimport (
    BLOCK, COUNT, LANES, SAW_MISSING, STRIDE, SUMS, WEIGHT, Split,
    candidate, read_batch, read_rules, read_slot, sample_of, sends_left,
)
from ..common.table cimport TableView, stored

cdef extern from "forest/count.h" nogil:
    int skf_sides(
        int path, const void* values, bint wide, Py_ssize_t n_columns, const int32_t* rows,
        Py_ssize_t n, const int32_t* feature, const double* threshold, const uint64_t* bits,
        const uint8_t* flags, uint8_t* sides,
    )
    void skf_add_by_line(
        int path, const uint8_t* sides, const int32_t* line, const double* amount, Py_ssize_t n,
        double* left, Py_ssize_t n_lanes,
    )
    void skf_add_left(
        int path, const uint8_t* sides, const double* amount, Py_ssize_t n, double* left,
        Py_ssize_t n_lanes,
    )

cdef double[BLOCK] ONES
ONES = [1.0 for _ in range(BLOCK)]
cdef uint8_t[256][LANES] SPREAD  # a byte for each bit
SPREAD = [[side >> lane & 1 for lane in range(LANES)] for side in range(256)]


cdef int allocate_buffers(
    CountBuffers* buffers, Py_ssize_t n_values, Py_ssize_t n_lanes
) noexcept nogil:
    buffers.sides = <uint8_t*>malloc(n_lanes // LANES * STRIDE)
    buffers.bytes = <uint64_t*>calloc(SUMS + n_values, n_lanes)
    buffers.bucket = <int32_t*>calloc(BUCKETS + n_lanes + SUMS + n_values, sizeof(int32_t))
    if buffers.sides == NULL or buffers.bytes == NULL or buffers.bucket == NULL:
        return -1
    buffers.class_rows = buffers.bucket + BUCKETS + n_lanes
    buffers.chain = buffers.bucket + BUCKETS
    return 0


cdef void free_buffers(CountBuffers* buffers) noexcept nogil:
    free(buffers.sides)
    free(buffers.bytes)
    free(buffers.bucket)


cdef void dense_sides(
    Slot* slot, const TableView* table, const int32_t* rows, Py_ssize_t n, uint8_t* sides, int path
) noexcept nogil:
    cdef Py_ssize_t group, first, lane
    cdef int missing
    for group in range(slot.n_lanes // LANES):
        first = group * LANES
        missing = skf_sides(
            path, table.values, table.wide, table.n_columns, rows, n, slot.feature + first,
            slot.threshold + first, slot.bits + first, slot.flags + first, sides,
        )
        if missing:
            for lane in range(LANES):
                slot.flags[first + lane] |= SAW_MISSING * (missing >> lane & 1)
        sides += STRIDE


cdef void sparse_sides(
    Slot* slot, const TableView* table, const int32_t* rows, Py_ssize_t n, CountBuffers* buffers
) noexcept nogil:
    """Start every row where zero goes, and correct it for its stored entries alone."""
    cdef Py_ssize_t group, lane, i, j, n_hits
    cdef int64_t at, end, stop
    cdef int64_t[BLOCK] hits
    cdef uint8_t zero_side
    cdef uint8_t* side
    cdef Split split
    cdef double x
    for group in range(slot.n_lanes // LANES):
        zero_side = 0
        for lane in range(group * LANES, (group + 1) * LANES):
            split = candidate(slot, lane)
            zero_side |= sends_left(&split, 0) << (lane & 7)
            buffers.chain[lane] = buffers.bucket[split.feature & (BUCKETS - 1)]
            buffers.bucket[split.feature & (BUCKETS - 1)] = lane + 1
        memset(buffers.sides + group * STRIDE, zero_side, n)
    for i in range(n):
        at, end = table.indptr[rows[i]], table.indptr[rows[i] + 1]
        while at < end:
            n_hits, stop = 0, min(end, at + <int64_t>BLOCK)
            while at < stop:  # no branch here, since few entries hit
                hits[n_hits] = at
                n_hits += buffers.bucket[table.indices[at] & (BUCKETS - 1)] != 0
                at += 1
            for j in range(n_hits):
                x = stored(table, hits[j])
                lane = buffers.bucket[table.indices[hits[j]] & (BUCKETS - 1)] - 1
                while lane >= 0:
                    if slot.feature[lane] == table.indices[hits[j]]:
                        split = candidate(slot, lane)
                        side = buffers.sides + (lane >> 3) * STRIDE + i
                        side[0] &= ~(1 << (lane & 7))
                        side[0] |= sends_left(&split, x) << (lane & 7)
                        if x != x:
                            slot.flags[lane] |= SAW_MISSING
                    lane = buffers.chain[lane] - 1
    for lane in range(slot.n_lanes):
        buffers.bucket[slot.feature[lane] & (BUCKETS - 1)] = 0


cdef inline void add_statistic(
    Slot* slot, Py_ssize_t line, const uint8_t* sides, const double* amount, Py_ssize_t n, int path
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double* left = slot.left + line * slot.n_lanes
    cdef double total = slot.total[line]
    for i in range(n):
        total += amount[i]
    slot.total[line] = total
    skf_add_left(path, sides, amount, n, left, slot.n_lanes)


cdef inline void add_classes(
    Slot* slot, const double* y, const int32_t* rows, const uint8_t* sides, const double* weight,
    Py_ssize_t n, int path,
) noexcept nogil:
    cdef int32_t[BLOCK] line
    cdef Py_ssize_t i
    for i in range(n):
        line[i] = SUMS + <int32_t>y[rows[i]]
        if slot.total[line[i]] == 0:
            memset(slot.left + line[i] * slot.n_lanes, 0, slot.n_lanes * sizeof(double))
        slot.total[line[i]] += weight[i]
    skf_add_by_line(path, sides, line, weight, n, slot.left, slot.n_lanes)


cdef inline uint64_t spread(uint8_t side) noexcept nogil:
    cdef uint64_t counters
    memcpy(&counters, SPREAD[side], 8)
    return counters


cdef inline void flush(Slot* slot, Py_ssize_t line, uint64_t* counters, double n) noexcept nogil:
    """Move a byte for each lane into a statistic of `n` rows."""
    cdef double* left = slot.left + line * slot.n_lanes
    cdef Py_ssize_t group, lane
    cdef uint8_t[LANES] counts
    cdef bint is_new = slot.total[line] == 0
    slot.total[line] += n
    for group in range(slot.n_lanes // LANES):
        memcpy(counts, counters + group, LANES)
        counters[group] = 0
        for lane in range(LANES):
            left[lane] = counts[lane] + (0 if is_new else left[lane])
        left += LANES


cdef inline void add_counts(Slot* slot, CountBuffers* buffers, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t group, i
    cdef uint64_t counters
    for group in range(slot.n_lanes // LANES):
        counters = 0
        for i in range(n):
            counters += spread(buffers.sides[group * STRIDE + i])
        buffers.bytes[group] = counters
    flush(slot, COUNT, buffers.bytes, n)


cdef inline void count_classes(
    Slot* slot, const double* y, const int32_t* rows, CountBuffers* buffers, Py_ssize_t n
) noexcept nogil:
    """`add_classes` and `add_counts` for unweighted rows: one addition serves 8 candidates."""
    cdef int32_t[STRIDE] line, present
    cdef Py_ssize_t i, group, n_present = 0, n_groups = slot.n_lanes // LANES
    cdef uint64_t* counters
    cdef uint64_t all_classes, one
    cdef int32_t* class_rows = buffers.class_rows
    cdef const uint8_t* sides = buffers.sides
    for i in range(n):
        line[i] = present[n_present] = SUMS + <int32_t>y[rows[i]]
        n_present += class_rows[line[i]] == 0
        class_rows[line[i]] += 1
    for group in range(n_groups):
        counters, all_classes = buffers.bytes + group, 0
        for i in range(n):
            one = spread(sides[i])
            counters[line[i] * n_groups] += one
            all_classes += one
        counters[COUNT] = all_classes
        sides += STRIDE
    flush(slot, COUNT, buffers.bytes, n)
    for i in range(n_present):
        flush(slot, present[i], buffers.bytes + present[i] * n_groups, class_rows[present[i]])
        class_rows[present[i]] = 0


cdef void clear_statistics(Slot* slot, const Rules* rules) noexcept nogil:
    cdef Py_ssize_t n_lines = SUMS + (0 if rules.classifying else rules.n_values)
    memset(slot.total, 0, (SUMS + rules.n_values + n_lines * slot.n_lanes) * sizeof(double))


cdef void count(
    Slot* slot, const Batch* batch, Sample sample, const Rules* rules, CountBuffers* buffers
) noexcept nogil:
    """Count the sample. `buffers.sides` is left with the sides of its last block."""
    cdef double[BLOCK] weights, amount
    cdef const double* weight = ONES
    cdef const int32_t* rows
    cdef Py_ssize_t start = 0, n, i, k
    cdef int path = simd_path()
    cdef bint weight_is_count = (
        batch.unweighted and sample.weight == NULL and slot.total[COUNT] == 0
    )
    while start < sample.n:
        rows, n = sample.rows + start, min(sample.n - start, <Py_ssize_t>BLOCK)
        if batch.table.indptr == NULL:
            dense_sides(slot, &batch.table, rows, n, buffers.sides, path)
        else:
            sparse_sides(slot, &batch.table, rows, n, buffers)
        if sample.weight != NULL:
            weight = sample.weight + start
        elif not batch.unweighted:
            for i in range(n):
                weights[i] = batch.weight[rows[i]]
            weight = weights
        if not weight_is_count:
            add_statistic(slot, WEIGHT, buffers.sides, weight, n, path)
        if rules.classifying and weight == ONES:
            count_classes(slot, batch.y, rows, buffers, n)
        elif rules.classifying:
            add_counts(slot, buffers, n)
            add_classes(slot, batch.y, rows, buffers.sides, weight, n, path)
        else:
            add_counts(slot, buffers, n)
            for k in range(rules.n_values):
                for i in range(n):
                    amount[i] = weight[i] * batch.y[rows[i] * batch.n_targets + k]
                add_statistic(slot, SUMS + k, buffers.sides, amount, n, path)
        start += n
    if weight_is_count:
        slot.total[WEIGHT] = slot.total[COUNT]
        memcpy(slot.left + slot.n_lanes, slot.left, slot.n_lanes * sizeof(double))


def count_rows(record, rows, const int32_t[::1] chosen, given_rules):
    """`count` from Python: add the chosen `Rows` to a slot's record (IN and OUT)."""
    cdef Rules rules = read_rules(given_rules)
    cdef Slot slot
    cdef Batch batch
    cdef CountBuffers buffers
    read_slot(record, &rules, &slot)
    read_batch(rows, &batch)
    try:
        if allocate_buffers(&buffers, rules.n_values, slot.n_lanes) < 0:
            raise MemoryError
        count(&slot, &batch, sample_of(&chosen[0], len(chosen)), &rules, &buffers)
    finally:
        free_buffers(&buffers)
