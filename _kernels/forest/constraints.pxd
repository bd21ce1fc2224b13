from .types cimport Rules, Slot
from ..common.table cimport TableView
from ..common.tree cimport Nodes


cdef Py_ssize_t best_allowed(
    const Slot* slot, const Rules* rules, double min_weight, double min_gain, double* gain
) noexcept nogil
cdef double gain_factor(const Rules* rules, Py_ssize_t feature) noexcept nogil
cdef void clip_tree(Nodes* nodes, const Rules* rules) noexcept nogil
cdef void clip_branch(
    Nodes* nodes, const Rules* rules, Py_ssize_t top, const TableView* table, Py_ssize_t row
) noexcept nogil


cdef inline bint needs_tree_weight(const Rules* rules) noexcept nogil:
    return rules.min_weight_share > 0 or rules.min_gain > 0 or rules.split_cost > 0


cdef inline bint is_constrained(const Rules* rules) noexcept nogil:
    return rules.directions != NULL or needs_tree_weight(rules)
