"""Splits that keep the rows of `fit`, which are gone, apart from later rows that are unlike them.

The grower splits only between rows that it has seen, so a new level or range of values would pour
into the old leaves. But every old row lay within the model's extent. A *fence* at its edge gives
all of a leaf's statistics to the inner child, and leaves the outer one to the new rows.
"""

from dataclasses import dataclass

import numpy as np

from skforest._data.extent import Edge, Extent
from skforest._data.rows import Rows
from skforest._forest.settings import Rules
from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT, Tree, tree_from_arrays
from skforest._kernels.predict.scores import find_leaves

# A few rows pass an edge by chance. Each edge that is fenced costs a pass over every tree.
FEWEST_ROWS = 8
MOST_EDGES = 4
# A leaf is fenced if the new rows' mean is this many standard errors from its value.
DEVIATIONS = 2


@dataclass(frozen=True)
class Fence:
    edge: Edge
    beyond: Rows  # the rows past the edge


def plan_fences(rows: Rows, extent: Extent | None) -> list[Fence]:
    passed = [] if extent is None else extent.edges_passed(rows.table, FEWEST_ROWS, MOST_EDGES)
    return [Fence(edge, rows.take(beyond)) for edge, beyond in passed]


def fenced(tree: Tree, fences: list[Fence], rules: Rules, columns: np.ndarray | None) -> Tree:
    """A copy of a tree that `fit` grew, on `columns`. Fences take at most half its spare leaves."""
    arrays = tree.arrays()
    scalars = tree.first_output, tree.weight, tree.smoothing, tree.impurity
    most_leaves = (tree.n_leaves + rules["max_leaves"]) // 2
    for fence in fences:
        if columns is None or fence.edge.column in columns:
            tree = tree_from_arrays(arrays, *scalars)
            leaves = _contradicted(tree, arrays, fence.beyond, rules)
            leaves = leaves[: max(0, most_leaves - tree.n_leaves)]
            if len(leaves):
                arrays = _split(arrays, leaves, fence.edge, tree.smoothing)
    return tree_from_arrays(arrays, *scalars)


def _contradicted(
    tree: Tree, arrays: dict[str, np.ndarray], rows: Rows, rules: Rules
) -> np.ndarray:
    """The old leaves that may be split and that these rows disagree with, the worst first."""
    leaves, places, counts = np.unique(
        find_leaves([tree], rows.table, 1), return_inverse=True, return_counts=True
    )
    places, means = places.ravel(), np.zeros((len(leaves), tree.n_values))
    shares = rows.weight / np.bincount(places, rows.weight)[places]
    if rules["classifying"]:
        np.add.at(means, (places, rows.codes), shares)
    else:
        np.add.at(means, places, rows.y * shares[:, None])
    evidence = counts * np.square(means - arrays["value"][leaves]).sum(axis=1)

    parents, ancestors, depths = _parents(arrays["left"]), leaves, np.zeros(len(leaves), int)
    while ancestors.any():
        depths, ancestors = depths + (ancestors > 0), parents[ancestors]
    chosen = np.flatnonzero(
        (evidence > DEVIATIONS**2 * tree.impurity)
        & (arrays["weight"][leaves] > 0)
        & (counts >= max(rules["min_samples_leaf"], rules["min_samples_split"] // 2))
        & (depths < rules["max_depth"])
    )
    return leaves[chosen[np.argsort(-evidence[chosen], kind="stable")]]


def _split(
    arrays: dict[str, np.ndarray], leaves: np.ndarray, edge: Edge, smoothing: float
) -> dict[str, np.ndarray]:
    n_nodes, levels = len(arrays["left"]), arrays["levels"]
    value, weight = arrays["value"][leaves], arrays["weight"][leaves, None]
    parent_value = arrays["value"][_parents(arrays["left"])[leaves]]
    grown = {
        name: np.concatenate([array, np.zeros((2 * len(leaves), *array.shape[1:]), array.dtype)])
        for name, array in arrays.items()
    }
    left = n_nodes + 2 * np.arange(len(leaves))
    inner, outer = (left, left + 1) if edge.is_upper else (left + 1, left)
    grown["left"][leaves], grown["feature"][leaves] = left, edge.column
    grown["flags"][leaves] = MISSING_LEFT * edge.is_upper + CATEGORICAL * edge.is_categorical
    grown["weight"][inner], grown["value"][outer] = weight[:, 0], value
    # The leaf's sums, smoothed towards the leaf in place of its parent.
    grown["value"][inner] = value + (value - parent_value) * smoothing / (weight + smoothing)
    if edge.is_categorical:
        known = _level_set(int(edge.value) + 1)
        grown["threshold"][leaves] = len(levels) + len(known) * np.arange(len(leaves))
        levels = np.concatenate([levels, np.tile(known, len(leaves))])
    else:
        last_left = edge.value if edge.is_upper else np.nextafter(edge.value, -np.inf)
        grown["threshold"][leaves] = last_left
    return grown | {"levels": levels}


def _parents(left: np.ndarray) -> np.ndarray:
    """The root is its own."""
    parents, splits = np.zeros(len(left), np.intp), np.flatnonzero(left)
    parents[left[splits]] = parents[left[splits] + 1] = splits
    return parents


def _level_set(n_levels: int) -> np.ndarray:
    """Of the first `n_levels`, as `_kernels/common/tree.pxd` lays it out."""
    starts = range(0, n_levels, 64)
    blocks = [word for at in starts for word in (at // 64, 2 ** min(64, n_levels - at) - 1)]
    return np.array([len(starts), *blocks], np.uint64)
