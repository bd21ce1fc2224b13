"""A model as Treelite's, which its predictor runs and other tools compile."""

from typing import Any

import numpy as np

from skforest._data.schema import Sparsity
from skforest._extras import import_extra
from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT, Tree
from skforest._kernels.predict import shap
from skforest._model.view import View, viewing

MAX_CATEGORY = 2**24  # Treelite takes larger float32 values for unknown categories


def to_treelite(model: Any, *, sparse: bool | None = None) -> Any:
    """Convert a model to Treelite.

    Treelite takes a matrix of numbers, with NaN for missing and times as seconds since 1970 UTC.
    If a column has a list under ``"levels"`` in the result's ``attributes``, give each level as its
    position in that list, and an unknown one as NaN. A number that Treelite's JSON cannot keep,
    such as infinity, is listed as text for `float` to read. Unordered levels that are all whole
    numbers from 0 to 2**24 have no list, and are given as they are. Treelite takes no offsets, so
    it predicts as with an offset of 0.

    Parameters
    ----------
    model : estimator
        A fitted skforest estimator.
    sparse : bool, default=None
        Treelite cannot tell an entry that a sparse matrix lacks from NaN. With True both are 0, so
        that sparse matrices are predicted as by `model`. With False both are missing, which suits
        dense ones. By default it is True if the model learnt from a sparse matrix.

    Returns
    -------
    converted : treelite.Model
        It predicts values or probabilities; for boosted trees on two classes, only the second's.

    Raises
    ------
    ValueError
        For several quantiles, which Treelite cannot sort, and if `sparse` is left to the default
        for a model that learnt a sparse matrix with NaN in it.

    Examples
    --------
    >>> import numpy as np
    >>> import treelite
    >>> from sklearn.datasets import load_diabetes
    >>> from skforest import RandomForestRegressor, to_treelite
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = RandomForestRegressor(10, random_state=0).fit(X, y)
    >>> np.allclose(treelite.gtil.predict(to_treelite(model), X).ravel(), model.predict(X))
    True
    """
    library = import_extra("treelite.model_builder", "treelite")
    with viewing(model) as view:
        if view.model.link.treelite is None:
            raise ValueError(
                "Treelite cannot sort several quantiles, so they could cross. Use to_onnx, or fit "
                "a model for each quantile."
            )
        if view.model.is_averaged and _is_clipped(view):
            raise ValueError(
                "This forest clips its predictions, as some leaves lie beyond their range, and "
                "Treelite cannot. Use to_onnx."
            )
        if sparse is None and view.schema.sparsity == Sparsity.SPARSE_WITH_GAPS:
            raise ValueError(
                "This model learnt a sparse matrix with NaN in it, and Treelite cannot tell those "
                "from absent entries. Pass sparse=False and give Treelite dense rows, or "
                "sparse=True to have NaN read as 0."
            )
        sparse = view.schema.sparsity == Sparsity.SPARSE if sparse is None else sparse
        trees = view.model.trees or [Tree(1)]
        width = view.model.n_outputs if any(tree.n_values > 1 for tree in trees) else 1
        levels = view.schema.levels
        as_given = {
            column: np.array(known, int)
            for column, known in levels.items()
            if _are_codes(known) and column not in view.schema.ranked
        }
        listed = {
            str(view.schema.name(column)): [_for_json(level) for level in known]
            for column, known in levels.items()
            if column not in as_given
        }
        builder = library.ModelBuilder(
            threshold_type="float64",
            leaf_output_type="float64",
            base_scores=view.model.baseline.tolist(),
            attributes={
                "feature_names": view.schema.names,
                "levels": listed,
                "sparse": bool(sparse),
            },
            **_description(library, view, trees, width),
        )
        for tree in trees:
            _add_tree(builder, view, tree, width, as_given, sparse)
    return builder.commit()


def _is_clipped(view: View) -> bool:
    bounds = np.array(view.model.raw_bounds())
    return not np.allclose(view.task.bounded(bounds), bounds, rtol=0, atol=1e-9)


def _for_json(level: Any) -> Any:
    """JSON has no infinity, and Treelite's parser may change the last digit of a long float."""
    if isinstance(level, float) and not (
        1e-7 < abs(level) < 1e15 and float(f"{level:.15g}") == level
    ):
        return repr(level)
    return level


def _are_codes(levels: list[Any]) -> bool:
    return all(not isinstance(v, str) and 0 <= v <= MAX_CATEGORY and v == int(v) for v in levels)


def _description(library: Any, view: View, trees: list[Tree], width: int) -> dict[str, Any]:
    """Treelite's outputs are a grid of targets by classes; -1 stands for all along one side."""
    n_outputs, link = view.model.n_outputs, view.model.link
    outputs = [-1 if width > 1 else tree.first_output for tree in trees]
    zeros = [0] * len(trees)
    if not view.task.is_one_hot or n_outputs == 1:
        task = "kBinaryClf" if link.treelite == "sigmoid" else "kRegressor"
        n_classes, leaf_shape, ids = [1] * n_outputs, (width, 1), (outputs, zeros)
    else:
        task, n_classes, leaf_shape, ids = "kMultiClf", [n_outputs], (1, width), (zeros, outputs)
    metadata = library.Metadata(
        num_feature=view.schema.n_columns,
        task_type=task,
        average_tree_output=False,
        num_target=len(n_classes),
        num_class=n_classes,
        leaf_vector_shape=leaf_shape,
    )
    return {
        "metadata": metadata,
        "tree_annotation": library.TreeAnnotation(len(trees), *ids),
        "postprocessor": library.PostProcessorFunc(link.treelite),
    }


def _add_tree(
    builder: Any, view: View, tree: Tree, width: int, as_given: dict[int, np.ndarray], sparse: bool
) -> None:
    values = np.zeros((tree.n_nodes, width))
    first = tree.first_output if width > 1 else 0
    values[:, first : first + tree.n_values] = tree.weight * tree.array("value")
    fields = [tree.array(name).tolist() for name in ("left", "feature", "threshold", "flags")]
    covers = shap.covers(tree).tolist()
    builder.start_tree()
    for node, (left, column, threshold, flags) in enumerate(zip(*fields, strict=True)):
        builder.start_node(node)
        missing_left = bool(flags & MISSING_LEFT)
        split = {"left_child_key": left, "right_child_key": left + 1}
        if not left:
            builder.leaf(values[node].tolist() if width > 1 else values.item(node))
        elif flags & CATEGORICAL:
            # Listing the side that missing values avoid sends unknown levels their way too.
            codes = view.sides(tree, node, column)[missing_left]
            listed = (as_given[column][codes] if column in as_given else codes).tolist()
            zero_left = (0 in listed) != missing_left
            builder.categorical_test(
                column,
                default_left=zero_left if sparse else missing_left,
                category_list=sorted(listed),
                category_list_right_child=missing_left,
                **split,
            )
        else:
            default_left = threshold >= 0 if sparse else missing_left
            builder.numerical_test(
                column, threshold, default_left=default_left, opname="<=", **split
            )
        builder.sum_hess(covers[node])
        builder.end_node()
    builder.end_tree()
