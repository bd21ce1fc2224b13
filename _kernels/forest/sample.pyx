"""Sample rows: a tree's share of them, and those that a large leaf is scored on."""

from libc.math cimport exp
from libc.stdint cimport uint32_t

from .types cimport read_batch, same_target, sample_of
from ..common.cpu cimport prefetch
from ..common.rng cimport below, draw, keyed, unit

import numpy as np

cdef enum:
    # A sample is widened until one row in this many differs from its commonest target.
    RARE = 8


cdef Py_ssize_t bag(
    uint64_t seed, const Rules* rules, const double* weight, Py_ssize_t n,
    int32_t* rows, double* bag_weight,
) noexcept nogil:
    """List a tree's share of `n` rows in `rows` (OUT), and return how many it has.

    Under `bootstrap`, `bag_weight` (OUT) is each row's weight times a Poisson count.
    """
    cdef Py_ssize_t row, times, n_kept = 0
    cdef double u, chance, none = exp(-rules.keep_rate)
    for row in range(n):
        times = 1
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


cdef bint is_pure(const Batch* batch, Sample rows) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(1, rows.n):
        if not same_target(batch, rows.rows[0], rows.rows[i]):
            return False
    return True


cdef void fetch_rows(const Batch* batch, Sample rows) noexcept nogil:
    """Start to read dense rows into the cache, all at once."""
    cdef const char* values = <const char*>batch.table.values
    cdef Py_ssize_t i, row_bytes = batch.table.n_columns * (4 + 4 * batch.table.wide)
    for i in range(rows.n if batch.table.indptr == NULL else 0):
        prefetch(values + rows.rows[i] * row_bytes)
        prefetch(values + rows.rows[i] * row_bytes + row_bytes // 2)
        prefetch(values + (rows.rows[i] + 1) * row_bytes - 1)
        prefetch(batch.y + rows.rows[i] * batch.n_targets)


cdef void spread_sample(RowSampler* sampler, Sample rows, Py_ssize_t size) noexcept nogil:
    """One random row from each of `size` equal stretches, so that none comes twice."""
    cdef uint64_t step = (<uint64_t>rows.n << 32) // size, start
    cdef Py_ssize_t i
    for i in range(size):
        start = i * step >> 32
        start += below(<uint32_t>draw(sampler.state), ((i + 1) * step >> 32) - start)
        sampler.rows[i] = rows.rows[start]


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
    while True:
        spread_sample(sampler, rows, sample.n)
        if sample.n == size:
            fetch_rows(batch, sample)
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


def bagged_rows(uint64_t seed, Rules rules, const double[::1] weight):
    """The rows (int32) that the tree with this seed learns, and their weights."""
    cdef int32_t[::1] rows = np.empty(weight.shape[0], np.int32)
    cdef double[::1] bag_weight = np.array(weight)
    kept = np.asarray(rows)[:bag(seed, &rules, &weight[0], len(weight), &rows[0], &bag_weight[0])]
    return kept, np.asarray(bag_weight)[kept]


def sampled_rows(rows, Py_ssize_t size, uint64_t seed):
    """`sample_rows` from Python: the indices and weights of about `size` of the `Rows`."""
    cdef const int32_t[::1] every = np.arange(len(rows), dtype=np.int32)
    cdef int32_t[::1] chosen = np.empty(len(rows), np.int32)
    cdef double[::1] weight = np.empty(len(rows))
    cdef RowSampler sampler = RowSampler(&seed, &chosen[0], &weight[0])
    cdef Batch batch
    read_batch(rows, None, &batch)
    cdef Sample sample = sample_rows(&sampler, &batch, sample_of(&every[0], len(rows)), size)
    kept = np.asarray(chosen[:sample.n])
    return kept, rows.weight[kept] if sample.weight == NULL else np.asarray(weight[:sample.n])
