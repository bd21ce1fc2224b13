"""The statistics of nodes: counting rows at leaves, inheritance, decay and smoothing.

A node predicts (sums + smoothing * parent's value) / (weight + smoothing), and the tree keeps
that value alone. From `value_to_sums` until `update_values`, a visited node holds its sums there.
"""

from libc.math cimport exp2
from libc.string cimport memset

from .choose cimport class_impurity, poisson_gain
from .slots cimport Leaf, slot_of
from .types cimport COUNT, SUMS, WEIGHT, Slot

# Class weights below this share of a leaf's are rounding error.
cdef double ROUNDING = 1e-13
# Rows' worth of trust in the guess that a leaf's uncounted rows were alike on both sides.
cdef double PRIOR_ROWS = 1


cdef inline double* sums_of(const Nodes* nodes, Py_ssize_t node) noexcept nogil:
    return nodes.value + node * nodes.n_values


cdef inline double decay_of(const Leaf* leaf, const Rules* rules) noexcept nogil:
    return 1 if leaf.age == rules.age else exp2(max(leaf.age - rules.age, -60.0))


cdef double earlier_weight(const TreeStatistics* stats) noexcept nogil:
    """What is left now of the weight of all the rows that the tree has counted."""
    cdef double total = 0
    cdef Py_ssize_t node
    for node in range(stats.nodes.n_nodes):
        if not stats.nodes.left[node]:
            total += stats.nodes.weight[node] * decay_of(stats.pool.leaves + node, stats.rules)
    return total


cdef void value_to_sums(TreeStatistics* stats, const Visit* visit) noexcept nogil:
    """Turn a leaf's value back into its sums, decayed to the present."""
    cdef Nodes* nodes = stats.nodes
    cdef Leaf* leaf = stats.pool.leaves + visit.node
    cdef double* sums = sums_of(nodes, visit.node)
    cdef double smoothing = stats.smoothing if visit.parent >= 0 else 0
    cdef const double* parent = sums_of(nodes, max(visit.parent, 0))
    cdef double weight = nodes.weight[visit.node], decay = decay_of(leaf, stats.rules)
    cdef Py_ssize_t k
    cdef Slot slot
    leaf.age = stats.rules.age
    for k in range(nodes.n_values):
        sums[k] = sums[k] * (weight + smoothing) - smoothing * parent[k]
        if stats.rules.classifying:
            sums[k] *= sums[k] > ROUNDING * (weight + smoothing)
        sums[k] *= decay
    stats.impurity -= leaf.impurity
    stats.pool.weight -= weight
    nodes.weight[visit.node] *= decay
    leaf.impurity *= decay
    if leaf.slot and decay != 1:
        slot = slot_of(stats.pool, visit.node)
        for k in range(WEIGHT, SUMS + nodes.n_values):
            slot.total[k] *= decay
        for k in range(slot.n_lanes, (SUMS + nodes.n_values) * slot.n_lanes):
            slot.left[k] *= decay


cdef inline double add_rows(
    const TreeStatistics* stats, Py_ssize_t start, Py_ssize_t end, double* sums
) noexcept nogil:
    """Add rows in hand to `sums`, and return their weight."""
    cdef const Batch* batch = stats.batch
    cdef Py_ssize_t i, k, row
    cdef double weight, total = 0
    for i in range(start, end):
        row = stats.rows[i]
        weight = 1 if batch.unweighted else batch.weight[row]
        total += weight
        if stats.rules.classifying:
            sums[<Py_ssize_t>batch.y[row]] += weight
        else:
            for k in range(batch.n_targets):
                sums[k] += weight * batch.y[row * batch.n_targets + k]
    return total


