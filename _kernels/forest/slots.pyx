"""Allocate slots to a tree's fertile leaves, and take them back from stale ones."""

from libc.stdint cimport uint8_t
from libc.stdlib cimport free, qsort, realloc
from libc.string cimport memcpy, memset

from .types cimport COUNT, SUMS, lanes_for, record_size

import numpy as np

LEAF = np.dtype([("slot", "i4"), ("visit", "i4"), ("impurity", "f8"), ("age", "f8")])


def slot_dtype(Py_ssize_t n_values, Py_ssize_t n_candidates):
    """A slot's record, as `slot_in` lays it out."""
    n_lanes, n_statistics = lanes_for(n_candidates), SUMS + n_values
    return np.dtype([
        ("opened", "i8"),
        ("leaf", "i8"),
        ("total", "f8", (n_statistics,)),
        ("left", "f8", (n_statistics, n_lanes)),
        ("threshold", "f8", (n_lanes,)),
        ("bits", "u8", (n_lanes,)),
        ("feature", "i4", (n_lanes,)),
        ("flags", "u1", (n_lanes,)),
    ])


cdef int cover_nodes(Pool* pool, Py_ssize_t n_nodes) noexcept nogil:
    """Make sure that `leaves` reaches this far; -1 if memory runs out."""
    if n_nodes <= pool.n_leaves:
        return 0
    n_nodes += n_nodes // 4
    cdef Leaf* leaves = <Leaf*>realloc(pool.leaves, n_nodes * sizeof(Leaf))
    if leaves == NULL:
        return -1
    memset(leaves + pool.n_leaves, 0, (n_nodes - pool.n_leaves) * sizeof(Leaf))
    pool.leaves, pool.n_leaves = leaves, n_nodes
    return 0


cdef int reserve_slots(Pool* pool, Py_ssize_t n_slots) noexcept nogil:
    cdef char* records = <char*>realloc(pool.records, n_slots * pool.record_size + 1)
    if records == NULL:
        return -1
    pool.records, pool.capacity = records, n_slots
    return 0


cdef void release(Pool* pool, Py_ssize_t leaf) noexcept nogil:
    """Free a leaf's slot. The last slot moves into the gap."""
    cdef Slot slot = slot_of(pool, leaf)
    cdef int32_t place = pool.leaves[leaf].slot
    pool.leaves[leaf].slot = 0
    pool.n_slots -= 1
    if place <= pool.n_slots:
        memcpy(slot.opened, pool.records + pool.n_slots * pool.record_size, pool.record_size)
        pool.leaves[slot.leaf[0]].slot = place


cdef void release_beyond(Pool* pool, Py_ssize_t n_kept) noexcept nogil:
    """Free any slots, until at most `n_kept` are in use."""
    while pool.n_slots > n_kept:
        release(pool, slot_in(pool.records, pool.n_values, pool.n_candidates).leaf[0])


cdef void release_stale(Pool* pool, const Rules* rules) noexcept nogil:
    """Free the slots of the leaves that have waited `stale_after` rows and still have too few."""
    cdef Py_ssize_t place
    cdef Slot slot
    pool.swept = rules.clock
    for place in range(pool.n_slots - 1, -1, -1):
        slot = slot_in(pool.records + place * pool.record_size, pool.n_values, pool.n_candidates)
        if (
            rules.clock - slot.opened[0] >= rules.stale_after
            and slot.total[COUNT] < rules.min_samples_split
        ):
            release(pool, slot.leaf[0])


cdef int most_impure_first(const void* first, const void* second) noexcept nogil:
    cdef const SlotRequest* a = <const SlotRequest*>first
    cdef const SlotRequest* b = <const SlotRequest*>second
    if a.impurity != b.impurity:
        return -1 if a.impurity > b.impurity else 1
    return a.visit.node - b.visit.node


