"""A model as an ONNX graph: encode levels, add up the trees, invert the link."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import skforest
from skforest._data.cells import Kind
from skforest._extras import import_extra
from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT, Tree
from skforest._model.view import View, viewing

ML = "ai.onnx.ml"
# The next set's TreeEnsemble has no vector leaves, so this one's TreeEnsembleRegressor serves.
OPSETS, IR_VERSION = {"": 18, ML: 4}, 9
MODES = np.array([b"LEAF", b"BRANCH_LEQ", b"BRANCH_EQ"])
LEAF, AT_MOST, EQUAL = range(3)
UNKNOWN = -1  # the code of a missing or unseen level


def to_onnx(model: Any, *, dtype: DTypeLike = np.float64) -> Any:
    """Convert a model to ONNX.

    A model fitted on an array takes one input, ``X``, of shape (n_samples, n_features). One fitted
    on a DataFrame, or on an array with text, takes an input of shape (n_samples, 1) for each
    column, under the column's name. Text columns take strings, and one that is not a known level,
    such as ``""``, is missing. Other columns take numbers, with NaN for missing, and times as
    seconds since 1970 UTC.

    A classifier gives ``label`` and ``probabilities``, and a regressor ``prediction``.

    Parameters
    ----------
    model : estimator
        A fitted skforest estimator.
    dtype : {numpy.float64, numpy.float32}, default=numpy.float64
        The type of the numeric inputs and outputs. Use the type that the model was trained on.

    Returns
    -------
    graph : onnx.ModelProto
        Rows reach the same leaves as in `model`. ONNX rounds the trees' sum to float32.

    Examples
    --------
    >>> from onnxruntime import InferenceSession
    >>> from sklearn.datasets import load_iris
    >>> from skforest import RandomForestClassifier, to_onnx
    >>> X, y = load_iris(return_X_y=True)
    >>> graph = to_onnx(RandomForestClassifier(random_state=0).fit(X, y))
    >>> InferenceSession(graph.SerializeToString()).run(["label"], {"X": X[::50]})[0].tolist()
    [0, 1, 2]
    """
    onnx, dtype = import_extra("onnx", "onnx"), np.dtype(dtype)
    if dtype not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, but it is {dtype}.")
    with viewing(model) as view:
        graph = _Graph(onnx, dtype)
        rows, places = _read_inputs(graph, view)
        raw = _add_trees(graph, view, rows, places)
        _write_outputs(graph, view, raw)
    return graph.finished(type(model).__name__)


class _Graph:
    """Collects operators. Values are known by name, and a column may have any name."""

    def __init__(self, onnx: Any, dtype: np.dtype) -> None:
        self.onnx, self.dtype = onnx, dtype
        self._parts: dict[str, list[Any]] = {"nodes": [], "inputs": [], "outputs": []}
        self._names = {""}

    def _unique(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def _declare(self, part: str, name: str, dtype: np.dtype, shape: Iterable[int]) -> None:
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(dtype)
        self._parts[part].append(self.onnx.helper.make_tensor_value_info(name, kind, ["N", *shape]))

    def input(self, name: str, width: int, *, text: bool = False) -> str:
        name = self._unique(name)
        self._declare("inputs", name, np.dtype(object) if text else self.dtype, [width])
        return name

    def output(self, name: str, value: str, dtype: np.dtype, *shape: int) -> None:
        self._declare("outputs", self.apply("Identity", value, name=name), dtype, shape)

    def apply(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = self._unique(name or f"{operator}{len(self._parts['nodes'])}")
        node = self.onnx.helper.make_node(operator, inputs, [name], **attributes)
        self._parts["nodes"].append(node)
        return name

    def attach(self, field: str, kind: str, **lists: np.ndarray) -> None:
        """Give the last operator long lists, without `make_node`'s check of every element."""
        for name, values in lists.items():
            attribute = self._parts["nodes"][-1].attribute.add(name=name, type=kind)
            getattr(attribute, field).extend(values.tolist())

    def tensor(self, values: Any, dtype: DTypeLike = np.float64) -> Any:
        return self.onnx.numpy_helper.from_array(np.asarray(values, dtype))

    def constant(self, values: Any, dtype: DTypeLike = np.float64) -> str:
        return self.apply("Constant", value=self.tensor(values, dtype))

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.apply(
            "Cast", value, to=self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        )

    def finished(self, name: str) -> Any:
        helper = self.onnx.helper
        return helper.make_model(
            helper.make_graph(name=name, **self._parts),
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="skforest",
            producer_version=skforest.__version__,
        )


def _read_inputs(graph: _Graph, view: View) -> tuple[str, np.ndarray]:
    """One float64 matrix with levels as codes, and the place in it of each of the columns."""
    schema, levels = view.schema, view.schema.levels
    places, is_text = np.arange(schema.n_columns), schema.kinds == Kind.TEXT
    if schema.names is None and not is_text.any():
        parts = [graph.cast(graph.input("X", schema.n_columns), np.float64)]
        for column, known in levels.items():
            cells = graph.apply("Gather", parts[0], graph.constant([column], np.int64), axis=1)
            places[column] = schema.n_columns + len(parts) - 1
            parts.append(_encode(graph, cells, known, is_text=False))
    else:
        names = schema.names or [f"x{column}" for column in places]
        parts = [graph.input(name, 1, text=text) for name, text in zip(names, is_text, strict=True)]
        for column, cells in enumerate(parts):
            parts[column] = cells if is_text[column] else graph.cast(cells, np.float64)
            if column in levels:
                parts[column] = _encode(graph, parts[column], levels[column], is_text[column])
    return graph.apply("Concat", *parts, axis=1), places


