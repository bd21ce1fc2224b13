from libc.stdint cimport int32_t, uint16_t

from .types cimport Batch, PackedView


cdef class PackedRows:
    cdef PackedView view
    cdef readonly object cells, columns, low, high
    cdef list arrays  # the others that `view` points into

    cdef int add_keys(self, int n_threads) except -1


cdef int read_copy(object copy, Batch* batch) except -1


cdef inline uint16_t scaled_key(float x, float origin, float scale) noexcept nogil:
    """A greater value never has a smaller key, and NaN has the greatest."""
    cdef float key = (x - origin) * scale, least = 0, greatest = 65535
    key = key if key < greatest else greatest
    return <uint16_t><int32_t>(key if key > least else least)


cdef inline uint16_t key_of(const PackedView* packed, Py_ssize_t place, float x) noexcept nogil:
    return scaled_key(x, packed.key_origin[place], packed.key_scale[place])
