"""Draw a leaf's candidates. Each is a random split between two of its rows with unlike targets.

Such a pair gives more useful splits than any two rows would, and every candidate parts the leaf.
"""

from libc.math cimport INFINITY, NAN, fabs, isfinite
from libc.stdint cimport int64_t, uint32_t

from .types cimport (
    COUNT, OPEN, SAW_MISSING, SUMS, Split,
    candidate, read_batch, read_rules, read_slot, same_target, sample_of, sends_left,
    set_candidate, slot_in,
)
from ..common.rng cimport below, draw, stepped
from ..common.table cimport TableView, cell
from ..common.tree cimport CATEGORICAL, MISSING_LEFT, child_of

import numpy as np

cdef extern from "forest/search.h":
    enum:
        LOOKS "SKF_LOOKS"
        FAR_LOOKS "SKF_FAR_LOOKS"
        FAR_ROWS "SKF_FAR_ROWS"

cdef enum:
    SHARED = 4  # candidates drawn from one pair of rows: more is quicker, and less varied
    TRIES = 4  # draws for each candidate, since ties are wasted
    GROUPING_ROWS = 32  # whose targets shape a set of levels
    OTHER_ROWS = 4  # and slots, that are searched for a second value of a column
    OTHER_SLOTS = 16


cdef void start_sampler(Sampler* sampler, uint64_t seed, const Batch* batch) noexcept nogil:
    cdef Py_ssize_t i
    sampler.state = seed
    if batch.table.indptr == NULL:
        for i in range(sampler.n_allowed):
            sampler.shuffled[i] = i if sampler.allowed == NULL else sampler.allowed[i]


cdef inline bint differ(double a, double b) noexcept nogil:
    return (a != b) & ((a == a) | (b == b))


cdef inline Split between(
    uint64_t* state, int32_t feature, bint categorical, double a, double b, uint32_t bits
) noexcept nogil:
    """A random split between two different values, with a random side for missing ones."""
    cdef Split split
    cdef double low, high, narrow
    cdef uint64_t place
    split.feature, split.bits, split.flags = feature, 0, bits & MISSING_LEFT
    if a != a:
        a, b = b, a
    if categorical:
        split.flags |= CATEGORICAL
        split.threshold = <int64_t>a & ~63
        split.bits = draw(state) | <uint64_t>1 << (<int64_t>a & 63)
        if b != b:
            split.flags = CATEGORICAL
        else:
            place = <uint64_t><int64_t>(b - split.threshold)
            split.bits &= ~(<uint64_t>(place < 64) << (place & 63))
    elif b != b:
        split.threshold, split.flags = (INFINITY if bits & 2 else a), 0
    else:
        low, high = (a if a < b else b), (a if a > b else b)
        split.threshold = low + (high - low) * (bits * (1.0 / 4294967296.0))
        # float32 where it can be, so that float32 rows are compared as they are
        narrow = <float>split.threshold
        if low <= narrow < high:
            split.threshold = narrow
        elif <float>low == low or not (low <= split.threshold < high):
            split.threshold = low
    return split


cdef inline bint is_allowed(const Sampler* sampler, int32_t column) noexcept nogil:
    cdef Py_ssize_t half, at = 0, n = sampler.n_allowed
    if sampler.allowed == NULL:
        return True
    while n > 1:
        half = n >> 1
        at += half if sampler.allowed[at + half] <= column else 0
        n -= half
    return sampler.allowed[at] == column


cdef inline int32_t draw_feature(
    Sampler* sampler, const TableView* table, Py_ssize_t row, Py_ssize_t n_drawn, uint32_t bits
) noexcept nogil:
    """Dense: a column that is not among the `n_drawn`. Sparse: one of the row's entries, or -1."""
    cdef int32_t* rest = sampler.shuffled + n_drawn
    cdef Py_ssize_t n, at
    if table.indptr == NULL:
        at = below(bits, sampler.n_allowed - n_drawn)
        rest[0], rest[at] = rest[at], rest[0]
        return rest[0]
    n = table.indptr[row + 1] - table.indptr[row]
    at = table.indptr[row] + below(bits, n)
    return table.indices[at] if n and is_allowed(sampler, table.indices[at]) else -1


