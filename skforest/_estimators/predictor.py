"""What an estimator offers once it has learnt: the way to its model, and its attributes."""

import copy
from collections.abc import Callable
from datetime import timedelta
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from skforest import _parameters
from skforest._data.datasets import is_dataset
from skforest._data.schema import Schema
from skforest._data.sources import has_dense_columns
from skforest._data.table import Table
from skforest._data.tasks import Task
from skforest._estimators import disk
from skforest._estimators.fitted import Fitted
from skforest._explain import contributions
from skforest._model.ensemble import Ensemble
from skforest._stream.stream import Stream
from skforest._threads import thread_count

# The fitted attributes that one fit may set and the next not.
OPTIONAL = {"feature_names_in_", "oob_score_", "oob_prediction_", "oob_decision_function_"}


class Predictor(BaseEstimator):
    """The holder of a `Fitted`, which it reads and never changes."""

    _fitted: Fitted | None = None
    n_jobs: int | None

    def _assign(self, fitted: Fitted, attributes: dict[str, Any]) -> None:
        """Swap in all the fitted state at once."""
        self.__dict__ = self._assigned(fitted, attributes)

    def _assigned(self, fitted: Fitted, attributes: dict[str, Any]) -> dict[str, Any]:
        others = {name: value for name, value in vars(self).items() if name not in OPTIONAL}
        return others | attributes | fitted.attributes() | {"_fitted": fitted}

    def _twin(self, fitted: Fitted, cls: Any = None) -> Any:
        """An estimator like this one, or of the class `cls`, that holds another model."""
        twin = (cls or type(self))(**self.get_params(deep=False))
        own = {k: v for k, v in vars(self).items() if k != "_fitted" and "callback" not in k}
        # A metadata request refers to its estimator, so that reference must become the twin.
        twin.__dict__.update(copy.deepcopy(own, {id(self): twin}), _fitted=fitted)
        twin.__dict__.update(fitted.attributes())
        return twin

    def __sklearn_clone__(self) -> Self:
        """scikit-learn's clone would keep this model alive through its metadata request."""
        twin = super().__sklearn_clone__()
        if request := vars(self).get("_metadata_request"):
            twin._metadata_request = copy.deepcopy(request, {id(self): twin})
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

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
        return self._require_fitted().task

    @property
    def _model(self) -> Ensemble:
        return self._require_fitted().model

    def _evaluate(self, X: Any, method: Callable[[Ensemble, Table, int], Any]) -> Any:
        """`method(model, table, n_threads)`, on one whole model and the schema it goes with."""
        fitted = self._fitted or self._require_fitted()
        if is_dataset(X):
            return self._in_batches(X, lambda rows, _: self._evaluate(rows, method))
        model = fitted.model
        with model.lock:
            table = fitted.schema.read(X, self)
            return method(model, table, self._n_threads(model.work(table)))

    def _in_batches(self, X: Any, predict: Callable[[Any, Any], Any], offset: Any = None) -> Any:
        """`predict(rows, offset)` for a dataset on disk."""
        return disk.in_batches(X, self._schema, predict, offset)[0]

    def _to_score(self, X: Any, offset: Any = None, **columns: Any) -> list[Any]:
        """The predictions, and then `y` and the other `columns`, which a dataset has by name."""

        def predict(rows: Any, offset: Any) -> np.ndarray:
            # A user's subclass may override `predict` without this argument.
            return self.predict(rows) if offset is None else self.predict(rows, offset=offset)

        if is_dataset(X):
            return disk.in_batches(X, self._schema, predict, offset, **columns)
        return [predict(X, offset), *columns.values()]

    def _n_threads(self, work: float) -> int:
        n_jobs = self.n_jobs
        if n_jobs is not None and (type(n_jobs) is not int or n_jobs == 0):
            n_jobs = _parameters.n_jobs(n_jobs)
        return thread_count(n_jobs, work)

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
        return self._evaluate(X, Ensemble.apply)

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

        def explain(model: Ensemble, table: Table, _: int) -> Any:
            outputs = range(self._task.first_explained_output(model.n_outputs), model.n_outputs)
            n_threads = self._n_threads(contributions.work(model, table))
            return contributions.contributions(model, table, outputs, n_threads)

        found = self._evaluate(X, explain)
        if isinstance(found, np.ndarray) or not has_dense_columns(X):
            return found
        if isinstance(found, list):
            return np.stack([matrix.toarray() for matrix in found], axis=1)
        return found.toarray()

    def freeze(self) -> Self:
        """Copy the model without its stored rows and growth state, for shipping.

        The copy predicts the same and can go on learning, as a model can after `fit`. It is not
        anonymous: its thresholds, levels and leaves all come from the training rows.

        Returns
        -------
        frozen : object
            A new estimator. This one is unchanged.
        """
        twin = self._twin(self._require_fitted().frozen())
        twin.__dict__["params_"] = self.params_
        return twin

    @property
    def params_(self) -> dict[str, Any]:
        """The value that each "auto" took in `fit`, or in a stream's last whole regrowth."""
        stream = self._require_fitted().stream
        chosen = stream.learner.chosen.items() if stream else ()
        return self.__dict__.get("params_", {}) | {k: v for k, v in chosen if hasattr(self, k)}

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
        """The values of `n_samples_seen_` at which the loss on unlearnt rows clearly rose."""
        return np.array(self._require_stream("drift_points_").history.drift_points, np.int64)

    @property
    def half_life_(self) -> float | timedelta:
        """The half-life in use, in rows or in time; infinite if nothing is forgotten."""
        return self._require_stream("half_life_").half_life

    def _require_stream(self, attribute: str) -> Stream:
        stream = self._require_fitted().stream
        if stream is None:
            raise AttributeError(f"{attribute} describes a stream: call partial_fit first.")
        return stream
