"""Rows down trees: on a tree's own arrays, or without branches on a packed layout of them."""

from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject, PyTypeObject
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from ..common.cpu cimport prefetch, touch, truncated
from ..common.table cimport cell
from ..common.tree cimport CATEGORICAL, MISSING_LEFT, goes_left, has_level

cdef enum:
    ABREAST = 16  # walks that step together in registers
    LATER_STEPS = 5  # between looks for ended walks: looking costs, and so does idling in a leaf
    TREES_ABREAST = 64  # that one row walks at a time
    MISSING_RIGHT = 1


# The left child lies `hop` nodes on. A leaf has hop 0 and an infinite threshold, so a walk stays.
# A categorical split has bits in place of its threshold: with the top one clear, the levels that
# go left; with it set, how many words on its set lies, in the form that a Tree keeps it.
cdef struct Narrow:  # for float32 rows
    float threshold
    uint32_t link  # hop << 12 | feature << 2 | flags

cdef struct Wide:
    double threshold
    uint32_t link  # feature << 2 | flags
    uint32_t hop

ctypedef fused Node:
    Narrow
    Wide

ctypedef fused Cell:
    float
    double

# Which of these a kernel is compiled for says whether it checks for categories and gaps.
cdef struct Plain:
    char unused

cdef struct Checked:
    char unused

ctypedef fused Mode:
    Plain
    Checked


cdef class TreeLayout:
    """What `Tree.layout` holds."""

    def __dealloc__(self):
        forget(&self.packed)


cdef void forget(PackedNodes* packed) noexcept:
    free(packed.nodes[0])
    free(packed.nodes[1])
    packed.nodes[0] = packed.nodes[1] = NULL
    packed.unpacked_steps = 0


cdef int renew_layout(Tree tree) except -1:
    """Give the tree an empty layout, under its present stamp."""
    if tree.layout is None:
        tree.layout = TreeLayout()
    cdef PackedNodes* packed = &(<TreeLayout?>tree.layout).packed
    forget(packed)
    packed.stamp = tree.nodes.stamp
    packed.steps = 1
    while 2LL << packed.steps <= tree.nodes.n_nodes:
        packed.steps += 1
    return 0


cdef inline float float_below(double x) noexcept nogil:
    """The greatest float32 that is at most x: it splits float32 values just as x does."""
    cdef float nearest = <float>x
    cdef int32_t bits
    memcpy(&bits, &nearest, 4)
    bits -= (nearest > x) * (bits >> 31 | 1)
    memcpy(&nearest, &bits, 4)
    return nearest


cdef inline int top_bit(const Node* node) noexcept nogil:
    return 8 * sizeof(node.threshold) - 1


cdef inline void pack_set(Node* node, const uint64_t* level_set) noexcept nogil:
    cdef uint64_t bits = level_set[2] if level_set[0] else 0
    cdef uint32_t narrow_bits
    if level_set[0] > 1 or (level_set[0] and level_set[1]) or bits >> top_bit(node):
        bits = 1ULL << top_bit(node) | <uint64_t>(level_set - <const uint64_t*>node)
    if Node is Narrow:
        narrow_bits = <uint32_t>bits
        memcpy(&node.threshold, &narrow_bits, 4)
    else:
        memcpy(&node.threshold, &bits, 8)


cdef void* packed_nodes(const Nodes* nodes, Node* out) noexcept nogil:
    cdef Py_ssize_t node, n_nodes = nodes.n_nodes
    cdef uint32_t splits, hop, link
    cdef double threshold
    cdef double[2] floor = [INFINITY, -INFINITY]  # of a leaf's threshold, and of a split's
    out = <Node*>malloc(n_nodes * sizeof(Node) + nodes.n_level_words * sizeof(uint64_t))
    if out == NULL:
        return NULL
    for node in range(n_nodes):
        splits = -<uint32_t>(nodes.left[node] != 0)
        hop = <uint32_t>(nodes.left[node] - node) & splits
        link = (<uint32_t>nodes.feature[node] << 2 | nodes.flags[node] ^ MISSING_LEFT) & splits
        threshold = max(nodes.threshold[node], floor[splits & 1])
        if Node is Narrow:
            out[node] = Narrow(float_below(threshold), hop << 12 | link)
        else:
            out[node] = Wide(threshold, link, hop)
    cdef uint64_t* levels = <uint64_t*>(out + n_nodes)
    if nodes.n_level_words:
        memcpy(levels, nodes.levels, nodes.n_level_words * sizeof(uint64_t))
        for node in range(n_nodes):
            if out[node].link & CATEGORICAL:
                pack_set(out + node, levels + <Py_ssize_t>nodes.threshold[node])
    return out


cdef void pack(const Nodes* nodes, PackedNodes* packed, bint wide) noexcept nogil:
    """Derive one form of the layout. If memory runs out, the tree does without."""
    if wide:
        packed.nodes[1] = packed_nodes(nodes, <Wide*>NULL)
    else:
        packed.nodes[0] = packed_nodes(nodes, <Narrow*>NULL)


