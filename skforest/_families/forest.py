"""The family of random forests."""

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from skforest import _parameters as check
from skforest._data.classification import Classes
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.survival import Survival
from skforest._data.tasks import Regression, Task
from skforest._families.base import Family, Fitting, Grown
from skforest._families.constraints import checked_directions, ordered_directions
from skforest._families.settings import Settings
from skforest._families.training import LocalTraining
from skforest._forest import pilot
from skforest._forest.fit import fit_forest, without_copies
from skforest._forest.learner import ForestLearner
from skforest._forest.out_of_bag import Bagging, out_of_bag
from skforest._forest.settings import ForestSettings
from skforest._limits import MAX_CANDIDATES, MAX_DEPTH, MAX_DRAWS, MAX_MAGNITUDE
from skforest._model.ensemble import Ensemble
from skforest._warnings import warn

AUTO = ("auto",)
CRITERIA: dict[type[Task], tuple[str, ...]] = {
    Classes: ("gini", "entropy", "log_loss"),
    Regression: ("squared_error", "friedman_mse", "poisson"),
    Survival: ("log_rank",),
}
FINISHED_NODE_BYTES = 29  # of a node that no longer grows, without its values


class Forests(Family[ForestSettings]):
    step_name = "tree"
    fixed_after_fit = ("smoothing", "monotonic_cst")
    fixed_in_stream = (
        "n_estimators",
        "criterion",
        "n_candidates",
        "max_features",
        "max_features_per_tree",
    )

    def settings(self, given: Any, task_type: type[Task]) -> Settings[ForestSettings]:
        """The rows are balanced as a whole, and the grower then evens out each bootstrap."""
        settings = super().settings(given, task_type)
        is_balanced = settings.own.balances_bootstraps
        return replace(settings, class_weight="balanced") if is_balanced else settings

    def own_settings(self, given: Any, task_type: type[Task]) -> ForestSettings:
        if task_type is Regression and str(given.criterion) == "absolute_error":
            expected = f"one of {CRITERIA[Regression]}, as a forest's leaves keep sums, not medians"
            advice = "; for those use BoostedTreesRegressor(loss='absolute_error')"
            check.refuse("criterion", given.criterion, expected + advice)
        class_weight = getattr(given, "class_weight", None)
        bootstrap = check.boolean("bootstrap", given.bootstrap, also=AUTO)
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
            min_weight_fraction_leaf=check.real(
                "min_weight_fraction_leaf", given.min_weight_fraction_leaf, 0, 0.5
            ),
            min_impurity_decrease=check.real(
                "min_impurity_decrease", getattr(given, "min_impurity_decrease", 0)
            ),
            ccp_alpha=check.real("ccp_alpha", getattr(given, "ccp_alpha", 0)),
            monotonic_cst=checked_directions(given.monotonic_cst),
            bootstrap=bootstrap,
            balances_bootstraps=(
                isinstance(class_weight, str) and class_weight == "balanced_subsample"
            ),
            max_samples=_checked_max_samples(given.max_samples, bootstrap is True),
            smoothing=check.real("smoothing", given.smoothing, 0, MAX_MAGNITUDE, also=AUTO),
            oob_score=oob_score if callable(oob_score) else check.boolean("oob_score", oob_score),
            cv=check.cv(given.cv),
            n_jobs=check.n_jobs(given.n_jobs),
            verbose=check.verbose(given.verbose),
        )

    def check_rows(self, rows: Rows, settings: ForestSettings, task: Task) -> None:
        if settings.criterion == "poisson" and (least := rows.y.min(initial=0)) < 0:
            raise ValueError(
                f"criterion='poisson' needs targets of at least 0, but y holds {least:g}."
            )

    def fit(self, training: LocalTraining, fitting: Fitting[ForestSettings]) -> Grown:
        rows, task = training.task.forest_rows(training.rows), training.task.for_forest
        seed = fitting.seed
        settings = _within_memory(replace(fitting.settings, cv=training.cv), training)
        settings = with_directions(settings, training.schema, training.task)
        settings = replace(settings, bootstrap=settings.bootstraps(len(rows)))
        warm = fitting.warm.model.copy() if fitting.warm else None
        n_earlier = len(warm.trees) if warm else 0
        check_fit(settings, len(rows), n_earlier)
        learnt = without_copies(rows, settings)
        params = pilot.parameters(learnt, settings, task, seed)
        settings = replace(settings, **params)
        model = fit_forest(learnt, settings, task, seed, warm, reporting_trees(fitting, warm))
        most = settings.max_leaf_nodes
        if most != fitting.settings.max_leaf_nodes and model.trees[-1].n_leaves == most:
            warn(
                f"To keep within max_memory, the trees stopped at {most:,} leaves each. Raise "
                "max_memory, or lower n_estimators or max_leaf_nodes."
            )
        baggings = list(fitting.warm.baggings) if fitting.warm else []
        new = range(n_earlier, len(model.trees))
        baggings.append(Bagging.of(new, seed, settings, rows.table, training.kept))
        scores = _out_of_bag(model, baggings, training, settings) if settings.oob_score else {}
        return Grown(model, {"params_": params, **scores}, settings, baggings)

    def for_replica(self, settings: ForestSettings, n_rows: int) -> ForestSettings:
        if isinstance(settings.max_samples, int) and settings.bootstrap is not True:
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
        return ForestLearner(with_directions(settings, schema, task), task, seed, model)


