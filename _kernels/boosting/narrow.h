/* Narrow sums: a gradient, a Hessian and a count of rows in one 64-bit word, from the top down.
 *
 * One addition then does the work of two, and a histogram takes half the cache. Each field has
 * room for SKF_NARROW_ROWS rows, after which the sums must be widened. */
#ifndef SKF_NARROW_H
#define SKF_NARROW_H

#include "boosting/floats.h"
#include "common/vectors.h"

#define SKF_NARROW_COUNT_BITS 12
#define SKF_NARROW_ROWS ((1 << SKF_NARROW_COUNT_BITS) - 1)
#define SKF_NARROW_H_BITS 13 /* a row's Hessian is at most 2^13 */
#define SKF_NARROW_G_BITS 14 /* and its gradient at most 2^14 from zero */
#define SKF_NARROW_G_SHIFT (2 * SKF_NARROW_COUNT_BITS + SKF_NARROW_H_BITS)

/* x86's vectors have no signed shift of 64 bits, so the sign is moved away and back. */
SKF_INLINE int64_t skf_gradient_in(uint64_t word) {
    const uint64_t sign = 1ULL << 63;
    return (int64_t)((word ^ sign) >> SKF_NARROW_G_SHIFT) - (int64_t)(sign >> SKF_NARROW_G_SHIFT);
}

SKF_INLINE int64_t skf_hessian_in(uint64_t word, int count_bits) {
    uint64_t h = (word & ((1ULL << SKF_NARROW_G_SHIFT) - 1)) >> SKF_NARROW_COUNT_BITS;
    return (int64_t)((h << count_bits) + (word & SKF_NARROW_ROWS));
}

#define SKF_ROUTINES "boosting/narrow.h"
#include "common/each_path.h"
#define skf_narrow(path, ...) SKF_CALL(narrow, path, __VA_ARGS__)
#define skf_widen(path, ...) SKF_CALL(widen, path, __VA_ARGS__)
#define skf_carry(path, ...) SKF_CALL(carry, path, __VA_ARGS__)

#elif defined(V)

/* Round up or down at random, so that the errors cancel in a sum. The draws depend on `key` and
 * on the rows' numbers, from `row` on. A Hessian is at least 1, and a row counts as `count`. */
SKF_ROUTINE void V(narrow)(const double *restrict g, const double *restrict h, int64_t n,
                           double g_scale, double h_scale, int64_t count, uint64_t key, int64_t row,
                           int64_t *restrict words) {
    uint32_t state = (uint32_t)key + (uint32_t)row * 0x9E3779B1u, salt = (uint32_t)(key >> 32);
    g_scale *= 65536, h_scale *= 65536; /* 16 bits of fraction, to which 16 random ones are added */
    for (int64_t i = 0; i < n; i++, state += 0x9E3779B1u) {
        uint32_t mixed = (state ^ state >> 15 ^ salt) * 0x85EBCA77u;
        uint64_t noise = mixed ^ mixed >> 16;
        uint64_t g_units = ((uint64_t)skf_round(g[i] * g_scale) + (noise >> 16)) >> 16;
        uint64_t h_units = ((uint64_t)skf_round(h[i] * h_scale) + (noise & 0xFFFF)) >> 16;
        h_units += (h_units - 1) >> 63;
        words[i] = (int64_t)(g_units << SKF_NARROW_G_SHIFT | h_units << SKF_NARROW_COUNT_BITS |
                             (uint64_t)count);
    }
}

/* Write each of `n` words as a pair. */
SKF_ROUTINE void V(widen)(const int64_t *restrict words, int64_t n, int count_bits,
                          int64_t *restrict pairs) {
    for (int64_t i = 0; i < n; i++) {
        pairs[2 * i] = skf_gradient_in((uint64_t)words[i]);
        pairs[2 * i + 1] = skf_hessian_in((uint64_t)words[i], count_bits);
    }
}

/* Add each of `n` words to its pair, and clear it. */
SKF_ROUTINE void V(carry)(int64_t *words, int64_t n, int count_bits, int64_t *pairs) {
    const uint64_t sign = 1ULL << 63, below_g = (1ULL << SKF_NARROW_G_SHIFT) - 1;
    int64_t i = 0;
    for (; i + 4 <= n; i += 4) {
        V(vector) four = V(middle_swapped_u64)(V(load)(words + i));
        V(vector) g = V(shift_right_u64)(V(xor)(four, V(all_u64)(sign)), SKF_NARROW_G_SHIFT);
        V(vector) h = V(shift_right_u64)(V(both)(four, V(all_u64)(below_g)), SKF_NARROW_COUNT_BITS);
        V(vector) count = V(both)(four, V(all_u64)(SKF_NARROW_ROWS));
        int64_t *to = pairs + 2 * i;
        g = V(add_u64)(g, V(all_u64)(0 - (sign >> SKF_NARROW_G_SHIFT)));
        h = V(add_u64)(V(shift_left_u64)(h, count_bits), count);
        V(store)(words + i, V(zeros)());
        V(store)(to, V(add_u64)(V(load)(to), V(firsts_u64)(g, h)));
        V(store)(to + 4, V(add_u64)(V(load)(to + 4), V(seconds_u64)(g, h)));
    }
    for (; i < n; i++) {
        pairs[2 * i] += skf_gradient_in((uint64_t)words[i]);
        pairs[2 * i + 1] += skf_hessian_in((uint64_t)words[i], count_bits);
        words[i] = 0;
    }
}

#endif
