"""A model's trees as ONNX's TreeEnsembleRegressor, whose only test is `x <= threshold`."""

from typing import Any

import numpy as np

from skforest._export.onnx_graph import ML, Graph
from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT, Tree
from skforest._model.view import View

MODES = np.array([b"LEAF", b"BRANCH_LEQ"])
LEAF, AT_MOST = range(2)
UNKNOWN = -1  # the code of a missing or unseen level
# Tests in a row before a set of levels is halved. More make a smaller graph, and a slower one.
LONGEST_CHAIN = 8
# Each output's largest sum is scaled to 2 to this power, leaving most of float32's range below it.
LARGEST_EXPONENT = 100


def add_trees(graph: Graph, view: View, rows: str, places: np.ndarray) -> str:
    """Raw scores. The operator adds in float64, but rounds its result to float32.

    So it gives each score's distance from a centre, scaled into float32's range. The centre is the
    possible score that is nearest to 0: no distance is then larger than its score, and a large
    offset that all scores share costs no digits. Under an exponential it is the baseline.
    """
    model = view.model
    trees = model.trees or [Tree(1)]
    nodes = _stacked([_nodes_of(view, tree) for tree in trees])
    leaves = _stacked([_leaves_of(tree) for tree in trees])
    low, high = model.raw_bounds()
    centre = model.baseline if model.link.is_exponential else np.clip(0, low, high)
    largest = np.abs([low - centre, high - centre, np.spacing(centre)]).max(axis=0)
    scale = 2.0 ** np.maximum(np.frexp(largest)[1] - LARGEST_EXPONENT, -1000)
    sums = graph.apply(
        "TreeEnsembleRegressor",
        rows,
        domain=ML,
        n_targets=model.n_outputs,
        nodes_values_as_tensor=graph.tensor(nodes["value"]),
        target_weights_as_tensor=graph.tensor(leaves["value"] / scale[leaves["output"]]),
        base_values_as_tensor=graph.tensor((model.baseline - centre) / scale),
    )
    graph.attach("strings", "STRINGS", nodes_modes=MODES[nodes["mode"]])
    graph.attach(
        "ints",
        "INTS",
        nodes_treeids=nodes["tree"],
        nodes_nodeids=nodes["node"],
        nodes_featureids=places[nodes["column"]],
        nodes_truenodeids=nodes["if_true"],
        nodes_falsenodeids=nodes["if_false"],
        nodes_missing_value_tracks_true=nodes["missing_true"],
        target_treeids=leaves["tree"],
        target_nodeids=leaves["node"],
        target_ids=leaves["output"],
    )
    # The centre is added first, since onnxruntime drops a term that would be 0 in float32.
    scaled = graph.apply("Add", graph.cast(sums, np.float64), graph.constant(centre / scale))
    return graph.apply("Mul", scaled, graph.constant(scale))


def _stacked(trees: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    stacked = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
    return stacked | {"tree": np.repeat(range(len(trees)), [len(tree["node"]) for tree in trees])}


def _nodes_of(view: View, tree: Tree) -> dict[str, np.ndarray]:
    """The tree's nodes under their own numbers, and after them those that sets of levels need."""
    left, flags = tree.array("left"), tree.array("flags")
    nodes = {
        "mode": np.where(left, AT_MOST, LEAF),
        "column": tree.array("feature"),
        "value": tree.array("threshold"),
        "if_true": left.copy(),
        "if_false": left + (left != 0),
        "missing_true": (flags & (MISSING_LEFT | CATEGORICAL) == MISSING_LEFT).astype(int),
    }
    tests = _LevelTests(first_number=len(left))
    for node in np.flatnonzero(flags & CATEGORICAL).tolist():
        column = nodes["column"][node]
        goes_left = np.append(flags[node] & MISSING_LEFT, view.goes_left(tree, node, column))
        # One more code, which no row has, keeps both children in the graph whatever the set.
        goes_left = np.append(goes_left, not goes_left[0]) if np.ptp(goes_left) == 0 else goes_left
        root = tests.search(column, children=left[node] + 1 - goes_left.astype(int))
        for name, field in zip(nodes, root, strict=True):
            nodes[name][node] = field
    for name, fields in zip(list(nodes), zip(*tests.nodes, strict=True), strict=False):
        nodes[name] = np.append(nodes[name], fields)
    return nodes | {"node": np.arange(len(left) + len(tests.nodes))}


class _LevelTests:
    """Writes a split on a set of levels as a search among the runs of codes that go one way.

    Tests for equality will not do. onnxruntime merges a chain of them wherever two subtrees look
    alike in their first output, and a long chain overflows its stack. It also lets several tests
    share a child only on their true side, unless the false side is the first to reach it.
    """

    def __init__(self, first_number: int) -> None:
        self.nodes: list[tuple[Any, ...]] = []  # with their fields in the order of `_nodes_of`
        self._first_number = first_number

    def search(self, column: int, children: np.ndarray) -> tuple[Any, ...]:
        """The first test of the search. `children` gives the way of each code from UNKNOWN on."""
        ends = np.flatnonzero(np.diff(children, append=-1))
        runs = list(zip((ends + UNKNOWN).tolist(), children[ends].tolist(), strict=True))
        self._among(runs, column, is_last=True)
        return self.nodes.pop()

    def _among(self, runs: list[tuple[int, int]], column: int, is_last: bool) -> int:
        """Add tests for runs, each its last code and its child. The first test is added last."""
        if len(runs) > LONGEST_CHAIN:
            lower, upper = runs[: len(runs) // 2], runs[len(runs) // 2 :]
            ways = self._among(lower, column, False), self._among(upper, column, is_last)
            return self._add(AT_MOST, column, lower[-1][0], *ways, 0)
        if is_last:
            *runs, (_, otherwise) = runs
        else:
            otherwise = self._add(LEAF, 0, 0, 0, 0, 0)  # a leaf that no row reaches
        for end, child in reversed(runs):
            otherwise = self._add(AT_MOST, column, end, child, otherwise, 0)
        return otherwise

    def _add(self, *fields: Any) -> int:
        self.nodes.append(fields)
        return self._first_number + len(self.nodes) - 1


def _leaves_of(tree: Tree) -> dict[str, np.ndarray]:
    leaves = np.flatnonzero(tree.array("left") == 0)
    return {
        "node": np.repeat(leaves, tree.n_values),
        "output": np.tile(tree.first_output + np.arange(tree.n_values), len(leaves)),
        "value": tree.weight * tree.array("value")[leaves].ravel(),
    }