def with_directions(settings: ForestSettings, schema: Schema, task: Task) -> ForestSettings:
    directions = ordered_directions(settings.monotonic_cst, schema)
    settings = replace(settings, directions=directions if directions and any(directions) else None)
    settings.check_task(task)
    return settings


def _checked_max_samples(value: Any, bootstrap: bool) -> int | float | None:
    if bootstrap and check.is_real(value) and not check.is_integer(value):
        return check.real("max_samples", value, 0, MAX_DRAWS, "right")
    return check.count_or_share("max_samples", value, also=(None,))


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
    keep_rate, bootstrap = settings.keep_rate(n_rows), settings.bootstraps(n_rows)
    if keep_rate > (MAX_DRAWS if bootstrap else 1):
        raise ValueError(
            f"max_samples is {settings.max_samples}, but there are only {n_rows} rows. With "
            f"bootstrap=True it may be up to {MAX_DRAWS} times as many."
        )
    if settings.oob_score and keep_rate == 1 and not bootstrap:
        raise ValueError(
            "oob_score needs rows that a tree does not learn, but with bootstrap=False it learns "
            "all. Leave bootstrap at 'auto', or set max_samples below 1.0."
        )
    if settings.n_estimators < n_earlier:
        raise ValueError(
            f"n_estimators={settings.n_estimators} must be at least the {n_earlier} trees that "
            "the forest has, when warm_start=True."
        )
    if settings.n_estimators == n_earlier:
        warn("Warm-start fitting without increasing n_estimators does not fit new trees.")


def _out_of_bag(
    model: Ensemble, baggings: list[Bagging], training: LocalTraining, settings: ForestSettings
) -> dict[str, Any]:
    """The attributes that `oob_score` asks for. A row that was not predicted has NaN."""
    rows, task = training.rows, training.task
    outputs = out_of_bag(model, baggings, task.forest_rows(rows), settings.n_jobs)
    known = ~np.isnan(outputs[:, 0])
    if not known.all():
        warn("Some inputs do not have OOB scores, as every tree may have learnt them. Add trees.")
    by_row = np.full((len(training.kept), outputs.shape[1]), np.nan)
    by_row[training.kept] = outputs
    true, predicted = task.original(rows.y), task.decode(outputs)
    metric = settings.oob_score if callable(settings.oob_score) else task.score
    score = metric(true[known], predicted[known]) if known.any() else np.nan
    return task.out_of_bag_attributes(by_row) | {"oob_score_": score}
