"""A model as an ONNX graph: encode levels, add up the trees, invert the link."""

import warnings
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from skforest._data.cells import Kind
from skforest._export.onnx_graph import ML, Graph
from skforest._export.onnx_trees import UNKNOWN, add_trees
from skforest._extras import import_extra
from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT
from skforest._model.view import View, viewing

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
        graph = Graph(onnx, dtype)
        rows, places = _read_inputs(graph, view)
        raw = add_trees(graph, view, rows, places)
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


def _read_inputs(graph: Graph, view: View) -> tuple[str, np.ndarray]:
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


def _encode(graph: Graph, view: View, column: int, cells: str, levels: list[Any]) -> str:
    if not levels:
        return cells  # no split is on a column that has been empty so far
    is_text = view.schema.kinds[column] == Kind.TEXT
    keys = np.array(levels, object) if is_text else _rounded(levels, graph.dtype)
    codes = graph.apply(
        "LabelEncoder",
        cells,
        domain=ML,
        keys_tensor=graph.tensor(keys, keys.dtype),
        values_tensor=graph.tensor(range(len(levels)), np.int64),
        default_tensor=graph.tensor([UNKNOWN], np.int64),
    )
    codes = graph.cast(codes, np.float64)
    if column in view.schema.ranked:  # its codes are split as numbers, whose missing value is NaN
        is_unknown = graph.apply("Less", codes, graph.constant(0))
        return graph.apply("Where", is_unknown, graph.constant(np.nan), codes)
    return codes


def _write_outputs(graph: Graph, view: View, raw: str) -> None:
    classes, n_outputs = view.task.classes, view.model.n_outputs
    exact = view.model.link.to_onnx(graph, raw, n_outputs)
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
