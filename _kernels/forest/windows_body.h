/* The vector steps of windows.h, which reads this file once for each path. */

#define LANES V(vector) /* of eight float32, one for each candidate of a window */

/* The bit of a level's code, and no bit for NaN. */
SKF_STEP LANES V(level_bit)(LANES codes) {
    return V(shift_left_each_u32)(V(all_u32)(1), V(truncated_f32)(codes));
}

/* 32 random bits for each lane: a hash of the seed times the lane's own odd number. */
SKF_STEP LANES V(random)(uint32_t seed) {
    static const uint32_t odd[8] = {0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F,
                                    0x165667B1, 0xD3A2646D, 0xFD7046C5, 0xB55A4F09};
    LANES a = V(mul_u32)(V(all_u32)(seed), V(load)(odd));
    return V(mul_u32)(V(xor)(a, V(shift_right_u32)(a, 15)), V(all_u32)(0x2C1B3C6D));
}

/* Random bits as a number from 0 up to 1. */
SKF_STEP LANES V(unit)(LANES random) {
    return V(mul_f32)(V(floats_of_s32)(V(shift_right_u32)(random, 8)), V(all_f32)(1.0f / 16777216));
}

SKF_STEP LANES V(tell_apart)(LANES a, LANES b, int is_plain) {
    LANES differ = V(differ_f32)(a, b);
    return is_plain ? differ : V(without)(differ, V(both)(V(is_nan_f32)(a), V(is_nan_f32)(b)));
}

/* Send the level of each of a few rows with whichever row of the lane's pair is nearer in target.
   A wholly random set would be of less use. */
SKF_STEP LANES V(group_levels)(const skf_search *s, uint64_t *state, const uint32_t *pairs,
                             LANES has_first_pair, int32_t first, LANES levels) {
    uint32_t n = s->n_rows, row = skf_below(state, n), step = 1 + (n - 1) / SKF_GROUPING_ROWS;
    for (uint32_t passed = 0; passed < n; passed += step) {
        LANES bit = V(level_bit)(V(load)(s->cells[row] + first));
        LANES near = V(where)(has_first_pair, V(all_u32)(0u - skf_is_near(s, row, pairs)),
                              V(all_u32)(0u - skf_is_near(s, row, pairs + 2)));
        levels = V(either)(V(without)(levels, bit), V(both)(bit, near));
        row += step, row -= row >= n ? n : 0;
    }
    return levels;
}

/* Random splits between the cells of two pairs of rows. Each lane takes a pair that differs in it.
   Returns the lanes that found one. */
SKF_STEP unsigned V(draw_window)(const skf_search *s, uint64_t *state, const uint32_t *pairs,
                               int32_t first, skf_window *window, int is_plain) {
    LANES a = V(load)(s->cells[pairs[0]] + first), b = V(load)(s->cells[pairs[1]] + first);
    LANES c = V(load)(s->cells[pairs[2]] + first), d = V(load)(s->cells[pairs[3]] + first);
    LANES one = V(tell_apart)(a, b, is_plain), other = V(tell_apart)(c, d, is_plain);
    unsigned live = V(bits_of_mask)(V(either)(one, other));
    if (!live) return 0;
    one = V(without)(one, V(both)(other, V(mask_of_bits)(0xAA)));
    a = V(where)(one, a, c), b = V(where)(one, b, d);

    LANES random = V(random)(skf_draw(state)), low = V(min_f32)(a, b), high = V(max_f32)(a, b);
    LANES threshold = V(add_f32)(low, V(mul_f32)(V(sub_f32)(high, low), V(unit)(random)));
    threshold = V(where)(V(below_f32)(threshold, high), threshold, low); /* rounding, or infinity */
    if (!is_plain) { /* Against a missing value, a known one goes left, with some or all others. */
        LANES has_gap = V(either)(V(is_nan_f32)(a), V(is_nan_f32)(b));
        LANES coin = V(mask_of_bits)(skf_draw(state) >> 24);
        LANES known = V(where)(V(is_nan_f32)(a), b, a);
        b = V(either)(b, has_gap), a = known; /* a mask is a NaN */
        threshold = V(where)(has_gap, V(where)(coin, V(all_f32)(INFINITY), a), threshold);
        LANES levels = V(xor)(random, V(shift_right_u32)(random, 16));
        if (s->n_rows > 2 && V(bits_of_mask)(V(load)(s->is_level + first)) & live)
            levels = V(group_levels)(s, state, pairs, one, first, levels);
        V(store)(window->levels, V(without)(V(either)(levels, V(level_bit)(a)), V(level_bit)(b)));
        V(store)(window->missing_left, V(without)(coin, has_gap));
    }
    V(store)(window->threshold, threshold);
    window->first = first;
    return live;
}

