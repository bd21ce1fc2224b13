/* Lets a function use AVX2 in a build that runs anywhere. Callers check `cpu.vectorised()`. */
#ifndef SKF_SIMD_H
#define SKF_SIMD_H

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>
#define SKF_X86 1
#define SKF_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define skf_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
#else
#define SKF_X86 0
#define skf_has_avx2() 0
#endif

/* x without its fraction if 0 <= x < 2^31; any other value, NaN too, gives some number. */
#if SKF_X86
#define skf_truncated(x) ((unsigned long long)_mm_cvttsd_si64(_mm_set1_pd(x)))
#else
#define skf_truncated(x) ((x) >= 0 && (x) < 0x1p31 ? (unsigned long long)(x) : ~0ULL)
#endif

#define skf_prefetch(address) __builtin_prefetch(address)
/* A load that is not used. Unlike a prefetch, the processor may not drop it. */
#define skf_touch(address) ((void)*(const volatile char *)(address))

#endif
