# What the forest's kernels pass to each other.
#
# A *candidate* is a random split that a leaf is trying. A *slot* holds a leaf's candidates, one
# in each *lane*, and the statistics of the rows on the left of each. The *rows in hand* are the
# rows of the current call; earlier rows are known only by their statistics.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from ..common.table cimport TableView
from ..common.tree cimport CATEGORICAL, MISSING_LEFT


cdef enum:  # the statistics of some rows
    COUNT = 0
    WEIGHT = 1
    SUMS = 2  # and on: the weight of each class, or the weighted sum of each output

cpdef enum:  # a candidate's flags, beside MISSING_LEFT and CATEGORICAL
    OPEN = 4  # every row so far had the value in `threshold`, so there is no split yet
    SAW_MISSING = 8  # a row that was counted had no value in the candidate's feature

cdef enum:  # and one more, that only a chosen split has
    LEFT_ROWS = 16  # the levels that go left are not in `bits`, but those of the rows on its left

cdef enum:
    IDENTIFIER = -2  # in `PackedView.place`: a column that is used only if no other parts the rows

cdef enum:
    LANES = 8  # candidates are tested this many at a time
    BLOCK = 255  # and rows counted this many at a time, so that a byte can count them
    STRIDE = 256  # bytes in `CountBuffers.sides` for each group of LANES


cdef struct Rules:  # a `ForestRules`, as kernels see it; _forest/settings.py explains the fields
    Py_ssize_t n_values
    Py_ssize_t n_candidates
    Py_ssize_t n_candidates_tiny
    Py_ssize_t n_candidates_large
    Py_ssize_t max_features
    Py_ssize_t max_depth
    Py_ssize_t max_leaves
    Py_ssize_t max_slots
    Py_ssize_t min_samples_split
    Py_ssize_t min_samples_leaf
    Py_ssize_t split_after_samples
    int64_t clock  # rows that the tree has seen, those in hand included; the grower sets it
    int64_t wait
    int64_t stale_after
    double max_bytes
    double leaf_bytes
    double age
    double keep_rate
    double min_weight_share
    double min_gain
    double split_cost
    const int8_t* directions
    const double* bounds
    bint bootstrap
    bint balances_classes
    bint classifying
    bint entropy
    bint poisson
    bint is_block
    bint is_last
    bint keeps_no_row
    bint exact_candidates


cdef struct PackedView:  # a PackedRows, as kernels see it; packed.pyx explains it
    const float* cells  # [row][stride]
    Py_ssize_t n_rows, stride, n_places
    const uint16_t* keys  # [place][row], or NULL
    const float* key_origin  # [place]: a key is (cell - origin) * scale
    const float* key_scale
    const int32_t* column  # [place]
    const int32_t* place  # [column]; -1 for the `rest`, or IDENTIFIER
    const int32_t* rest  # the other columns that are not packed, in rising order
    Py_ssize_t n_rest
    const uint32_t* is_level  # [place]: all bits set for a categorical column
    const uint8_t* has_gaps  # [place]
    bint is_plain  # no cell is missing, and none is a level
    const int32_t* by_class  # the rows, those of each class side by side; NULL for outputs
    const double* unit  # two factors, that bring weights and targets into float32's range


cdef struct Batch:  # a `Rows`, as kernels see it
    TableView table
    TableView columns  # a sparse table, transposed; `values` is NULL if there is none
    const PackedView* packed  # or NULL
    TableView dummy_levels  # these three as in `Dummies`; without any, it has no columns
    const int32_t* first_dummy
    const double* unset
    const double* scales  # [output]: the factors that outputs are compared by, or NULL
    const double* y  # [row][target]
    const double* weight
    Py_ssize_t n_targets
    bint unweighted  # every weight is 1


cdef struct Sample:  # the rows of a leaf that its candidates are scored on
    const int32_t* rows
    const double* weight  # by place in `rows`; NULL for the batch's own weights
    Py_ssize_t n
    double stands_for  # the number of rows that their weights add up to


cdef struct Slot:  # a view of one record
    int64_t* opened  # the clock when the candidates were drawn
    int64_t* leaf
    double* total  # [statistic]
    double* left  # [statistic][lane]; a class's line means nothing while its total is 0
    double* threshold  # if CATEGORICAL, the first of 64 levels,
    uint64_t* bits  # of which these go left
    int32_t* feature
    uint8_t* flags
    Py_ssize_t n_candidates
    Py_ssize_t n_lanes  # a multiple of LANES; those beyond the candidates are never chosen


