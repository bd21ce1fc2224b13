/* The part of vectors.h for plain C, which says what the other paths must do. */

typedef float V(f32);
typedef double V(f64);
typedef uint8_t V(u8);
typedef int32_t V(s32);
typedef uint32_t V(u32);
typedef int64_t V(s64);
typedef uint64_t V(u64);

typedef union {
    float f32[8];
    double f64[4];
    uint8_t u8[32];
    int32_t s32[8];
    uint32_t u32[8];
    int64_t s64[4];
    uint64_t u64[4];
} V(vector);

typedef struct { uint64_t u64[2]; } V(half);

#define SKF_CHOOSE(plain, x86, neon) plain
#define SKF_FOR_LANES(type, ...) \
    for (size_t j = 0; j < 32 / sizeof(V(type)); j++) { __VA_ARGS__; }
#define SKF_GET(type, a) a.type[j]
#define SKF_SET(type, r, value) r.type[j] = (V(type))(value)

/* No address needs to be aligned. */
SKF_STEP V(vector) V(load)(const void *from) { V(vector) r; memcpy(&r, from, 32); return r; }
SKF_STEP void V(store)(void *to, V(vector) a) { memcpy(to, &a, 32); }
SKF_STEP V(half) V(load_half)(const void *from) { V(half) r; memcpy(&r, from, 16); return r; }
SKF_STEP void V(store_half)(void *to, V(half) a) { memcpy(to, &a, 16); }

SKF_STEP V(half) V(add_halves_u64)(V(half) a, V(half) b) {
    return (V(half)){{a.u64[0] + b.u64[0], a.u64[1] + b.u64[1]}};
}

SKF_STEP V(half) V(half_of)(V(vector) a, int which) {
    return (V(half)){{a.u64[2 * which], a.u64[2 * which + 1]}};
}

SKF_STEP V(vector) V(joined)(V(half) first, V(half) second) {
    return (V(vector)){.u64 = {first.u64[0], first.u64[1], second.u64[0], second.u64[1]}};
}

/* a where a mask of 32- or 64-bit lanes is set, and b elsewhere. */
SKF_STEP V(vector) V(where)(V(vector) mask, V(vector) a, V(vector) b) {
    SKF_FOR_LANES(u32, a.u32[j] = (a.u32[j] & mask.u32[j]) | (b.u32[j] & ~mask.u32[j]))
    return a;
}

SKF_STEP V(vector) V(gathered_f32)(const float *from, const ptrdiff_t *places) {
    V(vector) r;
    SKF_FOR_LANES(f32, r.f32[j] = from[places[j]])
    return r;
}

SKF_STEP V(vector) V(gathered_f64)(const double *from, const ptrdiff_t *places) {
    V(vector) r;
    SKF_FOR_LANES(f64, r.f64[j] = from[places[j]])
    return r;
}

/* The four lanes of a and then those of b, as float32. */
SKF_STEP V(vector) V(narrowed_f64)(V(vector) a, V(vector) b) {
    V(vector) r;
    SKF_FOR_LANES(f64, r.f32[j] = (float)a.f64[j], r.f32[4 + j] = (float)b.f64[j])
    return r;
}

/* Likewise, the low 32 bits of each. */
SKF_STEP V(vector) V(narrowed_u64)(V(vector) a, V(vector) b) {
    V(vector) r;
    SKF_FOR_LANES(u64, r.u32[j] = (uint32_t)a.u64[j], r.u32[4 + j] = (uint32_t)b.u64[j])
    return r;
}

/* One half of a, as float64. */
SKF_STEP V(vector) V(widened_f32)(V(vector) a, int which) {
    V(vector) r;
    SKF_FOR_LANES(f64, r.f64[j] = a.f32[4 * which + j])
    return r;
}

/* Bit j is set if the jth of a mask's eight lanes is. */
SKF_STEP unsigned V(bits_of_mask)(V(vector) mask) {
    unsigned bits = 0;
    SKF_FOR_LANES(u32, bits |= (mask.u32[j] & 1) << j)
    return bits;
}

/* Likewise, of a mask's 32 bytes. */
SKF_STEP uint32_t V(bits_of_bytes)(V(vector) mask) {
    uint32_t bits = 0;
    for (int j = 0; j < 32; j += 8) bits |= (uint32_t)skf_bit_of_each(mask.u8 + j, 0) << j;
    return bits;
}

/* How many of a mask's sixteen lanes are set. */
SKF_STEP unsigned V(count_lanes)(V(vector) mask) {
    unsigned n = 0;
    for (int j = 0; j < 32; j += 2) n += mask.u8[j] & 1;
    return n;
}

/* How many bits of a byte are set. */
SKF_STEP int V(count_bits)(unsigned bits) {
    bits = (bits & 0x55) + (bits >> 1 & 0x55);
    bits = (bits & 0x33) + (bits >> 2 & 0x33);
    return (int)((bits & 15) + (bits >> 4));
}
