"""The tree that both families grow. It owns its arrays, so kernels can extend it off the GIL."""

from libc.stdint cimport INT32_MAX
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

from .views cimport first

import numpy as np

FIELDS = {
    "left": np.int32,
    "feature": np.int32,
    "threshold": np.float64,
    "flags": np.uint8,
    "value": np.float64,
    "weight": np.float64,
    "gain": np.float32,
    "levels": np.uint64,
}


cdef bint resized(void* field, size_t size) noexcept nogil:
    cdef void* moved = realloc((<void**>field)[0], max(size, <size_t>1))
    if moved != NULL:
        (<void**>field)[0] = moved
    return moved != NULL


cdef int reserve(Nodes* nodes, Py_ssize_t n_nodes) noexcept nogil:
    """Make room for exactly `n_nodes`, which is no fewer than the tree has."""
    nodes.capacity = min(nodes.capacity, n_nodes)
    if not (
        n_nodes <= INT32_MAX
        and resized(&nodes.left, n_nodes * sizeof(int32_t))
        and resized(&nodes.feature, n_nodes * sizeof(int32_t))
        and resized(&nodes.threshold, n_nodes * sizeof(double))
        and resized(&nodes.flags, n_nodes)
        and resized(&nodes.value, n_nodes * nodes.n_values * sizeof(double))
        and resized(&nodes.weight, n_nodes * sizeof(double))
        and resized(&nodes.gain, n_nodes * sizeof(float))
    ):
        return -1
    nodes.capacity = n_nodes
    return 0


cdef int reserve_levels(Nodes* nodes, Py_ssize_t n_words) noexcept nogil:
    if not resized(&nodes.levels, n_words * sizeof(uint64_t)):
        return -1
    nodes.level_capacity = n_words
    return 0


