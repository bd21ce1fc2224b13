# A radix sort of floats, each with a number that travels with it.

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset


cdef enum:
    INSERTION_SORT_BELOW = 48

cdef struct Point:
    uint64_t key  # orders as the value does
    double weight


cdef inline uint64_t key_of(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return -bits if bits >> 63 else bits + (1ULL << 63)


cdef inline double value_of(uint64_t key) noexcept nogil:
    cdef uint64_t bits = key - (1ULL << 63) if key >> 63 else -key
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef inline Point* sort_points(Point* points, Point* spare, Py_ssize_t n) noexcept nogil:
    """Sort stably, by bytes from the lowest; return the buffer that holds the result."""
    cdef uint32_t starts[256]
    cdef uint32_t total
    cdef uint64_t varying = 0
    cdef Py_ssize_t i, j, shift
    cdef Point point
    if n < INSERTION_SORT_BELOW:
        for i in range(1, n):
            point, j = points[i], i
            while j and points[j - 1].key > point.key:
                points[j] = points[j - 1]
                j -= 1
            points[j] = point
        return points
    for i in range(n):
        varying |= points[i].key ^ points[0].key
    for shift in range(0, 64, 8):
        if not (varying >> shift) & 255:
            continue
        memset(starts, 0, sizeof(starts))
        for i in range(n):
            starts[(points[i].key >> shift) & 255] += 1
        total = 0
        for j in range(256):
            starts[j], total = total, total + starts[j]
        for i in range(n):
            j = (points[i].key >> shift) & 255
            spare[starts[j]] = points[i]
            starts[j] += 1
        points, spare = spare, points
    return points
