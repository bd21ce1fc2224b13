"""Classification and regression, which differ in their targets and outputs and in nothing else."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags

from skforest import _parameters
from skforest._data.table import Table
from skforest._data.tasks import Classes, Labels, Regression, Task, classification_task
from skforest._estimators.base import Given
from skforest._estimators.streaming import TreeEnsemble
from skforest._links import LOG
from skforest._model.ensemble import Ensemble


class TreeClassifier(ClassifierMixin, TreeEnsemble):
    _tasks = (Classes, Labels)
    classes_: np.ndarray

    def _learn_task(self, y: Any, classes: Any = None) -> Task:
        return classification_task(y, classes)

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        timestamps: Any = None,
    ) -> Self:
        """Learn more rows, on top of what `fit` and earlier calls have learnt.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            Any number of rows, from one up.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The labels. Several columns of 0 and 1 are multi-label.
        classes : array-like of shape (n_classes,), default=None
            Every label that the stream may hold. Required on the first call, unless `fit` came
            before it or `y` is multi-label. A later call may add to them.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of at least 0. A row of weight 0 has no effect.
        groups : array-like of shape (n_samples,), default=None
            Rows that belong together, such as one patient's. Whole groups are held out.
        timestamps : array-like of shape (n_samples,), default=None
            When each row happened, as datetimes or numbers. They give a `timedelta` its meaning.

        Returns
        -------
        self : object
            The updated estimator. If the call is refused, it is as it was.
        """
        metadata = {"sample_weight": sample_weight, "groups": groups, "timestamps": timestamps}
        return self._partial_fit(Given(X, y, metadata), classes)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Labels, from `classes_`. A multi-label model gives a column of 0 and 1 for each.
        """
        return self._task.decode(self.predict_proba(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`. Each row sums to 1, unless the model is multi-label.
        """
        return self._task.bounded(self._evaluate(X, Ensemble.predict))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the logarithm of the probability of each class.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. A multi-label row counts only if all its labels are right."""
        predicted, y, sample_weight = self._to_score(X, y=y, sample_weight=sample_weight)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class TreeRegressor(RegressorMixin, TreeEnsemble):
    _tasks = (Regression,)
    coverage: float | None

    def _coverage(self, task: Task) -> float | None:
        coverage = _parameters.real("coverage", self.coverage, 0, 1, "neither", also=(None,))
        has_quantiles = getattr(self, "loss", None) == "quantile" and np.size(self.quantile) > 1
        if coverage is not None and (task.n_values > 1 or has_quantiles):
            raise ValueError(
                "coverage needs a model that predicts one number for each row. For several "
                "targets, fit a model for each; for several quantiles, leave coverage out."
            )
        return coverage

    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        timestamps: Any = None,
    ) -> Self:
        """Learn more rows, on top of what `fit` and earlier calls have learnt.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            Any number of rows, from one up.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of at least 0. A row of weight 0 has no effect.
        groups : array-like of shape (n_samples,), default=None
            Rows that belong together, such as one patient's. Whole groups are held out.
        timestamps : array-like of shape (n_samples,), default=None
            When each row happened, as datetimes or numbers. They give a `timedelta` its meaning.

        Returns
        -------
        self : object
            The updated estimator. If the call is refused, it is as it was.
        """
        metadata = {"sample_weight": sample_weight, "groups": groups, "timestamps": timestamps}
        return self._partial_fit(Given(X, y, metadata))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the targets.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,) or, with several outputs, (n_samples, n_outputs)
            The predictions.
        """
        return self._task.decode(self._evaluate(X, Ensemble.predict))

    def predict_interval(self, X: Any) -> np.ndarray:
        """Predict, for each row, an interval that holds the target with the chance `coverage`.

        The chance is over all rows together, and not for each kind of row. The bounds are
        infinite while the model has met too few rows to promise it: about 2 / (1 - `coverage`).

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        bounds : ndarray of shape (n_samples, 2)
            The lower and the upper bound.
        """
        return self._bounds(X, Ensemble.predict)

    def _bounds(self, X: Any, predict: Callable[[Ensemble, Table, int], np.ndarray]) -> np.ndarray:
        fitted = self._require_fitted()
        coverage, intervals = self._coverage(fitted.task), fitted.intervals
        if coverage is None or intervals is None:
            raise ValueError(
                "predict_interval needs the parameter coverage, such as coverage=0.9, to be set "
                "before the model learns."
            )

        def bounds(model: Ensemble, table: Table, n_threads: int) -> np.ndarray:
            found = intervals.bounds(table, predict(model, table, n_threads), coverage, self.n_jobs)
            return np.maximum(found, 0) if model.link == LOG else found

        return self._evaluate(X, bounds)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the share of the targets' variance that the predictions explain."""
        predicted, y, sample_weight = self._to_score(X, y=y, sample_weight=sample_weight)
        return float(r2_score(y, predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
