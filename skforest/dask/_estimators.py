"""The plain estimators, with a fit that runs on a cluster and predictions that are lazy."""

from dataclasses import replace
from itertools import accumulate
from typing import Any, ClassVar, NoReturn, Self

import dask
from dask.delayed import Delayed, delayed
from distributed import Client, get_client

import skforest
from skforest import _parameters
from skforest._boosting import fitting as boosting
from skforest._boosting.settings import Settings
from skforest._data.rows import Rows
from skforest._estimators.base import Given
from skforest._estimators.boosting_base import BoostedTrees
from skforest._estimators.boosting_parameters import with_columns
from skforest._estimators.forest import check_fit
from skforest._estimators.streaming import TreeEnsemble
from skforest._losses.base import Loss
from skforest._losses.choice import loss_for
from skforest._model.ensemble import Ensemble
from skforest._stream.settings import StreamSettings
from skforest.dask import _forest, _predictions
from skforest.dask._partitions import Part, Reader, Survey, aligned, learn_targets, merged
from skforest.dask._shard import ClusterShard
from skforest.dask._worker import Place

# The partitions that hold any rows, as batches, each with its number of rows.
Batches = list[tuple[Delayed, int]]


def _lazy(method: str) -> Any:
    def predict(self: "_OnCluster", X: Any) -> Any:
        if not dask.is_dask_collection(X):
            return getattr(self._local_type, method)(self, X)
        return _predictions.lazily(self._for_tasks(), method, X)

    predict.__name__ = predict.__qualname__ = method
    predict.__doc__ = f"What the plain estimator's `{method}` gives; a Dask array if X is lazy."
    return predict


class _OnCluster(TreeEnsemble):
    _local_type: ClassVar[Any]
    # Parameters that a cluster supports at one value only.
    _only: ClassVar[dict[str, Any]]

    def _fit_on(
        self, client: Client, reader: Reader, learnt: Batches, held_out: Batches, seed: int
    ) -> tuple[Ensemble, dict[str, Any]]:
        """The model, and further fitted attributes."""
        raise NotImplementedError

    def _fit(self, given: Given, validation: Given | None = None) -> Self:
        X, y, sample_weight = given.X, given.y, given.metadata["sample_weight"]
        for name, value in self._only.items():
            if getattr(self, name) != value:
                _parameters.refuse(name, getattr(self, name), f"{value!r} on a cluster")
        parts, client = aligned(X, y, sample_weight), _client()

        targets = learn_targets(y, self._tasks[0])
        class_weight = self._checked_settings_of_stream(self, targets)[1].class_weight
        options = [delayed(v, traverse=False) for v in (self.categorical_features, class_weight)]
        surveys = [delayed(Survey.of)(part, targets, *options) for part in parts]
        survey = merged(surveys, Survey.merge).compute(scheduler=client)
        reader = survey.reader(targets, class_weight)
        shared = delayed(reader, traverse=False)

        held_out = []
        if validation is not None:
            others = aligned(validation.X, validation.y, validation.metadata["sample_weight"])
            counts = [shared.count(part) for part in others]
            held_out = _batches(shared, others, dask.compute(*counts, scheduler=client))
            if not held_out:
                raise ValueError("X_val has no rows, or all their weights are zero.")

        seed, learnt = _parameters.seed(self.random_state), _batches(shared, parts, survey.sizes)
        model, attributes = self._fit_on(client, reader, learnt, held_out, seed)
        totals = survey.class_totals if targets.is_one_hot else None
        fitted = self._as_fitted(reader.schema, targets, seed, sum(survey.sizes), totals, model)
        self._assign(fitted, attributes)
        return self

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
        return self._twin(self._require_fitted(), self._local_type).set_params(
            n_jobs=self.n_jobs or 1
        )

    predict = _lazy("predict")
    predict_contributions = _lazy("predict_contributions")
    apply = _lazy("apply")

    def score(self, X: Any, y: Any, sample_weight: Any = None, **metadata: Any) -> float:
        """The accuracy of a classifier or the R² of a regressor, computed where the rows are."""
        if not dask.is_dask_collection(X):
            return self._local_type.score(self, X, y, sample_weight, **metadata)
        return _predictions.score(self._for_tasks(), X, y, sample_weight)


class _Forest(_OnCluster):
    _only: ClassVar = {"warm_start": False, "oob_score": False}

    def _fit_on(
        self, client: Client, reader: Reader, learnt: Batches, held_out: Batches, seed: int
    ) -> tuple[Ensemble, dict[str, Any]]:
        settings, targets, n_rows = self._settings(self), reader.targets, sum(n for _, n in learnt)
        check_fit(settings, n_rows, 0)
        settings = replace(settings.for_stream_of(n_rows), n_jobs=settings.n_jobs or 1)
        given = self._checked_settings_of_stream(self, targets)[1]
        stream_settings = StreamSettings(given.max_memory, given.replay_size)
        plan = _forest.Plan(settings, stream_settings, targets, reader.schema.n_levels, seed)
        return _forest.fit_forest(client, [batch for batch, _ in learnt], n_rows, plan), {}


class _Boosting(_OnCluster, BoostedTrees):
    _only: ClassVar = {"warm_start": False, "scoring": "loss"}

    def _fit_on(
        self, client: Client, reader: Reader, learnt: Batches, held_out: Batches, seed: int
    ) -> tuple[Ensemble, dict[str, Any]]:
        settings: Settings = with_columns(self._settings(self), reader.schema)
        loss, parts = loss_for(reader.targets, settings), learnt + held_out
        first_rows = list(accumulate((n for _, n in parts), initial=0))
        batches = {}
        for index, (batch, n_rows) in enumerate(parts):
            place = Place(index, first_rows[index], n_rows, is_held_out=index >= len(learnt))
            batches[place] = delayed(_checked)(batch, loss)
        with ClusterShard(client, batches, loss, settings.n_jobs) as shard:
            boosted = boosting.fit(shard, settings, seed)
        return boosted.model, self._fit_attributes(boosted, loss, is_warm=False)


def _client() -> Client:
    try:
        return get_client()
    except ValueError as error:
        raise RuntimeError(
            "There is no cluster to fit on. Create a distributed.Client first; without arguments "
            "it starts one on this machine."
        ) from error


def _batches(reader: Delayed, parts: list[Part], sizes: Any) -> Batches:
    return [(reader.batch(part), size) for part, size in zip(parts, sizes, strict=True) if size]


def _checked(batch: Rows, loss: Loss) -> Rows:
    loss.check_rows(batch)
    return batch


class RandomForestClassifier(_Forest, skforest.RandomForestClassifier):
    """`skforest.RandomForestClassifier`, with its trees shared out among the workers."""

    _local_type = skforest.RandomForestClassifier
    predict_proba = _lazy("predict_proba")
    predict_log_proba = _lazy("predict_log_proba")


class RandomForestRegressor(_Forest, skforest.RandomForestRegressor):
    """`skforest.RandomForestRegressor`, with its trees shared out among the workers."""

    _local_type = skforest.RandomForestRegressor


class BoostedTreesClassifier(_Boosting, skforest.BoostedTreesClassifier):
    """`skforest.BoostedTreesClassifier`, with the rows shared out among the workers."""

    _local_type = skforest.BoostedTreesClassifier
    predict_proba = _lazy("predict_proba")
    predict_log_proba = _lazy("predict_log_proba")
    decision_function = _lazy("decision_function")


class BoostedTreesRegressor(_Boosting, skforest.BoostedTreesRegressor):
    """`skforest.BoostedTreesRegressor`, with the rows shared out among the workers."""

    _local_type = skforest.BoostedTreesRegressor
