"""Minimal cost-complexity pruning of a tree that has just been grown, for `ccp_alpha`."""

import numpy as np

from skforest._kernels.common.tree import CATEGORICAL, Tree
from skforest._kernels.forest.passes import worthwhile_splits
from skforest._kernels.forest.slots import Growth
from skforest._model.editing import Arrays, parents, rebuilt


def cut_back(tree: Tree, growth: Growth, cost: float, n_targets: int) -> Tree:
    """The subtree that gains most if each split costs `cost` times the tree's weight.

    `growth` (IN and OUT), which has no slots yet, is made to suit it.
    """
    arrays, (leaves, slots, clock, swept, total) = tree.arrays(), growth.dump(tree.n_nodes)
    left, gain, weight = arrays["left"], arrays["gain"].astype(float), arrays["weight"][0]
    is_split = np.empty(len(left), bool)
    worthwhile_splits(left, gain, cost * weight, np.empty(len(left)), is_split.view(np.uint8))

    # A new leaf is as impure as the leaves below it, and what their splits had gained.
    lost = np.where(is_split, 0, gain) / n_targets
    own = np.where(left, lost, leaves["impurity"])
    leaves["impurity"] = np.bincount(_nearest_kept(left, is_split), own, len(left))

    arrays, kept = keeping_splits(arrays, is_split)
    growth.load(leaves[kept], slots, clock, swept, total)
    smaller = rebuilt(tree, **arrays)
    smaller.impurity += lost.sum() / weight
    return smaller


def _nearest_kept(left: np.ndarray, is_split: np.ndarray) -> np.ndarray:
    """Each node itself if it stays, or else the new leaf above it."""
    above = parents(left)
    nearest = np.where(is_split[above], np.arange(len(left)), above)
    while (nearest != (higher := nearest[nearest])).any():
        nearest = higher
    return nearest


def keeping_splits(arrays: Arrays, is_split: np.ndarray) -> tuple[Arrays, np.ndarray]:
    """A tree's arrays with only these splits, and the old numbers of the nodes that stay.

    The ancestors of each split must be among them.
    """
    left = arrays["left"]
    kept = np.append(0, np.sort(left[is_split]).repeat(2) + np.tile([0, 1], is_split.sum()))
    numbers = np.zeros(len(left), left.dtype)
    numbers[kept] = np.arange(len(kept))
    new = {name: array if name == "levels" else array[kept] for name, array in arrays.items()}
    new["left"] = numbers[new["left"]]
    for name in ("left", "feature", "threshold", "flags", "gain"):
        new[name][~is_split[kept]] = 0
    return _without_unused_levels(new), kept


def _without_unused_levels(arrays: Arrays) -> Arrays:
    splits, levels = np.flatnonzero(arrays["flags"] & CATEGORICAL), arrays["levels"]
    starts = arrays["threshold"][splits].astype(np.intp)
    sizes = 1 + 2 * levels[starts].astype(np.intp)
    arrays["threshold"][splits] = new_starts = sizes.cumsum() - sizes
    words = (starts - new_starts).repeat(sizes) + np.arange(sizes.sum())
    return arrays | {"levels": levels[words]}
