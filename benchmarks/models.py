"""skforest and its peers, set up alike. Any peer but LightGBM may be missing, and is left out."""

import logging
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.plan import Plan
from benchmarks.report import OURS
from benchmarks.tasks import Task

FAMILIES = {"Forest": "RandomForest", "Boosting": "BoostedTrees"}
# By name: the module with the stem of its classes' names, and their parameters.
Entries = dict[str, tuple[str, dict[str, Any]]]


def _built(task: Task, entries: Entries) -> dict[str, Any]:
    built, kind = {}, "Classifier" if task.n_classes else "Regressor"
    for name, (path, parameters) in entries.items():
        if find_spec(path.partition(".")[0]):
            module, _, stem = path.rpartition(".")
            built[name] = getattr(import_module(module), stem + kind)(random_state=0, **parameters)
    return built


def ours(family: str, task: Task, plan: Plan, **parameters: Any) -> Any:
    parameters = {"n_jobs": plan.threads} | parameters | plan.defaults
    return _built(task, {OURS: (f"skforest.{FAMILIES[family]}", parameters)})[OURS]


def quiet(plan: Plan) -> dict[str, Any]:
    """LightGBM's parameters for its defaults."""
    return {"n_jobs": plan.threads, "verbose": -1} | plan.defaults


def lightgbm(task: Task, plan: Plan) -> Any:
    return _built(task, {"": ("lightgbm.LGBM", quiet(plan))})[""]


def as_taken_by(peer: str, task: Task) -> Task:
    if peer == "CatBoost":
        return task.without_missing_levels()
    return task if peer in ("LightGBM", "XGBoost") else task.as_numbers()


def scikit_learn_forests(
    task: Task, plan: Plan, n_trees: int, library: str = "scikit-learn", package: str = "sklearn"
) -> dict[str, Any]:
    parameters = {"n_estimators": plan.trees(n_trees), "n_jobs": plan.threads}
    stems = {f"{library} RF": "RandomForest", f"{library} ET": "ExtraTrees"}
    return _built(task, {n: (f"{package}.ensemble.{s}", parameters) for n, s in stems.items()})


def forests(task: Task, plan: Plan, n_trees: int) -> dict[str, Any]:
    """Every library's fully grown forests. Only scikit-learn's keep a matrix sparse."""
    models = {OURS: ours("Forest", task, plan, n_estimators=n_trees)}
    models |= scikit_learn_forests(task, plan, n_trees)
    if not sparse.issparse(task.X):
        models |= scikit_learn_forests(task, plan, n_trees, "oneDAL", "sklearnex")
        logging.getLogger("sklearnex").setLevel(logging.ERROR)
        if find_spec("ydf"):
            models["YDF"] = YdfForest(task.n_classes, plan.threads, plan.trees(n_trees))
    return models


def default_boosters(task: Task, plan: Plan) -> dict[str, Any]:
    threads = {"thread_count": plan.threads} | plan.defaults
    catboost = {"verbose": 0, "allow_writing_files": False, "cat_features": task.categorical}
    xgboost = {"n_jobs": plan.threads, "enable_categorical": True} | plan.defaults
    entries: Entries = {
        "LightGBM": ("lightgbm.LGBM", quiet(plan)),
        "XGBoost": ("xgboost.XGB", xgboost),
        "CatBoost": ("catboost.CatBoost", threads | catboost),
    }
    if not plan.is_smoke:  # its first fit compiles it
        places = [list(task.X).index(name) for name in task.categorical] or None
        entries["ChimeraBoost"] = "chimeraboost.ChimeraBoost", threads | {"cat_features": places}
    return _built(task, entries)


def equal_boosters(task: Task, plan: Plan, n_rounds: int = 100) -> dict[str, Any]:
    """Depth 6, rate 0.1, 255 bins, every row and column, and one tree for each class."""
    shape, n_rounds = {"learning_rate": 0.1, "max_depth": 6}, plan.trees(n_rounds)
    common = shape | {"n_estimators": n_rounds, "n_jobs": plan.threads}
    own = {"max_bins": 255, "subsample": 1.0, "max_features": 1.0, "early_stopping": False}
    if task.n_classes:
        own["multiclass_strategy"] = "tree_per_class"
    # Left to choose a layout for a sparse matrix, LightGBM spends time building both.
    lightgbm = common | {"num_leaves": 64, "verbose": -1, "force_col_wise": sparse.issparse(task.X)}
    integers = {"use_quantized_grad": True, "num_grad_quant_bins": 16}
    entries: Entries = {
        OURS: ("skforest.BoostedTrees", common | own),
        "LightGBM": ("lightgbm.LGBM", lightgbm),
        "LightGBM int": ("lightgbm.LGBM", lightgbm | integers),
        "XGBoost": ("xgboost.XGB", common | {"max_bin": 255, "enable_categorical": True}),
    }
    if isinstance(task.X, np.ndarray):
        entries["hessboost"] = "hessboost.sklearn.Hessboost", common | {"max_bin": 255}
    most_levels = max((task.X[name].nunique() for name in task.categorical), default=0)
    if not sparse.issparse(task.X) and most_levels <= 255:
        unpruned = {"max_iter": n_rounds, "max_leaf_nodes": None, "early_stopping": False}
        entries["scikit-learn"] = "sklearn.ensemble.HistGradientBoosting", shape | unpruned
    return _built(task, entries)


def in_onedal(lightgbm_model: Any) -> dict[str, Any]:
    """oneDAL's engine with this model, if it is installed."""
    if not find_spec("daal4py"):
        return {}
    return {"oneDAL": import_module("daal4py.mb").convert_model(lightgbm_model.booster_)}


class River:
    """One of river's forests behind scikit-learn's methods, for arrays of numbers."""

    def __init__(self, stem: str, task: Task, n_trees: int) -> None:
        kind = "Classifier" if task.n_classes else "Regressor"
        self.model = getattr(import_module("river.forest"), stem + kind)(n_trees, seed=0)

    def partial_fit(self, X: np.ndarray, y: np.ndarray, classes: Any = None) -> None:
        for row, target in zip(X.tolist(), y.tolist(), strict=True):
            self.model.learn_one(dict(enumerate(row)), target)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.array([self.model.predict_one(dict(enumerate(row))) for row in X.tolist()])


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
