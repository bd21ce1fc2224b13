/* Holds each operation of common/vectors.h against plain C, on awkward values and random ones.
 * .ci/headers runs it. The kernels that are made of these operations are tested from Python. */
#ifndef V

#include <math.h>
#include <stdio.h>

#include "common/vectors.h"

#define N_TRIALS 20000
#define MOST_RESULTS 80

typedef struct {
    const char *names[MOST_RESULTS];
    uint8_t bytes[MOST_RESULTS][32];
    int n;
} results;

#define SKF_ROUTINES "vectors.c"
#include "common/each_path.h"

static uint32_t draw(void) {
    static uint64_t state;
    state = state * 0xD1342543DE82EF95ULL + 1;
    return (uint32_t)(state >> 32);
}

/* 32 bytes, of doubles, floats, small integers or any bits. */
static void fill(void *to, int kind) {
    const double awkward[16] = {0,  -0.0, 1,      -1,      -0.5,  31,    31.5, 32,
                                64, NAN,  0x1p31, -0x1p31, 1e-40, 1e300, 0.1,  -INFINITY};
    double doubles[4];
    float floats[8];
    uint32_t integers[8];
    for (int j = 0; j < 8; j++) {
        floats[j] = (float)(doubles[j / 2] = awkward[draw() % 16]);
        integers[j] = kind == 2 ? draw() % 300 - 20 : draw();
    }
    memcpy(to, kind == 0 ? (void *)doubles : kind == 1 ? (void *)floats : (void *)integers, 32);
}

int main(void) {
    for (int trial = 0; trial < N_TRIALS; trial++) {
        double a[4], b[4];
        fill(a, trial % 4), fill(b, trial % 4);
        results expected = {0};
        SKF_CALL(try_all, SKF_PLAIN, a, b, &expected);
        for (int path = SKF_V128; path <= skf_best_path(); path++) {
            results found = {0};
            SKF_CALL(try_all, path, a, b, &found);
            for (int i = 0; i < expected.n; i++) {
                if (!memcmp(found.bytes[i], expected.bytes[i], 32)) continue;
                printf("%s differs on path %d, in trial %d.\n", expected.names[i], path, trial);
                return 1;
            }
        }
    }
    printf("The operations agree on %d paths.\n", skf_best_path() + 1);
    return 0;
}

#else

#define KEEP(name, result) (out->names[out->n] = #name, V(store)(out->bytes[out->n++], result))
#define TRY(name, ...) KEEP(name, V(name)(__VA_ARGS__))
/* Which NaN arithmetic gives is left to the processor, so all are made alike. */
#define TRY_FLOAT(type, name, ...) KEEP(name, V(one_nan_##type)(V(name)(__VA_ARGS__)))
#define TRY_FLOATS(f)                                                                  \
    TRY_FLOAT(f, add_##f, a, b), TRY_FLOAT(f, sub_##f, a, b), TRY_FLOAT(f, mul_##f, a, b), \
    TRY_FLOAT(f, div_##f, a, b), TRY(min_##f, a, b), TRY(max_##f, a, b),               \
    TRY(below_##f, a, b), TRY(at_most_##f, a, b)

SKF_STEP V(vector) V(one_nan_f32)(V(vector) a) { return V(both)(a, V(at_most_f32)(a, a)); }
SKF_STEP V(vector) V(one_nan_f64)(V(vector) a) { return V(both)(a, V(at_most_f64)(a, a)); }

SKF_ROUTINE void V(try_all)(const double *first, const double *second, results *out) {
    const V(vector) a = V(load)(first), b = V(load)(second);
    const V(vector) mask = V(below_f32)(a, b), wide_mask = V(below_s64)(a, b);
    const ptrdiff_t places[8] = {3, 0, 0, 2, 7, 4, 6, 1};
    const unsigned bits = V(bits_of_mask)(mask);
    float floats[8];
    V(store)(floats, a);

    TRY(both, a, b), TRY(either, a, b), TRY(xor, a, b), TRY(without, a, b);
    TRY(where, mask, a, b), TRY(where, wide_mask, a, b);
    TRY_FLOATS(f32), TRY_FLOATS(f64), TRY(differ_f32, a, b), TRY(abs_f64, a);
    TRY(floats_of_s32, a), TRY(truncated_f32, a), TRY(shift_left_each_u32, b, a);
    TRY(shift_left_each_u32, V(xor)(b, V(all_u32)(~0u)), a), TRY(below_s32, a, b);
    TRY(add_u32, a, b), TRY(sub_u32, a, b), TRY(mul_u32, a, b), TRY(equal_u32, a, b);
    TRY(add_u64, a, b), TRY(below_s64, a, b), TRY(firsts_u64, a, b), TRY(seconds_u64, a, b);
    TRY(shift_right_u32, a, bits % 32), TRY(shift_right_u64, a, bits % 64);
    TRY(shift_left_u64, a, bits % 64), TRY(middle_swapped_u64, a);
    TRY(shift_left_u32, a, bits % 32), TRY(equal_u8, a, b);
    TRY(looked_up_u8, a, V(both)(b, V(all_u32)(0x8F0F8F0F))), TRY(packed_masks, mask, wide_mask);
    TRY(joined, V(add_halves_u64)(V(half_of)(a, 1), V(load_half)(second)), V(half_of)(b, 0));
    TRY(gathered_f32, floats, places), TRY(gathered_f64, first, places);
    TRY_FLOAT(f32, narrowed_f64, a, b), TRY(narrowed_u64, a, b);
    TRY_FLOAT(f64, widened_f32, a, 0), TRY_FLOAT(f64, widened_f32, a, 1);
    TRY(all_u32, V(bits_of_bytes)(V(equal_u8)(a, b))), TRY(twice, first);
    TRY(mask_of_bits, bits), TRY(all_u32, V(count_bits)(bits));
    TRY(all_u64, V(count_lanes)(V(packed_masks)(mask, wide_mask)));
    TRY(all_f32, V(greatest_f32)(V(floats_of_s32)(a)));
    TRY(all_f64, V(greatest_f64)(V(widened_f32)(V(floats_of_s32)(a), 0)));
}

#endif
