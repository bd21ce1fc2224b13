/* Loops over the derivatives g and h of a block of rows. */
#ifndef SKF_GRADIENTS_H
#define SKF_GRADIENTS_H

#include <math.h>

#include "boosting/floats.h"
#include "common/vectors.h"

#define SKF_ROUTINES "boosting/gradients.h"
#include "common/each_path.h"
#define skf_wide(path, ...) SKF_CALL(wide, path, __VA_ARGS__)
#define skf_sum_by_label(path, ...) SKF_CALL(sum_by_label, path, __VA_ARGS__)
#define skf_project(path, ...) SKF_CALL(project, path, __VA_ARGS__)
#define skf_measure(path, ...) SKF_CALL(measure, path, __VA_ARGS__)

#elif defined(V)

/* Write g and h as pairs of integers: h at least 1, and above `count_bits` that count 1. */
SKF_ROUTINE void V(wide)(const double *restrict g, const double *restrict h, int64_t n,
                         double g_scale, double h_scale, int count_bits, int64_t *restrict pairs) {
    const uint64_t count = count_bits > 0;
    for (int64_t i = 0; i < n; i++) {
        uint64_t h_units = (uint64_t)skf_round(h[i] * h_scale);
        pairs[2 * i] = skf_round(g[i] * g_scale);
        pairs[2 * i + 1] = (int64_t)(((h_units + ((h_units - 1) >> 63)) << count_bits) + count);
    }
}

/* Add the pairs that `wide` would write, without a count, to the pair labels[i] of `totals`.
 * Of four rows each has its own totals, `apart` integers on, so that they need not wait in turn. */
SKF_ROUTINE void V(sum_by_label)(const double *g, const double *h, const int32_t *labels, int64_t n,
                                 double g_scale, double h_scale, int64_t *totals, int64_t apart) {
    const V(vector) rounder = V(all_f64)(SKF_ROUNDER), one = V(all_f64)(1);
    const V(vector) less_rounder = V(all_u64)(0 - (uint64_t)skf_bits(SKF_ROUNDER));
    int64_t i = 0;
    for (; i + 4 <= n; i += 4) {
        V(vector) g4 = V(mul_f64)(V(load)(g + i), V(all_f64)(g_scale));
        V(vector) h4 = V(max_f64)(V(mul_f64)(V(load)(h + i), V(all_f64)(h_scale)), one);
        g4 = V(add_u64)(V(add_f64)(g4, rounder), less_rounder);
        h4 = V(add_u64)(V(add_f64)(h4, rounder), less_rounder);
        const V(vector) pairs[2] = {V(firsts_u64)(g4, h4), V(seconds_u64)(g4, h4)};
        for (int j = 0; j < 4; j++) {
            int64_t *total = totals + j * apart + 2 * (int64_t)labels[i + j];
            V(half) pair = V(half_of)(pairs[j & 1], j >> 1);
            V(store_half)(total, V(add_halves_u64)(V(load_half)(total), pair));
        }
    }
    for (; i < n; i++) {
        totals[2 * (int64_t)labels[i]] += skf_round(g[i] * g_scale);
        totals[2 * (int64_t)labels[i] + 1] += skf_round(h[i] * h_scale > 1 ? h[i] * h_scale : 1);
    }
}

/* Add one output, with a sign, to a projection; and its |g| to the rows' `sizes`. */
SKF_ROUTINE void V(project)(const double *restrict g, const double *restrict h, int64_t n,
                            double sign, double *restrict g_sum, double *restrict h_sum,
                            double *restrict sizes) {
    for (int64_t i = 0; i < n; i++) {
        g_sum[i] += sign * g[i];
        h_sum[i] += h[i];
        sizes[i] += fabs(g[i]);
    }
}

/* Row i counts in lane i % 4 of: the largest |g|, the largest h, Σ |size|, Σ g² and Σ h. */
SKF_ROUTINE void V(measure)(const double *g, const double *h, const double *sizes, int64_t n,
                            double *lanes) {
    V(vector) most_g = V(load)(lanes), most_h = V(load)(lanes + 4), size = V(load)(lanes + 8);
    V(vector) squares = V(load)(lanes + 12), hessian = V(load)(lanes + 16);
    int64_t i = 0;
    for (; i + 4 <= n; i += 4) {
        V(vector) g4 = V(load)(g + i), h4 = V(load)(h + i);
        most_g = V(max_f64)(V(abs_f64)(g4), most_g);
        most_h = V(max_f64)(h4, most_h);
        size = V(add_f64)(size, V(abs_f64)(V(load)(sizes + i)));
        squares = V(add_f64)(squares, V(mul_f64)(g4, g4));
        hessian = V(add_f64)(hessian, h4);
    }
    V(store)(lanes, most_g), V(store)(lanes + 4, most_h), V(store)(lanes + 8, size);
    V(store)(lanes + 12, squares), V(store)(lanes + 16, hessian);
    for (double *lane = lanes; i < n; i++, lane++) {
        lane[0] = fabs(g[i]) > lane[0] ? fabs(g[i]) : lane[0];
        lane[4] = h[i] > lane[4] ? h[i] : lane[4];
        lane[8] += fabs(sizes[i]);
        lane[12] += g[i] * g[i];
        lane[16] += h[i];
    }
}

#endif
