/* Loops over a block of rows. Each is compiled twice from one body, so both give the same bits. */
#ifndef SKF_GRADIENTS_H
#define SKF_GRADIENTS_H

#include <stdint.h>
#include <string.h>

#include "common/twins.h"

/* Adding this leaves a number below 2^51, rounded to an integer, in the low bits. */
#define SKF_ROUNDER 6755399441055744.0

static inline int64_t skf_bits(double x) { int64_t i; memcpy(&i, &x, 8); return i; }
static inline double skf_double(int64_t i) { double x; memcpy(&x, &i, 8); return x; }

static inline int64_t skf_round(double x) {
    return (int64_t)((uint64_t)skf_bits(x + SKF_ROUNDER) - (uint64_t)skf_bits(SKF_ROUNDER));
}

/* x = exp(x), to 11 digits, with |x| held to 600: 2^k times Taylor's series in x - k ln 2. */
SKF_BODY skf_exp_body(double *x, int64_t n) {
    for (int64_t i = 0; i < n; i++) {
        int64_t size = skf_bits(x[i]) & INT64_MAX, sign = skf_bits(x[i]) & INT64_MIN;
        double v = skf_double(sign | (size < skf_bits(600.0) ? size : skf_bits(600.0)));
        double k = v * 1.4426950408889634 + SKF_ROUNDER;
        double r = v - (k - SKF_ROUNDER) * 0.6931471805599453, r2 = r * r, r4 = r2 * r2;
        double low = (1 + r) + r2 * (1. / 2 + r * (1. / 6));
        double middle = (1. / 24 + r * (1. / 120)) + r2 * (1. / 720 + r * (1. / 5040));
        double high = 1. / 40320 + r * (1. / 362880);
        double power = skf_double((int64_t)(((uint64_t)skf_bits(k) + 1023) << 52));
        x[i] = (low + r4 * (middle + r4 * high)) * power;
    }
}
SKF_TWINS(skf_exp, (double *x, int64_t n), (x, n))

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