cdef Py_ssize_t allocate(
    Pool* pool, SlotRequest* requests, Py_ssize_t n, Py_ssize_t n_leaves, const Rules* rules
) noexcept nogil:
    """Give empty slots to the most impure requests, and move those to the front.

    The slots keep to the memory that the tree's `n_leaves` leave free.
    Returns how many there are, or -1 if memory runs out.
    """
    cdef Py_ssize_t i, leaf, needed, max_slots = rules.max_slots
    cdef double n_fitting = (rules.max_bytes - n_leaves * rules.leaf_bytes) / pool.record_size
    cdef Slot slot
    if n_fitting < max_slots:
        max_slots = min(max_slots, <Py_ssize_t>max(n_fitting, 1.0))
    # A sweep reads every slot, so it is made only when it can find some.
    if pool.n_slots + n > max_slots and 8 * (rules.clock - pool.swept) > rules.stale_after:
        release_stale(pool, rules)
    release_beyond(pool, max_slots)
    if pool.capacity > max_slots:
        reserve_slots(pool, max_slots)
    if pool.n_slots == max_slots:
        return 0
    if pool.n_slots + n > max_slots:
        qsort(requests, n, sizeof(SlotRequest), most_impure_first)
        n = max_slots - pool.n_slots
    needed = pool.n_slots + n
    if needed > pool.capacity and reserve_slots(pool, min(max_slots, 2 * needed)) < 0:
        return -1
    memset(pool.records + pool.n_slots * pool.record_size, 0, n * pool.record_size)
    for i in range(n):
        leaf = requests[i].visit.node
        pool.n_slots += 1
        pool.leaves[leaf].slot = pool.n_slots
        slot = slot_of(pool, leaf)
        slot.opened[0], slot.leaf[0] = pool.clock, leaf
    return n


cdef void copy_out(uint8_t[::1] array, const void* memory) noexcept:
    if array.shape[0]:
        memcpy(&array[0], memory, array.shape[0])


cdef void copy_in(void* memory, const uint8_t[::1] array) noexcept:
    if array.shape[0]:
        memcpy(memory, &array[0], array.shape[0])


cdef class Growth:
    """What one tree needs in order to go on growing.

    `columns` (int32, rising) are those that it may split on, or None for all.
    """

    def __cinit__(self, Py_ssize_t n_values, Py_ssize_t n_candidates, columns=None):
        self.pool.n_values, self.pool.n_candidates = n_values, n_candidates
        self.pool.record_size = record_size(n_values, lanes_for(n_candidates))
        cdef const int32_t[::1] allowed = columns
        self.columns = columns
        if columns is not None:
            self.allowed = &allowed[0]
        if cover_nodes(&self.pool, 1) < 0 or reserve_slots(&self.pool, 0) < 0:
            raise MemoryError

    def __dealloc__(self):
        free(self.pool.leaves)
        free(self.pool.records)

    def dump(self, Py_ssize_t n_nodes):
        """Copies of the leaves and the slots, as records; the two clocks; and the weight."""
        cdef Pool* pool = &self.pool
        leaves = np.zeros(n_nodes, LEAF)
        slots = np.empty(pool.n_slots, slot_dtype(pool.n_values, pool.n_candidates))
        copy_out(leaves[:pool.n_leaves].view(np.uint8), pool.leaves)
        copy_out(slots.view(np.uint8), pool.records)
        return leaves, slots, pool.clock, pool.swept, pool.weight

    def load(self, leaves, slots, int64_t clock, int64_t swept, double weight):
        """The inverse of `dump`. The contents are trusted."""
        cdef Pool* pool = &self.pool
        if cover_nodes(pool, len(leaves)) < 0 or reserve_slots(pool, len(slots)) < 0:
            raise MemoryError
        copy_in(pool.leaves, leaves.view(np.uint8))
        copy_in(pool.records, slots.view(np.uint8))
        pool.n_slots, pool.clock, pool.swept, pool.weight = len(slots), clock, swept, weight