/* Draw windows until they have `wanted` live lanes, and return how many windows. */
SKF_STEP int V(draw)(skf_search *s, int is_plain) {
    uint64_t state = s->state;
    uint32_t n_places = s->n_places, n_usable = s->n_usable;
    uint32_t start = skf_below(&state, n_places), offset = 0;
    int n_windows = 0, n_live = 0;
    for (int tries = 0; tries < s->most_windows && n_live < s->wanted; tries++) {
        uint32_t pairs[4] = {0, 1, 0, 1};
        skf_window *window = s->windows + n_windows;
        unsigned live = 0;
        if (s->n_rows > 2) skf_pair(s, &state, pairs), skf_pair(s, &state, pairs + 2);
        /* Columns in which the pairs tie are passed over, as most of a one-hot code's are. */
        for (uint32_t passed = 0; !live && passed < n_usable; passed += 8) {
            uint32_t first = start + offset;
            first -= first >= n_places ? n_places : 0;
            live = V(draw_window)(s, &state, pairs, first, window, is_plain);
            if (n_usable < n_places) {
                live &= n_usable - offset < 8 ? (1u << (n_usable - offset)) - 1 : 255;
                offset = offset + 8 < n_usable ? offset + 8 : 0;
            } else if (n_places >= 8) {
                offset += 8, offset -= offset >= n_places ? n_places : 0;
            } else {
                offset = (offset + 8) % n_places;
            }
        }
        for (n_live += V(count_bits)(live); n_live > s->most; n_live--)
            live &= ~(1u << (63 - skf_leading_zeros(live)));
        window->live = live;
        n_windows += live != 0;
    }
    s->state = state;
    return n_windows;
}

typedef struct {
    LANES threshold, levels, missing_left, is_level;
    ptrdiff_t first;
} V(test);

SKF_STEP V(test) V(test_of)(const skf_search *s, const skf_window *window, int is_plain) {
    V(test) test;
    test.first = window->first;
    test.threshold = test.levels = test.missing_left = test.is_level = V(load)(window->threshold);
    if (!is_plain) {
        test.is_level = V(load)(s->is_level + window->first);
        test.levels = V(both)(V(load)(window->levels), test.is_level);
        test.missing_left = V(load)(window->missing_left);
        test.threshold = V(either)(test.threshold, test.is_level); /* NaN, which nothing is below */
    }
    return test;
}

/* The mask of the lanes where a row goes left. */
SKF_STEP LANES V(goes_left)(const V(test) * test, const float *cells, int is_plain) {
    LANES x = V(load)(cells + test->first), left = V(at_most_f32)(x, test->threshold);
    if (is_plain) return left;
    LANES outside = V(is_zero_u32)(V(both)(V(level_bit)(x), test->levels));
    left = V(either)(left, V(without)(test->is_level, outside));
    return V(either)(left, V(both)(V(is_nan_f32)(x), test->missing_left));
}

/* Two lines of `left` (OUT): the sums of two amounts over the rows on the left of each lane. */
SKF_STEP void V(add_lines)(const skf_search *s, const V(test) * tests, const float *first,
                         const float *second, float *left, int is_plain) {
    LANES a0 = V(zeros)(), a1 = a0, b0 = a0, b1 = a0;
    const float **cells = s->cells;
    for (ptrdiff_t i = 0, n = s->n_rows; i < n; i++) {
        LANES left0 = V(goes_left)(tests, cells[i], is_plain), a = V(all_f32)(first[i]);
        LANES left1 = V(goes_left)(tests + 1, cells[i], is_plain), b = V(all_f32)(second[i]);
        a0 = V(add_f32)(a0, V(both)(left0, a)), a1 = V(add_f32)(a1, V(both)(left1, a));
        b0 = V(add_f32)(b0, V(both)(left0, b)), b1 = V(add_f32)(b1, V(both)(left1, b));
    }
    V(store)(left, a0), V(store)(left + 8, a1), V(store)(left + 16, b0), V(store)(left + 24, b1);
}

/* The running sum of the weights on the left. Each class's line keeps its value after the class's
   last row, so the loop has no branch on the class. */
SKF_STEP void V(add_classes)(const skf_search *s, const V(test) * tests, int is_plain) {
    LANES sum0 = V(zeros)(), sum1 = sum0;
    const float **cells = s->cells, *weight = s->amount[0];
    const int32_t *line = s->line;
    float *left = s->left;
    for (ptrdiff_t i = 0, n = s->n_rows; i < n; i++) {
        LANES w = V(all_f32)(weight[i]);
        float *to = left + 16 * (ptrdiff_t)line[i];
        sum0 = V(add_f32)(sum0, V(both)(V(goes_left)(tests, cells[i], is_plain), w));
        sum1 = V(add_f32)(sum1, V(both)(V(goes_left)(tests + 1, cells[i], is_plain), w));
        V(store)(to, sum0), V(store)(to + 8, sum1);
    }
    V(store)(left, sum0), V(store)(left + 8, sum1);
}

