"""Sample rows: a tree's share of them, and those that a large leaf is scored on."""

from libc.math cimport exp
from libc.stdint cimport uint32_t

from .packed cimport read_copy
from .types cimport is_by_class, read_batch, same_target, sample_of, weight_at
from ..common.cpu cimport prefetch
from ..common.rng cimport below, draw, keyed, stepped, unit

import numpy as np

cdef enum:
    # A sample is widened until one row in this many differs from its commonest target.
    RARE = 8
    GLANCE = 16  # rows that show targets to be all unlike
    NARROW_BYTES = 256  # of a row that is fetched whole


cdef Py_ssize_t bag(
    uint64_t seed, const Rules* rules, const double* weight, const int32_t* order, Py_ssize_t n,
    int32_t* rows, double* bag_weight,
) noexcept nogil:
    """List a tree's share of `n` rows in `rows` (OUT), and return how many it has.

    They are listed in `order`, unless that is NULL.
    Under `bootstrap`, `bag_weight` (OUT) is each row's weight times a Poisson count.
    """
    cdef Py_ssize_t i, row, times, n_kept = 0
    cdef double u, chance, none = exp(-rules.keep_rate)
    for i in range(n):
        row, times = i if order == NULL else order[i], 1
        if rules.bootstrap:
            u, chance, times = unit(keyed(seed, row)) - none, none, 0
            while u >= 0 and chance > 0:
                times += 1
                chance *= rules.keep_rate / times
                u -= chance
            bag_weight[row] = weight[row] * times
        elif rules.keep_rate < 1:
            times = unit(keyed(seed, row)) < rules.keep_rate
        rows[n_kept] = row
        n_kept += times > 0
    if n_kept == 0 and rules.clock == n:  # a tree's first rows: it needs one to predict anything
        rows[0], n_kept = below(<uint32_t>keyed(seed, n), n), 1
        if rules.bootstrap:
            bag_weight[rows[0]] = weight[rows[0]]
    return n_kept


cdef void balance_classes(
    const Batch* batch, const Rules* rules, double* bag_weight, double* factors
) noexcept nogil:
    """Scale a bootstrap's weights (IN and OUT), so that the classes weigh as they do in the batch.

    `factors` is room for two numbers for each class.
    """
    cdef double* drawn = factors + rules.n_values
    cdef Py_ssize_t row, k
    for k in range(rules.n_values):
        factors[k] = drawn[k] = 0
    for row in range(batch.table.n_rows):
        k = <Py_ssize_t>batch.y[row]
        factors[k] += rules.keep_rate * batch.weight[row]
        drawn[k] += bag_weight[row]
    for k in range(rules.n_values):
        factors[k] = factors[k] / drawn[k] if drawn[k] > 0 else 0
    for row in range(batch.table.n_rows):
        bag_weight[row] *= factors[<Py_ssize_t>batch.y[row]]


cdef double total_weight(const Batch* batch, Sample rows) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(rows.n):
        total += weight_at(batch, rows, i)
    return total


cdef bint is_pure(const Batch* batch, Sample rows) noexcept nogil:
    cdef Py_ssize_t i
    if is_by_class(batch):
        return batch.y[rows.rows[0]] == batch.y[rows.rows[rows.n - 1]]
    for i in range(1, rows.n):
        if not same_target(batch, rows.rows[0], rows.rows[i]):
            return False
    return True


