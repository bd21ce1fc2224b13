"""The plain estimators, with a fit that runs on a cluster and predictions that are lazy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any, ClassVar, NoReturn, Self

import dask
import numpy as np
from dask.delayed import delayed
from distributed import Client, get_client
from sklearn.base import is_classifier

import skforest
from skforest import _parameters
from skforest._boosting import fitting as boosting
from skforest._data.rows import Rows
from skforest._data.tasks import Task
from skforest._estimators.base import Fitting, Given
from skforest._estimators.boosting_base import BoostedTrees, report_round
from skforest._estimators.boosting_parameters import with_columns
from skforest._estimators.callbacks import Report
from skforest._estimators.forest import check_fit
from skforest._estimators.streaming import TreeEnsemble
from skforest._forest import pilot
from skforest._intervals import Intervals
from skforest._links import SORTED
from skforest._losses.choice import loss_for
from skforest._model.ensemble import Ensemble
from skforest._stream.settings import StreamSettings
from skforest.dask import _forest, _predictions
from skforest.dask._batches import Batches, HoldOut
from skforest.dask._partitions import (
    Reader,
    Survey,
    aligned,
    merged,
    require_whole_queries,
    telling_targets,
)
from skforest.dask._shard import ClusterShard

# The share of the rows that the model for `coverage` does not learn.
CALIBRATION_SHARE = 0.2
NO_BATCHES = Batches([], [], 0)


@dataclass(frozen=True)
class ClusterRows:
    """The rows of a fit."""

    client: Client
    learnt: Batches
    validation: Batches
    sample: Rows  # of the learnt ones, here on the client
    hold_out: HoldOut

    @classmethod
    def of(
        cls, client: Client, learnt: Batches, validation: Batches, task: Task, seed: int
    ) -> Self:
        sample = learnt.sample(seed)
        return cls(client, learnt, validation, sample, HoldOut.of(sample, task, seed))


def _lazy(plain: Callable[..., Any]) -> Any:
    """The method of a plain estimator, which for a Dask collection gives a Dask array."""

    @wraps(plain)
    def predict(self: "_OnCluster", X: Any, **metadata: Any) -> Any:
        if not dask.is_dask_collection(X):
            return plain(self, X, **metadata)
        return _predictions.lazily(self._for_tasks(), plain.__name__, X, metadata)

    return predict


def _spread(plain: Callable[..., float]) -> Any:
    """The `score` of a plain estimator, computed where the rows are."""

    @wraps(plain)
    def score(
        self: "_OnCluster", X: Any, y: Any, sample_weight: Any = None, **others: Any
    ) -> float:
        # The score of several quantiles needs those of all the targets, so these are gathered.
        if not dask.is_dask_collection(X) or self._model.link == SORTED:
            return plain(self, X, y, sample_weight, **others)
        return _predictions.score(
            self._for_tasks(), X, y, others | {"sample_weight": sample_weight}
        )

    return score


class _OnCluster(TreeEnsemble):
    _local_type: ClassVar[Any]
    # Parameters that a cluster supports at one value only.
    _only: ClassVar[dict[str, Any]] = {"warm_start": False, "cv": "auto"}

    def _fit_on(self, rows: ClusterRows, fitting: Fitting) -> tuple[Ensemble, dict[str, Any]]:
        """The model, and further fitted attributes."""
        raise NotImplementedError

    def _fit_reporting(self, given: Given, validation: Given | None, report: Report | None) -> Self:
        for name, value in self._only.items():
            if not np.isscalar(found := getattr(self, name, value)) or found != value:
                _parameters.refuse(name, found, f"{value!r} on a cluster")
        parts, client = aligned(given.X, given.y, given.metadata), _client()
        task = self._learn_task(telling_targets(given.y, is_classifier(self)))
        settings, stream_settings = self._checked_settings_of_stream(self, task)
        class_weight, coverage = stream_settings.class_weight, self._coverage(task)

        blank = self._local_type(**self.get_params(deep=False))
        shared = [delayed(v, traverse=False) for v in (task, blank._blank_schema, class_weight)]
        survey = merged([delayed(Survey.of)(p, *shared) for p in parts], Survey.merge).compute()
        reader, seed = survey.reader(task, class_weight), _parameters.seed(self.random_state)
        check = partial(blank._check_rows, settings=settings, task=task)
        learnt, held_out = _batches(reader, parts, check), NO_BATCHES
        if validation is not None:
            others = aligned(validation.X, validation.y, validation.metadata)
            if not (held_out := _batches(reader, others, check)).parts:
                raise ValueError("X_val has no rows, or all their weights are zero.")
        rows = ClusterRows.of(client, learnt, held_out, task, seed)

        totals = survey.class_totals if task.is_one_hot else None
        fitted = partial(self._as_fitted, reader.schema, task, seed, learnt.n_rows, totals)
        fitting = Fitting(settings, reader.schema, task, seed)
        if report is not None:
            fitting.on_step = lambda name, model: report(name, lambda: fitted(model()))
        model, attributes = self._fit_on(rows, fitting)
        intervals = self._calibrate_on(rows, fitting, attributes) if coverage else None
        self._assign(replace(fitted(model), intervals=intervals), attributes)
        return self

    def _calibrate_on(
        self, rows: ClusterRows, fitting: Fitting, attributes: dict[str, Any]
    ) -> Intervals:
        """From the errors of a second model, on a sample of the rows that it has not learnt."""
        seed, plain = fitting.seed + 1, self._plain_fitting(fitting, attributes)
        learnt, held_out = rows.learnt.parted(rows.hold_out, CALIBRATION_SHARE, seed)
        if not held_out.parts:
            return Intervals(seed)
        if isinstance(n_drawn := getattr(plain.settings, "max_samples", None), int):
            plain.settings = replace(plain.settings, max_samples=min(n_drawn, learnt.n_rows))
        fewer = ClusterRows.of(rows.client, learnt, NO_BATCHES, fitting.task, seed)
        model = self._fit_on(fewer, plain)[0]
        return Intervals.held_out(model, held_out.sample(seed), seed, self.n_jobs)

    def _partial_fit(self, given: Given, classes: Any = None) -> NoReturn:
        raise NotImplementedError(
            "partial_fit does not run on a cluster. Call it on the result of to_local()."
        )

    def to_local(self) -> Any:
        """Copy the model into the plain estimator of the same name.

        Returns
        -------
        estimator : object
            It pickles without Dask, and can go on with `partial_fit`.
        """
        return self._twin(self._require_fitted().frozen(), self._local_type)

    def _for_tasks(self) -> Any:
        """A plain estimator with the same model. A task takes one thread unless told otherwise."""
        twin = self._twin(self._require_fitted(), self._local_type)
        return twin.set_params(n_jobs=self.n_jobs or 1)

    def _to_score(self, X: Any, offset: Any = None, **columns: Any) -> list[Any]:
        found = super()._to_score(X, offset, **columns)
        return [part.compute() if dask.is_dask_collection(part) else part for part in found]

    apply = _lazy(TreeEnsemble.apply)
    predict_contributions = _lazy(TreeEnsemble.predict_contributions)


class _Forest(_OnCluster):
    _only: ClassVar = _OnCluster._only | {"oob_score": False}

    def _fit_on(self, rows: ClusterRows, fitting: Fitting) -> tuple[Ensemble, dict[str, Any]]:
        settings, task, n_rows = fitting.settings, fitting.task, rows.learnt.n_rows
        check_fit(settings, n_rows, 0)
        settings = settings.for_stream_of(n_rows)
        params = pilot.parameters(rows.sample, settings, task, fitting.seed)
        settings = replace(settings, **params)
        n_jobs, given = settings.n_jobs or 1, self._checked_settings_of_stream(self, task)[1]
        stream_settings = StreamSettings(given.max_memory, given.replay_size)
        n_levels, settings = fitting.schema.n_levels, replace(settings, n_jobs=n_jobs)
        plan = _forest.Plan(settings, stream_settings, task, n_levels, fitting.seed)
        on_tree = fitting.on_step and partial(fitting.on_step, "tree")
        return _forest.fit_forest(rows.client, rows.learnt, plan, on_tree), {"params_": params}


class _Boosting(_OnCluster, BoostedTrees):
    _only: ClassVar = _OnCluster._only | {"scoring": "loss"}

    def _fit_on(self, rows: ClusterRows, fitting: Fitting) -> tuple[Ensemble, dict[str, Any]]:
        settings = with_columns(fitting.settings, fitting.schema)
        loss = loss_for(fitting.task, settings).resolved(rows.sample)
        on_round = fitting.on_step and partial(report_round, fitting.on_step)
        batches = rows.learnt, rows.validation, rows.hold_out
        with ClusterShard(rows.client, *batches, loss, settings.n_jobs) as shard:
            boosted = boosting.fit(shard, settings, fitting.seed, on_round=on_round)
        return boosted.model, self._fit_attributes(boosted, loss, is_warm=False)


def _client() -> Client:
    try:
        return get_client()
    except ValueError as error:
        raise RuntimeError(
            "There is no cluster to fit on. Create a distributed.Client first; without arguments "
            "it starts one on this machine."
        ) from error


def _batches(reader: Reader, parts: list[Any], check: Callable[[Rows], None]) -> Batches:
    """The partitions as batches, once all have passed `check`."""
    shared, checker = delayed(reader, traverse=False), delayed(check, traverse=False)
    found = dask.compute(*[delayed(_checked)(shared, part, checker) for part in parts])
    sizes, queries = zip(*found, strict=True)
    require_whole_queries(queries)
    return Batches.of([shared.batch(part) for part in parts], sizes, reader.schema.n_columns)


def _checked(reader: Reader, part: Any, check: Callable[[Rows], None]) -> tuple[int, np.ndarray]:
    """The number of rows that have weight, and their queries."""
    queries = np.empty(0, np.int64)
    if part.is_void or not len(rows := reader.batch(part)):
        return 0, queries
    check(rows)
    if reader.task.whole_groups and rows.group is not None:
        queries = np.unique(rows.group)
    return len(rows), queries


class RandomForestClassifier(_Forest, skforest.RandomForestClassifier):
    """`skforest.RandomForestClassifier`, with its trees shared out among the workers."""

    _local_type = skforest.RandomForestClassifier
    predict = _lazy(_local_type.predict)
    predict_proba = _lazy(_local_type.predict_proba)
    predict_log_proba = _lazy(_local_type.predict_log_proba)
    score = _spread(_local_type.score)


class RandomForestRegressor(_Forest, skforest.RandomForestRegressor):
    """`skforest.RandomForestRegressor`, with its trees shared out among the workers."""

    _local_type = skforest.RandomForestRegressor
    predict = _lazy(_local_type.predict)
    predict_interval = _lazy(_local_type.predict_interval)
    score = _spread(_local_type.score)


class BoostedTreesClassifier(_Boosting, skforest.BoostedTreesClassifier):
    """`skforest.BoostedTreesClassifier`, with the rows shared out among the workers."""

    _local_type = skforest.BoostedTreesClassifier
    predict = _lazy(_local_type.predict)
    predict_proba = _lazy(_local_type.predict_proba)
    predict_log_proba = _lazy(_local_type.predict_log_proba)
    decision_function = _lazy(_local_type.decision_function)
    score = _spread(_local_type.score)


class BoostedTreesRegressor(_Boosting, skforest.BoostedTreesRegressor):
    """`skforest.BoostedTreesRegressor`, with the rows shared out among the workers."""

    _local_type = skforest.BoostedTreesRegressor
    predict = _lazy(_local_type.predict)
    predict_interval = _lazy(_local_type.predict_interval)
    score = _spread(_local_type.score)


class BoostedTreesRanker(_Boosting, skforest.BoostedTreesRanker):
    """`skforest.BoostedTreesRanker`, for rows of which each query lies in one partition."""

    _local_type = skforest.BoostedTreesRanker
    predict = _lazy(_local_type.predict)
    score = _spread(_local_type.score)
