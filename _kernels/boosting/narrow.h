/* Narrow sums: a gradient, a Hessian and a count of rows in one 64-bit word, from the top down.
 *
 * One addition then does the work of two, and a histogram takes half the cache. Each field has
 * room for SKF_NARROW_ROWS rows, after which the sums must be widened. */
#ifndef SKF_NARROW_H
#define SKF_NARROW_H

#include "boosting/floats.h"

#define SKF_NARROW_COUNT_BITS 12
#define SKF_NARROW_ROWS ((1 << SKF_NARROW_COUNT_BITS) - 1)
#define SKF_NARROW_H_BITS 13 /* a row's Hessian is at most 2^13 */
#define SKF_NARROW_G_BITS 14 /* and its gradient at most 2^14 from zero */
#define SKF_NARROW_G_SHIFT (2 * SKF_NARROW_COUNT_BITS + SKF_NARROW_H_BITS)

/* Round up or down at random, so that the errors cancel in a sum. The draws depend on `key` and
 * on the rows' numbers, from `row` on. A Hessian is at least 1, and a row counts as `count`. */
SKF_BODY skf_narrow_body(const double *restrict g, const double *restrict h, int64_t n,
                         double g_scale, double h_scale, int64_t count, uint64_t key, int64_t row,
                         int64_t *restrict words) {
    uint32_t state = (uint32_t)key + (uint32_t)row * 0x9E3779B1u, salt = (uint32_t)(key >> 32);
    g_scale *= 65536, h_scale *= 65536; /* 16 bits of fraction, to which 16 random ones are added */
    for (int64_t i = 0; i < n; i++, state += 0x9E3779B1u) {
        uint32_t mixed = (state ^ state >> 15 ^ salt) * 0x85EBCA77u;
        uint64_t noise = mixed ^ mixed >> 16;
        uint64_t g_units = ((uint64_t)skf_round(g[i] * g_scale) + (noise >> 16)) >> 16;
        uint64_t h_units = ((uint64_t)skf_round(h[i] * h_scale) + (noise & 0xFFFF)) >> 16;
        h_units += (h_units - 1) >> 63;
        words[i] = (int64_t)(g_units << SKF_NARROW_G_SHIFT | h_units << SKF_NARROW_COUNT_BITS |
                             (uint64_t)count);
    }
}
SKF_TWINS(skf_narrow,
          (const double *g, const double *h, int64_t n, double g_scale, double h_scale,
           int64_t count, uint64_t key, int64_t row, int64_t *words),
          (g, h, n, g_scale, h_scale, count, key, row, words))

/* AVX2 has no signed shift of 64 bits, so the sign is moved out of the way and back. */
SKF_INLINE int64_t skf_gradient_in(uint64_t word) {
    const uint64_t sign = 1ULL << 63;
    return (int64_t)((word ^ sign) >> SKF_NARROW_G_SHIFT) - (int64_t)(sign >> SKF_NARROW_G_SHIFT);
}

SKF_INLINE int64_t skf_hessian_in(uint64_t word, int count_bits) {
    uint64_t h = (word & ((1ULL << SKF_NARROW_G_SHIFT) - 1)) >> SKF_NARROW_COUNT_BITS;
    return (int64_t)((h << count_bits) + (word & SKF_NARROW_ROWS));
}

/* Write each of `n` words as a pair. */
SKF_BODY skf_widen_body(const int64_t *restrict words, int64_t n, int count_bits,
                        int64_t *restrict pairs) {
    for (int64_t i = 0; i < n; i++) {
        pairs[2 * i] = skf_gradient_in((uint64_t)words[i]);
        pairs[2 * i + 1] = skf_hessian_in((uint64_t)words[i], count_bits);
    }
}
SKF_TWINS(skf_widen, (const int64_t *words, int64_t n, int count_bits, int64_t *pairs),
          (words, n, count_bits, pairs))

/* Add each of `n` words to its pair, and clear it. */
static inline void skf_carry_portable(int64_t *words, int64_t n, int count_bits, int64_t *pairs) {
    for (int64_t i = 0; i < n; i++) {
        pairs[2 * i] += skf_gradient_in((uint64_t)words[i]);
        pairs[2 * i + 1] += skf_hessian_in((uint64_t)words[i], count_bits);
        words[i] = 0;
    }
}

#if SKF_X86
SKF_AVX2 static inline void skf_carry_avx2(int64_t *words, int64_t n, int count_bits,
                                           int64_t *pairs) {
    const __m256i sign = _mm256_set1_epi64x(INT64_MIN);
    const __m256i counts = _mm256_set1_epi64x(SKF_NARROW_ROWS);
    const __m256i below_g = _mm256_set1_epi64x((1LL << SKF_NARROW_G_SHIFT) - 1);
    int64_t i = 0;
    for (; i + 4 <= n; i += 4) {
        __m256i *from = (__m256i *)(words + i), *to = (__m256i *)(pairs + 2 * i);
        __m256i four = _mm256_permute4x64_epi64(_mm256_loadu_si256(from), 0xD8);
        __m256i g = _mm256_srli_epi64(_mm256_xor_si256(four, sign), SKF_NARROW_G_SHIFT);
        __m256i h = _mm256_srli_epi64(_mm256_and_si256(four, below_g), SKF_NARROW_COUNT_BITS);
        g = _mm256_sub_epi64(g, _mm256_srli_epi64(sign, SKF_NARROW_G_SHIFT));
        h = _mm256_sllv_epi64(h, _mm256_set1_epi64x(count_bits));
        h = _mm256_add_epi64(h, _mm256_and_si256(four, counts));
        __m256i low = _mm256_unpacklo_epi64(g, h), high = _mm256_unpackhi_epi64(g, h);
        _mm256_storeu_si256(from, _mm256_setzero_si256());
        _mm256_storeu_si256(to, _mm256_add_epi64(_mm256_loadu_si256(to), low));
        _mm256_storeu_si256(to + 1, _mm256_add_epi64(_mm256_loadu_si256(to + 1), high));
    }
    skf_carry_portable(words + i, n - i, count_bits, pairs + 2 * i);
}
#endif
#define skf_carry(avx2, ...) SKF_EITHER(skf_carry, avx2, __VA_ARGS__)

#endif
