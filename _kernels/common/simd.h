/* What differs between GCC, Clang and MSVC, so that no other file needs to ask.
 *
 * Vector code goes inside `#if SKF_X86`, in functions marked SKF_AVX2, and its callers check
 * `cpu.vectorised()`: one build then runs on any processor. MSVC has no operators or casts on
 * vectors, so write `_mm256_and_si256(a, b)` for `a & b`, and `_mm256_castps_si256(a)`. */
#ifndef SKF_SIMD_H
#define SKF_SIMD_H

#include <stdint.h>

#if defined(__GNUC__) && defined(__x86_64__)
#define SKF_X86 1
#elif defined(_M_X64) && !defined(_M_ARM64EC) && !defined(__clang__)
#define SKF_X86 1
#else
#define SKF_X86 0
#endif

#if SKF_X86
#include <immintrin.h>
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

#else

#include <intrin.h>
#define SKF_INLINE static __forceinline
#define SKF_ALIGNED(bytes) __declspec(align(bytes))
#if SKF_X86
#define skf_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#else
#define skf_prefetch(address) ((void)(address))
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

#if !SKF_X86
#define SKF_AVX2
#define skf_has_avx2() 0
#elif defined(__GNUC__)
#define SKF_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define skf_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
#else
#define SKF_AVX2 /* MSVC allows any intrinsic in any function */

static inline int skf_has_avx2(void) {
    int registers[4];
    __cpuid(registers, 0);
    if (registers[0] < 7) return 0;
    __cpuid(registers, 1); /* the system must save the wide registers when it switches threads */
    if (!(registers[2] >> 27 & 1) || (_xgetbv(0) & 6) != 6) return 0;
    __cpuidex(registers, 7, 0);
    return (registers[1] >> 5 & 1) && (registers[1] >> 8 & 1); /* AVX2 and BMI2 */
}
#endif

/* x without its fraction if 0 <= x < 2^31; any other value, NaN too, gives some number. */
#if SKF_X86
#define skf_truncated(x) ((unsigned long long)_mm_cvttsd_si64(_mm_set1_pd(x)))
#else
#define skf_truncated(x) ((x) >= 0 && (x) < 2147483648.0 ? (unsigned long long)(x) : ~0ULL)
#endif

/* A load that is not used. Unlike a prefetch, the processor may not drop it. */
#define skf_touch(address) ((void)*(const volatile char *)(address))

#endif
