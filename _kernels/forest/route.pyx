"""Send the rows in hand down a tree, and to either side of a new split."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ..common.cpu cimport prefetch
from .types cimport Packed, is_by_class, sends_left
from ..common.table cimport cell, stored
from ..common.tree cimport CATEGORICAL, MISSING_LEFT, child_of

cdef enum:
    AHEAD = 32  # rows between a prefetch and its use
    CACHED_ROWS = 1024  # so few are in cache already
    SEARCH_COST = 8  # of finding a column in a sparse row, in steps along a sparse column


cdef Py_ssize_t route(
    const Nodes* nodes, Leaf* leaves, const TableView* table, Order* order, Py_ssize_t n, Visit* visits
) noexcept nogil:
    """Group the first `n` rows by leaf; fill in a visit (OUT) for each, and return how many."""
    cdef int32_t* node = order.spare
    cdef int32_t* parent = order.spare + n
    cdef int32_t* depth = order.spare + 2 * n
    cdef int32_t* moving = order.spare + 3 * n
    cdef Py_ssize_t i, j, n_moving = n, n_left, n_visits = 0, level = 0
    cdef Visit* visit
    if nodes.n_nodes == 1:
        visits[0] = Visit(node=0, parent=-1, depth=0, start=0, end=n)
        return 1
    for i in range(n):
        node[i], moving[i] = 0, i
    while n_moving:  # a layer at a time, so that the rows' cache misses overlap
        n_left, level = 0, level + 1
        for j in range(n_moving):
            i = moving[j]
            parent[i], depth[i] = node[i], level
            node[i] = child_of(nodes, node[i], table, order.rows[i])
            moving[n_left] = i
            n_left += nodes.left[node[i]] != 0
        n_moving = n_left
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


cdef inline Py_ssize_t send(
    int32_t* rows, int32_t* right, Py_ssize_t i, Py_ssize_t n_left, bint left
) noexcept nogil:
    """Write row `i` to both sides, so as not to branch, and return the new size of the left."""
    cdef int32_t row = rows[i]
    rows[n_left] = row
    right[i - n_left] = row
    return n_left + left


cdef Py_ssize_t partition_by_sides(
    Order* order, Py_ssize_t start, Py_ssize_t end, const uint8_t* sides, int bit
) noexcept nogil:
    """Partition rows whose sides counting has just found, and return how many go left."""
    cdef int32_t* rows = order.rows + start
    cdef int32_t* right = order.spare + start
    cdef Py_ssize_t i, n = end - start, n_left = 0
    for i in range(n):
        n_left = send(rows, right, i, n_left, sides[i] >> bit & 1)
    memcpy(rows + n_left, right, (n - n_left) * sizeof(int32_t))
    return n_left


cdef Py_ssize_t by_packed_column(
    int32_t* rows, int32_t* right, Py_ssize_t n, const Packed* packed, Split split
) noexcept nogil:
    cdef const float* column = packed.cells + packed.place[split.feature]
    cdef Py_ssize_t i, n_left = 0, stride = packed.stride
    cdef Py_ssize_t n_ahead = n - AHEAD if n > CACHED_ROWS else 0
    cdef float threshold = <float>split.threshold
    if split.flags & CATEGORICAL:
        for i in range(n):
            n_left = send(rows, right, i, n_left, sends_left(&split, column[rows[i] * stride]))
    elif split.flags & MISSING_LEFT and packed.has_gaps[packed.place[split.feature]]:
        for i in range(n):
            n_left = send(rows, right, i, n_left, not column[rows[i] * stride] > threshold)
    else:
        for i in range(n_ahead):
            prefetch(column + rows[i + AHEAD] * stride)
            n_left = send(rows, right, i, n_left, column[rows[i] * stride] <= threshold)
        for i in range(n_ahead, n):
            n_left = send(rows, right, i, n_left, column[rows[i] * stride] <= threshold)
    return n_left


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
    cdef Py_ssize_t i, n = end - start, n_left = 0
    cdef int32_t* right = order.spare + start
    if order.place != NULL:
        if columns.indptr[split.feature + 1] - columns.indptr[split.feature] < SEARCH_COST * n:
            return by_sparse_column(order, start, end, columns, split)
    if is_packed(batch, split):
        n_left = by_packed_column(rows, right, n, batch.packed, split[0])
    else:
        for i in range(n):
            n_left = send(
                rows, right, i, n_left, sends_left(split, cell(&batch.table, rows[i], split.feature))
            )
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
