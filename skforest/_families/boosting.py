"""The family of boosted trees."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from skforest._boosting import fitting as boosting
from skforest._boosting.learner import BoostingLearner
from skforest._boosting.local import LocalShard
from skforest._boosting.settings import Settings
from skforest._boosting.shard import Shard
from skforest._boosting.stopping import Round, Scorer
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.tasks import Task
from skforest._families.base import Family, Fitting, Grown
from skforest._families.boosting_parameters import checked_settings, with_columns
from skforest._families.scoring import EstimatorScorer
from skforest._families.training import LocalTraining
from skforest._losses.choice import LOSSES, loss_for
from skforest._model.ensemble import Ensemble
from skforest._stream.settings import StreamSettings
from skforest._warnings import warn


class Boosting(Family[Settings]):
    step_name = "round"
    fixed_after_fit = ("loss", "quantile", "tweedie_power", "monotonic_cst", "interaction_cst")
    # Boosted trees are small, and gain more from rows. They are all regrown at once and then age
    # together, where a forest's take turns, so they are regrown more often.
    stream = StreamSettings(tree_share=0.3, growth=4 / 3)

    def own_settings(self, given: Any, task_type: type[Task]) -> Settings:
        return checked_settings(given, list(LOSSES[task_type]))

    def check_rows(self, rows: Rows, settings: Settings, task: Task) -> None:
        loss_for(task, settings).check_rows(rows)

    def n_predicted(self, settings: Settings, task: Task) -> int:
        return loss_for(task, settings).n_outputs

    def fit(self, training: LocalTraining, fitting: Fitting[Settings]) -> Grown:
        settings, rows, validation = fitting.settings, training.rows, training.validation
        loss = loss_for(training.task, settings)
        shard = LocalShard(rows, loss.resolved(rows), settings.n_jobs, validation=validation)
        scorer = None if settings.scoring == "loss" else EstimatorScorer(training, fitting, shard)
        return boost(shard, training.schema, fitting, training.cv, scorer)

    def for_replica(self, settings: Settings, n_rows: int) -> Settings:
        """Where the rounds are settled, no held-out score may end them."""
        stops = settings.early_stopping if settings.n_estimators == "auto" else False
        return replace(settings, early_stopping=stops, scoring="loss", verbose=0)

    def learner(
        self, settings: Settings, schema: Schema, task: Task, seed: int, model: Ensemble | None
    ) -> BoostingLearner:
        return BoostingLearner(with_columns(settings, schema), task, seed, model)


def boost(
    shard: Shard,
    schema: Schema,
    fitting: Fitting[Settings],
    cv: Any = "auto",
    scorer: Scorer | None = None,
) -> Grown:
    """The fit, for rows that are here or on a cluster."""
    given, warm = fitting.settings, fitting.warm.model.copy() if fitting.warm else None
    n_earlier = warm.n_rounds if warm else 0
    if given.n_estimators != "auto" and given.n_estimators < n_earlier:
        raise ValueError(
            f"n_estimators={given.n_estimators} must be at least the {n_earlier} rounds "
            "that the model has, when warm_start=True."
        )
    settings = replace(with_columns(given, schema), cv=cv)
    boosted = boosting.fit(shard, settings, fitting.seed, warm, scorer, _reporting_rounds(fitting))
    if warm and boosted.model.n_rounds == n_earlier:
        warn(
            f"The warm start added nothing to the model's {n_earlier} rounds. Set "
            "n_estimators to a larger number, or call partial_fit to learn new rows."
        )
    used = vars(boosted.settings)
    automatic = [name for name, value in vars(given).items() if _is_auto(value)]
    params = {name: used[name] for name in automatic if not _is_auto(used[name])}
    attributes = _scores(boosted.train_scores, boosted.validation_scores, fitting.warm) | {
        "learning_rate_": boosted.settings.learning_rate,
        "params_": params | shard.loss.automatic_values(),
    }
    return Grown(boosted.model, attributes, boosted.settings)


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _scores(train: Any, validation: Any, warm: Grown | None) -> dict[str, Any]:
    """The attributes that hold them. A warm start's follow those of the fit before it."""
    scores = {"train_score_": np.array(train), "validation_score_": np.array(validation)}
    for name, new in scores.items():
        if warm and len(earlier := warm.attributes.get(name, ())):
            scores[name] = np.concatenate([earlier, new[1:]])
    return scores


def _reporting_rounds(fitting: Fitting[Settings]) -> Callable[[Round], bool] | None:
    """`on_step` hears of the rounds that will be kept, and not of the pilot's."""
    if (on_step := fitting.on_step) is None:
        return None

    def report(latest: Round) -> bool:
        def so_far() -> Grown:
            scores = _scores(latest.history.train, latest.history.validation, fitting.warm)
            return Grown(latest.model.first_rounds(latest.number), scores)

        return not latest.is_pilot and on_step(latest.number, so_far)

    return report