cdef inline Py_ssize_t farthest(
    const Batch* batch, Sample sample, Py_ssize_t first, Py_ssize_t at
) noexcept nogil:
    """Of a few places from `at` on, the one whose targets are farthest from those of the first."""
    cdef Py_ssize_t _look, k, best = at, n = batch.n_targets
    cdef const double* target = batch.y + sample.rows[first] * n
    cdef double distance, most = 0
    for _look in range(FAR_LOOKS):
        distance = 0
        for k in range(n):
            distance += fabs(batch.y[sample.rows[at] * n + k] - target[k]) * (
                1 if batch.scales == NULL else batch.scales[k]
            )
        best, most = at if distance > most else best, max(distance, most)
        at = at + 1 if at + 1 < sample.n else 0
    return best


cdef inline Py_ssize_t unlike(
    const Batch* batch, Sample sample, Py_ssize_t first, bint classifying, uint32_t bits
) noexcept nogil:
    """The place of a random row whose target is not that of the first, if one is near."""
    cdef Py_ssize_t _look, second = first + 1 + below(bits, sample.n - 1)
    second -= sample.n * (second >= sample.n)
    if not classifying and sample.n >= FAR_ROWS:
        second = farthest(batch, sample, first, second)
    for _look in range(LOOKS):
        if not same_target(batch, sample.rows[first], sample.rows[second]):
            break
        second += 1 + sample.n // (LOOKS + 1)  # neighbours may be of one class
        second -= sample.n * (second >= sample.n)
    return second


cdef inline bint note(
    Sampler* sampler, Slot* slot, Py_ssize_t lane, const TableView* table, int32_t feature,
    int32_t i, int32_t j,
) noexcept nogil:
    """Put a feature and two rows in a lane. Return whether they differ in it, and so can stay."""
    slot.feature[lane] = feature
    sampler.pairs[lane] = Pair(cell(table, i, feature), cell(table, j, feature), i, j)
    return differ(sampler.pairs[lane].a, sampler.pairs[lane].b)


