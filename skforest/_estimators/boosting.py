"""The boosted estimators: parameters and scikit-learn's conventions."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from skforest._boosting import fitting as boosting
from skforest._boosting.learner import BoostingLearner
from skforest._boosting.local import LocalShard
from skforest._boosting.losses import REGRESSION_LOSSES, Loss
from skforest._boosting.settings import Settings
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.targets import Targets
from skforest._estimators import boosting_docs as docs
from skforest._estimators.base import TreeEnsemble
from skforest._estimators.boosting_parameters import checked_settings, with_directions
from skforest._estimators.fitted import Fitting
from skforest._estimators.scoring import EstimatorScorer
from skforest._estimators.tasks import TreeClassifier, TreeRegressor, flat
from skforest._model.ensemble import Ensemble


class BoostedTrees(TreeEnsemble):
    _losses: ClassVar[tuple[str, ...]]
    _fixed_after_fit = ("loss", "quantile", "monotonic_cst")

    def _settings(self) -> Settings:
        return checked_settings(self, self._losses)

    def _check_batch(self, batch: Rows, settings: Settings) -> None:
        Loss.named(settings.loss, settings.quantile, 0, 1).check_targets(batch.y)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Learn these rows afresh, and keep none of them.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            Numbers, categories, text, datetimes and missing values, as they come.
        y : array-like of shape (n_samples,) or, for a regressor, (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of at least 0. A row of weight 0 has no effect.
        X_val : array-like, DataFrame or sparse matrix, default=None
            Rows to stop early on, in place of a held-out share of `X`.
        y_val : array-like, default=None
            Their targets.
        sample_weight_val : array-like, default=None
            Their weights.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if X_val is None and y_val is None and sample_weight_val is None:
            return self._fit(X, y, sample_weight)
        if X_val is None or y_val is None:
            raise ValueError("Validation rows need both X_val and y_val.")
        if self._settings().early_stopping is False:
            raise ValueError(
                "X_val and y_val are for early stopping, but early_stopping=False. "
                "Leave them out, or set early_stopping=True."
            )
        return self._fit(X, y, sample_weight, (X_val, y_val, sample_weight_val))

    def _fit_model(self, batch: Rows, fitting: Fitting) -> tuple[Ensemble, dict[str, Any]]:
        settings, targets = with_directions(fitting.settings, fitting.schema), fitting.targets
        shard = LocalShard(
            batch, loss_of(settings, targets), settings.n_jobs, validation=fitting.validation
        )
        scorer = None if settings.scoring == "loss" else EstimatorScorer(self, fitting, shard)
        boosted = boosting.fit(shard, settings, fitting.seed, fitting.warm, scorer)
        return boosted.model, self._fit_attributes(boosted, fitting.warm is not None)

    def _learner(
        self,
        settings: Settings,
        schema: Schema,
        targets: Targets,
        seed: int,
        model: Ensemble | None,
        state: dict[str, Any] | None = None,
    ) -> BoostingLearner:
        settings, loss = with_directions(settings, schema), loss_of(settings, targets)
        if state is None or model is None:
            return BoostingLearner(settings, loss, seed, model)
        return BoostingLearner.restore(state, settings, loss, seed, model, schema.n_columns)

    def _fit_attributes(self, boosted: boosting.Boosted, is_warm: bool) -> dict[str, Any]:
        scores = {
            "train_score_": boosted.train_scores,
            "validation_score_": boosted.validation_scores,
        }
        for name, new in scores.items():
            if is_warm and len(earlier := getattr(self, name, ())):
                scores[name] = np.concatenate([earlier, new[1:]])
        return {**scores, "learning_rate_": boosted.settings.learning_rate}

    @property
    def n_iter_(self) -> int:
        """The number of rounds in the model."""
        return boosting.count_rounds(self._model)

    def _staged_raw(self, X: Any) -> Iterator[tuple[Ensemble, np.ndarray]]:
        """The raw scores after each round, of the model as it is at the first."""
        model, table = self._evaluate(X, lambda model, table, _: (model.copy(), table))
        starts = boosting.round_starts(model)
        raw = np.tile(model.baseline, (table.n_rows, 1))
        for trees in map(slice, starts, [*starts[1:], None]):
            model.add_raw(table, trees, raw, self._n_threads(table.n_rows))
            yield model, raw.copy()


def loss_of(settings: Settings, targets: Targets) -> Loss:
    return Loss.named(settings.loss, settings.quantile, targets.n_classes, targets.n_outputs)


class BoostedTreesClassifier(TreeClassifier, BoostedTrees):
    __doc__ = docs.CLASSIFIER
    _losses = ("log_loss",)

    def __init__(
        self,
        *,
        loss: str = "log_loss",
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int | str = "auto",
        max_features: float | str | None = "auto",
        max_bins: int | str = "auto",
        subsample: float | str = "auto",
        l1_regularization: float = 0.0,
        l2_regularization: float | str = "auto",
        min_split_gain: float = 0.0,
        min_child_weight: float | str = "auto",
        pruning: str = "pre",
        growing: str = "whole_tree",
        tree_shape: str = "regular",
        multiclass_strategy: str = "auto",
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        tol: float = 0.0,
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int | str = "auto",
        warm_start: bool = False,
        replay_size: int = 100_000,
        half_life: float | str | None = None,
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
        self.max_bins = max_bins
        self.subsample = subsample
        self.l1_regularization = l1_regularization
        self.l2_regularization = l2_regularization
        self.min_split_gain = min_split_gain
        self.min_child_weight = min_child_weight
        self.pruning = pruning
        self.growing = growing
        self.tree_shape = tree_shape
        self.multiclass_strategy = multiclass_strategy
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.tol = tol
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.replay_size = replay_size
        self.half_life = half_life
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the raw scores: the log-odds of two classes, or the inputs of the softmax.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        raw : ndarray of shape (n_samples,) or, with more classes than two, (n_samples, n_classes)
            The raw scores.
        """
        return flat(self._evaluate(X, lambda model, *arguments: model.raw(*arguments)))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `decision_function` gives after each round.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Yields
        ------
        raw : ndarray
            The raw scores of the rounds so far.
        """
        return (flat(raw) for _, raw in self._staged_raw(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict_proba` gives after each round.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Yields
        ------
        probabilities : ndarray
            The probabilities of the rounds so far.
        """
        return (model.inverse_link(raw) for model, raw in self._staged_raw(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict` gives after each round.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Yields
        ------
        y : ndarray
            The labels of the rounds so far.
        """
        return (self.classes_.take(p.argmax(axis=1)) for p in self.staged_predict_proba(X))


class BoostedTreesRegressor(TreeRegressor, BoostedTrees):
    __doc__ = docs.REGRESSOR
    _losses = REGRESSION_LOSSES

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int | str = "auto",
        max_features: float | str | None = "auto",
        max_bins: int | str = "auto",
        subsample: float | str = "auto",
        l1_regularization: float = 0.0,
        l2_regularization: float | str = "auto",
        min_split_gain: float = 0.0,
        min_child_weight: float | str = "auto",
        pruning: str = "pre",
        growing: str = "whole_tree",
        tree_shape: str = "regular",
        multiclass_strategy: str = "auto",
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        tol: float = 0.0,
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int | str = "auto",
        warm_start: bool = False,
        replay_size: int = 100_000,
        half_life: float | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_bins = max_bins
        self.subsample = subsample
        self.l1_regularization = l1_regularization
        self.l2_regularization = l2_regularization
        self.min_split_gain = min_split_gain
        self.min_child_weight = min_child_weight
        self.pruning = pruning
        self.growing = growing
        self.tree_shape = tree_shape
        self.multiclass_strategy = multiclass_strategy
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.tol = tol
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.replay_size = replay_size
        self.half_life = half_life
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict` gives after each round.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Yields
        ------
        y : ndarray
            The predictions of the rounds so far.
        """
        return (flat(model.inverse_link(raw)) for model, raw in self._staged_raw(X))
