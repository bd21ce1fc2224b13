"""Classification and regression, which differ in their targets and outputs and in nothing else."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from skforest._data.tasks import Classes, Labels, Regression, Task, classification_task
from skforest._estimators.base import Given
from skforest._estimators.streaming import TreeEnsemble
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
            before it or `y` is multi-label.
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
        return self._evaluate(X, Ensemble.predict)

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class TreeRegressor(RegressorMixin, TreeEnsemble):
    _tasks = (Regression,)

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