/* The gains of `squared_gains` in count.h, or -1 where a lane is not live or not allowed. */
SKF_STEP LANES V(gains)(const skf_search *s, const float *left, LANES allowed, skf_window *window) {
    LANES zero = V(zeros)(), gain = zero, before = zero, w_left = V(load)(left);
    LANES w = V(all_f32)(s->total[0]), product = V(mul_f32)(w_left, V(sub_f32)(w, w_left));
    if (s->entropy) {
        skf_entropy_gains(s, left, window);
        gain = V(load)(window->gain);
    } else {
        LANES share = V(div_f32)(w_left, w);
        for (uint32_t k = 1; k < s->n_lines; k++) {
            LANES expected = V(mul_f32)(share, V(all_f32)(s->total[k]));
            LANES running = V(sub_f32)(V(load)(left + 16 * k), expected);
            LANES excess = V(sub_f32)(running, before);
            gain = V(add_f32)(gain, V(mul_f32)(excess, excess));
            before = s->classifying ? running : zero;
        }
        gain = V(mul_f32)(V(div_f32)(gain, product), w);
    }
    gain = V(both)(V(below_f32)(zero, product), V(max_f32)(gain, zero));
    gain = V(where)(V(both)(allowed, V(mask_of_bits)(window->live)), gain, V(all_f32)(-1));
    V(store)(window->gain, gain), V(store)(window->weight, w_left);
    return gain;
}

/* Fill in the gains of two windows, which may be the same one, and return the greater by lane. */
SKF_STEP LANES V(score)(const skf_search *s, skf_window *one, skf_window *other, int is_plain) {
    V(test) tests[2] = {V(test_of)(s, one, is_plain), V(test_of)(s, other, is_plain)};
    LANES allowed[2] = {V(mask_of_bits)(255), V(mask_of_bits)(255)};
    if (s->least > 1) {
        LANES least = V(all_f32)(s->least), most = V(all_f32)((float)s->n_rows - s->least);
        V(add_lines)(s, tests, s->ones, s->ones, s->left, is_plain);
        for (int i = 0; i < 2; i++) {
            LANES count = V(load)(s->left + 8 * i);
            allowed[i] = V(both)(V(at_most_f32)(least, count), V(at_most_f32)(count, most));
        }
    }
    if (s->classifying) {
        V(add_classes)(s, tests, is_plain);
    } else {
        for (uint32_t k = 0; k < s->n_lines; k += 2) {
            const float *second = s->amount[k + 1 < s->n_lines ? k + 1 : k];
            V(add_lines)(s, tests, s->amount[k], second, s->left + 16 * k, is_plain);
        }
    }
    LANES gain = V(gains)(s, s->left, allowed[0], one);
    return V(max_f32)(gain, V(gains)(s, s->left + 8, allowed[1], other));
}

SKF_STEP int V(search_as)(skf_search *s, int is_plain) {
    int n_windows = V(draw)(s, is_plain), best = -1;
    LANES most = V(zeros)();
    for (int i = 0; i < n_windows; i += 2) {
        skf_window *one = s->windows + i;
        most = V(max_f32)(most, V(score)(s, one, one + (i + 1 < n_windows), is_plain));
    }
    most = V(all_f32)(V(greatest_f32)(most));
    for (int i = n_windows - 1; i >= 0; i--) {
        unsigned found = V(bits_of_mask)(V(at_most_f32)(most, V(load)(s->windows[i].gain)));
        best += (8 * i + skf_trailing_zeros(found | 256) - best) & -(found != 0);
    }
    return best;
}

/* Draw and score a leaf's candidates. Returns 8 * window + lane for the first best, or -1. */
SKF_ROUTINE int V(search)(skf_search *s) {
    return s->is_plain ? V(search_as)(s, 1) : V(search_as)(s, 0);
}

/* Score `windows[0]` (IN and OUT) with missing values on the right, and a copy of it in
   `windows[1]` (OUT) with them on the left. */
SKF_ROUTINE void V(place_missing)(skf_search *s) {
    s->windows[1] = s->windows[0];
    V(store)(s->windows[0].missing_left, V(mask_of_bits)(0));
    V(store)(s->windows[1].missing_left, V(mask_of_bits)(255));
    V(score)(s, s->windows, s->windows + 1, 0);
}

#undef LANES
