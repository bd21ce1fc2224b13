cdef extern from "simd.h" nogil:
    void prefetch "skf_prefetch"(const void* address) noexcept


cdef bint vectorised() noexcept nogil
