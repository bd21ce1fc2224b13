"""The two families, for rows that are on a cluster."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from skforest import _parameters
from skforest._boosting.settings import Settings
from skforest._data.tasks import Task
from skforest._families.base import Fitting, Grown
from skforest._families.boosting import Boosting, boost
from skforest._families.forest import Forests, check_fit, reporting_trees, with_directions
from skforest._families.training import Request, Training
from skforest._forest import pilot
from skforest._forest.settings import ForestSettings
from skforest._losses.choice import loss_for
from skforest.dask import _forest, _training
from skforest.dask._batches import HoldOut
from skforest.dask._shard import ClusterShard


class ClusterForests(Forests):
    def own_settings(self, given: Any, task_type: type[Task]) -> ForestSettings:
        _require(given, warm_start=False, cv="auto", oob_score=False)
        return super().own_settings(given, task_type)

    def read(self, request: Request) -> AbstractContextManager[Training]:
        return nullcontext(_training.read(request, self))

    def fit(self, training: Any, fitting: Fitting[ForestSettings]) -> Grown:
        task, seed = training.task, fitting.seed
        check_fit(fitting.settings, training.n_rows, 0)
        settings = with_directions(fitting.settings, training.schema, task)
        settings = settings.for_stream_of(training.n_rows)
        sample = task.forest_rows(training.learnt.sample(seed))
        params = pilot.parameters(sample, settings, task.for_forest, seed)
        settings = replace(settings, **params, n_jobs=settings.n_jobs or 1)
        stream = replace(training.settings.stream, half_life=None, label_delay=0, verbose=0)
        plan = _forest.Plan(settings, stream, task, training.schema.n_levels, seed)
        on_tree = reporting_trees(fitting, None)
        model = _forest.fit_forest(training.client, training.learnt, plan, on_tree)
        return Grown(model, {"params_": params}, replace(fitting.settings, **params))


class ClusterBoosting(Boosting):
    def own_settings(self, given: Any, task_type: type[Task]) -> Settings:
        _require(given, warm_start=False, cv="auto", scoring="loss")
        return super().own_settings(given, task_type)

    def read(self, request: Request) -> AbstractContextManager[Training]:
        return nullcontext(_training.read(request, self))

    def fit(self, training: Any, fitting: Fitting[Settings]) -> Grown:
        settings, sample = fitting.settings, training.learnt.sample(fitting.seed)
        loss = loss_for(training.task, settings).resolved(sample)
        rows = training.learnt, training.validation, HoldOut.of(sample, training.task, fitting.seed)
        with ClusterShard(training.client, *rows, loss, settings.n_jobs) as shard:
            return boost(shard, training.schema, fitting)


def _require(given: Any, **only: Any) -> None:
    """Refuse other values of the parameters that a cluster supports at one value only."""
    for name, value in only.items():
        if not np.isscalar(found := getattr(given, name, value)) or found != value:
            _parameters.refuse(name, found, f"{value!r} on a cluster")
