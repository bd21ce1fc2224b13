/* The score of every cut through a run of bins of packed sums, four numbers at a time.
   A side scores T² / (H + l2), and a cut the sum of both; one that is not allowed scores -inf. */
#ifndef SKF_CUTS_H
#define SKF_CUTS_H

#include <math.h>
#include <stdint.h>

#include "common/twins.h"

typedef uint64_t skf_words __attribute__((vector_size(32), aligned(8), may_alias));
typedef double skf_reals __attribute__((vector_size(32), aligned(8), may_alias));

typedef struct {
    double l1, l2, min_hessian;
    int64_t min_rows;
} skf_limits;

/* AVX2 cannot convert 64-bit integers, so their bits are laid into the mantissas of floats. */
#define SKF_SMALL(x) ((skf_reals)((x) | 0x4330000000000000) - 0x1p52)
#define SKF_SIGNED(x)                                                                    \
    (((skf_reals)(((x) >> 32) ^ 0x4530000080000000) - (0x1p84 + 0x1p63 + 0x1p52)) +      \
     (skf_reals)(((x) & 0xFFFFFFFF) | 0x4330000000000000))
#define SKF_WHERE(mask, a, b) \
    ((skf_reals)(((skf_words)(mask) & (skf_words)(a)) | (~(skf_words)(mask) & (skf_words)(b))))

/* (T_left² (H_right + l2) + T_right² (H_left + l2)) / ((H_left + l2) (H_right + l2)) */
SKF_BODY skf_both_sides(skf_reals *score, const skf_reals *g, const skf_reals *h, double l1,
                        double l2) {
    skf_reals t[2] = {g[0], g[1]}, left = h[0] + l2, right = h[1] + l2;
    for (int side = 0; side < 2 && l1 > 0; side++) {
        skf_reals shrunk = (skf_reals)((skf_words)t[side] & INT64_MAX) - l1;
        t[side] = (skf_reals)((skf_words)shrunk & (skf_words)(shrunk > 0));
    }
    *score = (t[0] * t[0] * right + t[1] * t[1] * left) / (left * right);
}

/* One output: across cuts. `work` has room for 2 n + 8 integers, and `scores` for n + 4. */
SKF_BODY skf_scalar_cuts_body(const int64_t *bins, int64_t n, const int64_t *total, int bits,
                              const skf_limits *limits, int64_t *work, double *scores,
                              double *best) {
    const skf_limits l = *limits;
    const int64_t low = (1LL << bits) - 1;
    const double g_total = (double)total[0], h_total = (double)(total[1] >> bits);
    const double fewest = (double)l.min_rows, most = (double)((total[1] & low) - l.min_rows);
    const skf_reals never = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
    int64_t *g_left = work, *h_left = work + n + 4, g_sum = 0, h_sum = 0;
    skf_reals top = never, score;
    for (int64_t i = 0; i < 4; i++) g_left[n + i] = h_left[n + i] = 0;
    for (int64_t i = 0; i < n; i++) {
        g_left[i] = g_sum += bins[2 * i];
        h_left[i] = h_sum += bins[2 * i + 1];
    }
    for (int64_t i = 0; i < n; i += 4) {
        skf_words g_bits = *(skf_words *)(g_left + i), h_bits = *(skf_words *)(h_left + i);
        skf_reals g[2] = {SKF_SIGNED(g_bits)}, h[2] = {SKF_SMALL(h_bits >> bits)};
        skf_reals count = SKF_SMALL(h_bits & low);
        g[1] = g_total - g[0], h[1] = h_total - h[0];
        skf_both_sides(&score, g, h, l.l1, l.l2);
        score = SKF_WHERE((count >= fewest) & (count <= most) & (h[0] >= l.min_hessian) &
                          (h[1] >= l.min_hessian), score, never);
        *(skf_reals *)(scores + i) = score;
        top = SKF_WHERE(score > top, score, top);
    }
    double a = top[0] > top[1] ? top[0] : top[1], b = top[2] > top[3] ? top[2] : top[3];
    *best = a > b ? a : b;
}
SKF_TWINS(skf_scalar_cuts,
          (const int64_t *bins, int64_t n, const int64_t *total, int bits, const skf_limits *limits,
           int64_t *work, double *scores, double *best),
          (bins, n, total, bits, limits, work, scores, best))

/* Several outputs: across outputs. `left` has room for `width` integers. */
SKF_BODY skf_vector_cuts_body(const int64_t *bins, int64_t n, const int64_t *total, int64_t width,
                              int bits, const skf_limits *limits, int64_t *left, double *scores,
                              double *best) {
    const skf_limits l = *limits;
    const int64_t low = (1LL << bits) - 1, most = (total[1] & low) - l.min_rows;
    const skf_words none = {0, 0, 0, 0};
    int64_t count = 0;
    double latest = -INFINITY, top = -INFINITY;
    for (int64_t k = 0; k < width; k += 4) *(skf_words *)(left + k) = none;
    for (int64_t i = 0; i < n; i++, bins += width) {
        if (bins[1] & low) {
            count += bins[1] & low;
            latest = -INFINITY;
            for (int64_t k = 0; k < width; k += 4)
                *(skf_words *)(left + k) += *(const skf_words *)(bins + k);
        }
        if ((bins[1] & low) && count >= l.min_rows && count <= most) {
            skf_reals sum = {0}, h_sums[2] = {{0}, {0}}, g[2], h[2], score;
            for (int64_t k = 0; k < width; k += 8) {
                int whole = k + 4 < width;
                skf_words a = *(skf_words *)(left + k);
                skf_words b = none;
                if (whole) b = *(skf_words *)(left + k + 4);
                for (int side = 0; side < 2; side++) {
                    skf_words g_bits = {a[0], b[0], a[2], b[2]}, h_bits = {a[1], b[1], a[3], b[3]};
                    g[side] = SKF_SIGNED(g_bits);
                    h_sums[side] += h[side] = SKF_SMALL(h_bits >> bits);
                    a = *(const skf_words *)(total + k) - a;
                    if (whole) b = *(const skf_words *)(total + k + 4) - b;
                }
                skf_both_sides(&score, g, h, l.l1, l.l2 + 1e-30); /* padding must not give 0 / 0 */
                sum += score;
            }
#define SKF_SUM(x) ((x[0] + x[2]) + (x[1] + x[3]))
            if (SKF_SUM(h_sums[0]) >= l.min_hessian && SKF_SUM(h_sums[1]) >= l.min_hessian)
                latest = SKF_SUM(sum);
            top = latest > top ? latest : top;
        }
        scores[i] = latest;
    }
    *best = top;
}
SKF_TWINS(skf_vector_cuts,
          (const int64_t *bins, int64_t n, const int64_t *total, int64_t width, int bits,
           const skf_limits *limits, int64_t *left, double *scores, double *best),
          (bins, n, total, width, bits, limits, left, scores, best))

#endif
