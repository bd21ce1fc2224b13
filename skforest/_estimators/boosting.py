"""The boosted classifier and regressor: their parameters, and their methods that take an offset.

Older pickles name this module, so the classes stay in it.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import d2_pinball_score
from sklearn.utils import Tags

from skforest._data.classification import Classes, Labels
from skforest._data.tasks import Regression, flat
from skforest._estimators import boosting_docs as docs
from skforest._estimators import streaming
from skforest._estimators.base import given_offset
from skforest._estimators.boosting_base import BoostedTrees, metadata
from skforest._estimators.public import public
from skforest._families.training import Given
from skforest._links import SORTED


@public
class BoostedTreesClassifier(ClassifierMixin, BoostedTrees):
    __doc__ = docs.CLASSIFIER
    _tasks = (Classes, Labels)
    classes_: np.ndarray

    def __init__(
        self,
        *,
        loss: str | Callable[..., Any] = "log_loss",
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int | str = "auto",
        max_features: float | str | None = "auto",
        n_candidates: int | str | None = "auto",
        max_bins: int | str = "auto",
        subsample: float | str = "auto",
        l1_regularization: float = 0.0,
        l2_regularization: float | str = "auto",
        min_split_gain: float = 0.0,
        min_child_weight: float | str = "auto",
        learning_rate_growth: float | str = "auto",
        warmup_fraction: float | str = "auto",
        max_step: float | str | None = "auto",
        pruning: str = "pre",
        growing: str = "whole_tree",
        tree_shape: str = "auto",
        multiclass_strategy: str = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        tol: float = 0.0,
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int | str = "auto",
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
        self.loss = loss
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.n_candidates = n_candidates
        self.max_bins = max_bins
        self.subsample = subsample
        self.l1_regularization = l1_regularization
        self.l2_regularization = l2_regularization
        self.min_split_gain = min_split_gain
        self.min_child_weight = min_child_weight
        self.learning_rate_growth = learning_rate_growth
        self.warmup_fraction = warmup_fraction
        self.max_step = max_step
        self.pruning = pruning
        self.growing = growing
        self.tree_shape = tree_shape
        self.multiclass_strategy = multiclass_strategy
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.tol = tol
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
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
        offset: Any = None,
        groups: Any = None,
        timestamps: Any = None,
    ) -> Self:
        """Learn more rows, on top of what `fit` and earlier calls have learnt.

        The arguments are those of `fit`, with any number of rows from one up. `classes` lists every
        label that the stream may hold. It is required on the first call, unless `fit` came before
        it or `y` is multi-label.

        Returns
        -------
        self : object
            The updated estimator. If the call is refused, it is as it was.
        """
        given = Given(X, y, metadata(sample_weight, offset, groups, timestamps))
        streaming.partial_fit(self, given, classes)
        return self

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict the most probable class.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.
        offset : array-like of shape (n_samples,) or (n_samples, n_raw_scores), default=None
            Added to the raw score. None is 0.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Labels, from `classes_`. A multi-label model gives a column of 0 and 1 for each.
        """
        return self._decoded(self.predict_proba, X, offset)

    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.
        offset : array-like of shape (n_samples,) or (n_samples, n_raw_scores), default=None
            Added to the raw score. None is 0.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`. Each row sums to 1, unless the model is multi-label.
        """
        return self._outputs(X, offset)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict the logarithm of what `predict_proba` gives."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, **given_offset(offset)))

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Compute the raw scores: log odds, or with more classes than two the softmax's inputs.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.
        offset : array-like of shape (n_samples,) or (n_samples, n_raw_scores), default=None
            Added to the raw score. None is 0.

        Returns
        -------
        raw : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log odds of the second.
        """
        return flat(self._raw(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the accuracy. A multi-label row counts only if all its labels are right."""
        return self._score(X, y, sample_weight, offset)

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield what `decision_function` gives after each round."""
        return map(flat, self._staged(X, offset, is_raw=True))

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield what `predict_proba` gives after each round."""
        return self._staged(X, offset)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield what `predict` gives after each round."""
        return map(self._task.decode, self._staged(X, offset))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@public
class BoostedTreesRegressor(RegressorMixin, BoostedTrees):
    __doc__ = docs.REGRESSOR
    _tasks = (Regression,)

    def __init__(
        self,
        *,
        loss: str | Callable[..., Any] = "squared_error",
        quantile: float | Sequence[float] | None = None,
        huber_delta: float | Sequence[float] | str = "auto",
        tweedie_power: float = 1.5,
        coverage: float | None = None,
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int | str = "auto",
        max_features: float | str | None = "auto",
        n_candidates: int | str | None = "auto",
        max_bins: int | str = "auto",
        subsample: float | str = "auto",
        l1_regularization: float = 0.0,
        l2_regularization: float | str = "auto",
        min_split_gain: float = 0.0,
        min_child_weight: float | str = "auto",
        learning_rate_growth: float | str = "auto",
        warmup_fraction: float | str = "auto",
        max_step: float | str | None = "auto",
        pruning: str = "pre",
        growing: str = "whole_tree",
        tree_shape: str = "auto",
        multiclass_strategy: str = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = "from_dtype",
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        tol: float = 0.0,
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int | str = "auto",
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
        self.loss = loss
        self.quantile = quantile
        self.huber_delta = huber_delta
        self.tweedie_power = tweedie_power
        self.coverage = coverage
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.n_candidates = n_candidates
        self.max_bins = max_bins
        self.subsample = subsample
        self.l1_regularization = l1_regularization
        self.l2_regularization = l2_regularization
        self.min_split_gain = min_split_gain
        self.min_child_weight = min_child_weight
        self.learning_rate_growth = learning_rate_growth
        self.warmup_fraction = warmup_fraction
        self.max_step = max_step
        self.pruning = pruning
        self.growing = growing
        self.tree_shape = tree_shape
        self.multiclass_strategy = multiclass_strategy
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.categorical_features = categorical_features
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.tol = tol
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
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
        offset: Any = None,
        groups: Any = None,
        timestamps: Any = None,
    ) -> Self:
        """Learn more rows, on top of what `fit` and earlier calls have learnt.

        The arguments are those of `fit`, with any number of rows from one up.

        Returns
        -------
        self : object
            The updated estimator. If the call is refused, it is as it was.
        """
        given = Given(X, y, metadata(sample_weight, offset, groups, timestamps))
        streaming.partial_fit(self, given)
        return self

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict the targets.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.
        offset : array-like of shape (n_samples,) or (n_samples, n_raw_scores), default=None
            Added to the raw score. None is 0.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions, with a column for each target or quantile if there are several.
        """
        return self._decoded(self._outputs, X, offset)

    def predict_interval(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict, for each row, an interval that holds the target with the chance `coverage`.

        It takes what `predict` takes, and returns the lower and upper bounds, (n_samples, 2). They
        are infinite while the model has met too few rows: about 2 / (1 - `coverage`).
        """
        return self._bounds(X, offset)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield what `predict` gives after each round."""
        return map(self._task.decode, self._staged(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return R² or, for several quantiles, the mean of their D² pinball scores."""
        if self._model.link != SORTED:
            return self._score(X, y, sample_weight, offset)
        predicted, y, sample_weight = self._to_score(X, offset, y=y, sample_weight=sample_weight)
        pairs = zip(
            self._require_fitted().parameters["quantile"], np.asarray(predicted).T, strict=True
        )
        scores = [d2_pinball_score(y, p, sample_weight=sample_weight, alpha=q) for q, p in pairs]
        return float(np.mean(scores))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
