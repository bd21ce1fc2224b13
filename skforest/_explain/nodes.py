"""A tree's nodes, under the names that scikit-learn's `tree_` has for them."""

from typing import NamedTuple, Self

import numpy as np

from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT, Tree

NO_CHILD, NO_SPLIT = -1, -2


class NodeArrays(NamedTuple):
    node_count: int
    n_leaves: int
    max_depth: int
    children_left: np.ndarray
    children_right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray  # NaN where a set of levels goes left; `export_frame` lists those
    missing_go_to_left: np.ndarray
    weighted_n_node_samples: np.ndarray
    value: np.ndarray  # (node, 1, class), or (node, output, 1)

    @classmethod
    def of(cls, tree: Tree, is_one_hot: bool) -> Self:
        nodes = tree.arrays()
        is_split, flags = nodes["left"] > 0, nodes["flags"]
        threshold = np.where(flags & CATEGORICAL, np.nan, nodes["threshold"])
        return cls(
            tree.n_nodes,
            tree.n_leaves,
            tree.depth,
            np.where(is_split, nodes["left"], NO_CHILD),
            np.where(is_split, nodes["left"] + 1, NO_CHILD),
            np.where(is_split, nodes["feature"], NO_SPLIT),
            np.where(is_split, threshold, NO_SPLIT),
            flags & MISSING_LEFT,
            nodes["weight"],
            np.expand_dims(nodes["value"], 1 if is_one_hot else 2),
        )
