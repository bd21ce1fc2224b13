"""What the boosted estimators share: their way to the learner, and to the raw scores."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from skforest._boosting import fitting as boosting
from skforest._boosting.learner import BoostingLearner
from skforest._boosting.local import LocalShard
from skforest._boosting.settings import Settings
from skforest._boosting.stopping import Round
from skforest._data.datasets import is_dataset
from skforest._data.metadata import read_offset
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.sources import Source
from skforest._data.table import Table
from skforest._data.tasks import Task
from skforest._estimators import disk
from skforest._estimators.base import Fitting, Given
from skforest._estimators.boosting_parameters import (
    checked_settings,
    column_directions,
    with_columns,
)
from skforest._estimators.saved_loss import loaded, to_save
from skforest._estimators.scoring import EstimatorScorer
from skforest._estimators.streaming import TreeEnsemble
from skforest._losses.base import Loss, check_offset
from skforest._losses.choice import LOSSES, loss_for
from skforest._model.ensemble import Ensemble


class BoostedTrees(TreeEnsemble):
    _fixed_after_fit = ("loss", "quantile", "tweedie_power", "monotonic_cst", "interaction_cst")
    _tree_share = 0.3  # of a stream's memory: boosted trees are small, and gain more from rows
    # While a scorer runs: the X that it was given, and the raw scores that are kept for it.
    _known: tuple[Any, np.ndarray] | None = None

    @classmethod
    def _settings(cls, given: Any) -> Settings:
        return checked_settings(given, list(LOSSES[cls._tasks[0]]))

    def _blank_schema(self, source: Source) -> Schema:
        """An ordered categorical that is constrained is split by its order."""
        schema = super()._blank_schema(source)
        directions = column_directions(self._settings(self).monotonic_cst, schema)
        if directions is None:
            return schema
        return schema.with_ranks(source, np.flatnonzero(directions).tolist())

    def _check_rows(self, rows: Rows, settings: Settings, task: Task) -> None:
        loss_for(task, settings).check_rows(rows)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        timestamps: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
        groups_val: Any = None,
    ) -> Self:
        """Learn these rows afresh, and keep none of them.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            Numbers, categories, text, datetimes and missing values, as they come. It may also be
            a pyarrow Dataset or a polars LazyFrame, which is learnt whole within `max_memory`.
            The other arguments are then the names of its columns.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets. For a classifier, several columns of 0 and 1 are multi-label.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of at least 0. A row of weight 0 has no effect.
        offset : array-like of shape (n_samples,) or (n_samples, n_raw_scores), default=None
            Added to the raw score, as the log of an exposure is. Give it when predicting too.
        groups : array-like of shape (n_samples,), default=None
            Rows that belong together, such as one patient's. Whole groups are held out. For a
            ranker they are the queries, in any order.
        timestamps : array-like of shape (n_samples,), default=None
            When each row happened, as datetimes or numbers. The latest rows are held out.
        X_val : array-like, DataFrame or sparse matrix, default=None
            Rows to stop early on, in place of a held-out share of `X`.
        y_val, sample_weight_val, offset_val, groups_val : array-like, default=None
            Their targets, weights, offsets and, for a ranker, queries.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        given = Given(X, y, metadata(sample_weight, offset, groups, timestamps))
        others = metadata(sample_weight_val, offset_val, groups_val, None)
        if all(part is None for part in (X_val, y_val, *others.values())):
            return self._fit(given)
        if X_val is None or y_val is None:
            raise ValueError("Validation rows need both X_val and y_val.")
        if (offset is None) != (offset_val is None):
            raise ValueError("With X_val, give both offset and offset_val, or neither.")
        if self._settings(self).early_stopping is False:
            raise ValueError(
                "X_val and y_val are for early stopping, but early_stopping=False. "
                "Leave them out, or set early_stopping=True."
            )
        return self._fit(given, Given(X_val, y_val, others))

    def _fit_model(self, rows: Rows, fitting: Fitting) -> tuple[Ensemble, dict[str, Any]]:
        settings, warm = with_columns(fitting.settings, fitting.schema), fitting.warm
        n_earlier = 0 if warm is None else warm.n_rounds
        if settings.n_estimators != "auto" and settings.n_estimators < n_earlier:
            raise ValueError(
                f"n_estimators={settings.n_estimators} must be at least the {n_earlier} rounds "
                "that the model has, when warm_start=True."
            )
        loss = loss_for(fitting.task, settings).resolved(rows)
        shard = LocalShard(rows, loss, settings.n_jobs, validation=fitting.validation)
        scorer = None if settings.scoring == "loss" else EstimatorScorer(self, fitting, shard)
        on_round = fitting.on_step and partial(report_round, fitting.on_step)
        boosted = boosting.fit(shard, settings, fitting.seed, warm, scorer, on_round=on_round)
        if warm is not None and boosted.model.n_rounds == n_earlier:
            warnings.warn(
                f"The warm start added nothing to the model's {n_earlier} rounds. Set "
                "n_estimators to a larger number, or call partial_fit to learn new rows.",
                UserWarning,
                stacklevel=4,
            )
        return boosted.model, self._fit_attributes(boosted, loss, warm is not None)

    def _refit(self, rows: Rows, fitting: Fitting) -> Ensemble:
        settings = replace(with_columns(fitting.settings, fitting.schema), scoring="loss")
        shard = LocalShard(rows, loss_for(fitting.task, settings).resolved(rows), settings.n_jobs)
        return boosting.fit(shard, settings, fitting.seed).model

    def _learner(
        self, settings: Settings, schema: Schema, task: Task, seed: int, model: Ensemble | None
    ) -> BoostingLearner:
        return BoostingLearner(with_columns(settings, schema), task, seed, model)

    def _fit_attributes(
        self, boosted: boosting.Boosted, loss: Loss, is_warm: bool
    ) -> dict[str, Any]:
        scores = {
            "train_score_": boosted.train_scores,
            "validation_score_": boosted.validation_scores,
        }
        for name, new in scores.items():
            if is_warm and len(earlier := getattr(self, name, ())):
                scores[name] = np.concatenate([earlier, new[1:]])
        used = vars(boosted.settings)
        automatic = [
            k for k, v in vars(self._settings(self)).items() if isinstance(v, str) and v == "auto"
        ]
        params = {k: used[k] for k in automatic if hasattr(self, k) and used[k] != "auto"}
        params |= loss.automatic_values()
        return {**scores, "learning_rate_": boosted.settings.learning_rate, "params_": params}

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_saved" in state and "loss" in state:
            state["loss"] = to_save(state["loss"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "loss" in state:
            state = state | {"loss": loaded(state["loss"])}
        super().__setstate__(state)

    @property
    def n_iter_(self) -> int:
        """The number of rounds in the model."""
        return self._model.n_rounds

    def _raw(self, X: Any, offset: Any) -> np.ndarray:
        if self._known and X is self._known[0]:
            return self._known[1]
        if is_dataset(X):
            return self._in_batches(X, self._raw, offset)

        def raw(model: Ensemble, table: Table, n_threads: int) -> np.ndarray:
            return with_offset(model.raw(table, n_threads), offset)

        return self._evaluate(X, raw)

    def _outputs(self, X: Any, offset: Any) -> np.ndarray:
        """Means or probabilities."""
        if offset is None and self._known is None:
            return self._evaluate(X, Ensemble.predict)
        return self._model.link.inverse(self._raw(X, offset))

    def _staged_raw(self, X: Any, offset: Any) -> Iterator[np.ndarray]:
        """The raw scores after each round, of the model as it is at the first."""
        if is_dataset(X):  # every round needs all the rows
            fitted = self._require_fitted()
            with disk.loading(self) as loader:
                source, arrays = loader.load(X, {"offset": offset}, fitted.schema)
                table, offset = fitted.schema.encode(source), arrays["offset"]
            with fitted.model.lock:
                model = fitted.model.copy()
        else:
            model, table = self._evaluate(X, lambda model, table, _: (model.copy(), table))
        raw = with_offset(np.tile(model.baseline, (table.n_rows, 1)), offset)
        for trees in model.rounds:
            model.add_raw(table, trees, raw, self._n_threads(table.n_rows))
            yield raw.copy()

    def _staged_outputs(self, X: Any, offset: Any) -> Iterator[np.ndarray]:
        return map(self._model.link.inverse, self._staged_raw(X, offset))


def report_round(on_step: Any, latest: Round) -> bool:
    """Callbacks hear of the rounds that will be kept, and not of the pilot's."""
    so_far = partial(latest.model.first_rounds, latest.number)
    return not latest.is_pilot and on_step("round", so_far)


def metadata(sample_weight: Any, offset: Any, groups: Any, timestamps: Any) -> dict[str, Any]:
    return {
        "sample_weight": sample_weight,
        "offset": offset,
        "groups": groups,
        "timestamps": timestamps,
    }


def given_offset(offset: Any) -> dict[str, Any]:
    """As keywords for a method that a user's subclass may override without this argument."""
    return {} if offset is None else {"offset": offset}


def with_offset(raw: np.ndarray, offset: Any) -> np.ndarray:
    if offset is None:
        return raw
    offset = read_offset(offset, len(raw))
    check_offset(offset, raw.shape[1])
    return raw + offset
