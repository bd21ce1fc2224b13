"""The random forests: parameters and scikit-learn's conventions.

Saved models name this module, so the classes stay in it.
"""

import warnings
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from skforest import _parameters as check
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.tasks import Task, flat
from skforest._estimators import forest_docs as docs
from skforest._estimators.base import Fitting
from skforest._estimators.streaming import TreeEnsemble
from skforest._estimators.tasks import TreeClassifier, TreeRegressor
from skforest._forest import pilot
from skforest._forest.fit import fit_forest, out_of_bag
from skforest._forest.learner import ForestLearner
from skforest._forest.settings import ForestSettings
from skforest._limits import MAX_CANDIDATES, MAX_DEPTH, MAX_MAGNITUDE
from skforest._model.ensemble import Ensemble

AUTO = ("auto",)
NODE_BYTES = 29  # of a node that no longer grows, without its values


def _checked_settings(given: Any, criteria: tuple[str, ...]) -> ForestSettings:
    oob_score = given.oob_score
    return ForestSettings(
        n_estimators=check.integer("n_estimators", given.n_estimators, 1),
        criterion=check.choice("criterion", given.criterion, criteria),
        n_candidates=check.integer(
            "n_candidates", given.n_candidates, 1, MAX_CANDIDATES, also=AUTO
        ),
        max_features=check.count_or_share(
            "max_features", given.max_features, also=("sqrt", "log2", None)
        ),
        max_features_per_tree=check.count_or_share(
            "max_features_per_tree", given.max_features_per_tree
        ),
        max_depth=check.integer("max_depth", given.max_depth, 1, MAX_DEPTH, also=(None,)),
        max_leaf_nodes=check.integer("max_leaf_nodes", given.max_leaf_nodes, 2, also=(None,)),
        max_fertile_nodes=check.integer("max_fertile_nodes", given.max_fertile_nodes, 1, also=AUTO),
        min_samples_split=check.count_or_share(
            "min_samples_split", given.min_samples_split, 2, also=AUTO
        ),
        min_samples_leaf=check.count_or_share("min_samples_leaf", given.min_samples_leaf),
        split_after_samples=check.integer("split_after_samples", given.split_after_samples, 2),
        bootstrap=check.boolean("bootstrap", given.bootstrap),
        max_samples=check.count_or_share("max_samples", given.max_samples, also=(None,)),
        smoothing=check.real("smoothing", given.smoothing, 0, MAX_MAGNITUDE, also=AUTO),
        oob_score=oob_score if callable(oob_score) else check.boolean("oob_score", oob_score),
        cv=check.cv(given.cv),
        n_jobs=check.n_jobs(given.n_jobs),
        verbose=check.verbose(given.verbose),
    )


class RandomForest(TreeEnsemble):
    _criteria: ClassVar[tuple[str, ...]]
    _fixed_after_fit = ("smoothing",)
    _fixed_in_stream = (
        "n_estimators",
        "criterion",
        "n_candidates",
        "max_features",
        "max_features_per_tree",
    )

    @classmethod
    def _settings(cls, given: Any) -> ForestSettings:
        return _checked_settings(given, cls._criteria)

    def _fit_model(self, rows: Rows, fitting: Fitting) -> tuple[Ensemble, dict[str, Any]]:
        settings = _within_memory(fitting, len(rows))
        check_fit(settings, len(rows), len(fitting.warm.trees) if fitting.warm else 0)
        params = pilot.parameters(rows, settings, fitting.task, fitting.seed)
        settings = replace(settings, **params)
        on_tree = fitting.on_step and partial(fitting.on_step, "tree")
        model = fit_forest(rows, settings, fitting.task, fitting.seed, fitting.warm, on_tree)
        most = settings.max_leaf_nodes
        if most != fitting.settings.max_leaf_nodes and model.trees[-1].n_leaves == most:
            warnings.warn(
                f"To keep within max_memory, the trees stopped at {most:,} leaves each. Raise "
                "max_memory, or lower n_estimators or max_leaf_nodes.",
                stacklevel=6,
            )
        scores = _out_of_bag(model, rows, fitting) if settings.oob_score else {}
        return model, {"params_": params, **scores}

    def _refit(self, rows: Rows, fitting: Fitting) -> Ensemble:
        settings = _within_memory(fitting, len(rows))
        if isinstance(settings.max_samples, int):
            settings = replace(settings, max_samples=min(settings.max_samples, len(rows)))
        return fit_forest(rows, settings, fitting.task, fitting.seed, None)

    def _learner(
        self,
        settings: ForestSettings,
        schema: Schema,
        task: Task,
        seed: int,
        model: Ensemble | None,
    ) -> ForestLearner:
        return ForestLearner(settings, task, seed, model)

    def _by_tree(self, name: str) -> np.ndarray:
        model = self._model
        with model.lock:
            return np.array([getattr(tree, name) for tree in model.trees])

    @property
    def n_nodes_(self) -> np.ndarray:
        """Each tree's number of nodes."""
        return self._by_tree("n_nodes")

    @property
    def n_leaves_(self) -> np.ndarray:
        """Each tree's number of leaves."""
        return self._by_tree("n_leaves")

    @property
    def depth_(self) -> np.ndarray:
        """Each tree's most splits from the root to a leaf."""
        return self._by_tree("depth")

    @property
    def impurity_(self) -> np.ndarray:
        """The weighted mean impurity of each tree's leaves, by `criterion`."""
        return self._by_tree("impurity")


