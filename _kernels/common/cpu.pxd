cdef extern from "common/simd.h" nogil:
    void prefetch "skf_prefetch"(const void* address) noexcept
    void touch "skf_touch"(const void* address) noexcept
    unsigned long long truncated "skf_truncated"(double x) noexcept
    int trailing_zeros "skf_trailing_zeros"(unsigned long long bits) noexcept
    int leading_zeros "skf_leading_zeros"(unsigned long long bits) noexcept


# Which compilation of the vector routines to run: the first argument of each.
cdef int simd_path() noexcept nogil
