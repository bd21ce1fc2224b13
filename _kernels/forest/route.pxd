from libc.stdint cimport int32_t, uint8_t

from .slots cimport Leaf
from .types cimport Batch, Split, Visit
from ..common.table cimport TableView
from ..common.tree cimport Nodes


cdef struct Order:  # the rows in hand, those of each node side by side
    int32_t* rows
    int32_t* spare  # room for 4 numbers a row; a partition uses the stretch beside its rows
    int32_t* place  # each row's in `rows`, or -1; NULL unless the batch has sparse columns


cdef Py_ssize_t route(
    const Nodes* nodes, Leaf* leaves, const TableView* table, Order* order, Py_ssize_t n,
    Visit* visits,
) noexcept nogil
cdef Py_ssize_t partition(
    Order* order, Py_ssize_t start, Py_ssize_t end, const Batch* batch, const Split* split
) noexcept nogil
cdef Py_ssize_t partition_by_sides(
    Order* order, Py_ssize_t start, Py_ssize_t end, const uint8_t* sides, int bit
) noexcept nogil
cdef void merge_by_class(
    Order* order, Py_ssize_t start, Py_ssize_t middle, Py_ssize_t end, const Batch* batch
) noexcept nogil


cdef inline void note_places(Order* order, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t i
    if order.place != NULL:
        for i in range(start, end):
            order.place[order.rows[i]] = i