def _within_memory(fitting: Fitting, n_rows: int) -> ForestSettings:
    """The settings, with no more leaves than a fit from disk has room for."""
    settings = fitting.settings
    if fitting.tree_bytes is None:
        return settings
    leaf_bytes = 2 * (NODE_BYTES + 8 * fitting.task.n_values)  # with the split above it
    most = fitting.tree_bytes // (settings.n_estimators * leaf_bytes)
    if most < 2:
        raise ValueError(f"max_memory is too low for {settings.n_estimators} trees.")
    if most >= min(settings.max_leaf_nodes or n_rows, n_rows):
        return settings
    return replace(settings, max_leaf_nodes=most)


def check_fit(settings: ForestSettings, n_rows: int, n_earlier: int) -> None:
    share = settings.max_samples or 1.0
    if isinstance(share, int) and share > n_rows:
        raise ValueError(f"max_samples is {share}, but there are only {n_rows} rows.")
    keeps_all = share == (n_rows if isinstance(share, int) else 1)
    if settings.oob_score and keeps_all and not settings.bootstrap:
        raise ValueError(
            "oob_score needs rows that a tree does not learn. Set max_samples below 1.0, or "
            "bootstrap=True."
        )
    if settings.n_estimators < n_earlier:
        raise ValueError(
            f"n_estimators={settings.n_estimators} must be at least the {n_earlier} trees that "
            "the forest has, when warm_start=True."
        )
    if settings.n_estimators == n_earlier:
        message = "Warm-start fitting without increasing n_estimators does not fit new trees."
        warnings.warn(message, UserWarning, stacklevel=5)


def _out_of_bag(model: Ensemble, rows: Rows, fitting: Fitting) -> dict[str, Any]:
    """The attributes that `oob_score` asks for. A row that was not predicted has NaN."""
    settings, task = fitting.settings, fitting.task
    outputs = out_of_bag(model, rows, settings, task, fitting.seed)
    known = ~np.isnan(outputs[:, 0])
    if not known.all():
        message = "Some rows were learnt by every tree and have no OOB score. Use more trees."
        warnings.warn(message, UserWarning, stacklevel=5)
    by_row = np.full((len(fitting.kept), outputs.shape[1]), np.nan)
    by_row[fitting.kept] = outputs
    if task.classes is None:
        name, metric, by_row = "oob_prediction_", r2_score, flat(by_row)
    else:
        name, metric = "oob_decision_function_", accuracy_score
    true, predicted = task.original(rows.y), task.decode(outputs)
    metric = settings.oob_score if callable(settings.oob_score) else metric
    score = metric(true[known], predicted[known]) if known.any() else np.nan
    return {name: by_row, "oob_score_": score}


class RandomForestClassifier(TreeClassifier, RandomForest):
    __doc__ = docs.CLASSIFIER
    _criteria = ("gini", "entropy", "log_loss")

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        n_candidates: int | str = "auto",
        max_features: float | str | None = None,
        max_features_per_tree: float = 1.0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = 100_000,
        max_fertile_nodes: int | str = "auto",
        min_samples_split: float | str = "auto",
        min_samples_leaf: float = 1,
        split_after_samples: int = 250,
        smoothing: float | str = "auto",
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
        warm_start: bool = False,
        cv: Any = "auto",
        max_memory: int | str = "1GB",
        replay_size: int | str = "auto",
        half_life: float | timedelta | str | None = None,
        label_delay: int | timedelta = 0,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.n_candidates = n_candidates
        self.max_features = max_features
        self.max_features_per_tree = max_features_per_tree
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.max_fertile_nodes = max_fertile_nodes
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.split_after_samples = split_after_samples
        self.smoothing = smoothing
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.cv = cv
        self.max_memory = max_memory
        self.replay_size = replay_size
        self.half_life = half_life
        self.label_delay = label_delay
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose


class RandomForestRegressor(TreeRegressor, RandomForest):
    __doc__ = docs.REGRESSOR
    _criteria = ("squared_error",)

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        n_candidates: int | str = "auto",
        max_features: float | str | None = None,
        max_features_per_tree: float = 1.0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = 100_000,
        max_fertile_nodes: int | str = "auto",
        min_samples_split: float | str = "auto",
        min_samples_leaf: float = 1,
        split_after_samples: int = 250,
        smoothing: float | str = "auto",
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        coverage: float | None = None,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        cv: Any = "auto",
        max_memory: int | str = "1GB",
        replay_size: int | str = "auto",
        half_life: float | timedelta | str | None = None,
        label_delay: int | timedelta = 0,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.n_candidates = n_candidates
        self.max_features = max_features
        self.max_features_per_tree = max_features_per_tree
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.max_fertile_nodes = max_fertile_nodes
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.split_after_samples = split_after_samples
        self.smoothing = smoothing
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.coverage = coverage
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.cv = cv
        self.max_memory = max_memory
        self.replay_size = replay_size
        self.half_life = half_life
        self.label_delay = label_delay
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