cdef struct Split:  # one candidate, with the fields that a slot has by lane
    double threshold
    uint64_t bits
    int32_t feature
    uint8_t flags


cdef struct Visit:  # a node, with its rows in hand: order[start:end]
    int32_t node
    int32_t parent  # -1 for the root
    int32_t depth
    int32_t start
    int32_t end


cdef struct Finished:  # a leaf whose split is chosen and whose rows are partitioned
    double gain
    Split split
    int32_t visit
    int32_t start, middle, end  # in the order of the rows; those before the middle go left
    int32_t depth
    int32_t lane  # of the split in the leaf's slot, if it has one


# Hands out the parts of one block of memory. Each `lay_out` function is called twice: first with
# no memory, to add up the sizes, and then with a block of that size.
cdef struct Arena:
    uint8_t* memory
    size_t used


cdef int read_batch(object rows, Batch* batch) except -1
cdef Rules read_rules(object given) except *
cdef int read_scales(object rules, Batch* batch) except -1
cdef int read_slot(object record, const Rules* rules, Slot* slot) except -1


cdef inline void* part(Arena* arena, size_t size) noexcept nogil:
    cdef void* start = arena.memory + arena.used if arena.memory != NULL else NULL
    arena.used += (size + 127) // 128 * 128  # so that two threads share no cache line
    return start


cdef inline Py_ssize_t lanes_for(Py_ssize_t n_candidates) noexcept nogil:
    return (n_candidates + LANES - 1) // LANES * LANES


cdef inline size_t record_size(Py_ssize_t n_values, Py_ssize_t n_lanes) noexcept nogil:
    """The bytes of a slot, as `slot_in` lays it out."""
    return 8 * (2 + (SUMS + n_values) * (1 + n_lanes)) + n_lanes * (8 + 8 + 4 + 1)


cdef inline Slot slot_in(
    const void* record, Py_ssize_t n_values, Py_ssize_t n_candidates
) noexcept nogil:
    cdef Py_ssize_t n_lanes = lanes_for(n_candidates)
    cdef Slot slot
    slot.opened = <int64_t*>record
    slot.leaf = slot.opened + 1
    slot.total = <double*>(slot.leaf + 1)
    slot.left = slot.total + SUMS + n_values
    slot.threshold = slot.left + (SUMS + n_values) * n_lanes
    slot.bits = <uint64_t*>(slot.threshold + n_lanes)
    slot.feature = <int32_t*>(slot.bits + n_lanes)
    slot.flags = <uint8_t*>(slot.feature + n_lanes)
    slot.n_candidates, slot.n_lanes = n_candidates, n_lanes
    return slot


cdef inline Split candidate(const Slot* slot, Py_ssize_t lane) noexcept nogil:
    cdef Split split
    split.threshold, split.bits = slot.threshold[lane], slot.bits[lane]
    split.feature, split.flags = slot.feature[lane], slot.flags[lane]
    return split


cdef inline void set_candidate(Slot* slot, Py_ssize_t lane, Split split) noexcept nogil:
    slot.threshold[lane], slot.bits[lane] = split.threshold, split.bits
    slot.feature[lane], slot.flags[lane] = split.feature, split.flags


cdef inline bint sends_left(const Split* split, double x) noexcept nogil:
    cdef uint64_t place
    if x != x:
        return split.flags & MISSING_LEFT
    if split.flags & CATEGORICAL:
        place = <uint64_t><int64_t>(x - split.threshold)
        return (place < 64) & (split.bits >> (place & 63)) & 1
    return x <= split.threshold


cdef inline Sample sample_of(const int32_t* rows, Py_ssize_t n) noexcept nogil:
    cdef Sample sample
    sample.rows, sample.weight, sample.n, sample.stands_for = rows, NULL, n, n
    return sample


cdef inline double weight_at(const Batch* batch, Sample sample, Py_ssize_t i) noexcept nogil:
    if sample.weight != NULL:
        return sample.weight[i]
    return 1 if batch.unweighted else batch.weight[sample.rows[i]]


cdef inline bint is_by_class(const Batch* batch) noexcept nogil:
    """Whether, in every leaf, the rows of each class lie side by side."""
    return batch.packed != NULL and batch.packed.by_class != NULL


cdef inline bint same_target(const Batch* batch, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    cdef Py_ssize_t k, n = batch.n_targets
    if n == 1:
        return batch.y[a] == batch.y[b]
    for k in range(n):
        if batch.y[a * n + k] != batch.y[b * n + k]:
            return False
    return True
