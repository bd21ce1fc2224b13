"""From another library's model to our schema, task and trees."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from skforest import _limits
from skforest._data import labels as labelling
from skforest._data.cells import Kind, typed
from skforest._data.levels import Vocabulary
from skforest._data.libraries import names_in
from skforest._data.schema import Schema
from skforest._data.tasks import Task
from skforest._import import lightgbm, scikit_learn, xgboost
from skforest._import.foreign import Foreign, Sample
from skforest._import.probes import check
from skforest._import.trees import refuse
from skforest._kernels.common.tree import Tree
from skforest._links import LOGIT, SOFTMAX
from skforest._model.editing import rebuilt
from skforest._model.ensemble import Ensemble

# By the package and the name of a base class, since these libraries may not be installed.
READERS = {
    ("lightgbm", "Booster"): lightgbm.read,
    ("lightgbm", "LGBMModel"): lightgbm.read,
    ("xgboost", "Booster"): xgboost.read,
    ("xgboost", "XGBModel"): xgboost.read,
}


@dataclass(frozen=True)
class Imported:
    schema: Schema
    task: Task
    model: Ensemble
    parameters: dict[str, Any]  # that differ from the estimator's defaults
    n_rows: int


def convert(source: Any, X: Any = None) -> Imported:
    """A model that is known to predict as `source` does, or else a ValueError."""
    read, sample = _reader(source), None if X is None else Sample(X)
    if sample and hasattr(source, "n_features_in_"):
        sample.check_width(source.n_features_in_)
    foreign = read(source, sample)
    model = _ensemble(foreign)
    check(foreign, model)
    schema = _schema(foreign, sample)
    parameters = _parameters(source, foreign, model, schema)
    return Imported(schema, foreign.task, model, parameters, round(min(foreign.n_rows, 2**53)))


def _reader(source: Any) -> Callable[[Any, Sample | None], Foreign]:
    if isinstance(source, scikit_learn.ESTIMATORS):
        return scikit_learn.read
    for base in type(source).__mro__:
        if read := READERS.get((base.__module__.partition(".")[0], base.__name__)):
            return read
    raise TypeError(
        "Expected a model of LightGBM or XGBoost, or one of scikit-learn's forests or gradient "
        f"boosting estimators, but got {type(source).__name__}. Of a Pipeline pass the last step, "
        "of a search its best_estimator_, and load a file with its own library."
    )


def _ensemble(foreign: Foreign) -> Ensemble:
    parsed, link = foreign.parsed, foreign.link
    codes = {
        column: {number: code for code, number in enumerate(levels.numbers)}
        for column, levels in foreign.levels.items()
    }
    trees, baseline = [tree.as_tree(codes) for tree in parsed.trees], parsed.baseline
    if foreign.is_forest:
        for tree, impurity in zip(trees, foreign.impurities, strict=True):
            tree.impurity = impurity
        return Ensemble.mean_of(trees)
    if link == SOFTMAX and len(baseline) == 2:  # two classes have one score here
        return Ensemble(np.diff(baseline), LOGIT, map(_as_log_odds, trees))
    by_output: dict[int, list[Tree]] = {}  # XGBoost's forests have several for each in a round
    for tree in trees:
        by_output.setdefault(tree.first_output, []).append(tree)
    return Ensemble(baseline, link, chain.from_iterable(zip(*by_output.values(), strict=True)))


def _as_log_odds(tree: Tree) -> Tree:
    signs = np.array([-1.0, 1.0])[tree.first_output : tree.first_output + tree.n_values]
    odds = rebuilt(tree, value=tree.array("value") @ signs[:, None])
    odds.first_output = 0
    return odds


def _schema(foreign: Foreign, sample: Sample | None) -> Schema:
    n_columns = foreign.parsed.n_columns
    labels = _labels(foreign, sample)
    kinds, vocabularies = np.full(n_columns, Kind.NUMBER, np.uint8), {}
    for column, levels in foreign.levels.items():
        if len(levels.values) > _limits.MAX_LEVELS:
            refuse(f"column {column} has more levels than the limit, {_limits.MAX_LEVELS:,}")
        cells = typed(levels.values, labels[column] if labels else column).coded()
        known: list[Any] = [*(cells.levels or ()), None]
        vocabularies[column] = Vocabulary.of([known[at] for at in cells.values], doubted=True)
        kinds[column] = cells.kind if levels.values else Kind.EMPTY
        if vocabularies[column].size != len(levels.values) or None in vocabularies[column]:
            refuse(f"column {column} has categories that skforest takes for one, or for missing")
    # What the source learnt is not known. If it rounds to float32 itself, that does not matter.
    needs_float64 = np.full(n_columns, not foreign.rounds_to_float32)
    needs_float64[list(vocabularies)] = False
    return Schema(
        labels, kinds, vocabularies, True, needs_float64=needs_float64, library=foreign.library
    )


def _labels(foreign: Foreign, sample: Sample | None) -> list[Any] | None:
    """The sample's, if the source's names are what it makes of those."""
    names = foreign.names
    if sample:
        sample.check_width(foreign.parsed.n_columns)
    if names and sample and (labels := labelling.kept(sample.labels)):
        if (found := names_in(foreign.library, labels)) != names:
            labelling.refuse_other(list(found), list(names))
        return labels
    # A frame that was made of an array has positions for labels, which the libraries turn to text.
    return None if names == [str(column) for column in range(len(names or ()))] else names


def _parameters(source: Any, foreign: Foreign, model: Ensemble, schema: Schema) -> dict[str, Any]:
    parameters = {name: value for name, value in foreign.parameters.items() if value is not None}
    if parameters.get("tweedie_power") == 1:
        parameters["loss"] = "poisson"
        del parameters["tweedie_power"]
    directions = parameters.pop("monotonic_cst", None)
    # Constraints on the scores of several classes, or on levels, have no counterpart here.
    if directions and model.link != SOFTMAX and not any(directions[c] for c in foreign.levels):
        parameters["monotonic_cst"] = directions
    if any(schema.kinds[column] != Kind.TEXT for column in foreign.levels):
        parameters["categorical_features"] = [c in foreign.levels for c in range(schema.n_columns)]
    class_weight = getattr(source, "class_weight", None)
    if foreign.task.is_one_hot and class_weight is not None:
        is_listed = isinstance(class_weight, Mapping)
        parameters["class_weight"] = dict(class_weight) if is_listed else "balanced"
    return parameters
