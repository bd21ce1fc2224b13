"""The one base of the estimators: scikit-learn's conventions, and the way to the model.

It holds a family, and a `Fitted` once it has learnt. The steps of learning and of saving are in
`fitting`, `streaming` and `saving`.
"""

import copy
from collections.abc import Callable
from datetime import timedelta
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRequest

from skforest import _parameters
from skforest._data import disk
from skforest._data.datasets import is_dataset
from skforest._data.metadata import read_offset
from skforest._data.schema import Schema
from skforest._data.sources import has_dense_columns
from skforest._data.table import Table
from skforest._data.tasks import Task
from skforest._estimators import saving
from skforest._estimators.callbacks import HAS_CALLBACKS, CallbackSupportMixin, is_of_callbacks
from skforest._estimators.fitted import Fitted
from skforest._estimators.parameters import Parameters, defaults
from skforest._estimators.public import refuse_foreign
from skforest._explain import contributions
from skforest._explain.regions import region_text
from skforest._families.base import Family
from skforest._families.settings import Settings, checked_coverage
from skforest._losses.base import check_offset
from skforest._model.ensemble import Ensemble
from skforest._stream.stream import Stream
from skforest._threads import thread_count


class TreeEnsemble(CallbackSupportMixin, BaseEstimator):
    """A subclass names its family and its tasks, and gives the public methods their signatures."""

    # These only tell how to hold rows out, so a router may pass them unasked, as to a splitter.
    __metadata_request__fit: ClassVar = {"groups": True, "timestamps": True}
    __metadata_request__partial_fit: ClassVar = {"groups": True, "timestamps": True}
    _family: ClassVar[Family[Any]]
    _tasks: ClassVar[tuple[type[Task], ...]]  # that it can have; the first is the usual one

    _fitted: Fitted | None = None
    _has_callbacks = False
    # Only in what a scorer or a callback is shown: one X, and a way to get its raw scores.
    _known: tuple[Any, Callable[[], np.ndarray]] | None = None
    n_jobs: int | None

    def _settings(self, parameters: Parameters) -> Settings[Any]:
        return self._family.settings(parameters.as_attributes(), self._tasks[0])

    # scikit-learn's conventions

    if HAS_CALLBACKS:

        def set_callbacks(self, *callbacks: Any) -> Self:
            """Set the callbacks that watch `fit` and `partial_fit`, in place of any others."""
            super().set_callbacks(*callbacks)
            self.__dict__.pop("_has_callbacks", None)
            if callbacks:
                self._has_callbacks = True
            return self

    def set_params(self, **params: Any) -> Self:
        """Set parameters by name. A fitted model heeds them from its next fit or update on."""
        known = self.get_params(deep=False)
        if unknown := {k: v for k, v in params.items() if k.partition("__")[0] not in known}:
            refuse_foreign(self, unknown, ValueError)
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        self._hand_requests_to(twin)
        if self._has_callbacks:
            twin._has_callbacks = True
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return saving.state_of(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        saving.restore(self, state)
        if any(map(is_of_callbacks, state.values())):  # format 2 has no note of them
            self._has_callbacks = True

    # Other estimators like this one

    def _holding(self, fitted: Fitted, attributes: dict[str, Any], cls: Any = None) -> Any:
        """One with another model and no callbacks. It shares this one's other attributes."""
        twin = object.__new__(cls or type(self))
        own = {
            name: value
            for name, value in self.__dict__.items()
            if name not in ("_has_callbacks", "_known") and not is_of_callbacks(value)
        }
        twin.__dict__ = fitted.held_by(own, attributes)
        self._hand_requests_to(twin)
        return twin

    def _hand_requests_to(self, twin: Any) -> None:
        """A metadata request refers to its estimator, so a shared one would keep this one alive."""
        for name, value in twin.__dict__.items():
            if isinstance(value, MetadataRequest):
                twin.__dict__[name] = copy.deepcopy(value, {id(self): twin})

    def _copy_holding(self, fitted: Fitted, cls: Any = None) -> Any:
        """The same, with copies of all the attributes that this one has."""
        learnt = {name: value for name, value in self.__dict__.items() if name.endswith("_")}
        twin = self._holding(fitted, learnt | {"params_": self.params_}, cls)
        memo = {id(self): twin, id(twin): twin, id(fitted): fitted}
        twin.__dict__ = copy.deepcopy(twin.__dict__, memo)
        return twin

    # The way to the model

    def _require_fitted(self) -> Fitted:
        if self._fitted is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' or "
                "'partial_fit' with appropriate arguments before using this estimator."
            )
        return self._fitted

    @property
    def _schema(self) -> Schema:
        return self._require_fitted().schema

    @property
    def _task(self) -> Task:
        return (self._fitted or self._require_fitted()).task

    @property
    def _model(self) -> Ensemble:
        return self._require_fitted().model

    def _evaluate(self, X: Any, method: Callable[[Fitted, Table, int], Any]) -> Any:
        """`method(fitted, table, n_threads)`, on one whole model and the schema it goes with."""
        fitted = self._fitted or self._require_fitted()
        if type(X) is not np.ndarray and is_dataset(X):
            return self._in_batches(X, lambda rows, _: self._evaluate(rows, method))
        model = fitted.model
        with model.lock:
            table = fitted.schema.read(X, self)
            is_one_row = len(table.values) == 1 and table.indptr is None  # it takes one thread
            return method(fitted, table, 1 if is_one_row else self._n_threads(model.work(table)))

    def _in_batches(self, X: Any, predict: Callable[[Any, Any], Any], offset: Any = None) -> Any:
        """`predict(rows, offset)` for a dataset on disk."""
        return disk.in_batches(X, self._schema, predict, offset)[0]

    def _raw(self, X: Any, offset: Any = None) -> np.ndarray:
        if self._known and X is self._known[0] and offset is None:
            return self._known[1]()
        if is_dataset(X):
            return self._in_batches(X, self._raw, offset)
        raw = self._evaluate(X, lambda fitted, table, n: fitted.model.raw(table, n))
        return with_offset(raw, offset)

    def _outputs(self, X: Any, offset: Any = None) -> np.ndarray:
        """Means or probabilities."""
        if offset is None and self._known is None:
            return self._evaluate(X, _predicted)
        return self._model.link.inverse(self._raw(X, offset))

    def _decoded(self, outputs: Callable[..., np.ndarray], X: Any, offset: Any = None) -> Any:
        """What `predict` gives. It starts again if another thread adds a class meanwhile."""
        while True:
            task = (fitted := self._fitted or self._require_fitted()).task
            found = outputs(X) if offset is None else outputs(X, offset=offset)
            if fitted is self._fitted and task is fitted.task:
                return task.decode(found)

    def _bounds(self, X: Any, offset: Any = None) -> np.ndarray:
        coverage = checked_coverage(getattr(self, "coverage", None))
        if self._require_fitted().intervals is None or coverage is None:
            raise ValueError(
                "predict_interval needs the parameter coverage, such as coverage=0.9, to be set "
                "before the model learns."
            )
        if is_dataset(X):
            return self._in_batches(X, self._bounds, offset)

        def bounds(fitted: Fitted, table: Table, n_threads: int) -> np.ndarray:
            assert fitted.intervals is not None
            link, raw = fitted.model.link, fitted.model.raw(table, n_threads)
            predictions = link.inverse(with_offset(raw, offset))
            found = fitted.intervals.bounds(table, predictions, coverage, self.n_jobs)
            return np.maximum(found, link.inverse(np.array([[-np.inf]])))  # 0 under a log link

        return self._evaluate(X, bounds)

    def _to_score(self, X: Any, offset: Any = None, **columns: Any) -> list[Any]:
        """The predictions, and then `y` and the other `columns`, which a dataset has by name."""

        def predict(rows: Any, offset: Any) -> np.ndarray:
            return self.predict(rows, **given_offset(offset))

        if is_dataset(X):
            return disk.in_batches(X, self._schema, predict, offset, **columns)
        return [predict(X, offset), *columns.values()]

    def _score(self, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> float:
        predicted, y, sample_weight = self._to_score(X, offset, y=y, sample_weight=sample_weight)
        return self._task.score(y, predicted, sample_weight)

    def _n_threads(self, work: float) -> int:
        n_jobs = self.n_jobs
        if n_jobs is not None and (type(n_jobs) is not int or n_jobs == 0):
            n_jobs = _parameters.n_jobs(n_jobs)
        return thread_count(n_jobs, work)

    # What every estimator offers

    def apply(self, X: Any) -> np.ndarray:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        leaves : ndarray of shape (n_samples, n_trees)
            Node numbers.
        """
        return self._evaluate(X, lambda fitted, table, n: fitted.model.apply(table, n))

    def predict_contributions(self, X: Any) -> Any:
        """Split each prediction into a base value and a part for each column, by TreeSHAP.

        The parts are exact Shapley values. They add up to the raw prediction: a forest's value or
        probability, and for boosted trees the score before the link, such as the log odds. Of two
        classes the second is explained.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        contributions : ndarray of shape (n_samples, n_features + 1)
            The last column is the base value. With more than two classes, or several outputs, the
            shape is (n_samples, n_outputs, n_features + 1). Sparse `X` gives a CSR array, or a
            list with one for each output.
        """
        found = self._explained(X, contributions.contributions)
        if isinstance(found, np.ndarray) or not has_dense_columns(X):
            return found
        if isinstance(found, list):
            return np.stack([matrix.toarray() for matrix in found], axis=1)
        return found.toarray()

    def predict_interactions(self, X: Any) -> np.ndarray:
        """Split each column's contribution into its own effect and its interactions with others.

        These are exact SHAP interaction values. A row's matrix is symmetric, and summing it along
        one axis gives `predict_contributions`.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        interactions : ndarray of shape (n_samples, n_features + 1, n_features + 1)
            Entries [i, j] and [j, i] each hold half of that pair's joint effect, [i, i] the rest of
            column i's contribution, and the last entry the base value. With more than two classes,
            or several outputs, there is a second axis for those. It is dense whatever `X` is.
        """
        return self._explained(X, contributions.interactions)

    def _explained(self, X: Any, method: Callable[[Ensemble, Table, range, int], Any]) -> Any:
        def explain(fitted: Fitted, table: Table, _: int) -> Any:
            model = fitted.model
            outputs = fitted.task.explained_outputs(model.n_outputs)
            return method(model, table, outputs, self._n_threads(contributions.work(model, table)))

        return self._evaluate(X, explain)

    def freeze(self) -> Self:
        """Copy the model without its stored rows and growth state, for shipping.

        The copy predicts the same and can go on learning, as a model can after `fit`. It is not
        anonymous: its thresholds, levels and leaves all come from the training rows.

        Returns
        -------
        frozen : object
            A new estimator. This one is unchanged.
        """
        return self._copy_holding(self._require_fitted().frozen())

    @property
    def params_(self) -> dict[str, Any]:
        """The value that each "auto" took in `fit`, or in a stream's last whole regrowth."""
        stream = self._require_fitted().stream
        chosen = self.__dict__.get("params_", {}) | (stream.learner.chosen if stream else {})
        return {name: value for name, value in chosen.items() if name in defaults(type(self))}

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the gain of all splits."""
        fitted = self._require_fitted()
        return fitted.model.importances(fitted.schema.n_columns)

    @property
    def is_categorical_(self) -> np.ndarray:
        """A mask of the columns that are learnt as categories."""
        schema = self._schema
        return np.isin(np.arange(schema.n_columns), list(schema.vocabularies))

    @property
    def n_samples_seen_(self) -> int:
        """The rows learnt by `fit` and `partial_fit`. Rows of weight 0 do not count."""
        return self._require_fitted().n_rows

    @property
    def stream_loss_(self) -> np.ndarray:
        """A bounded history, (n, 2), of rows seen and the loss on rows not yet learnt."""
        return self._require_stream("stream_loss_").history.array()

    @property
    def drift_points_(self) -> np.ndarray:
        """The values of `n_samples_seen_` at which a change in the errors was confirmed."""
        return np.array(self._require_stream("drift_points_").history.drift_points, np.int64)

    @property
    def drift_regions_(self) -> list[str]:
        """For each of `drift_points_`, where the errors rose, such as "shop in {'new'}"."""
        fitted = self._require_fitted()
        regions = self._require_stream("drift_regions_").history.drift_regions
        return [region_text(region, fitted.schema, fitted.task) for region in regions]

    @property
    def half_life_(self) -> float | timedelta:
        """The half-life in use, in rows or in time; infinite if nothing is forgotten."""
        return self._require_stream("half_life_").half_life

    def _require_stream(self, attribute: str) -> Stream:
        stream = self._require_fitted().stream
        if stream is None:
            raise AttributeError(f"{attribute} describes a stream: call partial_fit first.")
        return stream


def _predicted(fitted: Fitted, table: Table, n_threads: int) -> np.ndarray:
    return fitted.model.predict(table, n_threads)


def given_offset(offset: Any) -> dict[str, Any]:
    """As keywords for a method that a user's subclass may override without this argument."""
    return {} if offset is None else {"offset": offset}


def with_offset(raw: np.ndarray, offset: Any) -> np.ndarray:
    if offset is None:
        return raw
    offset = read_offset(offset, len(raw))
    check_offset(offset, raw.shape[1])
    return raw + offset
