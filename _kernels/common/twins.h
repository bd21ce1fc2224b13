/* Compiles one body as name_avx2 and name_portable, which therefore give the same bits. */
#ifndef SKF_TWINS_H
#define SKF_TWINS_H

#include "common/simd.h"

#define SKF_BODY static inline __attribute__((always_inline)) void
#if SKF_X86
#define SKF_TWINS(name, parameters, arguments)                               \
    SKF_AVX2 static inline void name##_avx2 parameters { name##_body arguments; } \
    static inline void name##_portable parameters { name##_body arguments; }
#else
#define SKF_TWINS(name, parameters, arguments)                               \
    static inline void name##_avx2 parameters { name##_body arguments; }            \
    static inline void name##_portable parameters { name##_body arguments; }
#endif

#endif
