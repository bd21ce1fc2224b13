"""Copy a grown tree into the model's form, where splits are on values and not on bins."""

from libc.float cimport FLT_MAX
from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from ..common.tree cimport CATEGORICAL, MISSING_LEFT, Nodes, add_level_set, reserve, split_leaf
from ..data.binning cimport Features, n_ranked_levels
from .growing_tree cimport Node


cdef inline Py_ssize_t add_code(uint64_t* blocks, Py_ssize_t n, uint64_t code) noexcept:
    """Add a level, above all so far, to the `n` blocks of a set; return their new number."""
    if n == 0 or blocks[2 * n - 2] != code >> 6:
        blocks[2 * n], blocks[2 * n + 1] = code >> 6, 0
        n += 1
    blocks[2 * n - 1] |= 1ULL << (code & 63)
    return n


cdef Py_ssize_t level_set(
    Nodes* tree, const Features* features, Py_ssize_t feature, const uint8_t* mask
) except -1:
    """Store the levels that go left. In a frequency feature they are those that are so frequent."""
    cdef Py_ssize_t i, n = 0, start = features.offsets[feature]
    cdef Py_ssize_t n_bins = features.offsets[feature + 1] - start
    cdef Py_ssize_t n_ranked = n_ranked_levels(features, feature)
    cdef uint64_t* blocks = <uint64_t*>malloc(16 * (n_bins + n_ranked // 64))
    if blocks == NULL:
        raise MemoryError
    for i in range(n_ranked):
        if mask[features.level_bins[features.level_starts[feature] + i]]:
            n = add_code(blocks, n, i)
    for i in range(1, 0 if n_ranked else n_bins):
        if mask[i]:
            n = add_code(blocks, n, <uint64_t>features.edges[start + i])
    start = add_level_set(tree, blocks, n)
    free(blocks)
    if start < 0:
        raise MemoryError
    return start


cdef Py_ssize_t copy_split(
    Nodes* tree, const Features* features, const Node* node, const uint8_t* mask
) except -1:
    cdef Py_ssize_t feature = node.cut.feature
    cdef uint8_t flags = MISSING_LEFT * mask[0]
    cdef double threshold
    if n_ranked_levels(features, feature):  # missing values go right, with the rarest levels
        threshold, flags = level_set(tree, features, feature, mask), CATEGORICAL
    elif features.categorical[feature]:
        threshold, flags = level_set(tree, features, feature, mask), flags | CATEGORICAL
    else:
        threshold = features.edges[features.offsets[feature] + node.cut.last]
    return split_leaf(
        tree, node.number, features.columns[feature], threshold, flags,
        min(max(node.cut.gain, -FLT_MAX), FLT_MAX),
    )


cdef Tree harvest(
    GrowingTree growing, const int32_t[::1] leaves, const int64_t[::1] weights, double weight_unit,
    Py_ssize_t first_output,
):
    """The tree with these `leaves`, which weigh `weight_unit` times `weights`, or their rows."""
    cdef Py_ssize_t i, left, n_outputs = growing.n_outputs
    cdef Tree tree = Tree(n_outputs, first_output)
    cdef Nodes* out = &tree.nodes
    cdef Node* node
    if reserve(out, 2 * leaves.shape[0] - 1) < 0:
        raise MemoryError
    for i in range(growing.n_nodes):
        node = growing.nodes + i
        if node.cut_away:
            continue
        memcpy(out.value + node.number * n_outputs, growing.value(i), n_outputs * sizeof(double))
        if not growing.is_leaf(i):
            left = copy_split(out, &growing.finder.search.features, node, &growing.masks[node.mask])
            growing.nodes[node.left].number, growing.nodes[node.left + 1].number = left, left + 1
    for i in range(leaves.shape[0]):
        node = growing.nodes + leaves[i]
        out.weight[node.number] = weight_unit * (node.count if weights is None else weights[i])
    for i in range(out.n_nodes - 1, -1, -1):
        if out.left[i]:
            out.weight[i] = out.weight[out.left[i]] + out.weight[out.left[i] + 1]
    return tree