cdef void inherit_statistics(
    TreeStatistics* stats, const Visit* visit, Py_ssize_t middle, Py_ssize_t lane
) noexcept nogil:
    """Share between two new children the earlier rows of their parent, which are not in hand.

    Those that its slot counted go where the candidate in `lane` sent them. Those from before
    the slot are shared as the rest suggest, so that no row is lost and none counts twice.
    """
    cdef Nodes* nodes = stats.nodes
    cdef Leaf* leaves = stats.pool.leaves
    cdef Py_ssize_t k, node = visit.node, child = nodes.left[node]
    cdef double* sums = sums_of(nodes, node)
    cdef double* left = sums_of(nodes, child)
    cdef double* right = sums_of(nodes, child + 1)
    cdef double weight = nodes.weight[node]
    cdef double w_left, w_right, slot_left = 0, slot_weight = 0, n_known = visit.end - visit.start
    cdef double counted, counted_left, known, share, trust, prior, w_rest, rest, rest_left
    cdef double uncounted = 0
    cdef bint has_slot = leaves[node].slot
    cdef Slot slot
    memset(&slot, 0, sizeof(Slot))
    memset(left, 0, 2 * nodes.n_values * sizeof(double))
    nodes.weight[child] = nodes.weight[child + 1] = 0
    leaves[child].age = leaves[child + 1].age = stats.rules.age
    if weight == 0:
        return
    if has_slot:
        slot = slot_of(stats.pool, node)
        slot_left, slot_weight = slot.left[slot.n_lanes + lane], slot.total[WEIGHT]
        n_known += slot.total[COUNT]
    w_left = slot_left + add_rows(stats, visit.start, middle, left)
    w_right = max(slot_weight - slot_left, 0.0) + add_rows(stats, middle, visit.end, right)
    share, w_rest = w_left / (w_left + w_right), max(weight - slot_weight, 0.0)
    prior = PRIOR_ROWS * (w_left + w_right) / n_known
    trust = n_known / (n_known + PRIOR_ROWS)
    # Refinement moves weight between a leaf's classes, so one may have less than the slot counted.
    # The other classes then give that back, and the children weigh what their parent did.
    if has_slot and stats.rules.classifying:
        for k in range(nodes.n_values):
            uncounted += max(sums[k] - slot.total[SUMS + k], 0.0)
    for k in range(nodes.n_values):
        counted = counted_left = 0
        if has_slot:
            counted = slot.total[SUMS + k]
            counted_left = slot.left[(SUMS + k) * slot.n_lanes + lane]
        known, rest = left[k] + right[k] + counted, sums[k] - counted
        if stats.rules.classifying:
            rest = max(rest, 0.0) * (w_rest / uncounted if uncounted > w_rest else 1)
            rest_left = rest * (left[k] + counted_left + prior * share) / (known + prior)
            left[k] = counted_left + rest_left
            right[k] = max(counted - counted_left, 0.0) + max(rest - rest_left, 0.0)
            nodes.weight[child] += left[k]
            nodes.weight[child + 1] += right[k]
        else:
            rest_left = share * rest + trust * w_rest / (w_left + w_right) * (
                left[k] + counted_left - share * known
            )
            left[k], right[k] = counted_left + rest_left, counted - counted_left + rest - rest_left
    if not stats.rules.classifying:
        nodes.weight[child] = slot_left + share * w_rest
        nodes.weight[child + 1] = max(slot_weight - slot_left, 0.0) + (1 - share) * w_rest
        leaves[child].impurity = leaves[node].impurity * share
        leaves[child + 1].impurity = leaves[node].impurity * (1 - share)


cdef inline double added_squares(const TreeStatistics* stats, const Visit* visit) noexcept nogil:
    """What the rows in hand add to a leaf's squared deviations, by Welford's update."""
    cdef const Batch* batch = stats.batch
    cdef Py_ssize_t i, k, row
    cdef double weight, mean, step, squares = 0
    for k in range(batch.n_targets):
        weight = stats.nodes.weight[visit.node]
        mean = sums_of(stats.nodes, visit.node)[k] / weight if weight > 0 else 0
        for i in range(visit.start, visit.end):
            row = stats.rows[i]
            step = batch.y[row * batch.n_targets + k] - mean
            if weight > 0:
                squares += step * step * batch.weight[row] * weight / (weight + batch.weight[row])
                step *= batch.weight[row] / (weight + batch.weight[row])
            weight += batch.weight[row]
            mean += step
    return squares / batch.n_targets


cdef double added_deviance(const TreeStatistics* stats, const Visit* visit) noexcept nogil:
    """The same for the Poisson deviance. A row adds what parting it from the others would gain."""
    cdef const Batch* batch = stats.batch
    cdef Py_ssize_t i, k, row
    cdef double weight, total, amount, added = 0
    for k in range(batch.n_targets):
        weight, total = stats.nodes.weight[visit.node], sums_of(stats.nodes, visit.node)[k]
        for i in range(visit.start, visit.end):
            row = stats.rows[i]
            amount = batch.weight[row] * batch.y[row * batch.n_targets + k]
            if weight > 0:
                added += poisson_gain(weight, max(total, 0.0), batch.weight[row], amount)
            weight, total = weight + batch.weight[row], total + amount
    return max(added, 0.0) / batch.n_targets


