"""Choose a slot's best candidate, and tell whether its leaf is finished."""

from libc.math cimport log, log2, sqrt

from .types cimport COUNT, SUMS, WEIGHT, read_rules, read_slot
from ..common.cpu cimport simd_path
from ..common.views cimport first

cdef extern from "forest/count.h" nogil:
    void skf_squared_gains(
        int path, const double* total, const double* left, Py_ssize_t n_values, Py_ssize_t n_lanes,
        bint skip_zeros, const double* scales, double least, double* gain,
    )

cdef extern from "forest/search.h" nogil:
    double parted "skf_parted"(double total, double left)

# After n rows, a lead is clear if it is this share of the best gain, over sqrt(n). A larger
# margin gives better early splits, and fewer.
cdef double LEAD_MARGIN = 2 * sqrt(2.3)


cdef inline bint is_valid(const Slot* slot, Py_ssize_t lane, double least) noexcept nogil:
    cdef double count = slot.left[lane], weight = slot.left[slot.n_lanes + lane]
    return (
        min(count, slot.total[COUNT] - count) >= least
        and weight * (slot.total[WEIGHT] - weight) > 0
    )


cdef void entropy_gains(
    const Slot* slot, const Rules* rules, double least, double* gain
) noexcept nogil:
    """The fall in weighted entropy, w log w - sum over k of w_k log w_k.

    Outputs that are not classes are labels. Each is then two classes, and their entropies add up.
    """
    cdef Py_ssize_t lane, k
    cdef double w = slot.total[WEIGHT], w_left, left, whole
    for lane in range(slot.n_lanes):
        gain[lane] = -1
        if is_valid(slot, lane, least):
            w_left = slot.left[slot.n_lanes + lane]
            whole = parted(w, w_left)
            gain[lane] = whole if rules.classifying else 0
            for k in range(SUMS, SUMS + rules.n_values):
                if slot.total[k] > 0:
                    left = slot.left[k * slot.n_lanes + lane]
                    gain[lane] -= parted(slot.total[k], left)
                    if not rules.classifying:
                        gain[lane] += whole - parted(w - slot.total[k], w_left - left)
            gain[lane] = max(gain[lane], 0.0)


cdef inline double deviance(double y, double mean) noexcept nogil:
    """Half the Poisson deviance."""
    return y * log(y / mean) - y + mean if y > 0 else mean


cdef double poisson_gain(double w_left, double left, double w_right, double right) noexcept nogil:
    """The fall in weighted `deviance`, from the weight and the sum of targets on each side."""
    cdef double mean = (left + right) / (w_left + w_right)
    return w_left * deviance(left / w_left, mean) + w_right * deviance(right / w_right, mean)


cdef void poisson_gains(
    const Slot* slot, const Rules* rules, double least, double* gain
) noexcept nogil:
    """A split may not leave a side with only zeros, for which it would predict a rate of 0."""
    cdef Py_ssize_t lane, k
    cdef double w_left, left, right
    for lane in range(slot.n_lanes):
        gain[lane] = -1
        if not is_valid(slot, lane, least):
            continue
        gain[lane], w_left = 0, slot.left[slot.n_lanes + lane]
        for k in range(SUMS, SUMS + rules.n_values):
            left = slot.left[k * slot.n_lanes + lane]
            right = slot.total[k] - left
            if min(left, right) < 1e-12 * slot.total[k]:
                gain[lane] = -1
                break
            gain[lane] += max(poisson_gain(w_left, left, slot.total[WEIGHT] - w_left, right), 0.0)


cdef Py_ssize_t choose(
    const Slot* slot, const Rules* rules, const double* scales, double least, double* gain
) noexcept nogil:
    """The first lane of highest gain with `least` rows on each side, or -1.

    `gain` (OUT) gets every lane's, with -1 for those that have too few rows.
    """
    cdef Py_ssize_t lane, best = -1
    cdef double highest = -1
    if rules.entropy:
        entropy_gains(slot, rules, least, gain)
    elif rules.poisson:
        poisson_gains(slot, rules, least, gain)
    else:
        skf_squared_gains(
            simd_path(), slot.total, slot.left, rules.n_values, slot.n_lanes, rules.classifying,
            scales, least, gain,
        )
    for lane in range(slot.n_candidates):
        best += (lane - best) * (gain[lane] > highest)
        highest = gain[lane] if gain[lane] > highest else highest
    return best


cdef double class_impurity(const double* sums, double weight, const Rules* rules) noexcept nogil:
    """Gini impurity or entropy, times the weight."""
    cdef double impurity = 0
    cdef Py_ssize_t k
    for k in range(rules.n_values):
        if rules.entropy:
            impurity -= sums[k] * log2(sums[k] / weight) if sums[k] > 0 else 0
            if not rules.classifying and weight > sums[k]:  # the rows without a label
                impurity -= (weight - sums[k]) * log2(1 - sums[k] / weight)
        else:
            impurity += sums[k] * (weight - sums[k])
    return max(0.0, impurity if rules.entropy or weight == 0 else impurity / weight)


cdef bint has_waited(const Rules* rules, double n_rows, long long opened) noexcept nogil:
    """Whether a leaf with enough rows to split is finished, whatever its candidates' gains."""
    return n_rows >= rules.split_after_samples or rules.clock - opened >= rules.wait


cdef bint has_clear_lead(
    const Slot* slot, const Rules* rules, const double* gain, Py_ssize_t best
) noexcept nogil:
    """The margin rule: whether the best gain leads the next by enough to stop counting.

    The margin shrinks as sampling noise does, with the root of the rows. It is a rule of thumb,
    and bounds no chance of error: a gain is not a mean of independent, bounded terms.
    """
    cdef double second = 0
    cdef Py_ssize_t lane
    for lane in range(slot.n_candidates):
        if lane != best:
            second = max(second, gain[lane])
    return gain[best] - second > gain[best] * LEAD_MARGIN / sqrt(slot.total[COUNT])


def choose_split(record, given_rules, double[::1] gain, long long clock=0):
    """The best lane of a slot's record and whether it is finished; `gain` is OUT, by lane."""
    cdef Rules rules = read_rules(given_rules)
    cdef const double[::1] scales = given_rules.scales
    cdef Slot slot
    rules.clock = clock
    read_slot(record, &rules, &slot)
    cdef Py_ssize_t best = choose(&slot, &rules, first(scales), rules.min_samples_leaf, &gain[0])
    return best, best >= 0 and (
        has_waited(&rules, slot.total[COUNT], slot.opened[0])
        or has_clear_lead(&slot, &rules, &gain[0], best)
    )
