# SplitMix64. A stream is one 64-bit counter, so it is cheap to key, copy and save.

from libc.stdint cimport uint32_t, uint64_t


cdef inline uint64_t mix(uint64_t z) noexcept nogil:
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint64_t keyed(uint64_t seed, uint64_t key) noexcept nogil:
    """Draw number `key` of the stream `seed`, without the draws before it."""
    return mix(seed + (key + 1) * 0x9E3779B97F4A7C15ULL)


cdef inline uint64_t draw(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    return mix(state[0])


cdef inline uint64_t stepped(uint64_t bits) noexcept nogil:
    """More bits from those of a draw, by one multiplication. Only the upper half is of use."""
    return bits * 0xD1342543DE82EF95ULL + 1


cdef inline uint32_t below(uint32_t bits, uint32_t n) noexcept nogil:
    """32 random bits as an integer in [0, n)."""
    return <uint32_t>((<uint64_t>bits * n) >> 32)


cdef inline double unit(uint64_t bits) noexcept nogil:
    """64 random bits as a float in [0, 1)."""
    return <double><long long>(bits >> 11) * (1.0 / 9007199254740992.0)
