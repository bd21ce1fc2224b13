/* The vector steps of sweep.pyx. A plane is one signed byte for each of SKF_SWEPT rows. */
#ifndef SKF_SWEEP_H
#define SKF_SWEEP_H

#include "common/vectors.h"

#define SKF_SWEPT 256

typedef struct {
    int32_t plane[2];    /* [are values missing]: rows whose byte exceeds `bin` pass the split */
    uint32_t bin;        /* four copies of a byte, as `rank` is, to broadcast cheaply */
    uint32_t rank;       /* of the first leaf to the right, within a run of 255 splits */
    int32_t right_turns; /* on the way from the root */
} skf_split;

typedef struct {
    int32_t codes;    /* a plane of places in `left`, followed by a plane of bits */
    int32_t plane;    /* OUT: 0 for the rows in the set, and above 0 for the others */
    int32_t earlier;  /* 1 if an earlier part of the same set has written `plane` */
    uint8_t left[16]; /* a bit for each of 64 levels, then a byte for missing values */
} skf_set_part;

/* The rows in hand. Steps run on to the end of a vector of 32, where any bytes do no harm. */
typedef struct {
    ptrdiff_t n_rows;
    int missing;    /* 1 if some value is */
    int8_t *planes;
    int8_t *passed; /* a plane for each count of right turns, of which the first is all ones */
} skf_block;

#define SKF_RUN_SPLITS 255 /* as many as a byte can rank */
#define SKF_PLANE(planes, i) ((planes) + (size_t)(i) * SKF_SWEPT)

/* plane[row] (OUT) = the number of edges below the row's value, less 128. The edges rise, and are
 * padded with infinity to 256. `index` holds every 16th of them, and they follow it. */
