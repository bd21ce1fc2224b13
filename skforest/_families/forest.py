"""The family of random forests."""

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from skforest import _parameters as check
from skforest._data.schema import Schema
from skforest._data.survival import Survival
from skforest._data.tasks import Classes, Regression, Task
from skforest._families.base import Family, Fitting, Grown
from skforest._families.training import LocalTraining
from skforest._forest import pilot
from skforest._forest.fit import fit_forest, out_of_bag
from skforest._forest.learner import ForestLearner
from skforest._forest.settings import ForestSettings
from skforest._limits import MAX_CANDIDATES, MAX_DEPTH, MAX_MAGNITUDE
from skforest._model.ensemble import Ensemble
from skforest._warnings import warn

AUTO = ("auto",)
CRITERIA: dict[type[Task], tuple[str, ...]] = {
    Classes: ("gini", "entropy", "log_loss"),
    Regression: ("squared_error",),
    Survival: ("log_rank",),
}
FINISHED_NODE_BYTES = 29  # of a node that no longer grows, without its values


class Forests(Family[ForestSettings]):
    step_name = "tree"
    averages = True
    fixed_after_fit = ("smoothing",)
    fixed_in_stream = (
        "n_estimators",
        "criterion",
        "n_candidates",
        "max_features",
        "max_features_per_tree",
    )

    def own_settings(self, given: Any, task_type: type[Task]) -> ForestSettings:
        oob_score, criteria = given.oob_score, CRITERIA[task_type]
        return ForestSettings(
            n_estimators=check.integer("n_estimators", given.n_estimators, 1),
            criterion=check.choice("criterion", getattr(given, "criterion", criteria[0]), criteria),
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
            max_fertile_nodes=check.integer(
                "max_fertile_nodes", given.max_fertile_nodes, 1, also=AUTO
            ),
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

    def fit(self, training: LocalTraining, fitting: Fitting[ForestSettings]) -> Grown:
        rows, task = training.task.forest_rows(training.rows), training.task.for_forest
        seed = fitting.seed
        settings = _within_memory(replace(fitting.settings, cv=training.cv), training)
        warm = fitting.warm.model.copy() if fitting.warm else None
        check_fit(settings, len(rows), len(warm.trees) if warm else 0)
        params = pilot.parameters(rows, settings, task, seed)
        settings = replace(settings, **params)
        model = fit_forest(rows, settings, task, seed, warm, reporting_trees(fitting, warm))
        most = settings.max_leaf_nodes
        if most != fitting.settings.max_leaf_nodes and model.trees[-1].n_leaves == most:
            warn(
                f"To keep within max_memory, the trees stopped at {most:,} leaves each. Raise "
                "max_memory, or lower n_estimators or max_leaf_nodes."
            )
        scores = _out_of_bag(model, training, settings, seed) if settings.oob_score else {}
        return Grown(model, {"params_": params, **scores}, settings)

    def for_replica(self, settings: ForestSettings, n_rows: int) -> ForestSettings:
        if isinstance(settings.max_samples, int):
            settings = replace(settings, max_samples=min(settings.max_samples, n_rows))
        return replace(settings, oob_score=False, verbose=0)

    def learner(
        self,
        settings: ForestSettings,
        schema: Schema,
        task: Task,
        seed: int,
        model: Ensemble | None,
    ) -> ForestLearner:
        return ForestLearner(settings, task, seed, model)


def reporting_trees(fitting: Fitting[ForestSettings], warm: Ensemble | None) -> Any:
    """`on_step`, as `fit_forest` takes it."""
    if (on_step := fitting.on_step) is None:
        return None
    numbers = count(len(warm.trees) + 1 if warm else 1)
    return lambda so_far: on_step(next(numbers), lambda: Grown(so_far()))


def _within_memory(settings: ForestSettings, training: LocalTraining) -> ForestSettings:
    """The settings, with no more leaves than a fit from disk has room for."""
    if training.tree_bytes is None:
        return settings
    n_values = training.task.for_forest.n_values
    leaf_bytes = 2 * (FINISHED_NODE_BYTES + 8 * n_values)  # with the split above it
    most = training.tree_bytes // (settings.n_estimators * leaf_bytes)
    if most < 2:
        raise ValueError(f"max_memory is too low for {settings.n_estimators} trees.")
    if most >= min(settings.max_leaf_nodes or training.n_rows, training.n_rows):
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
        warn("Warm-start fitting without increasing n_estimators does not fit new trees.")


def _out_of_bag(
    model: Ensemble, training: LocalTraining, settings: ForestSettings, seed: int
) -> dict[str, Any]:
    """The attributes that `oob_score` asks for. A row that was not predicted has NaN."""
    rows, task = training.rows, training.task
    outputs = out_of_bag(model, task.forest_rows(rows), settings, task.for_forest, seed)
    known = ~np.isnan(outputs[:, 0])
    if not known.all():
        warn("Some rows were learnt by every tree and have no OOB score. Use more trees.")
    by_row = np.full((len(training.kept), outputs.shape[1]), np.nan)
    by_row[training.kept] = outputs
    true, predicted = task.original(rows.y), task.decode(outputs)
    metric = settings.oob_score if callable(settings.oob_score) else task.score
    score = metric(true[known], predicted[known]) if known.any() else np.nan
    return task.out_of_bag_attributes(by_row) | {"oob_score_": score}
