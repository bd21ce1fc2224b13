"""The forest classifier and regressor: their parameters, and the methods that differ.

Older pickles name this module, so the classes stay in it.
"""

from datetime import timedelta
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from skforest._data.classification import Classes, Labels
from skforest._data.tasks import Regression
from skforest._estimators import forest_docs as docs
from skforest._estimators import streaming
from skforest._estimators.forest_base import RandomForest
from skforest._estimators.public import public
from skforest._families.training import Given


@public
class RandomForestClassifier(ClassifierMixin, RandomForest):
    __doc__ = docs.CLASSIFIER
    _tasks = (Classes, Labels)
    classes_: np.ndarray

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        n_candidates: int | str = "auto",
        max_features: float | str | None = None,
        max_features_per_tree: float = 1.0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = 100_000,
        max_fertile_nodes: int | str = "auto",
        min_samples_split: float | str = "auto",
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        split_after_samples: int = 250,
        smoothing: float | str = "auto",
        monotonic_cst: Any = None,
        bootstrap: bool | str = "auto",
        max_samples: float | None = None,
        oob_score: Any = False,
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
        warm_start: bool = False,
        cv: Any = "auto",
        max_memory: int | str = "auto",
        replay_size: int | str = "auto",
        half_life: float | timedelta | str | None = None,
        label_delay: int | timedelta = 0,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.n_candidates = n_candidates
        self.max_features = max_features
        self.max_features_per_tree = max_features_per_tree
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.max_fertile_nodes = max_fertile_nodes
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.split_after_samples = split_after_samples
        self.smoothing = smoothing
        self.monotonic_cst = monotonic_cst
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.cv = cv
        self.max_memory = max_memory
        self.replay_size = replay_size
        self.half_life = half_life
        self.label_delay = label_delay
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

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
        streaming.partial_fit(self, Given(X, y, metadata), classes)
        return self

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
        return self._decoded(self.predict_proba, X)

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
        return self._task.bounded(self._outputs(X))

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
        return self._score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@public
class RandomForestRegressor(RegressorMixin, RandomForest):
    __doc__ = docs.REGRESSOR
    _tasks = (Regression,)

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        n_candidates: int | str = "auto",
        max_features: float | str | None = None,
        max_features_per_tree: float = 1.0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = 100_000,
        max_fertile_nodes: int | str = "auto",
        min_samples_split: float | str = "auto",
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        split_after_samples: int = 250,
        smoothing: float | str = "auto",
        monotonic_cst: Any = None,
        bootstrap: bool | str = "auto",
        max_samples: float | None = None,
        oob_score: Any = False,
        coverage: float | None = None,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        cv: Any = "auto",
        max_memory: int | str = "auto",
        replay_size: int | str = "auto",
        half_life: float | timedelta | str | None = None,
        label_delay: int | timedelta = 0,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.n_candidates = n_candidates
        self.max_features = max_features
        self.max_features_per_tree = max_features_per_tree
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.max_fertile_nodes = max_fertile_nodes
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.split_after_samples = split_after_samples
        self.smoothing = smoothing
        self.monotonic_cst = monotonic_cst
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.coverage = coverage
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.cv = cv
        self.max_memory = max_memory
        self.replay_size = replay_size
        self.half_life = half_life
        self.label_delay = label_delay
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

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
        streaming.partial_fit(self, Given(X, y, metadata))
        return self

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
        return self._decoded(self._outputs, X)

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
        return self._bounds(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the share of the targets' variance that the predictions explain."""
        return self._score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
