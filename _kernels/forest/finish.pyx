"""Tell whether one leaf is finished; if so, choose its split and partition its rows in hand.

Nothing here touches the tree, and a leaf without a slot touches only its own stretch of the rows.
So threads can finish several leaves of one tree at once.

Random candidates are searched in one of two ways. A *slot* takes any rows and any rules, and a
stream's leaf can keep it. *Windows* take only packed rows that are all in hand, and are kept for
their speed: with slots alone, `fit` takes 1.9 to 2.2 times as long on dense tables.

Two more candidates come from levels.pyx, for columns that random ones serve badly. One is a set of
levels, and the other a single dummy, since no split can name a set of columns. Each pays: without
the first the loss on amazon_access is 6% higher, and without the second the R² on 300 dummies
beside three numeric columns falls from 0.76 to 0.48.
"""

from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from .candidates cimport Pair, sample_candidates, start_sampler
from .choose cimport choose, has_clear_lead, has_waited
from .constraints cimport best_allowed, gain_factor, is_constrained
from .count cimport clear_statistics, count
from .levels cimport (
    count_by_dummy, count_by_level, count_partition, count_split, lay_out_levels, list_columns,
    partition_by_level,
)
from .route cimport merge_by_class, partition, partition_by_sides
from .sample cimport is_pure, sample_rows, spread_sample, total_weight
from .slots cimport release, slot_of
from .types cimport (
    BLOCK, COUNT, LANES, LEFT_ROWS, SAW_MISSING, STRIDE, WEIGHT, Sample, Slot, Split,
    candidate, lanes_for, part, record_size, sample_of, set_candidate, slot_in,
)
from .windows cimport lay_out_windows, search_windows
from ..common.rng cimport below, draw, keyed
from ..common.tree cimport CATEGORICAL, MISSING_LEFT

cdef enum:
    TINY_ROWS = 4  # in a leaf that gets `n_candidates_tiny`
    LARGE_FACTOR = 4  # times `split_after_samples`, in one that gets `n_candidates_large`
    LEVEL_ROWS = 16  # a smaller leaf cannot tell whether levels differ
    # Ordering levels takes passes over all a leaf's rows. One with more rows than this for each
    # level tries it only by chance, unless it is in the top layers: always trying triples the time.
    ROWS_PER_LEVEL = 4
    TOP_LAYERS = 2
    ROWS_PER_DUMMY = 16  # in the sample that a code's best dummy is found on


cdef void lay_out_worker(
    Worker* w, Arena* arena, const Batch* batch, const Rules* rules
) noexcept nogil:
    cdef Py_ssize_t n = batch.table.n_rows, n_lanes = lanes_for(rules.n_candidates_large)
    w.record = <char*>part(arena, record_size(rules.n_values, n_lanes))
    w.gain = <double*>part(arena, n_lanes * sizeof(double))
    w.row_sampler.state = &w.sampler.state
    w.row_sampler.rows = <int32_t*>part(arena, n * sizeof(int32_t))
    w.row_sampler.weight = <double*>part(arena, n * sizeof(double))
    w.sampler.shuffled = <int32_t*>part(arena, batch.table.n_columns * sizeof(int32_t))
    w.sampler.pairs = w.rest_sampler.pairs = <Pair*>part(arena, n_lanes * sizeof(Pair))
    if not rules.is_block or batch.dummy_levels.n_columns:
        lay_out_levels(&w.levels, arena, batch)
    if batch.packed != NULL:
        lay_out_windows(&w.windows, arena, batch, rules)
        w.rest_sampler.allowed, w.rest_sampler.n_allowed = batch.packed.rest, batch.packed.n_rest
        w.rest_sampler.shuffled = <int32_t*>part(arena, batch.packed.n_rest * sizeof(int32_t))


cdef void start_worker(Worker* w, InHand* hand, uint64_t seed) noexcept nogil:
    """What the worker does from here on depends on these alone, and not on its earlier work."""
    cdef const Batch* batch = &hand.batch
    if w.hand != hand or hand.columns != w.sampler.allowed:
        w.levels.n_columns = 0
        if not hand.rules.is_block:
            list_columns(&w.levels, batch, hand.columns, hand.n_columns)
    w.hand = hand
    w.sampler.allowed, w.sampler.n_allowed = hand.columns, hand.n_columns
    start_sampler(&w.sampler, seed, batch)
    w.is_constrained = is_constrained(&hand.rules)
    # Windows cannot keep to constraints or to a tree's own columns, nor share a leaf's few columns
    # with those that are not packed. Their impurities are the variance, and those of classes.
    w.uses_windows = (
        batch.packed != NULL and not (hand.rules.is_block or w.is_constrained or hand.rules.poisson)
        and hand.columns == NULL and (hand.rules.classifying or not hand.rules.entropy)
        and (batch.packed.n_rest == 0 or hand.rules.max_features == hand.n_columns)
    )
    if w.uses_windows:
        start_sampler(&w.rest_sampler, keyed(seed, 0), batch)


