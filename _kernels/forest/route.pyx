"""Send the rows in hand down a tree, and to either side of a new split."""

from libc.stdint cimport int64_t, uint16_t
from libc.string cimport memcpy

from ..common.cpu cimport prefetch, simd_path
from .packed cimport key_of
from .types cimport PackedView, is_by_class, sends_left
from ..common.table cimport cell, stored
from ..common.tree cimport CATEGORICAL, MISSING_LEFT, goes_left

cdef extern from "forest/route.h" nogil:
    void skf_list_set_bits()
    Py_ssize_t skf_move_rows(
        int path, const int32_t*, const uint8_t*, int, Py_ssize_t, int32_t*, int32_t*
    )

cdef enum:
    # Sides are found for so many rows before any is moved, so that their cache misses overlap.
    STRETCH = 512
    KEYED_ROWS = 1024  # in a larger leaf, the packed rows are not in cache
    SEARCH_COST = 8  # of finding a column in a sparse row, in steps along a sparse column

skf_list_set_bits()


cdef inline Py_ssize_t step_down(
    Nodes nodes, TableView table, const int32_t* rows, int32_t* moving, Py_ssize_t n_moving,
    int32_t level, int32_t* node, Py_ssize_t n,
) noexcept nogil:
    """Take the `moving` rows to the next level, and keep and count those that have further to go.

    `node` is followed by the parents and the depths of the `n` rows.
    """
    cdef Py_ssize_t i, j, at, child, n_left = 0
    cdef double x
    for j in range(n_moving):
        i = moving[j]
        at = node[i]
        x = cell(&table, rows[i], nodes.feature[at])
        if (x != x) | (nodes.n_level_words and nodes.flags[at] & CATEGORICAL):
            child = nodes.left[at] + 1 - goes_left(&nodes, at, x)
        else:
            child = nodes.left[at] + (x > nodes.threshold[at])
        prefetch(nodes.feature + child)
        prefetch(nodes.threshold + child)
        prefetch(nodes.left + child)
        node[i], node[n + i], node[2 * n + i] = child, at, level
    for j in range(n_moving):
        moving[n_left] = moving[j]
        n_left += nodes.left[node[moving[j]]] != 0
    return n_left


cdef Py_ssize_t route(
    const Nodes* nodes, Leaf* leaves, const TableView* table, Order* order, Py_ssize_t n,
    Visit* visits,
) noexcept nogil:
    """Group the first `n` rows by leaf; fill in a visit (OUT) for each, and return how many."""
    cdef int32_t* node = order.spare
    cdef int32_t* parent = order.spare + n
    cdef int32_t* depth = order.spare + 2 * n
    cdef int32_t* moving = order.spare + 3 * n
    cdef Py_ssize_t i, j, n_moving = n, n_visits = 0, level = 0
    cdef Visit* visit
    if nodes.n_nodes == 1:
        visits[0] = Visit(node=0, parent=-1, depth=0, start=0, end=n)
        return 1
    for i in range(n):
        node[i], moving[i] = 0, i
    while n_moving:  # a layer at a time, so that the rows' cache misses overlap
        level += 1
        n_moving = step_down(nodes[0], table[0], order.rows, moving, n_moving, level, node, n)
    for i in range(n):
        if not leaves[node[i]].visit:
            visits[n_visits] = Visit(node=node[i], parent=parent[i], depth=depth[i], start=0, end=0)
            n_visits += 1
            leaves[node[i]].visit = n_visits
        node[i] = leaves[node[i]].visit - 1
        visits[node[i]].end += 1
    j = 0
    for i in range(n_visits):
        visit = visits + i
        leaves[visit.node].visit = 0
        visit.start, visit.end, j = j, j, j + visit.end
    memcpy(moving, order.rows, n * sizeof(int32_t))
    for i in range(n):
        order.rows[visits[node[i]].end] = moving[i]
        visits[node[i]].end += 1
    return n_visits


cdef inline Py_ssize_t move_rows(
    const int32_t* rows, const uint8_t* sides, int bit, Py_ssize_t n, int32_t* left, int32_t* right
) noexcept nogil:
    """Copy each row, in order, to the side that its bit gives, and return how many go left.

    `left` may overlap the rows, if it does not start after them.
    """
    cdef Py_ssize_t i, n_moved = 0, n_left = 0
    if n >= 8:
        n_moved, n_left = n & ~7, skf_move_rows(simd_path(), rows, sides, bit, n, left, right)
    for i in range(n_moved, n):  # to both sides, so as not to branch
        left[n_left] = right[i - n_left] = rows[i]
        n_left += sides[i] >> bit & 1
    return n_left


