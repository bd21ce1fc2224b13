/* Part rows by their bins in one dense feature, without a branch. */
#ifndef SKF_PARTITION_H
#define SKF_PARTITION_H

#include "common/sides.h"

#define SKF_STRETCH 256 /* rows whose sides are all found before any is moved */

/* to[j] = from[places[j]]. Loads are the limit, so two places are read at once. Without `volatile`
 * a compiler would join the bytes by shifts, which is slower than storing each. */
SKF_INLINE void skf_gather_eight(const uint8_t *from, const int32_t *places, volatile uint8_t *to) {
    for (int j = 0; j < 8; j += 2) {
        uint64_t two;
        memcpy(&two, places + j, 8);
        to[j + SKF_BIG_ENDIAN] = from[(uint32_t)two];
        to[j + 1 - SKF_BIG_ENDIAN] = from[two >> 32];
    }
}

/* Bits 8 j to 8 j + 7 of some words. */
SKF_INLINE unsigned skf_byte_of(const uint32_t *words, int64_t j) {
    return ((const uint8_t *)words)[j ^ 3 * SKF_BIG_ENDIAN];
}

/* Turn a byte for each of `n` bins, 0 or 1, into a `set` (OUT) of 256 bits. */
static inline void skf_set_of(const uint8_t *mask, int64_t n, uint8_t *set) {
    memset(set, 0, 32);
    for (int64_t i = 0; i < n / 8; i++) set[i] = (uint8_t)skf_bit_of_each(mask + 8 * i, 0);
    for (int64_t i = n & -8; i < n; i++) set[i >> 3] |= (uint8_t)(mask[i] << (i & 7));
}

#define SKF_ROUTINES "boosting/partition.h"
#include "common/each_path.h"
#define skf_part(path, ...) SKF_CALL(part_rows, path, __VA_ARGS__)

#elif defined(V)

/* Bit j is set if the jth of 32 bins is in a set of 256 bits. */
SKF_STEP uint32_t V(bins_in_set)(V(vector) bins, const uint8_t *set) {
    static const uint8_t powers[16] = {1, 2, 4, 8, 16, 32, 64, 128};
    const V(vector) top = V(all_u32)(0x80808080);
    V(vector) place = V(both)(V(shift_right_u32)(bins, 3), V(all_u32)(0x0F0F0F0F));
    place = V(either)(place, V(both)(bins, top));
    const V(vector) low = V(looked_up_u8)(V(twice)(set), place);
    const V(vector) high = V(looked_up_u8)(V(twice)(set + 16), V(xor)(place, top));
    const V(vector) bit = V(looked_up_u8)(V(twice)(powers), V(both)(bins, V(all_u32)(0x07070707)));
    return V(bits_of_bytes)(V(equal_u8)(V(both)(V(either)(low, high), bit), bit));
}

/* A row goes left if its bin is in the set. Those rows stay in `rows`, in their order, and the
 * others go to `right`. Returns how many went left. The rows rise, and 32 bins follow the last. */
SKF_ROUTINE int64_t V(part_rows)(const uint8_t *bins, const uint8_t *set, int32_t *rows, int64_t n,
                                 int32_t *right) {
    uint8_t gathered[SKF_STRETCH] = {0};
    uint32_t lefts[SKF_STRETCH / 32];
    int64_t i = 0, n_left = 0;
    while (i + 8 <= n) {
        const int64_t length = n - i < SKF_STRETCH ? (n - i) & -8 : SKF_STRETCH;
        const int is_run = rows[i + length - 1] - rows[i] == length - 1;
        const uint8_t *found = is_run ? bins + rows[i] : gathered;
        for (int64_t j = 0; j < length && !is_run; j += 8) {
            skf_prefetch(bins + rows[i + j] + 2048);
            skf_gather_eight(bins, rows + i + j, gathered + j);
        }
        for (int64_t j = 0; j < length; j += 32)
            lefts[j / 32] = V(bins_in_set)(V(load)(found + j), set);
        for (int64_t j = 0; j < length / 8; j++, i += 8)
            n_left += V(move_eight)(rows + i, skf_byte_of(lefts, j), rows + n_left,
                                    right + i - n_left);
    }
    for (; i < n; i++) {
        const int32_t row = rows[i];
        rows[n_left] = right[i - n_left] = row;
        n_left += set[bins[row] >> 3] >> (bins[row] & 7) & 1;
    }
    return n_left;
}

#endif
