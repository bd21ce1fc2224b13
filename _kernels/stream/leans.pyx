"""How far the mean of some rows' errors lies from the usual one. `_stream/watcher.py` has the use.

After a row's errors comes one more output, the sum of their squares. Rows count by their weight,
and only those that `is_in` marks, unless that is None.
"""

from libc.math cimport INFINITY, fabs, fmax, isfinite, sqrt
from libc.stdint cimport uint8_t

from ..common.arrays cimport Array, new_matrix, new_vector, read_array, read_doubles

cpdef enum:
    FEWEST_ERRORS = 6  # a mean of fewer rows tells nothing

cdef enum:  # the lines of what is usual
    MEAN, VARIANCE, WANDER, N_ROWS


cdef struct Errors:
    const double* errors  # [row][output]
    const double* weight
    const uint8_t* is_in  # or NULL
    Py_ssize_t n_rows, n_outputs
    Py_ssize_t n_in
    double total, worth  # of the rows that count: their weight, and how many equal ones they match


cdef Errors read_errors(errors, weight, is_in) except *:
    cdef Array found = read_array(errors, "errors", b"f", 8), mask
    cdef Errors rows = Errors(
        <double*>found.first, read_doubles(weight, "weight", found.n_rows), NULL, found.n_rows,
        found.n_columns, 0, 0, 0,
    )
    if is_in is not None:
        mask = read_array(is_in, "is_in", b"b", 1)
        if mask.size != rows.n_rows:
            raise ValueError("The mask needs an entry for each row.")
        rows.is_in = <uint8_t*>mask.first
    weigh(&rows)
    return rows


cdef inline double weight_of(const Errors* rows, Py_ssize_t i) noexcept:
    return rows.weight[i] * rows.is_in[i] if rows.is_in else rows.weight[i]


cdef void weigh(Errors* rows) noexcept:
    cdef Py_ssize_t i, n_in = 0
    cdef double share, total = 0, squares = 0
    for i in range(rows.n_rows):
        n_in += rows.is_in[i] if rows.is_in else 1
        total += weight_of(rows, i)
    for i in range(rows.n_rows):
        share = weight_of(rows, i) / total
        squares += share * share
    rows.n_in, rows.total, rows.worth = n_in, total, 1 / squares


cdef inline double error_of(const Errors* rows, Py_ssize_t i, Py_ssize_t k) noexcept:
    """0 for a row that does not count, whose error may be infinite."""
    cdef const double* errors = rows.errors + i * rows.n_outputs
    cdef double error = 0
    cdef Py_ssize_t j
    if k < rows.n_outputs:
        error = errors[k]
    for j in range(0 if k < rows.n_outputs else k):
        error += errors[j] * errors[j]
    return 0 if not isfinite(error) and rows.is_in and not rows.is_in[i] else error


cdef struct Moments:
    double mean
    double squares  # of the rows' parts in the error of the mean
    double run_squares  # the same, if the rows of a run make one part
    Py_ssize_t n_runs


cdef Moments moments(const Errors* rows, Py_ssize_t k, Py_ssize_t run_rows) noexcept:
    cdef Moments found = Moments(0, 0, 0, 0)
    cdef Py_ssize_t i, start = 0
    cdef double part, in_run, weight, unit = 1 / rows.total
    for i in range(rows.n_rows):
        found.mean += weight_of(rows, i) * unit * error_of(rows, i, k)
    while start < rows.n_rows:
        in_run = weight = 0
        for i in range(start, min(start + run_rows, rows.n_rows)):
            part = weight_of(rows, i) * unit * (error_of(rows, i, k) - found.mean)
            found.squares += part * part
            in_run += part
            weight += weight_of(rows, i)
        found.run_squares += in_run * in_run
        found.n_runs += weight > 0
        start += run_rows
    return found


def usual_errors(errors, weight, is_in, Py_ssize_t run_rows, Py_ssize_t fewest_rows):
    """By output, four things about the rows: their mean, their variance, how many times more the
    mean of a run varies than that of independent rows, and their number.

    If too few are in, they are taken to have had no lean, and to vary as all the rows do. Nothing
    is known if even those are under `fewest_rows`.
    """
    cdef Errors rows = read_errors(errors, weight, is_in)
    cdef Py_ssize_t k, n = rows.n_outputs + 1
    cdef bint is_known = rows.n_in >= FEWEST_ERRORS
    cdef Moments found
    cdef double* out
    usual = new_matrix(4, n, &out)
    if rows.n_rows < fewest_rows:
        usual.T[:] = 0, 0, 1, INFINITY
        out[n - 1] = INFINITY  # any size of errors is as usual
        return usual
    if not is_known:
        rows.is_in = NULL
        weigh(&rows)
    for k in range(n):
        found = moments(&rows, k, run_rows)
        out[MEAN * n + k] = found.mean if is_known or k == n - 1 else 0
        out[VARIANCE * n + k], out[N_ROWS * n + k] = found.squares * rows.worth, rows.worth
        # Less what chance may have added.
        out[WANDER * n + k] = fmax(found.run_squares / found.squares - sqrt(8.0 / found.n_runs), 1)
    return usual


cdef double least_variance(const Errors* rows, Py_ssize_t k, const double* factors) noexcept:
    cdef Py_ssize_t i
    cdef double e, total = 0
    for i in range(rows.n_rows):
        e = error_of(rows, i, k)
        e = factors[0] * fabs(e) + (factors[1] + factors[2] * e) * e
        total += e * rows.is_in[i] if rows.is_in else e
    return total / rows.n_in


def leans(errors, weight, is_in, usual, tuple least, Py_ssize_t fewest, double most):
    """By output, how many standard errors the mean lies beyond the usual one, with its sign.

    `least` is a task's `least_variance`. Under `fewest` rows have no lean, and an infinite one
    counts as `most`.
    """
    cdef Errors rows = read_errors(errors, weight, is_in)
    cdef Py_ssize_t k, n = rows.n_outputs + 1
    cdef const double* known = read_doubles(usual, "usual", 4 * n)
    cdef double[3] factors = least
    cdef double sign, variance, lean
    cdef Moments found
    cdef double* out
    result = new_vector(n, &out)
    for k in range(n):
        out[k] = 0
        if rows.n_in < fewest:
            continue
        found = moments(&rows, k, rows.n_rows)
        variance = max(found.squares * rows.worth, known[VARIANCE * n + k])
        if k < n - 1:
            variance = max(variance, least_variance(&rows, k, factors))
        variance *= known[WANDER * n + k] * (1 / rows.worth + 1 / known[N_ROWS * n + k])
        sign = 1 if found.mean > 0 else -1
        lean = (fabs(found.mean) - fmax(sign * known[MEAN * n + k], 0)) / sqrt(variance)
        if lean > 0:
            out[k] = sign * (lean if lean < INFINITY else most)
    return result
