"""The estimators of times to an event, with scikit-survival's interface."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metadata_routing import UNUSED

from skforest import _parameters
from skforest._data.survival import HazardRatios, Survival
from skforest._estimators import boosting_docs, curves, fitting, forest_docs, streaming
from skforest._estimators.base import TreeEnsemble
from skforest._estimators.boosting_base import BoostedTrees, validation_rows
from skforest._estimators.forest_base import RandomForest
from skforest._estimators.public import public
from skforest._families.training import Given
from skforest._losses.survival import Hazard


class SurvivalEnsemble(TreeEnsemble):
    """A subclass says how its model's outputs give the hazard ratio in each interval of time."""

    # An entry that is given has only one use, so a router may pass it unasked.
    __metadata_request__fit: ClassVar = {"entry": True}
    __metadata_request__partial_fit: ClassVar = {"entry": True}
    __metadata_request__score: ClassVar = {"entry": True}
    _tasks = (Survival,)
    _by_interval: Callable[[np.ndarray], np.ndarray]
    _task: Survival

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        entry: Any = None,
        groups: Any = None,
        timestamps: Any = None,
    ) -> Self:
        """Learn these rows afresh, and keep none of them.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            Numbers, categories, text, datetimes and missing values, as they come. It may also be
            a pyarrow Dataset or a polars LazyFrame, which is learnt whole within `max_memory`.
            The other arguments are then the names of its columns.
        y : structured array of shape (n_samples,), or table of shape (n_samples, 2)
            By position: whether the event happened, and the time of it or of the last sight of
            the row. A third column stands for `entry`.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of at least 0. A row of weight 0 has no effect.
        entry : array-like of shape (n_samples,), default=None
            The time after which each row was watched. None is 0.
        groups : array-like of shape (n_samples,), default=None
            Rows that belong together, such as one patient's. Whole groups are held out.
        timestamps : array-like of shape (n_samples,), default=None
            When each row was recorded, as datetimes or numbers. The latest rows are held out.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        fitting.fit(self, _given(X, y, sample_weight, entry, groups, timestamps))
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        entry: Any = None,
        groups: Any = None,
        timestamps: Any = None,
    ) -> Self:
        """Learn more rows, on top of what `fit` and earlier calls have learnt.

        The arguments are those of `fit`, with any number of rows from one up. A call need hold no
        event, and its times may pass all earlier ones.

        Returns
        -------
        self : object
            The updated estimator. If the call is refused, it is as it was.
        """
        streaming.partial_fit(self, _given(X, y, sample_weight, entry, groups, timestamps))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict the risk, which is higher for a sooner event.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        risk : ndarray of shape (n_samples,)
            A forest gives the ratio of the row's hazard to that of all rows, over all times.
            Boosted trees give the logarithm of such a ratio.
        """
        return self._task.decode(self._outputs(X))

    def predict_survival_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """Predict the chance that the event has not happened by each time.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.
        return_array : bool, default=False
            Whether to give the values at `unique_times_`, in place of functions.

        Returns
        -------
        curves : ndarray of shape (n_samples,) or (n_samples, n_times)
            A step function for each row, which takes times and has its steps as `x` and `y`; or
            their values. A curve keeps its last value after the last time that was learnt.
        """
        return self._curves(X, curves.survival, return_array)

    def predict_cumulative_hazard_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """Predict the hazard summed up to each time, in the forms of the survival function."""
        return self._curves(X, curves.cumulative_hazard, return_array)

    def _curves(self, X: Any, accumulate: curves.Accumulate, return_array: Any) -> np.ndarray:
        """It starts again if another thread moves the intervals meanwhile."""
        as_array = _parameters.boolean("return_array", return_array)
        while True:
            task, outputs = self._task, self._outputs(X)
            if task.clock is self._task.clock:
                return curves.curves(task, self._by_interval(outputs), accumulate, as_array)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, entry: Any = None) -> float:
        """Return Harrell's concordance index.

        Each event is paired with every row that was then at risk and outlasted it. The index is
        the share of pairs in which the event's row has the higher risk, and a tie counts half. A
        pair weighs the product of its rows' weights.
        """
        risk, y, weight, entry = self._to_score(X, y=y, sample_weight=sample_weight, entry=entry)
        encoded = self._task.encode_with(y, {"entry": entry})
        return self._task.score(encoded, np.asarray(risk), weight)

    @property
    def unique_times_(self) -> np.ndarray:
        """The times at which curves step, from 0 to the last that was learnt."""
        return self._task.table.times.copy()


def _given(X: Any, y: Any, weight: Any, entry: Any, groups: Any, timestamps: Any) -> Given:
    metadata = {"sample_weight": weight, "entry": entry, "groups": groups, "timestamps": timestamps}
    return Given(X, y, metadata)


@public
class RandomForestSurvival(SurvivalEnsemble, RandomForest):
    __doc__ = forest_docs.SURVIVAL
    _by_interval = staticmethod(HazardRatios.by_interval)

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        n_candidates: int | str = "auto",
        max_features: float | str | None = None,
        max_features_per_tree: float = 1.0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = 100_000,
        max_fertile_nodes: int | str = "auto",
        min_samples_split: float | str = "auto",
        min_samples_leaf: float = 3,
        min_weight_fraction_leaf: float = 0.0,
        split_after_samples: int = 250,
        smoothing: float | str = "auto",
        monotonic_cst: Any = None,
        bootstrap: bool | str = "auto",
        max_samples: float | None = 0.5,
        oob_score: Any = False,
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
        self.n_candidates = n_candidates
        self.max_features = max_features
        self.max_features_per_tree = max_features_per_tree
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.max_fertile_nodes = max_fertile_nodes
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.split_after_samples = split_after_samples
        self.smoothing = smoothing
        self.monotonic_cst = monotonic_cst
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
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


@public
class BoostedTreesSurvival(SurvivalEnsemble, BoostedTrees):
    __doc__ = boosting_docs.SURVIVAL
    __metadata_request__fit: ClassVar = {"offset": UNUSED}
    __metadata_request__partial_fit: ClassVar = {"offset": UNUSED}
    __metadata_request__predict: ClassVar = {"offset": UNUSED}
    __metadata_request__score: ClassVar = {"offset": UNUSED}
    _by_interval = staticmethod(Hazard.by_interval)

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

    def fit(  # type: ignore[override]  # it takes an entry, and no offset
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        entry: Any = None,
        groups: Any = None,
        timestamps: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        entry_val: Any = None,
    ) -> Self:
        """Learn these rows afresh, and keep none of them.

        The first arguments are those of `RandomForestSurvival.fit`. `X_val` holds rows to stop
        early on, in place of a held-out share of `X`, and the last three go with it.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        others = _given(X_val, y_val, sample_weight_val, entry_val, None, None)
        given = _given(X, y, sample_weight, entry, groups, timestamps)
        fitting.fit(self, given, validation_rows(others))
        return self

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict` gives after each round."""
        return map(self._task.decode, self._staged(X, None))
