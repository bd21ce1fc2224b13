/* The part of vectors.h for SSE4.2 and for AVX2. vectors_plain.h says what each function does.
 * MSVC has no operators or casts on vectors, so all is done by intrinsics. */

#undef X86
#undef X86_WHOLE
#undef X86_BELOW
#undef X86_AT_MOST
#undef X86_DIFFER

typedef __m128i V(half);

#if SKF_PATH == SKF_AVX2

typedef __m256i V(part);
typedef __m256 V(f32);
typedef __m256d V(f64);
typedef struct { V(part) parts[1]; } V(vector);

#define X86(name) _mm256_##name
#define X86_WHOLE(name) _mm256_##name##_si256
/* x is the one that is usually loaded, which only the second operand can be for free. */
#define X86_BELOW(p, x, y) _mm256_cmp_##p(y, x, _CMP_GT_OQ)
#define X86_AT_MOST(p, x, y) _mm256_cmp_##p(y, x, _CMP_GE_OQ)
#define X86_DIFFER(p, x, y) _mm256_cmp_##p(x, y, _CMP_NEQ_UQ)
#define SKF_FOR_LANES(type, ...) { enum { j = 0 }; __VA_ARGS__; }

SKF_STEP V(f32) V(as_f32)(V(part) a) { return _mm256_castsi256_ps(a); }
SKF_STEP V(f64) V(as_f64)(V(part) a) { return _mm256_castsi256_pd(a); }

#else

typedef __m128i V(part);
typedef __m128 V(f32);
typedef __m128d V(f64);
typedef struct { V(part) parts[2]; } V(vector);

#define X86(name) _mm_##name
#define X86_WHOLE(name) _mm_##name##_si128
#define X86_BELOW(p, x, y) _mm_cmplt_##p(x, y)
#define X86_AT_MOST(p, x, y) _mm_cmple_##p(x, y)
#define X86_DIFFER(p, x, y) _mm_cmpneq_##p(x, y)
#define SKF_FOR_LANES(type, ...) { enum { j = 0 }; __VA_ARGS__; } { enum { j = 1 }; __VA_ARGS__; }

SKF_STEP V(f32) V(as_f32)(V(part) a) { return _mm_castsi128_ps(a); }
SKF_STEP V(f64) V(as_f64)(V(part) a) { return _mm_castsi128_pd(a); }

#endif

SKF_STEP V(part) V(from_f32)(V(f32) a) { return X86_WHOLE(castps)(a); }
SKF_STEP V(part) V(from_f64)(V(f64) a) { return X86_WHOLE(castpd)(a); }

