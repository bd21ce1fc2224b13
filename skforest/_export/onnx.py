"""A model as an ONNX graph: encode levels, add up the trees, invert the link."""

from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from skforest._data.cells import Kind
from skforest._data.table import Table
from skforest._export.onnx_graph import ML, Graph
from skforest._export.onnx_trees import UNKNOWN, add_trees
from skforest._extras import import_extra
from skforest._kernels.common.tree import MISSING_LEFT, Tree
from skforest._kernels.predict import shap
from skforest._model.editing import parents
from skforest._model.view import View, viewing
from skforest._warnings import warn

# Predictions of a size outside these bounds are too near the ends of float32's range.
SMALLEST, LARGEST = 1e-32, 1e32
CHECKED_ROWS = 4096  # at a time, since each takes a number for every tree


def to_onnx(
    model: Any,
    *,
    dtype: DTypeLike = np.float64,
    X: Any = None,
    missing_text: str = "",
    offset: bool = False,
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
        The type of the numeric inputs and outputs. float32 is refused if it would change a value
        that was learnt in a column that the trees split, unless `X` shows that this does no harm.
    X : array-like, DataFrame or sparse matrix, default=None
        For float32: rows like those that the graph will get, such as the training rows. They are
        judged in place of the learnt values, and must all keep their leaves when they are rounded.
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
            _check_inputs(view, None if X is None else view.schema.read(X, model))
            _check_outputs(view)
        graph = Graph(onnx, dtype)
        rows, places = _read_inputs(graph, view)
        raw = add_trees(graph, view, rows, places)
        if offset:
            offsets = graph.input("offset", view.model.n_outputs)
            raw = graph.apply("Add", raw, graph.cast(offsets, np.float64))
        link, n_outputs = view.model.link, view.model.n_outputs
        view.task.to_onnx(graph, link.to_onnx(graph, raw, n_outputs), n_outputs)
    for wanted, name in graph.renamed.items():
        warn(
            f"In the graph, {wanted!r} is called {name!r}: an ONNX name cannot be empty, or stand "
            "for both a column and something else."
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


def _check_inputs(view: View, table: Table | None) -> None:
    """Refuse float32 if rounding may change the leaf of a row of `table`, or of a learnt one."""
    model, schema = view.model, view.schema
    if table is None:
        split = shap.split_columns(model.trees, schema.n_columns)
        for column in split[schema.needs_float64[split]].tolist():
            raise ValueError(
                f"Column {schema.name(column)!r} may hold values that float32 rounds to the other "
                "side of a split. Export with float64, or learn float32 values, or pass the rows "
                "as X= to have them checked."
            )
        return
    for start in range(0, table.n_rows, CHECKED_ROWS):
        rows = table.take(slice(start, start + CHECKED_ROWS))
        rounded = replace(rows, values=_rounded(rows.values, np.float32))
        leaves, others = model.apply(rows, 1), model.apply(rounded, 1)
        for row, tree in np.argwhere(leaves != others)[:1].tolist():
            column = _parting_column(model.trees[tree], leaves[row, tree], others[row, tree])
            raise ValueError(
                f"In row {start + row} of X, float32 rounds column {schema.name(column)!r} to the "
                "other side of a split. Export with float64."
            )


def _parting_column(tree: Tree, first: int, second: int) -> int:
    """That of the split at which the paths to two leaves part. A parent precedes its children."""
    above = parents(tree.array("left"))
    while first != second:
        first, second = above[max(first, second)], min(first, second)
    return int(tree.array("feature")[first])


def _check_outputs(view: View) -> None:
    """Refuse float32 for predictions beyond its range. It holds any probability well enough."""
    model = view.model
    if view.task.classes is not None:
        return
    typical = [model.baseline] if model.link.is_exponential else model.raw_bounds()
    sizes = np.abs(model.link.inverse(np.array(typical))).max(axis=0)
    for size in sizes[(sizes > LARGEST) | ((sizes > 0) & (sizes < SMALLEST))]:
        raise ValueError(f"float32 cannot hold predictions near {size:.0e}. Export with float64.")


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
