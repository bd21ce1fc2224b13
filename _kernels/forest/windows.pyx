"""Draw, count and choose in one step, for a leaf whose rows are all in hand and packed.

The candidates are those of candidates.pyx, each between two rows with unlike targets, and the
gains are those of choose.pyx. But they come in windows of eight neighbouring places, so that a row
is tested against eight with one comparison. Sums are float32: they only choose among candidates,
and the values of the nodes come from exact sums. Rows are kept in order of class, so one running
sum counts every class. The search itself is in windows.h.
"""

from libc.stdint cimport INT32_MAX

from .packed cimport read_copy
from .types cimport (
    LANES, PackedView, is_by_class, part, read_batch, read_rules, sample_of, weight_at
)
from ..common.cpu cimport simd_path
from ..common.tree cimport CATEGORICAL, MISSING_LEFT

import numpy as np

cdef extern from "forest/windows.h" nogil:
    int skf_search_windows(int path, Search* search)
    void skf_place_missing(int path, Search* search)

cdef enum:
    SAMPLES = 16  # times `split_after_samples`: the most rows that are scored here
    TRIES = 3  # windows drawn for each one that is wanted, since lanes are lost to ties


cdef inline Py_ssize_t most_windows(const Rules* rules, Py_ssize_t n_candidates) noexcept nogil:
    if rules.exact_candidates:  # under `max_features`, a window may have just one lane
        return TRIES * ((n_candidates - 1) // min(<Py_ssize_t>LANES, rules.max_features) + 1) + 1
    return TRIES * ((n_candidates - 1) // LANES + 1)


cdef void lay_out_windows(
    WindowBuffers* buffers, Arena* arena, const Batch* batch, const Rules* rules
) noexcept nogil:
    cdef Search* s = &buffers.search
    cdef const PackedView* packed = batch.packed
    cdef Py_ssize_t i, n = min(batch.table.n_rows, SAMPLES * rules.split_after_samples)
    cdef Py_ssize_t n_lines = 2 + rules.n_values, n_amounts = 1 if rules.classifying else n_lines
    cdef float* amounts = <float*>part(arena, n_amounts * n * sizeof(float))
    cdef float* ones = <float*>part(arena, n * sizeof(float))
    s.cells = <const float**>part(arena, n * sizeof(float*))
    s.amount = <float**>part(arena, n_amounts * sizeof(float*))
    s.total = <float*>part(arena, n_lines * sizeof(float))
    s.left = <float*>part(arena, n_lines * 2 * LANES * sizeof(float))
    s.line = <int32_t*>part(arena, n * sizeof(int32_t))
    s.line_end = <int32_t*>part(arena, n_lines * sizeof(int32_t))
    s.windows = <Window*>part(arena, most_windows(rules, rules.n_candidates_large) * sizeof(Window))
    if arena.memory == NULL:
        return
    for i in range(n_amounts):
        s.amount[i] = amounts + i * n
    for i in range(n):
        ones[i] = 1
    s.ones, s.key, s.line_end[0] = ones, s.amount[n_amounts - 1], 0
    s.is_level, s.is_plain = packed.is_level, packed.is_plain
    s.n_places, s.n_usable = packed.n_places, min(packed.n_places, rules.max_features)
    s.classifying, s.entropy = rules.classifying, rules.entropy
    buffers.most_rows, buffers.gain_unit = n, 1 / packed.unit[0]
    if not rules.classifying:
        buffers.gain_unit /= packed.unit[1] * packed.unit[1]


cdef inline void gather_classes(Search* s, const Batch* batch, Sample sample) noexcept nogil:
    cdef const float* packed = batch.packed.cells
    cdef const double* y = batch.y
    cdef const float** cells = s.cells
    cdef float* weights = s.amount[0]
    cdef float* totals = s.total
    cdef int32_t* lines = s.line
    cdef int32_t* line_end = s.line_end
    cdef Py_ssize_t i, row, line = 0, stride = batch.packed.stride
    cdef double code = -1, unit = batch.packed.unit[0]
    cdef float total = 0, weight = unit
    cdef bint is_weighted = sample.weight != NULL or not batch.unweighted
    for i in range(sample.n):
        row = sample.rows[i]
        line += y[row] > code
        code = y[row]
        if is_weighted:
            weight = weight_at(batch, sample, i) * unit
        total += weight
        cells[i], weights[i], lines[i] = packed + row * stride, weight, line
        totals[line], line_end[line] = total, i + 1
    totals[0], s.n_lines = total, line + 1


cdef inline void gather_outputs(
    Search* s, const Batch* batch, Sample sample, Py_ssize_t keyed_output
) noexcept nogil:
    """Targets are measured from the first row's, so that a large common offset costs no digits."""
    cdef const float* packed = batch.packed.cells
    cdef const float** cells = s.cells
    cdef const double* y
    cdef float* weights = s.amount[0]
    cdef float* key = <float*>s.key
    cdef float* amounts
    cdef Py_ssize_t i, k, row, n_targets = batch.n_targets, stride = batch.packed.stride
    cdef double origin, unit, weight_unit = batch.packed.unit[0]
    cdef float target, total, total_weight, weight = weight_unit
    cdef bint is_weighted = sample.weight != NULL or not batch.unweighted
    k = keyed_output
    for _ in range(n_targets):
        k = k + 1 if k + 1 < n_targets else 0  # the keyed output is the last to write the key
        y, amounts, total, total_weight = batch.y + k, s.amount[1 + k], 0, 0
        origin = y[sample.rows[0] * n_targets]
        unit = batch.packed.unit[1] * (1 if batch.scales == NULL else batch.scales[k])
        for i in range(sample.n):
            row = sample.rows[i]
            if is_weighted:
                weight = weight_at(batch, sample, i) * weight_unit
            target = (y[row * n_targets] - origin) * unit
            cells[i], weights[i] = packed + row * stride, weight
            key[i], amounts[i] = target, weight * target
            total += weight * target
            total_weight += weight
        s.total[0], s.total[1 + k] = total_weight, total
    s.n_lines = 1 + n_targets


cdef double search_windows(
    WindowBuffers* buffers, const Batch* batch, Sample sample, const Rules* rules,
    Py_ssize_t n_candidates, double least, uint64_t seed, Split* split,
) noexcept nogil:
    """The gain of the best `split` (OUT) that has `least` rows on each side, or -1."""
    cdef Search* s = &buffers.search
    cdef const PackedView* packed = batch.packed
    cdef int path = simd_path()
    cdef bint missing_left
    cdef Window* window
    cdef Py_ssize_t best, lane, place
    s.n_rows, s.least, s.state = sample.n, least, seed
    s.most_windows = most_windows(rules, n_candidates)
    if rules.exact_candidates:
        s.wanted = s.most = n_candidates
    else:
        s.wanted, s.most = n_candidates - n_candidates // 4, INT32_MAX
    if rules.classifying:
        gather_classes(s, batch, sample)
        if s.n_lines == 2:
            return -1
    else:
        gather_outputs(s, batch, sample, (seed & 0xFFFF) * batch.n_targets >> 16)
    best = skf_search_windows(path, s)
    if best < 0:
        return -1
    window, lane = s.windows + (best >> 3), best & 7
    place = window.first + lane
    missing_left = 2 * window.weight[lane] > s.total[0]  # the way most rows go, if none is missing
    if packed.has_gaps[place]:
        s.windows[0], window = window[0], s.windows
        skf_place_missing(path, s)
        if window[1].weight[lane] != window.weight[lane]:
            missing_left = window[1].gain[lane] > window.gain[lane]
            window += missing_left
    split.feature, split.flags = packed.column[place], MISSING_LEFT * missing_left
    split.threshold, split.bits = window.threshold[lane], 0
    if packed.is_level[place]:
        split.threshold, split.bits = 0, window.levels[lane]
        split.flags |= CATEGORICAL
    return window.gain[lane] * buffers.gain_unit


def best_split(rows, copy, given_rules, uint64_t seed):
    """`search_windows` from Python, on all the `Rows`: the gain, and the split as a dict."""
    cdef Rules rules = read_rules(given_rules)
    cdef Batch batch
    cdef WindowBuffers buffers
    cdef Split split = Split(0, 0, 0, 0)
    cdef Arena arena = Arena(NULL, 0)
    read_batch(rows, &batch)
    read_copy(copy, &batch)
    if batch.packed == NULL or len(rows) > SAMPLES * rules.split_after_samples:
        raise ValueError("The rows must be packed, and few enough for a sample.")
    lay_out_windows(&buffers, &arena, &batch, &rules)
    cdef unsigned char[::1] memory = np.empty(arena.used, np.uint8)
    arena = Arena(&memory[0], 0)
    lay_out_windows(&buffers, &arena, &batch, &rules)
    cdef const int32_t[::1] every = np.arange(len(rows), dtype=np.int32)
    cdef Sample sample = sample_of(
        batch.packed.by_class if is_by_class(&batch) else &every[0], len(rows)
    )
    gain = search_windows(
        &buffers, &batch, sample, &rules, rules.n_candidates, rules.min_samples_leaf, seed, &split
    )
    return gain, split
