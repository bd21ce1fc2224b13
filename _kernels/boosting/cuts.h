/* The score of every cut through a run of bins whose Hessians hold their counts.
 *
 * A side scores T² / (H + l2) for each value, and a cut the sum over both sides and all values.
 * One that is not allowed scores -inf. `left` has room for `width` integers and `scores` for
 * n + 3 numbers. The twins return the best score, and give the same bits. */
#ifndef SKF_CUTS_H
#define SKF_CUTS_H

#include <math.h>

#include "boosting/floats.h"

typedef struct {
    double l1, l2, min_hessian;
    int64_t min_rows;
} skf_limits;

static inline double skf_cuts_portable(const int64_t *bins, int64_t n, const int64_t *total,
                                       int64_t n_values, int64_t width, int bits,
                                       const skf_limits *limits, int64_t *left, double *scores) {
    const skf_limits l = *limits;
    const int64_t low = (1LL << bits) - 1, most = (total[1] & low) - l.min_rows;
    double top = -INFINITY;
    memset(left, 0, (size_t)width * sizeof(int64_t));
    for (int64_t i = 0; i < n; i++, bins += width) {
        double score = 0, left_trace = 0, right_trace = 0;
        for (int64_t k = 0; k < 2 * n_values; k += 2) {
            left[k] += bins[k], left[k + 1] += bins[k + 1];
            double t = fabs((double)left[k]) - l.l1, u = fabs((double)(total[k] - left[k])) - l.l1;
            double a = (double)(left[k + 1] >> bits), b = (double)(total[k + 1] >> bits) - a;
            t = t > 0 ? t : 0, u = u > 0 ? u : 0;
            left_trace += a, right_trace += b;
            a += l.l2, b += l.l2;
            score += (t * t * b + u * u * a) / (a * b);
        }
        int64_t count = left[1] & low;
        int allowed = (count >= l.min_rows) & (count <= most) & (left_trace >= l.min_hessian) &
                      (right_trace >= l.min_hessian);
        scores[i] = allowed ? score : -INFINITY;
        top = scores[i] > top ? scores[i] : top;
    }
    return top;
}

/* Add one leaf's gains, as `gain_of` in newton.pxd has them, to the `sums` of a layer. A cut stays
 * at -inf only while no leaf allows it. */
static inline void skf_add_gains_portable(const double *scores, int64_t n, double own,
                                          double rounding, double least, double *sums) {
    for (int64_t i = 0; i < n; i++) {
        double gain = scores[i] - own - rounding - least;
        if (gain > -INFINITY) sums[i] = sums[i] > -INFINITY ? sums[i] + gain : gain;
    }
}

#if SKF_X86

SKF_AVX2 static inline void skf_add_gains_avx2(const double *scores, int64_t n, double own,
                                               double rounding, double least, double *sums) {
    const __m256d never = _mm256_set1_pd(-INFINITY);
    int64_t i = 0;
    for (; i + 4 <= n; i += 4) {
        __m256d gain = _mm256_sub_pd(_mm256_loadu_pd(scores + i), _mm256_set1_pd(own));
        gain = _mm256_sub_pd(_mm256_sub_pd(gain, _mm256_set1_pd(rounding)), _mm256_set1_pd(least));
        __m256d old = _mm256_loadu_pd(sums + i), sum = _mm256_add_pd(old, gain);
        sum = _mm256_blendv_pd(gain, sum, _mm256_cmp_pd(old, never, _CMP_GT_OQ));
        sum = _mm256_blendv_pd(old, sum, _mm256_cmp_pd(gain, never, _CMP_GT_OQ));
        _mm256_storeu_pd(sums + i, sum);
    }
    skf_add_gains_portable(scores + i, n - i, own, rounding, least, sums + i);
}

/* AVX2 cannot convert 64-bit integers, but those below 2^51 can be laid into a mantissa. */
SKF_AVX2 SKF_INLINE __m256d skf_floats_of(__m256i integers) {
    const __m256d rounder = _mm256_set1_pd(SKF_ROUNDER);
    __m256i laid = _mm256_add_epi64(integers, _mm256_castpd_si256(rounder));
    return _mm256_sub_pd(_mm256_castsi256_pd(laid), rounder);
}

