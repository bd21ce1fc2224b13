from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef struct Path:  # of a node: the split above it, and so on to the root, which is node 0
    int32_t parent, feature


cdef class FeatureDraws:
    cdef Py_ssize_t n_features, n_drawn
    # The sets of features that may share a path, and the sets of each feature, both as in CSR.
    cdef const int64_t[::1] set_starts, feature_starts
    cdef const int32_t[::1] set_features, feature_sets

    cdef Py_ssize_t list_allowed(
        self, const Path* paths, Py_ssize_t node, uint8_t* marks, int32_t* allowed
    ) noexcept nogil
    cdef const uint8_t* draw(
        self, const Path* paths, Py_ssize_t node, uint64_t key, uint8_t* drawn, int32_t* work
    ) noexcept nogil
