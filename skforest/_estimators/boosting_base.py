"""What the boosted estimators share: `fit`, offsets, and predictions round by round."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from skforest._data import disk
from skforest._data.datasets import is_dataset
from skforest._estimators import fitting
from skforest._estimators.base import TreeEnsemble, with_offset
from skforest._families.boosting import Boosting
from skforest._families.training import Given
from skforest._model.ensemble import Ensemble


class BoostedTrees(TreeEnsemble):
    # An offset that is given has only one use, so a router may pass it unasked.
    __metadata_request__fit: ClassVar = {"offset": True}
    __metadata_request__partial_fit: ClassVar = {"offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"offset": True}
    _family = Boosting()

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
        others = Given(X_val, y_val, metadata(sample_weight_val, offset_val, groups_val, None))
        if (validation := validation_rows(others)) and (offset is None) != (offset_val is None):
            raise ValueError("With X_val, give both offset and offset_val, or neither.")
        fitting.fit(self, given, validation)
        return self

    @property
    def n_iter_(self) -> int:
        """The number of rounds in the model."""
        return self._model.n_rounds

    def _staged(self, X: Any, offset: Any, *, is_raw: bool = False) -> Iterator[np.ndarray]:
        """The outputs or raw scores after each round, of the model as it is at the first."""
        if is_dataset(X):  # every round needs all the rows
            fitted = self._require_fitted()
            stream = self._settings(fitted.parameters).stream
            with disk.loading(stream.max_memory, stream.verbose) as loader:
                source, arrays = loader.load(X, {"offset": offset}, fitted.schema)
                table, offset = fitted.schema.encode(source), arrays["offset"]
            model: Ensemble = fitted.model.copy()
        else:
            model, table = self._evaluate(X, lambda fitted, table, _: (fitted.model.copy(), table))
        raw = with_offset(np.tile(model.baseline, (table.n_rows, 1)), offset)
        for trees in model.rounds:
            model.add_raw(table, trees, raw, self._n_threads(table.n_rows))
            yield raw.copy() if is_raw else model.link.inverse(raw)


def validation_rows(given: Given) -> Given | None:
    """None if no argument for them was given."""
    if all(part is None for part in (given.X, given.y, *given.metadata.values())):
        return None
    if given.X is None or given.y is None:
        raise ValueError("Validation rows need both X_val and y_val.")
    return given


def metadata(sample_weight: Any, offset: Any, groups: Any, timestamps: Any) -> dict[str, Any]:
    return {
        "sample_weight": sample_weight,
        "offset": offset,
        "groups": groups,
        "timestamps": timestamps,
    }
