/* Eight float32 lanes, as AVX2 and as plain C, with the same bits. A mask has all of a lane's bits
   set or none, and as an integer it has one bit for each lane. */
#ifndef SKF_FOREST_LANES_H
#define SKF_FOREST_LANES_H

#include <string.h>

#include "common/simd.h"

/* Lane j of a random draw is a hash of the seed times the jth of these. */
static const uint32_t skf_odd[8] = {0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F,
                                    0x165667B1, 0xD3A2646D, 0xFD7046C5, 0xB55A4F09};
#define SKF_HASH 0x2C1B3C6D

typedef union {
    float f[8];
    uint32_t u[8];
} plain_lanes;

#define SKF_EACH(name, parameters, field, value)   \
    SKF_INLINE plain_lanes plain_##name parameters { \
        plain_lanes r;                             \
        for (int j = 0; j < 8; j++) r.field[j] = value; \
        return r;                                  \
    }
#define SKF_BOTH(name, field, value) SKF_EACH(name, (plain_lanes a, plain_lanes b), field, value)

SKF_EACH(load, (const float *from), f, from[j])
SKF_EACH(load_bits, (const uint32_t *from), u, from[j])
SKF_EACH(all, (float x), f, x)
SKF_EACH(all_bits, (uint32_t bits), u, bits)
SKF_EACH(mask, (unsigned bits), u, 0u - (bits >> j & 1))
SKF_BOTH(add, f, a.f[j] + b.f[j])
SKF_BOTH(sub, f, a.f[j] - b.f[j])
SKF_BOTH(mul, f, a.f[j] * b.f[j])
SKF_BOTH(div, f, a.f[j] / b.f[j])
SKF_BOTH(min, f, a.f[j] < b.f[j] ? a.f[j] : b.f[j])
SKF_BOTH(max, f, a.f[j] > b.f[j] ? a.f[j] : b.f[j])
SKF_BOTH(both, u, a.u[j] & b.u[j])
SKF_BOTH(either, u, a.u[j] | b.u[j])
SKF_BOTH(without, u, a.u[j] & ~b.u[j])
SKF_BOTH(below, u, 0u - (a.f[j] < b.f[j]))
SKF_BOTH(at_most, u, 0u - (a.f[j] <= b.f[j]))
SKF_BOTH(differ, u, 0u - (a.f[j] != b.f[j]))
SKF_EACH(is_nan, (plain_lanes a), u, 0u - (a.f[j] != a.f[j]))
SKF_EACH(is_clear, (plain_lanes a), u, 0u - (a.u[j] == 0))
SKF_EACH(where, (plain_lanes m, plain_lanes a, plain_lanes b), u, m.u[j] ? a.u[j] : b.u[j])
/* The bit of a level's code, and no bit for NaN. */
SKF_EACH(level_bit, (plain_lanes a), u, a.f[j] > -1 && a.f[j] < 32 ? 1u << (int)a.f[j] : 0)
SKF_EACH(random, (uint32_t seed), u, (seed * skf_odd[j] ^ seed * skf_odd[j] >> 15) * SKF_HASH)
SKF_EACH(folded, (plain_lanes a), u, a.u[j] ^ a.u[j] >> 16)
SKF_EACH(unit, (plain_lanes a), f, (float)(int32_t)(a.u[j] >> 8) * (1.0f / 16777216))

SKF_INLINE void plain_store(void *to, plain_lanes a) { memcpy(to, &a, sizeof a); }

SKF_INLINE unsigned plain_bits(plain_lanes mask) {
    unsigned bits = 0;
    for (int j = 0; j < 8; j++) bits |= (mask.u[j] >> 31) << j;
    return bits;
}

SKF_INLINE int plain_count(unsigned bits) {
    int n = 0;
    for (; bits; bits &= bits - 1) n++;
    return n;
}

SKF_INLINE plain_lanes plain_greatest(plain_lanes a) {
    float most = a.f[0];
    for (int j = 1; j < 8; j++) most = a.f[j] > most ? a.f[j] : most;
    return plain_all(most);
}

#if SKF_X86

typedef __m256 avx2_lanes;

#define SKF_INTS(a) _mm256_castps_si256(a)
#define SKF_FLOATS(a) _mm256_castsi256_ps(a)
#define avx2_load _mm256_loadu_ps
#define avx2_load_bits(from) _mm256_loadu_ps((const float *)(from))
#define avx2_all _mm256_set1_ps
#define avx2_all_bits(bits) SKF_FLOATS(_mm256_set1_epi32((int)(bits)))
#define avx2_add _mm256_add_ps
#define avx2_sub _mm256_sub_ps
#define avx2_mul _mm256_mul_ps
#define avx2_div _mm256_div_ps
#define avx2_min _mm256_min_ps
#define avx2_max _mm256_max_ps
#define avx2_both _mm256_and_ps
#define avx2_either _mm256_or_ps
#define avx2_without(a, b) _mm256_andnot_ps(b, a)
#define avx2_below(a, b) _mm256_cmp_ps(a, b, _CMP_LT_OQ)
#define avx2_at_most(a, b) _mm256_cmp_ps(b, a, _CMP_GE_OQ)
#define avx2_differ(a, b) _mm256_cmp_ps(a, b, _CMP_NEQ_UQ)
#define avx2_is_nan(a) _mm256_cmp_ps(a, a, _CMP_UNORD_Q)
#define avx2_is_clear(a) SKF_FLOATS(_mm256_cmpeq_epi32(SKF_INTS(a), _mm256_setzero_si256()))
#define avx2_where(m, a, b) _mm256_blendv_ps(b, a, m)
#define avx2_level_bit(a) SKF_FLOATS(_mm256_sllv_epi32(_mm256_set1_epi32(1), _mm256_cvttps_epi32(a)))
#define avx2_folded(a) _mm256_xor_ps(a, SKF_FLOATS(_mm256_srli_epi32(SKF_INTS(a), 16)))
#define avx2_unit(a) \
    _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_srli_epi32(SKF_INTS(a), 8)), avx2_all(1.0f / 16777216))
#define avx2_store(to, a) _mm256_storeu_ps((float *)(to), a)
#define avx2_bits(mask) ((unsigned)_mm256_movemask_ps(mask))
#define avx2_count _mm_popcnt_u32

SKF_AVX2 SKF_INLINE __m256 avx2_mask(unsigned bits) {
    __m256i own = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
    return SKF_FLOATS(_mm256_cmpeq_epi32(_mm256_and_si256(_mm256_set1_epi32(bits), own), own));
}

SKF_AVX2 SKF_INLINE __m256 avx2_random(uint32_t seed) {
    __m256i a = _mm256_mullo_epi32(_mm256_set1_epi32(seed), SKF_INTS(avx2_load_bits(skf_odd)));
    a = _mm256_xor_si256(a, _mm256_srli_epi32(a, 15));
    return SKF_FLOATS(_mm256_mullo_epi32(a, _mm256_set1_epi32(SKF_HASH)));
}

SKF_AVX2 SKF_INLINE __m256 avx2_greatest(__m256 a) {
    a = _mm256_max_ps(a, _mm256_permute2f128_ps(a, a, 1));
    a = _mm256_max_ps(a, _mm256_shuffle_ps(a, a, 0x4E));
    return _mm256_max_ps(a, _mm256_shuffle_ps(a, a, 0xB1));
}

#endif
#endif