/* Four cuts at a time, of which only the first `n` may be through bins. */
SKF_AVX2 SKF_INLINE __m256d skf_four_cuts(const int64_t *bins, int64_t n, const int64_t *total,
                                          int64_t n_values, int64_t width, int bits,
                                          const skf_limits *l, int64_t *left) {
    const __m256d zero = _mm256_setzero_pd(), sign = _mm256_set1_pd(-0.0);
    const __m256d l1 = _mm256_set1_pd(l->l1), l2 = _mm256_set1_pd(l->l2);
    const int64_t low = (1LL << bits) - 1;
    __m256d score = zero, left_trace = zero, right_trace = zero;
    __m256i packed = _mm256_setzero_si256();
    for (int64_t k = 0; k < 2 * n_values; k += 2) {
        __m128i sums[4], sum = _mm_loadu_si128((const __m128i *)(left + k));
        for (int i = 0; i < 4; i++) {
            if (i < n)
                sum = _mm_add_epi64(sum, _mm_loadu_si128((const __m128i *)(bins + i * width + k)));
            sums[i] = sum;
        }
        _mm_storeu_si128((__m128i *)(left + k), sum);
        __m256i even = _mm256_inserti128_si256(_mm256_castsi128_si256(sums[0]), sums[2], 1);
        __m256i odd = _mm256_inserti128_si256(_mm256_castsi128_si256(sums[1]), sums[3], 1);
        packed = _mm256_unpackhi_epi64(even, odd);
        __m256d t = skf_floats_of(_mm256_unpacklo_epi64(even, odd));
        __m256d u = _mm256_sub_pd(_mm256_set1_pd((double)total[k]), t);
        __m256d a = skf_floats_of(_mm256_srlv_epi64(packed, _mm256_set1_epi64x(bits)));
        __m256d b = _mm256_sub_pd(_mm256_set1_pd((double)(total[k + 1] >> bits)), a);
        if (l->l1 > 0) {
            t = _mm256_max_pd(_mm256_sub_pd(_mm256_andnot_pd(sign, t), l1), zero);
            u = _mm256_max_pd(_mm256_sub_pd(_mm256_andnot_pd(sign, u), l1), zero);
        }
        left_trace = k ? _mm256_add_pd(left_trace, a) : a;
        right_trace = k ? _mm256_add_pd(right_trace, b) : b;
        a = _mm256_add_pd(a, l2), b = _mm256_add_pd(b, l2);
        t = _mm256_mul_pd(_mm256_mul_pd(t, t), b), u = _mm256_mul_pd(_mm256_mul_pd(u, u), a);
        t = _mm256_div_pd(_mm256_add_pd(t, u), _mm256_mul_pd(a, b));
        score = k ? _mm256_add_pd(score, t) : t;
    }
    __m256i count = _mm256_and_si256(packed, _mm256_set1_epi64x(low));
    __m256i few = _mm256_or_si256(
        _mm256_cmpgt_epi64(_mm256_set1_epi64x(l->min_rows), count),
        _mm256_cmpgt_epi64(count, _mm256_set1_epi64x((total[1] & low) - l->min_rows)));
    __m256d light = _mm256_cmp_pd(_mm256_min_pd(left_trace, right_trace),
                                  _mm256_set1_pd(l->min_hessian), _CMP_LT_OQ);
    return _mm256_blendv_pd(score, _mm256_set1_pd(-INFINITY),
                            _mm256_or_pd(_mm256_castsi256_pd(few), light));
}

SKF_AVX2 SKF_INLINE double skf_all_cuts(const int64_t *bins, int64_t n, const int64_t *total,
                                        int64_t n_values, int64_t width, int bits,
                                        const skf_limits *limits, int64_t *left, double *scores) {
    const skf_limits l = *limits;
    __m256d score, top = _mm256_set1_pd(-INFINITY);
    for (; n >= 4; n -= 4, bins += 4 * width, scores += 4) {
        score = skf_four_cuts(bins, 4, total, n_values, width, bits, &l, left);
        _mm256_storeu_pd(scores, score);
        top = _mm256_max_pd(score, top);
    }
    if (n) {
        score = skf_four_cuts(bins, n, total, n_values, width, bits, &l, left);
        _mm256_storeu_pd(scores, score);
        top = _mm256_max_pd(score, top);
    }
    __m128d half = _mm_max_pd(_mm256_castpd256_pd128(top), _mm256_extractf128_pd(top, 1));
    return _mm_cvtsd_f64(_mm_max_pd(half, _mm_unpackhi_pd(half, half)));
}

/* For one value and for four, local copies let the compiler keep all it can in registers. */
SKF_AVX2 static inline double skf_cuts_avx2(const int64_t *bins, int64_t n, const int64_t *total,
                                            int64_t n_values, int64_t width, int bits,
                                            const skf_limits *limits, int64_t *left,
                                            double *scores) {
    if (n_values == 1) {
        int64_t own_left[2] = {0}, own_total[2] = {total[0], total[1]};
        return skf_all_cuts(bins, n, own_total, 1, 2, bits, limits, own_left, scores);
    }
    if (n_values == 4) {
        int64_t own_left[8] = {0}, own_total[8];
        memcpy(own_total, total, sizeof(own_total));
        return skf_all_cuts(bins, n, own_total, 4, 8, bits, limits, own_left, scores);
    }
    memset(left, 0, (size_t)width * sizeof(int64_t));
    return skf_all_cuts(bins, n, total, n_values, width, bits, limits, left, scores);
}

#endif
#define skf_add_gains(avx2, ...) SKF_EITHER(skf_add_gains, avx2, __VA_ARGS__)
#define skf_cuts(avx2, ...) SKF_EITHER(skf_cuts, avx2, __VA_ARGS__)

#endif
