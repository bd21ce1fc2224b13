"""The nodes that rows pass on their way down the trees."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from skforest._kernels.common.tree import Tree
from skforest._model.editing import parents


def decision_paths(trees: list[Tree], leaves: np.ndarray) -> tuple[sparse.csr_matrix, np.ndarray]:
    """A 1 for each row and node on its paths to `leaves`, and where each tree's columns start."""
    starts = np.cumsum([0, *(tree.n_nodes for tree in trees)])
    above = np.concatenate(
        [start + parents(tree.array("left")) for start, tree in zip(starts, trees, strict=False)]
    )
    ends = (leaves + starts[:-1]).ravel()

    # All paths are climbed together: once for their lengths, and once to write them, leaf last.
    lengths = np.zeros(len(ends), np.int64)
    for paths, _ in _climb(above, ends):
        lengths[paths] += 1
    stops = np.cumsum(lengths)
    indices = np.empty(lengths.sum(), np.int64)
    for height, (paths, nodes) in enumerate(_climb(above, ends), 1):
        indices[stops[paths] - height] = nodes
    indptr = np.append(0, stops[len(trees) - 1 :: len(trees)])
    ones = np.ones(len(indices), np.intp)
    return sparse.csr_matrix((ones, indices, indptr), (len(leaves), starts[-1])), starts


def _climb(above: np.ndarray, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Step by step, the paths that have not passed their roots, and the nodes that they are at."""
    paths = np.arange(len(nodes))
    while len(paths):
        yield paths, nodes
        has_parent = above[nodes] != nodes
        paths, nodes = paths[has_parent], above[nodes[has_parent]]
