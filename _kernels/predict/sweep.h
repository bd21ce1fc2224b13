/* The vector steps of sweep.pyx, on a block of SKF_SWEPT rows.
 *
 * A *plane* is a byte for each row. A *slice* is a bit for each, and so one vector: row r is bit
 * r / 32 of its byte r % 32, which makes eight slices the transpose of a plane. */
#ifndef SKF_SWEEP_H
#define SKF_SWEEP_H

#include "common/vectors.h"

#define SKF_SWEPT 256
#define SKF_SLICE(slices, i) ((slices) + (size_t)(i) * 32)

/* A tree's leaves are ranked from the left, and its *mark* i is the slice of the rows whose leaf
 * has rank i or more. Each split makes one mark from the two that bound its own leaves. */
typedef struct {
    uint32_t test;  /* where the slice of the rows that go right starts, in bytes */
    uint32_t gaps;  /* and that of the rows which join them because their value is missing */
    uint64_t marks; /* four times the rank, in 16 bits each: the mark made, the lower, the higher */
} skf_split;

typedef struct {
    int32_t codes;    /* a plane of places in `left`, followed by a plane of bits */
    int32_t slice;    /* OUT: the rows that are not in the set */
    int32_t earlier;  /* 1 if an earlier part of the same set has written `slice` */
    uint8_t left[16]; /* a bit for each of 64 levels, then a byte for missing values */
} skf_set_part;

/* The rows in hand. Steps run on past the last, where any bytes do no harm. */
typedef struct {
    ptrdiff_t n_rows;
    int missing; /* 1 if some value is */
    uint8_t *planes;
    uint8_t *slices;
    uint8_t *marks; /* room for eight more than the largest tree has leaves */
} skf_block;

#define SKF_ROUTINES "predict/sweep.h"
#include "common/each_path.h"
#define skf_test_edges(path, ...) SKF_CALL(test_edges, path, __VA_ARGS__)
#define skf_test_sets(path, ...) SKF_CALL(test_sets, path, __VA_ARGS__)
#define skf_add_tree(path, ...) SKF_CALL(add_tree, path, __VA_ARGS__)

#elif defined(V)

/* In each byte, swap bit i of vector j with bit j of vector i, for all i and j. */
SKF_STEP void V(transpose_bits)(V(vector) *eight) {
    static const uint32_t kept[3] = {0x55555555, 0x33333333, 0x0F0F0F0F};
    for (int stage = 0; stage < 3; stage++) {
        const int apart = 1 << stage;
        for (int pair = 0; pair < 4; pair++) {
            V(vector) *a = eight + pair + (pair & -apart), *b = a + apart;
            V(vector) change = V(xor)(V(shift_right_u32)(*a, apart), *b);
            change = V(both)(change, V(all_u32)(kept[stage]));
            *a = V(xor)(*a, V(shift_left_u32)(change, apart)), *b = V(xor)(*b, change);
        }
    }
}

/* above[t] (OUT) = the rows in which the number that four slices of bits make exceeds t.
 * That is found for the lowest bit, and then for each further one from those below it. */
SKF_STEP void V(compare_bits)(const V(vector) *bits, V(vector) *above) {
    above[0] = V(zeros)();
    for (int k = 0; k < 4; k++)
        for (int t = 0; t < 1 << k; t++) {
            above[t + (1 << k)] = V(both)(above[t], bits[k]);
            above[t] = V(either)(above[t], bits[k]);
        }
}

/* Slice t of `tests` (OUT) is the rows whose byte in `counts` exceeds t, for t < n_edges. */
SKF_ROUTINE void V(test_edges)(const uint8_t *counts, int n_edges, uint8_t *tests) {
    V(vector) bits[8], low[16], high[16], reached = V(all_u32)(~0u);
    for (int v = 0; v < 8; v++) bits[v] = V(load)(counts + 32 * v);
    V(transpose_bits)(bits);
    V(compare_bits)(bits, low), V(compare_bits)(bits + 4, high);
    for (int first = 0; first < n_edges; first += 16) {
        const V(vector) beyond = high[first / 16];
        for (int t = 0; t < 16 && first + t < n_edges; t++)
            V(store)(SKF_SLICE(tests, first + t), V(either)(beyond, V(both)(reached, low[t])));
        reached = beyond;
    }
}

SKF_ROUTINE void V(test_sets)(const skf_set_part *parts, ptrdiff_t n_parts, skf_block block) {
    for (const skf_set_part *part = parts; part < parts + n_parts; part++) {
        const V(vector) left = V(twice)(part->left);
        const uint8_t *places = block.planes + (size_t)part->codes * SKF_SWEPT;
        uint8_t *out = SKF_SLICE(block.slices, part->slice);
        V(vector) outside = V(zeros)(), bit = V(all_u32)(0x01010101);
        for (ptrdiff_t i = 0; i < block.n_rows; i += 32, bit = V(add_u32)(bit, bit)) {
            V(vector) hit = V(looked_up_u8)(left, V(load)(places + i));
            hit = V(both)(hit, V(load)(places + SKF_SWEPT + i));
            outside = V(either)(outside, V(both)(V(equal_u8)(hit, V(zeros)()), bit));
        }
        V(store)(out, part->earlier ? V(both)(outside, V(load)(out)) : outside);
    }
}

