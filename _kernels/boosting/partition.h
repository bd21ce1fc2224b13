/* Part rows by their bins in one dense feature, without a branch.
 *
 * A row goes left if `mask` is 1 at its bin. Those rows stay in `rows`, in
 * their order, and the others go to `right`. The twins return how many went left. */
#ifndef SKF_PARTITION_H
#define SKF_PARTITION_H

#include "common/simd.h"

static inline int64_t skf_part_from(const uint8_t *bins, const uint8_t *mask, int32_t *rows,
                                    int64_t n, int32_t *right, int64_t i, int64_t n_left) {
    for (; i < n; i++) {
        const int32_t row = rows[i];
        rows[n_left] = right[i - n_left] = row;
        n_left += mask[bins[row]];
    }
    return n_left;
}

static inline int64_t skf_part_portable(const uint8_t *bins, const uint8_t *mask, int32_t *rows,
                                        int64_t n, int32_t *right) {
    return skf_part_from(bins, mask, rows, n, right, 0, 0);
}

/* For each byte, the places of its set bits. */
static int32_t skf_set_bits[256][8];

static inline void skf_list_set_bits(void) {
    for (int byte = 0; byte < 256; byte++)
        for (int bit = 0, n = 0; bit < 8; bit++)
            if (byte >> bit & 1) skf_set_bits[byte][n++] = bit;
}

#if SKF_X86
SKF_AVX2 static inline int64_t skf_part_avx2(const uint8_t *bins, const uint8_t *mask,
                                             int32_t *rows, int64_t n, int32_t *right) {
    int64_t i = 0, n_left = 0;
    unsigned lefts[32];
    while (i + 8 <= n) {
        /* All the sides of a stretch come first, or reading rows would wait for writing them. */
        const int64_t n_eights = (n - i) / 8 < 32 ? (n - i) / 8 : 32;
        for (int64_t j = 0; j < n_eights; j++) {
            const int32_t *eight = rows + i + 8 * j;
            unsigned bits = 0;
            skf_prefetch(bins + eight[0] + 2048); /* the rows rise */
            for (int k = 7; k >= 0; k--) bits = 2 * bits + mask[bins[eight[k]]];
            lefts[j] = bits;
        }
        for (int64_t j = 0; j < n_eights; j++, i += 8) {
            __m256i eight = _mm256_loadu_si256((const __m256i *)(rows + i));
            __m256i to_left = _mm256_loadu_si256((const __m256i *)skf_set_bits[lefts[j]]);
            __m256i to_right = _mm256_loadu_si256((const __m256i *)skf_set_bits[lefts[j] ^ 255]);
            to_left = _mm256_permutevar8x32_epi32(eight, to_left);
            to_right = _mm256_permutevar8x32_epi32(eight, to_right);
            _mm256_storeu_si256((__m256i *)(rows + n_left), to_left);
            _mm256_storeu_si256((__m256i *)(right + i - n_left), to_right);
            n_left += _mm_popcnt_u32(lefts[j]);
        }
    }
    return skf_part_from(bins, mask, rows, n, right, i, n_left);
}
#else
#define skf_part_avx2 skf_part_portable
#endif

#endif
