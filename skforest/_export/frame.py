"""A model's trees as one DataFrame, with a row for each node."""

from typing import Any

import numpy as np

from skforest._extras import import_extra
from skforest._kernels.common.tree import MISSING_LEFT, Tree
from skforest._kernels.predict import shap
from skforest._model.view import View, viewing


def export_frame(model: Any) -> Any:
    """List every node of every tree.

    Parameters
    ----------
    model : estimator
        A fitted skforest estimator.

    Returns
    -------
    nodes : pandas.DataFrame
        A row for each node, with these columns. Those that describe a split are missing in a leaf.

        - ``tree``, ``node``: numbered as by `apply`. Node 0 is the root.
        - ``depth``, ``parent``, ``left``, ``right``: its place in the tree.
        - ``feature``: the name of the split's column, or its number if there are no names.
        - ``threshold``: numbers up to this go left. Times are in seconds since 1970 UTC.
        - ``levels``: for a categorical split, the list of the levels that go left.
        - ``missing_left``: whether missing values and unknown levels go left.
        - ``gain``: of the split. ``feature_importances_`` is each column's share of these.
        - ``weight``: of the training rows in the leaves below.
        - ``value``: what a forest's tree predicts, or what a boosted tree adds to the raw score,
          which starts at ``nodes.attrs["baseline"]``. With several outputs there is a column for
          each, such as ``value_0``, named for the class if there is one.

    Examples
    --------
    >>> import pandas as pd
    >>> from skforest import RandomForestRegressor, export_frame
    >>> X = pd.DataFrame({"city": ["Oslo"] * 30 + ["Rome"] * 10})
    >>> model = RandomForestRegressor(1, smoothing=0, random_state=0).fit(X, [5] * 30 + [15] * 10)
    >>> export_frame(model)[["node", "weight", "value"]]
       node  weight  value
    0     0    40.0    7.5
    1     1    10.0   15.0
    2     2    30.0    5.0
    """
    pandas = import_extra("pandas", "frame")
    with viewing(model) as view:
        trees, levels = view.model.trees, view.schema.levels
        parts = [_nodes_of(view, tree, levels) for tree in trees or [Tree(1)]]
        sizes = [len(part["node"]) for part in parts]
        baseline = view.model.baseline * (not view.model.is_averaged)
        columns = {"tree": np.repeat(np.arange(len(parts)), sizes)}
        columns |= {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        values = columns.pop("value")

    nodes, is_leaf = pandas.DataFrame(columns), columns["left"] == 0
    nodes["parent"] = nodes["parent"].astype("Int32").mask(nodes["node"] == 0)
    for name, dtype in [("left", "Int32"), ("right", "Int32"), ("missing_left", "boolean")]:
        nodes[name] = nodes[name].astype(dtype).mask(is_leaf)
    nodes["feature"] = nodes["feature"].astype("Int32").mask(is_leaf)
    if view.schema.labels is not None:
        nodes["feature"] = nodes["feature"].map(dict(enumerate(view.schema.labels)))
    outputs = view.task.output_names(len(baseline))
    names = [f"value_{output}" for output in outputs] if len(baseline) > 1 else ["value"]
    nodes = pandas.concat([nodes, pandas.DataFrame(values, columns=names)], axis=1)
    nodes.attrs["baseline"] = baseline.tolist()
    return nodes if trees else nodes.iloc[:0]


def _nodes_of(view: View, tree: Tree, levels: dict[int, list[Any]]) -> dict[str, np.ndarray]:
    left, feature, flags = tree.array("left"), tree.array("feature"), tree.array("flags")
    is_split, on_set = left != 0, np.isin(feature, list(levels))
    parent, depth = np.zeros((2, tree.n_nodes), np.int32)
    layer = np.flatnonzero(is_split[:1])
    while len(layer):
        children = np.concatenate([left[layer], left[layer] + 1])
        parent[children], depth[children] = np.tile(layer, 2), depth[layer[0]] + 1
        layer = children[is_split[children]]
    listed = np.full(tree.n_nodes, None)
    for node in np.flatnonzero(is_split & on_set).tolist():
        known = levels[feature[node]]
        listed[node] = [known[code] for code in view.sides(tree, node, feature[node])[0]]
    values = np.zeros((tree.n_nodes, view.model.n_outputs))
    values[:, tree.first_output : tree.first_output + tree.n_values] = view.values(tree)
    return {
        "node": np.arange(tree.n_nodes),
        "depth": depth,
        "parent": parent,
        "left": left,
        "right": left + 1,
        "feature": feature,
        "threshold": np.where(is_split & ~on_set, tree.array("threshold"), np.nan),
        "levels": listed,
        "missing_left": flags & MISSING_LEFT != 0,
        "gain": np.where(is_split, tree.weight * tree.array("gain").astype(np.float64), np.nan),
        "weight": shap.covers(tree),
        "value": values,
    }
