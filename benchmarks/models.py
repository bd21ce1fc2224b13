"""skforest and its peers, set up alike. A peer that is not installed is left out."""

import logging
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.tasks import Task

OURS = "skforest"
FAMILIES = {"forest": "RandomForest", "boosting": "BoostedTrees"}
# A name, a module, the stem of its classes' names, and their parameters.
Entry = tuple[str, str, str, dict[str, Any]]


def _build(task: Task, module: str, stem: str, parameters: dict[str, Any]) -> Any:
    name = stem + ("Classifier" if task.n_classes else "Regressor")
    return getattr(import_module(module), name)(**{"random_state": 0, **parameters})


def _installed(task: Task, entries: list[Entry]) -> dict[str, Any]:
    return {
        name: _build(task, module, stem, parameters)
        for name, module, stem, parameters in entries
        if find_spec(module.partition(".")[0])
    }


def ours(family: str, task: Task, threads: int, **parameters: Any) -> Any:
    return _build(task, "skforest", FAMILIES[family], {"n_jobs": threads, **parameters})


def scikit_learn_forests(task: Task, threads: int, n_trees: int) -> dict[str, Any]:
    return _installed(task, _forest_pair("scikit-learn", "sklearn", threads, n_trees))


def forests(task: Task, threads: int, n_trees: int) -> dict[str, Any]:
    """Every library's fully grown forests. Only scikit-learn's keep a matrix sparse."""
    models = {OURS: ours("forest", task, threads, n_estimators=n_trees)}
    models |= scikit_learn_forests(task, threads, n_trees)
    if not sparse.issparse(task.X):
        models |= _installed(task, _forest_pair("oneDAL", "sklearnex", threads, n_trees))
        logging.getLogger("sklearnex").setLevel(logging.ERROR)
        if find_spec("ydf"):
            models["YDF"] = YdfForest(task.n_classes, threads, n_trees)
    return models


def _forest_pair(library: str, package: str, threads: int, n_trees: int) -> list[Entry]:
    parameters = {"n_estimators": n_trees, "n_jobs": threads}
    return [
        (f"{library} RF", f"{package}.ensemble", "RandomForest", parameters),
        (f"{library} ET", f"{package}.ensemble", "ExtraTrees", parameters),
    ]


def default_boosters(task: Task, threads: int, **parameters: Any) -> dict[str, Any]:
    catboost = {"thread_count": threads, "verbose": 0, "allow_writing_files": False}
    entries: list[Entry] = [
        (OURS, "skforest", "BoostedTrees", {"n_jobs": threads}),
        ("LightGBM", "lightgbm", "LGBM", {"n_jobs": threads, "verbose": -1}),
        ("XGBoost", "xgboost", "XGB", {"n_jobs": threads, "enable_categorical": True}),
        ("CatBoost", "catboost", "CatBoost", catboost | {"cat_features": task.categorical}),
    ]
    return _installed(task, [(*entry[:3], entry[3] | parameters) for entry in entries])


def equal_boosters(task: Task, threads: int, n_rounds: int) -> dict[str, Any]:
    """Depth 6, rate 0.1, 255 bins, every row and column, and one tree for each class."""
    shape = {"learning_rate": 0.1, "max_depth": 6}
    common = shape | {"n_estimators": n_rounds, "n_jobs": threads}
    our_own = {"max_bins": 255, "subsample": 1.0, "max_features": 1.0, "early_stopping": False}
    if task.n_classes:
        our_own["multiclass_strategy"] = "tree_per_class"
    # Left to choose a layout for a sparse matrix, LightGBM spends time building both.
    lightgbm = common | {"num_leaves": 64, "verbose": -1, "force_col_wise": sparse.issparse(task.X)}
    integers = {"use_quantized_grad": True, "num_grad_quant_bins": 16}
    entries: list[Entry] = [
        (OURS, "skforest", "BoostedTrees", common | our_own),
        ("LightGBM", "lightgbm", "LGBM", lightgbm),
        ("LightGBM int", "lightgbm", "LGBM", lightgbm | integers),
        ("XGBoost", "xgboost", "XGB", common | {"max_bin": 255, "enable_categorical": True}),
    ]
    most_levels = max((task.X[name].nunique() for name in task.categorical), default=0)
    if not sparse.issparse(task.X) and most_levels <= 255:
        unpruned = {"max_iter": n_rounds, "max_leaf_nodes": None, "early_stopping": False}
        entries += [("scikit-learn", "sklearn.ensemble", "HistGradientBoosting", shape | unpruned)]
    return _installed(task, entries)


def river_forests(task: Task, n_trees: int) -> dict[str, Any]:
    if not find_spec("river"):
        return {}
    forest, kind = import_module("river.forest"), "Classifier" if task.n_classes else "Regressor"
    return {
        f"river {stem}": getattr(forest, stem + kind)(n_trees, seed=0) for stem in ("ARF", "AMF")
    }


class YdfForest:
    """YDF's random forest behind scikit-learn's methods, for arrays of numbers."""

    def __init__(self, n_classes: int, threads: int, n_trees: int) -> None:
        ydf = import_module("ydf")
        ydf.verbose(0)
        self.threads = threads
        self.learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.CLASSIFICATION if n_classes else ydf.Task.REGRESSION,
            num_trees=n_trees,
            num_threads=threads,
            max_depth=-1,
            min_examples=1,
            winner_take_all=False,
            compute_oob_performances=False,
        )

    def fit(self, X: np.ndarray, y: np.ndarray) -> "YdfForest":
        self.model = self.learner.train({"X": X, "y": y})
        return self

    @property
    def classes_(self) -> list[int]:
        return [int(label) for label in self.model.label_classes()]

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.model.predict({"X": X}, num_threads=self.threads)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        outputs = self.predict(X)
        return outputs if outputs.ndim == 2 else np.column_stack([1 - outputs, outputs])
