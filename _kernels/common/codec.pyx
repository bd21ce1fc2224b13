"""Trees to compact arrays and back, bit for bit. docs/format.md describes the arrays.

Split j of a tree is the one that made nodes 2j + 1 and 2j + 2. A forest's value is
(sum + smoothing * parent's value) / (weight + smoothing), and most sums are 0 or small whole
numbers. A value that this formula gives back exactly is saved as its sum, and any other as it is.
"""

from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from .tree cimport CATEGORICAL, MISSING_LEFT, Nodes, Tree, reserve, reserve_levels
from .views cimport first

import numpy as np

cdef enum:
    SUMMED = 4  # a further flag of a split: its weight is its children's sum, and is not saved

cdef enum:  # the code of a sum: itself, from 0 to LARGEST_SUM, or one of these
    LARGEST_SUM = 253
    WHOLE_WEIGHT = 254
    LITERAL = 255

ARRAYS = {
    "back": np.int32,
    "feature": np.int32,
    "threshold": np.float64,
    "flags": np.uint8,
    "gain": np.float32,
    "weight": np.float64,
    "nonzero": np.uint8,
    "sums": np.uint8,
    "literals": np.float64,
    "levels": np.uint64,
}


# Where the next tree lies in each array.
cdef struct Cursor:
    int32_t* back
    int32_t* feature
    double* threshold
    uint8_t* flags
    float* gain
    uint8_t* nonzero
    uint64_t* levels
    double* weight
    uint8_t* sums
    double* literals
    Py_ssize_t split, value, level_word, weight_at, sum_at, literal_at
    Py_ssize_t n_weights, n_sums, n_literals  # those that the sizes of the trees leave open


cdef Cursor cursor_over(dict arrays) except *:
    cdef Cursor at
    memset(&at, 0, sizeof(Cursor))
    at.back = first[int32_t](arrays["back"])
    at.feature = first[int32_t](arrays["feature"])
    at.threshold = first[double](arrays["threshold"])
    at.flags = first[uint8_t](arrays["flags"])
    at.gain = first[float](arrays["gain"])
    at.nonzero = first[uint8_t](arrays["nonzero"])
    at.levels = first[uint64_t](arrays["levels"])
    at.weight, at.n_weights = first[double](arrays["weight"]), len(arrays["weight"])
    at.sums, at.n_sums = first[uint8_t](arrays["sums"]), len(arrays["sums"])
    at.literals, at.n_literals = first[double](arrays["literals"]), len(arrays["literals"])
    return at


cdef inline Py_ssize_t parent_of(const int32_t* back, Py_ssize_t node) noexcept nogil:
    """`back` holds, for each split, how far before node 2j its own node lies."""
    return (node - 1 & ~1) - back[node - 1 >> 1] if node else 0


cdef inline double prior_of(
    const Nodes* nodes, Py_ssize_t node, Py_ssize_t parent, Py_ssize_t k, double smoothing
) noexcept nogil:
    return smoothing * nodes.value[parent * nodes.n_values + k] if node else 0


cdef inline double decoded(int code, double prior, double weight, double total) noexcept nogil:
    return ((weight if code == WHOLE_WEIGHT else code) + prior) / total


cdef inline bint same_bits(double a, double b) noexcept nogil:
    return memcmp(&a, &b, sizeof(double)) == 0