cdef Py_ssize_t partition_by_sides(
    Order* order, Py_ssize_t start, Py_ssize_t end, const uint8_t* sides, int bit
) noexcept nogil:
    """Partition rows whose sides counting has just found, and return how many go left."""
    cdef int32_t* rows = order.rows + start
    cdef Py_ssize_t n_left = move_rows(rows, sides, bit, end - start, rows, order.spare + start)
    memcpy(rows + n_left, order.spare + start, (end - start - n_left) * sizeof(int32_t))
    note_places(order, start, end)
    return n_left


cdef inline void packed_sides(
    const PackedView* packed, Split split, const int32_t* rows, Py_ssize_t n, bint is_large,
    uint8_t* sides,
) noexcept nogil:
    cdef Py_ssize_t i, place = packed.place[split.feature], stride = packed.stride
    cdef const float* column = packed.cells + place
    cdef const uint16_t* keys
    cdef float threshold = <float>split.threshold
    cdef uint16_t key, edge
    if split.flags & CATEGORICAL:
        for i in range(n):
            sides[i] = sends_left(&split, column[rows[i] * stride])
    elif split.flags & MISSING_LEFT and packed.has_gaps[place]:
        for i in range(n):
            sides[i] = not column[rows[i] * stride] > threshold
    elif is_large and packed.keys != NULL:
        keys, edge = packed.keys + place * packed.n_rows, key_of(packed, place, threshold)
        for i in range(n):
            key = keys[rows[i]]
            sides[i] = key < edge
            if key == edge:
                sides[i] = column[rows[i] * stride] <= threshold
    else:
        for i in range(n):
            sides[i] = column[rows[i] * stride] <= threshold


cdef inline bint is_packed(const Batch* batch, const Split* split) noexcept nogil:
    """Whether the packed cells tell the sides of a split, as they do if it is one of float32."""
    if batch.packed == NULL or batch.packed.place[split.feature] < 0:
        return False
    return <float>split.threshold == split.threshold


cdef Py_ssize_t by_sparse_column(
    Order* order, Py_ssize_t start, Py_ssize_t end, const TableView* columns, const Split* split
) noexcept nogil:
    """Move only the rows that do not go where zero goes, so that a rare word costs little."""
    cdef bint zero_left = sends_left(split, 0)
    cdef Py_ssize_t edge = end - 1 if zero_left else start, step = 1 - 2 * zero_left
    cdef int64_t at
    cdef int32_t row, place
    for at in range(columns.indptr[split.feature], columns.indptr[split.feature + 1]):
        row = columns.indices[at]
        place = order.place[row]
        if (start <= place) & (place < end):
            if sends_left(split, stored(columns, at)) != zero_left:
                order.rows[place] = order.rows[edge]
                order.place[order.rows[place]] = place
                order.rows[edge], order.place[row] = row, edge
                edge += step
    return edge + zero_left - start


cdef Py_ssize_t partition(
    Order* order, Py_ssize_t start, Py_ssize_t end, const Batch* batch, const Split* split
) noexcept nogil:
    """Put those of order[start:end] that go left before the others, and return how many."""
    cdef const TableView* columns = &batch.columns
    cdef int32_t* rows = order.rows + start
    cdef int32_t* right = order.spare + start
    cdef Py_ssize_t i, size, n = end - start, n_left = 0, done = 0
    cdef uint8_t[STRETCH] sides
    if order.place != NULL:
        if columns.indptr[split.feature + 1] - columns.indptr[split.feature] < SEARCH_COST * n:
            return by_sparse_column(order, start, end, columns, split)
    while done < n:
        size = min(n - done, <Py_ssize_t>STRETCH)
        if is_packed(batch, split):
            packed_sides(batch.packed, split[0], rows + done, size, n > KEYED_ROWS, sides)
        else:
            for i in range(size):
                sides[i] = sends_left(split, cell(&batch.table, rows[done + i], split.feature))
        n_left += move_rows(rows + done, sides, 0, size, rows + n_left, right + done - n_left)
        done += size
    memcpy(rows + n_left, right, (n - n_left) * sizeof(int32_t))
    note_places(order, start, end)
    return n_left


cdef void merge_by_class(
    Order* order, Py_ssize_t start, Py_ssize_t middle, Py_ssize_t end, const Batch* batch
) noexcept nogil:
    """If rows are kept in order of class, restore that after a partition that is not used."""
    cdef int32_t* rows = order.rows
    cdef int32_t* left = order.spare
    cdef Py_ssize_t i = start, j = middle
    if not is_by_class(batch):
        return
    memcpy(left + start, rows + start, (middle - start) * sizeof(int32_t))
    while i < middle:
        if j < end and batch.y[rows[j]] < batch.y[left[i]]:
            rows[i + j - middle] = rows[j]
            j += 1
        else:
            rows[i + j - middle] = left[i]
            i += 1
