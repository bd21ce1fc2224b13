/* Twins are two functions with the same bits, name_avx2 and name_portable. Kernels call them as
 * `name(vectorised(), ...)`, which a line beside them defines through SKF_EITHER. */
#ifndef SKF_TWINS_H
#define SKF_TWINS_H

#include "common/simd.h"

#if SKF_X86
#define SKF_EITHER(name, avx2, ...) \
    ((avx2) ? name##_avx2(__VA_ARGS__) : name##_portable(__VA_ARGS__))
#else
#define SKF_EITHER(name, avx2, ...) ((void)(avx2), name##_portable(__VA_ARGS__))
#endif

/* Makes the twins, and `name` too, from one body of plain C, name_body. The compiler vectorises
 * the first by itself; a body cannot hold intrinsics. */
#define SKF_BODY SKF_INLINE void
#define SKF_AFTER_CHOICE(...) (int avx2, __VA_ARGS__)
#define SKF_TWINS(name, parameters, arguments)                                    \
    SKF_AVX2 static inline void name##_avx2 parameters { name##_body arguments; } \
    static inline void name##_portable parameters { name##_body arguments; }      \
    static inline void name SKF_AFTER_CHOICE parameters {                         \
        (avx2 ? name##_avx2 arguments : name##_portable arguments);               \
    }

#endif
