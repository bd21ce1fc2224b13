# One tree as parallel arrays. Node 0 is the root, and children follow their parent.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .table cimport TableView, cell


cpdef enum:  # the flags of a split; Python imports them too
    MISSING_LEFT = 1  # missing values go left
    CATEGORICAL = 2  # the levels in a set go left


cdef struct Nodes:
    int32_t* left  # 0 in a leaf; the right child is left + 1
    int32_t* feature
    double* threshold  # x <= threshold goes left; if CATEGORICAL, where the set starts in `levels`
    uint8_t* flags
    double* weight  # of the training rows that reached the node
    float* gain  # of the split, in any unit that the trees of an ensemble share
    # A set is a count of blocks and then, for each block in rising order, its number and
    # its 64 bits: level 64 * number + i is in the set if bit i is.
    uint64_t* levels
    Py_ssize_t n_nodes, capacity
    Py_ssize_t level_capacity
    # These and the first fields of a Tree lie together, as predicting one row reads no others.
    Py_ssize_t n_level_words
    double* value  # [node][n_values]: what the tree predicts for a row that stops here
    Py_ssize_t n_values
    int64_t stamp  # raised by every change, so that what is derived from the tree can be renewed


cdef class Tree:
    cdef Nodes nodes
    cdef public double weight  # multiplies the values
    cdef public Py_ssize_t first_output  # the values add to outputs from this one on
    cdef public object layout  # derived for prediction; never saved or copied
    cdef public double smoothing  # forests: the weight of the parent's value in a node's
    cdef public double impurity  # forests: the weighted mean impurity of the leaves


# These return -1, and change nothing, if memory runs out.
cdef int reserve(Nodes* nodes, Py_ssize_t n_nodes) noexcept nogil
cdef int reserve_levels(Nodes* nodes, Py_ssize_t n_words) noexcept nogil
cdef Py_ssize_t add_level_set(Nodes* nodes, const uint64_t* blocks, Py_ssize_t n) noexcept nogil


cdef inline Py_ssize_t split_leaf(
    Nodes* nodes, Py_ssize_t leaf, int32_t feature, double threshold, uint8_t flags, double gain
) noexcept nogil:
    """Give a leaf two children and return the left one, or -1. Fill in their value and weight."""
    cdef Py_ssize_t child, left = nodes.n_nodes
    if left + 2 > nodes.capacity and reserve(nodes, left + left // 2 + 16) < 0:
        return -1
    for child in range(left, left + 2):
        nodes.left[child] = nodes.feature[child] = 0
        nodes.threshold[child] = 0
        nodes.flags[child] = 0
        nodes.gain[child] = 0
    nodes.left[leaf] = <int32_t>left
    nodes.feature[leaf] = feature
    nodes.threshold[leaf] = threshold
    nodes.flags[leaf] = flags
    nodes.gain[leaf] = <float>gain
    nodes.n_nodes += 2
    nodes.stamp += 1
    return left


cdef inline bint has_level(const uint64_t* level_set, uint64_t code) noexcept nogil:
    cdef uint64_t half, n = level_set[0]
    cdef const uint64_t* block = level_set + 1
    if n == 0:
        return False
    while n > 1:
        half = n >> 1
        block += 2 * half if block[2 * half] <= code >> 6 else 0
        n -= half
    return (block[0] == code >> 6) & (block[1] >> (code & 63)) & 1


cdef inline bint goes_left(const Nodes* nodes, Py_ssize_t node, double x) noexcept nogil:
    if x != x:
        return nodes.flags[node] & MISSING_LEFT
    if nodes.flags[node] & CATEGORICAL:
        return has_level(nodes.levels + <Py_ssize_t>nodes.threshold[node], <uint64_t><int64_t>x)
    return x <= nodes.threshold[node]


cdef inline Py_ssize_t child_of(
    const Nodes* nodes, Py_ssize_t node, const TableView* rows, Py_ssize_t row
) noexcept nogil:
    return nodes.left[node] + 1 - goes_left(nodes, node, cell(rows, row, nodes.feature[node]))


cdef inline Py_ssize_t leaf_of(
    const Nodes* nodes, const TableView* rows, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t node = 0
    while nodes.left[node]:
        node = child_of(nodes, node, rows, row)
    return node
