"""A model as an ONNX graph: encode levels, add up the trees, invert the link."""

import warnings
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from skforest._data.cells import Kind
from skforest._extras import import_extra
from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT, Tree
from skforest._model.view import View, viewing
from skforest._version import __version__

ML = "ai.onnx.ml"
# The next set's TreeEnsemble has no vector leaves, so this one's TreeEnsembleRegressor serves.
OPSETS, IR_VERSION = {"": 18, ML: 4}, 9
MODES = np.array([b"LEAF", b"BRANCH_LEQ"])
LEAF, AT_MOST = range(2)
UNKNOWN = -1  # the code of a missing or unseen level
# Tests in a row before a set of levels is halved. More make a smaller graph, and a slower one.
LONGEST_CHAIN = 8
# float32 is too coarse for a column if rounding leaves less than this share of its thresholds.
LEAST_DISTINCT_SHARE = 0.5


def to_onnx(
    model: Any, *, dtype: DTypeLike = np.float64, missing_text: str = "", offset: bool = False
) -> Any:
    """Convert a model to ONNX.

    A model fitted on an array takes one input, ``X``, of shape (n_samples, n_features). One fitted
    on a DataFrame, or on an array with text, takes an input of shape (n_samples, 1) for each
    column, under the column's name. Text columns take strings, with `missing_text` for missing.
    Other columns take numbers, with NaN for missing, and times as seconds since 1970 UTC. An
    unknown level counts as missing.

    A classifier gives ``label`` and ``probabilities``. The other estimators give ``prediction``,
    which is what `predict` gives; intervals are not exported.

    Parameters
    ----------
    model : estimator
        A fitted skforest estimator.
    dtype : {numpy.float64, numpy.float32}, default=numpy.float64
        The type of the numeric inputs and outputs. Use the type that the model was trained on.
    missing_text : str, default=""
        The string that you will feed for missing text, as ONNX has no null. It must not be a level
        that the trees tell from missing.
    offset : bool, default=False
        For boosted trees: whether the graph has a last input ``offset``, of shape (n_samples,
        n_raw_scores), which is added to the raw score. Without it the offset is 0.

    Returns
    -------
    graph : onnx.ModelProto
        Rows reach the same leaves as in `model`. ONNX rounds the trees' sum to float32, so
        classes that tie to seven digits may give another label.

    Raises
    ------
    ValueError
        If the graph could not predict what the model does. The message names the column.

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
        if offset and "offset" not in signature(model.fit).parameters:
            raise ValueError(f"offset=True is for boosted trees, not a {type(model).__name__}.")
        _check_levels(view, dtype, missing_text)
        if dtype == np.float32:
            _check_thresholds(view)
        graph = _Graph(onnx, dtype)
        rows, places = _read_inputs(graph, view)
        raw = _add_trees(graph, view, rows, places)
        if offset:
            offsets = graph.input("offset", view.model.n_outputs)
            raw = graph.apply("Add", raw, graph.cast(offsets, np.float64))
        _write_outputs(graph, view, raw)
    for wanted, name in graph.renamed.items():
        warnings.warn(
            f"In the graph, {wanted!r} is called {name!r}: an ONNX name cannot be empty, or stand "
            "for both a column and something else.",
            stacklevel=2,
        )
    return graph.finished(type(model).__name__)


def _check_levels(view: View, dtype: np.dtype, missing_text: str) -> None:
    """Refuse levels that the graph's inputs could not tell apart."""
    for column, levels in view.schema.levels.items():
        name = view.schema.name(column)
        if view.schema.kinds[column] != Kind.TEXT:
            if len(np.unique(_rounded(levels, dtype))) < len(levels):
                advice = "Export with float64" if dtype == np.float32 else "Learn them as text"
                raise ValueError(f"Column {name!r} has levels that are one in {dtype}. {advice}.")
        elif missing_text in levels and _differs_from_missing(
            view, column, levels.index(missing_text)
        ):
            raise ValueError(
                f"Column {name!r} has the level {missing_text!r}, which the graph would also take "
                "for missing text. Choose another string for that, with missing_text=."
            )


def _differs_from_missing(view: View, column: int, code: int) -> bool:
    for tree in view.model.trees:
        flags = tree.array("flags")
        for node in np.flatnonzero((tree.array("feature") == column) & (tree.array("left") != 0)):
            if view.goes_left(tree, int(node), column)[code] != bool(flags[node] & MISSING_LEFT):
                return True
    return False


def _check_thresholds(view: View) -> None:
    """Refuse a column whose splits lie closer together than float32 numbers do."""
    columns, thresholds = [np.empty(0, np.int32)], [np.empty(0)]
    for tree in view.model.trees:
        numeric = (tree.array("left") != 0) & (tree.array("flags") & CATEGORICAL == 0)
        columns.append(tree.array("feature")[numeric])
        thresholds.append(tree.array("threshold")[numeric])
    column_of, exact = np.concatenate(columns), np.concatenate(thresholds)
    n_exact, n_rounded = (
        np.bincount(np.unique([column_of, values], axis=1)[0].astype(int))
        for values in (exact, _rounded(exact, np.float32))
    )
    for column in np.flatnonzero(n_rounded < LEAST_DISTINCT_SHARE * n_exact).tolist():
        raise ValueError(
            f"Column {view.schema.name(column)!r} is split more finely than float32 can hold. "
            "Export with float64."
        )


def _rounded(values: Any, dtype: DTypeLike) -> np.ndarray:
    """As they are once they have passed through an input of this type."""
    with np.errstate(over="ignore", under="ignore"):
        return np.array(values, np.float64).astype(dtype).astype(np.float64)


