# What the forest's kernels pass to each other.
#
# A *candidate* is a random split that a leaf is trying. A *slot* holds a leaf's candidates, one
# in each *lane*, and the statistics of the rows on the left of each. The *rows in hand* are the
# rows of the current call; earlier rows are known only by their statistics.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ..common.table cimport TableView
from ..common.tree cimport CATEGORICAL, MISSING_LEFT


cdef enum:  # the statistics of some rows
    COUNT = 0
    WEIGHT = 1
    SUMS = 2  # and on: the weight of each class, or the weighted sum of each output

cpdef enum:  # a candidate's flags, beside MISSING_LEFT and CATEGORICAL
    OPEN = 4  # every row so far had the value in `threshold`, so there is no split yet
    SAW_MISSING = 8  # a row that was counted had no value in the candidate's feature

cdef enum:
    LANES = 8  # candidates are tested this many at a time
    BLOCK = 255  # and rows counted this many at a time, so that a byte can count them
    STRIDE = 256  # between the sides of one group of lanes and the next


cdef struct Rules:  # from Python, a dict with these keys; numbers of rows are not weighted
    Py_ssize_t n_values  # classes or outputs
    Py_ssize_t n_candidates
    Py_ssize_t n_candidates_tiny  # for a leaf of a few rows, all in hand; at most `n_candidates`
    Py_ssize_t n_candidates_large  # for one that is scored on a small share; at least that
    Py_ssize_t max_features
    Py_ssize_t max_depth
    Py_ssize_t max_leaves
    Py_ssize_t max_slots
    Py_ssize_t min_samples_split
    Py_ssize_t min_samples_leaf
    Py_ssize_t split_after_samples
    int64_t clock  # rows that the tree has seen, those in hand included; the grower sets it
    int64_t wait  # rows of the tree after which a leaf is finished, if it has `min_samples_split`
    int64_t stale_after  # and after which it gives up its slot, if it has not
    double age  # half-lives since the stream began
    double keep_rate  # a row's chance of being in a tree, or its mean count under `bootstrap`
    bint bootstrap
    bint classifying  # the target is a code that stands for a one-hot vector
    bint entropy  # in place of the Gini impurity


cdef struct Batch:  # a `Rows`, as kernels see it
    TableView table
    TableView columns  # the transposed table; `values` is NULL if there is none
    const double* y  # [row][target]
    const double* weight
    Py_ssize_t n_targets
    bint unweighted  # every weight is 1


cdef struct Sample:  # the rows of a leaf that its candidates are scored on
    const int32_t* rows
    const double* weight  # by place in `rows`; NULL for the batch's own weights
    Py_ssize_t n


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


cdef struct Split:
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


cdef int read_batch(object rows, object columns, Batch* batch) except -1
cdef int read_slot(object record, const Rules* rules, Slot* slot) except -1


cdef inline Py_ssize_t lanes_for(Py_ssize_t n_candidates) noexcept nogil:
    return (n_candidates + LANES - 1) // LANES * LANES


cdef inline size_t record_size(Py_ssize_t n_values, Py_ssize_t n_lanes) noexcept nogil:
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
    sample.rows, sample.weight, sample.n = rows, NULL, n
    return sample


cdef inline bint same_target(const Batch* batch, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    cdef Py_ssize_t k, n = batch.n_targets
    if n == 1:
        return batch.y[a] == batch.y[b]
    for k in range(n):
        if batch.y[a * n + k] != batch.y[b * n + k]:
            return False
    return True
