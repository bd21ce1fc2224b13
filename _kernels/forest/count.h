/* AVX2 twins of the loops in count.pyx and choose.pyx.
   sides[group * 256 + i] has bit j set if row i goes left of candidate 8 * group + j. */
#ifndef SKF_FOREST_COUNT_H
#define SKF_FOREST_COUNT_H

#include <stddef.h>
#include <stdint.h>

#include "common/simd.h"

#if SKF_X86

#define SKF_LANE(n, j) (-(int64_t)((n) >> (j) & 1))
#define SKF_MASK(n) {SKF_LANE(n, 0), SKF_LANE(n, 1), SKF_LANE(n, 2), SKF_LANE(n, 3)}
#define SKF_MASKS(n) SKF_MASK(n), SKF_MASK(n + 1), SKF_MASK(n + 2), SKF_MASK(n + 3)
SKF_ALIGNED(32) static const int64_t skf_nibbles[16][4] = {
    SKF_MASKS(0), SKF_MASKS(4), SKF_MASKS(8), SKF_MASKS(12)};
#define SKF_WHERE(nibble, x) _mm256_and_pd(_mm256_load_pd((const double *)skf_nibbles[nibble]), x)

/* The lanes whose code is in the 64 levels from `first`. A shift by over 31 gives 0. */
SKF_AVX2 static inline int skf_in_set(__m256i code, __m256i first, __m256i low, __m256i high) {
    __m256i place = _mm256_sub_epi32(code, first);
    __m256i bit = _mm256_or_si256(
        _mm256_srlv_epi32(low, place),
        _mm256_srlv_epi32(high, _mm256_sub_epi32(place, _mm256_set1_epi32(32))));
    return _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_slli_epi32(bit, 31)));
}

/* Test dense rows against 8 candidates. Returns the lanes that met a missing value, or -1 if
   the rows are floats and a threshold is not. */
SKF_AVX2 static inline int skf_sides(const void *values, int wide, ptrdiff_t n_columns,
                                     const int32_t *rows, ptrdiff_t n, const int32_t *feature,
                                     const double *threshold, const uint64_t *bits,
                                     const uint8_t *flags, uint8_t *sides) {
    __m128i flag = _mm_loadl_epi64((const __m128i *)flags);
    int missing_left = _mm_movemask_epi8(_mm_slli_epi16(flag, 7)) & 255;
    int categorical = _mm_movemask_epi8(_mm_slli_epi16(flag, 6)) & 255;
    ptrdiff_t f0 = feature[0], f1 = feature[1], f2 = feature[2], f3 = feature[3];
    ptrdiff_t f4 = feature[4], f5 = feature[5], f6 = feature[6], f7 = feature[7];
    __m256d t0 = _mm256_loadu_pd(threshold), t1 = _mm256_loadu_pd(threshold + 4);
    __m256 t = _mm256_set_m128(_mm256_cvtpd_ps(t1), _mm256_cvtpd_ps(t0));
    __m256i first = _mm256_cvttps_epi32(t);
    __m256 b0 = _mm256_loadu_ps((const float *)bits), b1 = _mm256_loadu_ps((const float *)bits + 8);
    __m256i low = _mm256_permute4x64_epi64(_mm256_castps_si256(_mm256_shuffle_ps(b0, b1, 0x88)), 0xD8);
    __m256i high = _mm256_permute4x64_epi64(_mm256_castps_si256(_mm256_shuffle_ps(b0, b1, 0xDD)), 0xD8);
    int met = 0;
    if (!wide && _mm256_movemask_pd(_mm256_or_pd(
            _mm256_cmp_pd(t0, _mm256_cvtps_pd(_mm256_castps256_ps128(t)), _CMP_NEQ_OQ),
            _mm256_cmp_pd(t1, _mm256_cvtps_pd(_mm256_extractf128_ps(t, 1)), _CMP_NEQ_OQ))))
        return -1;
    for (ptrdiff_t i = 0; i < n; i++) {
        __m256 x;
        int left;
        if (wide) {
            const double *row = (const double *)values + rows[i] * n_columns;
            __m256d x0 = _mm256_set_pd(row[f3], row[f2], row[f1], row[f0]);
            __m256d x1 = _mm256_set_pd(row[f7], row[f6], row[f5], row[f4]);
            left = _mm256_movemask_pd(_mm256_cmp_pd(x0, t0, _CMP_LE_OQ)) |
                   _mm256_movemask_pd(_mm256_cmp_pd(x1, t1, _CMP_LE_OQ)) << 4;
            x = _mm256_set_m128(_mm256_cvtpd_ps(x1), _mm256_cvtpd_ps(x0));
        } else {
            /* Plain loads: a gather is slower on AMD, and on Intel with recent microcode. */
            const float *row = (const float *)values + rows[i] * n_columns;
            x = _mm256_set_ps(row[f7], row[f6], row[f5], row[f4], row[f3], row[f2], row[f1], row[f0]);
            left = _mm256_movemask_ps(_mm256_cmp_ps(x, t, _CMP_LE_OQ));
        }
        int missing = _mm256_movemask_ps(_mm256_cmp_ps(x, x, _CMP_UNORD_Q));
        if (categorical)
            left = (left & ~categorical) |
                   (skf_in_set(_mm256_cvttps_epi32(x), first, low, high) & categorical);
        sides[i] = (uint8_t)(left | (missing & missing_left));
        met |= missing;
    }
    return met;
}

