"""Random trees and tables with every kind of split and value, and a plain walk to check against."""

import numpy as np
from scipy import sparse

from skforest._data.table import Table
from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT, Tree, tree_from_arrays
from skforest._links import IDENTITY
from skforest._model.ensemble import Ensemble

NUMERIC = (0, 0, 0, 0)
MIXED = (0, 5, 0, 40, 300, 0)  # levels in each column; the sets of each are stored differently
# Ties, and values that float32 cannot hold.
AWKWARD = np.array(
    [0, -0.0, 1, 0.1, -0.1, 1e-50, -1e-50, 1e300, -1e300, np.inf, -np.inf, 2**24 + 1]
)


def _numbers(rng, size):
    return np.where(rng.random(size) < 0.3, rng.choice(AWKWARD, size), rng.normal(size=size))


def random_table(rng, n_rows, n_levels=MIXED, *, gaps=0.1, dtype=np.float64, as_sparse=False):
    columns = [rng.integers(n, size=n_rows) if n else _numbers(rng, n_rows) for n in n_levels]
    values = np.column_stack(columns).astype(np.float64)
    values[rng.random(values.shape) < gaps] = np.nan
    with np.errstate(over="ignore"):
        values = values.astype(dtype)
    levels = np.array(n_levels, np.int32)
    return Table.from_csr(sparse.csr_array(values), levels) if as_sparse else Table(values, levels)


def level_set_words(codes):
    blocks = {}
    for code in sorted(map(int, codes)):
        blocks[code >> 6] = blocks.get(code >> 6, 0) | 1 << (code & 63)
    return [len(blocks), *(word for block in blocks.items() for word in block)]


def random_tree(rng, n_leaves, n_levels=MIXED, n_values=1, first_output=0, *, chain=False) -> Tree:
    """Leaves are split in random order or, for a chain, always one of the newest two."""
    n_nodes = 2 * n_leaves - 1
    left, feature = np.zeros((2, n_nodes), np.int32)
    threshold, flags, levels = np.zeros(n_nodes), np.zeros(n_nodes, np.uint8), []
    numbers, leaves = _numbers(rng, n_nodes), [0]
    for child in range(1, n_nodes, 2):
        node = leaves.pop(-1 - rng.integers(min(2, len(leaves)) if chain else len(leaves)))
        left[node], feature[node] = child, rng.integers(len(n_levels))
        flags[node], threshold[node] = rng.integers(2), numbers[node]
        if n := n_levels[feature[node]]:
            flags[node] |= CATEGORICAL
            threshold[node] = len(levels)
            levels += level_set_words(np.flatnonzero(rng.random(n) < rng.choice([0.02, 0.5])))
        leaves += [child, child + 1]
    weight = rng.integers(1, 20, n_nodes).astype(float)
    for node in np.flatnonzero(left)[::-1]:
        weight[node] = weight[left[node]] + weight[left[node] + 1]
    arrays = {
        "left": left,
        "feature": feature,
        "threshold": threshold,
        "flags": flags,
        "value": rng.normal(size=(n_nodes, n_values)),
        "weight": weight,
        "gain": rng.random(n_nodes) * (left != 0),
        "levels": np.array(levels, np.uint64),
    }
    return tree_from_arrays(arrays, first_output, rng.uniform(0.5, 1.5))


def random_model(rng, sizes, n_levels=MIXED, n_outputs=3, link=IDENTITY) -> Ensemble:
    """A tree for each number of leaves in `sizes`, in rounds of uneven length."""
    trees, first = [], 0
    for number, n_leaves in enumerate(sizes, 1):
        n_values = n_outputs - first
        if number < len(sizes):
            n_values = int(rng.integers(n_values)) + 1
        trees.append(random_tree(rng, n_leaves, n_levels, n_values, first))
        first = (first + n_values) % n_outputs
    return Ensemble(rng.normal(size=n_outputs), link, trees)


def goes_left(tree, arrays, node, x):
    """For each value in `x`."""
    flags = arrays["flags"][node]
    if flags & CATEGORICAL:
        known = np.isin(x, tree.level_set(node))
    else:
        known = x <= arrays["threshold"][node]
    return np.where(np.isnan(x), bool(flags & MISSING_LEFT), known)


def plain_leaves(tree, table):
    values = table.to_csr().toarray() if table.is_sparse else table.values
    arrays, at = tree.arrays(), np.zeros(len(values), np.intp)
    for node in np.flatnonzero(arrays["left"]):
        here = np.flatnonzero(at == node)
        if len(here):
            x = values[here, arrays["feature"][node]].astype(np.float64)
            at[here] = arrays["left"][node] + ~goes_left(tree, arrays, node, x)
    return at


def plain_raw(model, table):
    raw = np.tile(model.baseline, (table.n_rows, 1))
    for tree in model.trees:
        outputs = slice(tree.first_output, tree.first_output + tree.n_values)
        raw[:, outputs] += tree.weight * tree.array("value")[plain_leaves(tree, table)]
    return raw
