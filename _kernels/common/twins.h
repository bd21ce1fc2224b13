/* Compiles one body of plain C as name_avx2 and name_portable, which therefore give the same
 * bits. The compiler vectorises the first by itself; a body cannot hold intrinsics. */
#ifndef SKF_TWINS_H
#define SKF_TWINS_H

#include "common/simd.h"

#define SKF_BODY SKF_INLINE void
#define SKF_TWINS(name, parameters, arguments)                                    \
    SKF_AVX2 static inline void name##_avx2 parameters { name##_body arguments; } \
    static inline void name##_portable parameters { name##_body arguments; }

#endif