cdef inline void count_at_leaf(TreeStatistics* stats, const Visit* visit) noexcept nogil:
    cdef Leaf* leaf = stats.pool.leaves + visit.node
    cdef double* sums = sums_of(stats.nodes, visit.node)
    cdef double* weight = stats.nodes.weight + visit.node
    if stats.rules.poisson:
        leaf.impurity += added_deviance(stats, visit)
    elif not stats.rules.classifying:
        leaf.impurity += added_squares(stats, visit)
    weight[0] += add_rows(stats, visit.start, visit.end, sums)
    if stats.rules.classifying:
        leaf.impurity = class_impurity(sums, weight[0], stats.rules)
        leaf.impurity *= leaf.impurity > ROUNDING * weight[0]


cdef void count_at_leaves(
    TreeStatistics* stats, const Visit* visits, Py_ssize_t start, Py_ssize_t end
) noexcept nogil:
    """Count the rows in hand at the leaves among some visits. Threads may share a tree's visits."""
    cdef Py_ssize_t i
    for i in range(start, end):
        if not stats.nodes.left[visits[i].node]:
            count_at_leaf(stats, visits + i)


cdef inline void add_children(TreeStatistics* stats, Py_ssize_t node) noexcept nogil:
    """Give a new split its sums, and its gain on all its rows rather than on a sample."""
    cdef Nodes* nodes = stats.nodes
    cdef Py_ssize_t k, child = nodes.left[node]
    cdef double* sums = sums_of(nodes, node)
    cdef const double* left = sums_of(nodes, child)
    cdef const double* right = sums_of(nodes, child + 1)
    cdef double w_left = nodes.weight[child], w_right = nodes.weight[child + 1], excess, gain = 0
    nodes.weight[node] = w_left + w_right
    for k in range(nodes.n_values):
        sums[k] = left[k] + right[k]
        excess = left[k] * w_right - right[k] * w_left
        excess *= 1 if stats.batch.scales == NULL else stats.batch.scales[k]
        gain += excess * excess
    gain /= w_left * w_right * nodes.weight[node]
    if stats.rules.entropy:
        gain = class_impurity(sums, nodes.weight[node], stats.rules)
        gain -= class_impurity(left, w_left, stats.rules)
        gain -= class_impurity(right, w_right, stats.rules)
    elif stats.rules.poisson:
        gain = 0
        for k in range(nodes.n_values):
            gain += poisson_gain(w_left, max(left[k], 0.0), w_right, max(right[k], 0.0))
    nodes.gain[node] = min(gain, 3e38) if gain > 0 else 0


cdef void update_values(
    TreeStatistics* stats, const Visit* visits, Py_ssize_t n_visits
) noexcept nogil:
    """Once the leaves have counted their rows, turn the sums of all visits into values."""
    cdef Nodes* nodes = stats.nodes
    cdef Py_ssize_t i, k
    cdef double* sums
    cdef const double* parent
    cdef const double* bounds = stats.rules.bounds
    cdef double smoothing, weight
    for i in range(n_visits - 1, -1, -1):
        if nodes.left[visits[i].node]:
            add_children(stats, visits[i].node)
        else:
            stats.impurity += stats.pool.leaves[visits[i].node].impurity
            stats.pool.weight += nodes.weight[visits[i].node]
    for i in range(n_visits):
        sums, parent = sums_of(nodes, visits[i].node), sums_of(nodes, max(visits[i].parent, 0))
        smoothing = stats.smoothing if visits[i].parent >= 0 else 0
        weight = nodes.weight[visits[i].node] + smoothing
        for k in range(nodes.n_values):
            sums[k] = (sums[k] + smoothing * parent[k]) / weight if weight > 0 else parent[k]
        for k in range(nodes.n_values if bounds != NULL and not stats.rules.classifying else 0):
            sums[k] = min(max(sums[k], bounds[k]), bounds[nodes.n_values + k])
    nodes.stamp += 1
