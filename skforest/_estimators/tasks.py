"""Classification and regression, which differ in their targets and outputs and in nothing else."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from skforest._data.targets import ClassTargets, NumberTargets
from skforest._estimators.base import TreeEnsemble
from skforest._model.ensemble import Ensemble


def flat(outputs: np.ndarray) -> np.ndarray:
    """A single output as a vector, as scikit-learn gives it."""
    return outputs.ravel() if outputs.shape[1] == 1 else outputs


class TreeClassifier(ClassifierMixin, TreeEnsemble):
    _target_type = ClassTargets
    classes_: np.ndarray

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows, on top of what `fit` and earlier calls have learnt.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            Any number of rows, from one up.
        y : array-like of shape (n_samples,)
            The labels.
        classes : array-like of shape (n_classes,), default=None
            Every label that the stream may hold. Required on the first call, unless `fit` came
            before it.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of at least 0. A row of weight 0 has no effect.

        Returns
        -------
        self : object
            The updated estimator. If the call is refused, it is as it was.
        """
        return self._partial_fit(X, y, classes, sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Labels, from `classes_`.
        """
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_.take(codes)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`. Each row sums to 1.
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


class TreeRegressor(RegressorMixin, TreeEnsemble):
    _target_type = NumberTargets

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn more rows, on top of what `fit` and earlier calls have learnt.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            Any number of rows, from one up.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of at least 0. A row of weight 0 has no effect.

        Returns
        -------
        self : object
            The updated estimator. If the call is refused, it is as it was.
        """
        return self._partial_fit(X, y, None, sample_weight)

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
        return flat(self._evaluate(X, Ensemble.predict))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
