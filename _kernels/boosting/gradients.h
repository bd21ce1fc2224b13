/* Loops over a block of rows. Each is compiled twice from one body, so both give the same bits. */
#ifndef SKF_GRADIENTS_H
#define SKF_GRADIENTS_H

#include "boosting/floats.h"

/* Write g and h as pairs of integers, h at least 1 and above `bits` that count 1. `peaks` rise to
   the largest |g| and h, whose bits order as they do. */
SKF_BODY skf_quantise_body(const double *restrict g, const double *restrict h, int64_t n,
                           double g_scale, double h_scale, int bits, int64_t *restrict pairs,
                           double *restrict peaks) {
    int64_t g_peak = skf_bits(peaks[0]), h_peak = skf_bits(peaks[1]), one = bits > 0;
    for (int64_t i = 0; i < n; i++) {
        int64_t g_size = skf_bits(g[i]) & INT64_MAX, h_size = skf_bits(h[i]);
        int64_t units = skf_round(h[i] * h_scale);
        g_peak = g_size > g_peak ? g_size : g_peak;
        h_peak = h_size > h_peak ? h_size : h_peak;
        pairs[2 * i] = skf_round(g[i] * g_scale);
        pairs[2 * i + 1] = (int64_t)((uint64_t)(units + (units == 0)) << bits) + one;
    }
    peaks[0] = skf_double(g_peak);
    peaks[1] = skf_double(h_peak);
}
SKF_TWINS(skf_quantise,
          (const double *g, const double *h, int64_t n, double g_scale, double h_scale, int bits,
           int64_t *pairs, double *peaks),
          (g, h, n, g_scale, h_scale, bits, pairs, peaks))

#endif
