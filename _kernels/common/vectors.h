/* Operations on vectors of 32 bytes, which give the same bits on every path.
 *
 * A V(vector) is one AVX2 register, two SSE or NEON registers, or an array. It has no type: an
 * operation's name says how it reads the lanes. Lanes of one width must not be read as another,
 * since that would depend on the order of bytes. A *mask* has all of a lane's bits set, or none.
 * Only the sign and payload of a NaN that arithmetic makes differ between processors.
 *
 * The operations that work lane by lane are in the table below. The others are described in
 * vectors_plain.h, and made again in vectors_x86.h and vectors_neon.h. */
#ifndef SKF_VECTORS_H
#define SKF_VECTORS_H

#include "common/simd.h"

#if SKF_X86
#include <immintrin.h>
#elif SKF_ARM
#include <arm_neon.h>
#endif

/* r[j] = an expression of x = a[j] and y = b[j], which are of type `in`. It is given in plain C,
 * for x86 and for NEON. In the last two, x and y are whole registers. */
#define SKF_BINARY(name, in, out, ...)                                                    \
    SKF_STEP V(vector) V(name)(V(vector) a, V(vector) b) {                                \
        V(vector) r;                                                                      \
        SKF_FOR_LANES(in, V(in) x = SKF_GET(in, a), y = SKF_GET(in, b);                   \
                      SKF_SET(out, r, SKF_CHOOSE(__VA_ARGS__)))                           \
        return r;                                                                         \
    }
#define SKF_UNARY(name, parameters, in, out, ...)                                         \
    SKF_STEP V(vector) V(name) parameters {                                               \
        V(vector) r;                                                                      \
        SKF_FOR_LANES(in, V(in) x = SKF_GET(in, a); SKF_SET(out, r, SKF_CHOOSE(__VA_ARGS__))) \
        return r;                                                                         \
    }
#define SKF_ALL(name, scalar, out, ...)                                                   \
    SKF_STEP V(vector) V(name)(scalar x) {                                                \
        V(vector) r;                                                                      \
        SKF_FOR_LANES(out, SKF_SET(out, r, SKF_CHOOSE(__VA_ARGS__)))                      \
        return r;                                                                         \
    }

