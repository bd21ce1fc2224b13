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

#define skf_prefetch(address) __builtin_prefetch(address)

#endif