/* Make all of a tree's marks. Parents come before their children. `missing` is a constant. */
SKF_STEP void V(mark_rows)(int missing, const skf_split *splits, ptrdiff_t n_splits,
                           skf_block block) {
    V(store)(block.marks, V(all_u32)(~0u));
    for (int i = 1; i <= 8; i++) V(store)(SKF_SLICE(block.marks, n_splits + i), V(zeros)());
    for (const skf_split *split = splits; split < splits + n_splits; split++) {
        const uint64_t marks = split->marks;
        V(vector) right = V(load)(block.slices + split->test);
        if (missing) right = V(either)(right, V(load)(block.slices + split->gaps));
        right = V(both)(right, V(load)(block.marks + 8 * ((uint32_t)marks >> 16)));
        right = V(either)(right, V(load)(block.marks + 8 * (marks >> 32)));
        V(store)(block.marks + 8 * (marks & 0xFFFF), right);
    }
}

/* The sixteen slices (OUT) of the bits of the rows' ranks. Bit k changes at each mark whose number
 * is a multiple of 2^k. So the marks are joined by their numbers' lowest bit, and those in turn. */
SKF_STEP void V(rank_rows)(const uint8_t *marks, ptrdiff_t n_splits, int n_bits, V(vector) *bits) {
    V(vector) low[3] = {V(zeros)(), V(zeros)(), V(zeros)()};
    for (int k = 3; k < n_bits; k++) bits[k] = V(zeros)();
    for (ptrdiff_t i = 0; i < n_splits; i += 8, marks += 8 * 32) {
        for (int j = 1; j < 8; j++) {
            const int k = j & 1 ? 0 : j & 2 ? 1 : 2;
            low[k] = V(xor)(low[k], V(load)(SKF_SLICE(marks, j)));
        }
        V(vector) *high = bits + skf_trailing_zeros((uint64_t)i + 8);
        if (i + 8 <= n_splits) *high = V(xor)(*high, V(load)(SKF_SLICE(marks, 8)));
    }
    for (int k = n_bits - 2; k >= 3; k--) bits[k] = V(xor)(bits[k], bits[k + 1]);
    for (int k = 2; k >= 0; k--) bits[k] = V(xor)(low[k], bits[k + 1]);
}

/* Turn eight slices into a plane (OUT). */
SKF_STEP void V(store_plane)(const V(vector) *slices, uint8_t *plane) {
    V(vector) eight[8];
    for (int v = 0; v < 8; v++) eight[v] = slices[v];
    V(transpose_bits)(eight);
    for (int v = 0; v < 8; v++) V(store)(plane + 32 * v, eight[v]);
}

/* sums[row] (IN, OUT) += values[rank]. A rank's low byte is in `ranks`; if it `is_long`, which is
 * a constant, its high one is in the next plane. */
SKF_STEP void V(add_ranked)(int is_long, const double *values, const uint8_t *ranks,
                            ptrdiff_t n_rows, double *sums) {
    for (ptrdiff_t i = 0; i < n_rows; i += 8) {
        ptrdiff_t places[8];
        for (int j = 0; j < 8; j += 2) {
            const uint64_t two = skf_two_bytes(ranks + i + j);
            places[j] = two & 255, places[j + 1] = two >> 8;
        }
        for (int j = 0; j < 8 && is_long; j++) places[j] += ranks[SKF_SWEPT + i + j] << 8;
        for (int j = 0; j < 8; j += 4) {
            V(vector) found = V(gathered_f64)(values, places + j);
            V(store)(sums + i + j, V(add_f64)(V(load)(sums + i + j), found));
        }
    }
}

/* sums[output][row] (IN, OUT) += values[output][the rank of the row's leaf]. */
SKF_ROUTINE void V(add_tree)(const skf_split *splits, ptrdiff_t n_splits, const double *values,
                             ptrdiff_t n_outputs, skf_block block, double *sums) {
    V(vector) bits[16];
    SKF_ALIGNED(32) uint8_t ranks[2 * SKF_SWEPT];
    const int is_long = n_splits > 255;
    if (block.missing) V(mark_rows)(1, splits, n_splits, block);
    else V(mark_rows)(0, splits, n_splits, block);
    if (is_long) {
        V(rank_rows)(block.marks, n_splits, 16, bits);
        V(store_plane)(bits + 8, ranks + SKF_SWEPT);
    } else {
        V(rank_rows)(block.marks, n_splits, 8, bits);
    }
    V(store_plane)(bits, ranks);
    for (ptrdiff_t k = 0; k < n_outputs; k++, values += n_splits + 1, sums += SKF_SWEPT) {
        if (is_long) V(add_ranked)(1, values, ranks, block.n_rows, sums);
        else V(add_ranked)(0, values, ranks, block.n_rows, sums);
    }
}

#endif