class _Graph:
    """Collects operators. Values are known by name, and a column may have any name."""

    def __init__(self, onnx: Any, dtype: np.dtype) -> None:
        self.onnx, self.dtype = onnx, dtype
        self.renamed: dict[str, str] = {}  # inputs and outputs whose names were taken
        self._parts: dict[str, list[Any]] = {"nodes": [], "inputs": [], "outputs": []}
        self._names = {""}

    def _unique(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def _declare(self, part: str, wanted: str, dtype: np.dtype, shape: list[int | str]) -> str:
        name, helper = self._unique(wanted), self.onnx.helper
        if name != wanted:
            self.renamed[wanted] = name
        kind = helper.np_dtype_to_tensor_dtype(dtype)
        self._parts[part].append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def input(self, name: str, width: int, *, text: bool = False) -> str:
        return self._declare("inputs", name, np.dtype(object) if text else self.dtype, ["N", width])

    def output(self, name: str, value: str, dtype: DTypeLike, *shape: int) -> None:
        name = self._declare("outputs", name, np.dtype(dtype), ["N", *shape])
        self._parts["nodes"].append(self.onnx.helper.make_node("Identity", [value], [name]))

    def apply(self, operator: str, *inputs: str, n_results: int = 1, **attributes: Any) -> str:
        """Add an operator, and return its first result."""
        names = [self._unique(f"{operator}{len(self._parts['nodes'])}") for _ in range(n_results)]
        node = self.onnx.helper.make_node(operator, inputs, names, **attributes)
        self._parts["nodes"].append(node)
        return names[0]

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
            producer_version=__version__,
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
            parts.append(_encode(graph, view, column, cells, known))
    else:
        names = schema.names or [f"x{column}" for column in places]
        parts = [graph.input(name, 1, text=text) for name, text in zip(names, is_text, strict=True)]
        for column, cells in enumerate(parts):
            parts[column] = cells if is_text[column] else graph.cast(cells, np.float64)
            if column in levels:
                parts[column] = _encode(graph, view, column, parts[column], levels[column])
    return graph.apply("Concat", *parts, axis=1), places


def _encode(graph: _Graph, view: View, column: int, cells: str, levels: list[Any]) -> str:
    if not levels:
        return cells  # no split is on a column that has been empty so far
    is_text = view.schema.kinds[column] == Kind.TEXT
    codes = graph.apply(
        "LabelEncoder",
        cells,
        domain=ML,
        keys_tensor=graph.tensor(levels, object)
        if is_text
        else graph.tensor(_rounded(levels, graph.dtype)),
        values_tensor=graph.tensor(range(len(levels)), np.int64),
        default_tensor=graph.tensor([UNKNOWN], np.int64),
    )
    codes = graph.cast(codes, np.float64)
    if column in view.schema.ranked:  # its codes are split as numbers, whose missing value is NaN
        is_unknown = graph.apply("Less", codes, graph.constant(0))
        return graph.apply("Where", is_unknown, graph.constant(np.nan), codes)
    return codes


def _add_trees(graph: _Graph, view: View, rows: str, places: np.ndarray) -> str:
    """Raw scores. The baseline and the scale stay outside the operator, which gives float32."""
    trees = view.model.trees or [Tree(1)]
    nodes = _stacked([_nodes_of(view, tree) for tree in trees])
    baseline = view.model.baseline.copy()
    leaves = _stacked(
        [_leaves_of(tree, baseline, centre=view.task.classes is None) for tree in trees]
    )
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


def _inverse_link(graph: _Graph, link: str, raw: str, n_outputs: int) -> str:
    """Sigmoid is not used, since onnxruntime approximates it in the tails."""
    match link:
        case "identity":
            return raw
        case "log":
            return graph.apply("Exp", raw)
        case "logit":
            return graph.apply("Softmax", graph.apply("Mul", raw, graph.constant([-0.5, 0.5])))
        case "softmax":
            return graph.apply("Softmax", raw)
        case "logit_each":
            one, odds_against = graph.constant(1), graph.apply("Exp", graph.apply("Neg", raw))
            return graph.apply("Div", one, graph.apply("Add", one, odds_against))
        case "sorted":
            count = graph.constant([n_outputs], np.int64)
            return graph.apply("TopK", raw, count, n_results=2, largest=0)
    raise ValueError(f"The link {link!r} cannot be written in ONNX.")


def _write_outputs(graph: _Graph, view: View, raw: str) -> None:
    classes, n_outputs = view.task.classes, view.model.n_outputs
    exact = _inverse_link(graph, view.model.link, raw, n_outputs)
    outputs = graph.cast(exact, graph.dtype)
    if classes is None and n_outputs == 1:
        flat = graph.apply("Squeeze", outputs, graph.constant([1], np.int64))
        graph.output("prediction", flat, graph.dtype)
    elif classes is None:
        graph.output("prediction", outputs, graph.dtype, n_outputs)
    else:
        if view.task.is_one_hot:
            labels = classes if classes.dtype.kind in "biuf" else classes.astype(str).astype(object)
            codes = graph.apply("ArgMax", exact, axis=1, keepdims=0)
            chosen = graph.apply("Gather", graph.constant(labels, labels.dtype), codes)
            graph.output("label", chosen, labels.dtype)
        else:
            marks = graph.cast(graph.apply("Greater", exact, graph.constant(0.5)), np.int64)
            graph.output("label", marks, np.int64, n_outputs)
        graph.output("probabilities", outputs, graph.dtype, len(classes))
