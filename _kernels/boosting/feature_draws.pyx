"""Which features a leaf may split on: a random share of those that its path allows."""

from libc.stdint cimport uint32_t
from libc.string cimport memset

from ..common.blocks cimport parts
from ..common.rng cimport below, draw as next_bits

cdef enum:  # marks of a feature
    ON_PATH = 1
    ALLOWED = 2


cdef class FeatureDraws:
    def __init__(self, Py_ssize_t n_features, rules):
        self.n_features, self.n_drawn = n_features, rules.n_drawn
        self.set_starts = None
        if rules.interactions is not None:
            by_set, by_feature = rules.interactions.tocsr(), rules.interactions.tocsc()
            self.set_starts = by_set.indptr.astype("int64")
            self.set_features = by_set.indices.astype("int32")
            self.feature_starts = by_feature.indptr.astype("int64")
            self.feature_sets = by_feature.indices.astype("int32")

    cdef Py_ssize_t list_allowed(
        self, const Path* paths, Py_ssize_t node, uint8_t* marks, int32_t* allowed
    ) noexcept nogil:
        """List in `allowed` (OUT) the features of each set that holds a path; count them."""
        cdef Py_ssize_t i, at, chosen, n_shared, n_on_path = 0, n = 0, last = paths[node].feature
        memset(marks, 0, self.n_features)
        while node:
            n_on_path += not marks[paths[node].feature]
            marks[paths[node].feature] = ON_PATH
            node = paths[node].parent
        for i in range(self.feature_starts[last], self.feature_starts[last + 1]):
            chosen, n_shared = self.feature_sets[i], 0
            for at in range(self.set_starts[chosen], self.set_starts[chosen + 1]):
                n_shared += marks[self.set_features[at]] & ON_PATH
            if n_shared == n_on_path:
                for at in range(self.set_starts[chosen], self.set_starts[chosen + 1]):
                    marks[self.set_features[at]] |= ALLOWED
        for i in range(self.n_features):
            if marks[i] & ALLOWED:
                allowed[n] = i
                n += 1
        return n

    cdef const uint8_t* draw(
        self, const Path* paths, Py_ssize_t node, uint64_t key, uint8_t* drawn, int32_t* work
    ) noexcept nogil:
        """Mark a leaf's features in `drawn` (OUT) and return it, or NULL for all of them.

        They are drawn by Floyd's method. Both arrays have a place for each feature.
        """
        cdef bint is_constrained = node and self.set_starts is not None
        cdef Py_ssize_t j, pick, last, n = self.n_features
        if is_constrained:
            n = self.list_allowed(paths, node, drawn, work)
        elif self.n_drawn >= n:
            return NULL
        memset(drawn, 0, self.n_features)
        for j in range(n - parts(self.n_drawn * n, self.n_features), n):
            pick, last = below(<uint32_t>next_bits(&key), j + 1), j
            if is_constrained:
                pick, last = work[pick], work[last]
            drawn[last if drawn[pick] else pick] = 1
        return drawn
