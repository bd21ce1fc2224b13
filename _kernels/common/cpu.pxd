cdef extern from "common/simd.h" nogil:
    void prefetch "skf_prefetch"(const void* address) noexcept
    void touch "skf_touch"(const void* address) noexcept
    unsigned long long truncated "skf_truncated"(double x) noexcept


cdef bint vectorised() noexcept nogil
