"""The boosted ranker: its parameters, and NDCG as its score."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, ClassVar, Self

import numpy as np

from skforest._data.metadata import read_groups, read_weights
from skforest._data.tasks import Ranks
from skforest._estimators import boosting_docs as docs
from skforest._estimators import streaming
from skforest._estimators.boosting_base import BoostedTrees, metadata
from skforest._estimators.public import public
from skforest._families.training import Given
from skforest._losses.ranking import mean_ndcg


@public
class BoostedTreesRanker(BoostedTrees):
    __doc__ = docs.RANKER
    __metadata_request__score: ClassVar = {"groups": True}
    _tasks = (Ranks,)

    def __init__(
        self,
        *,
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
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = "from_dtype",
        early_stopping: bool | str = "auto",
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
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.categorical_features = categorical_features
        self.early_stopping = early_stopping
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

        The arguments are those of `fit`. Give all the rows of a query in one call.

        Returns
        -------
        self : object
            The updated estimator. If the call is refused, it is as it was.
        """
        given = Given(X, y, metadata(sample_weight, offset, groups, timestamps))
        streaming.partial_fit(self, given)
        return self

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Score the rows. Within a query, a higher score ranks first.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.
        offset : array-like of shape (n_samples,) or (n_samples, n_raw_scores), default=None
            Added to the raw score. None is 0.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            They have no unit, and only their order within a query has a meaning.
        """
        return self._decoded(self._outputs, X, offset)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield what `predict` gives after each round."""
        return map(self._task.decode, self._staged(X, offset))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> float:
        """Return the mean NDCG of the queries, as `sklearn.metrics.ndcg_score` defines it.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their grades of relevance.
        sample_weight : array-like of shape (n_samples,), default=None
            A query weighs the mean of its rows' weights.
        groups : array-like of shape (n_samples,), default=None
            Each row's query. With None, all the rows are one query.
        offset : array-like of shape (n_samples,), default=None
            Added to the scores.

        Returns
        -------
        ndcg : float
            From 0 to 1. A query with no relevant row counts as 0.
        """
        scores, y, sample_weight, groups = self._to_score(
            X, offset, y=y, sample_weight=sample_weight, groups=groups
        )
        n_rows, grades = len(scores), self._task.encode(y)
        if len(grades) != n_rows:
            raise ValueError(f"X has {n_rows} rows, but y has {len(grades)}.")
        group = np.zeros(n_rows, np.int64) if groups is None else read_groups(groups, n_rows)
        return mean_ndcg(grades, scores, group, read_weights(sample_weight, n_rows))
