/* Read the file that SKF_ROUTINES names once for each path that this kind of processor may have.
 *
 * Meanwhile V(name) is that path's own name for a routine, a type or an operation of vectors.h.
 * A header of routines usually names itself, and has this form:
 *
 *     #ifndef SKF_SUMS_H
 *     #define SKF_SUMS_H
 *     #include "common/vectors.h"
 *     #define SKF_ROUTINES "boosting/sums.h"
 *     #include "common/each_path.h"
 *     #define skf_sum(path, ...) SKF_CALL(sum, path, __VA_ARGS__)
 *     #elif defined(V)
 *     SKF_ROUTINE double V(sum)(const double *x, int64_t n) { ... }
 *     #endif
 *
 * Routines are in C because Cython cannot compile one function for other instructions. */

#define SKF_ROUTINE SKF_TARGET static inline /* is called from a kernel */
#define SKF_STEP SKF_TARGET SKF_INLINE       /* is inlined into routines */

#if SKF_X86 && defined(__GNUC__)
#define SKF_USING(instructions) __attribute__((target(instructions)))
#else
#define SKF_USING(instructions) /* every ARM has NEON, and MSVC allows any intrinsic anywhere */
#endif

#define SKF_PATH SKF_PLAIN
#define SKF_TARGET
#define V(name) plain_##name
#include SKF_ROUTINES
#undef SKF_PATH
#undef SKF_TARGET
#undef V

#if SKF_X86 || SKF_ARM
#define SKF_PATH SKF_V128
#define SKF_TARGET SKF_USING("sse4.2,popcnt")
#define V(name) v128_##name
#include SKF_ROUTINES
#undef SKF_PATH
#undef SKF_TARGET
#undef V
#endif

#if SKF_X86
#define SKF_PATH SKF_AVX2
#define SKF_TARGET SKF_USING("avx2,bmi,bmi2,popcnt")
#define V(name) avx2_##name
#include SKF_ROUTINES
#undef SKF_PATH
#undef SKF_TARGET
#undef V
#endif

#undef SKF_ROUTINES
