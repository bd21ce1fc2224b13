# How a row's gradients, and their sums, are laid out in `width` 64-bit integers.
#
# First come a gradient and a Hessian for each of `n_values` values. If `full`, the Hessians below
# the diagonal follow, row by row. The count of rows is in the low `count_bits` of each Hessian on
# the diagonal or, if `count_bits` is 0, in the last integer. The width is 2 or a multiple of 4.
#
# Those are *wide* sums, which is what a histogram holds. A row may instead be *narrow*: rounded so
# far that each pair of integers fits in one, as narrow.h describes.

from libc.stdint cimport int64_t


cdef extern from "boosting/narrow.h" nogil:
    enum:
        NARROW_ROWS "SKF_NARROW_ROWS"
        NARROW_G_BITS "SKF_NARROW_G_BITS"
        NARROW_H_BITS "SKF_NARROW_H_BITS"


cdef struct Layout:
    Py_ssize_t n_values, width
    int count_bits
    bint full


cdef inline Layout read_layout(object layout) except *:
    return Layout(layout.n_values, layout.width, layout.count_bits, layout.full)


cdef inline Py_ssize_t count_place(const Layout* layout) noexcept nogil:
    return 1 if layout.count_bits else layout.width - 1


cdef inline int64_t count_mask(const Layout* layout) noexcept nogil:
    return (1LL << layout.count_bits) - 1 if layout.count_bits else -1


cdef inline int64_t count_of(const Layout* layout, const int64_t* sums) noexcept nogil:
    return sums[count_place(layout)] & count_mask(layout)


cdef inline double hessian_of(
    const Layout* layout, const int64_t* sums, Py_ssize_t k
) noexcept nogil:
    return <double>(sums[2 * k + 1] >> layout.count_bits)


cdef inline void add_sums(int64_t* to, const int64_t* sums, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        to[i] += sums[i]


cdef inline void subtract_sums(int64_t* to, const int64_t* sums, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        to[i] -= sums[i]
