"""How a fully grown forest would have done had it stopped sooner, or been smoothed."""

from libc.stdint cimport int32_t

from .forest_types cimport Lesson, Rules, read_lesson
from .table cimport address
from .tree cimport Nodes, Tree, child_of

import numpy as np


cdef void predict_restrained(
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


def restrained_losses(list trees, batch, Rules rules, restraints):
    """For unsmoothed trees of unweighted rows, and each pair of min_samples_split and smoothing.

    Returns the squared error of the trees' mean, and the variance among the trees, each summed
    over the batch's rows and the outputs.
    """
    cdef Py_ssize_t n_values = rules.n_values, n = len(restraints)
    cdef Py_ssize_t row, depth, r, k, n_trees = len(trees)
    cdef Lesson lesson
    cdef Tree tree
    cdef double error
    read_lesson(batch, None, &lesson)
    results, scratch = np.zeros((2, n)), np.zeros((n + 1, n_values))
    steps = np.zeros(rules.max_depth + 1, np.int32)
    cdef const double* pairs = <const double*>address(restraints)
    cdef double* of_mean = <double*>address(results)
    cdef double* of_each = of_mean + n
    cdef double* prediction = <double*>address(scratch)
    cdef double* errors = prediction + n_values
    cdef int32_t* path = <int32_t*>address(steps)
    for row in range(lesson.rows.n_rows):
        for tree in trees:
            depth = 0
            while tree.nodes.left[path[depth]]:
                path[depth + 1] = child_of(&tree.nodes, path[depth], &lesson.rows, row)
                depth += 1
            for r in range(n):
                predict_restrained(
                    &tree.nodes, path, depth, pairs[2 * r], pairs[2 * r + 1], prediction
                )
                for k in range(n_values):
                    error = prediction[k] - (
                        lesson.y[row] == k if rules.classifying else lesson.y[row * n_values + k]
                    )
                    errors[r * n_values + k] += error / n_trees
                    of_each[r] += error * error / n_trees
        for k in range(n * n_values):
            of_mean[k // n_values] += errors[k] * errors[k]
            errors[k] = 0
    return results[0], (results[1] - results[0]) * n_trees / (n_trees - 1)