#define SKF_BIN(type)                                                                          \
    SKF_ROUTINE void V(bin_##type)(const type *restrict x, ptrdiff_t stride, ptrdiff_t n,      \
                                   const type *restrict index, int n_edges,                    \
                                   int8_t *restrict plane) {                                   \
        const type *edges = index + 16;                                                        \
        if (n_edges == 1) {                                                                    \
            for (ptrdiff_t i = 0; i < n; i++) plane[i] = (x[i * stride] > edges[0]) - 128;     \
        } else if (n_edges < 16) {                                                             \
            for (ptrdiff_t i = 0; i < n; i++)                                                  \
                plane[i] = V(edges_below_##type)(edges, x[i * stride]) - 128;                  \
        } else {                                                                               \
            uint8_t first[SKF_SWEPT];                                                          \
            for (ptrdiff_t i = 0; i < n; i++)                                                  \
                first[i] = 16 * V(edges_below_##type)(index, x[i * stride]);                   \
            for (ptrdiff_t i = 0; i < n; i++)                                                  \
                plane[i] =                                                                     \
                    first[i] + V(edges_below_##type)(edges + first[i], x[i * stride]) - 128;   \
        }                                                                                      \
    }

#define SKF_ROUTINES "predict/sweep.h"
#include "common/each_path.h"
#define skf_bin_float(path, ...) SKF_CALL(bin_float, path, __VA_ARGS__)
#define skf_bin_double(path, ...) SKF_CALL(bin_double, path, __VA_ARGS__)
#define skf_test_sets(path, ...) SKF_CALL(test_sets, path, __VA_ARGS__)
#define skf_add_tree(path, ...) SKF_CALL(add_tree, path, __VA_ARGS__)

#elif defined(V)

/* How many of 16 edges lie below x; none if it is NaN. */
SKF_STEP int V(edges_below_float)(const float *edges, float x) {
    V(vector) below[2];
    for (int i = 0; i < 2; i++) below[i] = V(below_f32)(V(load)(edges + 8 * i), V(all_f32)(x));
    return (int)V(count_lanes)(V(packed_masks)(below[0], below[1]));
}

SKF_STEP int V(edges_below_double)(const double *edges, double x) {
    V(vector) below[4];
    for (int i = 0; i < 4; i++) below[i] = V(below_f64)(V(load)(edges + 4 * i), V(all_f64)(x));
    return (int)V(count_lanes)(V(packed_masks)(V(packed_masks)(below[0], below[1]),
                                               V(packed_masks)(below[2], below[3])));
}

SKF_BIN(float)
SKF_BIN(double)

SKF_ROUTINE void V(test_sets)(const skf_set_part *parts, ptrdiff_t n_parts, skf_block block) {
    const V(vector) ones = V(all_u32)(0x01010101);
    for (const skf_set_part *part = parts; part < parts + n_parts; part++) {
        const V(vector) left = V(joined)(V(load_half)(part->left), V(load_half)(part->left));
        const int8_t *places = SKF_PLANE(block.planes, part->codes), *bits = places + SKF_SWEPT;
        int8_t *out = SKF_PLANE(block.planes, part->plane);
        const int earlier = part->earlier;
        for (ptrdiff_t i = 0; i < block.n_rows; i += 32) {
            V(vector) hit = V(both)(V(looked_up_u8)(left, V(load)(places + i)), V(load)(bits + i));
            V(vector) outside = V(equal_u8)(hit, V(zeros)());
            V(store)(out + i, V(both)(outside, earlier ? V(load)(out + i) : ones));
        }
    }
}

/* `rank_rows` for so many rows from `start`, which is a constant. */
SKF_STEP void V(rank_some)(int n_rows, ptrdiff_t start, const skf_split *splits, ptrdiff_t n_splits,
                           skf_block block, uint8_t *ranks) {
    V(vector) last[SKF_SWEPT / 32];
    for (int v = 0; v < n_rows / 32; v++) last[v] = V(zeros)();
    for (const skf_split *split = splits; split < splits + n_splits; split++) {
        const V(vector) bin = V(all_u32)(split->bin), rank = V(all_u32)(split->rank);
        const int8_t *x = SKF_PLANE(block.planes + start, split->plane[block.missing]);
        int8_t *above = SKF_PLANE(block.passed + start, split->right_turns);
        for (int v = 0; v < n_rows / 32; v++) {
            V(vector) passes = V(below_s8)(bin, V(load)(x + 32 * v));
            passes = V(both)(passes, V(load)(above + 32 * v));
            V(store)(above + SKF_SWEPT + 32 * v, passes);
            last[v] = V(max_u8)(last[v], V(both)(passes, rank));
        }
    }
    for (int v = 0; v < n_rows / 32; v++) V(store)(ranks + start + 32 * v, last[v]);
}

/* ranks[row] (OUT) = the rank of the last split of a run that the row passes along with every
 * right turn above it, or 0. Splits come from left to right, so the row's leaf follows that one. */
SKF_ROUTINE void V(rank_rows)(const skf_split *splits, ptrdiff_t n_splits, skf_block block,
                              uint8_t *ranks) {
    const int most = SKF_PATH == SKF_AVX2 ? 256 : 128; /* rows that eight registers hold */
    for (ptrdiff_t start = 0; start < block.n_rows; start += most) {
        const ptrdiff_t left = block.n_rows - start;
        if (left <= 32) V(rank_some)(32, start, splits, n_splits, block, ranks);
        else if (left <= 64) V(rank_some)(64, start, splits, n_splits, block, ranks);
        else if (left <= 128) V(rank_some)(128, start, splits, n_splits, block, ranks);
        else V(rank_some)(most, start, splits, n_splits, block, ranks);
    }
}

/* sums[row] (IN, OUT) += values[ranks[row]]. */
SKF_STEP void V(add_ranked)(const double *values, const uint8_t *ranks, ptrdiff_t n_rows,
                            double *sums) {
    for (ptrdiff_t i = 0; i < n_rows; i += 8) {
        const uint64_t eight = skf_eight_bytes(ranks + i);
        ptrdiff_t places[8];
        for (int j = 0; j < 8; j++) places[j] = eight >> 8 * j & 255;
        for (int j = 0; j < 8; j += 4) {
            V(vector) found = V(gathered_f64)(values, places + j);
            V(store)(sums + i + j, V(add_f64)(V(load)(sums + i + j), found));
        }
    }
}

/* sums[output][row] (IN, OUT) += values[output][the place from the left of the row's leaf]. */
SKF_ROUTINE void V(add_tree)(const skf_split *splits, ptrdiff_t n_splits, const double *values,
                             ptrdiff_t n_outputs, skf_block block, double *sums) {
    uint8_t ranks[SKF_SWEPT];
    if (n_splits <= SKF_RUN_SPLITS) {
        V(rank_rows)(splits, n_splits, block, ranks);
        for (ptrdiff_t k = 0; k < n_outputs; k++)
            V(add_ranked)(values + k * (n_splits + 1), ranks, block.n_rows, sums + k * SKF_SWEPT);
        return;
    }
    int32_t leaves[SKF_SWEPT] = {0};
    for (int32_t first = 0; first < n_splits; first += SKF_RUN_SPLITS) {
        const ptrdiff_t left = n_splits - first;
        V(rank_rows)(splits + first, left < SKF_RUN_SPLITS ? left : SKF_RUN_SPLITS, block, ranks);
        for (ptrdiff_t i = 0; i < block.n_rows; i++)
            leaves[i] = ranks[i] ? first + ranks[i] : leaves[i];
    }
    for (ptrdiff_t k = 0; k < n_outputs; k++, values += n_splits + 1, sums += SKF_SWEPT)
        for (ptrdiff_t i = 0; i < block.n_rows; i++) sums[i] += values[leaves[i]];
}

#endif
