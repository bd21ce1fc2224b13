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


cdef int read_scales(dict rules, Batch* batch) except -1:
    """Add to `batch` (IN and OUT) the "scales" of the rules, which must outlive it."""
    if rules["scales"] is not None:
        batch.scales = read_doubles(rules["scales"], "scales", batch.n_targets)
    return 0


cdef int read_slot(object record, const Rules* rules, Slot* slot) except -1:
    """Point `slot` (OUT) into an array of one `slot_dtype`, which must outlive it."""
    cdef uint8_t[::1] memory = record.view("u1")
    if <size_t>memory.shape[0] != record_size(rules.n_values, lanes_for(rules.n_candidates)):
        raise ValueError("The slot's record is not of the size that the rules give.")
    slot[0] = slot_in(&memory[0], rules.n_values, rules.n_candidates)
    return 0
