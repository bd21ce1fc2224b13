# The finished leaves of a tree that wait to be split, as a binary heap by gain.

from .types cimport Finished


cdef struct Heap:
    Finished* leaves  # the best is the first
    Py_ssize_t n_leaves
    Py_ssize_t n_rows  # in hand, of them all


cdef inline void push(Heap* heap, const Finished* leaf) noexcept nogil:
    cdef Finished* leaves = heap.leaves
    cdef Py_ssize_t at = heap.n_leaves
    while at and leaves[(at - 1) // 2].gain < leaf.gain:
        leaves[at] = leaves[(at - 1) // 2]
        at = (at - 1) // 2
    leaves[at] = leaf[0]
    heap.n_leaves += 1
    heap.n_rows += leaf.end - leaf.start


cdef inline Finished pop(Heap* heap) noexcept nogil:
    cdef Finished* leaves = heap.leaves
    cdef Finished best = leaves[0]
    cdef Py_ssize_t at = 0, child = 1, last = heap.n_leaves - 1
    while child < last:
        child += leaves[child + 1].gain > leaves[child].gain
        if leaves[child].gain <= leaves[last].gain:
            break
        leaves[at] = leaves[child]
        at, child = child, 2 * child + 1
    leaves[at] = leaves[last]
    heap.n_leaves = last
    heap.n_rows -= best.end - best.start
    return best
