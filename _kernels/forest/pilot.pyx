"""How a fully grown forest would have done had it stopped sooner, or been smoothed."""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t

from .types cimport Batch, Rules, read_batch, read_rules, read_scales
from ..common.tree cimport Nodes, Tree, child_of

import numpy as np

cdef enum:
    PADDING = 16  # doubles between two threads' scratch, so that they share no cache line


cdef void predict_regularized(
    const Nodes* nodes, const int32_t* path, Py_ssize_t depth, double fewest, double smoothing,
    double* prediction,
) noexcept nogil:
    """The value of the first node on the path with under `fewest` rows, smoothed from the root."""
    cdef Py_ssize_t k, step = 0
    cdef double share, weight, left_over = 1
    while step < depth and nodes.weight[path[step]] >= fewest:
        step += 1
    for k in range(nodes.n_values):
        prediction[k] = 0
    while left_over > 0:  # upwards, until the ancestors no longer matter
        weight = nodes.weight[path[step]]
        share = left_over * (weight / (weight + smoothing) if step and left_over > 1e-3 else 1)
        for k in range(nodes.n_values):
            prediction[k] += share * nodes.value[path[step] * nodes.n_values + k]
        left_over, step = left_over - share, step - 1


cdef struct Scoring:
    Batch batch
    const Nodes** trees
    const double* ladder  # pairs
    Py_ssize_t n_trees, n_rungs, n_values
    bint classifying


cdef void score_row(
    const Scoring* scoring, Py_ssize_t row, int32_t* path, double* scratch, double* out
) noexcept nogil:
    """By rung (OUT): the square of the trees' summed errors, then their summed squares."""
    cdef Py_ssize_t tree, depth, r, k, n_values = scoring.n_values, n = scoring.n_rungs
    cdef const double* y = scoring.batch.y + row * scoring.batch.n_targets
    cdef const Nodes* nodes
    cdef double* errors = scratch + n_values
    cdef double error, squares
    for tree in range(scoring.n_trees):
        nodes, depth = scoring.trees[tree], 0
        while nodes.left[path[depth]]:
            path[depth + 1] = child_of(nodes, path[depth], &scoring.batch.table, row)
            depth += 1
        for r in range(n):
            predict_regularized(
                nodes, path, depth, scoring.ladder[2 * r], scoring.ladder[2 * r + 1], scratch
            )
            squares = 0
            for k in range(n_values):
                error = scratch[k] - (<double>(y[0] == k) if scoring.classifying else y[k])
                error *= 1 if scoring.batch.scales == NULL else scoring.batch.scales[k]
                errors[r * n_values + k] += error
                squares += error * error
            out[n + r] += squares
    for r in range(n):
        for k in range(r * n_values, (r + 1) * n_values):
            out[r] += errors[k] * errors[k]
            errors[k] = 0


def regularized_losses(
    list trees, rows, given_rules, const double[:, ::1] ladder, int n_threads
):
    """For unsmoothed trees whose weights count rows, and each (min_samples_split, smoothing).

    Returns the squared error of the trees' mean, and the variance among the trees, each summed
    over the scaled outputs, as (row, pair).
    """
    cdef Rules rules = read_rules(given_rules)
    cdef Py_ssize_t row, i, n = len(ladder), n_trees = len(trees)
    cdef Py_ssize_t n_cells = (n + 1) * rules.n_values + PADDING
    cdef Py_ssize_t n_steps = rules.max_depth + 1 + 2 * PADDING
    cdef Scoring scoring
    read_batch(rows, &scoring.batch)
    read_scales(given_rules, &scoring.batch)
    cdef double[:, :, ::1] by_row = np.zeros((scoring.batch.table.n_rows, 2, n))
    cdef double[:, ::1] scratch = np.zeros((n_threads, n_cells))
    cdef int32_t[:, ::1] paths = np.zeros((n_threads, n_steps), np.int32)
    cdef size_t[::1] pointers = np.zeros(n_trees, np.uintp)
    scoring.trees, scoring.ladder = <const Nodes**>&pointers[0], &ladder[0, 0]
    scoring.n_trees, scoring.n_rungs = n_trees, n
    scoring.n_values, scoring.classifying = rules.n_values, rules.classifying
    for i in range(n_trees):
        scoring.trees[i] = &(<Tree?>trees[i]).nodes
    for row in prange(
        scoring.batch.table.n_rows, nogil=True, num_threads=n_threads, schedule="static"
    ):
        i = threadid()
        score_row(&scoring, row, &paths[i, 0], &scratch[i, 0], &by_row[row, 0, 0])
    of_sum, of_each = np.transpose(by_row, (1, 0, 2))
    return of_sum / n_trees**2, (of_each - of_sum / n_trees) / (n_trees - 1)