cdef void warm(const Member* member, bint wide) noexcept nogil:
    """Read a layout from end to end, which fills the cache far faster than walks would."""
    cdef size_t at = 0, size = member.nodes.n_nodes * (sizeof(Wide) if wide else sizeof(Narrow))
    while at < size:
        touch(<const char*>member.roots[wide] + at)
        at += 64


cdef inline uint32_t hop_of(const Node* node) noexcept nogil:
    if Node is Narrow:
        return node.link >> 12
    else:
        return node.hop


cdef inline uint64_t checked_turn(const Node* node, Cell x) noexcept nogil:
    """1 for right, at any kind of split and for any value. Only a large set takes a branch."""
    cdef uint64_t bits, right, categorical = node.link >> 1 & 1, missing = x != x
    cdef uint32_t narrow_bits
    cdef int top = top_bit(node)
    if Node is Narrow:
        memcpy(&narrow_bits, &node.threshold, 4)
        bits = narrow_bits
    else:
        memcpy(&bits, &node.threshold, 8)
    cdef uint64_t code = truncated(x)
    if bits >> top & categorical:
        right = not has_level(<const uint64_t*>node + (bits ^ 1ULL << top), code)
    else:
        right = ~(bits >> min(code, <uint64_t>top)) & categorical
        right |= (x > node.threshold) & ~categorical
    return right & ~missing | node.link & MISSING_RIGHT & missing


cdef inline const Node* step(const Node* node, const Cell* row, Mode* mode) noexcept nogil:
    cdef Cell x
    if Node is Narrow:
        x = (<const Cell*>(<const char*>row + (node.link & 4 * NARROW_COLUMNS - 4)))[0]
    else:
        x = row[node.link >> 2]
    if Mode is Plain:
        return node + <uint32_t>(hop_of(node) + (not node.threshold >= x))
    else:
        return node + (hop_of(node) + checked_turn(node, x))


cdef void walk_abreast(
    const Member* members, Py_ssize_t n_trees, const Cell* first_row, Py_ssize_t n_columns,
    Py_ssize_t n, int32_t* leaves, const Node* root, Mode* mode,
) noexcept nogil:
    cdef const Node* at[MAX_WALKS + ABREAST]
    cdef const Cell* row[MAX_WALKS + ABREAST]
    cdef int32_t walk[MAX_WALKS + ABREAST]
    cdef const Node* ends[MAX_WALKS + 1]
    cdef const Node* now[ABREAST]
    cdef Py_ssize_t tree, i, j, _, n_left, n_walks = n_trees * n
    cdef int steps = 0, wide = Node is Wide
    for tree in range(n_trees):
        steps = max(steps, members[tree].steps)
        root = <const Node*>members[tree].roots[wide]
        for i in range(n):
            j = tree * n + i
            at[j], row[j], walk[j] = root, first_row + i * n_columns, j

    cdef Node idle
    idle.threshold, idle.link = INFINITY, 0
    if Node is Wide:
        idle.hop = 0
    while n_walks:
        for j in range(n_walks, n_walks + ABREAST):
            at[j], row[j], walk[j] = &idle, first_row, MAX_WALKS
        i = n_left = 0
        while i < n_walks:
            for j in range(ABREAST):
                now[j] = at[i + j]
            for _ in range(steps):
                for j in range(ABREAST):
                    now[j] = step(now[j], row[i + j], mode)
            for j in range(ABREAST):
                ends[walk[i + j]] = at[n_left] = now[j]
                row[n_left], walk[n_left] = row[i + j], walk[i + j]
                n_left += hop_of(now[j]) != 0
            i += ABREAST
        n_walks, steps = n_left, LATER_STEPS

    for tree in range(n_trees):
        root = <const Node*>members[tree].roots[wide]
        for i in range(tree * n, tree * n + n):
            leaves[i] = <int32_t>(ends[i] - root)


cdef inline void walk_in_mode(
    const Member* members, Py_ssize_t n_trees, const TableView* rows, Py_ssize_t start,
    Py_ssize_t n, bint wide, int32_t* leaves, Mode* mode,
) noexcept nogil:
    cdef Py_ssize_t width = rows.n_columns
    cdef const double* doubles = <const double*>rows.values
    cdef const float* floats = <const float*>rows.values
    if rows.wide:
        walk_abreast(members, n_trees, doubles + start * width, width, n, leaves, <Wide*>0, mode)
    elif wide:
        walk_abreast(members, n_trees, floats + start * width, width, n, leaves, <Wide*>0, mode)
    else:
        walk_abreast(members, n_trees, floats + start * width, width, n, leaves, <Narrow*>0, mode)


