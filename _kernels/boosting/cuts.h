/* The score of every cut through a run of bins whose Hessians hold their counts.
 *
 * A side scores T² / (H + l2) for each value, and a cut the sum over both sides and all values.
 * One that is not allowed scores -inf. `left` has room for `width` integers and `scores` for
 * n + 3 numbers. `skf_cuts` returns the best score. */
#ifndef SKF_CUTS_H
#define SKF_CUTS_H

#include <math.h>

#include "boosting/floats.h"
#include "common/vectors.h"

typedef struct {
    double l1, l2, min_hessian;
    int64_t min_rows;
} skf_limits;

#define SKF_ROUTINES "boosting/cuts.h"
#include "common/each_path.h"
#define skf_add_gains(path, ...) SKF_CALL(add_gains, path, __VA_ARGS__)
#define skf_cuts(path, ...) SKF_CALL(cuts, path, __VA_ARGS__)

#elif defined(V)

/* Add one leaf's gains, as `gain_of` in newton.pxd has them, to the `sums` of a layer. A cut stays
 * at -inf only while no leaf allows it. */
SKF_ROUTINE void V(add_gains)(const double *scores, int64_t n, double own, double rounding,
                              double least, double *sums) {
    const V(vector) never = V(all_f64)(-INFINITY);
    int64_t i = 0;
    for (; i + 4 <= n; i += 4) {
        V(vector) gain = V(sub_f64)(V(load)(scores + i), V(all_f64)(own)), old = V(load)(sums + i);
        gain = V(sub_f64)(V(sub_f64)(gain, V(all_f64)(rounding)), V(all_f64)(least));
        V(vector) sum = V(where)(V(below_f64)(never, old), V(add_f64)(old, gain), gain);
        V(store)(sums + i, V(where)(V(below_f64)(never, gain), sum, old));
    }
    for (; i < n; i++) {
        double gain = scores[i] - own - rounding - least;
        if (gain > -INFINITY) sums[i] = sums[i] > -INFINITY ? sums[i] + gain : gain;
    }
}

/* AVX2 and SSE cannot convert 64-bit integers, but those below 2^51 fit into a mantissa. */
SKF_STEP V(vector) V(floats_of)(V(vector) integers) {
    const V(vector) rounder = V(all_f64)(SKF_ROUNDER);
    return V(sub_f64)(V(add_u64)(integers, rounder), rounder);
}

/* Four cuts at a time, of which only the first `n` may be through bins. The gradients are t on the
 * left and u on the right, and the Hessians a and b. */
SKF_STEP V(vector) V(four_cuts)(const int64_t *bins, int64_t n, const int64_t *total,
                                int64_t n_values, int64_t width, int bits, const skf_limits *l,
                                int64_t *left) {
    const V(vector) zero = V(zeros)(), l1 = V(all_f64)(l->l1), l2 = V(all_f64)(l->l2);
    const int64_t low = (1LL << bits) - 1;
    V(vector) score = zero, left_trace = zero, right_trace = zero, packed = zero;
    for (int64_t k = 0; k < 2 * n_values; k += 2) {
        V(half) sums[4], sum = V(load_half)(left + k);
        for (int i = 0; i < 4; i++) {
            if (i < n) sum = V(add_halves_u64)(sum, V(load_half)(bins + i * width + k));
            sums[i] = sum;
        }
        V(store_half)(left + k, sum);
        V(vector) even = V(joined)(sums[0], sums[2]), odd = V(joined)(sums[1], sums[3]);
        packed = V(seconds_u64)(even, odd);
        V(vector) t = V(floats_of)(V(firsts_u64)(even, odd));
        V(vector) u = V(sub_f64)(V(all_f64)((double)total[k]), t);
        V(vector) a = V(floats_of)(V(shift_right_u64)(packed, bits));
        V(vector) b = V(sub_f64)(V(all_f64)((double)(total[k + 1] >> bits)), a);
        if (l->l1 > 0) {
            t = V(max_f64)(V(sub_f64)(V(abs_f64)(t), l1), zero);
            u = V(max_f64)(V(sub_f64)(V(abs_f64)(u), l1), zero);
        }
        left_trace = k ? V(add_f64)(left_trace, a) : a;
        right_trace = k ? V(add_f64)(right_trace, b) : b;
        a = V(add_f64)(a, l2), b = V(add_f64)(b, l2);
        t = V(mul_f64)(V(mul_f64)(t, t), b), u = V(mul_f64)(V(mul_f64)(u, u), a);
        t = V(div_f64)(V(add_f64)(t, u), V(mul_f64)(a, b));
        score = k ? V(add_f64)(score, t) : t;
    }
    V(vector) count = V(both)(packed, V(all_u64)(low));
    V(vector) few = V(either)(V(below_s64)(count, V(all_u64)(l->min_rows)),
                              V(below_s64)(V(all_u64)((total[1] & low) - l->min_rows), count));
    V(vector) light = V(below_f64)(V(min_f64)(left_trace, right_trace), V(all_f64)(l->min_hessian));
    return V(where)(V(either)(few, light), V(all_f64)(-INFINITY), score);
}

SKF_STEP double V(all_cuts)(const int64_t *bins, int64_t n, const int64_t *total, int64_t n_values,
                            int64_t width, int bits, const skf_limits *limits, int64_t *left,
                            double *scores) {
    const skf_limits l = *limits;
    V(vector) score, top = V(all_f64)(-INFINITY);
    const int64_t low = (1LL << bits) - 1, most = (total[1] & low) - l.min_rows;
    uint64_t passed = 0; /* its low bits count the rows on the left */
    for (; n >= 4; n -= 4, bins += 4 * width, scores += 4) {
        if ((int64_t)(passed & low) > most) { /* deep in a tree, the ends of a column are empty */
            for (; n > 0; n -= 4, scores += 4) V(store)(scores, V(all_f64)(-INFINITY));
            return V(greatest_f64)(top);
        }
        for (int i = 0; i < 4; i++) passed += (uint64_t)bins[i * width + 1];
        if (!passed) {
            V(store)(scores, V(all_f64)(-INFINITY));
            continue;
        }
        score = V(four_cuts)(bins, 4, total, n_values, width, bits, &l, left);
        V(store)(scores, score);
        top = V(max_f64)(score, top);
    }
    if (n) {
        score = V(four_cuts)(bins, n, total, n_values, width, bits, &l, left);
        V(store)(scores, score);
        top = V(max_f64)(score, top);
    }
    return V(greatest_f64)(top);
}

/* For one value and for four, local copies let the compiler keep all it can in registers. */
SKF_ROUTINE double V(cuts)(const int64_t *bins, int64_t n, const int64_t *total, int64_t n_values,
                           int64_t width, int bits, const skf_limits *limits, int64_t *left,
                           double *scores) {
    if (n_values == 1) {
        int64_t own_left[2] = {0}, own_total[2] = {total[0], total[1]};
        return V(all_cuts)(bins, n, own_total, 1, 2, bits, limits, own_left, scores);
    }
    if (n_values == 4) {
        int64_t own_left[8] = {0}, own_total[8];
        memcpy(own_total, total, sizeof(own_total));
        return V(all_cuts)(bins, n, own_total, 4, 8, bits, limits, own_left, scores);
    }
    memset(left, 0, (size_t)width * sizeof(int64_t));
    return V(all_cuts)(bins, n, total, n_values, width, bits, limits, left, scores);
}

#endif