#define SKF_INTEGER_LANES(type)                             \
    typedef V(part) V(type);                                \
    SKF_STEP V(part) V(as_##type)(V(part) a) { return a; } \
    SKF_STEP V(part) V(from_##type)(V(part) a) { return a; }
SKF_INTEGER_LANES(s32) SKF_INTEGER_LANES(s64)
SKF_INTEGER_LANES(u8) SKF_INTEGER_LANES(u32) SKF_INTEGER_LANES(u64)

#define SKF_CHOOSE(plain, x86, neon) x86
#define SKF_GET(type, a) V(as_##type)(a.parts[j])
#define SKF_SET(type, r, value) r.parts[j] = V(from_##type)(value)

SKF_STEP V(vector) V(load)(const void *from) {
    V(vector) r;
    SKF_FOR_LANES(u8, r.parts[j] = X86_WHOLE(loadu)((const V(part) *)from + j))
    return r;
}

SKF_STEP void V(store)(void *to, V(vector) a) {
    SKF_FOR_LANES(u8, X86_WHOLE(storeu)((V(part) *)to + j, a.parts[j]))
}

SKF_STEP V(half) V(load_half)(const void *from) { return _mm_loadu_si128((const __m128i *)from); }
SKF_STEP void V(store_half)(void *to, V(half) a) { _mm_storeu_si128((__m128i *)to, a); }
SKF_STEP V(half) V(add_halves_u64)(V(half) a, V(half) b) { return _mm_add_epi64(a, b); }
SKF_STEP int V(count_bits)(unsigned bits) { return _mm_popcnt_u32(bits); }

SKF_STEP V(vector) V(where)(V(vector) mask, V(vector) a, V(vector) b) {
    SKF_FOR_LANES(f32, SKF_SET(f32, a, X86(blendv_ps)(SKF_GET(f32, b), SKF_GET(f32, a),
                                                      SKF_GET(f32, mask))))
    return a;
}

SKF_STEP unsigned V(bits_of_mask)(V(vector) mask) {
    unsigned bits = 0;
    SKF_FOR_LANES(f32, bits |= (unsigned)X86(movemask_ps)(SKF_GET(f32, mask)) << 4 * j)
    return bits;
}

SKF_STEP uint32_t V(bits_of_bytes)(V(vector) mask) {
    uint32_t bits = 0;
    SKF_FOR_LANES(u8, bits |= (uint32_t)X86(movemask_epi8)(mask.parts[j]) << 16 * j)
    return bits;
}

#if SKF_PATH == SKF_AVX2

SKF_STEP V(half) V(half_of)(V(vector) a, int which) {
    return which ? _mm256_extracti128_si256(a.parts[0], 1) : _mm256_castsi256_si128(a.parts[0]);
}

SKF_STEP V(vector) V(joined)(V(half) first, V(half) second) {
    return (V(vector)){{_mm256_inserti128_si256(_mm256_castsi128_si256(first), second, 1)}};
}

SKF_STEP V(vector) V(narrowed_f64)(V(vector) a, V(vector) b) {
    return V(joined)(_mm_castps_si128(_mm256_cvtpd_ps(V(as_f64)(a.parts[0]))),
                     _mm_castps_si128(_mm256_cvtpd_ps(V(as_f64)(b.parts[0]))));
}

SKF_STEP V(vector) V(narrowed_u64)(V(vector) a, V(vector) b) {
    __m256 lows = _mm256_shuffle_ps(V(as_f32)(a.parts[0]), V(as_f32)(b.parts[0]), 0x88);
    return (V(vector)){{_mm256_permute4x64_epi64(V(from_f32)(lows), 0xD8)}};
}

SKF_STEP V(vector) V(widened_f32)(V(vector) a, int which) {
    return (V(vector)){{V(from_f64)(_mm256_cvtps_pd(_mm_castsi128_ps(V(half_of)(a, which))))}};
}

SKF_STEP unsigned V(count_lanes)(V(vector) mask) {
    return _mm_popcnt_u32(_mm256_movemask_epi8(mask.parts[0])) / 2u;
}

SKF_STEP V(part) V(shift_left_each)(V(part) x, V(part) n) { return _mm256_sllv_epi32(x, n); }

#else

SKF_STEP V(half) V(half_of)(V(vector) a, int which) { return a.parts[which]; }
SKF_STEP V(vector) V(joined)(V(half) first, V(half) second) { return (V(vector)){{first, second}}; }

SKF_STEP V(half) V(four_floats)(V(vector) a) {
    __m128 first = _mm_cvtpd_ps(V(as_f64)(a.parts[0]));
    return V(from_f32)(_mm_movelh_ps(first, _mm_cvtpd_ps(V(as_f64)(a.parts[1]))));
}

SKF_STEP V(vector) V(narrowed_f64)(V(vector) a, V(vector) b) {
    return V(joined)(V(four_floats)(a), V(four_floats)(b));
}

SKF_STEP V(half) V(four_lows)(V(vector) a) {
    return V(from_f32)(_mm_shuffle_ps(V(as_f32)(a.parts[0]), V(as_f32)(a.parts[1]), 0x88));
}

SKF_STEP V(vector) V(narrowed_u64)(V(vector) a, V(vector) b) {
    return V(joined)(V(four_lows)(a), V(four_lows)(b));
}

SKF_STEP V(vector) V(widened_f32)(V(vector) a, int which) {
    __m128 four = V(as_f32)(a.parts[which]), later = _mm_movehl_ps(four, four);
    return V(joined)(V(from_f64)(_mm_cvtps_pd(four)), V(from_f64)(_mm_cvtps_pd(later)));
}

SKF_STEP unsigned V(count_lanes)(V(vector) mask) {
    return _mm_popcnt_u32(_mm_movemask_epi8(_mm_packs_epi16(mask.parts[0], mask.parts[1])));
}

/* SSE cannot shift each lane by its own count, so 2^n is made as a float. The conversion of 2^31
 * overflows, and gives just the bit that is wanted. */
SKF_STEP V(part) V(shift_left_each)(V(part) x, V(part) n) {
    __m128i power = _mm_add_epi32(_mm_slli_epi32(n, 23), V(from_f32)(_mm_set1_ps(1)));
    __m128i fits = _mm_cmpeq_epi32(_mm_srli_epi32(n, 5), _mm_setzero_si128());
    return _mm_mullo_epi32(x, _mm_cvttps_epi32(V(as_f32)(_mm_and_si128(power, fits))));
}

#endif

/* Single loads: the gather instruction is slower on AMD, and on Intel with recent microcode. */
SKF_STEP V(half) V(four_at)(const float *from, const ptrdiff_t *at) {
    return _mm_castps_si128(_mm_setr_ps(from[at[0]], from[at[1]], from[at[2]], from[at[3]]));
}

SKF_STEP V(vector) V(gathered_f32)(const float *from, const ptrdiff_t *places) {
    return V(joined)(V(four_at)(from, places), V(four_at)(from, places + 4));
}

SKF_STEP V(vector) V(gathered_f64)(const double *from, const ptrdiff_t *places) {
    return V(joined)(_mm_castpd_si128(_mm_setr_pd(from[places[0]], from[places[1]])),
                     _mm_castpd_si128(_mm_setr_pd(from[places[2]], from[places[3]])));
}
