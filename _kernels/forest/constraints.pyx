"""Constraints on a tree: the least weight of a leaf, and columns in which it must be monotone.

A split on a monotone column must have its two means in order. That alone is not enough, as later
splits spread the values on either side. So a node's value also bounds all the values below it:
from above on its low side, and from below on its high side. The bounds can be read from the tree,
so they hold after smoothing, and in a stream, with no state of their own.

The value that is constrained is a node's first output, or the share of the second of two classes.
"""

from libc.math cimport INFINITY

from .types cimport SUMS, WEIGHT, read_rules
from ..common.tree cimport Tree, child_of

# A split on a monotone column competes with this share of its gain. Its bound also cuts off what
# other columns do below it, so it is best made late; with much less it would be made too late.
cdef double MONOTONE_SHARE = 0.2


cdef struct Bounds:
    double low, high


cdef inline int direction_of(
    const Rules* rules, Py_ssize_t feature, double threshold
) noexcept nogil:
    """A split at infinity only parts the missing values from the others, and they have no order."""
    return rules.directions[feature] if threshold < INFINITY else 0


cdef inline bint is_in_order(const Slot* slot, const Rules* rules, Py_ssize_t lane) noexcept nogil:
    cdef Py_ssize_t line = SUMS + rules.classifying
    cdef double mean = slot.total[line] / slot.total[WEIGHT]
    cdef double excess = slot.left[line * slot.n_lanes + lane]
    excess -= mean * slot.left[WEIGHT * slot.n_lanes + lane]
    return excess * direction_of(rules, slot.feature[lane], slot.threshold[lane]) <= 0


cdef double gain_factor(const Rules* rules, Py_ssize_t feature) noexcept nogil:
    return MONOTONE_SHARE if rules.directions != NULL and rules.directions[feature] else 1


cdef Py_ssize_t best_allowed(
    const Slot* slot, const Rules* rules, double min_weight, double min_gain, double* gain
) noexcept nogil:
    """The best lane that is in order, gains `min_gain` and has `min_weight` on each side, or -1.

    `gain` (IN and OUT) is what `choose` gave. It is multiplied by `gain_factor`, and the lanes that
    are not allowed get -1.
    """
    cdef Py_ssize_t lane, best = -1
    cdef double weight
    for lane in range(slot.n_candidates):
        weight = slot.left[WEIGHT * slot.n_lanes + lane]
        if gain[lane] < min_gain or min(weight, slot.total[WEIGHT] - weight) < min_weight:
            gain[lane] = -1
        elif rules.directions != NULL and not is_in_order(slot, rules, lane):
            gain[lane] = -1
        else:
            gain[lane] *= gain_factor(rules, slot.feature[lane])
            best = lane if best < 0 or gain[lane] > gain[best] else best
    return best


cdef inline double* value_of(
    const Nodes* nodes, const Rules* rules, Py_ssize_t node
) noexcept nogil:
    return nodes.value + node * nodes.n_values + rules.classifying


cdef inline Bounds root_bounds(const Rules* rules) noexcept nogil:
    return Bounds(0, 1) if rules.classifying else Bounds(-INFINITY, INFINITY)


cdef inline Bounds child_bounds(
    const Nodes* nodes, const Rules* rules, Py_ssize_t node, Py_ssize_t child, Bounds bounds
) noexcept nogil:
    cdef int direction = direction_of(rules, nodes.feature[node], nodes.threshold[node])
    if direction and (direction > 0) == (child == nodes.left[node]):
        bounds.high = value_of(nodes, rules, node)[0]
    elif direction:
        bounds.low = value_of(nodes, rules, node)[0]
    return bounds


cdef void clip_below(
    Nodes* nodes, const Rules* rules, Py_ssize_t node, Bounds bounds
) noexcept nogil:
    cdef double* value = value_of(nodes, rules, node)
    cdef Py_ssize_t child, left = nodes.left[node]
    value[0] = min(max(value[0], bounds.low), bounds.high)
    if rules.classifying:
        nodes.value[2 * node] = 1 - value[0]
    for child in range(left, left + 2 if left else 0):
        clip_below(nodes, rules, child, child_bounds(nodes, rules, node, child, bounds))


cdef void clip_tree(Nodes* nodes, const Rules* rules) noexcept nogil:
    """Bring every value within its bounds."""
    clip_below(nodes, rules, 0, root_bounds(rules))


cdef void clip_branch(
    Nodes* nodes, const Rules* rules, Py_ssize_t top, const TableView* table, Py_ssize_t row
) noexcept nogil:
    """Bring the values from `top` down within their bounds. `row` is one that reaches `top`."""
    cdef Bounds bounds = root_bounds(rules)
    cdef Py_ssize_t child, node = 0
    while node != top and nodes.left[node]:
        child = child_of(nodes, node, table, row)
        bounds, node = child_bounds(nodes, rules, node, child, bounds), child
    clip_below(nodes, rules, node, bounds)


def make_monotone(Tree tree, given_rules):
    """`clip_tree` from Python, for a tree (IN and OUT) whose values were edited."""
    cdef Rules rules = read_rules(given_rules)
    if rules.directions != NULL:
        clip_tree(&tree.nodes, &rules)
        tree.nodes.stamp += 1