def _encode(graph: _Graph, cells: str, levels: list[Any], is_text: bool) -> str:
    if not levels:
        return cells  # no split is on a column that has been empty so far
    codes = graph.apply(
        "LabelEncoder",
        cells,
        domain=ML,
        keys_tensor=graph.tensor(levels, object if is_text else np.float64),
        values_tensor=graph.tensor(range(len(levels)), np.int64),
        default_tensor=graph.tensor([UNKNOWN], np.int64),
    )
    return graph.cast(codes, np.float64)


def _add_trees(graph: _Graph, view: View, rows: str, places: np.ndarray) -> str:
    """Raw scores. The baseline and the scale stay outside the operator, which gives float32."""
    trees = view.model.trees or [Tree(1)]
    nodes = _stacked([_nodes_of(view, tree) for tree in trees])
    baseline = view.model.baseline.copy()
    leaves = _stacked([_leaves_of(tree, baseline, centre=view.classes is None) for tree in trees])
    largest = max(np.abs(leaves["value"]).max(), np.spacing(np.abs(baseline).max()))
    scale = 2.0 ** (np.frexp(largest)[1] - 1.0)
    sums = graph.apply(
        "TreeEnsembleRegressor",
        rows,
        domain=ML,
        n_targets=view.model.n_outputs,
        nodes_values_as_tensor=graph.tensor(nodes["value"]),
        target_weights_as_tensor=graph.tensor(leaves["value"] / scale),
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
    scaled = graph.apply("Add", graph.cast(sums, np.float64), graph.constant(baseline / scale))
    return graph.apply("Mul", scaled, graph.constant(scale))


def _stacked(trees: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    stacked = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
    return stacked | {"tree": np.repeat(range(len(trees)), [len(tree["node"]) for tree in trees])}


def _nodes_of(view: View, tree: Tree) -> dict[str, np.ndarray]:
    """A set of levels becomes a chain of tests for equality, over the side that has fewer."""
    left, flags = tree.array("left"), tree.array("flags")
    nodes = {
        "mode": np.where(left, AT_MOST, LEAF),
        "column": tree.array("feature"),
        "value": tree.array("threshold"),
        "if_true": left.copy(),
        "if_false": left + (left != 0),
        "missing_true": (flags & (MISSING_LEFT | CATEGORICAL) == MISSING_LEFT).astype(int),
    }
    links: list[tuple[Any, ...]] = []  # further nodes, with their fields in the same order
    for node in np.flatnonzero(flags & CATEGORICAL).tolist():
        column = nodes["column"][node]
        sides = [codes.tolist() for codes in view.sides(tree, node, column)]
        sides[0 if flags[node] & MISSING_LEFT else 1].append(UNKNOWN)
        listed = int(len(sides[1]) < len(sides[0]))
        first, *others = sides[listed] or [UNKNOWN - 1]
        inside, otherwise = left[node] + listed, left[node] + 1 - listed
        for code in others:
            links.append((EQUAL, column, code, inside, otherwise, 0))
            otherwise = len(left) + len(links) - 1
        for name, field in zip(nodes, (EQUAL, column, first, inside, otherwise, 0), strict=True):
            nodes[name][node] = field
    for name, fields in zip(list(nodes), zip(*links, strict=True), strict=False):
        nodes[name] = np.append(nodes[name], fields)
    return nodes | {"node": np.arange(len(left) + len(links))}


def _leaves_of(tree: Tree, baseline: np.ndarray, *, centre: bool) -> dict[str, np.ndarray]:
    """To `centre` is to move the root's value from the leaves to `baseline`, in place."""
    leaves, values = np.flatnonzero(tree.array("left") == 0), tree.array("value")
    offset = values[0] * centre
    baseline[tree.first_output : tree.first_output + tree.n_values] += tree.weight * offset
    return {
        "node": np.repeat(leaves, tree.n_values),
        "output": np.tile(tree.first_output + np.arange(tree.n_values), len(leaves)),
        "value": tree.weight * (values[leaves] - offset).ravel(),
    }


def _write_outputs(graph: _Graph, view: View, raw: str) -> None:
    link, classes, n_outputs = view.model.link, view.classes, view.model.n_outputs
    if link == "logit":  # as a softmax, since Sigmoid is approximated in the tails
        raw = graph.apply("Mul", raw, graph.constant([-0.5, 0.5]))
    if link != "identity":
        raw = graph.apply("Exp" if link == "log" else "Softmax", raw)
    outputs = graph.cast(raw, graph.dtype)
    if classes is not None:
        labels = classes if classes.dtype.kind in "biuf" else classes.astype(str).astype(object)
        codes = graph.apply("ArgMax", raw, axis=1, keepdims=0)
        chosen = graph.apply("Gather", graph.constant(labels, labels.dtype), codes)
        graph.output("label", chosen, labels.dtype)
        graph.output("probabilities", outputs, graph.dtype, len(classes))
    elif n_outputs > 1:
        graph.output("prediction", outputs, graph.dtype, n_outputs)
    else:
        flat = graph.apply("Squeeze", outputs, graph.constant([1], np.int64))
        graph.output("prediction", flat, graph.dtype)
