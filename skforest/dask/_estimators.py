"""The plain estimators, with a family that fits on a cluster and predictions that are lazy."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NoReturn, TypeVar

import dask

import skforest
from skforest._data.survival import Survival
from skforest._links import SORTED
from skforest.dask import _predictions
from skforest.dask._families import ClusterBoosting, ClusterForests

Estimator = TypeVar("Estimator", bound=type[Any])
LAZY_METHODS = (
    "apply",
    "decision_function",
    "predict",
    "predict_contributions",
    "predict_interactions",
    "predict_interval",
    "predict_log_proba",
    "predict_proba",
)
CURVE_METHODS = ("predict_cumulative_hazard_function", "predict_survival_function")


def _on_cluster(cls: Estimator) -> Estimator:
    """Let a plain estimator's subclass predict and score Dask collections."""
    plain: Any = cls.__base__
    cls._local_type = plain
    cls.__module__ = "skforest.dask"
    for name in LAZY_METHODS:
        if hasattr(plain, name):
            setattr(cls, name, _lazy(getattr(plain, name)))
    for name in CURVE_METHODS:
        if hasattr(plain, name):
            setattr(cls, name, _lazy_curves(getattr(plain, name)))
    cls.score, cls.partial_fit = _spread(plain.score), _refused(plain.partial_fit)
    return cls


def _lazy(plain: Callable[..., Any]) -> Callable[..., Any]:
    """The method of a plain estimator, which for a Dask collection gives a Dask array."""

    @wraps(plain)
    def predict(self: Any, X: Any, **metadata: Any) -> Any:
        if not dask.is_dask_collection(X):
            return plain(self, X, **metadata)
        return _predictions.lazily(_for_tasks(self), plain, X, metadata)

    return predict


def _lazy_curves(plain: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(plain)
    def predict(self: Any, X: Any, return_array: bool = False) -> Any:
        return _lazy(partial(plain, return_array=return_array))(self, X)

    return predict


def _spread(plain: Callable[..., float]) -> Callable[..., float]:
    """The `score` of a plain estimator, computed where the rows are."""

    @wraps(plain)
    def score(self: Any, X: Any, y: Any, sample_weight: Any = None, **others: Any) -> float:
        # A concordance, or the score of several quantiles, needs all the targets in one place.
        is_gathered = self._model.link == SORTED or isinstance(self._task, Survival)
        if not dask.is_dask_collection(X) or is_gathered:
            y, weight, *columns = dask.compute(y, sample_weight, *others.values(), traverse=False)
            return plain(self, X, y, weight, **dict(zip(others, columns, strict=True)))
        return _predictions.score(_for_tasks(self), X, y, others | {"sample_weight": sample_weight})

    return score


def _refused(plain: Callable[..., Any]) -> Callable[..., NoReturn]:
    @wraps(plain)
    def partial_fit(*arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError(
            "partial_fit does not run on a cluster. Call it on the result of to_local()."
        )

    return partial_fit


def _to_local(self: Any) -> Any:
    """Copy the model into the plain estimator of the same name.

    Returns
    -------
    estimator : object
        It pickles without Dask, and can go on with `partial_fit`.
    """
    return self._copy_holding(self._require_fitted().frozen(), self._local_type)


def _for_tasks(estimator: Any) -> Any:
    """A plain estimator with the same model. A task takes one thread unless told otherwise."""
    threads = {"n_jobs": estimator.n_jobs or 1}
    return estimator._holding(estimator._require_fitted(), threads, estimator._local_type)


@_on_cluster
class RandomForestClassifier(skforest.RandomForestClassifier):
    """`skforest.RandomForestClassifier`, with its trees shared out among the workers."""

    _family = ClusterForests()
    to_local = _to_local


@_on_cluster
class RandomForestRegressor(skforest.RandomForestRegressor):
    """`skforest.RandomForestRegressor`, with its trees shared out among the workers."""

    _family = ClusterForests()
    to_local = _to_local


@_on_cluster
class BoostedTreesClassifier(skforest.BoostedTreesClassifier):
    """`skforest.BoostedTreesClassifier`, with the rows shared out among the workers."""

    _family = ClusterBoosting()
    to_local = _to_local


@_on_cluster
class BoostedTreesRegressor(skforest.BoostedTreesRegressor):
    """`skforest.BoostedTreesRegressor`, with the rows shared out among the workers."""

    _family = ClusterBoosting()
    to_local = _to_local


@_on_cluster
class BoostedTreesRanker(skforest.BoostedTreesRanker):
    """`skforest.BoostedTreesRanker`, for rows of which each query lies in one partition."""

    _family = ClusterBoosting()
    to_local = _to_local


@_on_cluster
class RandomForestSurvival(skforest.RandomForestSurvival):
    """`skforest.RandomForestSurvival`, with its trees shared out among the workers."""

    _family = ClusterForests()
    to_local = _to_local


@_on_cluster
class BoostedTreesSurvival(skforest.BoostedTreesSurvival):
    """`skforest.BoostedTreesSurvival`, with the rows shared out among the workers."""

    _family = ClusterBoosting()
    to_local = _to_local
