# From a typed memory view to the pointer that a struct or a C function takes.

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from * nogil:
    """
    #define skf_data_of(view) ((void *)(view).data)
    """
    void* skf_data_of(...) noexcept


ctypedef fused element:
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t
    uint64_t
    float
    double


# Unlike `&view[0]`, these allow an empty view in the checked build, and give NULL for None.
cdef inline element* first(const element[::1] view) noexcept nogil:
    return <element*>skf_data_of(view)


cdef inline element* first_2d(const element[:, ::1] view) noexcept nogil:
    return <element*>skf_data_of(view)
