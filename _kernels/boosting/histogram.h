/* Adding integer sums two and four at a time. */
#ifndef SKF_HISTOGRAM_H
#define SKF_HISTOGRAM_H

#include <stdint.h>

#include "common/twins.h"

typedef int64_t skf_pair __attribute__((vector_size(16), aligned(8), may_alias));
typedef int64_t skf_quad __attribute__((vector_size(32), aligned(8), may_alias));

/* Add a row's `width` sums, a multiple of 4, to `n` bins of a histogram. */
SKF_BODY skf_spread_body(
    int64_t *histogram, const uint32_t *bins, int64_t n, const int64_t *sums, int64_t width) {
    int64_t lane = 0;
    for (; lane + 16 <= width; lane += 16) {
        const skf_quad *from = (const skf_quad *)(sums + lane);
        skf_quad a = from[0], b = from[1], c = from[2], d = from[3];
        for (int64_t i = 0; i < n; i++) {
            skf_quad *to = (skf_quad *)(histogram + bins[i] * width + lane);
            to[0] += a, to[1] += b, to[2] += c, to[3] += d;
        }
    }
    for (; lane < width; lane += 4) {
        skf_quad a = *(const skf_quad *)(sums + lane);
        for (int64_t i = 0; i < n; i++) *(skf_quad *)(histogram + bins[i] * width + lane) += a;
    }
}
SKF_TWINS(skf_spread,
          (int64_t *histogram, const uint32_t *bins, int64_t n, const int64_t *sums, int64_t width),
          (histogram, bins, n, sums, width))

#endif