cdef Py_ssize_t draw_from_pairs(
    Sampler* sampler, Slot* slot, const Batch* batch, Sample sample, const Rules* rules
) noexcept nogil:
    """Note in each lane a feature and two rows that differ in it, and return how many lanes.

    A pair of rows serves for several features, and a feature in which they tie is passed over,
    without a branch. After `max_features`, the same features come again.
    """
    cdef TableView table = batch.table
    cdef Py_ssize_t n_features = min(rules.max_features, sampler.n_allowed)
    cdef Py_ssize_t wanted = slot.n_candidates
    cdef Py_ssize_t _pair, _turn, i, j, n_drawn = 0, again = 0, lane = 0
    cdef uint64_t bits, state = sampler.state
    cdef int32_t feature
    for _pair in range(TRIES * (wanted + SHARED - 1) // SHARED):
        bits = draw(&state)
        i = below(<uint32_t>bits, sample.n)
        j = unlike(batch, sample, i, rules.classifying, bits >> 32)
        i, j = sample.rows[i], sample.rows[j]
        for _turn in range(SHARED):
            if n_drawn < n_features:
                bits = stepped(bits)
                feature = draw_feature(sampler, &table, i, n_drawn, bits >> 32)
                if feature < 0:
                    continue
                sampler.shuffled[n_drawn] = feature
                n_drawn += 1
            else:
                feature = sampler.shuffled[again]
                again = again + 1 if again + 1 < n_features else 0
            lane += note(sampler, slot, lane, &table, feature, i, j)
            if lane == wanted:
                break
        if lane == wanted:
            break
    sampler.state = state
    return lane


cdef Py_ssize_t draw_by_search(
    Sampler* sampler, Slot* slot, const Batch* batch, Sample sample, const Rules* rules
) noexcept nogil:
    """As `draw_from_pairs`, for rows so alike that it found nothing: this misses no feature."""
    cdef const TableView* table = &batch.table
    cdef Py_ssize_t i, at, lane = 0, wanted = min(slot.n_candidates, rules.max_features)
    cdef Py_ssize_t first = below(<uint32_t>draw(&sampler.state), sample.n), second
    cdef int32_t feature, row = sample.rows[first], other
    if table.indptr == NULL:
        for at in range(sampler.n_allowed):
            feature = draw_feature(sampler, table, row, at, <uint32_t>draw(&sampler.state))
            for i in range(sample.n):
                if note(sampler, slot, lane, table, feature, row, sample.rows[i]):
                    lane += 1
                    break
            if lane == wanted:
                break
        return lane
    for i in range(2 * sample.n):  # each row's entries against the first row, and the reverse
        second = (first + i // 2) % sample.n
        row = sample.rows[second if i & 1 else first]
        other = sample.rows[first if i & 1 else second]
        for at in range(table.indptr[row], table.indptr[row + 1]):
            if is_allowed(sampler, table.indices[at]):
                lane += note(sampler, slot, lane, table, table.indices[at], row, other)
                if lane == wanted:
                    return lane
    return lane


cdef uint64_t group_levels_by_target(
    const Split* split, const Pair* pair, const Batch* batch, Sample sample, bint classifying,
    uint32_t bits,
) noexcept nogil:
    """Send the level of each of a few rows with whichever row of the pair is nearer in target.

    Among many levels, a wholly random set would be next to useless.
    """
    cdef uint64_t place, levels = split.bits
    cdef Py_ssize_t _look, at = below(bits, sample.n), n = batch.n_targets
    cdef double x, y, first = batch.y[pair.i * n], second = batch.y[pair.j * n]
    cdef bint near
    for _look in range(min(sample.n, <Py_ssize_t>GROUPING_ROWS)):
        at += max(1, sample.n // GROUPING_ROWS)
        at -= sample.n * (at >= sample.n)
        x, y = cell(&batch.table, sample.rows[at], split.feature), batch.y[sample.rows[at] * n]
        if x == x:
            place = <uint64_t><int64_t>(x - split.threshold)
            place = <uint64_t>((place < 64) & (x != pair.a) & (x != pair.b)) << (place & 63)
            near = y == first if classifying else fabs(y - first) < fabs(y - second)
            levels = levels & ~place | place * near
    return levels


cdef bint sample_candidates(
    Sampler* sampler, Slot* slot, const Batch* batch, Sample sample, const Rules* rules
) noexcept nogil:
    """Fill the lanes with splits between pairs of the rows; false if no column tells them apart."""
    cdef Py_ssize_t lane, n_lanes
    cdef uint64_t bits
    cdef const Pair* pair
    cdef int32_t feature
    cdef Split split
    if sample.n < 2:
        return False
    n_lanes = draw_from_pairs(sampler, slot, batch, sample, rules)
    if n_lanes == 0:
        n_lanes = draw_by_search(sampler, slot, batch, sample, rules)
    bits = draw(&sampler.state)
    for lane in range(n_lanes):
        pair, feature = sampler.pairs + lane, slot.feature[lane]
        bits = stepped(bits)
        split = between(
            &sampler.state, feature, batch.table.n_levels[feature] > 0, pair.a, pair.b, bits >> 32
        )
        if split.flags & CATEGORICAL and pair.a == pair.a and pair.b == pair.b:
            split.bits = group_levels_by_target(
                &split, pair, batch, sample, rules.classifying, bits >> 32
            )
        set_candidate(slot, lane, split)
    for lane in range(n_lanes, slot.n_lanes if n_lanes else 0):
        set_candidate(slot, lane, candidate(slot, 0))
    return n_lanes > 0


cdef void open_candidates(
    Sampler* sampler, Slot* slot, const Batch* batch, Py_ssize_t row, const Rules* rules
) noexcept nogil:
    """Give each lane a feature and the row's value, while there is no second value to go by."""
    cdef Py_ssize_t lane, n_features = min(rules.max_features, sampler.n_allowed)
    cdef uint64_t bits
    cdef Split split
    split.bits, split.flags = 0, OPEN
    for lane in range(slot.n_lanes):
        bits = draw(&sampler.state)
        if lane >= n_features:
            split.feature = slot.feature[lane - n_features]
        else:
            split.feature = draw_feature(sampler, &batch.table, row, lane, bits >> 32)
        if split.feature < 0:
            split.feature = below(<uint32_t>bits, sampler.n_allowed)
            if sampler.allowed != NULL:
                split.feature = sampler.allowed[split.feature]
        split.threshold = cell(&batch.table, row, split.feature)
        set_candidate(slot, lane, split)


cdef double other_value(
    uint64_t* state, const TableView* table, const Pool* pool, int32_t feature, double x
) noexcept nogil:
    """A value of a column other than `x`, or NaN: another row's, or another slot's threshold."""
    cdef Py_ssize_t _look, lane, place = below(<uint32_t>draw(state), pool.n_slots)
    cdef double other
    cdef Slot slot
    if table.n_levels[feature]:
        other = below(<uint32_t>draw(state), table.n_levels[feature] - 1)
        return other + (other >= x) if table.n_levels[feature] > 1 else NAN
    if table.indptr != NULL and x != 0:
        return 0
    for _look in range(OTHER_ROWS):
        other = cell(table, below(<uint32_t>draw(state), table.n_rows), feature)
        if other != x and other == other:
            return other
    for _look in range(min(pool.n_slots, <Py_ssize_t>OTHER_SLOTS)):
        place = place + 1 if place + 1 < pool.n_slots else 0
        slot = slot_in(pool.records + place * pool.record_size, pool.n_values, pool.n_candidates)
        for lane in range(slot.n_candidates if slot.total[COUNT] else 0):
            if slot.feature[lane] == feature and not slot.flags[lane] & OPEN:
                return slot.threshold[lane]
    return NAN


cdef double within_leaf(
    double value, const Nodes* nodes, const TableView* table, Py_ssize_t row, int32_t feature
) noexcept nogil:
    """The point nearest to a value that the leaf of a row covers. NaN gives one of its edges."""
    cdef Py_ssize_t child, node = 0
    cdef double edge
    cdef bint is_unknown = value != value
    while nodes.left[node]:
        child, edge = child_of(nodes, node, table, row), nodes.threshold[node]
        if nodes.feature[node] == feature and not nodes.flags[node] & CATEGORICAL:
            if is_unknown or (value > edge) == (child == nodes.left[node]):
                value = edge
        node = child
    return value


cdef void close_at_once(
    Sampler* sampler, Slot* slot, const Batch* batch, Py_ssize_t row, const Nodes* nodes,
    const Pool* pool,
) noexcept nogil:
    """Draw the splits of a row's open candidates now, so that the slot does not hold its values.

    Each lies between the row and some other point of its leaf. A candidate stays open only if
    nothing at hand has another value in its column, or if the row has none.
    """
    cdef const TableView* table = &batch.table
    cdef Py_ssize_t lane
    cdef int32_t feature
    cdef double x, other
    for lane in range(slot.n_lanes):
        feature, x = slot.feature[lane], slot.threshold[lane]
        if x != x:
            continue
        other = other_value(&sampler.state, table, pool, feature, x)
        other = within_leaf(other, nodes, table, row, feature)
        if other != x and isfinite(other):
            set_candidate(slot, lane, between(
                &sampler.state, feature, table.n_levels[feature] > 0, x, other,
                <uint32_t>draw(&sampler.state),
            ))


cdef void close_candidates(
    Sampler* sampler, Slot* slot, const Batch* batch, Sample sample, const Rules* rules
) noexcept nogil:
    """Draw the split of each open candidate that meets a second value in the sample.

    The rows counted so far all had the first value, so their side is known, and none is lost.
    """
    cdef Py_ssize_t lane, i, k
    cdef int32_t feature
    cdef double first, x
    cdef Split split
    cdef bint went_left
    for lane in range(slot.n_lanes):
        if not slot.flags[lane] & OPEN:
            continue
        feature, first = slot.feature[lane], slot.threshold[lane]
        for i in range(sample.n):
            x = cell(&batch.table, sample.rows[i], feature)
            if differ(first, x):
                split = between(
                    &sampler.state, feature, batch.table.n_levels[feature] > 0, first, x,
                    <uint32_t>draw(&sampler.state),
                )
                split.flags |= slot.flags[lane] & SAW_MISSING
                set_candidate(slot, lane, split)
                went_left = sends_left(&split, first)
                for k in range(SUMS + rules.n_values):
                    slot.left[k * slot.n_lanes + lane] = slot.total[k] * went_left
                break


def draw_candidates(record, rows, given_rules, uint64_t seed):
    """From Python: draw candidates for a leaf with these `Rows` into a slot's record (OUT)."""
    cdef Rules rules = read_rules(given_rules)
    cdef Slot slot
    cdef Batch batch
    read_slot(record, &rules, &slot)
    read_batch(rows, &batch)
    cdef const int32_t[::1] every = np.arange(len(rows), dtype=np.int32)
    cdef int32_t[::1] shuffled = np.empty(batch.table.n_columns, np.int32)
    cdef double[::1] pairs = np.empty(slot.n_lanes * sizeof(Pair) // sizeof(double))
    cdef Sampler sampler = Sampler(seed, NULL, len(shuffled), &shuffled[0], <Pair*>&pairs[0])
    start_sampler(&sampler, seed, &batch)
    if not sample_candidates(&sampler, &slot, &batch, sample_of(&every[0], len(rows)), &rules):
        open_candidates(&sampler, &slot, &batch, 0, &rules)
