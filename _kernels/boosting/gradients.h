/* Loops over the derivatives g and h of a block of rows. Twins give the same bits. */
#ifndef SKF_GRADIENTS_H
#define SKF_GRADIENTS_H

#include <math.h>

#include "boosting/floats.h"

/* Write g and h as pairs of integers: h at least 1, and above `count_bits` that count 1. */
SKF_BODY skf_wide_body(const double *restrict g, const double *restrict h, int64_t n,
                       double g_scale, double h_scale, int count_bits, int64_t *restrict pairs) {
    const uint64_t count = count_bits > 0;
    for (int64_t i = 0; i < n; i++) {
        uint64_t h_units = (uint64_t)skf_round(h[i] * h_scale);
        pairs[2 * i] = skf_round(g[i] * g_scale);
        pairs[2 * i + 1] = (int64_t)(((h_units + ((h_units - 1) >> 63)) << count_bits) + count);
    }
}
SKF_TWINS(skf_wide,
          (const double *g, const double *h, int64_t n, double g_scale, double h_scale,
           int count_bits, int64_t *pairs),
          (g, h, n, g_scale, h_scale, count_bits, pairs))

/* Add one output, with a sign, to a projection; and its |g| to the rows' `sizes`. */
SKF_BODY skf_project_body(const double *restrict g, const double *restrict h, int64_t n,
                          double sign, double *restrict g_sum, double *restrict h_sum,
                          double *restrict sizes) {
    for (int64_t i = 0; i < n; i++) {
        g_sum[i] += sign * g[i];
        h_sum[i] += h[i];
        sizes[i] += fabs(g[i]);
    }
}
SKF_TWINS(skf_project,
          (const double *g, const double *h, int64_t n, double sign, double *g_sum, double *h_sum,
           double *sizes),
          (g, h, n, sign, g_sum, h_sum, sizes))

/* Row i counts in lane i % 4 of: the largest |g|, the largest h, Σ |size|, Σ g² and Σ h. */
static inline void skf_measure_portable(const double *g, const double *h, const double *sizes,
                                        int64_t n, double *lanes) {
    for (int64_t i = 0; i < n; i++) {
        double *lane = lanes + i % 4;
        lane[0] = fabs(g[i]) > lane[0] ? fabs(g[i]) : lane[0];
        lane[4] = h[i] > lane[4] ? h[i] : lane[4];
        lane[8] += fabs(sizes[i]);
        lane[12] += g[i] * g[i];
        lane[16] += h[i];
    }
}

#if SKF_X86
SKF_AVX2 static inline void skf_measure_avx2(const double *g, const double *h, const double *sizes,
                                             int64_t n, double *lanes) {
    const __m256d sign = _mm256_set1_pd(-0.0);
    __m256d found[5];
    int64_t i = 0;
    for (int k = 0; k < 5; k++) found[k] = _mm256_loadu_pd(lanes + 4 * k);
    for (; i + 4 <= n; i += 4) {
        __m256d g4 = _mm256_loadu_pd(g + i), h4 = _mm256_loadu_pd(h + i);
        found[0] = _mm256_max_pd(_mm256_andnot_pd(sign, g4), found[0]);
        found[1] = _mm256_max_pd(h4, found[1]);
        found[2] = _mm256_add_pd(found[2], _mm256_andnot_pd(sign, _mm256_loadu_pd(sizes + i)));
        found[3] = _mm256_add_pd(found[3], _mm256_mul_pd(g4, g4));
        found[4] = _mm256_add_pd(found[4], h4);
    }
    for (int k = 0; k < 5; k++) _mm256_storeu_pd(lanes + 4 * k, found[k]);
    skf_measure_portable(g + i, h + i, sizes + i, n - i, lanes);
}
#endif
#define skf_measure(avx2, ...) SKF_EITHER(skf_measure, avx2, __VA_ARGS__)

#endif
