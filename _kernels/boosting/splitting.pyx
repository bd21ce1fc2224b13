"""Find splits in histograms. Every kind of split is a cut through some order of the bins."""

from libc.math cimport INFINITY, ceil
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from .newton cimport add_gains, gain_of, score_cuts
from ..common.rng cimport keyed, unit
from ..common.sorting cimport key_of, sort_points
from .sums cimport Layout, add_sums, count_of, hessian_of


cdef Py_ssize_t scratch_size(Py_ssize_t n_bins, Py_ssize_t width) noexcept nogil:
    """In doubles, for features of up to `n_bins`."""
    return (n_bins + 8) * (8 + width) + 5 * width


cdef Scratch scratch_in(double* memory, Py_ssize_t n_bins, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t n = n_bins + 8
    return Scratch(
        scores=memory,
        gains=memory + n,
        levels=<Point*>(memory + 2 * n),
        order=NULL,
        n_ordered=0,
        gathered=<int64_t*>(memory + 6 * n),
        work=memory + (6 + width) * n,
    )


cdef inline int64_t* bins_of(
    const Search* search, const Leaf* leaf, const Span* span
) noexcept nogil:
    return leaf.histogram + span.start * search.newton.layout.width


cdef inline int64_t count_in(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, Py_ssize_t at
) noexcept nogil:
    """The rows of all the leaves in bin `at` of a histogram."""
    cdef const Layout* layout = &search.newton.layout
    cdef Py_ssize_t i
    cdef int64_t count = 0
    for i in range(n_leaves):
        count += count_of(layout, leaves[i].histogram + at * layout.width)
    return count


cdef inline void fill_zeros(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span
) noexcept nogil:
    """Give a listed feature's zeros what the other bins leave over."""
    cdef Py_ssize_t i, k, b, width = search.newton.layout.width
    cdef int64_t g, h
    cdef int64_t* bins
    cdef int64_t* zeros
    for i in range(n_leaves):
        bins = bins_of(search, leaves + i, span)
        zeros = bins + span.zero * width
        for k in range(0, width, 2):
            g, h = leaves[i].histogram[k], leaves[i].histogram[k + 1]
            zeros[k] = zeros[k + 1] = 0
            for b in range(span.n_bins):
                g, h = g - bins[b * width + k], h - bins[b * width + k + 1]
            zeros[k], zeros[k + 1] = g, h


cdef void sum_bins(
    const int64_t* bins, const uint8_t* mask, Py_ssize_t n, Py_ssize_t width, int64_t* total
) noexcept nogil:
    cdef Py_ssize_t b
    cdef int64_t g = 0, h = 0
    if width == 2:
        for b in range(n):
            g += bins[2 * b] & -<int64_t>mask[b]
            h += bins[2 * b + 1] & -<int64_t>mask[b]
        total[0], total[1] = g, h
        return
    memset(total, 0, width * sizeof(int64_t))
    for b in range(n):
        if mask[b]:
            add_sums(total, bins + b * width, width)


cdef inline void sum_rare(
    const int64_t* total, const int64_t* bins, const Point* levels, Py_ssize_t n, Py_ssize_t width,
    int64_t* rare,
) noexcept nogil:
    """What (OUT) is left of a leaf's `total` without those of `n` levels that are not rare."""
    cdef Py_ssize_t i, k, b
    cdef int64_t g, h
    for k in range(0, width, 2):
        g, h = total[k], total[k + 1]
        for i in range(n):
            b = <Py_ssize_t>levels[i].weight
            if b:
                g, h = g - bins[b * width + k], h - bins[b * width + k + 1]
        rare[k], rare[k + 1] = g, h


cdef const int64_t* gather_levels(
    const Search* search, const Leaf* leaf, const Span* span, Py_ssize_t first, Py_ssize_t n,
    Scratch* scratch,
) noexcept nogil:
    """A copy of `n` of a leaf's bins, from place `first` on in the order of `order_levels`."""
    cdef const int64_t* bins = bins_of(search, leaf, span)
    cdef int64_t* to = scratch.gathered
    cdef Py_ssize_t i, k, b, width = search.newton.layout.width
    for i in range(n):
        b = <Py_ssize_t>scratch.order[first + i].weight
        if b == 0:
            sum_rare(leaf.histogram, bins, scratch.order, scratch.n_ordered, width, to + i * width)
            continue
        for k in range(0, width, 2):
            memcpy(to + i * width + k, bins + b * width + k, 16)
    return to


cdef inline double best_drawn(
    const Search* search, const Span* span, const double* values, Py_ssize_t n, double top,
    double gain, uint64_t key,
) noexcept nogil:
    """The best of a few evenly spaced cuts, from a random start among those that are allowed.

    But `top`, the best of all, if the target has a step there: it leads them by more than chance
    explains, and by half of its `gain`. Cut i is after bin i + 1, and empty bins take up space.
    """
    cdef Py_ssize_t k, place, first = 0, n_drawn = search.n_drawn_cuts
    cdef const int32_t* numbers = span.numbers + 1 if span.numbers else NULL
    cdef double start = unit(key), drawn = -INFINITY
    while values[first] == -INFINITY:
        first += 1
    while values[n - 1] == -INFINITY:
        n -= 1
    cdef Py_ssize_t low = numbers[first] if numbers else first, high = numbers[n] if numbers else n
    for k in range(n_drawn):
        place = min(low + <Py_ssize_t>((k + start) * (high - low) / n_drawn), high - 1)
        if numbers:
            place = last_not_above(numbers, n, place)
        drawn = max(drawn, values[place])
    return top if top - drawn > max(search.sharp_lead * search.dispersion, gain / 2) else drawn


cdef inline void try_cuts(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span, Cut cut,
    bint of_levels, Py_ssize_t n, double cost, Scratch* scratch, Cut* best,
) noexcept nogil:
    """Improve `best` by one of `n` cuts, of which `cut` is the first, through bins or levels."""
    cdef const int64_t* bins
    cdef double* values = scratch.scores if n_leaves == 1 else scratch.gains
    cdef double gain, top = -INFINITY
    cdef Py_ssize_t i, k
    for k in range(n if n_leaves > 1 else 0):
        values[k] = -INFINITY
    for i in range(n_leaves):
        if count_of(&search.newton.layout, leaves[i].histogram) < 2 * search.newton.limits.min_rows:
            continue
        if of_levels:
            bins = gather_levels(search, leaves + i, span, cut.last, n, scratch)
        else:
            bins = bins_of(search, leaves + i, span) + cut.last * search.newton.layout.width
        top = score_cuts(
            &search.newton, leaves + i, search.directions[cut.feature], bins, n,
            scratch.scores, scratch.work,
        )
        if n_leaves > 1 and top > -INFINITY:
            add_gains(&search.newton, leaves + i, scratch.scores, n, values)
    cut.gain = gain_of(&search.newton, leaves, top)
    if n_leaves > 1:
        top = -INFINITY
        for k in range(n):
            top = max(top, values[k])
        cut.gain = top
    if search.n_drawn_cuts and not of_levels and cut.gain > max(best.rank, 0):
        gain = best_drawn(search, span, values, n, top, cut.gain, keyed(leaves.key, ~cut.feature))
        cut.gain, top = gain_of(&search.newton, leaves, gain) if n_leaves == 1 else gain, gain
    cut.rank = cut.gain - cost
    if cut.rank > best.rank and (cut.gain > 0 or search.any_gain):
        k = 0
        while values[k] != top:
            k += 1
        cut.last += k
        best[0] = cut


cdef inline double excess(
    const Layout* layout, const int64_t* total, const int64_t* sums, Py_ssize_t k
) noexcept nogil:
    """A bin's gradient beyond its share of the leaf's."""
    return sums[2 * k] - hessian_of(layout, sums, k) * (total[2 * k] / hessian_of(layout, total, k))


cdef Py_ssize_t leading_output(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span
) noexcept nogil:
    """The output in which a feature's levels differ most."""
    cdef const Layout* layout = &search.newton.layout
    cdef const int64_t* sums
    cdef Py_ssize_t i, k, b, leading = 0
    cdef double spread, g, widest = -1
    for k in range(layout.n_values if layout.n_values > 1 else 0):
        spread = 0
        for i in range(n_leaves):
            for b in range(span.n_bins):
                sums = bins_of(search, leaves + i, span) + b * layout.width
                if count_of(layout, sums):
                    g = excess(layout, leaves[i].histogram, sums, k)
                    spread += g * g / (hessian_of(layout, sums, k) + search.newton.limits.l2)
        if spread > widest:
            leading, widest = k, spread
    return leading


cdef Py_ssize_t list_levels(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span,
    Scratch* scratch,
) noexcept nogil:
    """Give `scratch.levels` (OUT) the bins that are not rare, and then 0 if any rows are left."""
    cdef Layout layout = search.newton.layout
    cdef double prior_rows = search.features.prior_rows[span.feature]
    cdef int64_t min_rows = <int64_t>ceil(max(1.0, min(<double>search.min_level_rows, prior_rows)))
    cdef int64_t n_rare = count_in(search, leaves, n_leaves, 0)
    cdef const int64_t* bins = bins_of(search, leaves, span)
    cdef int32_t* common = <int32_t*>scratch.scores
    cdef Py_ssize_t i, b, n = 0, size = span.n_bins * layout.width
    if n_leaves > 1:
        memcpy(scratch.gathered, bins, size * sizeof(int64_t))
        for i in range(1, n_leaves):
            add_sums(scratch.gathered, bins_of(search, leaves + i, span), size)
        bins = scratch.gathered
    for b in range(1, span.n_bins):
        common[n] = b
        n += count_of(&layout, bins + b * layout.width) >= min_rows
    for i in range(n):
        scratch.levels[i].weight = common[i]
        n_rare -= count_of(&layout, bins + common[i] * layout.width)
    scratch.levels[n].weight = 0
    return n + (n_rare > 0)


cdef Py_ssize_t order_levels(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span,
    Scratch* scratch,
) noexcept nogil:
    """Sort a feature's bins by their smoothed G / H into `scratch.order` (OUT), and count them."""
    cdef Layout own_layout = search.newton.layout  # which no store can change
    cdef const Layout* layout = &own_layout
    cdef Py_ssize_t i, j, b, n = list_levels(search, leaves, n_leaves, span, scratch)
    cdef Py_ssize_t k = leading_output(search, leaves, n_leaves, span)
    cdef Point* levels = scratch.levels
    cdef double* g = scratch.scores
    cdef double* h = scratch.gains
    cdef double mean, prior = 0, prior_rows = search.features.prior_rows[span.feature]
    cdef const int64_t* bins
    cdef const int64_t* sums
    for j in range(n):
        g[j] = h[j] = 0
    for i in range(n_leaves):
        bins = bins_of(search, leaves + i, span)
        prior += hessian_of(layout, leaves[i].histogram, k)
        mean = leaves[i].histogram[2 * k] / hessian_of(layout, leaves[i].histogram, k)
        if n and not levels[n - 1].weight:
            sum_rare(leaves[i].histogram, bins, levels, n, layout.width, scratch.gathered)
        for j in range(n):
            b = <Py_ssize_t>levels[j].weight
            sums = bins + b * layout.width if b else scratch.gathered
            g[j] += sums[2 * k] - hessian_of(layout, sums, k) * mean
            h[j] += hessian_of(layout, sums, k)
    prior *= min(search.level_smoothing, prior_rows) / count_in(search, leaves, n_leaves, 0)
    for j in range(n):
        levels[j].key = key_of(g[j] / (h[j] + prior)) >> 40  # three bytes, so three passes to sort
    scratch.order, scratch.n_ordered = sort_points(levels, levels + n, n), n
    return n


cdef void search_levels(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span,
    Scratch* scratch, Cut* best,
) noexcept nogil:
    cdef Py_ssize_t i, n = order_levels(search, leaves, n_leaves, span, scratch)
    cdef double cost = search.level_cost * search.dispersion * max(n - search.free_levels, 0)
    cdef Cut cut = Cut(0, 0, span.feature, 0, False)
    if n > search.few_levels:
        try_cuts(search, leaves, n_leaves, span, cut, True, n - 1, cost, scratch, best)
        return
    for i in range(n if n > 2 else n - 1):
        cut.last = i
        try_cuts(search, leaves, n_leaves, span, cut, True, 1, cost, scratch, best)


cdef void lend_missing(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span, int sign
) noexcept nogil:
    """Add the missing values to a feature's lowest bin, so that they go left; or take them back."""
    cdef Py_ssize_t i, k, width = search.newton.layout.width
    cdef int64_t* bins
    for i in range(n_leaves):
        bins = bins_of(search, leaves + i, span)
        for k in range(width):
            bins[width + k] += sign * bins[k]


cdef void search_span(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span,
    Scratch* scratch, Cut* best,
) noexcept nogil:
    """Improve `best` by the cuts of one feature that `may_split`."""
    cdef Py_ssize_t n = span.n_bins - 2
    cdef Cut cut = Cut(0, 0, span.feature, 1, False)
    if search.features.listed[span.feature]:
        fill_zeros(search, leaves, n_leaves, span)
    if search.features.categorical[span.feature]:
        search_levels(search, leaves, n_leaves, span, scratch, best)
        return
    cdef bint missing = count_in(search, leaves, n_leaves, span.start) > 0
    try_cuts(search, leaves, n_leaves, span, cut, False, n + missing, 0, scratch, best)
    if missing and n:
        cut.missing_left = True
        lend_missing(search, leaves, n_leaves, span, 1)
        try_cuts(search, leaves, n_leaves, span, cut, False, n, 0, scratch, best)
        lend_missing(search, leaves, n_leaves, span, -1)


cdef bint mark_left(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span,
    const Cut* cut, Scratch* scratch, uint8_t* mask,
) noexcept nogil:
    """Set `mask` (OUT) for the bins that a cut sends left.

    Rare levels go right, as levels that a tree does not name must. Returns whether missing values
    may go either way, because the leaves have none.
    """
    cdef Py_ssize_t i, n
    cdef int64_t n_left = 0
    cdef bint flip = True, is_free = count_in(search, leaves, n_leaves, span.start) == 0
    cdef const Point* order
    memset(mask, 0, span.n_bins)
    if not search.features.categorical[cut.feature]:
        memset(mask, 1, cut.last + 1)
        mask[0] = cut.missing_left
        return is_free
    n = order_levels(search, leaves, n_leaves, span, scratch)
    order = scratch.order
    for i in range(0 if n > search.few_levels else cut.last, cut.last + 1):
        mask[<Py_ssize_t>order[i].weight] = 1
        n_left += count_in(search, leaves, n_leaves, span.start + <Py_ssize_t>order[i].weight)
    for i in range(n):
        flip &= order[i].weight != 0
    flip = 2 * n_left > count_in(search, leaves, n_leaves, 0) if flip else mask[0]
    for i in range(n if flip else 0):
        mask[<Py_ssize_t>order[i].weight] ^= 1
    mask[0] = 0
    return is_free and not search.features.pooled[cut.feature]


cdef double try_mask(
    const Search* search, const Leaf* leaf, const Span* span, const uint8_t* mask,
    Py_ssize_t n_bins, Scratch* scratch, int64_t* left,
) noexcept nogil:
    """Sum those of `n_bins` that `mask` sends `left` (OUT); the gain is -inf if not allowed."""
    sum_bins(bins_of(search, leaf, span), mask, n_bins, search.newton.layout.width, left)
    return gain_of(&search.newton, leaf, score_cuts(
        &search.newton, leaf, search.directions[span.feature], left, 1, scratch.scores, scratch.work
    ))
