from libc.stdint cimport int32_t

from .slots cimport Pool
from .types cimport Batch, Rules, Visit
from ..common.tree cimport Nodes


cdef struct TreeStatistics:  # one tree's statistics, while it learns
    Nodes* nodes
    Pool* pool
    const Batch* batch
    const Rules* rules
    const int32_t* rows  # in hand, as visits number them
    double smoothing
    double impurity  # of all the leaves, times their weights


cdef double earlier_weight(const TreeStatistics* stats) noexcept nogil
cdef void value_to_sums(TreeStatistics* stats, const Visit* visit) noexcept nogil
cdef void inherit_statistics(
    TreeStatistics* stats, const Visit* visit, Py_ssize_t middle, Py_ssize_t lane
) noexcept nogil
cdef void count_at_leaves(
    TreeStatistics* stats, const Visit* visits, Py_ssize_t start, Py_ssize_t end
) noexcept nogil
cdef void update_values(
    TreeStatistics* stats, const Visit* visits, Py_ssize_t n_visits
) noexcept nogil
