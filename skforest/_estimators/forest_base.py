"""What the forests share: `fit`, and the attributes that describe their trees."""

from typing import Any, Self

import numpy as np

from skforest._estimators import fitting
from skforest._estimators.base import TreeEnsemble
from skforest._families.forest import Forests
from skforest._families.training import Given
from skforest._forest.out_of_bag import Bagging


class RandomForest(TreeEnsemble):
    _family = Forests()

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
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
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets. For a classifier, several columns of 0 and 1 are multi-label.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of at least 0. A row of weight 0 has no effect.
        groups : array-like of shape (n_samples,), default=None
            Rows that belong together, such as one patient's. Whole groups are held out.
        timestamps : array-like of shape (n_samples,), default=None
            When each row happened, as datetimes or numbers. The latest rows are held out.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        metadata = {"sample_weight": sample_weight, "groups": groups, "timestamps": timestamps}
        fitting.fit(self, Given(X, y, metadata))
        return self

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the rows that it drew in `fit`, with repeats."""
        n_trees, fitted = len(self._model.trees), self._fitted
        notes = fitted.current_notes if fitted else []
        samples = [rows for fields in notes for rows in Bagging(*fields).samples()]
        if len(samples) != n_trees:
            raise AttributeError("estimators_samples_ is known only for the trees of a local fit.")
        return samples

    def _by_tree(self, name: str) -> np.ndarray:
        model = self._model
        with model.lock:
            return np.array([getattr(tree, name) for tree in model.trees])

    @property
    def n_nodes_(self) -> np.ndarray:
        """Each tree's number of nodes."""
        return self._by_tree("n_nodes")

    @property
    def n_leaves_(self) -> np.ndarray:
        """Each tree's number of leaves."""
        return self._by_tree("n_leaves")

    @property
    def depth_(self) -> np.ndarray:
        """Each tree's most splits from the root to a leaf."""
        return self._by_tree("depth")

    @property
    def impurity_(self) -> np.ndarray:
        """The weighted mean impurity of each tree's leaves, by `criterion`."""
        return self._by_tree("impurity")
