# A walk takes one row down one tree. A single walk waits on memory at every step, so both
# kernels here advance many at once, a step or a few at a time, and then drop those that ended.

from libc.stdint cimport int32_t, int64_t

from ..common.table cimport TableView
from ..common.tree cimport Nodes, Tree


cdef enum:
    MAX_WALKS = 256  # in one call: more hide more waiting, fewer keep their rows in the cache
    NARROW_COLUMNS = 1024  # the most that a narrow node can name
    NARROW_NODES = 1048576
    WIDE_COLUMNS = 1073741824


# A tree's splits with each node in one place, under the same node numbers.
cdef struct PackedNodes:
    void* nodes[2]  # [wide]; NULL until it is worth deriving
    int64_t stamp  # of the tree that they describe
    int64_t unpacked_steps  # taken without them since the tree last changed
    int steps  # that a walk takes in a balanced tree of this size


cdef class TreeLayout:
    cdef PackedNodes packed


# A tree, as one call sees it.
cdef struct Member:
    const Nodes* nodes
    PackedNodes* packed
    const void* roots[2]  # of `packed`
    const double* values
    double weight
    int32_t first_output, n_values, steps


cdef int renew_layout(Tree tree) except -1


cdef inline int read_member(Tree tree, Member* member) except -1:
    """Fill in `member` (OUT). A layout is emptied if its tree has changed since it was derived."""
    if tree.layout is None or (<TreeLayout>tree.layout).packed.stamp != tree.nodes.stamp:
        renew_layout(tree)
    cdef PackedNodes* packed = &(<TreeLayout>tree.layout).packed
    member.nodes, member.packed, member.steps = &tree.nodes, packed, packed.steps
    member.roots[0], member.roots[1] = packed.nodes[0], packed.nodes[1]
    member.values, member.n_values = tree.nodes.value, <int32_t>tree.nodes.n_values
    member.weight, member.first_output = tree.weight, <int32_t>tree.first_output
    return 0


cdef void pack(const Nodes* nodes, PackedNodes* packed, bint wide) noexcept nogil
cdef void warm(const Member* member, bint wide) noexcept nogil

# leaves[tree][row] (OUT) for the n rows from `start`, with n_trees * n <= MAX_WALKS.
cdef void walk_trees(
    const Member* members, Py_ssize_t n_trees, const TableView* rows, Py_ssize_t start,
    Py_ssize_t n, int32_t* leaves,
) noexcept nogil
# The same for dense rows and packed trees. `plain` promises no category and no missing value.
cdef void walk_packed(
    const Member* members, Py_ssize_t n_trees, const TableView* rows, Py_ssize_t start,
    Py_ssize_t n, bint wide, bint plain, int32_t* leaves,
) noexcept nogil
# raw[output] (IN, OUT) += each tree's value for a table of one dense row. It gives up, with `raw`
# spoilt, and returns 0 at a tree that is not packed.
cdef int add_for_one_row(list trees, const TableView* row, bint has_gaps, double* raw) except -1
