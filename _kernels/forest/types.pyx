"""Where Python's objects become the structs of types.pxd, with their types and shapes checked."""

from ..common.arrays cimport Array, read_array, read_doubles
from ..common.table cimport read_table


cdef int read_batch(object rows, Batch* batch) except -1:
    """Fill `batch` (OUT) from a `Rows`, which must outlive it."""
    cdef Array y = read_array(rows.y, "y", b"f", 8)
    cdef Array weight = read_array(rows.weight, "weight", b"f", 8)
    cdef Py_ssize_t row
    read_table(rows.table, &batch.table)
    if not 0 < batch.table.n_rows == y.n_rows == weight.size:
        raise ValueError("A table, its targets and its weights need the same rows, and some.")
    batch.columns.values, batch.packed, batch.scales = NULL, NULL, NULL
    batch.dummy_levels.n_columns = 0
    batch.y, batch.weight, batch.n_targets = <double*>y.first, <double*>weight.first, y.n_columns
    batch.unweighted = True
    for row in range(weight.size):
        if batch.weight[row] != 1:
            batch.unweighted = False
            break
    return 0


cdef Rules read_rules(object given) except *:
    """From a `ForestRules`, which must outlive the result. The clock starts at 0."""
    cdef Rules rules
    rules.clock, rules.directions, rules.bounds = 0, NULL, NULL
    if given.bounds is not None:
        rules.bounds = read_doubles(given.bounds, "bounds", 2 * given.n_values)
    if given.directions is not None:
        rules.directions = <int8_t*>read_array(given.directions, "directions", b"i", 1).first
    rules.n_values = given.n_values
    rules.n_candidates = given.n_candidates
    rules.n_candidates_tiny = given.n_candidates_tiny
    rules.n_candidates_large = given.n_candidates_large
    rules.max_features = given.max_features
    rules.max_depth = given.max_depth
    rules.max_leaves = given.max_leaves
    rules.max_slots = given.max_slots
    rules.min_samples_split = given.min_samples_split
    rules.min_samples_leaf = given.min_samples_leaf
    rules.split_after_samples = given.split_after_samples
    rules.wait = given.wait
    rules.stale_after = given.stale_after
    rules.max_bytes = given.max_bytes
    rules.leaf_bytes = given.leaf_bytes
    rules.age = given.age
    rules.keep_rate = given.keep_rate
    rules.min_weight_share = given.min_weight_share
    rules.min_gain = given.min_gain
    rules.split_cost = given.split_cost
    rules.bootstrap = given.bootstrap
    rules.balances_classes = given.balances_classes
    rules.classifying = given.classifying
    rules.entropy = given.entropy
    rules.poisson = given.poisson
    rules.is_block = given.is_block
    rules.is_last = given.is_last
    rules.keeps_no_row = given.keeps_no_row
    rules.exact_candidates = given.exact_candidates
    return rules


cdef int read_scales(object rules, Batch* batch) except -1:
    """Add to `batch` (IN and OUT) the scales of a `ForestRules`, which must outlive it."""
    if rules.scales is not None:
        batch.scales = read_doubles(rules.scales, "scales", batch.n_targets)
    return 0


cdef int read_slot(object record, const Rules* rules, Slot* slot) except -1:
    """Point `slot` (OUT) into an array of one `slot_dtype`, which must outlive it."""
    cdef uint8_t[::1] memory = record.view("u1")
    if <size_t>memory.shape[0] != record_size(rules.n_values, lanes_for(rules.n_candidates)):
        raise ValueError("The slot's record is not of the size that the rules give.")
    slot[0] = slot_in(&memory[0], rules.n_values, rules.n_candidates)
    return 0