cdef Py_ssize_t add_level_set(Nodes* nodes, const uint64_t* blocks, Py_ssize_t n) noexcept nogil:
    """Keep `n` pairs of block number and bits; return the threshold that refers to them."""
    cdef Py_ssize_t start = nodes.n_level_words, end = start + 1 + 2 * n
    if end > nodes.level_capacity and reserve_levels(nodes, end + end // 2) < 0:
        return -1
    nodes.levels[start] = n
    memcpy(nodes.levels + start + 1, blocks, 2 * n * sizeof(uint64_t))
    nodes.n_level_words = end
    return start


cdef void* field_of(Nodes* nodes, str name):
    if name == "left":
        return nodes.left
    if name == "feature":
        return nodes.feature
    if name == "threshold":
        return nodes.threshold
    if name == "flags":
        return nodes.flags
    if name == "value":
        return nodes.value
    if name == "weight":
        return nodes.weight
    return <void*>nodes.gain if name == "gain" else <void*>nodes.levels


cdef const uint8_t[::1] bytes_of(array):
    return array.reshape(-1).view(np.uint8)


cdef tuple shape_of(const Nodes* nodes, str name):
    if name == "value":
        return nodes.n_nodes, nodes.n_values
    return (nodes.n_level_words if name == "levels" else nodes.n_nodes,)


cdef class Tree:
    """A new tree is one leaf, of value and weight 0."""

    def __cinit__(self, Py_ssize_t n_values, Py_ssize_t first_output=0, double weight=1):
        cdef Py_ssize_t k
        self.nodes.n_values = n_values
        self.first_output = first_output
        self.weight = weight
        if reserve(&self.nodes, 1) < 0 or reserve_levels(&self.nodes, 0) < 0:
            raise MemoryError
        self.nodes.n_nodes = 1
        self.nodes.left[0] = self.nodes.feature[0] = 0
        self.nodes.threshold[0] = self.nodes.weight[0] = 0
        self.nodes.flags[0] = 0
        self.nodes.gain[0] = 0
        for k in range(n_values):
            self.nodes.value[k] = 0

    def __dealloc__(self):
        free(self.nodes.left)
        free(self.nodes.feature)
        free(self.nodes.threshold)
        free(self.nodes.flags)
        free(self.nodes.value)
        free(self.nodes.weight)
        free(self.nodes.gain)
        free(self.nodes.levels)

    def __reduce__(self):
        """For copies and for travel between workers; a saved model does not use this."""
        scalars = self.first_output, self.weight, self.smoothing, self.impurity
        return tree_from_arrays, (self.arrays(), *scalars)

    @property
    def n_nodes(self):
        return self.nodes.n_nodes

    @property
    def n_leaves(self):
        return (self.nodes.n_nodes + 1) // 2

    @property
    def n_values(self):
        return self.nodes.n_values

    @property
    def depth(self):
        cdef int32_t[::1] depths = np.zeros(self.nodes.n_nodes, np.int32)
        cdef Py_ssize_t node, left
        for node in range(self.nodes.n_nodes):
            left = self.nodes.left[node]
            if left:
                depths[left] = depths[left + 1] = depths[node] + 1
        return int(np.max(depths))

    def array(self, str name):
        """A copy of one of the arrays in FIELDS."""
        copy = np.empty(shape_of(&self.nodes, name), FIELDS[name])
        memcpy(first(bytes_of(copy)), field_of(&self.nodes, name), copy.nbytes)
        return copy

    def arrays(self):
        return {name: self.array(name) for name in FIELDS}

    def level_set(self, Py_ssize_t node):
        """The codes that a categorical split sends left, in rising order."""
        if not (0 <= node < self.nodes.n_nodes and self.nodes.flags[node] & CATEGORICAL):
            raise ValueError(f"Node {node} is not a categorical split.")
        cdef const uint64_t* words = self.nodes.levels + <Py_ssize_t>self.nodes.threshold[node]
        cdef Py_ssize_t block, bit
        codes = []
        for block in range(<Py_ssize_t>words[0]):
            for bit in range(64):
                if words[2 + 2 * block] >> bit & 1:
                    codes.append(64 * words[1 + 2 * block] + bit)
        return np.array(codes, np.int64)

    def copy(self):
        cdef Tree tree = Tree(self.nodes.n_values, self.first_output, self.weight)
        cdef Nodes* to = &tree.nodes
        cdef const Nodes* own = &self.nodes
        cdef Py_ssize_t n = own.n_nodes
        if reserve(to, n) < 0 or reserve_levels(to, own.n_level_words) < 0:
            raise MemoryError
        to.n_nodes, to.n_level_words = n, own.n_level_words
        memcpy(to.left, own.left, n * sizeof(int32_t))
        memcpy(to.feature, own.feature, n * sizeof(int32_t))
        memcpy(to.threshold, own.threshold, n * sizeof(double))
        memcpy(to.flags, own.flags, n)
        memcpy(to.value, own.value, n * own.n_values * sizeof(double))
        memcpy(to.weight, own.weight, n * sizeof(double))
        memcpy(to.gain, own.gain, n * sizeof(float))
        memcpy(to.levels, own.levels, own.n_level_words * sizeof(uint64_t))
        tree.smoothing, tree.impurity = self.smoothing, self.impurity
        return tree


def tree_from_arrays(arrays, first_output=0, weight=1.0, smoothing=0.0, impurity=0.0):
    """The inverse of `Tree.arrays`. Shapes are checked; the contents are trusted."""
    cdef Tree tree = Tree(arrays["value"].shape[1], first_output, weight)
    cdef Nodes* nodes = &tree.nodes
    if reserve(nodes, len(arrays["left"])) < 0 or reserve_levels(nodes, len(arrays["levels"])) < 0:
        raise MemoryError
    nodes.n_nodes, nodes.n_level_words = nodes.capacity, nodes.level_capacity
    for name, dtype in FIELDS.items():
        source = np.ascontiguousarray(arrays[name], dtype)
        if source.shape != shape_of(nodes, name):
            raise ValueError(f"The tree's array {name!r} has the wrong shape, {source.shape}.")
        memcpy(field_of(nodes, name), first(bytes_of(source)), source.nbytes)
    tree.smoothing, tree.impurity = smoothing, impurity
    return tree