cdef inline Sample rows_of(const Worker* w, const Finished* leaf) noexcept nogil:
    return sample_of(w.hand.order.rows + leaf.start, leaf.end - leaf.start)


cdef inline Slot scratch(const Worker* w, Py_ssize_t n_candidates) noexcept nogil:
    """The worker's own slot, for candidates that are not kept."""
    return slot_in(w.record, w.hand.rules.n_values, n_candidates)


cdef inline Py_ssize_t candidates_for(const Rules* rules, Py_ssize_t n_rows) noexcept nogil:
    if n_rows == 2:  # whatever parts them is as good as anything else that does
        return 1
    if n_rows <= TINY_ROWS:
        return rules.n_candidates_tiny
    if n_rows > LARGE_FACTOR * rules.split_after_samples:
        return rules.n_candidates_large
    return rules.n_candidates


cdef inline Py_ssize_t best_lane(Worker* w, const Slot* slot, double least) noexcept nogil:
    """The best allowed lane of a slot that has counted some or all of a leaf's rows, or -1."""
    cdef Py_ssize_t best = choose(slot, &w.hand.rules, w.hand.batch.scales, least, w.gain)
    if not w.is_constrained:
        return best
    cdef double share = slot.total[WEIGHT] / w.leaf_weight
    return best_allowed(
        slot, &w.hand.rules, share * w.hand.min_weight, share * w.hand.min_gain, w.gain
    )


cdef inline void take_candidate(
    Finished* leaf, const Slot* slot, Py_ssize_t lane, double gain
) noexcept nogil:
    """Take a candidate. If it met no missing value, they go the way most rows went."""
    leaf.split, leaf.lane, leaf.gain = candidate(slot, lane), lane, gain
    if not leaf.split.flags & SAW_MISSING:
        leaf.split.flags &= ~MISSING_LEFT
        leaf.split.flags |= MISSING_LEFT * (2 * slot.left[lane] > slot.total[COUNT])


cdef Py_ssize_t try_missing_both_ways(
    Worker* w, Slot* slot, Split split, Sample sample, double least
) noexcept nogil:
    """Count a split in `slot` (OUT) with missing values on each side; return the better lane."""
    cdef Py_ssize_t lane
    slot[0] = scratch(w, 2)
    for lane in range(LANES):
        set_candidate(slot, lane, split)
    slot.flags[1] ^= MISSING_LEFT
    clear_statistics(slot, &w.hand.rules)
    count(slot, &w.hand.batch, sample, &w.hand.rules, &w.counts)
    return best_lane(w, slot, least)


cdef bint search_slot(
    Worker* w, Sampler* sampler, Sample sample, Py_ssize_t n_candidates, double least,
    Finished* leaf,
) noexcept nogil:
    """Draw candidates into a slot and count the sample. Take the best if it beats the leaf's."""
    cdef const Rules* rules = &w.hand.rules
    cdef Slot slot = scratch(w, n_candidates)
    cdef Py_ssize_t best
    if not sample_candidates(sampler, &slot, &w.hand.batch, sample, rules):
        return False
    clear_statistics(&slot, rules)
    count(&slot, &w.hand.batch, sample, rules, &w.counts)
    best = best_lane(w, &slot, least)
    if best < 0 or w.gain[best] <= leaf.gain:
        return False
    if not has_waited(rules, leaf.end - leaf.start, w.hand.clock):
        if not has_clear_lead(&slot, rules, w.gain, best):
            return False
    if slot.flags[best] & SAW_MISSING:
        best = try_missing_both_ways(w, &slot, candidate(&slot, best), sample, least)
    take_candidate(leaf, &slot, best, w.gain[best])
    return True


cdef inline bint looks_at(Worker* w, Py_ssize_t n_columns) noexcept nogil:
    """Whether a leaf tries one of some columns: always, unless the user has limited its choice."""
    cdef const Rules* rules = &w.hand.rules
    if n_columns == 0 or not rules.exact_candidates:
        return n_columns > 0
    n_columns *= min(rules.max_features, rules.n_candidates)
    return below(<uint32_t>draw(&w.sampler.state), w.hand.n_columns) < n_columns


cdef bint beats(Worker* w, double gain, Sample sample, Finished* leaf) noexcept nogil:
    """Whether a gain for the whole leaf, found on `sample`, is above that of the leaf's split.

    The best of many on a smaller sample owes much to luck, so that split is scored again.
    """
    cdef const Rules* rules = &w.hand.rules
    cdef Slot slot = scratch(w, 1)
    if gain <= leaf.gain and sample.n > rules.split_after_samples:
        clear_statistics(&slot, rules)
        count_split(&slot, &w.hand.batch, sample, rules, &leaf.split)
        choose(&slot, rules, w.hand.batch.scales, 1, w.gain)
        leaf.gain = max(w.gain[0], 0.0) * (leaf.end - leaf.start) / sample.n
        leaf.gain *= gain_factor(rules, leaf.split.feature)
    return gain > leaf.gain


