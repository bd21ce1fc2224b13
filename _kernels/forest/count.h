/* The vector loops of count.pyx and choose.pyx.
   sides[group * 256 + i] has bit j set if row i goes left of candidate 8 * group + j. */
#ifndef SKF_FOREST_COUNT_H
#define SKF_FOREST_COUNT_H

#include "common/vectors.h"

/* For any four bits, the mask of four lanes. */
#define SKF_LANE(n, j) (-(int64_t)((n) >> (j) & 1))
#define SKF_MASK(n) {SKF_LANE(n, 0), SKF_LANE(n, 1), SKF_LANE(n, 2), SKF_LANE(n, 3)}
#define SKF_MASKS(n) SKF_MASK(n), SKF_MASK(n + 1), SKF_MASK(n + 2), SKF_MASK(n + 3)
SKF_ALIGNED(32) static const int64_t skf_nibbles[16][4] = {
    SKF_MASKS(0), SKF_MASKS(4), SKF_MASKS(8), SKF_MASKS(12)};

#define SKF_ROUTINES "forest/count.h"
#include "common/each_path.h"
#define skf_sides(path, ...) SKF_CALL(sides, path, __VA_ARGS__)
#define skf_add_by_line(path, ...) SKF_CALL(add_by_line, path, __VA_ARGS__)
#define skf_add_left(path, ...) SKF_CALL(add_left, path, __VA_ARGS__)
#define skf_squared_gains(path, ...) SKF_CALL(squared_gains, path, __VA_ARGS__)

#elif defined(V)

/* The greatest float32 that is at most each of eight numbers. It splits float32 values just as
   that number does. */
SKF_STEP V(vector) V(floats_below)(V(vector) first, V(vector) second) {
    V(vector) nearest = V(narrowed_f64)(first, second), sign = V(shift_right_u32)(nearest, 31);
    V(vector) is_above = V(narrowed_u64)(V(below_f64)(first, V(widened_f32)(nearest, 0)),
                                         V(below_f64)(second, V(widened_f32)(nearest, 1)));
    V(vector) step_down = V(sub_u32)(V(add_u32)(sign, sign), V(all_u32)(1));
    return V(add_u32)(nearest, V(both)(is_above, step_down));
}

/* Test dense rows against 8 candidates. Returns the lanes that met a missing value, as bits.
   A categorical candidate's `bits` are the 64 levels from its threshold on. */
SKF_ROUTINE int V(sides)(const void *values, int wide, ptrdiff_t n_columns, const int32_t *rows,
                         ptrdiff_t n, const int32_t *feature, const double *threshold,
                         const uint64_t *bits, const uint8_t *flags, uint8_t *sides) {
    const unsigned categorical = skf_bit_of_each(flags, 1);
    const V(vector) missing_left = V(mask_of_bits)(skf_bit_of_each(flags, 0));
    const V(vector) t0 = V(load)(threshold), t1 = V(load)(threshold + 4);
    const V(vector) t = V(floats_below)(t0, t1);
    V(vector) met = V(zeros)(), last_level = met, low = met, high = met, is_level = met;
    ptrdiff_t columns[8];
    for (int j = 0; j < 8; j++) columns[j] = feature[j];
    if (categorical) {
        const V(vector) b0 = V(load)(bits), b1 = V(load)(bits + 4);
        low = V(narrowed_u64)(b0, b1);
        high = V(narrowed_u64)(V(shift_right_u64)(b0, 32), V(shift_right_u64)(b1, 32));
        last_level = V(add_u32)(V(truncated_f32)(t), V(all_u32)(63));
        is_level = V(mask_of_bits)(categorical);
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        V(vector) x, left;
        if (wide) {
            const double *row = (const double *)values + rows[i] * n_columns;
            V(vector) x0 = V(gathered_f64)(row, columns), x1 = V(gathered_f64)(row, columns + 4);
            left = V(narrowed_u64)(V(at_most_f64)(x0, t0), V(at_most_f64)(x1, t1));
            x = V(narrowed_f64)(x0, x1);
        } else {
            x = V(gathered_f32)((const float *)values + rows[i] * n_columns, columns);
            left = V(at_most_f32)(x, t);
        }
        if (categorical) { /* the level's bit is shifted into the sign */
            V(vector) shift = V(sub_u32)(last_level, V(truncated_f32)(x));
            V(vector) hit = V(shift_left_each_u32)(low, V(sub_u32)(shift, V(all_u32)(32)));
            hit = V(either)(hit, V(shift_left_each_u32)(high, shift));
            left = V(where)(is_level, V(below_s32)(hit, V(zeros)()), left);
        }
        V(vector) missing = V(is_nan_f32)(x);
        sides[i] = (uint8_t)V(bits_of_mask)(V(either)(left, V(both)(missing, missing_left)));
        met = V(either)(met, missing);
    }
    return (int)V(bits_of_mask)(met);
}

