/* Rounding, the exponential and the commonest losses, written for a compiler to vectorise. */
#ifndef SKF_FLOATS_H
#define SKF_FLOATS_H

#include <math.h>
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

/* x = exp(x), to 11 digits, with |x| held to 600: 2^k times Padé's ratio in r = x - k ln 2.
 * Two short loops run faster than a long one, whose steps would wait for each other. */
SKF_BODY skf_exp_body(double *restrict x, int64_t n) {
    double powers[256];
    for (; n > 0; n -= 256, x += 256) {
        const int64_t length = n < 256 ? n : 256;
        for (int64_t i = 0; i < length; i++) {
            int64_t size = skf_bits(x[i]) & INT64_MAX, sign = skf_bits(x[i]) & INT64_MIN;
            double v = skf_double(sign | (size < skf_bits(600.0) ? size : skf_bits(600.0)));
            double k = v * 1.4426950408889634 + SKF_ROUNDER;
            x[i] = v - (k - SKF_ROUNDER) * 0.6931471805599453;
            powers[i] = skf_double((int64_t)(((uint64_t)skf_bits(k) + 1023) << 52));
        }
        for (int64_t i = 0; i < length; i++) {
            double r2 = x[i] * x[i], even = 1680 + r2 * (180 + r2), odd = x[i] * (840 + 20 * r2);
            x[i] = (even + odd) / (even - odd) * powers[i];
        }
    }
}
SKF_TWINS(skf_exp, (double *x, int64_t n), (x, n))

/* The binomial loss's g and h, times `w`. `h` comes as exp(-raw score). */
SKF_BODY skf_binomial_body(const double *restrict y, const double *restrict w, int64_t n,
                           double *restrict g, double *restrict h) {
    for (int64_t i = 0; i < n; i++) {
        double p = 1 / (1 + h[i]);
        g[i] = w[i] * (p - y[i]), h[i] = w[i] * (p * h[i] * p);
    }
}
SKF_TWINS(skf_binomial, (const double *y, const double *w, int64_t n, double *g, double *h),
          (y, w, n, g, h))

/* terms = exp(r - peak), which are added to `total`. */
SKF_BODY skf_softmax_terms_body(const double *restrict r, const double *restrict peak, int64_t n,
                                double *restrict terms, double *restrict total) {
    for (int64_t i = 0; i < n; i++) terms[i] = r[i] - peak[i];
    skf_exp_body(terms, n);
    for (int64_t i = 0; i < n; i++) total[i] += terms[i];
}
SKF_TWINS(skf_softmax_terms,
          (const double *r, const double *peak, int64_t n, double *terms, double *total),
          (r, peak, n, terms, total))

/* The multinomial loss's g and h for class `label`, whose chances are terms * share, times `w`. */
SKF_BODY skf_multinomial_body(const double *restrict terms, const double *restrict share,
                              const double *restrict y, double label, const double *restrict w,
                              int64_t n, double *restrict g, double *restrict h) {
    for (int64_t i = 0; i < n; i++) {
        double p = terms[i] * share[i];
        double is_label = skf_double(-(int64_t)(y[i] == label) & skf_bits(1.0));
        g[i] = w[i] * (p - is_label), h[i] = w[i] * fabs(p - p * p);
    }
}
SKF_TWINS(skf_multinomial,
          (const double *terms, const double *share, const double *y, double label,
           const double *w, int64_t n, double *g, double *h),
          (terms, share, y, label, w, n, g, h))

#endif
