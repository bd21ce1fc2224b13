/* Rounding and the exponential, written so that a compiler can vectorise them. */
#ifndef SKF_FLOATS_H
#define SKF_FLOATS_H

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

#endif
