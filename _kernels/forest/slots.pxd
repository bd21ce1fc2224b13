from libc.stdint cimport int32_t, int64_t

from .types cimport Rules, Slot, Visit, slot_in


cdef struct Leaf:  # what growth needs of a node beyond what the tree holds
    int32_t slot  # 1 + its place in the pool, or 0
    int32_t visit  # while rows are routed, 1 + its visit; otherwise 0
    double impurity  # times its weight
    double age  # the stream's, when its statistics were last decayed


cdef struct Pool:
    Leaf* leaves  # by node
    Py_ssize_t n_leaves
    char* records  # the slots in use, with no gaps
    Py_ssize_t n_slots, capacity, record_size, n_values, n_candidates
    int64_t clock  # rows that the tree has been offered
    int64_t swept  # the clock when stale leaves were last looked for
    double weight  # of all the leaves


cdef struct SlotRequest:  # a leaf that waits for a slot
    double impurity
    Visit* visit


cdef class Growth:
    cdef Pool pool
    cdef object columns
    cdef const int32_t* allowed  # points into `columns`; NULL for None


cdef int cover_nodes(Pool* pool, Py_ssize_t n_nodes) noexcept nogil
cdef void release(Pool* pool, Py_ssize_t leaf) noexcept nogil
cdef void release_beyond(Pool* pool, Py_ssize_t n_kept) noexcept nogil
cdef Py_ssize_t allocate(
    Pool* pool, SlotRequest* requests, Py_ssize_t n, Py_ssize_t n_leaves, const Rules* rules
) noexcept nogil


cdef inline Slot slot_of(const Pool* pool, Py_ssize_t leaf) noexcept nogil:
    cdef const char* record = pool.records + (pool.leaves[leaf].slot - 1) * pool.record_size
    return slot_in(record, pool.n_values, pool.n_candidates)