cdef void fetch_rows(const Batch* batch, Sample rows) noexcept nogil:
    """Start to read dense rows into the cache, all at once. Wide rows would not repay it."""
    cdef const char* values = <const char*>batch.table.values
    cdef const char* row
    cdef Py_ssize_t i, row_bytes = batch.table.n_columns * (4 + 4 * batch.table.wide)
    if batch.packed != NULL:
        values, row_bytes = <const char*>batch.packed.cells, 4 * batch.packed.stride
    for i in range(rows.n if batch.table.indptr == NULL and row_bytes <= NARROW_BYTES else 0):
        row = values + rows.rows[i] * row_bytes
        prefetch(row)
        prefetch(row + row_bytes // 2)
        prefetch(row + row_bytes - 1)
        prefetch(batch.y + rows.rows[i] * batch.n_targets)


cdef void spread_sample(
    uint64_t* state, const int32_t* rows, Py_ssize_t n, Py_ssize_t size, int32_t* sample
) noexcept nogil:
    """One random row (OUT) from each of `size` equal stretches, so that none comes twice."""
    cdef uint64_t step = (<uint64_t>n << 32) // max(size, 1), bits = draw(state), start = 0, end
    cdef Py_ssize_t i
    for i in range(size):
        bits, end = stepped(bits), (i + 1) * step >> 32
        sample[i] = rows[start + below(bits >> 32, end - start)]
        start = end


cdef Py_ssize_t majority_row(
    const Batch* batch, const int32_t* rows, Py_ssize_t n
) noexcept nogil:
    """A row with the target that most rows have, if there is one: Boyer and Moore's vote."""
    cdef Py_ssize_t i, row = 0, lead = 0
    for i in range(n):
        row = rows[i] if lead == 0 else row
        lead += 2 * same_target(batch, row, rows[i]) - 1
    return row


cdef double effective_size(const Batch* batch, const int32_t* rows, Py_ssize_t n) noexcept nogil:
    cdef double total = 0, squares = 0
    cdef Py_ssize_t i
    if batch.unweighted:
        return n
    for i in range(n):
        total += batch.weight[rows[i]]
        squares += batch.weight[rows[i]] * batch.weight[rows[i]]
    return total * total / squares


cdef Py_ssize_t first_above(const Batch* batch, Sample rows, double code) noexcept nogil:
    """Of rows in order of class, the place of the first whose class is above `code`."""
    cdef Py_ssize_t half, at = 0, n = rows.n
    while n > 1:
        half = n >> 1
        at += half if batch.y[rows.rows[at + half - 1]] <= code else 0
        n -= half
    return at + (batch.y[rows.rows[at]] <= code)


cdef Sample sample_by_class(
    RowSampler* sampler, const Batch* batch, Sample rows, Py_ssize_t size
) noexcept nogil:
    """`sample_rows` for rows in order of class, where the rare ones need not be looked for."""
    cdef Sample sample = sample_of(sampler.rows, 0)
    cdef double middle = batch.y[rows.rows[rows.n // 2]]
    cdef Py_ssize_t[4] edges = [0, 0, 0, rows.n]
    cdef Py_ssize_t i, stretch, n, n_taken, n_rare
    edges[1], edges[2] = first_above(batch, rows, middle - 1), first_above(batch, rows, middle)
    n_rare = rows.n - (edges[2] - edges[1])
    if n_rare * RARE >= rows.n:
        spread_sample(sampler.state, rows.rows, rows.n, size, sampler.rows)
        return sample_of(sampler.rows, size)
    for stretch in range(3):
        n = edges[stretch + 1] - edges[stretch]
        n_taken = min(n, size if stretch == 1 else (n * (1 + size // 4) + n_rare - 1) // n_rare)
        spread_sample(
            sampler.state, rows.rows + edges[stretch], n, n_taken, sampler.rows + sample.n
        )
        for i in range(sample.n, sample.n + n_taken):
            sampler.weight[i] = <double>n / n_taken
            if not batch.unweighted:
                sampler.weight[i] *= batch.weight[sampler.rows[i]]
        sample.n += n_taken
    sample.weight, sample.stands_for = sampler.weight, rows.n
    return sample


cdef bint may_have_majority(const Batch* batch, Sample rows) noexcept nogil:
    """False if so many neighbours differ in their targets that no target is common."""
    cdef Py_ssize_t i, n_unlike = 0, n = min(rows.n, <Py_ssize_t>GLANCE)
    for i in range(1, n):
        n_unlike += not same_target(batch, rows.rows[i - 1], rows.rows[i])
    return n_unlike < n - 2


cdef Sample sample_rows(
    RowSampler* sampler, const Batch* batch, Sample rows, Py_ssize_t size
) noexcept nogil:
    """About `size` of the rows, favouring those that matter.

    A uniform sample sees nothing of a rare class, and few heavy rows. So it is widened until
    it holds enough of them; then the rows with the commonest target are thinned, and weighted
    back.
    """
    cdef Sample sample = sample_of(sampler.rows, size)
    cdef Py_ssize_t i, row, common, n_rare, every, n_kept = 0, n_common = 0
    if is_by_class(batch):
        sample = sample_by_class(sampler, batch, rows, size)
        if effective_size(batch, sample.rows, sample.n) * RARE >= size:
            fetch_rows(batch, sample)
            return sample
        sample = sample_of(sampler.rows, size)
    while True:
        spread_sample(sampler.state, rows.rows, rows.n, sample.n, sampler.rows)
        sample.stands_for = sample.n
        if sample.n == size:
            fetch_rows(batch, sample)
            if not may_have_majority(batch, sample):
                if effective_size(batch, sample.rows, size) * RARE >= size:
                    return sample
        common, n_rare = majority_row(batch, sample.rows, sample.n), 0
        for i in range(sample.n):
            n_rare += not same_target(batch, common, sample.rows[i])
        if sample.n == rows.n:
            break
        if min(<double>n_rare, effective_size(batch, sample.rows, sample.n)) * RARE >= size:
            break
        sample.n = min(rows.n, 4 * sample.n)
    every = sample.n // size
    if every == 1 or n_rare > size:
        return sample
    for i in range(sample.n):
        row = sample.rows[i]
        sampler.rows[n_kept], sampler.weight[n_kept] = row, batch.weight[row]
        if not same_target(batch, common, row):
            n_kept += 1
        elif n_common == 0:
            sampler.weight[n_kept] *= every
            n_kept, n_common = n_kept + 1, every - 1
        else:
            n_common -= 1
    sample.weight, sample.n = sampler.weight, n_kept
    return sample


def bagged_rows(uint64_t seed, double keep_rate, bint bootstrap, const double[::1] weight):
    """The rows (int32) that a new tree with this seed learns, and their weights."""
    cdef Rules rules
    rules.keep_rate, rules.bootstrap, rules.clock = keep_rate, bootstrap, len(weight)
    cdef int32_t[::1] rows = np.empty(weight.shape[0], np.int32)
    cdef double[::1] bag_weight = np.array(weight)
    n_kept = bag(seed, &rules, &weight[0], NULL, len(weight), &rows[0], &bag_weight[0])
    kept = np.asarray(rows)[:n_kept]
    return kept, np.asarray(bag_weight)[kept]


def sampled_rows(rows, Py_ssize_t size, uint64_t seed, copy=None):
    """`sample_rows` from Python: the indices and weights of about `size` of the `Rows`."""
    cdef const int32_t[::1] every = np.arange(len(rows), dtype=np.int32)
    cdef int32_t[::1] chosen = np.empty(len(rows), np.int32)
    cdef double[::1] weight = np.empty(len(rows))
    cdef RowSampler sampler = RowSampler(&seed, &chosen[0], &weight[0])
    cdef Batch batch
    read_batch(rows, &batch)
    read_copy(copy, &batch)
    cdef const int32_t* listed = batch.packed.by_class if is_by_class(&batch) else &every[0]
    cdef Sample sample = sample_rows(&sampler, &batch, sample_of(listed, len(rows)), size)
    kept = np.asarray(chosen[:sample.n])
    return kept, rows.weight[kept] if sample.weight == NULL else np.asarray(weight[:sample.n])
