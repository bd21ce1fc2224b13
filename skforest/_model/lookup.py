"""Compile small trees for the lookup kernel, which answers a request of a row or a few.

A walk through thousands of trees waits on memory, since each tree lies by itself and a node takes
16 bytes. Here all lie in one array, at 4 bytes a node, for the splits share a list of *tests*.
These come in groups, each of which a row takes at once:

- The distinct thresholds of one column that send missing values the same way, rising.
- The sets of one column. A table holds their turns: a line for each level up to the highest in any
  set, one for all later levels, and one for missing values.
"""

import numpy as np

from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT, Tree
from skforest._kernels.predict.lookup import MOST_LEAVES, MOST_TESTS, Lookup, linked_nodes
from skforest._kernels.predict.sweep import listed

# Columns with many levels make the sets' tables large. This is about what a tree itself takes.
MOST_BYTES_PER_SPLIT = 64


def compile_lookup(trees: list[Tree]) -> Lookup | None:
    """None if the tests are too many, or their tables too large."""
    sizes, (columns, flags, _), thresholds, values, blocks = listed(trees, by_leaf=True)
    on_set = flags & CATEGORICAL != 0
    missing_right = flags & MISSING_LEFT == 0
    tests = np.empty(len(columns), np.int64)

    distinct, order = np.unique(thresholds[~on_set], return_inverse=True)
    groups = (2 * columns + missing_right)[~on_set]
    keys, tests[~on_set] = np.unique(groups << 32 | order, return_inverse=True)
    groups, n_thresholds = np.unique(keys >> 32, return_counts=True)
    numbers = np.column_stack([groups >> 1, n_thresholds, groups & 1])

    splits = np.flatnonzero(on_set)
    splits = splits[np.argsort(columns[splits], kind="stable")]
    tests[splits] = len(keys) + np.arange(len(splits))
    set_columns, group, n_sets = np.unique(columns[splits], return_inverse=True, return_counts=True)
    owners, levels = _members(blocks)
    members = tests[owners] - len(keys)  # each level's set, as a place in `splits`
    n_levels = np.zeros(len(n_sets), np.int64)
    np.maximum.at(n_levels, group[members], levels + 1)
    n_bytes = (n_levels + 2) * n_sets
    if MOST_LEAVES + len(keys) + len(splits) > MOST_TESTS:
        return None
    if n_bytes.sum() > MOST_BYTES_PER_SPLIT * len(columns):
        return None

    # A set's turn for level i is at first + i * stride.
    first = np.arange(len(splits)) + (np.cumsum(n_bytes - n_sets) - (n_bytes - n_sets))[group]
    stride = n_sets[group]
    turns = np.ones(n_bytes.sum(), np.uint8)
    turns[first[members] + levels * stride[members]] = 0
    turns[first + (n_levels[group] + 1) * stride] = missing_right[splits]
    sets = np.column_stack([set_columns, n_sets, n_levels])
    nodes = linked_nodes(trees, tests)
    return Lookup(sizes, nodes, values, numbers, distinct[keys & 0xFFFFFFFF], sets, turns)


def _members(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each level of each set: the split that has the set, and the level."""
    owners, block_numbers, bits = blocks.T
    found = np.flatnonzero(np.unpackbits(bits.astype("<i8").view("u1"), bitorder="little") != 0)
    return owners[found >> 6], 64 * block_numbers[found >> 6] + (found & 63)
