"""LambdaMART: gradients from the pairs of rows in a query, weighted by what they mean for NDCG.

Take rows i and j with gains G_i > G_j. Swapping their places would change the query's NDCG by
(G_i - G_j) |D_i - D_j| / ideal DCG, where D = 1 / log2(2 + place). The pair's weight w is that
change over the gap between the scores, since a small step can only swap a pair that is close.

With w held fixed, the pair's loss is w log(1 + exp(r_j - r_i)). With p = 1 / (1 + exp(r_i - r_j)),
it adds -w p to g_i and w p to g_j, and w p (1 - p) to the h of both. Last, a query whose pairs
pull with a total force F is scaled to pull with log2(1 + F), so that no query drowns the others.
"""

from cython.parallel cimport prange
from libc.math cimport exp, fabs, log2
from libc.stdint cimport int32_t, int64_t

from ..common.sorting cimport Point, key_of, sort_points
from .losses cimport Tabulated

import numpy as np

# Added to the gap between two scores, so that a tie has a finite weight.
cdef double LEAST_GAP = 0.01


cdef class Lambdas(Tabulated):
    """`gains` has one line. Query q has the rows `members[starts[q]:starts[q + 1]]`.

    A pair counts if either row is in the first `top` places, so that a long query costs time in
    proportion to its length, and not to its square.
    """

    cdef const int64_t[::1] members, starts
    cdef Py_ssize_t top
    cdef double[::1] discounts  # [place]
    cdef double[::1] ideal  # [query]: its DCG in the best order
    cdef double[:, ::1] room  # for two Points a row, to sort in

    def __init__(
        self, gains, raw, const int64_t[::1] members, const int64_t[::1] starts, Py_ssize_t top
    ):
        super().__init__(gains, raw)
        cdef Py_ssize_t query
        self.members, self.starts, self.top = members, starts, top
        self.discounts = 1 / np.log2(2 + np.arange(np.diff(starts).max(initial=0)))
        self.room, self.ideal = np.empty((self.n_rows, 4)), np.empty(starts.shape[0] - 1)
        for query in range(self.ideal.shape[0]):
            self.ideal[query] = self.dcg(query, &self.y[0, 0])

    cdef const Point* ranked(self, Py_ssize_t query, const double* scores) noexcept nogil:
        """The query's rows, the highest score first. A Point's weight is the number of its row."""
        cdef Py_ssize_t i, row, start = self.starts[query], n = self.starts[query + 1] - start
        cdef Point* points = <Point*>&self.room[start, 0]
        for i in range(n):
            row = self.members[start + i]
            points[i] = Point(key_of(-scores[row]), row)
        return sort_points(points, points + n, n)

    cdef double dcg(self, Py_ssize_t query, const double* scores) noexcept nogil:
        """Rows whose scores tie share their places evenly, as in scikit-learn."""
        cdef const Point* order = self.ranked(query, scores)
        cdef Py_ssize_t i, n_tied = 0, n = self.starts[query + 1] - self.starts[query]
        cdef double total = 0, gain = 0, discount = 0
        for i in range(n):
            gain += self.y[0, <Py_ssize_t>order[i].weight]
            discount += self.discounts[i]
            n_tied += 1
            if i + 1 == n or order[i + 1].key != order[i].key:
                total += gain * discount / n_tied
                gain, discount, n_tied = 0, 0, 0
        return total

    cdef void derive_query(self, Py_ssize_t query) noexcept nogil:
        cdef const double* r = &self.raw[0, 0]
        cdef const double* gain = &self.y[0, 0]
        cdef double* g = &self.gradients[0, 0]
        cdef double* h = &self.hessians[0, 0]
        cdef const Point* order = self.ranked(query, r)
        cdef Py_ssize_t a, b, i, j, n = self.starts[query + 1] - self.starts[query]
        cdef double weight, p, scale, force = 0
        for a in range(n):
            g[<Py_ssize_t>order[a].weight] = h[<Py_ssize_t>order[a].weight] = 0
        for a in range(min(n, self.top)):
            for b in range(a + 1, n):
                i, j = <Py_ssize_t>order[a].weight, <Py_ssize_t>order[b].weight
                if gain[i] == gain[j]:
                    continue
                if gain[i] < gain[j]:
                    i, j = j, i
                weight = (gain[i] - gain[j]) * (self.discounts[a] - self.discounts[b])
                weight /= self.ideal[query] * (LEAST_GAP + fabs(r[i] - r[j]))
                p = 1 / (1 + exp(r[i] - r[j]))
                g[i] -= weight * p
                g[j] += weight * p
                h[i] += weight * p * (1 - p)
                h[j] += weight * p * (1 - p)
                force += 2 * weight * p
        if force > 0:
            scale = log2(1 + force) / force
            for a in range(n):
                g[<Py_ssize_t>order[a].weight] *= scale
                h[<Py_ssize_t>order[a].weight] *= scale

    def renew(self, int n_threads):
        cdef Py_ssize_t query
        for query in prange(
            self.ideal.shape[0], nogil=True, schedule="guided", num_threads=n_threads
        ):
            self.derive_query(query)

    def ndcg(self):
        """Of each query; 0 if it has no relevant row, as in scikit-learn."""
        found = np.zeros(self.ideal.shape[0])
        cdef double[::1] out = found
        cdef Py_ssize_t query
        with nogil:
            for query in range(out.shape[0]):
                if self.ideal[query] > 0:
                    out[query] = self.dcg(query, &self.raw[0, 0]) / self.ideal[query]
        return found

    def losses(self, const int32_t[::1] rows, int n_threads):
        """For each of `rows`, 1 less the NDCG of its query."""
        by_row = np.empty(self.n_rows)
        by_row[self.members] = np.repeat(1 - self.ndcg(), np.diff(self.starts))
        return by_row[rows]
