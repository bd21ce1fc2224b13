/* The part of vectors.h for NEON. vectors_plain.h says what each function does. */

typedef uint16x8_t V(half); /* no operation has such lanes, so each converts from them alike */
typedef struct { V(half) parts[2]; } V(vector);
typedef float32x4_t V(f32);
typedef float64x2_t V(f64);
typedef uint8x16_t V(u8);
typedef int32x4_t V(s32);
typedef uint32x4_t V(u32);
typedef int64x2_t V(s64);
typedef uint64x2_t V(u64);

#define SKF_CHOOSE(plain, x86, neon) neon
#define SKF_FOR_LANES(type, ...) { enum { j = 0 }; __VA_ARGS__; } { enum { j = 1 }; __VA_ARGS__; }
#define SKF_AS(type, half) vreinterpretq_##type##_u16(half)
#define SKF_FROM(type, lanes) vreinterpretq_u16_##type(lanes)
#define SKF_GET(type, a) SKF_AS(type, a.parts[j])
#define SKF_SET(type, r, value) r.parts[j] = SKF_FROM(type, value)

SKF_STEP V(half) V(half_of)(V(vector) a, int which) { return a.parts[which]; }
SKF_STEP V(vector) V(joined)(V(half) first, V(half) second) { return (V(vector)){{first, second}}; }

/* As bytes, which may alias anything. */
SKF_STEP V(half) V(load_half)(const void *from) {
    return SKF_FROM(u8, vld1q_u8((const uint8_t *)from));
}

SKF_STEP void V(store_half)(void *to, V(half) a) { vst1q_u8((uint8_t *)to, SKF_AS(u8, a)); }

SKF_STEP V(vector) V(load)(const void *from) {
    return V(joined)(V(load_half)(from), V(load_half)((const uint8_t *)from + 16));
}

SKF_STEP void V(store)(void *to, V(vector) a) {
    SKF_FOR_LANES(u8, V(store_half)((uint8_t *)to + 16 * j, a.parts[j]))
}

SKF_STEP V(half) V(add_halves_u64)(V(half) a, V(half) b) {
    return SKF_FROM(u64, vaddq_u64(SKF_AS(u64, a), SKF_AS(u64, b)));
}

SKF_STEP V(vector) V(where)(V(vector) mask, V(vector) a, V(vector) b) {
    SKF_FOR_LANES(u8, a.parts[j] = vbslq_u16(mask.parts[j], a.parts[j], b.parts[j]))
    return a;
}

SKF_STEP V(half) V(four_at)(const float *from, const ptrdiff_t *at) {
    float32x4_t four = vld1q_lane_f32(from + at[1], vld1q_dup_f32(from + at[0]), 1);
    return SKF_FROM(f32, vld1q_lane_f32(from + at[3], vld1q_lane_f32(from + at[2], four, 2), 3));
}

SKF_STEP V(vector) V(gathered_f32)(const float *from, const ptrdiff_t *places) {
    return V(joined)(V(four_at)(from, places), V(four_at)(from, places + 4));
}

SKF_STEP V(vector) V(gathered_f64)(const double *from, const ptrdiff_t *places) {
    V(vector) r;
    SKF_FOR_LANES(f64, SKF_SET(f64, r, vcombine_f64(vld1_f64(from + places[2 * j]),
                                                    vld1_f64(from + places[2 * j + 1]))))
    return r;
}

SKF_STEP V(half) V(four_floats)(V(vector) a) {
    float32x2_t first = vcvt_f32_f64(SKF_AS(f64, a.parts[0]));
    return SKF_FROM(f32, vcvt_high_f32_f64(first, SKF_AS(f64, a.parts[1])));
}

SKF_STEP V(vector) V(narrowed_f64)(V(vector) a, V(vector) b) {
    return V(joined)(V(four_floats)(a), V(four_floats)(b));
}

SKF_STEP V(half) V(four_lows)(V(vector) a) {
    return SKF_FROM(u32, vuzp1q_u32(SKF_AS(u32, a.parts[0]), SKF_AS(u32, a.parts[1])));
}

SKF_STEP V(vector) V(narrowed_u64)(V(vector) a, V(vector) b) {
    return V(joined)(V(four_lows)(a), V(four_lows)(b));
}

SKF_STEP V(vector) V(widened_f32)(V(vector) a, int which) {
    float32x4_t four = SKF_AS(f32, a.parts[which]);
    return V(joined)(SKF_FROM(f64, vcvt_f64_f32(vget_low_f32(four))),
                     SKF_FROM(f64, vcvt_high_f64_f32(four)));
}

SKF_STEP unsigned V(bits_of_mask)(V(vector) mask) {
    static const uint16_t places[8] = {1, 2, 4, 8, 16, 32, 64, 128};
    return vaddvq_u16(vandq_u16(vuzp1q_u16(mask.parts[0], mask.parts[1]), vld1q_u16(places)));
}

SKF_STEP uint32_t V(bits_of_bytes)(V(vector) mask) {
    const uint8x16_t places = SKF_AS(u8, SKF_FROM(u64, vdupq_n_u64(0x8040201008040201)));
    uint8x16_t sums = vpaddq_u8(vandq_u8(SKF_AS(u8, mask.parts[0]), places),
                                vandq_u8(SKF_AS(u8, mask.parts[1]), places));
    sums = vpaddq_u8(sums, sums);
    return vgetq_lane_u32(vreinterpretq_u32_u8(vpaddq_u8(sums, sums)), 0);
}

SKF_STEP unsigned V(count_lanes)(V(vector) mask) { /* each is -1 */
    return (uint16_t)(0 - vaddvq_u16(vaddq_u16(mask.parts[0], mask.parts[1])));
}

SKF_STEP int V(count_bits)(unsigned bits) {
    return vget_lane_u8(vcnt_u8(vdup_n_u8((uint8_t)bits)), 0);
}
