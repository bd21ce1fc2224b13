"""scikit-learn's forests, extra trees, gradient boosting and histogram gradient boosting."""

import copy
import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skforest._data.classification import Classes, Labels
from skforest._data.libraries import SCIKIT_LEARN
from skforest._data.tasks import Regression, Task
from skforest._import.foreign import Foreign, Levels, Sample, directions, task_and_link
from skforest._import.trees import ForeignTree, Parsed, parse, refuse
from skforest._links import IDENTITY, Link

FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
BOOSTING = ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor
ON_HISTOGRAMS = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
ESTIMATORS = *FORESTS, *BOOSTING, *ON_HISTOGRAMS


def read(model: Any, sample: Sample | None) -> Foreign:
    check_is_fitted(model)
    names = getattr(model, "feature_names_in_", None)
    names = None if names is None else names.tolist()
    is_binned, is_forest = isinstance(model, ON_HISTOGRAMS), isinstance(model, FORESTS)
    if not (is_forest or isinstance(model.loss, str)):
        refuse("its loss is an object, so it is not known what its scores mean")
    parsed = parse(partial(_load, model), rounds_to_float32=not is_binned)
    levels = _levels(model, parsed, sample) if is_binned else {}
    parameters: dict[str, Any] = {
        "monotonic_cst": directions(getattr(model, "monotonic_cst", None), names)
    }
    link: Link = IDENTITY
    if is_forest:
        task = _forest_task(model, parsed)
        parameters["n_estimators"] = len(parsed.trees)
    else:
        loss = parameters["loss"] = "log_loss" if is_classifier(model) else model.loss
        if loss == "quantile":
            parameters["quantile"] = model.quantile if is_binned else model.alpha
        parsed.scale(2 if model.loss == "exponential" else 1)  # its scores are half the log odds
        n_outputs = len(parsed.baseline)
        task, link = task_and_link(model, loss, n_outputs, is_softmax=n_outputs > 1)
    return Foreign(
        SCIKIT_LEARN,
        parsed,
        task,
        link,
        partial(_predict, model, levels),
        names,
        levels,
        parameters,
        n_rows=parsed.trees[0].cover[0] if is_binned else _count_rows(model),
        rounds_to_float32=not is_binned,
        is_forest=is_forest,
        takes_nan=get_tags(model).input_tags.allow_nan,
        impurities=[_impurity(tree.tree_) for tree in model.estimators_] if is_forest else [],
    )


def _load(model: Any, treelite: Any) -> Any:
    if not isinstance(model, ON_HISTOGRAMS):
        # Treelite reads `n_estimators` trees, even if the fit stopped early.
        model = copy.copy(model).set_params(n_estimators=len(model.estimators_))
    elif model.is_categorical_ is not None:
        model = _on_codes(model)
    return treelite.sklearn.import_model(model)


def _on_codes(model: Any) -> Any:
    """A copy of histogram boosting with the same trees, whose categories are their own codes.

    Treelite reads only categories that are integers. A warm start that adds no round keeps the
    trees, and takes its categories from the new rows.
    """
    n_rows = max(model.max_bins, model.n_trees_per_iteration_)
    codes = np.tile(np.arange(n_rows)[:, None] % model.max_bins, model.n_features_in_)
    y = np.resize(getattr(model, "classes_", 1.0), n_rows)
    twin = copy.deepcopy(model).set_params(
        warm_start=True,
        max_iter=model.n_iter_,
        early_stopping=False,
        categorical_features=model.is_categorical_,
        monotonic_cst=None,
        verbose=0,
    )
    return twin.fit(codes, y)


def _predict(model: Any, levels: dict[int, Levels], rows: np.ndarray) -> np.ndarray:
    """For rows that have codes in place of categories."""
    cells = rows.astype(object) if levels else rows
    for column, known in levels.items():
        codes = np.nan_to_num(rows[:, column], nan=-1).astype(int)
        cells[:, column] = np.array([*known.values, np.nan], object)[codes]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        found = model.predict_proba(cells) if is_classifier(model) else model.predict(cells)
    return np.column_stack([label[:, 1] for label in found]) if isinstance(found, list) else found


def _count_rows(model: Any) -> float:
    """A bootstrap sample has its repeats as weights."""
    tree = np.ravel(np.array(model.estimators_, object))[0].tree_
    is_bagged = getattr(model, "bootstrap", False)
    return (tree.weighted_n_node_samples if is_bagged else tree.n_node_samples)[0]


def _forest_task(model: Any, parsed: Parsed) -> Task:
    """It also gives the trees the values and gains of our forests."""
    task: Task = Regression(model.n_outputs_)
    if is_classifier(model) and model.n_outputs_ == 1:
        task = Classes.learn(model.classes_)
    elif is_classifier(model):
        if any(classes.tolist() != [0, 1] for classes in model.classes_):
            refuse("it has several targets, and they are not all labels of 0 and 1")
        task = Labels(model.n_outputs_)
        for tree in parsed.trees:
            tree.value = tree.value[:, 1::2]
    for tree in parsed.trees:
        tree.gain = _fall_in_squared_error(tree)
    return task


def _fall_in_squared_error(tree: ForeignTree) -> np.ndarray:
    splits, gain = np.flatnonzero(tree.left), np.zeros(len(tree.left))
    for child in (tree.left[splits], tree.left[splits] + 1):
        moves = np.square(tree.value[child] - tree.value[splits]).sum(axis=1)
        gain[splits] += tree.cover[child] * moves
    return gain.clip(max=np.finfo(np.float32).max)


def _impurity(tree: Any) -> float:
    is_leaf = tree.children_left < 0
    mean = np.average(tree.impurity[is_leaf], weights=tree.weighted_n_node_samples[is_leaf])
    return max(0.0, float(mean) * tree.n_outputs)


def _levels(model: Any, parsed: Parsed, sample: Sample | None) -> dict[int, Levels]:
    """Histogram boosting has no public list of its categories, and its splits list only some.

    One that it has learnt goes right where it is not listed, but an unknown one counts as missing.
    So only all the rows that it learnt can tell the two apart.
    """
    if model.is_categorical_ is None:
        return {}
    if sample is None or sample.n_rows < parsed.trees[0].cover[0]:
        refuse(
            "histogram boosting does not list its categories. Pass all the rows that it learnt, "
            "as from_model(model, X=X)"
        )
    columns = np.flatnonzero(model.is_categorical_).tolist()
    levels = {column: Levels.by_position(sample.distinct(column)) for column in columns}
    for column, codes in parsed.listed().items():
        if max(codes, default=-1) >= len(levels[column].values):
            raise ValueError(f"Column {column} of X has fewer categories than the model learnt.")
    return levels