/* sums + amount in those of four lanes whose bits are set. */
SKF_STEP V(vector) V(add_where)(V(vector) sums, unsigned bits, V(vector) amount) {
    return V(add_f64)(sums, V(both)(V(load)(skf_nibbles[bits]), amount));
}

/* left[line[i]][lane] += amount[i], wherever row i goes left. */
SKF_ROUTINE void V(add_by_line)(const uint8_t *sides, const int32_t *line, const double *amount,
                                ptrdiff_t n, double *left, ptrdiff_t n_lanes) {
    for (ptrdiff_t i = 0; i < n; i++) {
        V(vector) x = V(all_f64)(amount[i]);
        double *to = left + line[i] * n_lanes;
        for (ptrdiff_t lane = 0; lane < n_lanes; lane += 8, to += 8) {
            unsigned side = sides[lane * 32 + i];
            V(store)(to, V(add_where)(V(load)(to), side & 15, x));
            V(store)(to + 4, V(add_where)(V(load)(to + 4), side >> 4, x));
        }
    }
}

/* left[lane] += amount[i], wherever row i goes left. */
SKF_ROUTINE void V(add_left)(const uint8_t *sides, const double *amount, ptrdiff_t n, double *left,
                             ptrdiff_t n_lanes) {
    for (ptrdiff_t lane = 0; lane < n_lanes; lane += 8, sides += 256) {
        V(vector) sum0 = V(load)(left + lane), sum1 = V(load)(left + lane + 4);
        for (ptrdiff_t i = 0; i < n; i++) {
            V(vector) x = V(all_f64)(amount[i]);
            sum0 = V(add_where)(sum0, sides[i] & 15, x);
            sum1 = V(add_where)(sum1, sides[i] >> 4, x);
        }
        V(store)(left + lane, sum0), V(store)(left + lane + 4, sum1);
    }
}

/* The fall in weighted variance, which for classes is the fall in weighted Gini impurity; or -1
   for a lane with fewer than `least` rows on a side. `total` and `left` are a slot's: the count,
   the weight w, and the sums. `scales` may be NULL, for ones.

   gain = sum over k of (scale_k * (left_k - w_left * mean_k))^2 * w / (w_left * w_right). This
   form takes no difference of squares, so a large common offset in the targets does it no harm. */
SKF_ROUTINE void V(squared_gains)(const double *total, const double *left, ptrdiff_t n_values,
                                  ptrdiff_t n_lanes, int skip_zeros, const double *scales,
                                  double least, double *gain) {
    const V(vector) w = V(all_f64)(total[1]), zero = V(zeros)();
    const double *weights = left + n_lanes;
    for (ptrdiff_t lane = 0; lane < n_lanes; lane += 4) V(store)(gain + lane, zero);
    for (ptrdiff_t k = 0; k < n_values; k++) {
        if (skip_zeros && total[2 + k] == 0) continue;
        const V(vector) mean = V(all_f64)(total[2 + k] / total[1]);
        const V(vector) scale = V(all_f64)(scales ? scales[k] : 1);
        for (ptrdiff_t lane = 0; lane < n_lanes; lane += 4) {
            V(vector) excess = V(sub_f64)(V(load)(left + (2 + k) * n_lanes + lane),
                                          V(mul_f64)(mean, V(load)(weights + lane)));
            if (scales) excess = V(mul_f64)(excess, scale);
            V(store)(gain + lane, V(add_f64)(V(load)(gain + lane), V(mul_f64)(excess, excess)));
        }
    }
    for (ptrdiff_t lane = 0; lane < n_lanes; lane += 4) {
        V(vector) count = V(load)(left + lane), w_left = V(load)(weights + lane);
        V(vector) product = V(mul_f64)(w_left, V(sub_f64)(w, w_left));
        V(vector) fewer = V(min_f64)(count, V(sub_f64)(V(all_f64)(total[0]), count));
        V(vector) valid =
            V(both)(V(at_most_f64)(V(all_f64)(least), fewer), V(below_f64)(zero, product));
        V(vector) found = V(div_f64)(V(mul_f64)(V(load)(gain + lane), w), product);
        V(store)(gain + lane, V(where)(valid, found, V(all_f64)(-1)));
    }
}

#endif
