/* What differs between compilers and processors, so that no other file needs to ask.
 *
 * One build runs on any processor of its kind. Each vector routine is compiled for every *path*
 * (see each_path.h), and its caller passes `cpu.simd_path()`. All paths give the same bits. */
#ifndef SKF_SIMD_H
#define SKF_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SKF_PLAIN 0 /* C, for any processor */
#define SKF_V128 1  /* SSE4.2 on x86, NEON on ARM */
#define SKF_AVX2 2

#if defined(__GNUC__) && defined(__x86_64__)
#define SKF_X86 1
#elif defined(_M_X64) && !defined(_M_ARM64EC) && !defined(__clang__)
#define SKF_X86 1
#else
#define SKF_X86 0
#endif

#if defined(__AARCH64EL__) || defined(_M_ARM64)
#define SKF_ARM 1
#else
#define SKF_ARM 0
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define SKF_BIG_ENDIAN 1
#else
#define SKF_BIG_ENDIAN 0
#endif

#if SKF_X86
#include <emmintrin.h>
#endif

/* SKF_ALIGNED goes before the type. The two zero counts must not be given 0. */
#if defined(__GNUC__) || defined(__clang__)

#define SKF_INLINE static inline __attribute__((always_inline))
#define SKF_ALIGNED(bytes) __attribute__((aligned(bytes)))
#define skf_trailing_zeros(bits) __builtin_ctzll(bits)
#define skf_leading_zeros(bits) __builtin_clzll(bits)

/* Without the empty statement, GCC drops the calls of a function that does nothing but prefetch. */
SKF_INLINE void skf_prefetch(const void *address) {
    __builtin_prefetch(address);
    __asm__ __volatile__("" : :);
}

/* Into the second cache only, for a use that is still far off. */
SKF_INLINE void skf_prefetch_far(const void *address) {
    __builtin_prefetch(address, 0, 2);
    __asm__ __volatile__("" : :);
}

#else

#include <intrin.h>
#define SKF_INLINE static __forceinline
#define SKF_ALIGNED(bytes) __declspec(align(bytes))
#if SKF_X86
#define skf_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#define skf_prefetch_far(address) _mm_prefetch((const char *)(address), _MM_HINT_T1)
#else
#define skf_prefetch(address) ((void)(address))
#define skf_prefetch_far(address) ((void)(address))
#endif

SKF_INLINE int skf_trailing_zeros(uint64_t bits) {
    unsigned long place;
    _BitScanForward64(&place, bits);
    return (int)place;
}

SKF_INLINE int skf_leading_zeros(uint64_t bits) {
    unsigned long place;
    _BitScanReverse64(&place, bits);
    return 63 - (int)place;
}

#endif

/* The quickest path that this processor can run. */
static inline int skf_best_path(void) {
#if !SKF_X86
    return SKF_ARM ? SKF_V128 : SKF_PLAIN;
#elif defined(__GNUC__)
    if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt")) return SKF_PLAIN;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") ? SKF_AVX2 : SKF_V128;
#else
    int highest[4], basic[4], extended[4];
    __cpuid(highest, 0);
    __cpuid(basic, 1);
    if (!(basic[2] >> 20 & 1) || !(basic[2] >> 23 & 1)) return SKF_PLAIN; /* SSE4.2 and POPCNT */
    /* The system must save the wide registers when it switches threads. */
    if (highest[0] < 7 || !(basic[2] >> 27 & 1) || (_xgetbv(0) & 6) != 6) return SKF_V128;
    __cpuidex(extended, 7, 0);
    return (extended[1] >> 5 & 1) && (extended[1] >> 8 & 1) ? SKF_AVX2 : SKF_V128; /* and BMI2 */
#endif
}

/* Call a routine as it was compiled for `path`. */
#if SKF_X86
#define SKF_CALL(name, path, ...)                  \
    ((path) == SKF_AVX2 ? avx2_##name(__VA_ARGS__) \
     : (path) == SKF_V128 ? v128_##name(__VA_ARGS__) : plain_##name(__VA_ARGS__))
#elif SKF_ARM
#define SKF_CALL(name, path, ...) \
    ((path) == SKF_V128 ? v128_##name(__VA_ARGS__) : plain_##name(__VA_ARGS__))
#else
#define SKF_CALL(name, path, ...) ((void)(path), plain_##name(__VA_ARGS__))
#endif

/* Eight bytes, with the first one lowest. */
SKF_INLINE uint64_t skf_eight_bytes(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, 8);
#if SKF_BIG_ENDIAN
    word = __builtin_bswap64(word);
#endif
    return word;
}

/* Likewise. Compilers would turn shifted bytes back into two loads. */
SKF_INLINE uint64_t skf_two_bytes(const uint8_t *bytes) {
    uint16_t word;
    memcpy(&word, bytes, 2);
#if SKF_BIG_ENDIAN
    word = __builtin_bswap16(word);
#endif
    return word;
}

/* One bit of each of eight bytes, with the first byte's lowest. The product lines them up. */
SKF_INLINE unsigned skf_bit_of_each(const uint8_t *bytes, int bit) {
    const uint64_t spread = skf_eight_bytes(bytes) >> bit & 0x0101010101010101;
    return (unsigned)(spread * 0x0102040810204080 >> 56);
}

/* x without its fraction if 0 <= x < 2^31; any other value, NaN too, gives some number. */
#if SKF_X86
#define skf_truncated(x) ((unsigned long long)_mm_cvttsd_si64(_mm_set1_pd(x)))
#else
#define skf_truncated(x) ((x) >= 0 && (x) < 2147483648.0 ? (unsigned long long)(x) : ~0ULL)
#endif

/* A load that is not used. Unlike a prefetch, the processor may not drop it. */
#define skf_touch(address) ((void)*(const volatile char *)(address))

#endif
