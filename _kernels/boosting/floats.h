/* Rounding, exp, log and the commonest losses, written for a compiler to vectorise. */
#ifndef SKF_FLOATS_H
#define SKF_FLOATS_H

#include <math.h>

#include "common/simd.h"

/* Adding this leaves a number below 2^51, rounded to an integer, in the low bits. */
#define SKF_ROUNDER 6755399441055744.0

static inline int64_t skf_bits(double x) { int64_t i; memcpy(&i, &x, 8); return i; }
static inline double skf_double(int64_t i) { double x; memcpy(&x, &i, 8); return x; }

static inline int64_t skf_round(double x) {
    return (int64_t)((uint64_t)skf_bits(x + SKF_ROUNDER) - (uint64_t)skf_bits(SKF_ROUNDER));
}

#define SKF_ROUTINES "boosting/floats.h"
#include "common/each_path.h"
#define skf_exp(path, ...) SKF_CALL(exp, path, __VA_ARGS__)
#define skf_log(path, ...) SKF_CALL(log, path, __VA_ARGS__)
#define skf_binomial(path, ...) SKF_CALL(binomial, path, __VA_ARGS__)
#define skf_softmax_terms(path, ...) SKF_CALL(softmax_terms, path, __VA_ARGS__)
#define skf_multinomial(path, ...) SKF_CALL(multinomial, path, __VA_ARGS__)

#elif defined(V)

/* x = exp(x), to 11 digits, with |x| held to 600: 2^k times Padé's ratio in r = x - k ln 2.
 * Two short loops run faster than a long one, whose steps would wait for each other. */
SKF_ROUTINE void V(exp)(double *restrict x, int64_t n) {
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

/* x = log(x) for normal x > 0, to 13 digits: k ln 2 plus the series of 2 atanh((m - 1) / (m + 1)),
 * where x = 2^k m and m lies within a factor of √2 of 1. */
SKF_ROUTINE void V(log)(double *restrict x, int64_t n) {
    const uint64_t shift = (uint64_t)(skf_bits(1.0) - skf_bits(0.7071067811865476));
    for (int64_t i = 0; i < n; i++) {
        uint64_t bits = (uint64_t)skf_bits(x[i]), exponent = (bits + shift) >> 52;
        double m = skf_double((int64_t)(bits - ((exponent - 1023) << 52)));
        double k = skf_double((int64_t)exponent + skf_bits(SKF_ROUNDER)) - (SKF_ROUNDER + 1023);
        double s = (m - 1) / (m + 1), s2 = s * s, s4 = s2 * s2;
        double low = 2 + s2 * (2.0 / 3) + s4 * (2.0 / 5 + s2 * (2.0 / 7));
        double high = 2.0 / 9 + s2 * (2.0 / 11) + s4 * (2.0 / 13 + s2 * (2.0 / 15));
        x[i] = k * 0.6931471805599453 + s * (low + s4 * s4 * high);
    }
}

/* The binomial loss's g and h, times `w`. `h` comes as exp(-raw score). */
SKF_ROUTINE void V(binomial)(const double *restrict y, const double *restrict w, int64_t n,
                             double *restrict g, double *restrict h) {
    for (int64_t i = 0; i < n; i++) {
        double p = 1 / (1 + h[i]);
        g[i] = w[i] * (p - y[i]), h[i] = w[i] * (p * h[i] * p);
    }
}

/* terms = exp(r - peak), which are added to `total`. */
SKF_ROUTINE void V(softmax_terms)(const double *restrict r, const double *restrict peak, int64_t n,
                                  double *restrict terms, double *restrict total) {
    for (int64_t i = 0; i < n; i++) terms[i] = r[i] - peak[i];
    V(exp)(terms, n);
    for (int64_t i = 0; i < n; i++) total[i] += terms[i];
}

/* The multinomial loss's g and h for class `label`, whose chances are terms * share, times `w`. */
SKF_ROUTINE void V(multinomial)(const double *restrict terms, const double *restrict share,
                                const double *restrict y, double label, const double *restrict w,
                                int64_t n, double *restrict g, double *restrict h) {
    for (int64_t i = 0; i < n; i++) {
        double p = terms[i] * share[i];
        double is_label = skf_double(-(int64_t)(y[i] == label) & skf_bits(1.0));
        g[i] = w[i] * (p - is_label), h[i] = w[i] * fabs(p - p * p);
    }
}

#endif