cdef void write_splits(const Nodes* nodes, Cursor* at) noexcept nogil:
    cdef Py_ssize_t node, left, j
    cdef bint summed
    for node in range(nodes.n_nodes):
        left = nodes.left[node]
        summed = left and same_bits(nodes.weight[node], nodes.weight[left] + nodes.weight[left + 1])
        if left:
            j = at.split + left // 2
            at.back[j], at.feature[j] = <int32_t>(left - 1 - node), nodes.feature[node]
            at.threshold[j], at.gain[j] = nodes.threshold[node], nodes.gain[node]
            at.flags[j] = nodes.flags[node] | SUMMED * summed
    for node in reversed(range(nodes.n_nodes)):  # children first, as they must be read
        left = nodes.left[node]
        at.weight[at.weight_at] = nodes.weight[node]
        at.weight_at += not (left and at.flags[at.split + left // 2] & SUMMED)


cdef void write_values(const Nodes* nodes, double smoothing, Cursor* at) noexcept nogil:
    cdef Py_ssize_t node, parent, k
    cdef double value, prior, weight, total, guess
    cdef int code
    for node in range(nodes.n_nodes):
        parent, weight = parent_of(at.back + at.split, node), nodes.weight[node]
        total = weight + smoothing if node else weight
        for k in range(nodes.n_values):
            value = nodes.value[node * nodes.n_values + k]
            prior = prior_of(nodes, node, parent, k, smoothing)
            guess = value * total - prior + 0.5
            code = <int>guess if 0 <= guess < LARGEST_SUM + 1 else WHOLE_WEIGHT
            if not same_bits(decoded(code, prior, weight, total), value):
                code = WHOLE_WEIGHT
                if not same_bits(decoded(code, prior, weight, total), value):
                    code = LITERAL
                    at.literals[at.literal_at] = value
                    at.literal_at += 1
            at.nonzero[at.value >> 3] |= (code != 0) << (at.value & 7)
            at.sums[at.sum_at] = code
            at.sum_at += code != 0
            at.value += 1


def encode(list trees):
    """The ARRAYS of all the trees, and a row for each tree: splits, values, words of level sets."""
    cdef Cursor at
    cdef Tree tree
    sizes = [(t.n_nodes // 2, t.n_values, (<Tree?>t).nodes.n_level_words) for t in trees]
    sizes = np.array(sizes, np.int64).reshape(-1, 3)
    n_nodes = 2 * sizes[:, 0] + 1
    n_values = np.sum(n_nodes * sizes[:, 1])
    lengths = dict.fromkeys(ARRAYS, sizes[:, 0].sum())
    lengths.update(weight=n_nodes.sum(), levels=sizes[:, 2].sum(), nonzero=(n_values + 7) // 8)
    lengths.update(sums=n_values, literals=n_values)  # at most; what is not used is never touched
    arrays = {name: np.zeros(lengths[name], dtype) for name, dtype in ARRAYS.items()}
    at = cursor_over(arrays)
    for tree in trees:
        with nogil:
            write_splits(&tree.nodes, &at)
            write_values(&tree.nodes, tree.smoothing, &at)
            memcpy(at.levels + at.level_word, tree.nodes.levels, 8 * tree.nodes.n_level_words)
        at.split += tree.nodes.n_nodes // 2
        at.level_word += tree.nodes.n_level_words
    for name, used in [("weight", at.weight_at), ("sums", at.sum_at), ("literals", at.literal_at)]:
        arrays[name] = arrays[name][:used]
    return arrays, sizes


cdef bint is_level_set(const Nodes* nodes, double start, uint64_t max_levels) noexcept nogil:
    if not (0 <= start < nodes.n_level_words and start == <Py_ssize_t>start):
        return False
    cdef const uint64_t* words = nodes.levels + <Py_ssize_t>start
    cdef uint64_t block, least = 0
    if words[0] > <uint64_t>(nodes.n_level_words - <Py_ssize_t>start - 1) // 2:
        return False
    for block in range(words[0]):
        if not least <= words[1 + 2 * block] < max_levels // 64:
            return False
        least = words[1 + 2 * block] + 1
    return True


# The readers return NULL, or what is wrong.
cdef const char* read_splits(Nodes* nodes, const Cursor* at, uint64_t max_levels) noexcept nogil:
    cdef Py_ssize_t j, node, n = nodes.n_nodes
    memset(nodes.left, 0, n * sizeof(int32_t))
    memset(nodes.feature, 0, n * sizeof(int32_t))
    memset(nodes.threshold, 0, n * sizeof(double))
    memset(nodes.flags, 0, n)
    memset(nodes.gain, 0, n * sizeof(float))
    for j in range(n // 2):
        node = 2 * j - at.back[at.split + j]
        if not 0 <= node <= 2 * j or nodes.left[node]:
            return "the nodes do not form a tree"
        nodes.left[node] = <int32_t>(2 * j + 1)
        nodes.feature[node], nodes.gain[node] = at.feature[at.split + j], at.gain[at.split + j]
        nodes.threshold[node] = at.threshold[at.split + j]
        nodes.flags[node] = at.flags[at.split + j] & (MISSING_LEFT | CATEGORICAL)
        if nodes.flags[node] & CATEGORICAL:
            if not is_level_set(nodes, nodes.threshold[node], max_levels):
                return "a split has no valid set of levels"
    return NULL


cdef const char* read_weights(Nodes* nodes, Cursor* at) noexcept nogil:
    cdef Py_ssize_t node, left
    for node in reversed(range(nodes.n_nodes)):
        left = nodes.left[node]
        if left and at.flags[at.split + left // 2] & SUMMED:
            nodes.weight[node] = nodes.weight[left] + nodes.weight[left + 1]
        elif at.weight_at < at.n_weights:
            nodes.weight[node] = at.weight[at.weight_at]
            at.weight_at += 1
        else:
            return "'weight' is too short"
    return NULL


cdef const char* read_values(Nodes* nodes, double smoothing, Cursor* at) noexcept nogil:
    cdef Py_ssize_t node, parent, k
    cdef double value, weight, total
    cdef int code
    for node in range(nodes.n_nodes):
        parent, weight = parent_of(at.back + at.split, node), nodes.weight[node]
        total = weight + smoothing if node else weight
        for k in range(nodes.n_values):
            code = 0
            if at.nonzero[at.value >> 3] >> (at.value & 7) & 1:
                if at.sum_at == at.n_sums:
                    return "'sums' is too short"
                code = at.sums[at.sum_at]
                at.sum_at += 1
            if code != LITERAL:
                value = decoded(code, prior_of(nodes, node, parent, k, smoothing), weight, total)
            elif at.literal_at < at.n_literals:
                value = at.literals[at.literal_at]
                at.literal_at += 1
            else:
                return "'literals' is too short"
            if not isfinite(value):
                return "a node's value is NaN or infinite"
            nodes.value[node * nodes.n_values + k] = value
            at.value += 1
    return NULL


def decode(dict arrays, const int64_t[:, ::1] sizes, const double[::1] smoothing, int max_levels):
    """The inverse of `encode`: the trees and None, or None and what is wrong with the arrays.

    The caller has checked every length that follows from `sizes`.
    """
    cdef Cursor at = cursor_over(arrays)
    cdef const char* fault
    cdef Nodes* nodes
    cdef Tree tree
    cdef Py_ssize_t t
    trees = []
    for t in range(sizes.shape[0]):
        tree = Tree(sizes[t, 1])
        nodes, tree.smoothing = &tree.nodes, smoothing[t]
        if reserve(nodes, 2 * sizes[t, 0] + 1) < 0 or reserve_levels(nodes, sizes[t, 2]) < 0:
            raise MemoryError
        nodes.n_nodes, nodes.n_level_words = nodes.capacity, nodes.level_capacity
        with nogil:
            memcpy(nodes.levels, at.levels + at.level_word, 8 * nodes.n_level_words)
            fault = read_splits(nodes, &at, max_levels)
            if fault == NULL:
                fault = read_weights(nodes, &at)
            if fault == NULL:
                fault = read_values(nodes, tree.smoothing, &at)
        if fault != NULL:
            return None, fault.decode()
        at.split += sizes[t, 0]
        at.level_word += sizes[t, 2]
        trees.append(tree)
    if (at.weight_at, at.sum_at, at.literal_at) != (at.n_weights, at.n_sums, at.n_literals):
        return None, "it holds numbers that belong to no node"
    return trees, None
