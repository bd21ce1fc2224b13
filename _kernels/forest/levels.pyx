"""One more candidate, for a column of many levels: those of high mean target against the others.

A random set of hundreds of levels gains next to nothing. A set that is made from the targets gains
too much, even on a column of identifiers. So the candidate is scored with each row on the side that
the *other* rows of its level give it. The means are taken from a random half of the rows, so that
trees do not all make the same mistakes, and are shrunk towards the leaf's by how little the levels
differ beside the rows within them.

A split cannot name a set of dummies, so for a one-hot code the candidate is its best single dummy.
"""

from libc.math cimport fabs
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from .route cimport note_places
from .types cimport COUNT, IDENTIFIER, SUMS, WEIGHT, part, sends_left, set_candidate, weight_at
from ..common.cpu cimport prefetch
from ..common.rng cimport below, draw, unit
from ..common.table cimport cell
from ..common.tree cimport MISSING_LEFT, add_level_set

cdef enum:
    MANY_LEVELS = 8  # random sets serve as well for so many or fewer
    AHEAD = 24  # rows between a prefetch and its use


cdef void lay_out_levels(LevelBuffers* buffers, Arena* arena, const Batch* batch) noexcept nogil:
    cdef Py_ssize_t column, n_levels = 0, n_columns = 0
    for column in range(batch.table.n_columns):
        n_levels = max(n_levels, batch.table.n_levels[column])
        n_columns += batch.table.n_levels[column] > MANY_LEVELS
    for column in range(batch.dummy_levels.n_columns):
        n_levels = max(n_levels, batch.dummy_levels.n_levels[column])
    cdef size_t tally_bytes = (1 + n_levels) * sizeof(Tally)
    cdef size_t block_bytes = (n_levels // 64 + 1) * 3 * sizeof(uint64_t)  # the bits, then pairs
    buffers.columns = <int32_t*>part(arena, n_columns * sizeof(int32_t))
    buffers.tallies = <Tally*>part(arena, tally_bytes)
    buffers.present = <int32_t*>part(arena, (2 + n_levels) * sizeof(int32_t))
    buffers.blocks = <uint64_t*>part(arena, block_bytes)
    buffers.n_present = 0
    if arena.memory != NULL:
        memset(buffers.tallies, 0, tally_bytes)
        memset(buffers.blocks, 0, block_bytes)


cdef void list_columns(
    LevelBuffers* buffers, const Batch* batch, const int32_t* allowed, Py_ssize_t n_allowed
) noexcept nogil:
    cdef Py_ssize_t i, column
    buffers.n_columns = 0
    for i in range(n_allowed):
        column = i if allowed == NULL else allowed[i]
        if batch.packed != NULL and batch.packed.place[column] == IDENTIFIER:
            continue
        if batch.table.n_levels[column] > MANY_LEVELS:
            buffers.columns[buffers.n_columns] = column
            buffers.n_columns += 1


cdef inline Py_ssize_t tally_of(
    const TableView* table, Py_ssize_t row, int32_t feature
) noexcept nogil:
    cdef double x = cell(table, row, feature)
    return 1 + <Py_ssize_t>x if x == x else 0


cdef inline void fetch_ahead(
    const Batch* batch, const TableView* table, Sample rows, Py_ssize_t i, int32_t feature
) noexcept nogil:
    """Start to read a later row's cell and target: a pass would mostly wait for them."""
    if i + AHEAD >= rows.n or table.indptr != NULL:
        return
    cdef Py_ssize_t row = rows.rows[i + AHEAD]
    prefetch(<const char*>table.values + (row * table.n_columns + feature) * (4 + 4 * table.wide))
    prefetch(batch.y + row * batch.n_targets)


cdef struct Target:  # the one number of a row that levels are ordered by
    const double* y
    Py_ssize_t stride
    double origin  # a class, whose rows count as 1; or a target, which the others are measured from
    bint classifying


cdef Target draw_target(
    const Batch* batch, Sample rows, const Rules* rules, uint64_t bits
) noexcept nogil:
    """A random output, or the class of a random row."""
    cdef const double* y = batch.y + below(bits >> 32, batch.n_targets)
    cdef Py_ssize_t row = rows.rows[below(<uint32_t>bits, rows.n)]
    return Target(y, batch.n_targets, y[row * batch.n_targets], rules.classifying)


cdef inline double target_of(const Target* target, Py_ssize_t row) noexcept nogil:
    cdef double y = target.y[row * target.stride]
    return <double>(y == target.origin) if target.classifying else y - target.origin


cdef double tally_levels(
    LevelBuffers* buffers, const Batch* batch, Sample rows, const Target* target
) noexcept nogil:
    """Fill the tallies with sums about the leaf's mean, which is returned, and set the shrinkage.

    That is the variance within levels over the variance between them, in units of weight, by a
    one-way analysis of variance. It is 0 if the levels differ no more than chance would have it.
    """
    cdef Py_ssize_t i, at, n_present = 0
    cdef Tally* tally
    cdef double w, z, weight = 0, total = 0, squares = 0, between = 0, concentration = 0, within
    for i in range(buffers.n_present):
        buffers.tallies[buffers.present[i]] = Tally(0, 0, 0)
    for i in range(rows.n):
        fetch_ahead(batch, buffers.table, rows, i, buffers.feature)
        at = tally_of(buffers.table, rows.rows[i], buffers.feature)
        w, z = weight_at(batch, rows, i), target_of(target, rows.rows[i])
        tally = buffers.tallies + at
        buffers.present[n_present] = at
        n_present += tally.count == 0
        tally[0] = Tally(tally.weight + w, tally.sum + w * z, tally.count + 1)
        weight, total, squares = weight + w, total + w * z, squares + w * z * z
    buffers.n_present, buffers.shrinkage = n_present, 0
    for i in range(n_present):
        tally = buffers.tallies + buffers.present[i]
        tally.sum -= tally.weight * (total / weight)
        between += tally.sum * (tally.sum / tally.weight)
        concentration += tally.weight * (tally.weight / weight)
    if 1 < n_present < rows.n:
        within = max(squares - total * (total / weight) - between, 1e-6 * between)
        within /= rows.n - n_present
        between -= (n_present - 1) * within
        if between > 0:
            buffers.shrinkage = within / between * (weight - concentration)
    return total / weight


cdef inline bint is_high(const LevelBuffers* buffers, double total, double weight) noexcept nogil:
    return total > buffers.cut * (weight + buffers.shrinkage)


cdef inline void count_row(
    Slot* slot, const Batch* batch, const Rules* rules, Py_ssize_t row, double w, double is_left
) noexcept nogil:
    """Add a row to a slot's totals and to its lane 0."""
    cdef Py_ssize_t k, n_lanes = slot.n_lanes
    cdef double amount
    slot.total[COUNT] += 1
    slot.total[WEIGHT] += w
    slot.left[COUNT] += is_left
    slot.left[WEIGHT * n_lanes] += is_left * w
    if rules.classifying:
        k = SUMS + <Py_ssize_t>batch.y[row]
        slot.left[k * n_lanes] = is_left * w + (slot.left[k * n_lanes] if slot.total[k] else 0)
        slot.total[k] += w
    else:
        for k in range(rules.n_values):
            amount = w * batch.y[row * batch.n_targets + k]
            slot.total[SUMS + k] += amount
            slot.left[(SUMS + k) * n_lanes] += is_left * amount


cdef void count_split(
    Slot* slot, const Batch* batch, Sample rows, const Rules* rules, const Split* split
) noexcept nogil:
    """Count the rows against one split, in lane 0 of a cleared slot."""
    cdef Py_ssize_t i
    cdef bint is_left
    for i in range(rows.n):
        fetch_ahead(batch, &batch.table, rows, i, split.feature)
        is_left = sends_left(split, cell(&batch.table, rows.rows[i], split.feature))
        count_row(slot, batch, rules, rows.rows[i], weight_at(batch, rows, i), is_left)


cdef void count_partition(
    Slot* slot, const Batch* batch, Sample rows, const Rules* rules, Py_ssize_t n_left
) noexcept nogil:
    """As `count_split`, for rows of which the first `n_left` go left."""
    cdef Py_ssize_t i
    for i in range(rows.n):
        count_row(slot, batch, rules, rows.rows[i], weight_at(batch, rows, i), i < n_left)


cdef bint count_by_level(
    LevelBuffers* buffers, Slot* slot, const Batch* batch, Sample rows, Sample half,
    const Rules* rules, uint64_t* state,
) noexcept nogil:
    """Draw a candidate on `buffers.feature`, and count the rows in lane 0 of a cleared slot.

    The means are those of `half`, which lists some of the rows in their order.
    False if the column says nothing of the targets.
    """
    cdef Target target = draw_target(batch, rows, rules, draw(state))
    cdef Py_ssize_t i, row, n_passed = 0, n_high = 0
    cdef const Tally* tally
    cdef bint is_tallied
    cdef double w, z, side, mean, lead = 0
    buffers.table = &batch.table
    mean = tally_levels(buffers, batch, half, &target)
    if not buffers.shrinkage > 0:
        return False
    # The cut lies between the leaf's mean and that of a random row's level.
    row = half.rows[below(<uint32_t>draw(state), half.n)]
    tally = buffers.tallies + tally_of(buffers.table, row, buffers.feature)
    buffers.cut = unit(draw(state)) * tally.sum / (tally.weight + buffers.shrinkage)
    for i in range(rows.n):
        fetch_ahead(batch, buffers.table, rows, i, buffers.feature)
        row, w = rows.rows[i], weight_at(batch, rows, i)
        tally = buffers.tallies + tally_of(buffers.table, row, buffers.feature)
        z = w * (target_of(&target, row) - mean)
        is_tallied = row == half.rows[min(n_passed, half.n - 1)]
        n_passed += is_tallied
        n_high += is_high(buffers, tally.sum, tally.weight)
        side = is_high(
            buffers, (tally.sum - is_tallied * z) * (tally.count > is_tallied),
            fabs(tally.weight - is_tallied * w),
        )
        lead += side * z
        count_row(slot, batch, rules, row, w, side)
    buffers.n_high = n_high
    return lead > 0  # leaving a row out lowers its level's mean if it is high: that is no gain


cdef double count_by_dummy(
    LevelBuffers* buffers, Slot* slot, const Batch* batch, Sample rows, const Rules* rules,
    Py_ssize_t code, uint64_t* state,
) noexcept nogil:
    """Make one of a code's best dummies the candidate in lane 0 of a cleared slot, and count it.

    The best of many looks better than it is. Returns the share of its gain to believe, or 0.
    """
    cdef Target target = draw_target(batch, rows, rules, draw(state))
    cdef Py_ssize_t i, best = 0
    cdef const Tally* tally
    cdef double worth, most = 0
    cdef int32_t feature
    buffers.table, buffers.feature = &batch.dummy_levels, code
    tally_levels(buffers, batch, rows, &target)
    for i in range(buffers.n_present if buffers.shrinkage > 0 else 0):
        tally = buffers.tallies + buffers.present[i]
        worth = tally.sum * (tally.sum / (tally.weight + buffers.shrinkage))
        worth *= 1 + unit(draw(state))  # so that trees differ
        if worth > most and buffers.present[i] and tally.count >= rules.min_samples_leaf:
            most, best = worth, buffers.present[i]
    if best == 0:
        return 0
    feature = batch.first_dummy[code] + best - 1
    set_candidate(slot, 0, Split(batch.unset[feature], 0, feature, 0))
    for i in range(rows.n):
        count_row(
            slot, batch, rules, rows.rows[i], weight_at(batch, rows, i),
            tally_of(buffers.table, rows.rows[i], code) != best,
        )
    return buffers.tallies[best].weight / (buffers.tallies[best].weight + buffers.shrinkage)


cdef Py_ssize_t partition_by_level(
    const LevelBuffers* buffers, Order* order, Py_ssize_t start, Py_ssize_t end,
    Py_ssize_t least, uint8_t* flags,
) noexcept nogil:
    """Part the rows by the candidate last counted, and return how many go left.

    If either side would have under `least` rows, nothing is done and the result is 0.
    Levels that the leaf has not met go right, with the levels whose means are near the leaf's.
    So do missing values, unless it has met some: `flags` (IN and OUT) tell.
    """
    cdef int32_t* rows = order.rows + start
    cdef int32_t* spare = order.spare + start
    cdef Py_ssize_t i, n = end - start, n_left = 0
    cdef const Tally* tally
    cdef bint high_left = buffers.cut >= 0
    cdef int32_t row
    if min(buffers.n_high, n - buffers.n_high) < least:
        return 0
    for i in range(n):
        row = rows[i]
        tally = buffers.tallies + tally_of(buffers.table, row, buffers.feature)
        rows[n_left] = spare[i - n_left] = row
        n_left += is_high(buffers, tally.sum, tally.weight) == high_left
    memcpy(rows + n_left, spare, (n - n_left) * sizeof(int32_t))
    note_places(order, start, end)
    tally = buffers.tallies
    if tally.count and is_high(buffers, tally.sum, tally.weight) == high_left:
        flags[0] |= MISSING_LEFT
    return n_left


cdef Py_ssize_t add_levels_of(
    LevelBuffers* buffers, Nodes* nodes, const Batch* batch, Sample rows, int32_t feature
) noexcept nogil:
    """Keep the levels of these rows as a set of the tree, as `add_level_set` does."""
    cdef Py_ssize_t i, code, n = 0, n_blocks = batch.table.n_levels[feature] // 64 + 1
    cdef uint64_t* blocks = buffers.blocks
    cdef uint64_t* pairs = blocks + n_blocks
    for i in range(rows.n):
        code = tally_of(&batch.table, rows.rows[i], feature) - 1
        if code >= 0:
            blocks[code >> 6] |= <uint64_t>1 << (code & 63)
    for i in range(n_blocks):
        if blocks[i]:
            pairs[2 * n], pairs[2 * n + 1] = i, blocks[i]
            n += 1
    i = add_level_set(nodes, pairs, n)
    memset(blocks, 0, (n_blocks + 2 * n) * sizeof(uint64_t))
    return i