cdef bint search_dummies(Worker* w, Finished* leaf) noexcept nogil:
    """Take the best dummy of a random one-hot code, if it beats the leaf's split."""
    cdef const Batch* batch = &w.hand.batch
    cdef const Rules* rules = &w.hand.rules
    cdef Py_ssize_t code = below(<uint32_t>draw(&w.sampler.state), batch.dummy_levels.n_columns)
    cdef Py_ssize_t size = ROWS_PER_DUMMY * batch.dummy_levels.n_levels[code]
    cdef Sample rows = rows_of(w, leaf), sample = rows
    cdef Slot slot = scratch(w, 1)
    cdef Finished found
    cdef double share
    if not looks_at(w, batch.dummy_levels.n_levels[code]):
        return False
    if rows.n > size:
        spread_sample(&w.sampler.state, rows.rows, rows.n, size, w.row_sampler.rows)
        sample = sample_of(w.row_sampler.rows, size)
    clear_statistics(&slot, rules)
    share = count_by_dummy(&w.levels, &slot, batch, sample, rules, code, &w.sampler.state)
    if share == 0 or best_lane(w, &slot, rules.min_samples_leaf) < 0:
        return False
    take_candidate(&found, &slot, 0, share * w.gain[0] * rows.n / sample.n)
    if not beats(w, found.gain, sample, leaf):
        return False
    leaf.split, leaf.gain = found.split, found.gain
    return True