/* left[line[i]][lane] += amount[i], wherever row i goes left. */
SKF_AVX2 static inline void skf_add_by_line(const uint8_t *sides, const int32_t *line,
                                            const double *amount, ptrdiff_t n, double *left,
                                            ptrdiff_t n_lanes) {
    for (ptrdiff_t i = 0; i < n; i++) {
        __m256d x = _mm256_broadcast_sd(amount + i);
        double *to = left + line[i] * n_lanes;
        for (ptrdiff_t lane = 0; lane < n_lanes; lane += 8, to += 8) {
            unsigned side = sides[lane * 32 + i];
            _mm256_storeu_pd(to, _mm256_add_pd(_mm256_loadu_pd(to), SKF_WHERE(side & 15, x)));
            _mm256_storeu_pd(to + 4, _mm256_add_pd(_mm256_loadu_pd(to + 4), SKF_WHERE(side >> 4, x)));
        }
    }
}

/* left[lane] += amount[i], wherever row i goes left. */
SKF_AVX2 static inline void skf_add(const uint8_t *sides, const double *amount, ptrdiff_t n,
                                    double *left, ptrdiff_t n_lanes) {
    for (ptrdiff_t lane = 0; lane < n_lanes; lane += 8, sides += 256) {
        __m256d sum0 = _mm256_loadu_pd(left + lane), sum1 = _mm256_loadu_pd(left + lane + 4);
        for (ptrdiff_t i = 0; i < n; i++) {
            __m256d x = _mm256_broadcast_sd(amount + i);
            sum0 = _mm256_add_pd(sum0, SKF_WHERE(sides[i] & 15, x));
            sum1 = _mm256_add_pd(sum1, SKF_WHERE(sides[i] >> 4, x));
        }
        _mm256_storeu_pd(left + lane, sum0);
        _mm256_storeu_pd(left + lane + 4, sum1);
    }
}

/* The gains of `squared_gains`, 4 candidates at a time. */
SKF_AVX2 static inline void skf_gains(const double *total, const double *left, ptrdiff_t n_values,
                                      ptrdiff_t n_lanes, int skip_zeros, double least, double *gain) {
    __m256d w = _mm256_set1_pd(total[1]), zero = _mm256_setzero_pd();
    for (ptrdiff_t lane = 0; lane < n_lanes; lane += 4) _mm256_storeu_pd(gain + lane, zero);
    for (ptrdiff_t k = 2; k < 2 + n_values; k++) {
        if (skip_zeros && total[k] == 0) continue;
        __m256d mean = _mm256_set1_pd(total[k] / total[1]);
        for (ptrdiff_t lane = 0; lane < n_lanes; lane += 4) {
            __m256d excess = _mm256_sub_pd(_mm256_loadu_pd(left + k * n_lanes + lane),
                                           _mm256_mul_pd(mean, _mm256_loadu_pd(left + n_lanes + lane)));
            _mm256_storeu_pd(gain + lane,
                             _mm256_add_pd(_mm256_loadu_pd(gain + lane), _mm256_mul_pd(excess, excess)));
        }
    }
    for (ptrdiff_t lane = 0; lane < n_lanes; lane += 4) {
        __m256d count = _mm256_loadu_pd(left + lane), wl = _mm256_loadu_pd(left + n_lanes + lane);
        __m256d both = _mm256_mul_pd(wl, _mm256_sub_pd(w, wl));
        __m256d fewer = _mm256_min_pd(count, _mm256_sub_pd(_mm256_set1_pd(total[0]), count));
        __m256d valid = _mm256_and_pd(_mm256_cmp_pd(fewer, _mm256_set1_pd(least), _CMP_GE_OQ),
                                      _mm256_cmp_pd(both, zero, _CMP_GT_OQ));
        __m256d found = _mm256_div_pd(_mm256_mul_pd(_mm256_loadu_pd(gain + lane), w), both);
        _mm256_storeu_pd(gain + lane, _mm256_blendv_pd(_mm256_set1_pd(-1), found, valid));
    }
}

#else
#define skf_sides(...) (-1)
#define skf_add_by_line(...) ((void)0)
#define skf_add(...) ((void)0)
#define skf_gains(...) ((void)0)
#endif
#endif