cdef void walk_packed(
    const Member* members, Py_ssize_t n_trees, const TableView* rows, Py_ssize_t start,
    Py_ssize_t n, bint wide, bint plain, int32_t* leaves,
) noexcept nogil:
    if plain:
        walk_in_mode(members, n_trees, rows, start, n, wide, leaves, <Plain*>NULL)
    else:
        walk_in_mode(members, n_trees, rows, start, n, wide, leaves, <Checked*>NULL)


cdef inline void walk_to_leaves(
    const Node** at, Py_ssize_t n_trees, int steps, const Cell* row, Mode* mode
) noexcept nogil:
    """Take one row down all the trees, a layer at a time, from the nodes `at` (IN, OUT)."""
    cdef Py_ssize_t tree, _
    cdef uint32_t hops = 1
    while hops:
        for _ in range(steps):
            for tree in range(n_trees):
                at[tree] = step(at[tree], row, mode)
        hops, steps = 0, 2
        for tree in range(n_trees):
            hops |= hop_of(at[tree])


cdef int add_trees(
    list trees, const Cell* row, bint has_gaps, double* raw, const Node* root
) except -1:
    cdef const Node* at[TREES_ABREAST]
    cdef const Node* roots[TREES_ABREAST]
    cdef PyObject* tree
    cdef PyObject* layout
    cdef const double* values
    cdef Py_ssize_t first = 0, i, k, n, n_values
    cdef int steps, wide = Node is Wide
    cdef bint checked
    while first < len(trees):
        n, steps, checked = min(<Py_ssize_t>TREES_ABREAST, len(trees) - first), 0, has_gaps
        for i in range(n):  # by borrowed references, as counting them would cost a third more
            tree = PyList_GET_ITEM(trees, first + i)
            if tree.ob_type != <PyTypeObject*>Tree:
                return 0
            layout = <PyObject*>(<Tree>tree).layout
            if layout.ob_type != <PyTypeObject*>TreeLayout:
                return 0
            root = <const Node*>(<TreeLayout>layout).packed.nodes[wide]
            if root == NULL or (<TreeLayout>layout).packed.stamp != (<Tree>tree).nodes.stamp:
                return 0
            at[i] = roots[i] = root
            steps = max(steps, (<TreeLayout>layout).packed.steps)
            checked |= (<Tree>tree).nodes.n_level_words > 0
        if checked:
            walk_to_leaves(at, n, steps, row, <Checked*>NULL)
        else:
            walk_to_leaves(at, n, steps, row, <Plain*>NULL)
        for i in range(n):
            tree = PyList_GET_ITEM(trees, first + i)
            n_values = (<Tree>tree).nodes.n_values
            values = (<Tree>tree).nodes.value + (at[i] - roots[i]) * n_values
            if n_values == 1:  # setting up a vectorised loop would cost more than the walk
                raw[(<Tree>tree).first_output] += (<Tree>tree).weight * values[0]
                continue
            for k in range(n_values):
                raw[(<Tree>tree).first_output + k] += (<Tree>tree).weight * values[k]
        first += n
    return 1


cdef int add_for_one_row(list trees, const TableView* row, bint has_gaps, double* raw) except -1:
    if row.wide:
        return add_trees(trees, <const double*>row.values, has_gaps, raw, <Wide*>NULL)
    return add_trees(trees, <const float*>row.values, has_gaps, raw, <Narrow*>NULL)


cdef struct Walk:
    const Nodes* nodes
    int32_t row
    int32_t number


cdef void walk_trees(
    const Member* members, Py_ssize_t n_trees, const TableView* table, Py_ssize_t start,
    Py_ssize_t n, int32_t* leaves,
) noexcept nogil:
    cdef Walk walks[MAX_WALKS]
    cdef Walk walk
    cdef TableView rows = table[0]
    cdef Py_ssize_t tree, i, node, left, n_left, n_walks = 0
    cdef double x
    for tree in range(n_trees):
        for i in range(n):
            walks[n_walks] = Walk(members[tree].nodes, <int32_t>i, <int32_t>(tree * n + i))
            leaves[tree * n + i] = 0
            n_walks += 1
    while n_walks:
        n_left = 0
        for i in range(n_walks):
            walk = walks[i]
            node = leaves[walk.number]
            left = walk.nodes.left[node]
            x = cell(&rows, start + walk.row, walk.nodes.feature[node])
            if (x != x) | (walk.nodes.n_level_words and walk.nodes.flags[node] & CATEGORICAL):
                left += (left != 0) & (not goes_left(walk.nodes, node, x))
            else:
                left += (left != 0) & (x > walk.nodes.threshold[node])
            prefetch(walk.nodes.left + left)
            prefetch(walk.nodes.feature + left)
            prefetch(walk.nodes.threshold + left)
            leaves[walk.number] = <int32_t>max(left, node)
            walks[n_left] = walk
            n_left += left != 0
        n_walks = n_left
