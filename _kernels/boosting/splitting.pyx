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
    return (n_bins + 8) * (9 + width) + 5 * width


cdef Scratch scratch_in(double* memory, Py_ssize_t n_bins, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t n = n_bins + 8
    return Scratch(
        scores=memory,
        gains=memory + n,
        levels=<Point*>(memory + 2 * n),
        rare=<uint8_t*>(memory + 6 * n),
        gathered=<int64_t*>(memory + 7 * n),
        work=memory + (7 + width) * n,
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


cdef inline bint fill_zeros(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span
) noexcept nogil:
    """Give a listed feature's zeros what the other bins leave over.

    Returns whether the other bins have rows enough for one side of a split.
    """
    cdef const Layout* layout = &search.newton.layout
    cdef Py_ssize_t i, k, b, width = layout.width
    cdef int64_t g, h, count = 0
    cdef int64_t* bins
    cdef int64_t* zeros
    for i in range(n_leaves):
        bins = bins_of(search, leaves + i, span)
        zeros = bins + span.zero * width
        for k in range(0, width, 2):
            g, h = leaves[i].histogram[k], leaves[i].histogram[k + 1]
            for b in range(span.zero):
                g, h = g - bins[b * width + k], h - bins[b * width + k + 1]
            for b in range(span.zero + 1, span.n_bins):
                g, h = g - bins[b * width + k], h - bins[b * width + k + 1]
            zeros[k], zeros[k + 1] = g, h
        count += count_of(layout, leaves[i].histogram) - count_of(layout, zeros)
    return count >= search.newton.limits.min_rows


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


cdef const int64_t* gather_levels(
    const Search* search, const Leaf* leaf, const Span* span, const Point* order, Py_ssize_t n,
    Scratch* scratch,
) noexcept nogil:
    """A copy of `n` of a leaf's bins, in the order that `order_levels` gave."""
    cdef const int64_t* bins = bins_of(search, leaf, span)
    cdef Py_ssize_t i, k, b, width = search.newton.layout.width
    for i in range(n):
        b = <Py_ssize_t>order[i].weight
        if b == 0:
            sum_bins(bins, scratch.rare, span.n_bins, width, scratch.gathered + i * width)
            continue
        for k in range(0, width, 2):
            memcpy(scratch.gathered + i * width + k, bins + b * width + k, 16)
    return scratch.gathered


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
    const Point* order, Py_ssize_t n, double cost, Scratch* scratch, Cut* best,
) noexcept nogil:
    """Improve `best` by one of `n` cuts, of which `cut` is the first, through bins or `order`."""
    cdef const int64_t* bins
    cdef double* values = scratch.scores if n_leaves == 1 else scratch.gains
    cdef double gain, top = -INFINITY
    cdef Py_ssize_t i, k
    for k in range(n if n_leaves > 1 else 0):
        values[k] = -INFINITY
    for i in range(n_leaves):
        if count_of(&search.newton.layout, leaves[i].histogram) < 2 * search.newton.limits.min_rows:
            continue
        if order:
            bins = gather_levels(search, leaves + i, span, order + cut.last, n, scratch)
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
    if search.n_drawn_cuts and not order and cut.gain > max(best.rank, 0):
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


cdef Py_ssize_t order_levels(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span,
    Scratch* scratch, const Point** order,
) noexcept nogil:
    """Sort a feature's bins by their smoothed G / H, and count them.

    Each Point of `order` (OUT) has a bin's number for its weight.
    Bin 0 stands for all that `scratch.rare` (OUT) marks: the missing values and the rare levels.
    """
    cdef Layout own_layout = search.newton.layout  # which stores of bytes cannot change
    cdef const Layout* layout = &own_layout
    cdef int64_t* counts = scratch.gathered
    cdef uint8_t* rare = scratch.rare
    cdef bint is_rare
    cdef Py_ssize_t i, j, b, n = 0, n_bins = span.n_bins
    cdef Py_ssize_t k = leading_output(search, leaves, n_leaves, span)
    cdef int64_t n_rare = 0
    cdef Point* levels = scratch.levels
    cdef double* g = scratch.scores
    cdef double* h = scratch.gains
    cdef double mean, prior = 0, prior_rows = search.features.prior_rows[span.feature]
    cdef int64_t min_rows = <int64_t>ceil(max(1.0, min(<double>search.min_level_rows, prior_rows)))
    cdef const int64_t* bins
    cdef const int64_t* sums
    memset(counts, 0, n_bins * sizeof(int64_t))
    for i in range(n_leaves):
        bins = bins_of(search, leaves + i, span)
        for b in range(n_bins):
            counts[b] += count_of(layout, bins + b * layout.width)
    for b in range(n_bins):
        is_rare = (counts[b] < min_rows) | (b == 0)
        n_rare += counts[b] * is_rare
        levels[n].weight, rare[b] = b, is_rare
        n += 1 - is_rare
    levels[n].weight = 0
    n += n_rare > 0
    for j in range(n):
        g[j] = h[j] = 0
    for i in range(n_leaves):
        bins = bins_of(search, leaves + i, span)
        prior += hessian_of(layout, leaves[i].histogram, k)
        mean = leaves[i].histogram[2 * k] / hessian_of(layout, leaves[i].histogram, k)
        sum_bins(bins, scratch.rare, n_bins, layout.width, scratch.gathered)
        for j in range(n):
            b = <Py_ssize_t>levels[j].weight
            sums = bins + b * layout.width if b else scratch.gathered
            g[j] += sums[2 * k] - hessian_of(layout, sums, k) * mean
            h[j] += hessian_of(layout, sums, k)
    prior *= min(search.level_smoothing, prior_rows) / count_in(search, leaves, n_leaves, 0)
    for j in range(n):
        levels[j].key = key_of(g[j] / (h[j] + prior)) >> 40  # three bytes, so three passes to sort
    order[0] = sort_points(levels, levels + n, n)
    return n


cdef void search_levels(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span,
    Scratch* scratch, Cut* best,
) noexcept nogil:
    cdef const Point* order
    cdef Py_ssize_t i, n = order_levels(search, leaves, n_leaves, span, scratch, &order)
    cdef double cost = search.level_cost * search.dispersion * max(n - search.free_levels, 0)
    cdef Cut cut = Cut(0, 0, span.feature, 0, False)
    if n > search.few_levels:
        try_cuts(search, leaves, n_leaves, span, cut, order, n - 1, cost, scratch, best)
        return
    for i in range(n if n > 2 else n - 1):
        cut.last = i
        try_cuts(search, leaves, n_leaves, span, cut, order, 1, cost, scratch, best)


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
    """Improve `best` by the cuts of one feature."""
    cdef Py_ssize_t n = span.n_bins - 2
    cdef Cut cut = Cut(0, 0, span.feature, 1, False)
    if search.features.listed[span.feature] and not fill_zeros(search, leaves, n_leaves, span):
        return
    if search.features.categorical[span.feature]:
        search_levels(search, leaves, n_leaves, span, scratch, best)
        return
    cdef bint missing = count_in(search, leaves, n_leaves, span.start) > 0
    try_cuts(search, leaves, n_leaves, span, cut, NULL, n + missing, 0, scratch, best)
    if missing and n:
        cut.missing_left = True
        lend_missing(search, leaves, n_leaves, span, 1)
        try_cuts(search, leaves, n_leaves, span, cut, NULL, n, 0, scratch, best)
        lend_missing(search, leaves, n_leaves, span, -1)


cdef void mark_left(
    const Search* search, const Leaf* leaves, Py_ssize_t n_leaves, const Span* span,
    const Cut* cut, Scratch* scratch, uint8_t* mask,
) noexcept nogil:
    """Set `mask` (OUT) for the bins that a cut sends left.

    Rare levels go right, as levels that a tree does not name must. Where the leaves have no
    missing values, those go with most of the rows.
    """
    cdef Py_ssize_t i, n, n_bins = span.n_bins
    cdef int64_t n_left = 0, at = span.start
    cdef int64_t n_rows = count_in(search, leaves, n_leaves, 0)
    cdef bint categorical = search.features.categorical[cut.feature], flip
    cdef const Point* order
    memset(mask, 0, n_bins)
    if categorical:
        n = order_levels(search, leaves, n_leaves, span, scratch, &order)
        for i in range(0 if n > search.few_levels else cut.last, cut.last + 1):
            mask[<Py_ssize_t>order[i].weight] = 1
        flip = True
        for i in range(n):
            flip &= order[i].weight != 0
            if mask[<Py_ssize_t>order[i].weight]:
                n_left += count_in(search, leaves, n_leaves, at + <Py_ssize_t>order[i].weight)
        flip = 2 * n_left > n_rows if flip else mask[0]
        for i in range(n_bins if flip else 0):
            mask[i] = not (mask[i] or scratch.rare[i])
        if search.features.pooled[cut.feature]:
            return
    else:
        memset(mask, 1, cut.last + 1)
        mask[0] = cut.missing_left
    if count_in(search, leaves, n_leaves, at) == 0:
        n_left = 0
        for i in range(1, n_bins if categorical else cut.last + 1):
            n_left += mask[i] * count_in(search, leaves, n_leaves, at + i)
        mask[0] = 2 * n_left > n_rows


cdef double try_mask(
    const Search* search, const Leaf* leaf, const Span* span, const uint8_t* mask,
    Scratch* scratch, int64_t* left,
) noexcept nogil:
    """Sum the bins that `mask` sends `left` (OUT); return the gain, or -inf if not allowed."""
    sum_bins(bins_of(search, leaf, span), mask, span.n_bins, search.newton.layout.width, left)
    return gain_of(&search.newton, leaf, score_cuts(
        &search.newton, leaf, search.directions[span.feature], left, 1, scratch.scores, scratch.work
    ))