/* NEON's own minimum and maximum treat NaN and zeros differently from x86's. */
#define SKF_FLOAT_OPERATIONS(f, u, p)                                                              \
    SKF_BINARY(add_##f, f, f, x + y, X86(add_##p)(x, y), vaddq_##f(x, y))                          \
    SKF_BINARY(sub_##f, f, f, x - y, X86(sub_##p)(x, y), vsubq_##f(x, y))                          \
    SKF_BINARY(mul_##f, f, f, x * y, X86(mul_##p)(x, y), vmulq_##f(x, y))                          \
    SKF_BINARY(div_##f, f, f, x / y, X86(div_##p)(x, y), vdivq_##f(x, y))                          \
    SKF_BINARY(min_##f, f, f, x < y ? x : y, X86(min_##p)(x, y), vbslq_##f(vcltq_##f(x, y), x, y)) \
    SKF_BINARY(max_##f, f, f, x > y ? x : y, X86(max_##p)(x, y), vbslq_##f(vcgtq_##f(x, y), x, y)) \
    SKF_BINARY(below_##f, f, u, -(x < y), V(from_##f)(X86_BELOW(p, x, y)), vcltq_##f(x, y))        \
    SKF_BINARY(at_most_##f, f, u, -(x <= y), V(from_##f)(X86_AT_MOST(p, x, y)), vcleq_##f(x, y))

#define SKF_ROUTINES "common/vectors.h"
#include "common/each_path.h"

#elif defined(V)

#if SKF_PATH == SKF_PLAIN
#include "common/vectors_plain.h"
#elif SKF_X86
#include "common/vectors_x86.h"
#else
#include "common/vectors_neon.h"
#endif

SKF_ALL(all_f32, float, f32, x, X86(set1_ps)(x), vdupq_n_f32(x))
SKF_ALL(all_f64, double, f64, x, X86(set1_pd)(x), vdupq_n_f64(x))
SKF_ALL(all_u32, uint32_t, u32, x, X86(set1_epi32)((int32_t)x), vdupq_n_u32(x))
SKF_ALL(all_u64, uint64_t, u64, x, X86(set1_epi64x)((int64_t)x), vdupq_n_u64(x))

SKF_BINARY(both, u32, u32, x & y, X86_WHOLE(and)(x, y), vandq_u32(x, y))
SKF_BINARY(either, u32, u32, x | y, X86_WHOLE(or)(x, y), vorrq_u32(x, y))
SKF_BINARY(xor, u32, u32, x ^ y, X86_WHOLE(xor)(x, y), veorq_u32(x, y))
SKF_BINARY(without, u32, u32, x & ~y, X86_WHOLE(andnot)(y, x), vbicq_u32(x, y))

SKF_FLOAT_OPERATIONS(f32, u32, ps)
SKF_FLOAT_OPERATIONS(f64, u64, pd)
SKF_BINARY(differ_f32, f32, u32, -(x != y), V(from_f32)(X86_DIFFER(ps, x, y)),
           vmvnq_u32(vceqq_f32(x, y)))
SKF_UNARY(floats_of_s32, (V(vector) a), s32, f32, (float)x, X86(cvtepi32_ps)(x), vcvtq_f32_s32(x))
/* Without the fraction; INT32_MIN for NaN and for what does not fit. */
SKF_UNARY(truncated_f32, (V(vector) a), f32, s32,
          x > -2147483648.0f && x < 2147483648.0f ? (int32_t)x : INT32_MIN, X86(cvttps_epi32)(x),
          vbslq_s32(vcaltq_f32(x, vdupq_n_f32(2147483648.0f)), vcvtq_s32_f32(x),
                    vdupq_n_s32(INT32_MIN)))

SKF_BINARY(add_u32, u32, u32, x + y, X86(add_epi32)(x, y), vaddq_u32(x, y))
SKF_BINARY(sub_u32, u32, u32, x - y, X86(sub_epi32)(x, y), vsubq_u32(x, y))
SKF_BINARY(mul_u32, u32, u32, x * y, X86(mullo_epi32)(x, y), vmulq_u32(x, y))
SKF_BINARY(equal_u32, u32, u32, -(x == y), X86(cmpeq_epi32)(x, y), vceqq_u32(x, y))
SKF_UNARY(shift_left_u32, (V(vector) a, int n), u32, u32, x << n, X86(slli_epi32)(x, n),
          vshlq_u32(x, vdupq_n_s32(n)))
SKF_UNARY(shift_right_u32, (V(vector) a, int n), u32, u32, x >> n, X86(srli_epi32)(x, n),
          vshlq_u32(x, vdupq_n_s32(-n)))
SKF_BINARY(shift_left_each_u32, u32, u32, y < 32 ? x << y : 0, V(shift_left_each)(x, y),
           vshlq_u32(x, vreinterpretq_s32_u32(vminq_u32(y, vdupq_n_u32(32)))))
SKF_BINARY(below_s32, s32, u32, -(x < y), X86(cmpgt_epi32)(y, x), vcltq_s32(x, y))

SKF_BINARY(add_u64, u64, u64, x + y, X86(add_epi64)(x, y), vaddq_u64(x, y))
SKF_BINARY(below_s64, s64, u64, -(x < y), X86(cmpgt_epi64)(y, x), vcltq_s64(x, y))
SKF_UNARY(shift_left_u64, (V(vector) a, int n), u64, u64, x << n, X86(slli_epi64)(x, n),
          vshlq_u64(x, vdupq_n_s64(n)))
SKF_UNARY(shift_right_u64, (V(vector) a, int n), u64, u64, x >> n, X86(srli_epi64)(x, n),
          vshlq_u64(x, vdupq_n_s64(-n)))

SKF_BINARY(equal_u8, u8, u8, -(x == y), X86(cmpeq_epi8)(x, y), vceqq_u8(x, y))

/* These work within each half. `firsts` is a0 b0 a2 b2, and `seconds` is a1 b1 a3 b3. */
SKF_BINARY(firsts_u64, u64, u64, j & 1 ? b.u64[j - 1] : ((void)y, x), X86(unpacklo_epi64)(x, y),
           vzip1q_u64(x, y))
SKF_BINARY(seconds_u64, u64, u64, j & 1 ? ((void)x, y) : a.u64[j + 1], X86(unpackhi_epi64)(x, y),
           vzip2q_u64(x, y))
/* The byte of a's half at the place that b gives, or 0. A place is below 16, or at least 128. */
SKF_BINARY(looked_up_u8, u8, u8, y < 16 ? a.u8[(j & 16) + y] : ((void)x, 0),
           X86(shuffle_epi8)(x, y), vqtbl1q_u8(x, y))
/* The lanes of two masks in one, at half their width, which must be 16 bits or more. */
SKF_BINARY(packed_masks, u8, u8, ((void)x, (void)y, (j & 8 ? b : a).u8[(j & 16) + 2 * (j & 7)]),
           X86(packs_epi16)(x, y), vuzp1q_u8(x, y))

#undef SKF_CHOOSE
#undef SKF_FOR_LANES
#undef SKF_GET
#undef SKF_SET

SKF_STEP V(vector) V(zeros)(void) { return V(all_u32)(0); }
SKF_STEP V(vector) V(is_nan_f32)(V(vector) a) { return V(differ_f32)(a, a); }
SKF_STEP V(vector) V(is_zero_u32)(V(vector) a) { return V(equal_u32)(a, V(zeros)()); }
SKF_STEP V(vector) V(abs_f64)(V(vector) a) { return V(without)(a, V(all_f64)(-0.0)); }

/* Sixteen bytes, in both halves. */
SKF_STEP V(vector) V(twice)(const void *from) {
    return V(joined)(V(load_half)(from), V(load_half)(from));
}

/* The mask of eight lanes whose jth is set if bit j is: the inverse of `bits_of_mask`. */
SKF_STEP V(vector) V(mask_of_bits)(unsigned bits) {
    static const uint32_t places[8] = {1, 2, 4, 8, 16, 32, 64, 128};
    return V(equal_u32)(V(both)(V(all_u32)(bits), V(load)(places)), V(load)(places));
}

/* a0 a2 a1 a3. */
SKF_STEP V(vector) V(middle_swapped_u64)(V(vector) a) {
#if SKF_PATH == SKF_AVX2
    return (V(vector)){{_mm256_permute4x64_epi64(a.parts[0], 0xD8)}};
#else
    const V(vector) b = V(joined)(V(half_of)(a, 1), V(half_of)(a, 0));
    return V(joined)(V(half_of)(V(firsts_u64)(a, b), 0), V(half_of)(V(seconds_u64)(a, b), 0));
#endif
}

/* The greatest lane. None may be NaN. */
SKF_STEP float V(greatest_f32)(V(vector) a) {
    float lanes[8];
    a = V(max_f32)(a, V(joined)(V(half_of)(a, 1), V(half_of)(a, 0)));
    V(store)(lanes, V(max_f32)(V(firsts_u64)(a, a), V(seconds_u64)(a, a)));
    return lanes[0] > lanes[1] ? lanes[0] : lanes[1];
}

SKF_STEP double V(greatest_f64)(V(vector) a) {
    double lanes[4];
    V(store)(lanes, V(max_f64)(a, V(joined)(V(half_of)(a, 1), V(half_of)(a, 0))));
    return lanes[0] > lanes[1] ? lanes[0] : lanes[1];
}

#endif