cdef Py_ssize_t split_by_level(Worker* w, Finished* leaf) noexcept nogil:
    """If the candidate of levels.pyx beats the leaf's split, the rows that it puts left; or 0."""
    cdef InHand* hand = w.hand
    cdef Sample rows = rows_of(w, leaf), half = sample_of(w.row_sampler.rows, rows.n // 2)
    cdef Slot slot = scratch(w, 1)
    cdef Split split = Split(0, 0, 0, CATEGORICAL | LEFT_ROWS)
    cdef Py_ssize_t n_left, least = hand.rules.min_samples_leaf
    cdef uint64_t bits = draw(&w.sampler.state)
    w.levels.feature = w.levels.columns[below(<uint32_t>bits, w.levels.n_columns)]
    cdef Py_ssize_t n_levels = hand.batch.table.n_levels[w.levels.feature]
    if leaf.depth >= TOP_LAYERS and below(bits >> 32, rows.n) >= ROWS_PER_LEVEL * n_levels:
        return 0
    clear_statistics(&slot, &hand.rules)
    spread_sample(&w.sampler.state, rows.rows, rows.n, half.n, w.row_sampler.rows)
    if not count_by_level(&w.levels, &slot, &hand.batch, rows, half, &hand.rules, &w.sampler.state):
        return 0
    split.feature = w.levels.feature
    set_candidate(&slot, 0, split)
    if best_lane(w, &slot, least) < 0:
        return 0
    cdef double gain = w.gain[0]
    if not beats(w, gain, rows, leaf):
        return 0
    n_left = partition_by_level(
        &w.levels, &hand.order, leaf.start, leaf.end, least, &split.flags
    )
    if n_left:
        leaf.split, leaf.gain = split, gain
    return n_left


cdef bint meets_constraints(Worker* w, const Finished* leaf) noexcept nogil:
    """Whether a split does on all the rows, which it has partitioned, and not just on a sample."""
    cdef const Rules* rules = &w.hand.rules
    cdef Slot slot = scratch(w, 1)
    clear_statistics(&slot, rules)
    set_candidate(&slot, 0, leaf.split)
    count_partition(&slot, &w.hand.batch, rows_of(w, leaf), rules, leaf.middle - leaf.start)
    return best_lane(w, &slot, 1) == 0


cdef bint finish_on_sample(
    Worker* w, Sample sample, bint uses_windows, Finished* leaf
) noexcept nogil:
    """Choose among fresh candidates, scored on some or all of the rows in hand, and partition.

    The windows go first, then a slot, then a dummy, then an order of levels. Each replaces the
    leaf's split if it gains more.
    """
    cdef InHand* hand = w.hand
    cdef const Rules* rules = &hand.rules
    cdef Py_ssize_t n_left = 0, n = leaf.end - leaf.start, n_candidates = candidates_for(rules, n)
    cdef Py_ssize_t n_in_slot = n_candidates
    cdef double least = rules.min_samples_leaf
    cdef Sampler* sampler = &w.sampler
    cdef bint knows_sides = False  # whether counting has left the side of every row in hand
    leaf.gain = -1
    if sample.n < n:
        least *= <double>sample.n / n
    if uses_windows and sample.n <= w.windows.most_rows:
        sampler, n_in_slot = &w.rest_sampler, 0
        if sampler.n_allowed:  # each kind of column gets its share of the candidates
            n_in_slot = below(<uint32_t>draw(&sampler.state), hand.n_columns)  # to round at random
            n_in_slot = (n_in_slot + n_candidates * sampler.n_allowed) // hand.n_columns
        if n_in_slot < n_candidates:
            leaf.gain = search_windows(
                &w.windows, &hand.batch, sample, rules, n_candidates - n_in_slot, least,
                draw(&w.sampler.state), &leaf.split,
            )
    if n_in_slot and search_slot(w, sampler, sample, n_in_slot, least, leaf):
        knows_sides = sample.rows == rows_of(w, leaf).rows and n <= min(
            <Py_ssize_t>BLOCK, rules.split_after_samples
        )
    if sample.n < n:
        leaf.gain *= n / sample.stands_for
    if n >= LEVEL_ROWS and hand.batch.dummy_levels.n_columns and hand.columns == NULL:
        knows_sides &= not search_dummies(w, leaf)
    if n >= LEVEL_ROWS and looks_at(w, w.levels.n_columns):
        n_left = split_by_level(w, leaf)
    if n_left == 0:
        if leaf.gain < 0:
            return False
        if knows_sides:
            n_left = partition_by_sides(
                &hand.order, leaf.start, leaf.end, w.counts.sides + leaf.lane // LANES * STRIDE,
                leaf.lane % LANES,
            )
        else:
            n_left = partition(&hand.order, leaf.start, leaf.end, &hand.batch, &leaf.split)
    leaf.middle = leaf.start + n_left
    if min(n_left, n - n_left) >= rules.min_samples_leaf:
        if not w.is_constrained or meets_constraints(w, leaf):
            return True
    merge_by_class(&hand.order, leaf.start, leaf.middle, leaf.end, &hand.batch)
    return False


cdef bint finish_in_hand(Worker* w, Finished* leaf) noexcept nogil:
    """Whether a leaf (IN and OUT) without a slot can be split on its rows in hand alone."""
    cdef const Batch* batch = &w.hand.batch
    cdef const Rules* rules = &w.hand.rules
    cdef Sample sample, rows = rows_of(w, leaf)
    if rows.n < rules.min_samples_split or is_pure(batch, rows):
        return False
    if w.is_constrained:
        w.leaf_weight = total_weight(batch, rows)
        if w.leaf_weight < 2 * w.hand.min_weight:
            return False
    if rows.n > rules.split_after_samples:
        sample = sample_rows(&w.row_sampler, batch, rows, rules.split_after_samples)
        if finish_on_sample(w, sample, w.uses_windows, leaf):
            return True
    elif w.uses_windows and finish_on_sample(w, rows, True, leaf):
        return True
    return finish_on_sample(w, rows, False, leaf)  # which misses no column and no value


cdef bint finish_fertile(Worker* w, Pool* pool, Py_ssize_t node, Finished* leaf) noexcept nogil:
    """Whether a leaf (IN and OUT) can be split on its slot's counts and its rows in hand."""
    cdef InHand* hand = w.hand
    cdef const Rules* rules = &hand.rules
    cdef Slot kept = slot_of(pool, node), slot = scratch(w, rules.n_candidates)
    cdef Sample rows = rows_of(w, leaf)
    cdef double n = kept.total[COUNT] + rows.n
    cdef Py_ssize_t best
    if n < rules.min_samples_split:
        return False
    # On a copy: the rows in hand go on down, and the children inherit the others.
    memcpy(w.record, kept.opened, pool.record_size)
    count(&slot, &hand.batch, rows, rules, &w.counts)
    best = choose(&slot, rules, hand.batch.scales, rules.min_samples_leaf, w.gain)
    if best < 0 or w.gain[best] <= 1e-12 * pool.leaves[node].impurity:
        if n < max(rules.split_after_samples, 4 * rules.min_samples_leaf):
            return False
        release(pool, node)  # its candidates are of no use
        return finish_in_hand(w, leaf)
    if w.is_constrained:  # the counted rows must meet them by themselves; until then, count on
        best = best_allowed(&slot, rules, hand.min_weight, hand.min_gain, w.gain)
        if best < 0:
            return False
    if not (has_waited(rules, n, kept.opened[0]) or has_clear_lead(&slot, rules, w.gain, best)):
        return False
    take_candidate(leaf, &slot, best, w.gain[best])
    leaf.middle = leaf.start + partition(
        &hand.order, leaf.start, leaf.end, &hand.batch, &leaf.split
    )
    return True
