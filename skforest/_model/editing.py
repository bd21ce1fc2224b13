"""New trees made from the arrays of others."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from skforest._data.regions import Condition, Region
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


def fenced(region: Region, inner: Arrays, outer: Arrays) -> Arrays:
    """A tree that is `inner` in the region, and a copy of `outer` where each condition fails.

    Its new splits take the values of `outer`'s root. Arrays of their own that both have, with an
    entry for each node, are laid out like the others.
    """
    for condition in reversed(region):
        is_left = condition.levels is not None or not condition.is_above
        root = {name: array[:1].copy() for name, array in outer.items()}
        root["weight"] += inner["weight"][0]
        inner = _split(root, condition, is_left, *((inner, outer) if is_left else (outer, inner)))
    return inner


def _split(root: Arrays, condition: Condition, holds_left: bool, a: Arrays, b: Arrays) -> Arrays:
    """The nodes are the root, the roots of `a` and `b`, and then the rest of each."""
    root["left"][0], root["feature"][0], root["gain"][0] = 1, condition.column, 0
    root["flags"][0] = MISSING_LEFT * (condition.takes_missing == holds_left)
    root["threshold"][0], root["levels"] = condition.threshold, root["levels"][:0]
    if condition.levels is not None:
        root["flags"][0] |= CATEGORICAL
        root["threshold"][0], root["levels"] = 0, level_set(condition.levels)
    a = _moved(a, 2, len(root["levels"]))
    b = _moved(b, len(a["left"]) + 1, len(root["levels"]) + len(a["levels"]))
    return {
        name: np.concatenate(
            [first, a[name], b[name]]
            if name == "levels"
            else [first, a[name][:1], b[name][:1], a[name][1:], b[name][1:]]
        )
        for name, first in root.items()
    }


def _moved(arrays: Arrays, n_nodes: int, n_words: int) -> Arrays:
    """For a place that is so many nodes, and so many words of `levels`, further on."""
    left, is_set = arrays["left"], arrays["flags"] & CATEGORICAL > 0
    threshold = np.where(is_set, arrays["threshold"] + n_words, arrays["threshold"])
    return arrays | {"left": np.where(left, left + n_nodes, left), "threshold": threshold}


def level_set(codes: Iterable[int]) -> np.ndarray:
    """As `_kernels/common/tree.pxd` lays it out."""
    blocks: dict[int, int] = {}
    for code in sorted(codes):
        blocks[code // 64] = blocks.get(code // 64, 0) | 1 << code % 64
    return np.array([len(blocks), *chain.from_iterable(blocks.items())], np.uint64)
