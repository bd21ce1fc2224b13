/* A function's values at four points, and arithmetic on them: two 128-bit vectors where the
 * compiler has those, and the same bits either way. */
#ifndef SKF_POINTS_H
#define SKF_POINTS_H

#include "common/simd.h"

#if defined(__GNUC__) || defined(__clang__)
typedef double skf_pair __attribute__((vector_size(16), aligned(8)));
typedef struct { skf_pair low, high; } Points;
#define SKF_EACH(a, op, b) {a.low op b.low, a.high op b.high}
#else
typedef struct { double low[2], high[2]; } Points;
#define SKF_EACH(a, op, b) \
    {{a.low[0] op b.low[0], a.low[1] op b.low[1]}, {a.high[0] op b.high[0], a.high[1] op b.high[1]}}
#endif

SKF_INLINE Points skf_constant(double x) { Points r = {{x, x}, {x, x}}; return r; }
SKF_INLINE Points skf_plus(Points a, Points b) { Points r = SKF_EACH(a, +, b); return r; }
SKF_INLINE Points skf_minus(Points a, Points b) { Points r = SKF_EACH(a, -, b); return r; }
SKF_INLINE Points skf_times(Points a, Points b) { Points r = SKF_EACH(a, *, b); return r; }
SKF_INLINE Points skf_over(Points a, Points b) { Points r = SKF_EACH(a, /, b); return r; }

SKF_INLINE double skf_dot(Points a, Points b) {
    Points r = skf_times(a, b);
    return (r.low[0] + r.high[0]) + (r.low[1] + r.high[1]);
}

#endif
