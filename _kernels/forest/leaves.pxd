from libc.stdint cimport int32_t

from .slots cimport Pool
from .types cimport Lesson, Rules, Visit
from ..common.tree cimport Nodes


cdef struct Ledger:  # one tree's statistics, while it learns
    Nodes* nodes
    Pool* pool
    const Lesson* lesson
    const Rules* rules
    const int32_t* rows  # in hand, as visits number them
    double smoothing
    double impurity  # of all the leaves, times their weights


cdef void reopen(Ledger* ledger, const Visit* visit) noexcept nogil
cdef void bequeath(
    Ledger* ledger, const Visit* visit, Py_ssize_t middle, Py_ssize_t lane
) noexcept nogil
cdef void settle(Ledger* ledger, const Visit* visits, Py_ssize_t n_visits) noexcept nogil
