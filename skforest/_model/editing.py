"""New trees made from the arrays of others."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from skforest._data.extent import Edge
from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT, Tree, tree_from_arrays

Arrays = dict[str, np.ndarray]


def rebuilt(tree: Tree, **arrays: np.ndarray) -> Tree:
    """A copy of the tree with these arrays in place of its own."""
    scalars = tree.first_output, tree.weight, tree.smoothing, tree.impurity
    return tree_from_arrays(tree.arrays() | arrays, *scalars)


def widened(tree: Tree, codes: np.ndarray, n_values: int) -> Tree:
    """A copy whose values are those numbered `codes` among `n_values`. The others are 0."""
    value = np.zeros((tree.n_nodes, n_values))
    value[:, codes] = tree.array("value")
    return rebuilt(tree, value=value)


def parents(left: np.ndarray) -> np.ndarray:
    """The root is its own."""
    found, splits = np.zeros(len(left), np.intp), np.flatnonzero(left)
    found[left[splits]] = found[left[splits] + 1] = splits
    return found


def split_at_edge(
    arrays: Arrays, leaves: np.ndarray, edge: Edge
) -> tuple[Arrays, np.ndarray, np.ndarray]:
    """Give leaves two empty children: the arrays, the children inside the edge, and the others."""
    levels, left = arrays["levels"], len(arrays["left"]) + 2 * np.arange(len(leaves))
    grown = {
        name: np.concatenate([array, np.zeros((2 * len(leaves), *array.shape[1:]), array.dtype)])
        for name, array in arrays.items()
    }
    grown["left"][leaves], grown["feature"][leaves] = left, edge.column
    grown["flags"][leaves] = MISSING_LEFT * edge.is_upper + CATEGORICAL * edge.is_categorical
    if edge.is_categorical:
        known = level_set(range(int(edge.value) + 1))
        grown["threshold"][leaves] = len(levels) + len(known) * np.arange(len(leaves))
        levels = np.concatenate([levels, np.tile(known, len(leaves))])
    else:
        last_left = edge.value if edge.is_upper else np.nextafter(edge.value, -np.inf)
        grown["threshold"][leaves] = last_left
    inner, outer = (left, left + 1) if edge.is_upper else (left + 1, left)
    return grown | {"levels": levels}, inner, outer


def level_set(codes: Iterable[int]) -> np.ndarray:
    """As `_kernels/common/tree.pxd` lays it out."""
    blocks: dict[int, int] = {}
    for code in sorted(codes):
        blocks[code // 64] = blocks.get(code // 64, 0) | 1 << code % 64
    return np.array([len(blocks), *chain.from_iterable(blocks.items())], np.uint64)
